//! MCP over Streamable HTTP. A request gets here only after the checks that every route has.

use std::sync::Arc;

use axum::{body::Body, extract::State, response::Response};
use futures::StreamExt;
use harness_agent::mcp::McpServer;
use http::{HeaderMap, StatusCode, header::ACCEPT};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    body::{sse_data, sse_response},
    error::HttpError,
    extract::{Chatter, Shared},
    json_body::JsonBody,
    login::Logout,
};

impl Shared {
    fn mcp(&self) -> &McpServer {
        self.mcp.get_or_init(|| {
            let server = McpServer::new(self.harness.agent().clone());
            server.max_message_bytes(self.limits.request_body_bytes)
        })
    }
}

pub(super) async fn receive(
    State(shared): State<Arc<Shared>>,
    Chatter(_, actor): Chatter,
    logout: Logout,
    headers: HeaderMap,
    JsonBody(message, memory): JsonBody<Box<RawValue>>,
) -> Result<Response, HttpError> {
    #[derive(Deserialize)]
    struct Request {
        method: String,
    }

    let request = serde_json::from_str::<Request>(message.get());
    let stays_open = request.is_ok_and(|it| it.method == "subscriptions/listen");
    let message = Box::<str>::from(message).into_string();
    drop(memory);
    let (head, body) =
        shared.mcp().post(actor.clone(), headers, message.into()).await.map(Body::new).into_parts();
    let body = match stays_open {
        true => Body::from_stream(shared.streams.admit(&actor, body.into_data_stream(), logout)?),
        false => body,
    };
    Ok(Response::from_parts(head, body))
}

/// Before protocol 2026-07-28, this is the only way by which `list_changed` can reach a client.
pub(super) async fn notify(
    State(shared): State<Arc<Shared>>,
    Chatter(_, actor): Chatter,
    logout: Logout,
    headers: HeaderMap,
) -> Result<Response, HttpError> {
    let mut accepted = headers.get_all(ACCEPT).iter().filter_map(|value| value.to_str().ok());
    if !accepted.any(|types| types.to_ascii_lowercase().contains("text/event-stream")) {
        let message = "this is a stream of notifications; send `Accept: text/event-stream`";
        return Err(HttpError::new(StatusCode::NOT_ACCEPTABLE, "NOT_ACCEPTABLE", message));
    }
    let notifications = shared.mcp().notifications(actor.clone()).await;
    let notifications = shared.streams.admit(&actor, notifications, logout)?;
    Ok(sse_response(notifications.map(|message| sse_data(&message))))
}
