//! Approvals that a model asks for, and how its session hears of their end.

use std::time::Duration;

use futures::StreamExt;
use harness_agent::{
    ApprovalDecision, ApprovalStatus, EventId, EventKind, Paging,
    hooks::APPROVAL_REQUESTED,
    testing::{Gate, Script, TestAgent},
};
use serde_json::{Value, json};

use super::{fixtures::*, stores::*};

on_every_store! {
    the_turn_ends_at_once_and_a_repeat_gets_the_same_approval,
    the_outcome_is_the_calls_result_in_a_turn_of_its_own,
    a_rejection_reaches_the_model_with_its_comment,
    an_expiry_is_logged_and_starts_no_turn,
    a_decision_made_during_the_turn_is_told_after_it,
    a_cancelled_turn_shows_and_withdraws_an_approval_that_it_stored,
    deleting_the_session_expires_it,
    a_fork_inherits_none,
    a_doubtful_write_needs_approval_before_it_is_repeated,
}

/// An agent whose model has asked for a refund, with the approval's id.
async fn waiting(place: &Place, till: &Till) -> (TestAgent, String) {
    let agent = place.host(till.guarded()).script([refund_call(5), done()]);
    let agent = agent.start().await.unwrap();
    agent.say("refund").await.unwrap();
    let [approval] = agent.pending(&TestAgent::approver()).await.unwrap().try_into().unwrap();
    (agent, approval.id)
}

async fn the_turn_ends_at_once_and_a_repeat_gets_the_same_approval(place: Place) {
    let till = Till::open();
    let agent = place.host(till.guarded()).script([refund_call(5), refund_call(5), done()]);
    let agent = agent.start().await.unwrap();

    let events = read_to_end(&mut begin(&agent, "refund").await).await;

    let [approval] = agent.pending(&TestAgent::approver()).await.unwrap().try_into().unwrap();
    let again = agent.say("again").await.unwrap();
    assert_eq!(again.waiting_for[0].id, approval.id);
    let [first, second] = results(&agent).await.try_into().unwrap();
    assert_eq!(
        (&first["status"], &first["approvalId"]),
        (&json!("approval-required"), &json!(approval.id))
    );
    let told = serde_json::from_str(&history(&agent)[2]).unwrap();
    assert_eq!([second, told], [first.clone(), first]);
    let events: Vec<Value> = events.iter().map(|event| json!(event)).collect();
    let types: Vec<_> = events[1..4].iter().map(|event| &event["type"]).collect();
    assert_eq!(types, ["call.started", "approval.requested", "call.finished"]);
    assert_eq!((&events[2]["approval"], till.runs()), (&json!(approval), 0));

    approve(&agent, &approval.id).await.unwrap();
    agent.idle().await;
    assert_eq!((&last_result(&agent)["status"], till.runs()), (&json!("ok"), 1));
}

async fn the_outcome_is_the_calls_result_in_a_turn_of_its_own(place: Place) {
    let till = Till::open();
    let (agent, id) = waiting(&place, &till).await;
    let session = session(&agent).await;
    let asked = follow_turn(session.events(EventId::default())).await.pop().unwrap();

    approve(&agent, &id).await.unwrap();

    let events = follow_turn(session.events(asked.id)).await;
    assert_eq!(outline(&events), "approved | > | resolved ok | done | Completed");
    assert_eq!(shape(&agent), "user call(refund) tool");
    assert_eq!(last_result(&agent), json!({"status": "ok", "data": {"refunded": 5}}));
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

    let told = &last_result(&agent)["error"];
    assert_eq!(told["code"], "APPROVAL_REJECTED");
    assert!(told["message"].as_str().unwrap().ends_with("No receipt."), "{told}");
    assert_eq!(shape(&agent), "user call(refund) tool");
    assert_eq!(till.runs(), 0);
}

async fn an_expiry_is_logged_and_starts_no_turn(place: Place) {
    let (agent, _) = waiting(&place, &Till::open()).await;
    let session = session(&agent).await;
    let asked = follow_turn(session.events(EventId::default())).await.pop().unwrap();

    place.pass(&agent, TWO_DAYS).await;

    let next = Box::pin(session.events(asked.id)).next().await.unwrap().unwrap();
    assert!(
        matches!(next.kind, EventKind::ApprovalResolved(it) if it.status == ApprovalStatus::Expired)
    );
    agent.say("and?").await.unwrap();
    assert_eq!(agent.model().requests().len(), 2);
    assert_eq!(shape(&agent), "user call(refund) tool assistant user");
    assert!(history(&agent)[2].contains("APPROVAL_EXPIRED"));
}

async fn a_decision_made_during_the_turn_is_told_after_it(place: Place) {
    let till = Till::open();
    let agent = place.host(till.guarded()).script([refund_call(5), done()]);
    let agent = agent.start().await.unwrap();
    let decider = harness_agent::Agent::clone(&agent);
    let listener = agent.kernel().on_parallel(&APPROVAL_REQUESTED, move |approval| {
        let agent = decider.clone();
        async move { Ok(approve(&agent, &approval.id).await.map(drop)?) }
    });
    listener.unwrap();

    agent.say("refund").await.unwrap();
    agent.idle().await;

    assert_eq!(shape(&agent), "user call(refund) tool");
    assert_eq!((&last_result(&agent)["status"], till.runs()), (&json!("ok"), 1));
}

async fn a_cancelled_turn_shows_and_withdraws_an_approval_that_it_stored(place: Place) {
    let (gate, till) = (Gate::new(), Till::open());
    let agent = place.host(till.guarded()).script([refund_call(5)]).start().await.unwrap();
    let held = gate.clone();
    let listener = agent.kernel().on_parallel(&APPROVAL_REQUESTED, move |_| {
        let gate = held.clone();
        async move {
            gate.pass().await;
            Ok(())
        }
    });
    listener.unwrap();
    let turn = begin(&agent, "refund").await;
    gate.reached().await;

    turn.cancel().await.unwrap();
    gate.open();

    assert_eq!(turn.finish().await, Err(CANCELLED));
    let [told] = results(&agent).await.try_into().unwrap();
    let id = told["approvalId"].as_str().unwrap();
    assert_eq!((outcome(approve(&agent, id).await), till.runs()), ("APPROVAL_EXPIRED", 0));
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

    agent.model().push([refund_call(5)]);
    agent.ask(TestAgent::request("again").session(&fork)).await.unwrap();
    let [own] = agent.pending(&TestAgent::approver()).await.unwrap().try_into().unwrap();
    assert_eq!((own.session_id, till.runs()), (Some(fork), 1));
}

async fn a_doubtful_write_needs_approval_before_it_is_repeated(place: Place) {
    let till = Till::held();
    let scripts = [refund_call(5), refund_call(6), refund_call(5), done()];
    let agent = place.host(till.tool().timeout(Duration::from_millis(1))).script(scripts);
    let agent = agent.start().await.unwrap();

    agent.say("refund").await.unwrap();

    let statuses: Vec<_> = results(&agent).await.iter().map(|it| it["status"].clone()).collect();
    assert_eq!(statuses, ["error", "error", "approval-required"]);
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
    let agent = host(&file.store, [call(1), call(2)]).plugin(tool);
    let agent = agent.start().await.unwrap();
    agent.say("echo").await.unwrap();
    let id = &agent.pending(&TestAgent::approver()).await.unwrap()[0].id;
    agent
        .decide(id, ApprovalDecision::approve(TestAgent::approver()).comment(MARKER))
        .await
        .unwrap();
    agent.idle().await;
    assert_eq!(agent.pending(&TestAgent::approver()).await.unwrap().len(), 1);
    assert!(file.holds(MARKER));

    session(&agent).await.delete().await.unwrap();
    agent.kernel().shutdown().await.unwrap();
    file.store.close().await;
    assert!(!file.holds(MARKER));
}
