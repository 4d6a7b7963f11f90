//! What becomes of the later calls of an answer.

use harness_agent::{
    ApprovalDecision, ApprovalType, Capability, Decision, HandlerError, SideEffect,
    testing::TestAgent,
};
use serde_json::json;

use super::fixtures::*;

/// An agent whose model calls `first`, then a read and a write, with those two.
async fn with_followers(name: &str, first: Capability) -> (TestAgent, [Probe; 2]) {
    let [look, pay] =
        [Probe::open(SideEffect::Read, "look"), Probe::open(SideEffect::Write, "pay")];
    let input = if name == "refund" { json!({"amount": 900}) } else { json!({}) };
    let answer = calls(&[]).then_call(name, input);
    let answer = answer.then_call("look", json!({})).then_call("pay", json!({}));
    let agent = scripted([answer, done()]).plugin(first).plugin(look.tool()).plugin(pay.tool());
    let agent = agent.plugin(ApprovalType::fallback().allow_edits(true));
    (agent.start().await.unwrap(), [look, pay])
}

fn starts(probes: &[Probe; 2]) -> [usize; 2] {
    probes.each_ref().map(Probe::starts)
}

/// Asserts that neither of the later calls started, and that the model was told `why` of both.
async fn assert_stopped(agent: &TestAgent, later: &[Probe; 2], why: &str) {
    assert_eq!(job(agent).await.unwrap().message.content, "done");
    assert_eq!((starts(later), told(agent).len()), ([0, 0], 3));
    for result in &told(agent)[1..] {
        assert_eq!(result["error"]["code"], "NOT_STARTED");
        assert!(result["error"]["message"].as_str().unwrap().contains(why), "{result}");
    }
    check_requests(agent).await;
}

#[tokio::test(start_paused = true)]
async fn they_start_only_once_the_approved_call_has_succeeded() {
    let till = Till::held();
    let (agent, later) = with_followers("refund", till.guarded()).await;
    let id = wait(&agent).await;
    assert_eq!(starts(&later), [0, 0]);

    let release = async {
        till.gate.reached().await;
        assert_eq!((&*sequel(&agent).await, starts(&later)), ("approved", [0, 0]));
        till.gate.open();
    };
    tokio::join!(approve(&agent, &id), release).0.unwrap();

    let expected = "approved | > | resolved ok | call look | ok | call pay | ok | done | Completed";
    assert_eq!((&*sequel(&agent).await, starts(&later)), (expected, [1, 1]));
    assert_eq!(shape(&agent), "user call(refund,look,pay) tool tool tool");
    check_requests(&agent).await;
}

#[tokio::test(start_paused = true)]
async fn a_rejection_stops_them() {
    let (agent, later) = with_followers("refund", Till::open().guarded()).await;
    wait(&agent).await;
    agent.reject_all(&TestAgent::approver()).await.unwrap();
    assert_stopped(&agent, &later, "was rejected").await;
}

#[tokio::test(start_paused = true)]
async fn a_correction_stops_them() {
    let (agent, later) = with_followers("refund", Till::open().guarded()).await;
    let decision = ApprovalDecision::approve(TestAgent::approver()).input(json!({"amount": 9}));
    agent.decide(&wait(&agent).await, decision).await.unwrap();
    assert_stopped(&agent, &later, "an approver changed").await;
}

#[tokio::test(start_paused = true)]
async fn an_approved_call_that_fails_stops_them() {
    let (tool, _) = flaky(SideEffect::Read, 1, || HandlerError::public("No."));
    let (agent, later) = with_followers("flaky", tool.approval(demand())).await;
    approve(&agent, &wait(&agent).await).await.unwrap();
    assert_stopped(&agent, &later, "did not succeed").await;
}

#[tokio::test(start_paused = true)]
async fn so_does_one_that_was_approved_inline() {
    let (tool, _) = flaky(SideEffect::Read, 1, || HandlerError::public("No."));
    let (agent, later) = with_followers("flaky", tool.approval(demand().of_type("now"))).await;
    let approver = |_| async { Ok(ApprovalDecision::approve(TestAgent::approver())) };
    ApprovalType::new("now").inline(approver).register(agent.kernel()).unwrap();
    begin(&agent, "go").await.finish().await.unwrap();
    assert_stopped(&agent, &later, "did not succeed").await;
}

#[tokio::test(start_paused = true)]
async fn a_deferred_result_stops_them() {
    let (agent, later) = with_followers("export", Exporter::open(SideEffect::Read).tool()).await;
    agent.complete(&wait(&agent).await, rows(1)).await.unwrap();
    assert_stopped(&agent, &later, "before the result").await;
}

#[tokio::test(start_paused = true)]
async fn a_denied_or_failed_call_with_side_effects_stops_only_those_that_have_some() {
    let failing = |side_effect| flaky(side_effect, 1, || HandlerError::public("No.")).0;
    let denied = |side_effect| failing(side_effect).policy(always("no", Decision::deny("No.")));
    for (first, expected, runs) in [
        (failing(SideEffect::Write), "EXECUTION_FAILED ok NOT_STARTED", [1, 0]),
        (denied(SideEffect::Write), "POLICY_DENIED ok NOT_STARTED", [1, 0]),
        (failing(SideEffect::Read), "EXECUTION_FAILED ok ok", [1, 1]),
        (denied(SideEffect::Read), "POLICY_DENIED ok ok", [1, 1]),
    ] {
        let (agent, later) = with_followers("flaky", first).await;
        agent.say("go").await.unwrap();
        assert_eq!((&*told_codes(&agent), starts(&later)), (expected, runs));
    }
}

#[tokio::test(start_paused = true)]
async fn a_stopped_call_asks_for_no_approval_and_can_be_made_again() {
    let (tool, _) = flaky(SideEffect::Write, 1, || HandlerError::public("No."));
    let answer = calls(&["flaky"]).then_call("refund", json!({"amount": 5}));
    let agent = scripted([answer, refund_call(6)]).plugin(tool).plugin(Till::open().guarded());
    let agent = agent.start().await.unwrap();

    wait(&agent).await;

    assert_eq!(told_codes(&agent), "EXECUTION_FAILED NOT_STARTED");
    let [approval] = agent.pending(&TestAgent::approver()).await.unwrap().try_into().unwrap();
    assert_eq!(approval.input, json!({"amount": 6}));
}

#[tokio::test(start_paused = true)]
async fn approvals_are_asked_for_one_at_a_time_after_the_calls_before_them() {
    let (till, save) = (Till::open(), Probe::open(SideEffect::Write, "save"));
    let amounts = [json!({"amount": 1}), json!({"amount": 2})];
    let answer =
        amounts.iter().fold(calls(&["save"]), |it, input| it.then_call("refund", input.clone()));
    let agent = scripted([answer, done()]).plugin(till.guarded()).plugin(save.tool());
    let agent = agent.start().await.unwrap();
    wait(&agent).await;
    assert_eq!(save.starts(), 1);

    for input in &amounts {
        let [only] = agent.approve_all(&TestAgent::approver()).await.unwrap().try_into().unwrap();
        assert_eq!(only.input, *input);
        agent.idle().await;
    }

    assert_eq!((job(&agent).await.unwrap().steps, &*told_codes(&agent)), (2, "ok ok ok"));
    assert_eq!((till.inputs.all(), save.starts()), (amounts.to_vec(), 1));
    check_requests(&agent).await;
}
