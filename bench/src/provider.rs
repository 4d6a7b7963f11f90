//! A Chat Completions server in a child process, so that its CPU time is not counted.
//!
//! If a user asks it to look something up, it answers with a call of `lookup` in 5 fragments. To a
//! result, or any other message, it answers with 200 chunks of text. Those come with no pause, over
//! 2 s if the user said [`SLOWLY`], and not at all for [`NEVER`]. Its usage reports the request's
//! size in bytes as the input.

use std::{convert::Infallible, time::Duration};

use axum::{
    Router,
    body::{Body, Bytes},
    extract::DefaultBodyLimit,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use futures::{StreamExt, stream};
use harness_host::prelude::BoxError;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep_until};

use crate::{
    child::{self, Server},
    task::{AT_ONCE, CITY, SLOWLY, WORD, WORDS},
};

pub(crate) const COMMAND: &str = "provider";
pub(crate) const NEVER: &str = "Take your time.";
/// Its context holds one of the largest inputs that a host takes, but not two.
const CONTEXT_BYTES: usize = 10 << 20;
const PAUSE: Duration = Duration::from_millis(10);

pub(crate) async fn spawn() -> Result<Server, BoxError> {
    Server::spawn(&[COMMAND]).await
}

pub(crate) async fn serve() -> Result<(), BoxError> {
    child::serve(Router::new().fallback(answer).layer(DefaultBodyLimit::disable())).await
}

async fn answer(body: Bytes) -> Response {
    if body.len() > CONTEXT_BYTES {
        let error =
            json!({ "error": { "code": "context_length_exceeded", "message": "Too long." } });
        return (StatusCode::BAD_REQUEST, error.to_string()).into_response();
    }
    let request: Value = serde_json::from_slice(&body).unwrap_or_default();
    let messages = request["messages"].as_array().map_or(&[][..], Vec::as_slice);
    let has_result = messages.last().is_some_and(|last| last["role"] == "tool");
    let said = messages.iter().rfind(|it| it["role"] == "user").map(|it| it["content"].to_string());
    let has_said = |words: &str| said.as_ref().is_some_and(|said| said.contains(words));
    if has_said(NEVER) {
        return std::future::pending().await;
    }
    let is_slow = has_result && has_said(SLOWLY);

    let (mut events, reason) = match !has_result && (has_said(AT_ONCE) || has_said(SLOWLY)) {
        true => (call(messages.len(), lookup_tool(&request)), "tool_calls"),
        false => (vec![chunk(json!({ "content": WORD }), None); WORDS], "stop"),
    };
    let (input, output) = (body.len(), events.len());
    let usage = json!({ "prompt_tokens": input, "completion_tokens": output, "total_tokens": input + output });
    events.extend([chunk(json!({}), Some((reason, usage))), "data: [DONE]\n\n".into()]);

    let start = Instant::now();
    let events = stream::iter((0..).zip(events)).then(move |(number, event)| async move {
        if is_slow {
            sleep_until(start + PAUSE * number.min(WORDS as u32)).await;
        }
        Ok::<_, Infallible>(event)
    });
    ([("content-type", "text/event-stream")], Body::from_stream(events)).into_response()
}

/// A plugin's tool has a prefix.
fn lookup_tool(request: &Value) -> &str {
    let tools = request["tools"].as_array().into_iter().flatten();
    let mut names = tools.filter_map(|tool| tool["function"]["name"].as_str());
    names.find(|name| name.ends_with("lookup")).unwrap_or("lookup")
}

fn call(number: usize, name: &str) -> Vec<Bytes> {
    let function = json!({ "name": name, "arguments": "" });
    let id = format!("call_{number}");
    let first = json!({ "index": 0, "id": id, "type": "function", "function": function });
    let pieces = ["{\"ci", "ty\":\"", CITY, "\"}"];
    let rest = pieces.map(|piece| json!({ "index": 0, "function": { "arguments": piece } }));
    [first].into_iter().chain(rest).map(|it| chunk(json!({ "tool_calls": [it] }), None)).collect()
}

fn chunk(delta: Value, end: Option<(&str, Value)>) -> Bytes {
    let (reason, usage) = end.unzip();
    let chunk = json!({
        "id": "chatcmpl-bench",
        "object": "chat.completion.chunk",
        "created": 1_700_000_000,
        "model": "bench",
        "choices": [{ "index": 0, "delta": delta, "finish_reason": reason }],
        "usage": usage,
    });
    format!("data: {chunk}\n\n").into()
}
