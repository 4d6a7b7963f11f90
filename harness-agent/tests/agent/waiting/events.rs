//! Events say what is going on.

use std::time::Duration;

use futures::StreamExt;
use harness_agent::{
    ApprovalDecision, Capability, EventId, NoInput, Retry,
    testing::{Gate, Script, TestAgent},
};
use serde_json::json;

use super::fixtures::*;

/// The write `slow`, which reports twice, with `gate` between.
fn reporting(gate: &Gate) -> Capability {
    let gate = gate.clone();
    exposed(Capability::write("slow", "Reports.", move |_: NoInput, call| {
        let gate = gate.clone();
        async move {
            call.progress("begun");
            gate.pass().await;
            call.progress("ending");
            Ok(())
        }
    }))
}

#[tokio::test(start_paused = true)]
async fn a_retry_gives_its_cause_and_its_wait_before_it_waits() {
    let failure = Script::error(outage().with_retry_after(Duration::from_secs(30)));
    let agent = scripted([failure, done()]).plugin(Retry::default()).start().await.unwrap();
    let (mut turn, start) = (begin(&agent, "go").await, tokio::time::Instant::now());
    turn.next_event().await.unwrap();

    let event = turn.next_event().await.unwrap();

    let error = json!({"code": "PROVIDER_ERROR", "message": "the provider is down"});
    let expected =
        json!({"type": "discard", "error": error, "waitMs": 30_000, "turnId": turn.turn_id()});
    assert_eq!((json!(event), start.elapsed().as_secs()), (expected, 0));
}

#[tokio::test(start_paused = true)]
async fn a_decision_is_announced_with_its_approver_while_the_call_still_runs() {
    let till = Till::held();
    let agent = scripted([refund_call(5), done()]).plugin(till.guarded()).start().await.unwrap();
    let id = wait(&agent).await;
    let decision = ApprovalDecision::approve(TestAgent::approver()).comment("Fine.");
    let watch = async {
        till.gate.reached().await;
        let last = events_of(&session(&agent).await).await.pop().unwrap();
        till.gate.open();
        json!(last.kind)
    };

    let (_, announced) = tokio::join!(agent.decide(&id, decision), watch);

    let expected = json!({
        "type": "approval.decided", "approvalId": id, "status": "approved",
        "approver": {"id": "approver", "kind": "user"}, "comment": "Fine.",
    });
    assert_eq!(announced, expected);
}

#[tokio::test(start_paused = true)]
async fn a_rejection_is_announced_with_its_approver() {
    let agent = scripted([refund_call(5), done()]).plugin(Till::open().guarded());
    let agent = agent.start().await.unwrap();
    wait(&agent).await;
    agent.reject_all(&TestAgent::approver()).await.unwrap();

    assert_eq!(
        sequel(&agent).await,
        "> | rejected | resolved APPROVAL_REJECTED | done | Completed"
    );
    let events = json!(events_of(&session(&agent).await).await);
    assert_eq!([&events[6]["approver"]["id"], &events[7]["approver"]["id"]], ["approver"; 2]);
}

#[tokio::test(start_paused = true)]
async fn progress_reaches_followers_in_order_and_is_not_kept() {
    let gate = Gate::new();
    let agent = scripted([calls(&["slow"]), done()]).plugin(reporting(&gate));
    let agent = agent.start().await.unwrap();
    let (mut turn, mut events) = (begin(&agent, "go").await, Vec::new());

    while let Some(event) = turn.next_event().await.unwrap() {
        events.push(event);
        if outline(&events).ends_with("begun") {
            gate.open();
        }
    }

    assert_eq!(outline(&events), ">go | call slow | ...begun | ...ending | ok | done | Completed");
    assert_eq!(json!(events[2])["callId"], json!(events[1])["callId"]);
    let replayed = follow_turn(session(&agent).await.events(EventId::default())).await;
    assert_eq!(outline(&replayed), ">go | call slow | ok | done | Completed");
    assert!(!json!(export(&agent).await).to_string().contains("begun"));
}

#[tokio::test(start_paused = true)]
async fn an_approved_call_reports_as_the_call_of_the_turn_that_made_it() {
    let gate = Gate::new();
    let agent = scripted([calls(&["slow"]), done()]).plugin(reporting(&gate).approval(demand()));
    let agent = agent.start().await.unwrap();
    let asked = begin(&agent, "go").await.finish().await.unwrap();
    let events = session(&agent).await.events(EventId::default());
    let watch = async {
        let reports = events.map(|it| json!(it.unwrap()));
        let mut reports =
            Box::pin(reports.filter(|it| std::future::ready(it["type"] == "call.progress")));
        let first = reports.next().await.unwrap();
        gate.open();
        first
    };

    let (report, _) = tokio::join!(watch, approve(&agent, &asked.waiting_for[0].id));

    let (call_id, turn_id) = (&asked.waiting_for[0].call_id, asked.turn_id);
    let expected =
        json!({"type": "call.progress", "callId": call_id, "message": "begun", "turnId": turn_id});
    assert_eq!(report, expected);
}

#[tokio::test(start_paused = true)]
async fn the_end_of_a_turn_has_its_usage_its_route_and_its_waits() {
    let agent = scripted([calls(&["one"]).usage(1, 10), refund_call(5).usage(2, 20)]);
    let agent = agent.plugin(constant("one", 1)).plugin(Till::open().guarded());
    let agent = agent.start().await.unwrap();
    let mut turn = begin(&agent, "go").await;

    let end = read_to_end(&mut turn).await.pop().unwrap();

    let expected = json!({
        "type": "turn.finished", "status": "completed", "finishReason": "waiting",
        "waitingFor": turn.finish().await.unwrap().waiting_for,
        "usage": {"input": 3, "output": 30}, "route": {"provider": "test", "model": "scripted"},
    });
    assert_eq!(json!(end.kind), expected);
}
