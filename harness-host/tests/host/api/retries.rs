//! What keeps a client's retry from repeating a write.

use std::time::Duration;

use harness_host::{
    agent::{
        model::{ModelError, ModelErrorKind},
        testing::{Gate, Script},
    },
    prelude::*,
};
use serde_json::{Value, json};

use super::{
    client::soon,
    fixture::{Host, exposed, held, outage, pay},
};

fn call(name: &str) -> Script {
    Script::call(name, json!({}))
}

#[tokio::test]
async fn a_failure_gets_424_only_after_a_write() {
    let host = Host::with([], |builder| builder.plugin(pay())).await;
    let error = |kind| ModelError::new(kind, "no");
    let pay = |amount: u32| Script::call("pay", json!({ "amount": amount }));
    for stream in [false, true] {
        for (before, error, status, should_retry) in [
            (None, outage(), 502, None),
            (None, error(ModelErrorKind::Auth), 502, Some("false")),
            (Some(call("echo")), outage(), 502, None),
            (Some(pay(5000)), outage(), 502, None),
            (Some(call("count")), outage(), 424, Some("false")),
        ] {
            host.model.push(before.into_iter().chain([Script::error(error)]));
            let answer = host.ada.chat(json!({ "stream": stream })).await;
            let answer = answer.fails(status, "PROVIDER_ERROR");
            assert_eq!(answer.header("x-should-retry"), should_retry);
            assert_eq!(answer.json["error"]["retryable"] == true, should_retry.is_none());
            assert!(answer.header("x-harness-session").is_some());
        }
    }
}

#[tokio::test]
async fn an_overflow_after_a_write_does_not_invite_a_shorter_request() {
    let overflow = || Script::error(ModelError::new(ModelErrorKind::ContextOverflow, "long"));
    let host = Host::playing([call("count"), overflow(), overflow(), overflow()]).await;
    host.ada.chat(json!({})).await.fails(424, "PROVIDER_ERROR");
}

#[tokio::test]
async fn a_retry_would_repeat_the_input_of_a_session() {
    let host = Host::playing([Script::error(outage())]).await;
    host.ada.chat(json!({})).header("x-harness-session", "s").await.fails(424, "PROVIDER_ERROR");
}

#[tokio::test]
async fn a_turn_that_is_cancelled_or_lost_from_sight_is_not_to_be_started_again() {
    for code in ["CANCELLED", "NOT_FOUND"] {
        let gate = Gate::new();
        let host = Host::playing([held(&gate)]).await;
        let running = host.ada.chat(json!({})).spawn();
        soon(gate.reached()).await;
        let list = host.ada.get("/api/v1/sessions").await.ok();
        let mut path = format!("/api/v1/sessions/{}", text(&list["sessions"][0]["sessionId"]));
        if code == "CANCELLED" {
            let started = host.ada.get(&format!("{path}/events")).open().await.next().await;
            path = format!("/api/v1/agent/invocations/{}", text(&started.unwrap()["invocationId"]));
        }
        host.ada.delete(&path).await;
        running.await.unwrap().fails(424, code);
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

#[tokio::test]
async fn a_stream_that_fails_after_a_write_says_so_and_its_repeat_is_refused_once() {
    let cut = Script::text("Cut").then_error(outage());
    let host = Host::playing([call("count"), cut, Script::text("Whole.")]).await;
    let ask = || host.ada.chat(json!({ "stream": true }));
    let error = ask().open().await.rest().await.pop().unwrap()["error"].take();
    assert_eq!([&error["code"], &error["type"]], ["PROVIDER_ERROR", "invalid_request_error"]);

    ask().await.fails(424, "UNSAFE_RETRY");
    assert_eq!(ask().open().await.rest().await.pop().unwrap(), "[DONE]");
}

#[tokio::test]
async fn a_client_that_gave_up_after_a_write_cannot_repeat_it_unawares() {
    for (tool, status) in [("count", 424), ("echo", 200)] {
        let gate = Gate::new();
        let host = Host::playing([call(tool), held(&gate)]).await;
        let abandoned = host.ada.chat(json!({})).spawn();
        soon(gate.reached()).await;
        // Its events follow those of the call, which the request has therefore seen too.
        let session = host.ada.get("/api/v1/sessions").await.ok()["sessions"][0].take();
        let path = format!("/api/v1/sessions/{}/events", text(&session["sessionId"]));
        let mut events = host.ada.get(&path).open().await;
        while events.next().await.unwrap()["type"] != "text" {}
        abandoned.abort();
        abandoned.await.unwrap_err();

        host.model.push(["a", "b", "c"].map(Script::text));
        host.user("bob").chat(json!({})).await.ok();
        host.ada.chat(json!({ "seed": 1 })).await.ok();
        assert_eq!(host.ada.chat(json!({})).await.status, status);
    }
}

#[tokio::test]
async fn a_direct_write_that_fails_gets_424_unless_a_repeat_would_be_harmless() {
    let slow = |id| {
        let hang = Capability::write(id, "Hang.", |_: NoInput, call| async move {
            call.cancelled().await;
            Err::<(), _>("stopped".into())
        });
        exposed(hang).timeout(Duration::from_millis(1))
    };
    let broken = Capability::write("broken", "Fail.", |_: NoInput, _| async {
        Err::<(), _>("halfway".into())
    });
    let host = Host::with([], |builder| {
        builder.plugin(slow("slow")).plugin(slow("same").idempotent()).plugin(exposed(broken))
    })
    .await;
    let call = |id| host.ada.call(id, json!({}));
    call("slow").await.fails(424, "TIMEOUT");
    call("broken").await.fails(424, "EXECUTION_FAILED");
    call("same").await.fails(504, "TIMEOUT");
    call("slow").header("idempotency-key", "k").await.fails(504, "TIMEOUT");
}
