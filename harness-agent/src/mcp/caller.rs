//! One actor's capabilities, in the shapes of MCP.

use std::{pin::pin, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use harness_core::{Actor, Share};
use parking_lot::Mutex;
use rmcp::{
    ErrorData,
    model::{
        CallToolRequestParams, CallToolResult, ContentBlock, ResourceContents, Tool,
        ToolAnnotations,
    },
};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, Span};

use super::face::Face;
use crate::{
    Agent, CallRequest, CapabilityInfo, Error, Risk, SideEffect, Surface, capability::Target,
    model::Attachment,
};

#[derive(Clone)]
pub(super) struct Caller {
    pub(super) agent: Agent,
    pub(super) face: Arc<dyn Face>,
    actor: Arc<Actor>,
    /// Kept, because rmcp runs each request on a task and in a span of its own.
    span: Span,
    /// The memory for a message over HTTP, until its call takes its own.
    pub(super) memory: Arc<Mutex<Option<Share>>>,
}

impl Caller {
    pub(super) fn new(agent: Agent, face: Arc<dyn Face>, actor: Actor) -> Self {
        Self { agent, face, actor: Arc::new(actor), span: Span::current(), memory: Arc::default() }
    }

    pub(super) async fn tools(&self) -> Result<Vec<Tool>, ErrorData> {
        let filter = self.face.filter();
        let listings = self.agent.describe(&self.actor, Surface::Mcp, &filter);
        let listings = listings.instrument(self.span.clone()).await.map_err(protocol_error)?;
        Ok(listings.iter().map(|listing| tool(listing)).collect())
    }

    /// An unknown name is the pipeline's to refuse, so that it looks the same as a hidden one.
    pub(super) async fn call(
        &self,
        params: CallToolRequestParams,
        abandoned: CancellationToken,
    ) -> Result<CallToolResult, ErrorData> {
        let target = Target::ToolName(params.name.into_owned());
        let input = Arc::new(Value::Object(params.arguments.unwrap_or_default()));
        let request = CallRequest::on(Surface::Mcp, Arc::clone(&self.actor), target, Ok(input));

        drop(self.memory.lock().take());
        let cancel = self.agent.engine.halt.child_token();
        let call = self.agent.call_until(request, cancel.clone());
        let mut call = pin!(call.instrument(self.span.clone()));
        let envelope = match abandoned.run_until_cancelled(&mut call).await {
            Some(envelope) => envelope,
            None => {
                cancel.cancel();
                call.await
            }
        };
        let mut envelope = envelope.map_err(protocol_error)?;
        let attachments = envelope.take_attachments();
        let content = self.face.present(envelope);
        let mut result =
            content.map_or_else(CallToolResult::structured_error, CallToolResult::structured);
        result.content.extend(attachments.iter().map(block));
        Ok(result)
    }
}

/// MCP has a block for images, and takes any other file as a resource.
fn block(attachment: &Attachment) -> ContentBlock {
    let (data, media_type) = (BASE64_STANDARD.encode(attachment.data()), attachment.media_type());
    if attachment.is_image() {
        return ContentBlock::image(data, media_type);
    }
    let uri = format!("attachment:{}.pdf", attachment.hash());
    ContentBlock::resource(ResourceContents::blob(data, uri).with_mime_type(media_type))
}

/// It has no output schema: a client would hold the whole envelope against that of its `data`.
fn tool(capability: &CapabilityInfo) -> Tool {
    let CapabilityInfo { tool_name, description, input_schema, side_effect, .. } = capability;
    let hints = ToolAnnotations::new()
        .read_only(side_effect.is_read_only())
        // False promises that it only adds, and some clients then run it without asking.
        .destructive(!may_be_taken_to_only_add(capability))
        .idempotent(capability.is_repeatable())
        .open_world(*side_effect == SideEffect::External);
    let mut input_schema = input_schema.as_object().cloned().unwrap_or_default();
    // Version 1 of the TypeScript SDK refuses the whole list if a field's schema is a boolean.
    let fields = input_schema.get_mut("properties").and_then(|it| it.as_object_mut());
    for field in fields.into_iter().flat_map(|fields| fields.values_mut()) {
        if let Some(allows) = field.as_bool() {
            *field = if allows { json!({}) } else { json!({ "not": {} }) };
        }
    }
    Tool::new(tool_name.clone(), description.clone(), input_schema).annotate(hints)
}

/// A write of high risk, such as one that replaces code, is one that its author wants looked at.
fn may_be_taken_to_only_add(CapabilityInfo { side_effect, risk, .. }: &CapabilityInfo) -> bool {
    side_effect.is_read_only() || (*side_effect == SideEffect::Write && *risk < Risk::High)
}

pub(super) fn protocol_error(error: Error) -> ErrorData {
    let message = match &error {
        // A driver's own words may name a file, a server or an account.
        Error::Store(cause) => {
            tracing::error!("{cause}");
            "the database failed; the host's log has the cause".to_owned()
        }
        error => error.to_string(),
    };
    ErrorData::internal_error(message, Some(json!({ "code": error.code() })))
}
