//! Turns a Chat Completions request into a turn.

use harness_agent::{
    TurnRequest,
    model::{AssistantMessage, Message, ToolCall, ToolDefinition},
};
use harness_core::Actor;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::content;
use crate::HttpError;

/// What reaches the provider. Other fields could choose another model or account there.
const SAMPLING: [&str; 16] = [
    "frequency_penalty",
    "logit_bias",
    "max_completion_tokens",
    "max_tokens",
    "min_p",
    "presence_penalty",
    "reasoning_effort",
    "repetition_penalty",
    "response_format",
    "seed",
    "stop",
    "temperature",
    "thinking",
    "top_k",
    "top_p",
    "verbosity",
];

#[derive(Deserialize, Hash)]
pub(super) struct ChatRequest {
    pub(super) model: Option<String>,
    messages: Vec<ChatMessage>,
    tools: Option<Vec<Tool>>,
    stream: Option<bool>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Deserialize, Hash)]
struct ChatMessage {
    role: Role,
    #[serde(default)]
    content: Value,
    reasoning_content: Option<String>,
    reasoning_details: Option<Vec<Value>>,
    tool_calls: Option<Vec<ChatCall>>,
    tool_call_id: Option<String>,
}

#[derive(Deserialize, Hash)]
#[serde(rename_all = "lowercase")]
enum Role {
    System,
    Developer,
    User,
    Assistant,
    Tool,
}

#[derive(Deserialize, Hash)]
struct ChatCall {
    id: String,
    function: Invocation,
    extra_content: Option<Value>,
}

#[derive(Deserialize, Hash)]
struct Invocation {
    name: String,
    arguments: String,
}

#[derive(Deserialize, Hash)]
struct Tool {
    function: Function,
}

#[derive(Deserialize, Hash)]
struct Function {
    name: String,
    description: Option<String>,
    parameters: Option<Value>,
    strict: Option<bool>,
}

impl ChatRequest {
    pub(super) fn streams(&self) -> bool {
        self.stream == Some(true)
    }

    pub(super) fn wants_usage(&self) -> bool {
        self.rest.get("stream_options").is_some_and(|options| options["include_usage"] == true)
    }

    pub(super) fn into_turn(
        self,
        actor: Actor,
        session: Option<&str>,
    ) -> Result<TurnRequest, HttpError> {
        let streams = self.streams();
        let Self { messages, tools, mut rest, .. } = self;
        rest.retain(|_, value| !value.is_null());
        if rest.get("n").is_some_and(|choices| choices != 1) {
            return Err(HttpError::invalid("`n` must be 1"));
        } else if rest.contains_key("functions") {
            return Err(HttpError::invalid("`functions` is not supported; use `tools`"));
        }
        let tools = tools.into_iter().flatten().map(Tool::into_definition);
        let tools = tools.collect::<Result<Vec<_>, _>>()?;
        let (instructions, mut history) = split(messages)?;

        let mut request = match session {
            // The next request is another session, so it could not answer a question.
            None => TurnRequest::from_messages(actor, history).unattended(),
            Some(_) if !tools.is_empty() => {
                return Err(HttpError::invalid("a request with `tools` cannot continue a session"));
            }
            Some(id) => {
                history.retain(|message| matches!(message, Message::User { .. }));
                TurnRequest::from_messages(actor, history.pop()).session(id)
            }
        };
        // Some providers ignore this, so the host's tools must not be offered at all.
        let forbids_tools = rest.get("tool_choice").is_some_and(|choice| choice == "none");
        for (name, value) in rest {
            // Forcing a call of Harness's own tools would force one at every step.
            let steers_tools =
                matches!(&*name, "tool_choice" | "parallel_tool_calls") && !tools.is_empty();
            if steers_tools || SAMPLING.contains(&&*name) {
                request = request.sampling(name, value);
            }
        }
        // Many clients send `tools: []` when they have none, and mean what they would by omission.
        if !tools.is_empty() || forbids_tools {
            request = request.caller_tools(tools);
        }
        let request = request.instructions(instructions).attached();
        Ok(if streams { request.append_only() } else { request })
    }
}

/// The system text, and the other messages.
fn split(messages: Vec<ChatMessage>) -> Result<(String, Vec<Message>), HttpError> {
    let (mut instructions, mut history) = (Vec::new(), Vec::new());
    for message in messages {
        let (content, attachments) = content::read(message.content)?;
        match message.role {
            Role::System | Role::Developer | Role::Assistant if !attachments.is_empty() => {
                return Err(HttpError::invalid(
                    "only a user's or a tool's message can have images and files",
                ));
            }
            Role::System | Role::Developer => instructions.push(content),
            Role::User => history.push(Message::user(content).with_attachments(attachments)),
            Role::Tool => {
                let missing = || HttpError::invalid("a tool message needs a `tool_call_id`");
                let result = Message::tool(message.tool_call_id.ok_or_else(missing)?, content);
                history.push(result.with_attachments(attachments));
            }
            Role::Assistant => {
                let mut said = AssistantMessage::default();
                said.content = content;
                said.reasoning = message.reasoning_content.unwrap_or_default();
                said.reasoning_details = message.reasoning_details.unwrap_or_default();
                said.calls = message.tool_calls.into_iter().flatten().map(Into::into).collect();
                history.push(Message::Assistant(said));
            }
        }
    }
    Ok((instructions.join("\n\n"), history))
}

impl From<ChatCall> for ToolCall {
    fn from(sent: ChatCall) -> Self {
        let mut call = Self::new(sent.id, sent.function.name, sent.function.arguments);
        call.extra = sent.extra_content;
        call
    }
}

impl Tool {
    fn into_definition(self) -> Result<ToolDefinition, HttpError> {
        let Function { name, description, parameters, strict } = self.function;
        if !ToolDefinition::is_valid_name(&name) {
            return Err(HttpError::invalid(
                "a tool's name must be 1 to 64 letters, digits, `_` and `-`",
            ));
        }
        let parameters =
            parameters.unwrap_or_else(|| json!({ "type": "object", "properties": {} }));
        let definition = ToolDefinition::new(name, description.unwrap_or_default(), parameters);
        Ok(definition.with_strict(strict == Some(true)))
    }
}
