//! A server's tools, as capabilities.

use std::time::Duration;

use harness_agent::{Call, Capability, HandlerError, RegisterError, Risk, SideEffect, Surface};
use harness_core::{BoxError, Plugin, plugin};
use rmcp::{
    Peer, RoleClient, ServiceError,
    model::{
        CallToolRequest, CallToolRequestParams, CallToolResult, MetaObject, PaginatedRequestParams,
        RequestMetaObject, ServerResult, Tool,
    },
    service::PeerRequestOptions,
};
use serde_json::{Map, Value, json};
use tokio::sync::watch;

use crate::{backend::PluginContext, manifest::Tools};

const MAX_TOOLS: usize = 1024;

/// The server that is running now, if one is.
pub(super) type Current = watch::Receiver<Option<Peer<RoleClient>>>;

pub(super) async fn list(server: &Peer<RoleClient>) -> Result<Vec<Tool>, BoxError> {
    let (mut tools, mut cursor) = (Vec::new(), None);
    // A page may be empty, so pages are counted as well.
    for _ in 0..MAX_TOOLS {
        let page =
            server.list_tools(Some(PaginatedRequestParams::default().with_cursor(cursor))).await?;
        tools.extend(page.tools);
        cursor = page.next_cursor;
        if tools.len() > MAX_TOOLS {
            break;
        } else if cursor.is_none() {
            return Ok(tools);
        }
    }
    Err(format!("the server lists more than {MAX_TOOLS} tools").into())
}

/// A plugin of their own, so that a new list replaces the old in one commit.
pub(super) fn as_plugin(
    owner: &PluginContext,
    tools: Vec<Tool>,
    server: Current,
) -> impl Plugin + use<> {
    let instance = std::sync::Arc::clone(&owner.instance);
    plugin("tools", move |ctx| {
        let plugin = PluginContext { ctx, instance: std::sync::Arc::clone(&instance) };
        std::future::ready(register(&plugin, &tools, &server))
    })
}

fn register(plugin: &PluginContext, tools: &[Tool], server: &Current) -> Result<(), BoxError> {
    let manifest = &plugin.instance.revision.manifest;
    for tool in tools {
        match plugin.tool(capability(tool, &manifest.tools, server.clone())) {
            // The server's author is not the plugin's, and its other tools are still of use.
            Err(fault @ RegisterError::Invalid { .. }) => {
                tracing::warn!(plugin = manifest.id(), "a tool is left out: {fault}");
            }
            registered => drop(registered?),
        }
    }
    for name in
        manifest.tools.overrides.keys().filter(|name| tools.iter().all(|it| it.name != **name))
    {
        tracing::warn!(
            plugin = manifest.id(),
            "[tools.override.{name}] matches no tool of the server"
        );
    }
    Ok(())
}

/// Only the manifest classes a tool. What a server says of itself is not believed.
fn capability(tool: &Tool, classes: &Tools, server: Current) -> Capability {
    let class = classes.overrides.get(&*tool.name).cloned().unwrap_or_default();
    let side_effect = class.side_effect.unwrap_or(SideEffect::External);
    let id = tool.name.replace(|c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c), "_");
    let description = tool.description.as_deref().filter(|text| !text.trim().is_empty());

    let name = tool.name.clone();
    let handler = move |arguments: Map<String, Value>, call: Call| {
        let request = CallToolRequestParams::new(name.clone()).with_arguments(arguments);
        forward(server.clone(), request, call, side_effect)
    };
    let capability = Capability::new(side_effect, id, description.unwrap_or(&tool.name), handler)
        .input_schema(Value::Object((*tool.input_schema).clone()))
        .risk(class.risk.unwrap_or(Risk::High))
        .expose(class.expose.or_else(|| classes.expose.clone()).unwrap_or(vec![Surface::Agent]))
        .tags(class.tags);
    let capability = class
        .timeout_ms
        .map(Duration::from_millis)
        .into_iter()
        .fold(capability, Capability::timeout);
    if class.idempotent { capability.idempotent() } else { capability }
}

async fn forward(
    mut current: Current,
    mut request: CallToolRequestParams,
    call: Call,
    side_effect: SideEffect,
) -> Result<Value, HandlerError> {
    // While the server restarts, the call waits within its own timeout.
    let is_up = |server: &Option<Peer<RoleClient>>| {
        server.as_ref().is_some_and(|it| !it.is_transport_closed())
    };
    let server = current.wait_for(is_up).await?.clone().ok_or("no server")?;

    let meta = [
        ("harness/actor", json!(call.actor())),
        ("harness/idempotencyKey", json!(call.idempotency_key())),
    ];
    let meta = meta.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
    request.meta = Some(RequestMetaObject(MetaObject(meta)));
    let sent = server.send_cancellable_request(
        CallToolRequest::new(request).into(),
        PeerRequestOptions::no_options(),
    );
    let mut pending =
        sent.await.map_err(|_| HandlerError::transient("The plugin's server is restarting."))?;

    let answer = tokio::select! {
        answer = &mut pending.rx => answer,
        () = call.cancelled() => {
            pending.cancel(None).await?;
            return Err("cancelled".into());
        }
    };
    match answer {
        Ok(Ok(ServerResult::CallToolResult(result))) => output(result),
        Ok(Ok(_)) => Err("the server did not answer with a tool's result".into()),
        Ok(Err(ServiceError::McpError(refusal))) => Err(refusal.into()),
        _ if side_effect.is_read_only() => {
            Err(HandlerError::transient("The plugin's server stopped."))
        }
        _ => Err(HandlerError::outcome_unknown()),
    }
}

fn output(result: CallToolResult) -> Result<Value, HandlerError> {
    // MCP means a tool's error for the model to read.
    if result.is_error == Some(true) {
        let texts: Vec<&str> =
            result.content.iter().filter_map(|it| Some(&*it.as_text()?.text)).collect();
        let text = texts.join("\n");
        return Err(HandlerError::public(&text[..text.floor_char_boundary(16 << 10)]));
    }
    Ok(result.structured_content.unwrap_or_else(|| json!({ "content": result.content })))
}
