//! A host that dies between a decision and its outcome.

use std::time::Duration;

use harness_agent::{
    ApprovalStatus, CallContext, Capability, ContextHook, EventId, Store,
    hooks::APPROVAL_REQUESTED,
    testing::{Gate, TestAgent, TestAgentBuilder},
};
use serde_json::json;

use super::{fixtures::*, stores::*};

on_every_store! {
    a_granted_call_that_had_not_started_is_run_by_the_next_host,
    a_granted_call_that_expired_meanwhile_does_not_run,
    a_started_write_is_unknown_and_its_session_is_told,
    a_started_idempotent_write_runs_again_with_the_same_key,
}

/// Longer than a lease, and shorter than an approval lasts.
const A_MINUTE: Duration = Duration::from_secs(60);

/// Approves on a host that dies when `gate` is reached. Its clock runs, as a database needs.
fn crash_deciding(host: TestAgentBuilder, id: &str, gate: &Gate) {
    crash_after(async || {
        tokio::time::resume();
        let agent = host.start().await.unwrap();
        tokio::select! {
            decided = approve(&agent, id) => panic!("it was not held: {decided:?}"),
            () = gate.reached() => {}
        }
        agent
    });
}

/// Dies after the decision is stored, and before the approval is consumed.
fn crash_checking(place: &Place, tool: Capability, id: &str) {
    let gate = Gate::new();
    let held = gate.clone();
    let hook = ContextHook::new(move |_| {
        let gate = held.clone();
        async move {
            gate.pass().await;
            Ok(CallContext::new(()))
        }
    });
    crash_deciding(place.host(tool).plugin(hook), id, &gate);
}

async fn a_granted_call_that_had_not_started_is_run_by_the_next_host(place: Place) {
    let till = Till::open();
    let agent = place.agent(till.guarded()).await;
    let id = ask(&agent, 5).await;
    crash_checking(&place, till.guarded(), &id);
    assert_eq!(read_approval(&agent, &id).await.status, ApprovalStatus::Approved);
    assert_eq!(code(&refund(&agent, 5).await), "APPROVAL_PENDING");

    place.pass(&agent, A_MINUTE).await;

    assert_eq!((outcome(Ok(settled(&agent, &id).await)), till.runs()), ("ok", 1));
}

async fn a_granted_call_that_expired_meanwhile_does_not_run(place: Place) {
    let till = Till::open();
    let agent = place.agent(till.guarded()).await;
    let id = ask(&agent, 5).await;
    crash_checking(&place, till.guarded(), &id);

    place.pass(&agent, TWO_DAYS).await;

    assert_eq!((outcome(Ok(settled(&agent, &id).await)), till.runs()), ("APPROVAL_EXPIRED", 0));
}

async fn a_started_write_is_unknown_and_its_session_is_told(place: Place) {
    let till = Till::held();
    let agent = place.host(till.guarded()).script([refund_call(5), done()]);
    let agent = agent.start().await.unwrap();
    agent.say("refund").await.unwrap();
    let session = session(&agent).await;
    let asked = follow_turn(session.events(EventId::default())).await.pop().unwrap();
    let id = &agent.pending(&TestAgent::approver()).await.unwrap()[0].id;
    crash_deciding(place.host(till.guarded()), id, &till.gate);
    till.gate.open();

    // Past the expiry too, which must not make it look as if it never ran.
    place.pass(&agent, TWO_DAYS).await;

    follow_turn(session.events(asked.id)).await;
    assert!(agent.model().last_message().contains("OUTCOME_UNKNOWN"));
    assert_eq!((outcome(Ok(read_approval(&agent, id).await)), till.runs()), ("OUTCOME_UNKNOWN", 1));
    assert_eq!(trail(&agent), "requested approval_requested failed(interrupted)");
}

async fn a_started_idempotent_write_runs_again_with_the_same_key(place: Place) {
    let till = Till::held();
    let agent = place.agent(till.guarded().idempotent()).await;
    let id = ask(&agent, 5).await;
    crash_deciding(place.host(till.guarded().idempotent()), &id, &till.gate);
    till.gate.open();

    place.pass(&agent, A_MINUTE).await;

    assert_eq!(outcome(Ok(settled(&agent, &id).await)), "ok");
    let [first, second] = till.calls.all().try_into().unwrap();
    assert_eq!(first.idempotency_key(), second.idempotency_key());
}

#[tokio::test(start_paused = true)]
async fn a_live_host_keeps_a_call_that_outlasts_many_leases() {
    let (place, till) = (Place::Memory(Store::memory()), Till::held());
    let tool = || till.guarded().idempotent().timeout(TWO_DAYS);
    let (agent, _rival) = (place.agent(tool()).await, place.agent(tool()).await);
    let id = ask(&agent, 5).await;

    let mut deciding = Box::pin(approve(&agent, &id));
    assert!(tokio::time::timeout(A_MINUTE, &mut deciding).await.is_err());
    till.gate.open();
    assert_eq!((outcome(deciding.await), till.runs()), ("ok", 1));
}

#[tokio::test(start_paused = true)]
async fn a_turn_that_died_asking_does_not_ask_again_for_what_has_since_run() {
    let (store, till, gate) = (Store::memory(), Till::open(), Gate::new());
    crash_after(async || {
        let agent = host(&store, [refund_call(5)]).plugin(till.guarded()).start().await.unwrap();
        let held = gate.clone();
        let listener = agent.kernel().on_parallel(&APPROVAL_REQUESTED, move |_| {
            let gate = held.clone();
            async move {
                gate.pass().await;
                Ok(())
            }
        });
        listener.unwrap();
        (begin(&agent, "go").await, gate.reached().await, agent)
    });

    let agent = host(&store, [done()]).plugin(till.guarded()).start().await.unwrap();
    agent.approve_all(&TestAgent::approver()).await.unwrap();
    begin(&agent, "go").await.finish_job().await.unwrap();

    assert_eq!((shape(&agent), till.runs()), ("user call(refund) tool".to_owned(), 1));
    assert_eq!(last_result(&agent), json!({"status": "ok", "data": {"refunded": 5}}));
    assert_eq!(agent.pending(&TestAgent::approver()).await.unwrap(), []);
}
