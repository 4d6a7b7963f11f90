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

#[tokio::test]
async fn an_id_may_have_200_bytes() {
    let host = Host::playing([harness_host::agent::testing::Script::text("Hi.")]).await;
    let ask = |id: &str, session: &str| {
        host.ada.invoke(id, json!({ "input": "hi", "sessionId": session }))
    };
    let count = |key: &str| host.ada.call("count", json!({})).header("idempotency-key", key);
    let [longest, too_long] = [200, 201].map(|length| "i".repeat(length));
    for request in [ask(&too_long, "s"), ask("i", &too_long), count(&too_long)] {
        request.await.fails(400, "INVALID_REQUEST").naming("200 bytes");
    }
    ask(&longest, &longest).await.ok();
    count(&longest).await.ok();
}

/// The other tests lower these settings, or find the figure in a refusal.
#[test]
fn the_defaults_are_those_of_the_manual() {
    let (http, agent) = (HttpLimits::default(), harness_host::agent::Settings::default());
    let bridge = harness_host::plugins::bridge::Limits::default();
    let seconds = |time: Duration| time.as_secs() as usize;
    for (key, default) in [
        ("request_body_bytes", http.request_body_bytes),
        ("json_depth", http.json_depth),
        ("body_seconds", seconds(http.body_timeout)),
        ("stall_seconds", seconds(http.stall_timeout)),
        ("event_streams", http.event_streams),
        ("queued_turns", agent.queued_turns),
        ("pending_approvals", agent.pending_approvals),
        ("running_turns", agent.running_turns),
        ("in_flight_bytes", agent.in_flight_bytes),
        ("json_tree_bytes", agent.json_tree_bytes),
        ("tool_result_bytes", agent.tool_result_bytes),
        ("model_tool_result_bytes", agent.model_tool_result_bytes),
        ("max_steps", agent.max_steps as usize),
        ("bridge_frame_bytes", bridge.frame_bytes),
        ("bridge_calls", bridge.calls_per_page),
        ("bridge_call_seconds", seconds(bridge.call_timeout)),
        ("bridge_connections", bridge.connections),
        ("bridge_backlog_bytes", bridge.backlog_bytes),
        ("bridge_page_seconds", seconds(bridge.page_timeout)),
    ] {
        assert_eq!(default, documented_default(key), "{key}");
    }
}

fn documented_default(key: &str) -> usize {
    let manual = include_str!("../../../../docs/configuration.md");
    let row = manual.split_once(&format!("\n| `{key}` | `[")).expect(key).1;
    let cell = row.split('|').nth(1).unwrap().replace(',', "");
    let mut words = cell.split_whitespace();
    let number: usize = words.next().unwrap().parse().unwrap();
    match words.next() {
        Some("KiB") => number << 10,
        Some("MiB") => number << 20,
        _ => number,
    }
}

#[tokio::test]
async fn by_default_a_page_holds_100_sessions() {
    let host = Host::playing(vec![harness_host::agent::testing::Script::text("Hi."); 101]).await;
    for count in 1..=101 {
        let request = harness_host::agent::TurnRequest::new(
            harness_core::Actor::user("ada").with_tenant("acme"),
            "hi",
        );
        host.harness.agent().ask(request).await.unwrap();
        if count >= 100 {
            let page = host.ada.get("/api/v1/sessions").await.ok();
            assert_eq!(page["sessions"].as_array().unwrap().len(), 100);
            assert_eq!(page.get("nextCursor").is_some(), count > 100);
        }
    }
}
