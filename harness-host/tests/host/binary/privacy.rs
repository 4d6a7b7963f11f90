//! Inputs and outputs are kept in sessions and approvals, and nowhere else.

#![cfg(feature = "otel")]

use http::Method;
use serde_json::{Value, json};

use super::support::{Answer, Api, Collector, Home, Mock, Response, assert_has};

const MARKER: &str = "zq7marker";
const POLICIES: &str = "
    [[policy]]\nname = 'denial'\ndecision = 'deny'
    input = { properties = { text = { pattern = '^deny' } } }
    [[policy]]\nname = 'gate'\ndecision = 'require-approval'
    input = { properties = { text = { pattern = '^ask' } } }";

/// `echo` makes each input an output too. These run, are denied, wait, and are invalid twice.
fn inputs() -> [Value; 5] {
    let text = |start: &str| json!({ "text": format!("{start} {MARKER}") });
    [text("run"), text("deny"), text("ask"), json!({ "text": [MARKER] }), json!({ MARKER: 1 })]
}

async fn over_mcp(api: &Api, input: Value) -> Response {
    let params = json!({ "name": "echo", "arguments": input });
    let message = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
    let request = api.request(Method::POST, "/mcp").json(&message);
    let request = request.header("accept", "application/json, text/event-stream");
    Response::to(request.header("mcp-protocol-version", "2025-06-18")).await
}

#[tokio::test]
async fn no_audit_record_span_metric_or_log_line_holds_an_input_or_an_output() {
    let (mock, collector) = (Mock::start().await, Collector::start().await);
    let home = collector.watch(&Home::using(&mock, POLICIES)).with("HARNESS_LOG", "trace");
    let host = home.serve(&[]).await;
    let api = &host.api;

    mock.script([Answer::Calls(inputs().map(|input| ("echo".to_owned(), input)).into())]);
    api.invoke("s", "1", MARKER).await.ok();
    for (input, status) in inputs().into_iter().zip([200, 403, 202, 400, 400]) {
        assert_eq!(api.call("echo", input.clone()).await.status, status);
        assert_eq!(over_mcp(api, input).await.status, 200);
    }
    let pending = api.get("/api/v1/approvals").await.ok();
    let pending = pending["approvals"].as_array().unwrap();
    let surfaces: Vec<_> = pending.iter().map(|approval| &approval["surface"]).collect();
    assert_eq!(surfaces, ["mcp", "direct", "agent"]);
    for (approval, decision) in pending.iter().zip(["approve", "reject", "approve"]) {
        let path = format!("/api/v1/approvals/{}/decision", approval["id"].as_str().unwrap());
        api.post(&path, json!({ "decision": decision, "comment": MARKER })).await.ok();
    }
    api.logged("s", "turn.ended", 2).await;

    // The same search finds it where it belongs.
    let transcript = api.get("/api/v1/sessions/s").await.text;
    assert_has(&transcript, &format!(r#""data":{{"text":"run {MARKER}"}}"#));
    assert_has(&transcript, &format!(r#""data":{{"text":"ask {MARKER}"}}"#));

    let audit = api.get("/api/v1/audit?limit=1000").await.text;
    let metrics = api.get("/metrics").await.text;
    let log = host.stop().await.stderr;
    for (text, sign_of_life) in [
        (audit, "capability.rejected"),
        (metrics, "POLICY_DENIED"),
        (collector.text(), "agent.approval_request"),
        (log, "TRACE"),
    ] {
        assert_has(&text, sign_of_life);
        assert_eq!(text.lines().find(|line| line.contains(MARKER)), None);
    }
}
