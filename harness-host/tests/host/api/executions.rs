//! Deferred results, and `user.ask` on top of them.

use std::time::Duration;

use harness_host::agent::{AskUser, ResultFrom, testing::Script};
use serde_json::{Value, json};

use super::{
    client::{Client, Pending, soon},
    fixture::{Host, deferred, each},
};

const HOUR: Duration = Duration::from_secs(3600);

async fn host(scripts: impl IntoIterator<Item = Script>) -> Host {
    Host::with(scripts, |builder| {
        let builder = builder.plugin(deferred("export", ResultFrom::Caller, HOUR));
        builder.plugin(deferred("ship", ResultFrom::Application, HOUR)).plugin(AskUser::default())
    })
    .await
}

async fn start(client: &Client, capability: &str) -> String {
    let answer = client.call(capability, json!({})).await;
    assert_eq!((answer.status, &answer.json["status"]), (202, &json!("deferred")));
    answer.json["executionId"].as_str().unwrap().to_owned()
}

fn read(client: &Client, id: &str) -> Pending {
    client.get(&format!("/api/v1/executions/{id}"))
}

fn question() -> Script {
    Script::call("user_ask", json!({ "question": "Count?", "choices": ["Yes", "No"] }))
}

#[tokio::test]
async fn a_result_is_given_once_and_the_same_one_again_succeeds() {
    let Host { ada, harness: _harness, .. } = host([]).await;
    let id = start(&ada, "export").await;
    assert_eq!(read(&ada, &id).await.ok()["status"], "deferred");

    let done = json!({ "status": "ok", "data": 7 });
    for _ in 0..2 {
        assert_eq!(ada.complete(&id, json!({ "data": 7 })).await.ok(), done);
    }
    for other in [json!({ "data": 8 }), json!({ "error": "No." })] {
        ada.complete(&id, other).await.fails(409, "CONFLICT");
    }
    assert_eq!(read(&ada, &id).await.ok(), done);
}

#[tokio::test]
async fn a_failure_is_its_message_bare_or_in_an_object() {
    let host = host([]).await;
    let id = start(&host.ada, "export").await;
    for error in [json!("No room."), json!({ "message": "No room." })] {
        let error = host.ada.complete(&id, json!({ "error": error })).await.ok()["error"].take();
        assert_eq!([&error["code"], &error["message"]], ["EXECUTION_FAILED", "No room."]);
    }
}

#[tokio::test]
async fn a_result_that_is_refused_leaves_the_call_waiting() {
    let host = host([]).await;
    let id = start(&host.ada, "export").await;
    for malformed in
        [json!({}), json!({ "data": 7, "error": "No." }), json!({ "error": 7 }), json!({ "ok": 7 })]
    {
        host.ada.complete(&id, malformed).await.fails(400, "INVALID_REQUEST").naming("`data`");
    }
    host.ada.complete(&id, json!({ "data": "seven" })).await.fails(400, "OUTPUT_INVALID");
    for (token, status, code) in [
        ("bob", 404, "NOT_FOUND"),
        ("foreign-ada", 404, "NOT_FOUND"),
        ("chatting-admin", 404, "NOT_FOUND"),
        ("approver", 403, "FORBIDDEN"),
    ] {
        read(&host.user(token), &id).await.fails(status, code);
        host.user(token).complete(&id, json!({ "data": 7 })).await.fails(status, code);
    }
    host.ada.complete("nothing", json!({ "data": 7 })).await.fails(404, "NOT_FOUND");
    assert_eq!(read(&host.ada, &id).await.ok()["status"], "deferred");
}

#[tokio::test]
async fn the_caller_cannot_give_a_result_that_is_the_applications() {
    let host = host([]).await;
    let listed = host.ada.get("/api/v1/capabilities").await.ok();
    assert_eq!(each(&listed["capabilities"], "deferred")[2..], ["caller", "application"]);

    let id = start(&host.ada, "ship").await;
    host.ada.complete(&id, json!({ "data": 1 })).await.fails(403, "FORBIDDEN");
    host.harness.agent().complete(&id, Ok(json!(2))).await.unwrap();
    assert_eq!(read(&host.ada, &id).await.ok()["data"], 2);
}

#[tokio::test]
async fn a_repeat_with_its_key_is_the_same_execution() {
    let host = host([]).await;
    let call = || host.ada.call("export", json!({})).header("idempotency-key", "once");
    let (first, repeat) = (call().await, call().await);
    assert_eq!((repeat.status, &repeat.json), (202, &first.json));
}

#[tokio::test]
async fn a_write_whose_result_comes_too_late_is_in_doubt() {
    let brief = deferred("brief", ResultFrom::Caller, Duration::from_millis(1));
    let host = Host::with([], |builder| {
        builder.plugin(brief).configure(|settings| settings.lease = Duration::from_millis(500))
    })
    .await;
    let id = start(&host.ada, "brief").await;
    soon(async {
        while read(&host.ada, &id).await.ok()["status"] == "deferred" {
            tokio::task::yield_now().await;
        }
    })
    .await;
    host.ada.complete(&id, json!({ "data": 7 })).await.fails(409, "CONFLICT");
    let error = read(&host.ada, &id).await.ok()["error"].take();
    assert_eq!((&error["code"], &error["inDoubt"]), (&json!("TIMEOUT"), &json!(true)));
}

#[tokio::test]
async fn cancelling_the_invocation_or_deleting_its_session_settles_the_call() {
    for path in ["/api/v1/agent/invocations/go", "/api/v1/sessions/s"] {
        let host = host([Script::call("export", json!({}))]).await;
        let id = host.ada.say("s", "go").await.waits_for("result");
        assert_eq!(host.ada.delete(path).await.status, 204);
        assert_eq!(read(&host.ada, &id).await.ok()["error"]["code"], "CANCELLED", "{path}");
        host.ada.complete(&id, json!({ "data": 7 })).await.fails(409, "CONFLICT");
    }
}

#[tokio::test]
async fn a_question_is_answered_by_its_result_and_the_calls_behind_it_do_not_start() {
    let host = host([question().then_call("count", json!({})), Script::text("I will not.")]).await;
    let id = host.ada.say("s", "go").await.waits_for("result");
    assert_eq!(host.ada.say("s", "go").await.ok()["message"]["content"], "Count? (Yes / No)");

    host.ada.complete(&id, json!({ "data": "No" })).await.fails(400, "OUTPUT_INVALID");
    host.ada.complete(&id, json!({ "data": { "answer": "No" } })).await.ok();
    let end = host.ada.get("/api/v1/agent/invocations/go?wait=job").await.ok();
    assert_eq!(end["message"]["content"], "I will not.");
    let [answer, behind] = host.results().try_into().unwrap();
    assert_eq!([&answer["data"]["answer"], &behind["error"]["code"]], ["No", "NOT_STARTED"]);

    let mut events = host.ada.get("/api/v1/sessions/s/events").open().await;
    assert_eq!(events.first("call.resolved").await["executionId"], id);
    let session = host.ada.get("/api/v1/sessions/s").await.ok();
    let roles = ["user", "assistant", "tool", "result", "tool", "assistant"];
    assert_eq!(each(&session["transcript"], "role"), roles);
}

#[tokio::test]
async fn the_next_message_answers_a_question() {
    let host = host([question(), Script::text("Very well.")]).await;
    let id = host.ada.say("s", "go").await.waits_for("result");
    assert_eq!(host.ada.say("s", "Later").await.ok()["message"]["content"], "Very well.");
    let answered = json!({ "status": "ok", "data": { "answer": "Later" } });
    assert_eq!(read(&host.ada, &id).await.ok(), answered);
    assert_eq!(host.results(), [answered]);
}

#[tokio::test]
async fn a_chat_client_is_asked_only_in_a_session() {
    let host = host([Script::text("Hello."), question(), Script::text("Very well.")]).await;
    host.ada.chat(json!({})).await.ok();
    assert!(!host.offered().contains(&"user_ask".to_owned()));

    let say = async |content: &str| -> Value {
        let request =
            host.ada.chat(json!({ "messages": [{ "role": "user", "content": content }] }));
        request.header("x-harness-session", "s").await.ok()["choices"][0]["message"]["content"]
            .take()
    };
    assert_eq!(say("Go.").await, "Count? (Yes / No)");
    assert_eq!(say("Yes").await, "Very well.");
    assert_eq!(host.results()[0]["data"]["answer"], "Yes");
}

#[tokio::test]
async fn a_chat_client_gets_the_question_after_the_models_own_text() {
    let asks = || question().then_text("Let me ask.");
    let host = host([asks(), asks()]).await;

    let whole = host.ada.chat(json!({})).header("x-harness-session", "whole").await.ok();
    assert_eq!(whole["choices"][0]["message"]["content"], "Let me ask.\n\nCount? (Yes / No)");

    let stream = host.ada.chat(json!({ "stream": true })).header("x-harness-session", "stream");
    let chunks = stream.open().await.rest().await;
    let texts = chunks.iter().filter_map(|it| it["choices"][0]["delta"]["content"].as_str());
    assert_eq!(texts.collect::<String>(), whole["choices"][0]["message"]["content"]);
}
