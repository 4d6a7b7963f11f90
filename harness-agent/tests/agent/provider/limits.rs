//! The bounds on size and silence.

use std::iter::repeat_n;

use harness_agent::{
    model::ModelErrorKind,
    openai::{ChatCompletions, ChatCompletionsBuilder},
};
use serde_json::json;
use tokio::net::TcpListener;

use super::{
    client::{Outcome, attempt, attempt_with, question, send},
    server::{DONE, Response, SHORT_IDLE_TIMEOUT, Then, finish, text},
};

const LIMIT: usize = 500;

async fn limited(response: Response) -> Outcome {
    attempt_with(response, |adapter| adapter.max_event_bytes(LIMIT)).await
}

fn assert_too_large(outcome: Outcome) {
    let error = outcome.unwrap_err();
    assert_eq!((error.kind(), error.is_retryable()), (ModelErrorKind::Malformed, false), "{error}");
    assert!(error.to_string().contains("provider_event_bytes"), "{error}");
}

/// JSON of exactly `size` bytes, with its text under `field`.
fn completion_of(size: usize, field: &str) -> String {
    let with = |content: &str| json!({"choices": [{field: {"content": content}}]}).to_string();
    with(&"x".repeat(size - with("").len()))
}

#[tokio::test]
async fn the_size_limit_is_exact_however_the_body_is_split() {
    let streamed = |size| {
        let event = format!("event: message\r\ndata: {}\r\n\r\n", completion_of(size, "delta"));
        Response::stream([&event, &event, DONE])
    };
    let whole = |size| Response::json(200, completion_of(size, "message"));
    for read in [1, 7, LIMIT, usize::MAX] {
        for size in [LIMIT - 1, LIMIT] {
            assert_eq!(limited(streamed(size).in_reads_of(read)).await.err(), None, "{read}");
            assert_eq!(limited(whole(size).in_reads_of(read)).await.err(), None, "{read}");
        }
        assert_too_large(limited(streamed(LIMIT + 1).in_reads_of(read)).await);
        assert_too_large(limited(whole(LIMIT + 1).in_reads_of(read)).await);
    }
}

#[tokio::test]
async fn a_head_may_be_large_but_has_a_limit() {
    let padded = |kib: usize| Response::saying("Hi").header("x-padding", &"x".repeat(kib << 10));
    assert_eq!(attempt(padded(64)).await.err(), None);
    let error = attempt(padded(512)).await.unwrap_err();
    assert!(error.to_string().contains("head is too large"), "{error}");
}

#[tokio::test]
async fn an_event_that_never_ends_is_refused() {
    for filler in ["x", "x\ndata: ", "x\n: ping\ndata: "] {
        let response = Response::stream(["data: ", &filler.repeat(10 * LIMIT)]);
        assert_too_large(limited(response.in_reads_of(100)).await);
    }
}

#[tokio::test]
async fn an_answer_that_never_ends_is_refused() {
    let response = Response::stream(repeat_n(text(&"x".repeat(LIMIT / 2)), 17));
    assert_too_large(limited(response).await);
}

#[tokio::test]
async fn keep_alives_count_towards_no_size() {
    for keep_alive in [": ping\n\n", ": ping\r\n", "\n"] {
        let response = Response::stream([&text("a"), &keep_alive.repeat(10 * LIMIT), DONE]);
        assert_eq!(limited(response.in_reads_of(50)).await.unwrap().message.content, "a");
    }
}

#[tokio::test]
async fn keep_alives_hold_off_the_idle_timeout() {
    // With the pause after each, they last longer than the timeout.
    let pings = repeat_n(": ping\n\n".to_owned(), SHORT_IDLE_TIMEOUT.as_millis() as usize / 2 + 1);
    let response = Response::stream(pings.chain([text("a"), DONE.to_owned()])).then(Then::Hang);
    assert_eq!(attempt(response).await.unwrap().message.content, "a");
}

#[tokio::test]
async fn keep_alives_alone_do_not_hold_an_attempt_for_ever() {
    // With the pause after each, they last many times as long as the timeout.
    let many = |piece: &str| repeat_n(piece.to_owned(), 10_000);
    let hurry = |adapter: ChatCompletionsBuilder| {
        adapter.idle_timeout(SHORT_IDLE_TIMEOUT).output_timeout(SHORT_IDLE_TIMEOUT * 2)
    };
    let call = r#"{"index":0,"id":"a","function":{"name":"b","arguments":""}}"#;
    let call = format!("data: {{\"choices\":[{{\"delta\":{{\"tool_calls\":[{call}]}}}}]}}\n\n");
    for (first, keep_alive) in [
        (text("a"), ": ping\n\n"),
        (text(""), &text("")),
        ("\n".into(), "\n"),
        (call.clone(), &call),
    ] {
        let response = Response::stream([first].into_iter().chain(many(keep_alive)));
        let error = attempt_with(response, hurry).await.unwrap_err();
        assert_eq!(error.kind(), ModelErrorKind::Timeout);
        assert!(error.to_string().contains("800ms (`output_timeout_seconds`)"), "{error}");
    }

    let long = Response::stream(many(&text("a")).take(500).chain([finish("stop")]));
    assert_eq!(attempt_with(long, hurry).await.unwrap().message.content.len(), 500);
}

#[tokio::test]
async fn silence_is_a_timeout_before_the_head_or_within_json() {
    let mute = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let adapter = ChatCompletions::builder(format!("http://{}", mute.local_addr().unwrap()));
    let adapter = adapter.idle_timeout(SHORT_IDLE_TIMEOUT).build().unwrap();
    assert_eq!(send(&adapter, &question()).await.unwrap_err().kind(), ModelErrorKind::Timeout);

    let stalled = Response::json(200, "{\"choices\":").then(Then::Hang);
    assert_eq!(attempt(stalled).await.unwrap_err().kind(), ModelErrorKind::Timeout);
}

#[tokio::test]
async fn a_huge_error_body_makes_a_short_message() {
    let error = attempt(Response::json(500, "é".repeat(100_000))).await.unwrap_err();
    assert_eq!(error.kind(), ModelErrorKind::Unavailable);
    assert!(error.to_string().len() < 1100 && error.to_string().ends_with("é…"), "{error}");
}

#[tokio::test]
async fn an_answer_may_be_as_large_as_eight_events() {
    let largest = || repeat_n(text(&"x".repeat(LIMIT / 2)), 16);
    let answer = limited(Response::stream(largest().chain([DONE.to_owned()]))).await.unwrap();
    assert_eq!(answer.message.content.len(), 8 * LIMIT);
    assert_too_large(
        limited(Response::stream(largest().chain([text("x"), DONE.to_owned()]))).await,
    );
}

#[tokio::test]
async fn by_default_an_event_may_have_four_mebibytes() {
    let whole = |size| attempt(Response::json(200, completion_of(size, "message")));
    assert_eq!(whole(4 << 20).await.err(), None);
    assert_too_large(whole((4 << 20) + 1).await);
}

#[tokio::test(start_paused = true)]
async fn by_default_a_provider_may_be_silent_for_two_minutes() {
    let mute = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let adapter = ChatCompletions::builder(format!("http://{}", mute.local_addr().unwrap()));
    let (adapter, question) = (adapter.build().unwrap(), question());
    let error = send(&adapter, &question).await.unwrap_err().to_string();
    assert!(error.contains("120s (`idle_timeout_seconds`)"), "{error}");
}

#[tokio::test]
async fn a_key_that_the_json_parser_reserves_is_neither_kept_nor_followed() {
    const KEY: &str = "$serde_json::private::RawValue";
    let kept =
        format!(r#"{{"choices":[{{"delta":{{"reasoning_details":[{{"a":1,"{KEY}":1}}]}}}}]}}"#);
    let error = attempt(Response::stream([&format!("data: {kept}\n\n"), DONE])).await.unwrap_err();
    assert!(error.to_string().contains("has a key"), "{error}");

    // Each layer is within the parser's own limit, and together they would exhaust the stack.
    let hidden = (0..60).fold("1".to_owned(), |inner, _| {
        let escaped = inner.replace('\\', r"\u005c").replace('"', r"\u0022");
        format!(r#"{}{{"{KEY}":"{escaped}"}}{}"#, "[".repeat(120), "]".repeat(120))
    });
    let content = format!(r#"{{"choices":[{{"message":{{"content":{hidden}}}}}]}}"#);
    for (status, body, kind) in [
        (200, &content, ModelErrorKind::Malformed),
        (200, &hidden, ModelErrorKind::Malformed),
        (500, &hidden, ModelErrorKind::Unavailable),
    ] {
        assert_eq!(attempt(Response::json(status, body)).await.unwrap_err().kind(), kind);
    }
}
