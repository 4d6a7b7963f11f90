//! Builds one answer from the events of a stream, each of which is a partial response.

use std::{
    borrow::Cow,
    mem::take,
    ops::{ControlFlow, Range},
};

use harness_core::json::weight;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json, value::RawValue};

use super::names::from_wire;
use crate::{
    model::{FinishReason, ModelError, ModelErrorKind},
    provider::{DecodeError, Decoder, PartialAnswer, parse_json, unknown_ending},
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Response<'a> {
    #[serde(borrow)]
    candidates: Option<Vec<Candidate<'a>>>,
    prompt_feedback: Option<Value>,
    usage_metadata: Option<Usage>,
    error: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Candidate<'a> {
    index: Option<u64>,
    #[serde(borrow)]
    content: Option<Content<'a>>,
    #[serde(borrow)]
    finish_reason: Option<Cow<'a, str>>,
}

#[derive(Deserialize)]
struct Content<'a> {
    /// Raw, since one of a kind that is not known here is kept whole.
    #[serde(borrow)]
    parts: Option<Vec<&'a RawValue>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Part<'a> {
    text: Option<String>,
    thought: Option<bool>,
    thought_signature: Option<String>,
    #[serde(borrow)]
    function_call: Option<Call<'a>>,
}

#[derive(Deserialize)]
struct Call<'a> {
    id: Option<String>,
    name: Option<String>,
    /// Raw, so that their numbers stay as written.
    #[serde(borrow)]
    args: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Usage {
    prompt_token_count: Option<u64>,
    tool_use_prompt_token_count: Option<u64>,
    cached_content_token_count: Option<u64>,
    candidates_token_count: Option<u64>,
    thoughts_token_count: Option<u64>,
}

#[derive(Default)]
pub(super) struct Parts {
    kept: Vec<Kept>,
    /// Whether any part says more than the message's fields do.
    is_worth_keeping: bool,
}

enum Kept {
    /// Unsigned pieces in a row, by their place in the message's text or its reasoning.
    Text { is_thought: bool, range: Range<usize> },
    /// A signed part is never merged with another.
    Whole(Value),
}

impl Decoder for Parts {
    fn event(
        &mut self,
        _: &str,
        data: &str,
        answer: &mut PartialAnswer,
    ) -> Result<ControlFlow<()>, DecodeError> {
        // Gateways end every stream like this, though the protocol has no mark of the end.
        if data == "[DONE]" {
            return Ok(ControlFlow::Continue(()));
        }
        let response: Response<'_> = parse_json(data)?;
        if response.error.is_some() {
            return Err(DecodeError::Reported(data.to_owned()));
        }
        // As a refused request, so that the turn's input does not block every later turn too.
        if let Some(reason) = response.prompt_feedback.unwrap_or_default()["blockReason"].as_str() {
            let message = format!("the provider's filter refused the request ({reason})");
            return Err(ModelError::new(ModelErrorKind::BadRequest, message).into());
        }
        response.usage_metadata.into_iter().for_each(|usage| usage.note(answer));
        let mut candidates = response.candidates.into_iter().flatten();
        if let Some(candidate) = candidates.find(|it| it.index.unwrap_or(0) == 0) {
            let before = progress(answer);
            let parts = candidate.content.and_then(|content| content.parts);
            parts.into_iter().flatten().try_for_each(|part| self.add(part.get(), answer))?;
            match candidate.finish_reason {
                Some(word) => answer.finish_reason = Some(finish_reason(&word)?),
                // An answer that runs code stops once for each round, and goes on.
                None if progress(answer) != before => answer.finish_reason = None,
                None => {}
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    /// Without `alt=sse`, which a proxy may drop, the events come as one array.
    fn whole(&mut self, json: &str, answer: &mut PartialAnswer) -> Result<(), DecodeError> {
        let events: Vec<&RawValue> =
            if json.starts_with('[') { parse_json(json)? } else { vec![parse_json(json)?] };
        events.iter().try_for_each(|event| self.event("", event.get(), answer).map(drop))?;
        answer.finish_reason.map(drop).ok_or_else(|| DecodeError::malformed("it has no ending"))
    }

    fn end(&mut self, answer: &mut PartialAnswer) -> Result<(), DecodeError> {
        let said = &answer.message;
        let is_empty = said.content.is_empty() && said.calls.is_empty();
        if is_empty && answer.finish_reason == Some(FinishReason::Stop) {
            return Err(DecodeError::gave_up("it is empty"));
        }
        if self.is_worth_keeping {
            let item = |kept| match kept {
                Kept::Text { is_thought: false, range } => json!({ "text": &said.content[range] }),
                Kept::Text { is_thought: true, range } => {
                    json!({ "text": &said.reasoning[range], "thought": true })
                }
                Kept::Whole(item) => item,
            };
            answer.items = take(&mut self.kept).into_iter().map(item).collect();
        }
        Ok(())
    }
}

impl Parts {
    fn add(&mut self, json: &str, answer: &mut PartialAnswer) -> Result<(), DecodeError> {
        // The event that holds it has been checked already.
        let part: Part<'_> = serde_json::from_str(json).map_err(DecodeError::malformed)?;
        let is_thought = part.thought == Some(true);
        let item = match (part.function_call, part.text, part.thought_signature) {
            (Some(Call { id, name, args }), _, signature) => {
                let name = from_wire(name.as_deref().unwrap_or_default());
                let position = answer.open_call(id.as_deref().unwrap_or_default(), name);
                answer.add_arguments(position, args.map_or("{}", RawValue::get).to_owned());
                self.is_worth_keeping |= id.is_some() || signature.is_some();
                // The message's call has the rest.
                json!({ "functionCall": { "id": id }, "thoughtSignature": signature })
            }
            (None, Some(text), None) => {
                self.add_unsigned(is_thought, text, answer);
                return Ok(());
            }
            (None, text, _) => {
                let item = Value::Object(parse_json(json)?);
                // An empty part would be refused.
                if item.as_object().is_some_and(|it| it.keys().all(|name| name == "thought")) {
                    return Ok(());
                }
                show(is_thought, text.unwrap_or_default(), answer);
                self.is_worth_keeping = true;
                item
            }
        };
        answer.count(size_of::<Kept>() + weight(&item));
        self.kept.push(Kept::Whole(item));
        Ok(())
    }

    fn add_unsigned(&mut self, is_thought: bool, text: String, answer: &mut PartialAnswer) {
        let added = show(is_thought, text, answer);
        match self.kept.last_mut() {
            _ if added.is_empty() => {}
            Some(Kept::Text { is_thought: same, range }) if *same == is_thought => {
                range.end = added.end;
            }
            _ => {
                answer.count(size_of::<Kept>());
                self.kept.push(Kept::Text { is_thought, range: added });
            }
        }
    }
}

fn progress(PartialAnswer { message, .. }: &PartialAnswer) -> usize {
    message.content.len() + message.reasoning.len() + message.calls.len()
}

/// Adds to the text or the reasoning, and gives the place there.
fn show(is_thought: bool, text: String, answer: &mut PartialAnswer) -> Range<usize> {
    let start = if is_thought { &answer.message.reasoning } else { &answer.message.content }.len();
    let place = start..start + text.len();
    if is_thought {
        answer.add_reasoning(text)
    } else {
        answer.add_text(text)
    }
    place
}

impl Usage {
    fn note(self, PartialAnswer { usage, .. }: &mut PartialAnswer) {
        // Vertex sends one with no counts in every event but the last.
        let Some(prompt) = self.prompt_token_count else { return };
        usage.input = prompt.saturating_add(self.tool_use_prompt_token_count.unwrap_or(0));
        usage.cache_read = self.cached_content_token_count.unwrap_or(0);
        usage.reasoning = self.thoughts_token_count.unwrap_or(0);
        usage.output = usage.reasoning.saturating_add(self.candidates_token_count.unwrap_or(0));
    }
}

fn finish_reason(word: &str) -> Result<FinishReason, DecodeError> {
    Ok(match word {
        "STOP" => FinishReason::Stop,
        "MAX_TOKENS" | "CONTINUATION" => FinishReason::Length,
        "SAFETY" | "RECITATION" | "BLOCKLIST" | "PROHIBITED_CONTENT" | "SPII" | "LANGUAGE"
        | "MODEL_ARMOR" => FinishReason::ContentFilter,
        _ if word.starts_with("IMAGE_") => FinishReason::ContentFilter,
        "MALFORMED_FUNCTION_CALL" | "UNEXPECTED_TOOL_CALL" | "MALFORMED_RESPONSE" => {
            return Err(DecodeError::gave_up(word));
        }
        "MISSING_THOUGHT_SIGNATURE" | "TOO_MANY_TOOL_CALLS" | "OTHER" => {
            let message = format!("the provider will not give the answer ({word})");
            let error = ModelError::new(ModelErrorKind::Unavailable, message);
            return Err(error.with_retryable(false).into());
        }
        _ => unknown_ending(word),
    })
}
