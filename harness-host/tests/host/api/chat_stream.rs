//! Chat Completions with `stream: true`.

use std::time::Duration;

use futures::StreamExt;
use harness_host::agent::{
    Retry,
    model::{
        Answer, AssistantMessage, FinishReason, Model, ModelEvent, ModelRequest, ModelRoute,
        ModelStream, Usage,
    },
    testing::{Gate, Script},
};
use serde_json::{Value, json};

use super::{
    chat::weather_tool,
    fixture::{Host, each, held, outage},
};

fn joined(chunks: &[Value], field: &str) -> String {
    chunks.iter().filter_map(|chunk| chunk["choices"][0]["delta"][field].as_str()).collect()
}

#[tokio::test]
async fn tokens_are_forwarded_as_they_arrive() {
    let gate = Gate::new();
    let host = Host::playing([held(&gate)]).await;
    let mut stream = host.ada.chat(json!({ "stream": true })).open().await;
    assert!(stream.head.header("x-harness-session").is_some());
    let opening = stream.next().await.unwrap();
    assert_eq!(opening["choices"][0]["delta"]["role"], "assistant");
    assert_eq!(stream.next().await.unwrap()["choices"][0]["delta"], json!({ "content": "one" }));

    gate.open();
    let [text, end, done] = stream.rest().await.try_into().unwrap();
    assert_eq!(text["choices"][0]["delta"]["content"], " two");
    assert_eq!([&end["choices"][0]["finish_reason"], &done], ["stop", "[DONE]"]);
    assert_eq!(end["id"], opening["id"]);
}

#[tokio::test]
async fn steps_become_paragraphs_and_usage_comes_last_on_request() {
    let first = Script::text("Let me \"count\".").then_call("count", json!({})).usage(10, 1);
    let second = Script::default().then_reasoning("Hm.").then_text("One.").usage(20, 2);
    let host = Host::playing([first, second]).await;
    let body = json!({ "stream": true, "stream_options": { "include_usage": true } });
    let chunks = host.ada.chat(body).open().await.rest().await;

    assert_eq!(joined(&chunks, "content"), "Let me \"count\".\n\nOne.");
    assert_eq!(joined(&chunks, "reasoning_content"), "Hm.");
    assert!(!json!(chunks).to_string().contains("tool_calls"));
    let usage = &chunks[chunks.len() - 2];
    assert_eq!((&usage["choices"], &usage["usage"]["total_tokens"]), (&json!([]), &json!(33)));
}

#[tokio::test]
async fn the_callers_calls_arrive_whole_and_numbered() {
    let calls = Script::call("weather", json!({ "in": "Oslo" })).then_call("weather", json!({}));
    let host = Host::playing([calls]).await;
    let body = json!({ "stream": true, "tools": weather_tool() });
    let [_, calls, end, _] = host.ada.chat(body).open().await.rest().await.try_into().unwrap();
    let calls = &calls["choices"][0]["delta"]["tool_calls"];
    assert_eq!(each(calls, "index"), [0, 1]);
    assert_eq!(calls[0]["function"], json!({ "name": "weather", "arguments": r#"{"in":"Oslo"}"# }));
    assert_eq!(end["choices"][0]["finish_reason"], "tool_calls");
}

#[tokio::test]
async fn an_answer_that_may_be_cut_reads_as_cut_and_has_no_calls_streamed_or_not() {
    let host = Host::playing([]).await;
    for (reason, word) in [
        (FinishReason::Unknown, "length"),
        (FinishReason::Length, "length"),
        (FinishReason::ContentFilter, "content_filter"),
        (FinishReason::Refusal, "content_filter"),
    ] {
        let cut = || Script::text("Let me").then_call("weather", json!({})).finish_reason(reason);
        host.model.push([cut(), cut()]);
        let ask = |stream| host.ada.chat(json!({ "stream": stream, "tools": weather_tool() }));
        let (whole, chunks) = (ask(false).await.ok(), ask(true).open().await.rest().await);
        for last in [&whole, &chunks[chunks.len() - 2]] {
            assert_eq!(last["choices"][0]["finish_reason"], word);
        }
        assert_eq!(whole["choices"][0]["message"]["content"], joined(&chunks, "content"));
        assert!(!json!([whole, chunks]).to_string().contains("tool_calls"));
    }
}

#[tokio::test]
async fn an_answer_that_came_in_no_chunks_is_streamed_all_the_same() {
    struct Unstreamed;
    impl Model for Unstreamed {
        fn stream(&self, _: &ModelRequest) -> ModelStream {
            let mut message = AssistantMessage::default();
            message.content = "Whole.".into();
            let answer = Answer::new(message, FinishReason::Stop, Usage::default());
            futures::stream::iter([Ok(ModelEvent::Answer(answer))]).boxed()
        }
    }
    let host = Host::with([], |builder| builder.model(ModelRoute::new("p", "m", Unstreamed))).await;
    let chunks = host.ada.chat(json!({ "model": "m", "stream": true })).open().await.rest().await;
    assert_eq!(joined(&chunks, "content"), "Whole.");
}

#[tokio::test]
async fn a_failure_is_retried_only_while_no_text_has_been_sent() {
    let cut = || Script::text("Cut").then_error(outage());
    let scripts = [Script::error(outage()), cut(), cut(), Script::text("Whole.")];
    let retry = Retry::new(3).first_delay(Duration::ZERO);
    let host = Host::with(scripts, |builder| builder.retry(retry)).await;

    let chunks = host.ada.chat(json!({ "stream": true })).open().await.rest().await;
    assert_eq!(joined(&chunks, "content"), "Cut");
    let error = &chunks.last().unwrap()["error"];
    assert_eq!([&error["code"], &error["type"]], ["PROVIDER_ERROR", "server_error"]);
    assert_eq!(host.model.requests().len(), 2);

    let unstreamed = host.ada.chat(json!({})).await.ok();
    assert_eq!(unstreamed["choices"][0]["message"]["content"], "Whole.");
}
