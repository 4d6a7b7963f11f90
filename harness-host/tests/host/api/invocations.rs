use std::time::Duration;

use harness_host::{
    agent::{
        model::{ModelError, ModelErrorKind},
        testing::{Gate, Script, ScriptedModel},
    },
    prelude::*,
};
use serde_json::json;

use super::{
    client::soon,
    fixture::{Host, held},
};

const HI: &str = "/api/v1/agent/invocations/hi";

#[tokio::test]
async fn the_reply_has_the_last_message_and_the_usage_of_all_steps() {
    let answer = Script::default().then_reasoning("Hm.").then_text("Done.").usage(20, 2);
    let host = Host::playing([Script::call("count", json!({})).usage(10, 1), answer]).await;
    let reply = host.ada.say("s", "hi").await.ok();
    let expected = json!({
        "invocationId": "hi", "sessionId": "s", "turnId": reply["turnId"], "steps": 2,
        "finishReason": "stop", "usage": { "input": 30, "output": 3 },
        "route": { "provider": "test", "model": "scripted" },
        "message": { "role": "assistant", "content": "Done.", "reasoning": "Hm." },
    });
    assert_eq!(reply, expected);
}

#[tokio::test]
async fn an_output_schema_gives_an_output_or_says_why_not() {
    let host = Host::playing(["null", "no", "no", "no"].map(Script::text)).await;
    let ask = |id, schema| host.ada.invoke(id, json!({ "input": "a", "outputSchema": schema }));
    let nullable = json!({ "type": ["integer", "null"] });
    assert_eq!(ask("1", nullable.clone()).await.ok().get("output"), Some(&json!(null)));
    ask("2", nullable).await.fails(422, "OUTPUT_INVALID");
    ask("3", json!({ "type": "text" })).await.fails(400, "INVALID_REQUEST");
    host.ada.get("/api/v1/agent/invocations/3").await.fails(404, "NOT_FOUND");
}

#[tokio::test]
async fn a_new_session_is_made_and_can_be_continued_on_another_route() {
    let other = ScriptedModel::new([Script::text("Two.")]);
    let route = ModelRoute::new("other", "big", other.clone());
    let host = Host::with([Script::text("One.")], |builder| builder.model(route)).await;
    let first = host.ada.invoke("1", json!({ "input": "a" })).await.ok();
    let route = json!({ "provider": "other", "model": "big" });
    let next = json!({ "input": "b", "sessionId": first["sessionId"], "route": route });
    assert_eq!(host.ada.invoke("2", next).await.ok()["message"]["content"], "Two.");
    assert_eq!(other.requests()[0].messages.len(), 3);
}

#[tokio::test]
async fn a_repeat_joins_the_turn_or_gets_its_result_and_another_input_conflicts() {
    let gate = Gate::new();
    let host = Host::playing([held(&gate)]).await;
    let first = host.ada.say("s", "hi").spawn();
    soon(gate.reached()).await;
    let mut joined = host.ada.say("s", "hi").into_future();
    assert!(futures::poll!(&mut joined).is_pending());
    host.ada.invoke("hi", json!({ "input": "no", "sessionId": "s" })).await.fails(409, "CONFLICT");

    gate.open();
    let reply = first.await.unwrap().ok();
    assert_eq!(joined.await.ok(), reply);
    assert_eq!(host.ada.delete(HI).await.status, 204);
    assert_eq!(host.ada.say("s", "hi").await.ok(), reply);
    host.ada.say("another", "hi").await.fails(409, "CONFLICT");
    assert_eq!(host.model.requests().len(), 1);
}

#[tokio::test]
async fn a_cancelled_turn_stays_cancelled() {
    let gate = Gate::new();
    let host = Host::playing([held(&gate)]).await;
    host.ada.delete(HI).await.fails(404, "NOT_FOUND");
    let running = host.ada.say("s", "hi").spawn();
    soon(gate.reached()).await;

    assert_eq!(host.ada.delete(HI).await.status, 204);
    running.await.unwrap().fails(409, "CANCELLED");
    host.ada.say("s", "hi").await.fails(409, "CANCELLED");
}

#[tokio::test]
async fn a_malformed_request_gets_400_and_leaves_no_session() {
    let host = Host::playing([]).await;
    for body in [
        json!({}),
        json!({ "input": 1 }),
        json!({ "input": " " }),
        json!({ "input": "hi", "session_id": "s" }),
        json!({ "input": "hi", "sessionId": "" }),
        json!({ "input": "hi", "route": { "model": "scripted" } }),
        json!(["hi", null, null]),
    ] {
        host.ada.invoke("i", body).await.fails(400, "INVALID_REQUEST");
    }
    for id in ["%00", "%FF", &"i".repeat(201)] {
        host.ada.invoke(id, json!({ "input": "hi" })).await.fails(400, "INVALID_REQUEST");
    }
    assert_eq!(host.ada.get("/api/v1/sessions").await.ok()["sessions"], json!([]));
}

#[tokio::test]
async fn the_step_limit_gives_422() {
    let call = || Script::call("echo", json!({}));
    let scripts = [call(), Script::text("Just in time."), call(), call()];
    let host = Host::with(scripts, |builder| builder.configure(|s| s.max_steps = 2)).await;
    assert_eq!(host.ada.say("s", "under").await.ok()["steps"], 2);
    host.ada.say("s", "over").await.fails(422, "STEP_LIMIT").naming("`max_steps`");
}

#[tokio::test]
async fn a_full_queue_gives_429() {
    let gate = Gate::new();
    let scripts = [held(&gate), Script::text("Second.")];
    let host = Host::with(scripts, |builder| builder.configure(|s| s.queued_turns = 1)).await;
    let running = host.ada.say("s", "running").spawn();
    soon(gate.reached()).await;

    // Whichever of the two comes second finds the queue full.
    let both = [host.ada.say("s", "a").spawn(), host.ada.say("s", "b").spawn()];
    let (refused, _, mut queued) = futures::future::select_all(both).await;
    refused.unwrap().fails(429, "QUEUE_FULL").naming("`queued_turns`");
    gate.open();
    running.await.unwrap().ok();
    assert_eq!(queued.remove(0).await.unwrap().ok()["message"]["content"], "Second.");
}

#[tokio::test]
async fn a_full_host_gives_429() {
    let gate = Gate::new();
    let host =
        Host::with([held(&gate)], |builder| builder.configure(|s| s.running_turns = 1)).await;
    let running = host.ada.say("s", "running").spawn();
    soon(gate.reached()).await;

    host.user("bob").say("t", "hi").await.fails(429, "BUSY").naming("`running_turns`");
    let chat = host.ada.chat(json!({})).await.fails(429, "BUSY");
    assert_eq!(chat.json["error"]["type"], "rate_limit_error");
    gate.open();
    running.await.unwrap().ok();
}

#[tokio::test]
async fn a_providers_error_gives_502_or_504_with_its_details() {
    let error = |kind| ModelError::new(kind, "no");
    let limited = error(ModelErrorKind::RateLimit).with_retry_after(Duration::from_secs(7));
    let errors = [limited, error(ModelErrorKind::Auth), error(ModelErrorKind::Timeout)];
    let host = Host::playing(errors.map(Script::error)).await;

    let limited = host.ada.say("s", "a").await.fails(502, "PROVIDER_ERROR");
    let expected = json!({
        "code": "PROVIDER_ERROR", "message": "no",
        "kind": "rate_limit", "retryable": true, "retryAfterSeconds": 7,
    });
    assert_eq!((&limited.json["error"], limited.header("retry-after")), (&expected, Some("7")));

    let refused = host.ada.say("s", "b").await.fails(502, "PROVIDER_ERROR");
    let expected =
        json!({ "code": "PROVIDER_ERROR", "message": "no", "kind": "auth", "retryable": false });
    assert_eq!((&refused.json["error"], refused.header("retry-after")), (&expected, None));

    let silent = host.ada.say("s", "c").await.fails(504, "PROVIDER_TIMEOUT");
    assert_eq!(silent.json["error"]["kind"], "timeout");
    assert_eq!(host.ada.say("s", "a").await.json, limited.json);
}

#[tokio::test]
async fn an_unknown_route_gives_503_and_leaves_no_session() {
    let host = Host::playing([]).await;
    let body = json!({ "input": "hi", "route": { "provider": "test", "model": "other" } });
    host.ada.invoke("i", body).await.fails(503, "NO_ROUTE").naming("test/scripted");
    assert_eq!(host.ada.get("/api/v1/sessions").await.ok()["sessions"], json!([]));
}

#[tokio::test]
async fn a_failed_hook_gives_500_without_its_cause() {
    let broken = PromptSection::dynamic("broken", |_| panic!("a private cause"));
    let host = Host::with([], |builder| builder.plugin(broken)).await;
    let answer = host.ada.say("s", "hi").await.fails(500, "HOOK_FAILED");
    assert!(!answer.json.to_string().contains("private"));
}

#[tokio::test]
async fn a_failed_store_gives_503_without_the_drivers_words() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::sqlite(folder.path().join("harness.db")).await.unwrap();
    let host = Host::with([], |builder| builder.store(store.clone())).await;
    store.close().await;
    let answer = host.ada.say("s", "hi").await.fails(503, "STORE_UNAVAILABLE");
    let message = "the database is unavailable; the host's log has the cause";
    assert_eq!(answer.json["error"]["message"], message);
}
