use std::{convert::Infallible, time::Duration};

use axum::body::Body;
use futures::{StreamExt, stream};
use harness_host::HttpLimits;
use serde_json::json;

use super::{client::Client, fixture::Host};

const COUNT: &str = "/api/v1/capabilities/count";

async fn limited(change: impl FnOnce(&mut HttpLimits)) -> Client {
    let mut limits = HttpLimits::default();
    change(&mut limits);
    Host::playing([]).await.api(|api| api.limits(limits))
}

/// `{}` padded to `length` bytes.
pub(super) fn padded(length: usize) -> String {
    format!("{{{}}}", " ".repeat(length - 2))
}

/// A body that does not declare its length.
fn chunked(text: &str) -> Body {
    let chunks: Vec<_> = text.as_bytes().chunks(7).map(<[u8]>::to_vec).collect();
    Body::from_stream(stream::iter(chunks).map(Ok::<_, Infallible>))
}

fn nested(depth: usize) -> String {
    format!(r#"{{"input":{{"a":{}{}}}}}"#, "[".repeat(depth - 2), "]".repeat(depth - 2))
}

#[tokio::test]
async fn a_body_may_be_as_large_as_the_limit_whether_declared_or_not() {
    let ada = limited(|limits| limits.request_body_bytes = 100).await;
    for body in [|text: String| Body::from(text), |text: String| chunked(&text)] {
        ada.post_raw(COUNT, body(padded(100))).await.ok();
        for path in [COUNT, "/v1/chat/completions"] {
            let answer = ada.post_raw(path, body(padded(101))).await;
            answer.fails(413, "BODY_TOO_LARGE").naming("`request_body_bytes`");
        }
    }
}

#[tokio::test]
async fn json_may_nest_as_deep_as_the_limit_which_is_128_at_most() {
    for (setting, limit) in [(None, 128), (Some(5), 5), (Some(10_000), 128)] {
        let ada = limited(|limits| limits.json_depth = setting.unwrap_or(limits.json_depth)).await;
        ada.post_raw(COUNT, nested(limit)).await.ok();
        for depth in [limit + 1, 100_000] {
            let answer = ada.post_raw(COUNT, nested(depth)).await;
            answer.fails(400, "INVALID_REQUEST").naming("`json_depth`");
        }
    }
}

#[tokio::test]
async fn text_is_not_taken_for_structure() {
    let ada = limited(|limits| limits.json_depth = 2).await;
    let input =
        json!({ "$ref": "\\", "text": "\"[[[{{{", "value": "$serde_json::private::Number" });
    let envelope = ada.post("/api/v1/capabilities/echo", json!({ "input": input })).await.ok();
    assert_eq!(envelope["data"], input);
}

#[tokio::test]
async fn depth_cannot_hide_in_a_string_that_the_parser_would_expand() {
    let ada = limited(|limits| limits.json_depth = 3).await;
    for key in ["$serde_json::private::RawValue", r"\u0024serde_json::private::RawValue"] {
        let body = format!(r#"{{"input":{{"a":{{"{key}" : "[[[[]]]]"}}}}}}"#);
        ada.post_raw(COUNT, body).await.fails(400, "INVALID_REQUEST").naming("has a key");
    }
}

#[tokio::test]
async fn a_body_must_be_declared_as_json_unless_it_is_empty() {
    let ada = Host::playing([]).await.ada;
    let untyped = || ada.request("POST", COUNT);
    untyped().body("{}").await.fails(415, "UNSUPPORTED_MEDIA_TYPE");
    untyped().body(chunked("{}")).await.fails(415, "UNSUPPORTED_MEDIA_TYPE");
    for name in ["text/plain", "application/jsonp", "application/x-www-form-urlencoded"] {
        untyped()
            .header("content-type", name)
            .body("{}")
            .await
            .fails(415, "UNSUPPORTED_MEDIA_TYPE");
    }
    untyped().header("content-type", "Application/JSON; charset=utf-8").body("{}").await.ok();
    untyped().await.ok();
    untyped().body(chunked("")).await.ok();
}

#[tokio::test]
async fn a_body_must_be_one_whole_json_object() {
    let ada = Host::playing([]).await.ada;
    for body in [&b"{"[..], b"{} {}", b"[{}]", b"null", b" ", b"{:}", b"{\"input\":\"\xff\"}"] {
        ada.post_raw(COUNT, body).await.fails(400, "INVALID_REQUEST");
    }
    let broken = Body::from_stream(stream::iter([Ok("{}"), Err("reset")]));
    ada.post_raw(COUNT, broken).await.fails(400, "INVALID_REQUEST").naming("broke off");
}

#[tokio::test(start_paused = true)]
async fn the_whole_body_must_arrive_in_time() {
    let ada = limited(|limits| limits.body_timeout = Duration::from_secs(10)).await;
    let a_byte_a_second = |length| {
        Body::from_stream(stream::iter(padded(length).into_bytes()).then(|byte| async move {
            tokio::time::sleep(Duration::from_secs(1)).await;
            Ok::<_, Infallible>(vec![byte])
        }))
    };
    ada.post_raw(COUNT, a_byte_a_second(9)).await.ok();
    ada.post_raw(COUNT, a_byte_a_second(11))
        .await
        .fails(408, "BODY_TIMEOUT")
        .naming("body_seconds");
}

#[tokio::test]
async fn a_page_holds_from_1_to_1000_items() {
    let ada = Host::playing([]).await.ada;
    for list in ["sessions", "capabilities"] {
        for (limit, status) in [("0", 400), ("1", 200), ("1000", 200), ("1001", 400), ("x", 400)] {
            let answer = ada.get(&format!("/api/v1/{list}?limit={limit}")).await;
            assert_eq!(answer.status, status, "{list} {limit}");
        }
    }
}
