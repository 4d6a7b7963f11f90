//! The request's body, written straight from the history with no copy of it.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::{Map, Value, json, value::RawValue};

use super::{
    ChatProtocol,
    dialect::{Dialect, TokenLimitField},
    wire::{REASONING, REASONING_CONTENT},
};
use crate::{
    model::{AssistantMessage, Attachment, Message, ToolDefinition},
    provider::{
        Base64, Outgoing, Past, PastCall, Protocol, WireIds,
        schema::{Closed, Form},
    },
};

const BEFORE_FILES: &str = "[The files of these results follow.]";

/// The messages come last, so that each request begins as the one before it did.
#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    stream: bool,
    #[serde(flatten)]
    settings: Map<String, Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    messages: Vec<WireMessage<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Tool<'a> {
    function: Function<'a>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    description: &'a str,
    parameters: &'a RawValue,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    strict: bool,
}

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "lowercase")]
enum WireMessage<'a> {
    System { content: &'a str },
    User { content: Content<'a> },
    Assistant(Said<'a>),
    Tool { tool_call_id: Cow<'a, str>, content: &'a str },
}

#[derive(Default, Serialize)]
struct Said<'a> {
    content: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_content: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning: Option<&'a str>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    reasoning_details: &'a [Value],
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<WireCall<'a>>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Content<'a> {
    Text(&'a str),
    Parts(Vec<Part<'a>>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Part<'a> {
    Text { text: Cow<'a, str> },
    ImageUrl { image_url: Image<'a> },
    File { file: File<'a> },
}

#[derive(Serialize)]
struct Image<'a> {
    url: Base64<'a>,
}

#[derive(Serialize)]
struct File<'a> {
    filename: &'a str,
    file_data: Base64<'a>,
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

pub(super) fn body<'a>(outgoing: &Outgoing<'a>, dialect: &Dialect) -> impl Serialize + use<'a> {
    let request = outgoing.request;
    let mut history = History {
        dialect: *dialect,
        ids: WireIds::new(dialect.call_ids.rule()),
        messages: Vec::with_capacity(request.messages.len() + 1),
        files: Vec::new(),
    };
    if !request.prompt.is_empty() {
        history.messages.push(WireMessage::System { content: &request.prompt });
    }
    outgoing.history().for_each(|past| history.add(past));
    history.add_files();
    Body {
        model: &request.model,
        stream: true,
        settings: settings(outgoing, dialect),
        tools: request.tools.iter().map(|it| tool(it)).collect(),
        messages: history.messages,
    }
}

fn tool(tool: &ToolDefinition) -> Tool<'_> {
    let (name, description, strict) = (tool.name(), tool.description(), tool.is_strict());
    let parameters = Form::Plain.parameters(tool);
    Tool { function: Function { name, description, parameters, strict } }
}

fn settings(
    Outgoing { request, fields, .. }: &Outgoing<'_>,
    dialect: &Dialect,
) -> Map<String, Value> {
    let mut settings = Map::new();
    if dialect.request_usage {
        settings.insert("stream_options".to_owned(), json!({ "include_usage": true }));
    }
    for (name, value) in fields.iter().chain(&request.sampling) {
        let name = match name.as_str() {
            "max_tokens" | "max_completion_tokens" => match dialect.token_limit_field {
                TokenLimitField::MaxTokens => "max_tokens",
                TokenLimitField::MaxCompletionTokens => "max_completion_tokens",
            },
            // Providers refuse these when there are no tools.
            "tool_choice" | "parallel_tool_calls" if request.tools.is_empty() => continue,
            name if ChatProtocol::OWN_FIELDS.contains(&name) => continue,
            name => name,
        };
        settings.insert(name.to_owned(), value.clone());
    }
    if let Some(schema) = &request.output_schema {
        let (schema, strict) = Closed::or_plain(schema);
        let format = json!({ "name": "answer", "schema": schema, "strict": strict });
        let format = json!({ "type": "json_schema", "json_schema": format });
        settings.insert("response_format".to_owned(), format);
    }
    settings
}

struct History<'a> {
    dialect: Dialect,
    ids: WireIds<'a>,
    messages: Vec<WireMessage<'a>>,
    /// Those of the latest results.
    files: Vec<Part<'a>>,
}

impl<'a> History<'a> {
    fn add(&mut self, past: Past<'a>) {
        if !matches!(past.message, Message::Tool { .. }) {
            self.add_files();
        }
        let files = past.message.attachments();
        let message = match past.message {
            Message::User { content, .. } if files.is_empty() => {
                WireMessage::User { content: Content::Text(content) }
            }
            Message::User { content, .. } => {
                let text = (!content.is_empty()).then(|| Part::Text { text: content.into() });
                let parts = files.iter().map(part).chain(text).collect();
                WireMessage::User { content: Content::Parts(parts) }
            }
            Message::Tool { call_id, content, .. } => {
                let id = self.ids.result(call_id);
                if !files.is_empty() {
                    let label = format!("[From the result of the call {id}, not from the user:]");
                    self.files.push(Part::Text { text: label.into() });
                    self.files.extend(files.iter().map(part));
                }
                WireMessage::Tool { tool_call_id: id, content }
            }
            Message::Assistant(said) => WireMessage::Assistant(self.said(said, past)),
        };
        self.messages.push(message);
    }

    /// Only a user's message can carry files, and strict servers refuse one straight after a result.
    fn add_files(&mut self) {
        if !self.files.is_empty() {
            let reasoning_content = self.dialect.send_reasoning.then_some("");
            let note = Said { content: BEFORE_FILES, reasoning_content, ..Said::default() };
            let content = Content::Parts(std::mem::take(&mut self.files));
            self.messages.extend([WireMessage::Assistant(note), WireMessage::User { content }]);
        }
    }

    fn said(&mut self, said: &'a AssistantMessage, past: Past<'a>) -> Said<'a> {
        let Dialect { send_reasoning, echo_reasoning, send_opaque_fields, .. } = self.dialect;
        let sends_opaque = send_opaque_fields && !past.is_withheld;
        let reasoning_details = if sends_opaque { &*said.reasoning_details } else { &[] };
        let came_as = |name| echo_reasoning && past.memo == name;
        let own = (send_reasoning || came_as(REASONING_CONTENT)).then_some(&*said.reasoning);
        // OpenRouter's details hold the reasoning already.
        let is_echoed = came_as(REASONING) && !send_reasoning && reasoning_details.is_empty();
        Said {
            content: &said.content,
            reasoning_content: match own {
                // Kimi demands the field beside every call, and takes an empty one for none.
                Some("") if !said.calls.is_empty() => Some(" "),
                own => own,
            },
            reasoning: is_echoed.then_some(&said.reasoning),
            reasoning_details,
            tool_calls: self.calls(said, sends_opaque),
        }
    }

    fn calls(&mut self, said: &'a AssistantMessage, sends_opaque: bool) -> Vec<WireCall<'a>> {
        let mut calls = Vec::from_iter(said.calls.iter().map(|call| {
            let PastCall { name, arguments } = call.into();
            WireCall {
                id: self.ids.call(&call.id),
                function: Invocation { name, arguments: arguments.get() },
                extra_content: call.extra.as_ref().filter(|_| sends_opaque).map(Cow::Borrowed),
            }
        }));
        if let Some(first) = calls.first_mut().filter(|_| self.dialect.sign_calls) {
            let unsigned = json!({ "thought_signature": "skip_thought_signature_validator" });
            first.extra_content.get_or_insert(Cow::Owned(json!({ "google": unsigned })));
        }
        calls
    }
}

fn part(file: &Attachment) -> Part<'_> {
    if file.is_image() {
        return Part::ImageUrl { image_url: Image { url: Base64::Url(file) } };
    }
    let filename = file.name().unwrap_or("document.pdf");
    Part::File { file: File { filename, file_data: Base64::Url(file) } }
}
