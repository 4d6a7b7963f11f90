use std::{collections::HashSet, ops::AddAssign, sync::Arc};

use harness_core::json::weight;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Attachment, Native};

/// One message of a model's history.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "role", rename_all = "lowercase", rename_all_fields = "camelCase")]
#[non_exhaustive]
pub enum Message {
    /// What the user said.
    #[non_exhaustive]
    User {
        /// The text.
        content: String,
        /// Its images and PDFs.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        attachments: Vec<Attachment>,
    },
    /// What the model said.
    Assistant(AssistantMessage),
    /// The result of one call.
    #[non_exhaustive]
    Tool {
        /// The [`ToolCall::id`] that this answers.
        call_id: String,
        /// For a capability, its envelope as JSON text.
        content: String,
        /// Its images and PDFs.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        attachments: Vec<Attachment>,
    },
}

impl Message {
    /// A user's message.
    pub fn user(content: impl Into<String>) -> Self {
        Self::User { content: content.into(), attachments: Vec::new() }
    }

    /// A model's message of text alone.
    pub fn assistant(content: impl Into<String>) -> Self {
        Self::Assistant(AssistantMessage { content: content.into(), ..Default::default() })
    }

    /// The result of a call.
    pub fn tool(call_id: impl Into<String>, content: impl Into<String>) -> Self {
        Self::Tool { call_id: call_id.into(), content: content.into(), attachments: Vec::new() }
    }

    /// Sets the images and PDFs of a user's message or a result. A model's message has none.
    #[must_use]
    pub fn with_attachments(mut self, all: impl IntoIterator<Item = Attachment>) -> Self {
        if let Self::User { attachments, .. } | Self::Tool { attachments, .. } = &mut self {
            *attachments = all.into_iter().collect();
        }
        self
    }

    /// Its images and PDFs, in order.
    pub fn attachments(&self) -> &[Attachment] {
        match self {
            Self::User { attachments, .. } | Self::Tool { attachments, .. } => attachments,
            Self::Assistant(_) => &[],
        }
    }

    /// The text, whoever it is from.
    pub fn content(&self) -> &str {
        match self {
            Self::User { content, .. } | Self::Tool { content, .. } => content,
            Self::Assistant(message) => &message.content,
        }
    }

    /// The calls that it makes.
    pub fn calls(&self) -> &[ToolCall] {
        match self {
            Self::Assistant(message) => &message.calls,
            _ => &[],
        }
    }

    /// About the memory that it takes.
    pub(crate) fn weight(&self) -> usize {
        let rest = match self {
            Self::User { .. } => 0,
            Self::Tool { call_id, .. } => call_id.len(),
            Self::Assistant(said) => {
                let details = said.reasoning_details.iter();
                let details = details.map(|it| size_of::<Value>() + weight(it));
                let calls = said.calls.iter().map(ToolCall::weight);
                let native = said.native.as_deref().map(Native::weight);
                said.reasoning.len() + details.chain(calls).chain(native).sum::<usize>()
            }
        };
        size_of::<Self>() + self.content().len() + rest
    }

    /// The rule that every provider holds a history to: each call has exactly one result, and the
    /// results come straight after the message that made the calls.
    pub(crate) fn check_history(messages: &[Arc<Self>]) -> Result<(), String> {
        let mut unanswered = HashSet::new();
        for message in messages {
            match &**message {
                Self::Tool { call_id, .. } if unanswered.remove(call_id) => {}
                Self::Tool { call_id, .. } => {
                    return Err(format!("the tool message for `{call_id}` answers no open call"));
                }
                _ if !unanswered.is_empty() => break,
                _ => unanswered.extend(message.calls().iter().map(|call| &call.id)),
            }
        }
        let missing = unanswered.into_iter().min();
        missing.map_or(Ok(()), |id| Err(format!("the call `{id}` has no tool message after it")))
    }
}

/// What a model said.
///
/// One that an adapter gave may also hold its provider's signed items. They go back only to the
/// model that wrote them, and only while the text, the reasoning and the calls are unchanged.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct AssistantMessage {
    /// The text.
    pub content: String,
    /// The reasoning that came with it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reasoning: String,
    /// The calls, in the model's order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<ToolCall>,
    /// Opaque reasoning records that the provider wants back unchanged.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reasoning_details: Vec<Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) native: Option<Arc<Native>>,
}

impl AssistantMessage {
    /// Invents an id for each call whose own is empty, `taken`, or held by an earlier call.
    pub(crate) fn make_call_ids_distinct(&mut self, taken: &HashSet<String>) {
        let mut seen = HashSet::new();
        for call in &mut self.calls {
            while call.id.is_empty() || taken.contains(&call.id) || !seen.insert(call.id.clone()) {
                call.id = ToolCall::invent_id();
            }
        }
    }
}

/// A model's request to run a tool.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolCall {
    /// Pairs the call with its result. The turn replaces one that is empty or used before.
    pub id: String,
    /// The tool's name.
    pub name: String,
    /// The arguments exactly as written, which need not be JSON.
    pub arguments: String,
    /// Opaque data that the provider wants back unchanged, such as a thought signature.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub extra: Option<Value>,
}

impl ToolCall {
    /// Nine letters or digits is the one form that every provider accepts.
    pub(crate) fn invent_id() -> String {
        std::iter::repeat_with(fastrand::alphanumeric).take(9).collect()
    }

    fn weight(&self) -> usize {
        let Self { id, name, arguments, extra } = self;
        size_of::<Self>()
            + id.len()
            + name.len()
            + arguments.len()
            + extra.as_ref().map_or(0, weight)
    }

    /// A call with no opaque data.
    pub fn new(
        id: impl Into<String>,
        name: impl Into<String>,
        arguments: impl Into<String>,
    ) -> Self {
        Self { id: id.into(), name: name.into(), arguments: arguments.into(), extra: None }
    }
}

/// The whole of one model response.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Answer {
    /// What the model said.
    pub message: AssistantMessage,
    /// Why it stopped.
    pub finish_reason: FinishReason,
    /// Zero if the provider did not say.
    pub usage: Usage,
}

impl Answer {
    /// [`Stop`](FinishReason::Stop) and [`ToolCalls`](FinishReason::ToolCalls) are corrected to
    /// fit whether the message has calls.
    pub fn new(message: AssistantMessage, finish_reason: FinishReason, usage: Usage) -> Self {
        let finish_reason = match finish_reason {
            reason if reason.is_cut() => reason,
            _ if message.calls.is_empty() => FinishReason::Stop,
            _ => FinishReason::ToolCalls,
        };
        Self { message, finish_reason, usage }
    }
}

/// Why a model stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FinishReason {
    /// It had finished.
    Stop,
    /// It wants tools run.
    ToolCalls,
    /// It reached its output limit.
    Length,
    /// The provider's filter stopped it.
    ContentFilter,
    /// It declined to answer. The text may say why, and the turn drops the calls.
    Refusal,
    /// The provider gave no reason, or one that is not known to be good. The text may be cut,
    /// and the turn drops the calls.
    Unknown,
    /// Its turn was cancelled or failed while the text was arriving. No model gives this.
    Stopped,
    /// The turn has ended with a call open, and its job goes on in another. No model gives this.
    Waiting,
}

impl FinishReason {
    /// Whether the model was, or may have been, stopped before it had finished.
    pub fn is_cut(self) -> bool {
        self.warning().is_some()
    }

    /// What to tell the reader of an answer that [is cut](Self::is_cut).
    pub fn warning(self) -> Option<&'static str> {
        match self {
            Self::Stop | Self::ToolCalls | Self::Waiting => None,
            Self::Stopped => Some("The answer was stopped before its end."),
            Self::Length => Some("The answer was cut off at the model's output limit."),
            Self::ContentFilter => Some("The answer was cut off by the provider's filter."),
            Self::Refusal => Some("The model refused to answer."),
            Self::Unknown => Some("The answer may be cut: the provider did not say it was whole."),
        }
    }
}

/// Token counts. Its JSON leaves out a part of `input` or `output` that is zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Usage {
    /// All tokens read, with those of the cache.
    pub input: u64,
    /// All tokens written, with the reasoning.
    pub output: u64,
    /// The part of `input` that came from the provider's cache.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub cache_read: u64,
    /// The part of `input` that was written to the provider's cache.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub cache_write: u64,
    /// The part of `output` that was reasoning.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub reasoning: u64,
}

fn is_zero(tokens: &u64) -> bool {
    *tokens == 0
}

impl Usage {
    /// Tokens read and written, with no cache and no reasoning.
    pub fn new(input: u64, output: u64) -> Self {
        Self { input, output, ..Self::default() }
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input = self.input.saturating_add(other.input);
        self.output = self.output.saturating_add(other.output);
        self.cache_read = self.cache_read.saturating_add(other.cache_read);
        self.cache_write = self.cache_write.saturating_add(other.cache_write);
        self.reasoning = self.reasoning.saturating_add(other.reasoning);
    }
}
