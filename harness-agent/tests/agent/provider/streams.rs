//! Framing, text, finish reasons and usage.

use std::time::Duration;

use futures::StreamExt;
use harness_agent::model::{Chunk, FinishReason, Model, ModelErrorKind, ModelEvent, Usage};
use serde_json::json;
use tokio::time::timeout;

use super::{
    client::{attempt, question, send},
    server::{DONE, Response, Server, Then, delta, event, finish, text},
};

async fn text_of(response: Response) -> String {
    attempt(response).await.unwrap().message.content
}

async fn kind_of(response: Response) -> ModelErrorKind {
    attempt(response).await.unwrap_err().kind()
}

#[tokio::test]
async fn lines_may_end_in_any_way_and_an_event_may_span_several() {
    let body = "id: 1\nretry: 5\nevent: message\ndata: {\"choices\":\n: within\n\
                data:[{\"delta\":{\"content\":\"é\"}}]}\n\ndata: [DONE]\n\n";
    for line_end in ["\n", "\r\n", "\r"] {
        let response = Response::stream([body.replace('\n', line_end)]);
        assert_eq!(text_of(response.in_reads_of(1)).await, "é", "{line_end:?}");
        assert_eq!(text_of(response).await, "é", "{line_end:?}");
    }
}

#[tokio::test]
async fn events_that_say_nothing_are_skipped() {
    let nothing = "data:\n\ndata: : ping\n\ndata: null\n\ndata: {}\n\nevent: ping\n\n";
    assert_eq!(text_of(Response::stream([nothing, &text("a"), nothing, DONE])).await, "a");
}

#[tokio::test]
async fn the_body_counts_for_more_than_its_label() {
    let stream = Response::saying("a").header("content-type", "application/json");
    assert_eq!(text_of(stream).await, "a");
    let whole = json!({"choices": [{"message": {"content": "b"}, "delta": {}}]}).to_string();
    assert_eq!(text_of(Response::stream(["\n\n", " ", &whole])).await, "b");
}

#[tokio::test]
async fn a_finish_reason_on_every_chunk_ends_nothing() {
    let chunk = |content, reason| {
        event(json!({"choices": [{"delta": {"content": content}, "finish_reason": reason}]}))
    };
    let chunks = [chunk("a", "stop"), chunk("b", "length"), chunk("c", "stop")];
    let answer = attempt(Response::stream(chunks)).await.unwrap();
    assert_eq!((&*answer.message.content, answer.finish_reason), ("abc", FinishReason::Length));
}

#[tokio::test]
async fn the_last_usage_wins() {
    let usage = |output| event(json!({"usage": {"prompt_tokens": 7, "completion_tokens": output}}));
    let pieces = [usage(1), finish("stop"), usage(3), event(json!({"usage": null}))];
    assert_eq!(attempt(Response::stream(pieces)).await.unwrap().usage, Usage::new(7, 3));
    assert_eq!(attempt(Response::saying("a")).await.unwrap().usage, Usage::default());
}

#[tokio::test]
async fn either_ending_completes_an_answer_whatever_the_connection_does_next() {
    for ending in [finish("stop"), DONE.to_owned()] {
        for then in [Then::Close, Then::Reset, Then::Hang] {
            let response = Response::stream([text("a"), ending.clone()]).then(then);
            assert_eq!(text_of(response).await, "a", "{ending} {then:?}");
        }
    }
}

#[tokio::test]
async fn nothing_after_done_counts() {
    assert_eq!(text_of(Response::stream([&text("a"), DONE, &text("b"), "data: {\n\n"])).await, "a");
}

#[tokio::test]
async fn a_body_that_stops_short_is_truncated() {
    let responses = [
        Response::stream([""]),
        Response::stream([DONE]),
        Response::stream([text("a"), finish("")]),
        Response::stream([&text("a"), "data: {\"choices\":[{\"finish_reason\":\"st"]),
        Response::json(200, ": keep-alive\n\n"),
        Response::json(200, "data: {\"cho"),
        Response::json(200, "\n\n"),
        Response::json(200, r#"{"choices":[{"message":{"content":"ha"#),
        Response::json(200, r#"{"choices":"#).then(Then::Reset),
    ];
    for (position, response) in responses.into_iter().enumerate() {
        assert_eq!(kind_of(response).await, ModelErrorKind::Truncated, "{position}");
    }
}

#[tokio::test]
async fn a_malformed_event_is_never_skipped() {
    for data in
        ["{\"choices\":", "oops", "42", "[null,null,null,null,null,null]", "{\"choices\":1}"]
    {
        for before in [text("a"), finish("stop")] {
            let response = Response::stream([before, format!("data: {data}\n\n"), DONE.to_owned()]);
            assert_eq!(kind_of(response).await, ModelErrorKind::Malformed, "{data}");
        }
    }
    let not_utf8 = Response::saying("").with_reads([&b"data: \"\xff\"\n\n"[..], DONE.as_bytes()]);
    assert_eq!(kind_of(not_utf8).await, ModelErrorKind::Malformed);
}

#[tokio::test]
async fn a_body_that_is_no_completion_is_malformed() {
    for body in ["<html>Sign in</html>", "OK", "{oops}", "{}", "[]", r#"{"choices":[{}]}"#] {
        assert_eq!(kind_of(Response::json(200, body)).await, ModelErrorKind::Malformed, "{body}");
    }
    assert_eq!(kind_of(Response::stream(["<html></html>"])).await, ModelErrorKind::Malformed);
}

#[tokio::test]
async fn only_the_text_and_reasoning_of_the_first_choice_are_kept() {
    let pieces = [
        delta(json!({"reasoning_content": "", "reasoning": "x"})),
        delta(json!({"reasoning_content": "y", "reasoning": "other"})),
        delta(
            json!({"content": [{"type": "image", "text": "no"}, 1, {"type": "text", "text": "a"}]}),
        ),
        event(json!({"choices": [null, {"index": 1, "delta": {"content": "no"}}]})),
        delta(json!({"refusal": "b"})),
        finish("stop"),
    ];
    let message = attempt(Response::stream(pieces)).await.unwrap().message;
    assert_eq!((&*message.content, &*message.reasoning), ("ab", "xy"));
}

#[tokio::test]
async fn chunks_come_at_once_and_dropping_the_stream_hangs_up() {
    let server = Server::start([Response::stream([text("a")]).then(Then::Hang)]).await;
    let adapter = server.adapter().idle_timeout(Duration::MAX).build().unwrap();
    let mut stream = adapter.stream(&question());
    assert_eq!(stream.next().await, Some(Ok(ModelEvent::Chunk(Chunk::Text("a".to_owned())))));
    drop(stream);
    assert!(timeout(Duration::from_secs(30), server.all_connections_closed()).await.is_ok());
}

#[tokio::test]
async fn a_connection_is_reused_although_its_body_ends_after_done() {
    const REQUESTS: usize = 20;
    let server = Server::start([Response::saying("a")]).await;
    let adapter = server.adapter().build().unwrap();
    for _ in 0..REQUESTS {
        send(&adapter, &question()).await.unwrap();
    }
    // Not exactly one: on a busy machine, the end of a body may come too late to be waited for.
    assert!(server.connections_opened() <= REQUESTS / 2);
}

#[tokio::test]
async fn a_connection_that_the_server_closed_while_it_was_idle_fails_no_request() {
    let server = Server::start([Response::saying("a").then(Then::HangUp)]).await;
    let adapter = server.adapter().build().unwrap();
    for _ in 0..3 {
        send(&adapter, &question()).await.unwrap();
        server.all_connections_closed().await;
        // The runtime learns of the socket's end when it next looks for events.
        tokio::task::yield_now().await;
    }
    assert_eq!(server.requests().len(), 3);
}

#[tokio::test]
async fn an_idle_connection_is_closed_in_the_end() {
    let server = Server::start([Response::saying("a")]).await;
    let adapter = server.adapter().build().unwrap();
    for _ in 0..2 {
        send(&adapter, &question()).await.unwrap();
        tokio::time::pause();
        tokio::time::sleep(Duration::from_secs(91)).await;
        tokio::time::resume();
        timeout(Duration::from_secs(30), server.all_connections_closed()).await.unwrap();
    }
}
