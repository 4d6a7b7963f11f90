//! Builds one answer from the chunks of a stream.

use std::{collections::HashMap, ops::ControlFlow};

use serde_json::{Map, Value};

use super::{
    finish,
    wire::{Choice, Completion, Delta, Fragment, REASONING, REASONING_CONTENT},
};
use crate::{
    json,
    model::{FinishReason, ToolCall},
    provider::{DecodeError, Decoder, PartialAnswer, parse_json, unknown_ending},
};

#[derive(Default)]
pub(super) struct Assembler {
    /// The position of the latest call at each `index`, and of the latest with each id.
    by_index: HashMap<i64, usize>,
    by_id: HashMap<String, usize>,
    has_refused: bool,
}

impl Decoder for Assembler {
    fn event(
        &mut self,
        _: &str,
        data: &str,
        answer: &mut PartialAnswer,
    ) -> Result<ControlFlow<()>, DecodeError> {
        match data {
            "[DONE]" => return Ok(ControlFlow::Break(())),
            _ if data == "null" || data.starts_with(':') => {}
            _ => read(data, answer)?.try_for_each(|choice| self.add_choice(choice, answer))?,
        }
        Ok(ControlFlow::Continue(()))
    }

    fn whole(&mut self, json: &str, answer: &mut PartialAnswer) -> Result<(), DecodeError> {
        let choice = read(json, answer)?.next();
        let mut choice = choice.ok_or_else(|| DecodeError::malformed("it has no choices"))?;
        choice.delta.take_if(|_| choice.message.is_some());
        self.add_choice(choice, answer)?;
        let has_message = answer.has_output() || answer.finish_reason.is_some();
        has_message.then_some(()).ok_or_else(|| DecodeError::malformed("it has no message"))
    }
}

/// Notes the usage, and gives the parts that belong to the first choice.
fn read<'d>(
    data: &'d str,
    answer: &mut PartialAnswer,
) -> Result<impl Iterator<Item = Choice<'d>> + use<'d>, DecodeError> {
    let completion = parse_json::<Completion<'_>>(data)?;
    if completion.is_error() {
        return Err(DecodeError::Reported(data.to_owned()));
    } else if !data.starts_with('{') {
        // Serde would take an array for a struct's fields in order.
        return Err(DecodeError::malformed("it is not an object"));
    }
    let groq = completion.x_groq.map(|groq| *groq).unwrap_or_default();
    if let Some(why) = groq.error {
        return Err(DecodeError::gave_up(why.as_str().unwrap_or("error")));
    }
    if let Some(usage) = completion.usage.or(groq.usage) {
        usage.update(&mut answer.usage);
    }
    let choices = completion.choices.into_iter().flatten().flatten();
    Ok(choices.filter(|choice| choice.index.unwrap_or(0) == 0))
}

impl Assembler {
    fn add_choice(
        &mut self,
        choice: Choice<'_>,
        answer: &mut PartialAnswer,
    ) -> Result<(), DecodeError> {
        if let Some(error) = choice.error {
            return Err(DecodeError::Reported(error.get().to_owned()));
        }
        match (choice.delta, choice.message) {
            (Some(delta), _) => self.add_delta(*delta, answer)?,
            (None, Some(mut whole)) if !answer.has_output() => {
                // Each call of a whole message is complete, whatever its index and id say.
                let calls = whole.tool_calls.iter_mut().flatten().flatten();
                calls.zip(0..).for_each(|(call, index)| call.index = Some(index));
                self.add_delta(*whole, answer)?;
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
        let reason = match native.unwrap_or(finish::reason(&word)?) {
            FinishReason::Unknown => unknown_ending(&word),
            FinishReason::Stop if self.has_refused => FinishReason::Refusal,
            known => known,
        };
        answer.finish_reason = answer.finish_reason.filter(|it| it.is_cut()).or(Some(reason));
        Ok(())
    }

    fn add_delta(
        &mut self,
        delta: Delta<'_>,
        answer: &mut PartialAnswer,
    ) -> Result<(), DecodeError> {
        let named = [(REASONING_CONTENT, delta.reasoning_content), (REASONING, delta.reasoning)];
        let mut named = named.into_iter().filter_map(|(name, it)| Some((name, text_of(it?))));
        if let Some((name, reasoning)) = named.find(|(_, text)| !text.is_empty()) {
            name.clone_into(&mut answer.memo);
            answer.add_reasoning(reasoning);
        }
        match delta.content {
            Some(Value::Array(parts)) => parts.into_iter().for_each(|part| add_part(part, answer)),
            content => answer.add_text(content.map(text_of).unwrap_or_default()),
        }
        let refusal = delta.refusal.unwrap_or_default();
        self.has_refused |= !refusal.is_empty();
        answer.add_text(refusal);
        for detail in delta.reasoning_details.into_iter().flatten() {
            answer.count(json::encode(&detail).len());
            add_detail(&mut answer.message.reasoning_details, detail);
        }
        let mut fragments = delta.tool_calls.into_iter().flatten().flatten();
        fragments.try_for_each(|fragment| self.add_fragment(fragment, answer))
    }

    fn add_fragment(
        &mut self,
        fragment: Fragment<'_>,
        answer: &mut PartialAnswer,
    ) -> Result<(), DecodeError> {
        let function = fragment.function.unwrap_or_default();
        let (id, name) = (fragment.id.unwrap_or_default(), function.name.unwrap_or_default());
        let arguments = match function.arguments.map(|raw| raw.get()) {
            Some(text) if text.starts_with('"') => parse_json(text)?,
            value => value.unwrap_or_default().to_owned(),
        };
        // An empty object must not replace a signature.
        let extra = fragment.extra_content.filter(|e| !e.as_object().is_some_and(Map::is_empty));
        if id.is_empty() && name.is_empty() && arguments.is_empty() && extra.is_none() {
            return Ok(());
        }

        let position = self.continued_call(&answer.message.calls, fragment.index, &id, &name);
        // Its id and name may each come in any fragment.
        let position = position.unwrap_or_else(|| answer.open_call("", ""));
        self.by_index.extend(fragment.index.map(|index| (index, position)));
        let call = &mut answer.message.calls[position];
        // What a server merely repeats is no output, or it would put off the timeout for ever.
        let mut added = 0;
        if call.id.is_empty() && !id.is_empty() {
            added += id.len();
            self.by_id.insert(id.clone(), position);
            call.id = id;
        }
        if call.name.is_empty() {
            added += name.len();
            call.name = name;
        }
        if extra.is_some() && extra != call.extra {
            added += json::encoded_len(&extra);
            call.extra = extra;
        }
        answer.count(added);
        answer.add_arguments(position, arguments);
        Ok(())
    }

    /// The call that a fragment continues, or `None` if it opens one.
    fn continued_call(
        &self,
        calls: &[ToolCall],
        index: Option<i64>,
        id: &str,
        name: &str,
    ) -> Option<usize> {
        let agrees = |at: &usize| id.is_empty() || calls[*at].id.is_empty() || calls[*at].id == id;
        // A name opens a call, unless the latest is still waiting for its own.
        let is_same_call =
            |at: &usize| (name.is_empty() || calls[*at].name.is_empty()) && agrees(at);
        match index {
            Some(index) => self.by_index.get(&index).copied().filter(agrees),
            None => self.by_id.get(id).copied().or(calls.len().checked_sub(1).filter(is_same_call)),
        }
    }
}

fn add_part(mut part: Value, answer: &mut PartialAnswer) {
    match part["type"].as_str() {
        Some("text") => answer.add_text(text_of(part)),
        Some("thinking") => answer.add_reasoning(text_of(part["thinking"].take())),
        _ => {}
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
