//! Builds one answer from the events of a stream.
//!
//! The deltas are shown, and the items are kept as they are when done, since the encrypted reasoning
//! in one that has only been added can be partial.

use std::{borrow::Cow, collections::HashMap, mem::take, ops::ControlFlow};

use harness_core::json::weight;
use serde::Deserialize;
use serde_json::{Map, Value, value::RawValue};

use crate::{
    model::FinishReason,
    provider::{DecodeError, Decoder, PartialAnswer, parse_json, unknown_ending},
};

/// Any event.
#[derive(Deserialize)]
struct Event<'a> {
    #[serde(borrow)]
    r#type: Cow<'a, str>,
    output_index: Option<u64>,
    summary_index: Option<u64>,
    #[serde(borrow)]
    item_id: Option<&'a RawValue>,
    /// Text in all the events that are read here, but not in all that there are.
    delta: Option<Value>,
    item: Option<Map<String, Value>>,
    #[serde(borrow)]
    response: Option<Box<Response<'a>>>,
}

#[derive(Deserialize)]
struct Response<'a> {
    status: Option<String>,
    #[serde(borrow)]
    output: Option<Vec<&'a RawValue>>,
    #[serde(borrow)]
    error: Option<&'a RawValue>,
    incomplete_details: Option<Value>,
    usage: Option<Usage>,
}

#[derive(Deserialize)]
struct Usage {
    input_tokens: Option<u64>,
    input_tokens_details: Option<Details>,
    output_tokens: Option<u64>,
    output_tokens_details: Option<Details>,
}

#[derive(Default, Deserialize)]
struct Details {
    cached_tokens: Option<u64>,
    cache_write_tokens: Option<u64>,
    reasoning_tokens: Option<u64>,
}

#[derive(Default)]
pub(super) struct Output {
    /// The items that are done, each with its index.
    done: Vec<(Option<u64>, Value)>,
    /// The position of each call, by its index and by its ids. Some servers give no index, and
    /// others a new id in each event.
    by_index: HashMap<u64, usize>,
    by_id: HashMap<String, usize>,
    text: Paragraphs,
    reasoning: Paragraphs,
}

/// Sets the texts of different items apart, and the parts of a summary.
#[derive(Default)]
struct Paragraphs {
    latest: Option<[Option<u64>; 2]>,
    is_streamed: bool,
}

impl Paragraphs {
    fn next(&mut self, place: [Option<u64>; 2], text: String) -> String {
        let is_new = !text.is_empty() && self.latest.replace(place).is_some_and(|it| it != place);
        if is_new { format!("\n\n{text}") } else { text }
    }

    fn delta(&mut self, place: [Option<u64>; 2], text: String) -> String {
        self.is_streamed = true;
        self.next(place, text)
    }
}

impl Decoder for Output {
    fn event(
        &mut self,
        _: &str,
        data: &str,
        answer: &mut PartialAnswer,
    ) -> Result<ControlFlow<()>, DecodeError> {
        // Gateways end every stream like this, whatever its protocol.
        if data == "[DONE]" {
            return Ok(ControlFlow::Continue(()));
        }
        let event: Event<'_> = parse_json(data)?;
        let (index, item) = (event.output_index, event.item.map(Value::Object));
        let delta = if let Some(Value::String(text)) = event.delta { text } else { String::new() };
        match (event.r#type.trim_start_matches("response."), item, event.response) {
            ("output_text.delta" | "refusal.delta", ..) => {
                answer.add_text(self.text.delta([index, None], delta));
            }
            ("reasoning_summary_text.delta" | "reasoning_text.delta", ..) => {
                answer.add_reasoning(self.reasoning.delta([index, event.summary_index], delta));
            }
            ("function_call_arguments.delta", ..) => {
                let id = event.item_id.map(|id| id.get().trim_matches('"'));
                // The arguments of a call that was never added come again when it is done.
                if let Some(position) = self.find_call(index, id) {
                    answer.add_arguments(position, delta);
                }
            }
            ("output_item.added", Some(item), _) if item["type"] == "function_call" => {
                self.open_call(index, &item, answer);
            }
            ("output_item.done", Some(item), _) => self.add_item(index, item, answer),
            (status @ ("completed" | "incomplete" | "failed"), _, Some(response)) => {
                return self.stop(status, *response, answer).map(ControlFlow::Break);
            }
            ("error", ..) => return Err(DecodeError::Reported(data.to_owned())),
            _ => {}
        }
        Ok(ControlFlow::Continue(()))
    }

    fn whole(&mut self, json: &str, answer: &mut PartialAnswer) -> Result<(), DecodeError> {
        let mut response: Response<'_> = parse_json(json)?;
        let status = response.status.take().filter(|_| response.output.is_some());
        self.stop(
            &status.ok_or_else(|| DecodeError::malformed("it has no output"))?,
            response,
            answer,
        )
    }
}

impl Output {
    fn find_call(&self, index: Option<u64>, id: Option<&str>) -> Option<usize> {
        match index {
            Some(index) => self.by_index.get(&index).copied(),
            None => self.by_id.get(id?).copied(),
        }
    }

    fn open_call(&mut self, index: Option<u64>, item: &Value, answer: &mut PartialAnswer) -> usize {
        let field = |name| item[name].as_str().unwrap_or_default();
        let position = answer.open_call(field("call_id"), field("name"));
        answer.count(field("id").len());
        self.by_index.extend(index.map(|index| (index, position)));
        self.by_id.extend(["id", "call_id"].map(|name| (field(name).to_owned(), position)));
        position
    }

    /// Also shows what came with no deltas.
    fn add_item(&mut self, index: Option<u64>, mut item: Value, answer: &mut PartialAnswer) {
        answer.count(size_of::<Value>() + weight(&item));
        let texts = |list: &str| {
            let parts = item[list].as_array().into_iter().flatten();
            let texts = parts.filter_map(|part| part["text"].as_str().or(part["refusal"].as_str()));
            Vec::from_iter(texts.map(str::to_owned))
        };
        match item["type"].as_str() {
            Some("message") if !self.text.is_streamed => {
                answer.add_text(self.text.next([index, None], texts("content").concat()));
            }
            Some("reasoning") if !self.reasoning.is_streamed => {
                for (text, part) in texts("summary").into_iter().chain(texts("content")).zip(0..) {
                    answer.add_reasoning(self.reasoning.next([index, Some(part)], text));
                }
            }
            Some("function_call") => self.close_call(index, &mut item, answer),
            Some(_) => {}
            None => return,
        }
        self.done.push((index, item));
    }

    /// Leaves in `item` only the fields which the message's call lacks, so that it is the one kind of
    /// item with no `type`.
    fn close_call(&mut self, index: Option<u64>, item: &mut Value, answer: &mut PartialAnswer) {
        let known = self.find_call(index, item["call_id"].as_str());
        let position = known.unwrap_or_else(|| self.open_call(index, item, answer));
        let call = &mut answer.message.calls[position];
        for (name, own) in [("call_id", &mut call.id), ("name", &mut call.name)] {
            item[name].as_str().into_iter().for_each(|whole| whole.clone_into(own));
        }
        if let Some(whole) = item["arguments"].as_str().filter(|whole| !whole.is_empty()) {
            match whole.strip_prefix(&*call.arguments) {
                Some(rest) => answer.add_arguments(position, rest.to_owned()),
                None => whole.clone_into(&mut call.arguments),
            }
        }
        remove(item, &["type", "call_id", "name", "arguments"]);
    }

    fn stop(
        &mut self,
        status: &str,
        response: Response<'_>,
        answer: &mut PartialAnswer,
    ) -> Result<(), DecodeError> {
        if let Some(error) = response.error {
            return Err(DecodeError::Reported(error.get().to_owned()));
        }
        // Some servers say that they have completed a response whose status is another.
        let status = response.status.as_deref().filter(|_| status == "completed").unwrap_or(status);
        let details = response.incomplete_details.unwrap_or_default();
        let reason = match (status, details["reason"].as_str()) {
            ("completed", _) => FinishReason::Stop,
            ("failed" | "cancelled", _) => return Err(DecodeError::gave_up(status)),
            (_, Some("max_output_tokens" | "max_tokens" | "max_messages")) => FinishReason::Length,
            (_, Some("content_filter")) => FinishReason::ContentFilter,
            (_, reason) => unknown_ending(reason.unwrap_or(status)),
        };
        if self.done.is_empty() {
            for (item, index) in response.output.into_iter().flatten().zip(0..) {
                self.add_item(Some(index), Value::Object(parse_json(item.get())?), answer);
            }
        }
        let mut parts = self.done.iter().filter_map(|(_, it)| it["content"].as_array()).flatten();
        let has_refused = !reason.is_cut() && parts.any(|part| part["type"] == "refusal");
        answer.finish_reason = Some(if has_refused { FinishReason::Refusal } else { reason });
        response.usage.into_iter().for_each(|usage| usage.note(answer));
        answer.items = self.returnable(answer);
        Ok(())
    }

    /// The items that the provider will take back, or none if the message's fields can stand for them.
    fn returnable(&mut self, answer: &PartialAnswer) -> Vec<Value> {
        self.done.sort_by_key(|(index, _)| *index);
        let mut items = Vec::from_iter(take(&mut self.done).into_iter().map(|(_, item)| item));
        let is_reasoning = |item: &Value| item["type"] == "reasoning";
        // Reasoning is refused without the item that followed it.
        while items.pop_if(|last| is_reasoning(last)).is_some() {}
        // Nothing is stored, so reasoning is refused without its content, and an id without its reasoning.
        let is_lost = |item: &Value| {
            is_reasoning(item) && item["encrypted_content"].as_str().is_none_or(str::is_empty)
        };
        if items.iter().any(is_lost) {
            items.retain(|item| !is_reasoning(item));
            items.iter_mut().for_each(|item| remove(item, &["id"]));
        }
        let is_plain = |item: &Value| {
            item.get("type").is_none_or(|kind| kind == "message")
                && item["phase"].is_null()
                && item["namespace"].is_null()
        };
        // A cut answer may have text or a call whose item was never done.
        let is_whole = items.iter().filter(|item| item.get("type").is_none()).count()
            == answer.message.calls.len()
            && (answer.message.content.is_empty()
                || items.iter().any(|it| it["type"] == "message"));
        if is_whole && !items.iter().all(is_plain) { items } else { Vec::new() }
    }
}

impl Usage {
    fn note(self, PartialAnswer { usage, .. }: &mut PartialAnswer) {
        let input = self.input_tokens_details.unwrap_or_default();
        usage.input = self.input_tokens.unwrap_or(0);
        usage.cache_read = input.cached_tokens.unwrap_or(0);
        usage.cache_write = input.cache_write_tokens.unwrap_or(0);
        usage.output = self.output_tokens.unwrap_or(0);
        usage.reasoning =
            self.output_tokens_details.and_then(|it| it.reasoning_tokens).unwrap_or(0);
    }
}

fn remove(item: &mut Value, names: &[&str]) {
    if let Some(fields) = item.as_object_mut() {
        fields.retain(|name, _| !names.contains(&&**name));
    }
}
