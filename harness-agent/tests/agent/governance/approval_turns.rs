//! Approvals that a model asks for, and how its session hears of their end.

use std::time::Duration;

use futures::StreamExt;
use harness_agent::{
    ApprovalDecision, ApprovalStatus, Decision, EventId, EventKind, Paging, Policy,
    hooks::APPROVAL_REQUESTED,
    model::Message,
    testing::{Gate, Script, TestAgent},
};
use serde_json::{Value, json};

use super::{fixtures::*, stores::*};

on_every_store! {
    the_call_is_answered_at_once_and_a_repeat_gets_the_same_approval,
    the_outcome_comes_back_as_a_call_in_a_turn_of_its_own,
    a_rejection_reaches_the_model_with_its_comment,
    an_expiry_is_logged_and_starts_no_turn,
    a_decision_made_during_the_turn_is_told_after_it,
    a_cancelled_turn_does_not_hide_an_approval_that_it_stored,
    deleting_the_session_expires_it,
    a_fork_inherits_none,
    a_doubtful_write_needs_approval_before_it_is_repeated,
}

/// An agent whose model has asked for a refund, with the approval's id.
async fn waiting(place: &Place, till: &Till) -> (TestAgent, String) {
    let agent = place.host(till.guarded()).script([refund_call(5), Script::text("asked"), done()]);
    let agent = agent.start().await.unwrap();
    agent.say("refund").await.unwrap();
    let [approval] = agent.pending(&TestAgent::approver()).await.unwrap().try_into().unwrap();
    (agent, approval.id)
}

/// The roles in the model's latest request, with the names of the calls, as in `user call(a) tool`.
fn shape(agent: &TestAgent) -> String {
    let role = |message: &Message| match message {
        Message::User { .. } => "user".to_owned(),
        Message::Tool { .. } => "tool".to_owned(),
        Message::Assistant(said) if !said.calls.is_empty() => {
            format!("call({})", said.calls[0].name)
        }
        _ => "assistant".to_owned(),
    };
    let request = agent.model().requests().pop().unwrap();
    request.messages.iter().map(|message| role(message)).collect::<Vec<_>>().join(" ")
}

fn last_result(agent: &TestAgent) -> Value {
    serde_json::from_str(&agent.model().last_message()).unwrap()
}

async fn the_call_is_answered_at_once_and_a_repeat_gets_the_same_approval(place: Place) {
    let till = Till::open();
    let agent = place.host(till.guarded()).script([refund_call(5), refund_call(5), done()]);
    let agent = agent.start().await.unwrap();

    let events = read_to_end(&mut begin(&agent, "refund").await).await;

    let [approval] = agent.pending(&TestAgent::approver()).await.unwrap().try_into().unwrap();
    let [first, second] = results(&agent).await.try_into().unwrap();
    assert_eq!(
        (&first["status"], &first["approvalId"]),
        (&json!("approval-required"), &json!(approval.id))
    );
    assert_eq!([second, last_result(&agent)], [first.clone(), first]);
    let events: Vec<Value> = events.iter().map(|event| json!(event)).collect();
    let types: Vec<_> = events[1..4].iter().map(|event| &event["type"]).collect();
    assert_eq!(types, ["call.started", "approval.requested", "call.finished"]);
    assert_eq!((&events[2]["approval"], till.runs()), (&json!(approval), 0));
}

async fn the_outcome_comes_back_as_a_call_in_a_turn_of_its_own(place: Place) {
    let till = Till::open();
    let (agent, id) = waiting(&place, &till).await;
    let session = session(&agent).await;
    let asked = follow_turn(session.events(EventId::default())).await.pop().unwrap();

    approve(&agent, &id).await.unwrap();

    let events = follow_turn(session.events(asked.id)).await;
    let types: Vec<_> = events.iter().map(|event| json!(event)["type"].clone()).collect();
    assert_eq!(types, ["turn.started", "approval.resolved", "text", "turn.finished"]);
    assert_eq!(shape(&agent), "user call(refund) tool call(approval_result) tool");
    let outcome = json!({"status": "ok", "data": {"refunded": 5}});
    let told = json!({"approvalId": id, "capabilityId": "refund", "status": "consumed", "outcome": outcome});
    assert_eq!(last_result(&agent), told);
    assert_eq!(till.calls.all()[0].session_id(), Some(TestAgent::SESSION));

    let replayed: Vec<_> = session.requests().map(Result::unwrap).collect().await;
    assert_eq!(replayed, agent.model().requests());
}

async fn a_rejection_reaches_the_model_with_its_comment(place: Place) {
    let till = Till::open();
    let (agent, id) = waiting(&place, &till).await;

    let rejection = ApprovalDecision::reject(TestAgent::approver()).comment("No receipt.");
    agent.decide(&id, rejection).await.unwrap();
    agent.idle().await;

    let told = last_result(&agent);
    assert_eq!([&told["status"], &told["comment"]], ["rejected", "No receipt."]);
    assert_eq!(shape(&agent), "user call(refund) tool call(approval_result) tool");
    assert_eq!(till.runs(), 0);
}

async fn an_expiry_is_logged_and_starts_no_turn(place: Place) {
    let (agent, _) = waiting(&place, &Till::open()).await;
    let session = session(&agent).await;
    let asked = follow_turn(session.events(EventId::default())).await.pop().unwrap();

    place.pass(&agent, AN_HOUR).await;

    let next = Box::pin(session.events(asked.id)).next().await.unwrap().unwrap();
    assert!(
        matches!(next.kind, EventKind::ApprovalResolved(it) if it.status == ApprovalStatus::Expired)
    );
    agent.say("and?").await.unwrap();
    assert_eq!(agent.model().requests().len(), 3);
    assert_eq!(shape(&agent), "user call(refund) tool call(approval_result) tool assistant user");
}

async fn a_decision_made_during_the_turn_is_told_after_it(place: Place) {
    let till = Till::open();
    let agent = place.host(till.guarded()).script([refund_call(5), done(), done()]);
    let agent = agent.start().await.unwrap();
    let decider = harness_agent::Agent::clone(&agent);
    let listener = agent.kernel().on_parallel(&APPROVAL_REQUESTED, move |approval| {
        let agent = decider.clone();
        async move { Ok(approve(&agent, &approval.id).await.map(drop)?) }
    });
    listener.unwrap();

    agent.say("refund").await.unwrap();
    agent.idle().await;

    assert_eq!(shape(&agent), "user call(refund) tool call(approval_result) tool");
    assert_eq!(till.runs(), 1);
}

async fn a_cancelled_turn_does_not_hide_an_approval_that_it_stored(place: Place) {
    let gate = Gate::new();
    let held = gate.clone();
    let slow = Policy::new_async("slow", move |_| {
        let gate = held.clone();
        async move {
            gate.pass().await;
            Ok(Decision::Allow)
        }
    });
    let answer = refund_call(5).then_call("slow", json!({})).then_call("slow", json!({}));
    let agent = place.host(Till::open().guarded()).plugin(constant("slow", 1).policy(slow));
    let agent = agent.script([answer]).start().await.unwrap();
    let turn = begin(&agent, "refund").await;
    gate.reached().await;

    turn.cancel().await.unwrap();

    assert_eq!(turn.finish().await, Err(CANCELLED));
    assert_eq!(results(&agent).await[0]["status"], "approval-required");
}

async fn deleting_the_session_expires_it(place: Place) {
    let till = Till::open();
    let (agent, id) = waiting(&place, &till).await;

    session(&agent).await.delete().await.unwrap();

    let approval = read_approval(&agent, &id).await;
    assert_eq!((approval.status, approval.input), (ApprovalStatus::Expired, Value::Null));
    assert_eq!((outcome(approve(&agent, &id).await), till.runs()), ("APPROVAL_EXPIRED", 0));
    assert!(agent.sessions(&TestAgent::actor(), Paging::first(9)).await.unwrap().items.is_empty());
}

async fn a_fork_inherits_none(place: Place) {
    let till = Till::open();
    let (agent, id) = waiting(&place, &till).await;
    let fork = session(&agent).await.fork(None).await.unwrap();
    let copy = agent.session(&TestAgent::actor(), &fork).await.unwrap();
    let length = copy.export().count().await;

    approve(&agent, &id).await.unwrap();
    agent.idle().await;
    assert_eq!(copy.export().count().await, length);

    agent.model().push([refund_call(5), done()]);
    agent.ask(TestAgent::request("again").session(&fork)).await.unwrap();
    let [own] = agent.pending(&TestAgent::approver()).await.unwrap().try_into().unwrap();
    assert_eq!((own.session_id, till.runs()), (Some(fork), 1));
}

async fn a_doubtful_write_needs_approval_before_it_is_repeated(place: Place) {
    let till = Till::held();
    let scripts = [refund_call(5), refund_call(5), refund_call(6), done(), done()];
    let agent = place.host(till.tool().timeout(Duration::from_millis(1))).script(scripts);
    let agent = agent.start().await.unwrap();

    agent.say("refund").await.unwrap();

    let statuses: Vec<_> = results(&agent).await.iter().map(|it| it["status"].clone()).collect();
    assert_eq!(statuses, ["error", "approval-required", "error"]);
    assert_eq!(till.inputs.all(), [json!({"amount": 5}), json!({"amount": 6})]);
    till.gate.open();
    let [approved] = agent.approve_all(&TestAgent::approver()).await.unwrap().try_into().unwrap();
    assert_eq!((outcome(Ok(approved)), till.runs()), ("ok", 3));
}

#[cfg(feature = "sqlite")]
#[tokio::test]
async fn a_deleted_session_leaves_nothing_of_its_approvals_in_the_file() {
    const MARKER: &str = "MARKER";
    let file = crate::stored_file::File::new().await;
    let tool = constant("echo", MARKER).approval(harness_agent::Demand::new(MARKER));
    let call = |n: u8| Script::call("echo", json!({"text": MARKER, "n": n}));
    let agent = host(&file.store, [call(1), call(2), done(), done()]).plugin(tool);
    let agent = agent.start().await.unwrap();
    agent.say("echo").await.unwrap();
    let id = &agent.pending(&TestAgent::approver()).await.unwrap()[0].id;
    agent
        .decide(id, ApprovalDecision::approve(TestAgent::approver()).comment(MARKER))
        .await
        .unwrap();
    assert!(file.holds(MARKER));

    session(&agent).await.delete().await.unwrap();
    agent.kernel().shutdown().await.unwrap();
    file.store.close().await;
    assert!(!file.holds(MARKER));
}
