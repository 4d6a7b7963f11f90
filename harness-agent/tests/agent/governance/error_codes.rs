//! One way to each code.

use harness_agent::{
    ApprovalDecision, CallError, Capability, ContextHook, Decision, Envelope, Error, ErrorCode,
    HandlerError, Policy, SideEffect, Store, testing::TestAgent,
};
use harness_core::{Actor, Mount};
use serde_json::json;

use super::fixtures::*;

#[track_caller]
fn check(error: CallError, expected: ErrorCode) {
    assert_eq!(error.code, expected);
    assert_eq!(json!(error)["code"], expected.as_str());
}

fn error_of(envelope: Envelope) -> CallError {
    envelope.into_result().unwrap_err()
}

fn refusal<T: std::fmt::Debug>(result: Result<T, Error>) -> CallError {
    match result {
        Err(Error::Refused(error)) => error,
        other => panic!("not refused: {other:?}"),
    }
}

#[tokio::test(start_paused = true)]
async fn of_a_capability() {
    let (till, failing) = (Till::open(), flaky(SideEffect::Read, 1, || "down".into()).0);
    let cases: [(Capability, _, _); 6] = [
        (till.tool(), "nothing", ErrorCode::CapabilityNotFound),
        (till.tool().input_schema(requiring("order")), "refund", ErrorCode::InputInvalid),
        (till.guarded(), "refund", ErrorCode::ApprovalPending),
        (failing, "flaky", ErrorCode::ExecutionFailed),
        (till.tool().output_schema(requiring("receipt")), "refund", ErrorCode::OutputInvalid),
        (Till::held().tool(), "refund", ErrorCode::Timeout),
    ];
    for (tool, id, expected) in cases {
        let agent = agent_with(tool).await;
        check(error_of(agent.invoke(id, json!({"amount": 1})).await.unwrap()), expected);
    }
}

#[tokio::test]
async fn of_what_surrounds_a_capability() {
    let refusing =
        |error: fn() -> HandlerError| ContextHook::new(move |_| async move { Err(error()) });
    let cases: [(Mount, _); 6] = [
        (refusing(|| HandlerError::unauthenticated("Who?")).into(), ErrorCode::Unauthenticated),
        (refusing(|| HandlerError::forbidden("No.")).into(), ErrorCode::Forbidden),
        (refusing(|| "down".into()).into(), ErrorCode::InternalError),
        (always("no", Decision::deny("No.")).into(), ErrorCode::PolicyDenied),
        (Policy::new("panics", |_| panic_quietly()).into(), ErrorCode::PolicyFailed),
        (broken_sink().into(), ErrorCode::AuditUnavailable),
    ];
    for (plugin, expected) in cases {
        let agent = TestAgent::builder().plugin(Till::open().tool()).plugin(plugin);
        let agent = agent.configure(|it| it.strict_audit = true).start().await.unwrap();
        check(error_of(refund(&agent, 1).await), expected);
        let nobody = agent.call(refund_by(Actor::user(""), 1)).await.unwrap();
        check(error_of(nobody), ErrorCode::Unauthenticated);
    }
}

#[tokio::test]
async fn of_a_decision() {
    let agent = TestAgent::builder().start().await.unwrap();
    let shop = mount(&agent, at_revision("1", Till::open().guarded())).await;
    let (stale, rejected, late) =
        (ask(&agent, 1).await, ask(&agent, 2).await, ask(&agent, 3).await);

    let own = ApprovalDecision::approve(TestAgent::actor());
    check(refusal(agent.decide(&stale, own).await), ErrorCode::ApprovalSelfApproval);

    shop.replace(at_revision("2", Till::open().guarded())).await.unwrap();
    let resumed = approve(&agent, &stale).await.unwrap().outcome.unwrap();
    check(error_of(resumed), ErrorCode::ApprovalResumeMismatch);
    check(refusal(approve(&agent, &stale).await), ErrorCode::ApprovalConsumed);

    agent.decide(&rejected, ApprovalDecision::reject(TestAgent::approver())).await.unwrap();
    check(refusal(approve(&agent, &rejected).await), ErrorCode::ApprovalRejected);

    agent.advance_clock(TWO_DAYS).await.unwrap();
    check(refusal(approve(&agent, &late).await), ErrorCode::ApprovalExpired);
}

#[cfg(feature = "sqlite")]
#[tokio::test]
async fn of_a_changed_store() {
    let file = crate::stored_file::File::new().await;
    let agent = host(&file.store, []).plugin(Till::open().guarded()).start().await.unwrap();
    let id = ask(&agent, 1).await;
    file.execute("UPDATE harness_executions SET payload = json_set(payload, '$.input', 1)").await;

    let resumed = approve(&agent, &id).await.unwrap().outcome.unwrap();
    check(error_of(resumed), ErrorCode::ApprovalInputMismatch);
}

#[tokio::test(start_paused = true)]
async fn of_an_interruption() {
    let (store, till) = (Store::memory(), Till::held());
    crash_after(async || {
        let agent = host(&store, [refund_call(1)]).plugin(till.tool()).start().await.unwrap();
        (begin(&agent, "go").await, till.gate.reached().await, agent)
    });

    let till = Till::held();
    let agent = host(&store, [refund_call(2)]).plugin(till.tool()).start().await.unwrap();
    let turn = begin(&agent, "go").await;
    till.gate.reached().await;
    turn.cancel().await.unwrap();
    turn.finish().await.unwrap_err();

    let [crashed, cancelled] = results(&agent).await.try_into().unwrap();
    check(error_of(serde_json::from_value(crashed).unwrap()), ErrorCode::OutcomeUnknown);
    check(error_of(serde_json::from_value(cancelled).unwrap()), ErrorCode::Cancelled);
}
