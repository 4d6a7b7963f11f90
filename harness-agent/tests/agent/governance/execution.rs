//! Around the handler: middleware, retries, and what is released of an output.

use std::time::Duration;

use harness_agent::{HandlerError, Middleware, SideEffect, testing::TestAgent};
use serde_json::{Value, json};

use super::fixtures::*;

const SECOND: Duration = Duration::from_secs(1);

/// Middleware that wraps the output in an object with this one key.
fn wrapping(name: &'static str) -> Middleware {
    Middleware::new(name, move |_, next| async move { Ok(json!({name: next.run().await?})) })
}

#[tokio::test]
async fn middleware_nests_by_order_and_then_by_name() {
    let agent = agent_with(constant("one", 1)).await;
    for layer in [wrapping("c"), wrapping("a").order(1), wrapping("d").order(-1), wrapping("b")] {
        mount(&agent, layer).await;
    }
    assert_eq!(invoke(&agent, "one").await.into_result(), Ok(json!({"d": {"b": {"c": {"a": 1}}}})));
}

#[tokio::test]
async fn middleware_runs_only_after_the_checks_and_may_refuse() {
    let till = Till::open();
    let agent = agent_with(till.guarded()).await;
    let limit =
        Middleware::new("limit", |_, _| async { Err(HandlerError::forbidden("Too many.")) });
    mount(&agent, limit).await;

    let id = ask(&agent, 1).await;
    assert_eq!((outcome(approve(&agent, &id).await), till.runs()), ("FORBIDDEN", 0));
}

#[tokio::test(start_paused = true)]
async fn only_private_and_transient_failures_are_retried_and_under_one_key() {
    let cases: [(_, fn() -> _, _, _); 5] = [
        (2, || "down".into(), "ok", 3),
        (2, || HandlerError::transient("Busy."), "ok", 3),
        (3, || HandlerError::transient("Busy."), "EXECUTION_FAILED", 3),
        (1, || HandlerError::public("No such order."), "EXECUTION_FAILED", 1),
        (1, panic_quietly, "EXECUTION_FAILED", 1),
    ];
    for (failures, error, expected, tries) in cases {
        let (tool, calls) = flaky(SideEffect::Write, failures, error);
        let agent = agent_with(tool.idempotent().retry(2, SECOND)).await;
        assert_eq!(code(&invoke(&agent, "flaky").await), expected);

        let keys: Vec<_> =
            calls.all().iter().map(|call| call.idempotency_key().to_owned()).collect();
        assert_eq!(keys, vec![keys[0].clone(); tries]);
    }
}

#[tokio::test(start_paused = true)]
async fn retries_back_off_within_the_one_timeout() {
    let (tool, calls) = flaky(SideEffect::Read, usize::MAX, || "down".into());
    let agent = agent_with(tool.retry(100, SECOND).timeout(10 * SECOND)).await;
    // Tries at 0, 1, 3 and 7 seconds of the paused clock.
    assert_eq!((code(&invoke(&agent, "flaky").await), calls.all().len()), ("TIMEOUT", 4));
}

#[tokio::test]
async fn an_output_is_validated_after_the_middleware_and_never_quoted() {
    let output = json!({"total": 1, "note": "SECRET"});
    let agent = agent_with(constant("sum", output).output_schema(requiring("total"))).await;
    assert_eq!(code(&invoke(&agent, "sum").await), "ok");

    mount(&agent, wrapping("wrapped")).await;
    let refused = invoke(&agent, "sum").await;
    assert_eq!(code(&refused), "OUTPUT_INVALID");
    assert!(!json!(refused).to_string().contains("SECRET"));
}

#[tokio::test]
async fn an_output_is_redacted_after_validation_and_before_the_log_and_the_model() {
    let card = constant("card", json!({"number": 4242})).output_schema(requiring("number"));
    let card = card.redact_output(|output| output["number"] = "hidden".into());
    let agent = scripted([calls(&["card"]), done()]).plugin(card).start().await.unwrap();
    agent.say("card").await.unwrap();

    let redacted = json!({"status": "ok", "data": {"number": "hidden"}});
    assert_eq!(serde_json::from_str::<Value>(&agent.model().last_message()).unwrap(), redacted);
    assert_eq!(results(&agent).await, [redacted]);
}

#[tokio::test]
async fn approvers_see_the_redacted_input_and_the_handler_the_whole() {
    for shown in [json!({"amount": "some"}), Value::Null] {
        let (till, redacted) = (Till::open(), shown.clone());
        let agent = agent_with(till.guarded().redact_input(move |it| *it = redacted.clone())).await;
        let id = ask(&agent, 7).await;

        assert_eq!(agent.pending(&TestAgent::approver()).await.unwrap()[0].input, shown);
        assert_eq!(approve(&agent, &id).await.unwrap().input, shown);
        assert_eq!(till.inputs.all(), [json!({"amount": 7})]);
    }
}

#[tokio::test]
async fn a_redaction_that_panics_releases_nothing() {
    let agent = agent_with(Till::open().guarded().redact_input(|_| panic_quietly())).await;
    mount(&agent, constant("card", 4242).redact_output(|_| panic_quietly())).await;

    assert_eq!(code(&invoke(&agent, "card").await), "OUTPUT_INVALID");
    assert_eq!(code(&refund(&agent, 1).await), "INTERNAL_ERROR");
    assert_eq!(agent.pending(&TestAgent::approver()).await.unwrap(), []);
}
