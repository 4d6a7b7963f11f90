//! What `/mcp` refuses.

use http::Method;
use serde_json::json;

use super::{
    client::{LEGACY, initialize},
    fixture::{Host, MESSAGE_BYTES, tool},
};
use crate::binary::support::{Home, Response};

#[tokio::test]
async fn it_needs_a_known_token() {
    let host = Home::new().serve(&[]).await;
    let stranger = host.api.with_token("unknown");
    stranger.post("/mcp", initialize(LEGACY)).await.assert_error(401, "not known");
    stranger.get("/mcp").await.assert_error(401, "not known");
}

#[tokio::test]
async fn it_needs_the_role_chat_and_the_hosts_own_origin_and_name() {
    let host = Host::with([tool("hello")]).await;
    for method in [Method::POST, Method::GET] {
        let request = |token| host.request(method.clone(), token).json(&initialize(LEGACY));
        Response::to(request("roleless")).await.assert_error(403, "`chat`");
        let foreign_page = request("guest").header("origin", "https://other.example");
        Response::to(foreign_page).await.assert_error(403, "`Origin`");
        let other_name = request("guest").header("host", "other.example");
        Response::to(other_name).await.assert_error(403, "`Host`");
    }
}

#[tokio::test]
async fn a_body_is_held_to_the_hosts_limits() {
    let host = Host::with([tool("hello")]).await;
    let post = || host.request(Method::POST, "guest");
    let text = post().header("content-type", "text/plain").body(initialize(LEGACY).to_string());
    Response::to(text).await.assert_error(415, "application/json");

    let large = json!({ "params": "x".repeat(MESSAGE_BYTES) });
    Response::to(post().json(&large)).await.assert_error(413, "`request_body_bytes`");
    let deep = (0..17).fold(json!(0), |inner, _| json!({ "params": inner }));
    Response::to(post().json(&deep)).await.assert_error(400, "`json_depth`");

    let no_message = Response::to(post().json(&json!({ "id": 1 }))).await;
    no_message.assert_error(400, "Invalid request");
}

#[tokio::test]
async fn only_a_client_that_reads_events_gets_the_stream() {
    let host = Home::new().serve(&[]).await;
    host.api.get("/mcp").await.assert_error(406, "text/event-stream");
}

#[tokio::test]
async fn an_applications_own_route_is_safe_from_what_the_parser_would_expand() {
    let host = Host::with([tool("hello")]).await;
    let server = harness_host::agent::mcp::McpServer::new(host.harness.agent().clone());
    let headers =
        [("accept", "application/json, text/event-stream"), ("content-type", "application/json")];
    let headers = headers.map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
    for (key, status) in [("plain", 200), ("$serde_json::private::RawValue", 400)] {
        let params = json!({ "name": "hello", "arguments": { "a": { key: "[[1]]" } } });
        let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
        let headers = http::HeaderMap::from_iter(headers.clone());
        let answer = server.post(super::fixture::actor("guest"), headers, call.to_string().into());
        assert_eq!(answer.await.status(), status, "{key}");
    }
}
