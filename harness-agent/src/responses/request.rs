//! The request's body, apart from its input.

use serde::Serialize;
use serde_json::{Value, json, value::RawValue};
use sha2::{Digest, Sha256};

use super::history::{self, Item};
use crate::{
    model::ModelRequest,
    provider::{
        Fields, Outgoing, ToolChoice,
        schema::{Closed, Form},
    },
};

const NAMES: [(&str, &str); 7] = [
    ("max_completion_tokens", "max_output_tokens"),
    ("max_tokens", "max_output_tokens"),
    ("parallel_tool_calls", "parallel_tool_calls"),
    ("reasoning_effort", "reasoning.effort"),
    ("temperature", "temperature"),
    ("top_p", "top_p"),
    ("verbosity", "text.verbosity"),
];
/// A lower limit is refused, and clients probe a model with a limit of 1.
const LEAST_OUTPUT_TOKENS: u64 = 16;
/// This much of a conversation's start tells it from most others.
const CACHE_KEY_BYTES: usize = 1024;

/// The input comes last, so that each request begins as the one before it did.
#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    stream: bool,
    store: bool,
    #[serde(flatten)]
    settings: Fields,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    #[serde(skip_serializing_if = "str::is_empty")]
    instructions: &'a str,
    input: Vec<Item<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Tool<'a> {
    name: &'a str,
    description: &'a str,
    parameters: &'a RawValue,
    /// If this is left out, the server makes the schema strict, and the model fills every field.
    strict: bool,
}

pub(super) fn body<'a>(outgoing: &Outgoing<'a>) -> impl Serialize + use<'a> {
    let request = outgoing.request;
    let tools = request.tools.iter().map(|tool| Tool {
        name: tool.name(),
        description: tool.description(),
        parameters: Form::Plain.parameters(tool),
        strict: tool.is_strict(),
    });
    Body {
        model: &request.model,
        stream: true,
        store: false,
        settings: settings(outgoing),
        tools: tools.collect(),
        instructions: &request.prompt,
        input: history::items(outgoing),
    }
}

/// A model's name without what a gateway or a fine-tuning puts before it.
pub(super) fn bare_name(model: &str) -> &str {
    model.rsplit('/').next().unwrap_or_default().trim_start_matches("ft:")
}

fn settings(outgoing: &Outgoing<'_>) -> Fields {
    let (request, mut settings) = (outgoing.request, outgoing.settings(&NAMES));
    settings.set_default("prompt_cache_key", cache_key(request));
    if let Some(limit) = settings.get("max_output_tokens").and_then(Value::as_u64) {
        settings.set("max_output_tokens", limit.max(LEAST_OUTPUT_TOKENS));
    }
    // OpenAI sends it unasked, but others do not. A model that does not reason refuses the question.
    let name = bare_name(&request.model);
    if !name.starts_with("gpt-3") && !name.starts_with("gpt-4") && !name.contains("chat") {
        settings.set_default("include", ["reasoning.encrypted_content"]);
    }
    if request.tools.is_empty() {
        settings.remove("tool_choice");
        settings.remove("parallel_tool_calls");
    }
    if let Some(choice) = outgoing.tool_choice() {
        let choice = match choice {
            ToolChoice::Auto => json!("auto"),
            ToolChoice::None => json!("none"),
            ToolChoice::Required => json!("required"),
            ToolChoice::Named(name) => json!({ "type": "function", "name": name }),
        };
        settings.set("tool_choice", choice);
    }
    if let Some(format) = format(outgoing) {
        settings.set("text.format", format);
    }
    settings
}

fn format(outgoing: &Outgoing<'_>) -> Option<Value> {
    let Some(schema) = outgoing.output_schema() else {
        return outgoing.wants_json().then(|| json!({ "type": "json_object" }));
    };
    let (schema, strict) = Closed::or_plain(schema);
    Some(json!({ "type": "json_schema", "name": "answer", "schema": schema, "strict": strict }))
}

/// Requests with one key go to one cache, which takes only some 15 a minute. So a key is for one
/// conversation.
fn cache_key(request: &ModelRequest) -> String {
    let first = request.messages.first().map_or("", |message| message.content()).as_bytes();
    hex::encode(&Sha256::digest(&first[..first.len().min(CACHE_KEY_BYTES)])[..12])
}
