use std::{collections::HashSet, sync::Arc};

use serde::de::IgnoredAny;
use serde_json::Value;

use crate::{
    model::{Answer, AssistantMessage, Chunk, FinishReason, Native, ToolCall, Usage},
    text::clip,
};

/// An answer that is arriving. What its methods add is also passed on, as chunks.
#[derive(Debug, Default)]
pub struct PartialAnswer {
    /// The message so far. Whoever adds to it directly must also [`count`](Self::count) the bytes.
    pub message: AssistantMessage,
    /// Why the model stopped, once the provider has said.
    pub finish_reason: Option<FinishReason>,
    /// The tokens that the provider has reported.
    pub usage: Usage,
    /// The provider's own items, in order, if the message's fields cannot stand for them. They are
    /// stored, and come back as [`Past::items`](super::Past::items). Count their bytes too.
    pub items: Vec<Value>,
    /// A short text that is stored, and comes back as [`Past::memo`](super::Past::memo).
    pub memo: String,
    /// Whether the provider has stopped for now, and goes on if it is sent the answer so far.
    pub is_paused: bool,
    pub(super) origin: String,
    /// Whether the provider has refused the history's items, so that it is asked without them.
    pub(super) is_fresh_start: bool,
    /// What has been added and not yet passed on.
    pub(super) chunks: Vec<Chunk>,
    /// Roughly, the memory that the answer takes.
    pub(super) bytes: usize,
}

impl PartialAnswer {
    pub(super) fn new(origin: String) -> Self {
        Self { origin, ..Self::default() }
    }

    /// Appends to the text.
    pub fn add_text(&mut self, text: String) {
        if !text.is_empty() {
            self.bytes += text.len();
            self.message.content.push_str(&text);
            self.chunks.push(Chunk::Text(text));
        }
    }

    /// Appends to the reasoning.
    pub fn add_reasoning(&mut self, text: String) {
        if !text.is_empty() {
            self.bytes += text.len();
            self.message.reasoning.push_str(&text);
            self.chunks.push(Chunk::Reasoning(text));
        }
    }

    /// Adds a call with no arguments yet, and gives its position. An id that is still empty at the
    /// end, or that repeats another, is replaced by an invented one.
    pub fn open_call(&mut self, id: &str, name: &str) -> usize {
        self.bytes += size_of::<ToolCall>() + id.len() + name.len();
        self.message.calls.push(ToolCall::new(id, name, ""));
        self.message.calls.len() - 1
    }

    /// Appends to the arguments of the call at `position`, if there is one.
    pub fn add_arguments(&mut self, position: usize, arguments: String) {
        if let Some(call) = self.message.calls.get_mut(position).filter(|_| !arguments.is_empty()) {
            self.bytes += arguments.len();
            call.arguments.push_str(&arguments);
            self.chunks.push(Chunk::Call { index: position, arguments });
        }
    }

    /// Counts towards the limit on an answer's size whatever else the decoder keeps.
    pub fn count(&mut self, bytes: usize) {
        self.bytes = self.bytes.saturating_add(bytes);
    }

    /// Whether any output has come.
    pub fn has_output(&self) -> bool {
        self.bytes > 0
    }

    /// Whether neither output nor a finish reason has come.
    pub(super) fn is_blank(&self) -> bool {
        !self.has_output() && self.finish_reason.is_none()
    }

    pub(super) fn finish(mut self) -> Answer {
        // A gateway may close a broken stream as if it were whole, so the mark of the end alone
        // proves nothing. Arguments do show their own end.
        let is_whole =
            |call: &ToolCall| serde_json::from_str::<IgnoredAny>(&call.arguments).is_ok();
        let reason = self.finish_reason.unwrap_or_else(|| match self.message.calls.last() {
            Some(call) if is_whole(call) => FinishReason::ToolCalls,
            _ => FinishReason::Unknown,
        });
        // In a cut answer, no arguments may mean that they were cut before they began.
        if !reason.is_cut() {
            let bare = self.message.calls.iter_mut().filter(|c| c.arguments.trim().is_empty());
            bare.for_each(|call| call.arguments = "{}".to_owned());
        }
        self.message.make_call_ids_distinct(&HashSet::new());

        let Self { mut message, mut usage, items, memo, origin, is_fresh_start, .. } = self;
        if !items.is_empty() || !memo.is_empty() || is_fresh_start || message.has_opaque_fields() {
            let seal = if items.is_empty() { String::new() } else { message.seal() };
            message.native = Some(Arc::new(Native { origin, items, seal, memo, is_fresh_start }));
        }
        // Some servers count the reasoning again by themselves, and find more than was written.
        usage.reasoning = usage.reasoning.min(usage.output);
        Answer::new(message, reason, usage)
    }
}

/// What an ending that the protocol does not know is read as. The word is logged.
pub fn unknown_ending(word: &str) -> FinishReason {
    let word = clip(word, 64, "…");
    tracing::warn!("the provider ended an answer with the unknown reason {word:?}");
    FinishReason::Unknown
}
