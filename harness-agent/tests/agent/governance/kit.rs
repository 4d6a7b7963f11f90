//! The test kit's own helpers.

use std::time::Duration;

use harness_agent::{
    Approval, ApprovalStatus,
    testing::{Gate, TestAgent},
};
use serde_json::json;

use super::fixtures::*;

#[tokio::test]
async fn a_stub_replaces_one_handler_and_none_of_its_governance() {
    let till = Till::open();
    let tool = till.guarded().redact_output(|output| output["card"] = "hidden".into());
    let agent = TestAgent::builder().plugin(tool).plugin(constant("other", 1));
    let agent = agent.stub("refund", |call| Ok(call.input().clone())).start().await.unwrap();

    assert_eq!(invoke(&agent, "other").await.into_result(), Ok(json!(1)));
    assert_eq!(code(&invoke(&agent, "refund").await), "INPUT_INVALID");
    let approval = approve(&agent, &ask(&agent, 5).await).await.unwrap();
    assert_eq!(approval.outcome.unwrap().into_result(), Ok(json!({"amount": 5, "card": "hidden"})));
    assert_eq!(till.runs(), 0);
}

#[tokio::test]
async fn approve_all_and_reject_all_decide_what_is_pending_oldest_first() {
    let (agent, approver) = (agent_with(Till::open().guarded()).await, TestAgent::approver());
    let summary = |all: Vec<Approval>| Vec::from_iter(all.into_iter().map(|it| (it.id, it.status)));

    let ids = [ask(&agent, 1).await, ask(&agent, 2).await];
    let rejected = agent.reject_all(&approver).await.unwrap();
    assert_eq!(summary(rejected), ids.map(|id| (id, ApprovalStatus::Rejected)));

    let ids = [ask(&agent, 1).await, ask(&agent, 2).await];
    let approved = agent.approve_all(&approver).await.unwrap();
    assert_eq!(summary(approved), ids.map(|id| (id, ApprovalStatus::Consumed)));
}

#[tokio::test(start_paused = true)]
async fn advance_clock_adds_up_and_expires_only_what_is_due() {
    let agent = agent_with(Till::open().guarded()).await;
    let id = ask(&agent, 1).await;
    for (seconds, status) in
        [(24 * 3600 - 1, ApprovalStatus::Pending), (1, ApprovalStatus::Expired)]
    {
        agent.advance_clock(Duration::from_secs(seconds)).await.unwrap();
        assert_eq!(read_approval(&agent, &id).await.status, status);
    }
}

#[tokio::test(start_paused = true)]
async fn idle_waits_for_the_turn_that_follows_an_approval() {
    let gate = Gate::new();
    let agent = scripted([refund_call(1), halfway(&gate)]).plugin(Till::open().guarded());
    let agent = agent.start().await.unwrap();
    agent.say("refund").await.unwrap();
    agent.approve_all(&TestAgent::approver()).await.unwrap();

    assert!(tokio::time::timeout(Duration::from_secs(1), agent.idle()).await.is_err());
    gate.open();
    agent.idle().await;
    assert_eq!(export(&agent).await.pop().unwrap()["type"], "turn.ended");
}
