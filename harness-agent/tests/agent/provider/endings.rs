//! Only an ending that is known to be good is good.

use harness_agent::model::{FinishReason, ModelErrorKind, Usage};
use serde_json::{Value, json};

use super::{
    client::{Outcome, attempt, question, send},
    server::{DONE, Response, Server, event, finish, fragment, text},
};

async fn ending_with(first: String, last: String) -> Outcome {
    let server = Server::start([Response::stream([first, last, DONE.to_owned()])]).await;
    send(&server.adapter().build().unwrap(), &question()).await
}

fn call(arguments: &str) -> String {
    fragment(json!({"index": 0, "id": "a", "function": {"name": "now", "arguments": arguments}}))
}

fn native(reason: &str, native: &str) -> String {
    event(json!({"choices": [{"finish_reason": reason, "native_finish_reason": native}]}))
}

#[tokio::test]
async fn each_servers_word_is_understood() {
    use FinishReason::*;
    let words = [
        ("stop eos eos_token end_turn stop_sequence STOP COMPLETE", Stop),
        ("length max_tokens MAX_TOKENS model_length model_context_window_exceeded", Length),
        ("content_filter sensitive SAFETY", ContentFilter),
        ("refusal", Refusal),
        ("repetition pause_turn tired", Unknown),
    ];
    for (words, expected) in words {
        for word in words.split(' ') {
            let answer = ending_with(text("You are owed 1"), finish(word)).await.unwrap();
            assert_eq!(answer.finish_reason, expected, "{word}");
            assert_eq!(answer.message.content, "You are owed 1");
        }
    }
}

#[tokio::test]
async fn an_answer_that_the_provider_gave_up_is_an_error_to_retry() {
    let words = ["abort", "aborted", "error", "network_error"].map(finish);
    let groq = event(json!({"choices": [], "x_groq": {"error": "over_capacity"}}));
    for last in words.into_iter().chain([groq, native("stop", "MALFORMED_FUNCTION_CALL")]) {
        let error = ending_with(text("You are owed 1"), last).await.unwrap_err();
        assert_eq!((error.kind(), error.is_retryable()), (ModelErrorKind::Unavailable, true));
    }
}

#[tokio::test]
async fn with_no_reason_only_whole_arguments_show_that_the_answer_is_whole() {
    let reason = async |first| ending_with(first, String::new()).await.unwrap().finish_reason;
    assert_eq!(reason(text("You are owed 1")).await, FinishReason::Unknown);
    assert_eq!(reason(call("")).await, FinishReason::Unknown);
    assert_eq!(reason(call(r#"{"a":"#)).await, FinishReason::Unknown);
    assert_eq!(reason(call("{}")).await, FinishReason::ToolCalls);
}

#[tokio::test]
async fn a_gateways_native_word_reveals_a_cut() {
    let cut = ending_with(call(""), native("tool_calls", "max_output_tokens")).await.unwrap();
    assert_eq!((cut.finish_reason, &*cut.message.calls[0].arguments), (FinishReason::Length, ""));
    let whole = ending_with(text("Hi"), native("stop", "finished_at_last")).await.unwrap();
    assert_eq!(whole.finish_reason, FinishReason::Stop);
}

#[tokio::test]
async fn usage_is_found_wherever_it_is_kept() {
    let usage = async |fields: Value| {
        ending_with(text("Hi") + &finish("stop"), event(fields)).await.unwrap().usage
    };
    let counts = |total: u64, cached: u64| {
        let details = json!({ "cached_tokens": cached });
        json!({"prompt_tokens": total, "completion_tokens": 2, "prompt_tokens_details": details})
    };
    assert_eq!(usage(json!({"x_groq": {"usage": counts(9, 0)}})).await, Usage::new(9, 2));
    for prompt in [900, 100] {
        let usage = usage(json!({"usage": counts(prompt, 800)})).await;
        assert_eq!((usage.input, usage.cache_read), (900, 800));
    }
}

#[tokio::test]
async fn the_totals_include_the_cache_and_the_reasoning() {
    let reasoning = |tokens| json!({"reasoning_tokens": tokens});
    let cached = json!({"cached_tokens": 60, "cache_write_tokens": 30});
    for (mut usage, expected) in [
        (json!({"prompt_tokens_details": cached}), [100, 20, 60, 30, 0]),
        (json!({"prompt_cache_hit_tokens": 64}), [100, 20, 64, 0, 0]),
        (
            json!({"completion_tokens_details": reasoning(15), "total_tokens": 120}),
            [100, 20, 0, 0, 15],
        ),
        (
            json!({"completion_tokens_details": reasoning(50), "total_tokens": 170}),
            [100, 70, 0, 0, 50],
        ),
    ] {
        (usage["prompt_tokens"], usage["completion_tokens"]) = (100.into(), 20.into());
        let response = Response::stream([finish("stop"), event(json!({"usage": usage}))]);
        assert_eq!(super::client::counts(&attempt(response).await.unwrap()), expected);
    }
}

#[tokio::test]
async fn a_refusal_is_shown_and_named() {
    let refusal = event(json!({"choices": [{"delta": {"refusal": "No."}}]}));
    let answer = attempt(Response::stream([refusal, finish("stop")])).await.unwrap();
    assert_eq!((&*answer.message.content, answer.finish_reason), ("No.", FinishReason::Refusal));
}
