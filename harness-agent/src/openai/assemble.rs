//! Builds one answer from the chunks of a stream. It does no I/O.

use std::collections::{HashMap, HashSet};

use serde::de::IgnoredAny;
use serde_json::{Map, Value};

use super::{
    failure::{self, malformed},
    finish,
    wire::{Choice, Completion, Delta, Fragment},
};
use crate::{
    json,
    model::{Answer, AssistantMessage, Chunk, FinishReason, ModelError, ToolCall, Usage},
    text::clip,
};

pub(super) struct Assembler<'a> {
    overflow_marks: &'a [String],
    message: AssistantMessage,
    /// The position of the latest call at each `index`, and of the latest with each id.
    by_index: HashMap<i64, usize>,
    by_id: HashMap<String, usize>,
    finish_reason: Option<FinishReason>,
    usage: Usage,
    /// What has been added and not yet passed on.
    pub(super) chunks: Vec<Chunk>,
    /// Roughly, the memory that the answer takes.
    pub(super) bytes: usize,
}

impl<'a> Assembler<'a> {
    pub(super) fn new(overflow_marks: &'a [String]) -> Self {
        Self {
            overflow_marks,
            message: AssistantMessage::default(),
            by_index: HashMap::new(),
            by_id: HashMap::new(),
            finish_reason: None,
            usage: Usage::default(),
            chunks: Vec::new(),
            bytes: 0,
        }
    }

    /// Adds one event's data.
    pub(super) fn add_chunk(&mut self, data: &str) -> Result<(), ModelError> {
        self.read(data)?.try_for_each(|choice| self.add_choice(choice))
    }

    /// Adds a completion that was not streamed.
    pub(super) fn add_whole(&mut self, body: &str) -> Result<(), ModelError> {
        let mut choice = self.read(body)?.next().ok_or_else(|| malformed("it has no choices"))?;
        choice.delta.take_if(|_| choice.message.is_some());
        self.add_choice(choice)?;
        if self.is_blank() { Err(malformed("it has no message")) } else { Ok(()) }
    }

    /// Notes the usage, and gives the parts that belong to the first choice.
    fn read<'d>(
        &mut self,
        data: &'d str,
    ) -> Result<impl Iterator<Item = Choice<'d>> + use<'d>, ModelError> {
        let completion = match json::parse_foreign::<Completion<'_>>(data.as_bytes()) {
            Ok(completion) if completion.is_error() => return Err(self.failure(data)),
            Ok(completion) if data.starts_with('{') => completion,
            // Gemini wraps its errors in an array.
            _ if failure::holds_error(data) => return Err(self.failure(data)),
            // Serde would take an array for a struct's fields in order.
            Ok(_) => return Err(malformed("it is not an object")),
            Err(error) => return Err(malformed(error)),
        };
        let groq = completion.x_groq.unwrap_or_default();
        if let Some(why) = groq.error {
            return Err(finish::gave_up(why.as_str().unwrap_or("error")));
        }
        if let Some(usage) = completion.usage.or(groq.usage) {
            self.usage.input = usage.input().unwrap_or(self.usage.input);
            self.usage.output = usage.completion_tokens.unwrap_or(self.usage.output);
        }
        let choices = completion.choices.into_iter().flatten().flatten();
        Ok(choices.filter(|choice| choice.index.unwrap_or(0) == 0))
    }

    pub(super) fn failure(&self, data: &str) -> ModelError {
        failure::classify(None, None, data, self.overflow_marks)
    }

    fn add_choice(&mut self, choice: Choice<'_>) -> Result<(), ModelError> {
        if let Some(error) = choice.error {
            return Err(self.failure(error.get()));
        }
        match (choice.delta, choice.message) {
            (Some(delta), _) => self.add_delta(delta)?,
            (None, Some(mut whole)) if self.bytes == 0 => {
                // Each call of a whole message is complete, whatever its index and id say.
                let calls = whole.tool_calls.iter_mut().flatten().flatten();
                calls.zip(0..).for_each(|(call, index)| call.index = Some(index));
                self.add_delta(whole)?;
            }
            _ => {}
        }
        let Some(word) = choice.finish_reason.filter(|word| !word.is_empty()) else {
            return Ok(());
        };
        // OpenRouter says `tool_calls` of a call that was cut, and only the native word tells. A
        // native word that is unknown here is one that OpenRouter has translated.
        let native = choice.native_finish_reason.as_deref().map(finish::reason).transpose()?;
        let native = native.filter(|it| it.is_cut() && *it != FinishReason::Unknown);
        let reason = native.unwrap_or(finish::reason(&word)?);
        if reason == FinishReason::Unknown {
            let word = clip(&word, 64, "…");
            tracing::warn!("the provider ended an answer with the unknown reason {word:?}");
        }
        self.finish_reason = self.finish_reason.filter(|earlier| earlier.is_cut()).or(Some(reason));
        Ok(())
    }

    fn add_delta(&mut self, delta: Delta<'_>) -> Result<(), ModelError> {
        let mut reasoning =
            [delta.reasoning_content, delta.reasoning].into_iter().flatten().map(text_of);
        self.add_reasoning(reasoning.find(|text| !text.is_empty()).unwrap_or_default());
        match delta.content {
            Some(Value::Array(parts)) => parts.into_iter().for_each(|part| self.add_part(part)),
            content => self.add_text(content.map(text_of).unwrap_or_default()),
        }
        self.add_text(delta.refusal.unwrap_or_default());
        for detail in delta.reasoning_details.into_iter().flatten() {
            self.bytes += json::encode(&detail).len();
            add_detail(&mut self.message.reasoning_details, detail);
        }
        delta.tool_calls.into_iter().flatten().flatten().try_for_each(|f| self.add_fragment(f))
    }

    fn add_part(&mut self, mut part: Value) {
        match part["type"].as_str() {
            Some("text") => self.add_text(text_of(part)),
            Some("thinking") => self.add_reasoning(text_of(part["thinking"].take())),
            _ => {}
        }
    }

    fn add_text(&mut self, text: String) {
        if !text.is_empty() {
            self.bytes += text.len();
            self.message.content.push_str(&text);
            self.chunks.push(Chunk::Text(text));
        }
    }

    fn add_reasoning(&mut self, text: String) {
        if !text.is_empty() {
            self.bytes += text.len();
            self.message.reasoning.push_str(&text);
            self.chunks.push(Chunk::Reasoning(text));
        }
    }

    fn add_fragment(&mut self, fragment: Fragment<'_>) -> Result<(), ModelError> {
        let function = fragment.function.unwrap_or_default();
        let (id, name) = (fragment.id.unwrap_or_default(), function.name.unwrap_or_default());
        let arguments = match function.arguments.map(|raw| raw.get()) {
            Some(text) if text.starts_with('"') => serde_json::from_str(text).map_err(malformed)?,
            value => value.unwrap_or_default().to_owned(),
        };
        // An empty object must not replace a signature.
        let extra = fragment.extra_content.filter(|e| !e.as_object().is_some_and(Map::is_empty));
        if id.is_empty() && name.is_empty() && arguments.is_empty() && extra.is_none() {
            return Ok(());
        }
        self.bytes += id.len() + name.len() + arguments.len();

        let position = self.continued_call(fragment.index, &id, &name).unwrap_or_else(|| {
            self.bytes += size_of::<ToolCall>();
            self.message.calls.push(ToolCall::default());
            self.message.calls.len() - 1
        });
        self.by_index.extend(fragment.index.map(|index| (index, position)));
        let call = &mut self.message.calls[position];
        if call.id.is_empty() && !id.is_empty() {
            self.by_id.insert(id.clone(), position);
            call.id = id;
        }
        if call.name.is_empty() {
            call.name = name;
        }
        if let Some(extra) = extra {
            self.bytes += json::encode(&extra).len();
            call.extra = Some(extra);
        }
        if !arguments.is_empty() {
            call.arguments.push_str(&arguments);
            self.chunks.push(Chunk::Call { index: position, arguments });
        }
        Ok(())
    }

    /// The call that a fragment continues, or `None` if it opens one.
    fn continued_call(&self, index: Option<i64>, id: &str, name: &str) -> Option<usize> {
        let calls = &self.message.calls;
        let agrees = |at: &usize| id.is_empty() || calls[*at].id.is_empty() || calls[*at].id == id;
        // A name opens a call, unless the latest is still waiting for its own.
        let is_same_call =
            |at: &usize| (name.is_empty() || calls[*at].name.is_empty()) && agrees(at);
        match index {
            Some(index) => self.by_index.get(&index).copied().filter(agrees),
            None => self.by_id.get(id).copied().or(calls.len().checked_sub(1).filter(is_same_call)),
        }
    }

    /// Whether neither output nor a finish reason has come.
    pub(super) fn is_blank(&self) -> bool {
        self.bytes == 0 && !self.has_finish_reason()
    }

    pub(super) fn has_finish_reason(&self) -> bool {
        self.finish_reason.is_some()
    }

    pub(super) fn into_answer(mut self) -> Answer {
        // A gateway may close a broken stream as if it were whole, so `[DONE]` alone proves
        // nothing. Arguments do show their own end.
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
        Answer::new(self.message, reason, self.usage)
    }
}

/// A record's text comes in pieces, and its signature, which covers all of them, comes last.
fn add_detail(details: &mut Vec<Value>, mut piece: Value) {
    let is_unset = |value: &Value| value.is_null() || value == "";
    let field = match piece["type"].as_str() {
        Some("reasoning.text") => "text",
        Some("reasoning.summary") => "summary",
        _ => return details.push(piece),
    };
    let is_open = |it: &&mut Value| {
        let agrees =
            |name| is_unset(&it[name]) || is_unset(&piece[name]) || it[name] == piece[name];
        it["type"] == piece["type"] && agrees("id") && agrees("index") && is_unset(&it["signature"])
    };
    let Some(record) = details.last_mut().filter(is_open) else { return details.push(piece) };
    for (name, value) in piece.as_object_mut().into_iter().flatten() {
        match (&mut record[name], value.take()) {
            (Value::String(text), Value::String(more)) if name == field => text.push_str(&more),
            (known, value) if is_unset(known) => *known = value,
            _ => {}
        }
    }
}

/// The text of a string, of a `text` part, or of an array of those.
fn text_of(value: Value) -> String {
    match value {
        Value::String(text) => text,
        Value::Array(parts) => parts.into_iter().map(text_of).collect(),
        Value::Object(mut part) => part.remove("text").map(text_of).unwrap_or_default(),
        _ => String::new(),
    }
}
