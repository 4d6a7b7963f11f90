//! A server's tools, as capabilities.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use harness_agent::{Call, Capability, RegisterError};
use harness_core::{BoxError, Plugin, plugin};
use rmcp::{
    Peer, RoleClient,
    model::{CallToolRequestParams, PaginatedRequestParams, Tool},
};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::call::{Current, forward};
use crate::{
    instance::PluginContext,
    manifest::{ToolClass, Tools},
};

const MAX_TOOLS: usize = 1024;
/// Of a tool's name for models, and of each part of an id.
const MAX_NAME_BYTES: usize = 64;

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
    let instance = Arc::clone(&owner.instance);
    plugin("tools", move |ctx| {
        let plugin = PluginContext { ctx, instance: Arc::clone(&instance) };
        std::future::ready(register(&plugin, &tools, &server))
    })
}

fn register(plugin: &PluginContext, tools: &[Tool], server: &Current) -> Result<(), BoxError> {
    let manifest = &plugin.instance.revision.manifest;
    for (id, tool) in with_ids(tools) {
        let mut capability = capability(&id, tool, &manifest.tools, server.clone());
        let room = MAX_NAME_BYTES.saturating_sub(manifest.prefix().len() + "_".len());
        if id.len() > room {
            capability = capability.tool_name(hashed(tool, room));
        }
        match plugin.tool(capability) {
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
fn capability(id: &str, tool: &Tool, classes: &Tools, server: Current) -> Capability {
    let ToolClass { side_effect, risk, surfaces, tags, timeout_ms, is_idempotent } =
        classes.class_of(Some(&tool.name));
    let mut schema = (*tool.input_schema).clone();
    schema.entry("type").or_insert_with(|| json!("object"));
    // OpenAI refuses an object schema without it, and with that the whole request.
    schema.entry("properties").or_insert_with(|| json!({}));
    let description = tool.description.as_deref().filter(|text| !text.trim().is_empty());

    let name = tool.name.clone();
    let handler = move |arguments: Map<String, Value>, call: Call| {
        let request = CallToolRequestParams::new(name.clone()).with_arguments(arguments);
        forward(server.clone(), request, call, side_effect)
    };
    let capability = Capability::new(side_effect, id, description.unwrap_or(&tool.name), handler)
        .input_schema(Value::Object(schema))
        .risk(risk)
        .expose(surfaces)
        .tags(tags);
    let capability =
        timeout_ms.map(Duration::from_millis).into_iter().fold(capability, Capability::timeout);
    if is_idempotent { capability.idempotent() } else { capability }
}

/// The ids do not depend on the order of the list, so a policy or an approval never comes to mean
/// another tool. Of names that give one id, only one that needed no change keeps it.
fn with_ids(tools: &[Tool]) -> BTreeMap<String, &Tool> {
    let by_name: HashMap<&str, &Tool> = tools.iter().rev().map(|it| (&*it.name, it)).collect();
    let mut claims = HashMap::<String, usize>::new();
    by_name.values().for_each(|tool| *claims.entry(plain(tool)).or_default() += 1);
    let id_of = |tool: &Tool| match plain(tool) {
        id if id.len() <= MAX_NAME_BYTES && (id == tool.name || claims[&id] == 1) => id,
        _ => hashed(tool, MAX_NAME_BYTES),
    };
    by_name.into_values().map(|tool| (id_of(tool), tool)).collect()
}

fn plain(tool: &Tool) -> String {
    tool.name.replace(|c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c), "_")
}

/// As much of the name as fits in `room`, and then a hash of all of it.
fn hashed(tool: &Tool, room: usize) -> String {
    let hash = hex::encode(&Sha256::digest(tool.name.as_bytes())[..4]);
    let mut start = plain(tool);
    start.truncate(room.saturating_sub("_".len() + hash.len()));
    format!("{start}_{hash}")
}
