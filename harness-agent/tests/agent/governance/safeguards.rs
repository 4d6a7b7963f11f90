//! What keeps a refund from being paid twice, or consent from being wasted.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use harness_agent::{
    ApprovalDecision, ApprovalStatus, ApprovalType, AuditKind, CallContext, ContextHook, Decision,
    HandlerError, Policy, SideEffect, Surface, testing::TestAgent,
};

use super::fixtures::*;

#[tokio::test]
async fn a_write_that_fails_without_saying_how_needs_approval_to_be_repeated() {
    let cases: [(_, fn() -> HandlerError, _); 4] = [
        (SideEffect::Write, || "connection reset".into(), "approval-required"),
        (SideEffect::Write, panic_quietly, "approval-required"),
        (SideEffect::Write, || HandlerError::public("No such order."), "ok"),
        (SideEffect::Read, || "connection reset".into(), "ok"),
    ];
    for (side_effect, error, repeat) in cases {
        let agent = scripted([calls(&["flaky"]), calls(&["flaky"]), done()]);
        let agent = agent.plugin(flaky(side_effect, 1, error).0).start().await.unwrap();
        agent.say("go").await.unwrap();
        assert_eq!(results(&agent).await[1]["status"], repeat);
    }
}

#[tokio::test(start_paused = true)]
async fn a_grant_waits_out_an_outage_and_then_runs_once() {
    let (till, is_down) = (Till::open(), Arc::new(AtomicBool::new(false)));
    let directory = Arc::clone(&is_down);
    let hook = ContextHook::new(move |_| {
        std::future::ready(match directory.load(Ordering::SeqCst) {
            true => Err(HandlerError::transient("The directory is down.")),
            false => Ok(CallContext::new(())),
        })
    });
    let agent = TestAgent::builder().plugin(till.guarded()).plugin(hook).start().await.unwrap();
    let id = ask(&agent, 5).await;

    is_down.store(true, Ordering::SeqCst);
    assert_eq!(approve(&agent, &id).await.unwrap().status, ApprovalStatus::Approved);
    tokio::time::sleep(Duration::from_secs(120)).await;
    assert_eq!(till.runs(), 0);

    is_down.store(false, Ordering::SeqCst);
    tokio::time::sleep(Duration::from_secs(120)).await;
    assert_eq!((outcome(Ok(read_approval(&agent, &id).await)), till.runs()), ("ok", 1));
}

#[tokio::test]
async fn an_actor_can_have_only_so_many_approvals_waiting() {
    let file = crate::stored_file::File::new().await;
    for store in [harness_agent::Store::memory(), file.store.clone()] {
        let agent = host(&store, []).plugin(Till::open().guarded());
        let agent = agent.configure(|it| it.pending_approvals = 2).start().await.unwrap();
        let (first, _) = (ask(&agent, 1).await, ask(&agent, 2).await);

        let refusal = refund(&agent, 3).await.into_result().unwrap_err();
        assert!(refusal.message.contains("pending_approvals"), "{refusal}");
        let anothers = agent.call(refund_by(TestAgent::approver(), 3)).await.unwrap();
        assert_eq!(code(&anothers), "approval-required");
        approve(&agent, &first).await.unwrap();
        assert_eq!(code(&refund(&agent, 3).await), "approval-required");
    }
}

#[tokio::test]
async fn a_refused_decision_and_a_deleted_session_are_both_audited() {
    let agent = scripted([refund_call(5), done()]).plugin(Till::open().guarded());
    let agent = agent.start().await.unwrap();
    agent.say("refund").await.unwrap();
    let id = agent.pending(&TestAgent::actor()).await.unwrap().remove(0).id;

    agent.decide(&id, ApprovalDecision::approve(TestAgent::actor())).await.unwrap_err();
    session(&agent).await.delete().await.unwrap();

    let records = agent.audit_records();
    let denials = records.iter().filter(|it| it.kind == AuditKind::Denied);
    let said: Vec<_> = denials.map(|it| (it.reason.as_deref(), it.approver.as_deref())).collect();
    assert_eq!(
        said,
        [(Some("approver_lacks_right"), Some("tester")), (Some("session_deleted"), None)]
    );
}

#[tokio::test]
async fn a_confirmation_is_the_requesters_alone() {
    let agent = TestAgent::builder().plugin(Till::open().guarded());
    let agent = agent.plugin(ApprovalType::fallback().requester_only()).start().await.unwrap();
    let id = ask(&agent, 5).await;

    assert_eq!(outcome(approve(&agent, &id).await), "FORBIDDEN");
    assert_eq!(
        outcome(agent.decide(&id, ApprovalDecision::approve(TestAgent::actor())).await),
        "ok"
    );
}

#[tokio::test]
async fn the_tool_that_reports_on_approvals_never_needs_one() {
    let agent = agent_with(Policy::discovery("everything", |_| demand().into())).await;
    let listed =
        agent.describe(&TestAgent::actor(), Surface::Mcp, &Default::default()).await.unwrap();
    let listed: Vec<_> = listed.iter().map(|it| (&*it.id, it.requires_approval())).collect();
    assert_eq!(listed, [("approval_status", false), ("deferred_result", false)]);
}

#[tokio::test(start_paused = true)]
async fn a_timeout_on_a_group_of_policies_reaches_its_members() {
    let slow = Policy::new_async("slow", |_| async {
        tokio::time::sleep(Duration::from_secs(2)).await;
        Ok(Decision::Allow)
    });
    let group = Policy::all("group", [slow]).timeout(Duration::from_secs(1));
    let agent = agent_with(Till::open().tool().policy(group)).await;
    assert_eq!(code(&refund(&agent, 5).await), "POLICY_FAILED");
}

#[tokio::test]
async fn a_delete_clears_the_write_ahead_log_of_a_store_that_stays_open() {
    let folder = tempfile::tempdir().unwrap();
    let store = harness_agent::Store::sqlite(folder.path().join("db")).await.unwrap();
    let agent = host(&store, [done()]).start().await.unwrap();
    let is_on_disk = || {
        let files = ["db", "db-wal"].map(|name| std::fs::read(folder.path().join(name)).unwrap());
        String::from_utf8_lossy(&files.concat()).contains("MARKER")
    };
    agent.say("MARKER").await.unwrap();
    assert!(is_on_disk());

    session(&agent).await.delete().await.unwrap();
    assert!(!is_on_disk());
}
