//! Chat Completions: what a request means, and the unstreamed answer.

use harness_host::{
    agent::{
        model::{ModelError, ModelErrorKind, RouteId},
        testing::{Script, ScriptedModel},
    },
    prelude::*,
};
use serde_json::{Value, json};

use super::fixture::{Host, PROMPT, each};

pub(super) fn weather_tool() -> Value {
    json!([{ "type": "function", "function": { "name": "weather", "strict": true } }])
}

fn history(host: &Host) -> Vec<String> {
    let request = host.model.requests().pop().unwrap();
    request.messages.iter().map(|message| message.content().to_owned()).collect()
}

#[tokio::test]
async fn the_hosts_tools_run_inside_the_turn_and_usage_is_summed() {
    let host = Host::playing([]).await;
    for path in ["/v1/chat/completions", "/chat/completions"] {
        let answer = Script::default().then_reasoning("Hm.").then_text("Done.").usage(20, 2);
        host.model.push([Script::call("count", json!({})).usage(10, 1), answer]);
        let body = json!({ "messages": [{ "role": "user", "content": "Hi" }] });
        let completion = host.ada.post(path, body).await.ok();

        let message =
            json!({ "role": "assistant", "content": "Done.", "reasoning_content": "Hm." });
        let choice = json!({ "index": 0, "message": message, "finish_reason": "stop" });
        let usage = json!({
            "prompt_tokens": 30, "completion_tokens": 3, "total_tokens": 33,
            "prompt_tokens_details": { "cached_tokens": 0, "cache_write_tokens": 0 },
            "completion_tokens_details": { "reasoning_tokens": 0 },
        });
        assert_eq!(completion["choices"], json!([choice]));
        assert_eq!((&completion["usage"], &completion["model"]), (&usage, &json!("scripted")));
    }
    assert_eq!(host.model.last_message(), r#"{"status":"ok","data":2}"#);
}

#[tokio::test]
async fn each_listed_model_name_picks_its_own_route() {
    let route = |provider: &str, model| {
        ModelRoute::new(provider, model, ScriptedModel::new([Script::text(provider)]))
    };
    let host = Host::with(["test", "default"].map(Script::text), |builder| {
        let builder = builder.model(route("a", "scripted")).model(route("b", "big"));
        builder.model(route("router", "b/big"))
    })
    .await;
    let answer_of = async |model: &Value| {
        let completion = host.ada.chat(json!({ "model": model })).await.ok();
        assert_eq!(completion["model"], *model);
        completion["choices"][0]["message"]["content"].clone()
    };
    let models = &host.ada.get("/v1/models").await.ok()["data"];
    assert_eq!(each(models, "id"), ["test/scripted", "a/scripted", "big", "router/b/big"]);
    for model in models.as_array().unwrap() {
        assert_eq!(answer_of(&model["id"]).await, model["owned_by"]);
        let escaped = model["id"].as_str().unwrap().replace('/', "%2F");
        assert_eq!(host.ada.get(&format!("/v1/models/{escaped}")).await.ok(), *model);
    }
    host.ada.get("/v1/models/other").await.fails(404, "NO_ROUTE").naming("b/big");
    assert_eq!(answer_of(&json!("scripted")).await, "default");
    host.ada.chat(json!({ "model": "other" })).await.fails(404, "NO_ROUTE").naming("b/big");
}

#[tokio::test]
async fn a_missing_default_route_is_not_replaced_by_another() {
    let gone = Some(RouteId::new("test", "gone"));
    let host = Host::with([], |builder| builder.configure(|s| s.default_route = gone)).await;
    host.ada.chat(json!({})).await.fails(503, "NO_ROUTE").naming("test/gone");
}

#[tokio::test]
async fn the_messages_are_the_history_and_system_text_follows_the_hosts() {
    let host = Host::playing([Script::text("Hi.")]).await;
    let parts = json!([{ "type": "text", "text": "c" }, { "type": "text", "text": "d" }]);
    let messages = json!([
        { "role": "system", "content": "Be brief." },
        { "role": "user", "content": "a" },
        { "role": "assistant", "content": "b", "refusal": null },
        { "role": "developer", "content": "Be kind." },
        { "role": "user", "content": parts },
    ]);
    host.ada.chat(json!({ "messages": messages })).await.ok();
    assert_eq!(host.model.requests()[0].prompt, format!("{PROMPT}\n\nBe brief.\n\nBe kind."));
    assert_eq!(history(&host), ["a", "b", "c\nd"]);
}

#[tokio::test]
async fn sampling_settings_pass_through_and_other_fields_do_not() {
    let host = Host::playing([Script::text("Hi.")]).await;
    let body = json!({
        "temperature": 0.5, "max_tokens": 9, "stop": ["x"], "top_p": null, "n": 1,
        "models": ["dearer"], "user": "someone", "tool_choice": "required",
    });
    host.ada.chat(body).await.ok();
    let expected = json!({ "temperature": 0.5, "max_tokens": 9, "stop": ["x"] });
    assert_eq!(json!(host.model.requests()[0].sampling), expected);
}

#[tokio::test]
async fn the_session_header_continues_with_the_last_user_message() {
    let host = Host::playing(["A", "B", "C"].map(Script::text)).await;
    let first = host.ada.chat(json!({})).await;
    let session = first.header("x-harness-session").unwrap();
    let unrelated = host.ada.chat(json!({})).await;
    assert_ne!(unrelated.header("x-harness-session"), Some(session));
    assert_eq!(history(&host), ["Hello"]);

    let messages = ["ignored", "Next"].map(|text| json!({ "role": "user", "content": text }));
    let next = host.ada.chat(json!({ "messages": messages })).header("x-harness-session", session);
    assert_eq!(next.await.header("x-harness-session"), Some(session));
    assert_eq!(history(&host), ["Hello", "A", "Next"]);
}

#[tokio::test]
async fn the_callers_tools_replace_the_hosts_and_are_its_own_to_run() {
    let calls = Script::call("weather", json!({ "in": "Oslo" })).then_call("count", json!({}));
    let host = Host::playing([calls, Script::text("Cold.")]).await;
    let body = json!({ "tools": weather_tool(), "tool_choice": "required" });
    let choice = &host.ada.chat(body.clone()).await.ok()["choices"][0];
    assert_eq!(choice["finish_reason"], "tool_calls");
    let (message, request) = (&choice["message"], &host.model.requests()[0]);
    assert_eq!(message["content"], Value::Null);
    assert_eq!(message["tool_calls"][0]["function"]["arguments"], r#"{"in":"Oslo"}"#);
    let offered: Vec<_> =
        request.tools.iter().map(|tool| (tool.name(), tool.is_strict())).collect();
    assert_eq!(offered, [("weather", true)]);
    assert_eq!(request.sampling["tool_choice"], "required");
    assert_eq!(host.ada.post("/api/v1/capabilities/count", json!({})).await.ok()["data"], 1);

    let results = each(&message["tool_calls"], "id").into_iter();
    let results = results.map(|id| json!({ "role": "tool", "tool_call_id": id, "content": "-3" }));
    let asked = [json!({ "role": "user", "content": "Hello" }), message.clone()];
    let messages: Value = asked.into_iter().chain(results).collect();
    host.ada.chat(json!({ "tools": weather_tool(), "messages": messages })).await.ok();
    assert_eq!(history(&host), ["Hello", "", "-3", "-3"]);

    let continued = host.ada.chat(body).header("x-harness-session", "s").await;
    continued.fails(400, "INVALID_REQUEST").naming("cannot continue");
}

#[tokio::test]
async fn with_tool_choice_none_no_tool_of_the_hosts_runs_whatever_the_model_says() {
    let host = Host::playing([Script::call("count", json!({}))]).await;
    host.ada.chat(json!({ "tool_choice": "none" })).await.ok();
    assert_eq!(host.model.requests()[0].tools, []);
    assert_eq!(host.ada.call("count", json!({})).await.ok()["data"], 1);
}

#[tokio::test]
async fn what_cannot_be_honoured_gets_400() {
    let host = Host::playing([]).await;
    let image = json!([{ "type": "image_url", "image_url": { "url": "data:," } }]);
    for body in [
        json!({ "n": 2 }),
        json!({ "functions": [] }),
        json!({ "tools": [{ "function": { "name": "not valid" } }] }),
        json!({ "messages": [] }),
        json!({ "messages": [{ "role": "system", "content": "Alone." }] }),
        json!({ "messages": [{ "role": "user", "content": image }] }),
        json!({ "messages": [{ "role": "tool", "content": "No id." }] }),
        json!({ "messages": [{ "role": "tool", "tool_call_id": "c", "content": "No call." }] }),
    ] {
        let answer = host.ada.chat(body).await.fails(400, "INVALID_REQUEST");
        assert_eq!(answer.json["error"]["type"], "invalid_request_error");
    }
    assert_eq!(host.model.requests(), []);
}

#[tokio::test]
async fn an_overflow_has_the_status_and_code_that_openai_gives_it() {
    let host = Host::playing([]).await;
    for stream in [false, true] {
        host.model.push([Script::error(ModelError::new(ModelErrorKind::ContextOverflow, "long"))]);
        host.ada.chat(json!({ "stream": stream })).await.fails(400, "context_length_exceeded");
    }
}
