//! What a caller gets of a server's answer.

use std::collections::{HashMap, HashSet};

use harness_agent::{Call, HandlerError, model::Attachment};
use harness_core::json::check_outline;
use rmcp::{
    ErrorData,
    model::{CallToolResult, ContentBlock, ErrorCode, ResourceContents},
};
use serde_json::{Value, json};

use crate::secrets::Secrets;

const MAX_ERROR_BYTES: usize = 16 << 10;
/// With these a server turns a request down before any tool runs.
const REFUSALS: [ErrorCode; 3] =
    [ErrorCode::INVALID_PARAMS, ErrorCode::INVALID_REQUEST, ErrorCode::METHOD_NOT_FOUND];
/// The TypeScript SDK also answers `INVALID_PARAMS` when a tool has run and its result is malformed.
const BAD_RESULTS: [&str; 3] =
    ["Invalid tools/call result", "Output validation error", "Invalid structured content"];

pub(super) fn for_program(result: CallToolResult) -> Value {
    result.structured_content.unwrap_or_else(|| json!({ "content": result.content }))
}

/// All that the server said, once. Images and PDFs are attached to `call`, and a note stands where
/// each was, as it does for whatever else is not text.
pub(super) fn for_model(result: CallToolResult, call: &Call) -> Value {
    match readable(result, Some(call)) {
        (content, None) => json!({ "content": content }),
        (content, Some(structured)) if content.is_empty() => structured,
        (content, Some(structured)) => {
            json!({ "content": content, "structuredContent": structured })
        }
    }
}

/// MCP means a tool's error for the model to read.
pub(super) fn tool_error(result: CallToolResult, secrets: &Secrets) -> HandlerError {
    let (content, structured) = readable(result, None);
    let blocks = content.iter().map(|block| match block.as_text() {
        Some(text) => text.text.clone(),
        None => json!(block).to_string(),
    });
    let parts: Vec<String> = blocks.chain(structured.map(|it| it.to_string())).collect();
    match parts.join("\n").trim() {
        "" => HandlerError::public("The tool failed, and gave no reason."),
        reason => public(&secrets.mask(reason)),
    }
}

/// A refusal tells the model how to mend its call. Any other error is the server's own fault, so
/// it is private and leaves a write in doubt.
pub(super) fn protocol_error(error: &ErrorData, secrets: &Secrets) -> HandlerError {
    let data = error.data.as_ref().map(|data| format!(" {data}")).unwrap_or_default();
    let reason = secrets.mask(&format!("{}{data}", error.message));
    if REFUSALS.contains(&error.code) && !BAD_RESULTS.iter().any(|it| error.message.contains(it)) {
        public(&format!("The server refused the call: {reason}"))
    } else {
        format!("{}: {reason}", error.code.0).into()
    }
}

fn public(message: &str) -> HandlerError {
    let kept = &message[..message.floor_char_boundary(MAX_ERROR_BYTES)];
    let mark = if kept.len() < message.len() { "… (the rest is cut)" } else { "" };
    HandlerError::public(format!("{kept}{mark}"))
}

fn readable(result: CallToolResult, call: Option<&Call>) -> (Vec<ContentBlock>, Option<Value>) {
    let CallToolResult { content, structured_content: mut structured, .. } = result;
    let mut notes = HashMap::new();
    for binary in content.iter().filter_map(Binary::of) {
        notes.entry(binary.base64).or_insert_with(|| binary.attach_to(call));
    }
    let parts = structured.as_ref().map(parts_of).unwrap_or_default();
    let added = content.iter().filter(|block| !repeats(block, &parts)).map(|block| {
        Binary::of(block).map_or_else(|| block.clone(), |it| ContentBlock::text(&notes[it.base64]))
    });
    let added = added.collect();
    if let Some(structured) = &mut structured {
        replace_strings(structured, &notes);
    }
    (added, structured)
}

/// What the SDKs also send as blocks: the whole value, one of its fields, or the items of a list.
fn parts_of(structured: &Value) -> HashSet<&Value> {
    let fields = structured.as_object().into_iter().flat_map(|fields| fields.values());
    let wholes = fields.chain([structured]);
    wholes.flat_map(|whole| whole.as_array().into_iter().flatten().chain([whole])).collect()
}

fn repeats(block: &ContentBlock, parts: &HashSet<&Value>) -> bool {
    let is_part = |text: &str| {
        parts.contains(&json!(text))
            || (check_outline(text.as_bytes(), usize::MAX).is_ok()
                && serde_json::from_str::<Value>(text).is_ok_and(|value| parts.contains(&value)))
    };
    !parts.is_empty()
        && (block.as_text().is_some_and(|it| is_part(&it.text)) || parts.contains(&json!(block)))
}

/// A block that is not text.
struct Binary<'a> {
    what: String,
    name: &'a str,
    media_type: Option<&'a String>,
    base64: &'a str,
}

impl<'a> Binary<'a> {
    fn of(block: &'a ContentBlock) -> Option<Self> {
        let (what, name, media_type, base64) = match block {
            ContentBlock::Image(it) => ("An image".to_owned(), "", Some(&it.mime_type), &it.data),
            ContentBlock::Audio(it) => ("Audio".to_owned(), "", Some(&it.mime_type), &it.data),
            ContentBlock::Resource(embedded) => match &embedded.resource {
                ResourceContents::BlobResourceContents { uri, mime_type, blob, .. } => {
                    let name = uri.rsplit('/').next().unwrap_or_default();
                    (format!("The file {uri}"), name, mime_type.as_ref(), blob)
                }
                _ => return None,
            },
            _ => return None,
        };
        Some(Self { what, name, media_type, base64 })
    }

    /// Attaches it if that can be done, and gives the note that stands for it.
    fn attach_to(&self, call: Option<&Call>) -> String {
        let attach = |call: &Call| {
            let attachment = Attachment::from_base64(self.base64).ok()?;
            Some(call.attach(attachment.with_name(self.name)))
        };
        let fate = match call.and_then(attach) {
            Some(Ok(())) => "is attached".to_owned(),
            Some(Err(refusal)) => format!("is left out: {refusal}"),
            None => "is left out: it is not text".to_owned(),
        };
        let media_type = self.media_type.map_or("of unknown type", String::as_str);
        let bytes = self.base64.trim_end_matches('=').len() * 3 / 4;
        format!("[{} ({media_type}, {bytes} bytes) {fate}.]", self.what)
    }
}

/// Servers put the same Base64 into their structured content too.
fn replace_strings(value: &mut Value, notes: &HashMap<&str, String>) {
    match value {
        Value::String(text) if !text.is_empty() => {
            if let Some(note) = notes.get(text.as_str()) {
                text.clone_from(note);
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|it| replace_strings(it, notes)),
        Value::Object(fields) => fields.values_mut().for_each(|it| replace_strings(it, notes)),
        _ => {}
    }
}
