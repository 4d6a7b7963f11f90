//! The request's body, written straight from the history with no copy of it.

use std::borrow::Cow;

use serde::{Serialize, de::IgnoredAny};
use serde_json::{Map, Value, json};

use super::dialect::{Dialect, TokenLimitField};
use crate::{
    json,
    model::{Message, ModelRequest, ToolCall, ToolDefinition},
};

pub(super) fn is_reserved(field: &str) -> bool {
    matches!(field, "model" | "messages" | "tools" | "stream" | "n")
}

#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    messages: Vec<WireMessage<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Function<&'a ToolDefinition>>,
    stream: bool,
    #[serde(flatten)]
    settings: Map<String, Value>,
}

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "lowercase")]
enum WireMessage<'a> {
    System {
        content: &'a str,
    },
    User {
        content: &'a str,
    },
    Assistant {
        content: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        reasoning_content: Option<&'a str>,
        #[serde(skip_serializing_if = "<[_]>::is_empty")]
        reasoning_details: &'a [Value],
        #[serde(skip_serializing_if = "Vec::is_empty")]
        tool_calls: Vec<WireCall<'a>>,
    },
    Tool {
        tool_call_id: Cow<'a, str>,
        content: &'a str,
    },
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Function<T> {
    function: T,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct WireCall<'a> {
    id: Cow<'a, str>,
    function: Invocation<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    extra_content: Option<Cow<'a, Value>>,
}

#[derive(Serialize)]
struct Invocation<'a> {
    name: &'a str,
    arguments: &'a str,
}

pub(super) fn encode(
    request: &ModelRequest,
    dialect: &Dialect,
    extra: &Map<String, Value>,
) -> String {
    let system =
        (!request.prompt.is_empty()).then(|| WireMessage::System { content: &request.prompt });
    let history = request.messages.iter().map(|message| wire_message(message, dialect));
    json::encode(&Body {
        model: &request.model,
        messages: system.into_iter().chain(history).collect(),
        tools: request.tools.iter().map(|tool| Function { function: &**tool }).collect(),
        stream: true,
        settings: settings(request, dialect, extra),
    })
}

fn settings(
    request: &ModelRequest,
    dialect: &Dialect,
    extra: &Map<String, Value>,
) -> Map<String, Value> {
    let mut settings = Map::new();
    if dialect.request_usage {
        settings.insert("stream_options".to_owned(), json!({ "include_usage": true }));
    }
    for (name, value) in extra.iter().chain(&request.sampling) {
        let name = match name.as_str() {
            "max_tokens" | "max_completion_tokens" => match dialect.token_limit_field {
                TokenLimitField::MaxTokens => "max_tokens",
                TokenLimitField::MaxCompletionTokens => "max_completion_tokens",
            },
            // Providers refuse these when there are no tools.
            "tool_choice" | "parallel_tool_calls" if request.tools.is_empty() => continue,
            name if is_reserved(name) => continue,
            name => name,
        };
        settings.insert(name.to_owned(), value.clone());
    }
    settings
}

fn wire_message<'a>(message: &'a Message, dialect: &Dialect) -> WireMessage<'a> {
    match message {
        Message::User { content, .. } => WireMessage::User { content },
        Message::Tool { call_id, content, .. } => {
            WireMessage::Tool { tool_call_id: wire_id(call_id, dialect), content }
        }
        Message::Assistant(message) => WireMessage::Assistant {
            content: &message.content,
            reasoning_content: dialect.send_reasoning.then_some(&message.reasoning),
            reasoning_details: if dialect.send_opaque_fields {
                &message.reasoning_details
            } else {
                &[]
            },
            tool_calls: wire_calls(&message.calls, dialect),
        },
    }
}

fn wire_calls<'a>(calls: &'a [ToolCall], dialect: &Dialect) -> Vec<WireCall<'a>> {
    let mut calls: Vec<_> = calls.iter().map(|call| wire_call(call, dialect)).collect();
    if let Some(first) = calls.first_mut().filter(|_| dialect.sign_calls) {
        let unsigned = json!({ "thought_signature": "skip_thought_signature_validator" });
        first.extra_content.get_or_insert(Cow::Owned(json!({ "google": unsigned })));
    }
    calls
}

/// A strict server that is shown one malformed call refuses every later request, so each part
/// that it would refuse gets a stand-in. The call's result has told the model what was wrong.
fn wire_call<'a>(call: &'a ToolCall, dialect: &Dialect) -> WireCall<'a> {
    let is_object = call.arguments.trim_start().starts_with('{')
        && serde_json::from_str::<IgnoredAny>(&call.arguments).is_ok();
    let function = Invocation {
        name: if ToolDefinition::is_valid_name(&call.name) { &call.name } else { "invalid_name" },
        arguments: if is_object { &call.arguments } else { "{}" },
    };
    let extra_content =
        call.extra.as_ref().filter(|_| dialect.send_opaque_fields).map(Cow::Borrowed);
    WireCall { id: wire_id(&call.id, dialect), function, extra_content }
}

fn wire_id<'a>(id: &'a str, dialect: &Dialect) -> Cow<'a, str> {
    if dialect.call_ids.allow(id) { id.into() } else { json::sha256(id)[..9].to_owned().into() }
}
