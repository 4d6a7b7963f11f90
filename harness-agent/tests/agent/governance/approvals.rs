//! Approvals of calls that are made outside any turn.

use futures::future::join_all;
use harness_agent::{
    ApprovalDecision, ApprovalQuery, ApprovalStatus, CallRequest, Decision, Paging, Phase, Policy,
    hooks::APPROVAL_REQUESTED, testing::TestAgent,
};
use serde_json::json;

use super::{fixtures::*, stores::*};

on_every_store! {
    a_granted_call_runs_as_its_requester_and_keeps_its_outcome,
    a_rejection_is_final_and_carries_its_comment,
    any_number_survives_the_wait,
    an_idempotency_key_keeps_its_approval_for_good,
    two_inputs_that_race_for_a_key_leave_one_approval,
    a_key_is_not_spent_by_a_call_that_never_started,
    approvers_are_told_once_and_their_failure_loses_nothing,
    sixteen_decisions_through_two_hosts_give_one_execution,
    approvals_are_listed_in_pages,
}

fn keyed(key: &str, amount: u32) -> CallRequest {
    refund_by(TestAgent::actor(), amount).idempotency_key(key)
}

async fn a_granted_call_runs_as_its_requester_and_keeps_its_outcome(place: Place) {
    let till = Till::open();
    let (asked, decides) = (place.agent(till.guarded()).await, place.agent(till.guarded()).await);
    let id = ask(&asked, 5).await;
    assert_eq!((ask(&decides, 5).await, till.runs()), (id.clone(), 0));

    let approval = approve(&decides, &id).await.unwrap();

    assert_eq!(approval.status, ApprovalStatus::Consumed);
    assert_eq!(json!(approval.outcome), json!({"status": "ok", "data": {"refunded": 5}}));
    assert_eq!(read_approval(&asked, &id).await, approval);
    let [call] = till.calls.all().try_into().unwrap();
    assert_eq!(
        (call.actor(), call.approver()),
        (&TestAgent::actor(), Some(&TestAgent::approver()))
    );
    assert_eq!(call.execution_id(), &*asked.audit_records()[0].execution_id);
}

async fn a_rejection_is_final_and_carries_its_comment(place: Place) {
    let till = Till::open();
    let agent = place.agent(till.guarded()).await;
    let id = ask(&agent, 5).await;
    let reject = |comment: String| ApprovalDecision::reject(TestAgent::approver()).comment(comment);
    assert_eq!(outcome(agent.decide(&id, reject("x".repeat(5000))).await), "INVALID_REQUEST");

    let approval = agent.decide(&id, reject("No receipt.".into())).await.unwrap();

    assert_eq!(approval.status, ApprovalStatus::Rejected);
    assert!(approval.outcome.unwrap().into_result().unwrap_err().message.contains("No receipt."));
    assert_eq!((outcome(approve(&agent, &id).await), till.runs()), ("APPROVAL_REJECTED", 0));
}

async fn any_number_survives_the_wait(place: Place) {
    let till = Till::open();
    let agent = place.agent(till.guarded()).await;
    let fractions: Vec<_> = (1..200).map(|n| f64::from(n) / 7.0 * 1e-9).collect();
    let input = json!({"amount": u64::MAX, "least": i64::MIN, "fractions": fractions, "nul": "\0"});
    let waiting = agent.invoke("refund", input.clone()).await.unwrap();

    assert_eq!(outcome(approve(&agent, waiting.approval_id().unwrap()).await), "ok");
    assert_eq!(till.inputs.all(), [input]);
}

async fn an_idempotency_key_keeps_its_approval_for_good(place: Place) {
    let till = Till::open();
    let agent = place.agent(till.guarded()).await;
    let waiting = agent.call(keyed("a", 5)).await.unwrap();
    assert_ne!(agent.call(keyed("b", 5)).await.unwrap(), waiting);
    assert_eq!(agent.call(keyed("a", 6)).await.unwrap_err().code(), "CONFLICT");

    approve(&agent, waiting.approval_id().unwrap()).await.unwrap();

    assert_eq!((agent.call(keyed("a", 5)).await.unwrap(), till.runs()), (waiting, 1));
}

async fn two_inputs_that_race_for_a_key_leave_one_approval(place: Place) {
    let both_checked = std::sync::Arc::new(tokio::sync::Barrier::new(2));
    let together = Policy::new_async("together", move |_| {
        let both_checked = both_checked.clone();
        async move {
            both_checked.wait().await;
            Ok(Decision::Allow)
        }
    });
    let agent = place.agent(Till::open().guarded().policy(together)).await;

    let answers = join_all([agent.call(keyed("a", 1)), agent.call(keyed("a", 2))]).await;

    assert_eq!(answers.iter().filter(|answer| answer.is_ok()).count(), 1, "{answers:?}");
    assert_eq!(agent.pending(&TestAgent::approver()).await.unwrap().len(), 1);
}

async fn a_key_is_not_spent_by_a_call_that_never_started(place: Place) {
    let till = Till::open();
    let agent = place.agent(till.tool()).await;
    let late = Policy::new("late", |call| match call.phase() {
        Phase::Execution => Decision::deny("Not now."),
        _ => Decision::Allow,
    });
    let late = mount(&agent, late.recheck()).await;
    assert_eq!(code(&agent.call(keyed("a", 1)).await.unwrap()), "POLICY_DENIED");

    late.dispose().await.unwrap();
    for _ in 0..2 {
        assert_eq!((code(&agent.call(keyed("a", 1)).await.unwrap()), till.runs()), ("ok", 1));
    }
}

async fn approvers_are_told_once_and_their_failure_loses_nothing(place: Place) {
    let (agent, told) = (place.agent(Till::open().guarded()).await, Notes::new());
    let noted = told.clone();
    let listener = agent.kernel().on_parallel(&APPROVAL_REQUESTED, move |approval| {
        noted.add(json!(*approval));
        async { Err("the pager is down".into()) }
    });
    listener.unwrap();

    let (id, _) = (ask(&agent, 5).await, ask(&agent, 5).await);

    assert_eq!(told.all(), [json!(read_approval(&agent, &id).await)]);
}

async fn sixteen_decisions_through_two_hosts_give_one_execution(place: Place) {
    let till = Till::open();
    let hosts = [place.agent(till.guarded()).await, place.agent(till.guarded()).await];
    let id = ask(&hosts[0], 5).await;

    let decided = join_all((0..16).map(|n| approve(&hosts[n % 2], &id))).await;

    let mut outcomes: Vec<_> = decided.into_iter().map(outcome).collect();
    outcomes.sort_unstable();
    assert_eq!(outcomes, [&["APPROVAL_CONSUMED"; 15][..], &["ok"]].concat());
    assert_eq!(till.runs(), 1);
}

async fn approvals_are_listed_in_pages(place: Place) {
    let agent = place.agent(Till::open().guarded()).await;
    let mut ids = Vec::new();
    for amount in 0..6 {
        ids.insert(0, ask(&agent, amount).await);
    }
    approve(&agent, &ids.remove(2)).await.unwrap();

    let approver = TestAgent::approver();
    let mut cursor = None;
    for expected in ids.chunks(2) {
        let page = agent
            .approvals(&approver, &ApprovalQuery::pending(), Paging::first(2).after(cursor.clone()))
            .await
            .unwrap();
        assert_eq!(page.items.into_iter().map(|it| it.id).collect::<Vec<_>>(), expected);
        cursor = page.next_cursor;
    }
    assert_eq!(cursor, None);
    assert_eq!(
        agent
            .approvals(&approver, &ApprovalQuery::default(), Paging::first(9))
            .await
            .unwrap()
            .items
            .len(),
        6
    );
}
