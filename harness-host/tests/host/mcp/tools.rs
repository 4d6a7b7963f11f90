//! Listing and calling.

use std::time::Duration;

use harness_agent::{
    Later, ResultFrom, SideEffect,
    mcp::McpServer,
    testing::{Adapter, Conformance},
};
use harness_host::prelude::*;
use http::HeaderMap;
use http_body_util::BodyExt;
use serde_json::{Value, json};
use tracing::{Instrument, Span};
use tracing_subscriber::{Registry, registry::LookupSpan};

use super::{
    client::{Client, WAYS, Way, parse},
    fixture::{Host, Waiter, actor, attaching, exposed, tool},
};

struct Mcp<'h>(&'h Host, Way);

impl Adapter for Mcp<'_> {
    async fn list(&self, actor: &Actor) -> Vec<String> {
        Client::connect(self.0, self.1, actor.id()).await.tool_names().await
    }

    async fn call(&self, actor: &Actor, name: &str, input: Value) -> Value {
        let result = Client::connect(self.0, self.1, actor.id()).await.call(name, input).await;
        let envelope = &result["structuredContent"];
        let [content] = &result["content"].as_array().unwrap()[..] else { panic!("{result}") };
        assert_eq!(&parse(content["text"].as_str().unwrap()), envelope);
        assert_eq!(result["isError"], envelope["status"] == "error");
        envelope.clone()
    }
}

#[tokio::test]
async fn the_adapter_conforms_on_each_transport_and_protocol_version() {
    for version in ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28"] {
        for way in [Way::Stdio(version), Way::Http(version)] {
            let suite = Conformance::new(Surface::Mcp);
            let host = Host::with(suite.plugins()).await;
            suite.run(host.harness.agent(), &Mcp(&host, way)).await;
        }
    }
}

#[tokio::test]
async fn attachments_are_blocks_and_never_text_even_after_an_approval() {
    let gated = attaching("gated").approval(Demand::new("Always."));
    let host = Host::with([attaching("files"), gated]).await;
    let mut client = Client::connect(&host, WAYS[0], "guest").await;
    let held = client.call("gated", json!({})).await;
    let id = held["structuredContent"]["approvalId"].as_str().unwrap();
    let approver = Actor::user("grace").with_roles(["approve"]);
    let approver = actor("guest").tenant().into_iter().fold(approver, Actor::with_tenant);
    host.harness
        .agent()
        .decide(id, harness_agent::ApprovalDecision::approve(approver))
        .await
        .unwrap();

    for (name, input) in [("files", json!({})), ("approval_status", json!({ "approvalId": id }))] {
        let result = client.call(name, input).await;
        let [_, image, pdf] = &result["content"].as_array().unwrap()[..] else {
            panic!("{result}")
        };
        assert_eq!(
            *image,
            json!({ "type": "image", "mimeType": "image/gif", "data": "R0lGODlhfn5+fn5+" })
        );
        assert_eq!(
            [&pdf["resource"]["mimeType"], &pdf["resource"]["blob"]],
            ["application/pdf", "JVBERi0x"]
        );
        assert_eq!(result.to_string().matches("R0lGOD").count(), 1);
    }
}

#[tokio::test]
async fn unknown_unexposed_and_hidden_tools_give_the_same_result() {
    let hidden = tool("hidden").policy(Policy::discovery("hide", |_| Decision::Hide));
    let host = Host::with([hidden, tool("unexposed").expose([Surface::Agent])]).await;
    for way in WAYS {
        let mut client = Client::connect(&host, way, "guest").await;
        let unknown = client.call("unknown", json!({})).await;
        assert_eq!(unknown["structuredContent"]["error"]["code"], "CAPABILITY_NOT_FOUND");
        assert_eq!(client.call("hidden", json!({})).await, unknown);
        assert_eq!(client.call("unexposed", json!({})).await, unknown);
    }
}

#[tokio::test]
async fn a_tool_is_listed_with_its_tool_name_its_schema_and_hints_from_its_side_effect() {
    let schema = json!({ "type": "object", "properties": { "id": { "type": "integer" } } });
    let with = |side_effect| {
        let handler = |_: Value, _| async { Ok(()) };
        exposed(Capability::new(side_effect, "orders.act", "Act.", handler))
            .input_schema(schema.clone())
    };
    for (capability, [read_only, destructive, idempotent, open_world]) in [
        (with(SideEffect::None), [true, false, true, false]),
        (with(SideEffect::Read), [true, false, true, false]),
        (with(SideEffect::Write), [false, false, false, false]),
        (with(SideEffect::Write).idempotent(), [false, false, true, false]),
        (with(SideEffect::Write).risk(Risk::High), [false, true, false, false]),
        (with(SideEffect::Destructive), [false, true, false, false]),
        (with(SideEffect::External), [false, true, false, true]),
    ] {
        let host = Host::with([capability]).await;
        let expected = json!({
            "name": "orders_act",
            "description": "Act.",
            "inputSchema": schema,
            "annotations": {
                "readOnlyHint": read_only,
                "destructiveHint": destructive,
                "idempotentHint": idempotent,
                "openWorldHint": open_world,
            },
        });
        assert_eq!(Client::connect(&host, WAYS[0], "guest").await.tools().await[2], expected);
    }
}

#[tokio::test]
async fn a_call_runs_directly_under_its_callers_span() {
    // With only one subscriber, `tracing` lets another test's thread switch a span off for all.
    let _second = tracing::Dispatch::new(Registry::default());
    let _subscriber = tracing::subscriber::set_default(Registry::default());
    let spans = Capability::read("spans", "Name the open spans.", |_: NoInput, _| async {
        Ok(Span::current().with_subscriber(|(id, subscriber)| {
            let span = subscriber.downcast_ref::<Registry>().unwrap().span(id).unwrap();
            span.scope().from_root().map(|span| span.name()).collect::<Vec<_>>()
        }))
    });
    let host = Host::with([exposed(spans)]).await;
    let expected = json!(["caller", "agent.capability_call", "agent.procedure_execution"]);

    let connecting = Client::connect(&host, WAYS[0], "guest");
    let mut client = connecting.instrument(tracing::info_span!("caller")).await;
    assert_eq!(client.call("spans", json!({})).await["structuredContent"]["data"], expected);

    let server = McpServer::new(host.harness.agent().clone());
    let headers =
        [("accept", "application/json, text/event-stream"), ("content-type", "application/json")];
    let headers: HeaderMap =
        headers.into_iter().map(|(k, v)| (k.parse().unwrap(), v.parse().unwrap())).collect();
    let call = r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"spans"}}"#;
    let posting = server.post(actor("guest"), headers, call.into());
    let body = posting.instrument(tracing::info_span!("caller")).await.collect().await.unwrap();
    let answer: Value = serde_json::from_slice(&body.to_bytes()).unwrap();
    assert_eq!(answer["result"]["structuredContent"]["data"], expected);
}

#[tokio::test]
async fn stdio_refuses_a_request_beyond_its_limit() {
    let host = Host::with([Waiter::default().tool()]).await;
    let mut client = Client::connect(&host, WAYS[0], "guest").await;
    for _ in 0..=1024 {
        client.begin("tools/call", Waiter::call()).await;
    }
    assert_eq!(client.next().await.unwrap()["error"]["data"]["code"], "BUSY");
}

#[tokio::test]
async fn a_field_whose_schema_is_a_boolean_is_listed_with_an_object() {
    let schema = json!({ "type": "object", "properties": { "any": true, "none": false } });
    let keep = Capability::pure("keep", "Keep.", |_: Value, _| async { Ok(()) });
    let host = Host::with([exposed(keep).input_schema(schema)]).await;
    let tools = Client::connect(&host, WAYS[0], "guest").await.tools().await;
    let fields = &tools[2]["inputSchema"]["properties"];
    assert_eq!(*fields, json!({ "any": {}, "none": { "not": {} } }));
}

#[tokio::test]
async fn a_client_fetches_the_result_of_its_own_deferred_call() {
    let start = |_: NoInput, _| async {
        Err::<u32, _>(HandlerError::later(Later::within(Duration::from_secs(3600))))
    };
    let export = exposed(Capability::write("export", "Export.", start));
    let export = export.expose([Surface::Mcp, Surface::Direct]).deferred(ResultFrom::Caller);
    let host = Host::with([export]).await;
    let agent = host.harness.agent();
    let fetch = async |way, who: &str, id: &str| {
        let which = json!({ "executionId": id });
        Mcp(&host, way).call(&actor(who), "deferred_result", which).await
    };
    let unknown = fetch(WAYS[0], "guest", "unknown").await;
    assert_eq!(unknown["error"]["message"], "You have made no such call.");

    for (way, result, expected) in [
        (Way::Stdio("2025-11-25"), Ok(json!(7)), ("/data/data", json!(7))),
        (Way::Http("2026-07-28"), Err("No disk.".into()), ("/data/status", json!("error"))),
    ] {
        let deferred = Mcp(&host, way).call(&actor("guest"), "export", json!({})).await;
        let id = deferred["executionId"].as_str().unwrap();
        assert_eq!(fetch(way, "guest", id).await["data"], deferred);

        agent.complete(id, result).await.unwrap();
        assert_eq!(fetch(way, "guest", id).await.pointer(expected.0), Some(&expected.1));
        assert_eq!(fetch(Way::Http("2026-07-28"), "staff", id).await, unknown);
    }
    let direct = agent.call(CallRequest::new(actor("guest"), "export", json!({}))).await.unwrap();
    assert_eq!(fetch(WAYS[0], "guest", direct.execution_id().unwrap()).await, unknown);
}
