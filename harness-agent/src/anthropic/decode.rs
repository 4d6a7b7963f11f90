//! Builds one answer from the events of a stream.

use std::{borrow::Cow, collections::HashMap, mem::take, ops::ControlFlow};

use harness_core::json::weight;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::history::is_thinking;
use crate::{
    model::FinishReason,
    provider::{DecodeError, Decoder, PartialAnswer, parse_json, unknown_ending},
};

/// Any event.
#[derive(Deserialize)]
struct Event<'a> {
    #[serde(borrow)]
    r#type: Cow<'a, str>,
    #[serde(default)]
    index: u64,
    #[serde(borrow)]
    delta: Option<Box<Delta<'a>>>,
    content_block: Option<Map<String, Value>>,
    message: Option<Box<Reply>>,
    usage: Option<Box<Usage>>,
}

#[derive(Default, Deserialize)]
struct Delta<'a> {
    text: Option<String>,
    thinking: Option<String>,
    partial_json: Option<String>,
    #[serde(borrow)]
    signature: Option<Cow<'a, str>>,
    citation: Option<Value>,
    stop_reason: Option<String>,
}

#[derive(Deserialize)]
struct Reply {
    content: Option<Vec<Map<String, Value>>>,
    stop_reason: Option<String>,
    usage: Option<Usage>,
}

#[derive(Deserialize)]
struct Usage {
    input_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    output_tokens_details: Option<OutputTokens>,
}

#[derive(Deserialize)]
struct OutputTokens {
    thinking_tokens: Option<u64>,
}

#[derive(Default)]
pub(super) struct Blocks {
    /// The hash of the request, to which the answer's thinking is bound.
    prefix: String,
    blocks: Vec<Block>,
    by_index: HashMap<u64, usize>,
    stop_reason: Option<String>,
    uncached_tokens: u64,
}

struct Block {
    /// As it began, with the signature and the citations that have come since.
    fields: Value,
    /// Its text, its thinking, or the input of a tool that the provider runs itself.
    text: String,
    /// Its position among the calls, if it is one.
    call: Option<usize>,
}

impl Decoder for Blocks {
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
        match &*event.r#type {
            "content_block_delta" => {
                self.extend(event.index, *event.delta.unwrap_or_default(), answer)?;
            }
            "content_block_start" => {
                self.open(event.index, event.content_block.unwrap_or_default(), answer);
            }
            "message_start" => event.message.into_iter().for_each(|it| self.begin(*it, answer)),
            "message_delta" => {
                let reason = event.delta.and_then(|delta| delta.stop_reason);
                self.stop_reason = reason.or(self.stop_reason.take());
                event.usage.into_iter().for_each(|usage| self.note_usage(&usage, answer));
            }
            "message_stop" => return self.stop(answer).map(ControlFlow::Break),
            "error" => return Err(DecodeError::Reported(data.to_owned())),
            _ => {}
        }
        Ok(ControlFlow::Continue(()))
    }

    fn whole(&mut self, json: &str, answer: &mut PartialAnswer) -> Result<(), DecodeError> {
        let reply: Reply = parse_json(json)?;
        if reply.content.is_none() {
            return Err(DecodeError::malformed("it has no content"));
        }
        self.begin(reply, answer);
        self.stop(answer)
    }
}

impl Blocks {
    pub(super) fn after(prefix: String) -> Self {
        Self { prefix, ..Self::default() }
    }

    fn begin(&mut self, reply: Reply, answer: &mut PartialAnswer) {
        for (block, index) in reply.content.into_iter().flatten().zip(0..) {
            self.open(index, block, answer);
        }
        self.stop_reason = reply.stop_reason;
        reply.usage.into_iter().for_each(|usage| self.note_usage(&usage, answer));
    }

    fn open(&mut self, index: u64, fields: Map<String, Value>, answer: &mut PartialAnswer) {
        let mut block = Block { fields: fields.into(), text: String::new(), call: None };
        answer.count(size_of::<Block>() + weight(&block.fields));
        let field = |name| block.fields[name].as_str().unwrap_or_default();
        match field("type") {
            "text" => {
                block.text = field("text").to_owned();
                answer.add_text(block.text.clone());
            }
            "thinking" => {
                block.text = field("thinking").to_owned();
                answer.add_reasoning(block.text.clone());
            }
            "tool_use" => block.call = Some(answer.open_call(field("id"), field("name"))),
            _ => {}
        }
        self.by_index.insert(index, self.blocks.len());
        self.blocks.push(block);
    }

    fn extend(
        &mut self,
        index: u64,
        delta: Delta<'_>,
        answer: &mut PartialAnswer,
    ) -> Result<(), DecodeError> {
        let unopened = || DecodeError::malformed("it continues a block that it has not begun");
        let block = &mut self.blocks[*self.by_index.get(&index).ok_or_else(unopened)?];
        if let Some(text) = delta.text {
            block.text.push_str(&text);
            answer.add_text(text);
        } else if let Some(thinking) = delta.thinking {
            block.text.push_str(&thinking);
            answer.add_reasoning(thinking);
        } else if let Some(json) = delta.partial_json {
            match block.call {
                Some(position) => answer.add_arguments(position, json),
                None => {
                    answer.count(json.len());
                    block.text.push_str(&json);
                }
            }
        } else if let Some(more) = delta.signature {
            answer.count(more.len());
            match &mut block.fields["signature"] {
                Value::String(signature) => signature.push_str(&more),
                unset => *unset = more.into(),
            }
        } else if let Some(citation) = delta.citation {
            answer.count(size_of::<Value>() + weight(&citation));
            match &mut block.fields["citations"] {
                Value::Array(citations) => citations.push(citation),
                unset => *unset = [citation].into(),
            }
        }
        Ok(())
    }

    /// The counts are cumulative, so each replaces the one before it.
    fn note_usage(&mut self, told: &Usage, PartialAnswer { usage, .. }: &mut PartialAnswer) {
        self.uncached_tokens = told.input_tokens.unwrap_or(self.uncached_tokens);
        usage.cache_read = told.cache_read_input_tokens.unwrap_or(usage.cache_read);
        usage.cache_write = told.cache_creation_input_tokens.unwrap_or(usage.cache_write);
        let cached = usage.cache_read.saturating_add(usage.cache_write);
        usage.input = self.uncached_tokens.saturating_add(cached);
        usage.output = told.output_tokens.unwrap_or(usage.output);
        let thinking = told.output_tokens_details.as_ref().and_then(|it| it.thinking_tokens);
        usage.reasoning = thinking.unwrap_or(usage.reasoning);
    }

    fn stop(&mut self, answer: &mut PartialAnswer) -> Result<(), DecodeError> {
        let word = self.stop_reason.as_deref();
        answer.finish_reason = word.map(finish_reason).transpose()?;
        answer.is_paused = word == Some("pause_turn") && answer.message.calls.is_empty();
        let items = take(&mut self.blocks).into_iter().filter_map(|block| block.close(answer));
        let mut items = Vec::from_iter(items);
        let is_plain = |item: &Value| item.get("type").is_none_or(|kind| kind == "text");
        if answer.is_paused || !answer.items.is_empty() || !items.iter().all(is_plain) {
            answer.items.append(&mut items);
        }
        if answer.items.iter().any(is_thinking) {
            answer.memo = take(&mut self.prefix);
        }
        Ok(())
    }
}

impl Block {
    /// The item to keep, unless the provider would refuse it. That of a call has only the fields
    /// which the message's call lacks, and so is the one kind with no `type`.
    fn close(self, answer: &mut PartialAnswer) -> Option<Value> {
        let Self { mut fields, text, call } = self;
        if let Some(position) = call {
            // A server that does not stream a call has its whole input at the start.
            let input = fields["input"].take();
            let has_input = input.as_object().is_some_and(|input| !input.is_empty());
            if has_input && answer.message.calls[position].arguments.is_empty() {
                answer.add_arguments(position, input.to_string());
            }
            let is_in_call = |name: &str| matches!(name, "type" | "id" | "name" | "input");
            fields.as_object_mut()?.retain(|name, _| !is_in_call(name));
            return Some(fields);
        }
        match fields["type"].as_str()? {
            "text" if text.trim().is_empty() => return None,
            "text" => fields["text"] = text.into(),
            // The stream was cut before its signature, or the server gives none.
            "thinking" if fields["signature"].as_str().is_none_or(str::is_empty) => return None,
            "thinking" => fields["thinking"] = text.into(),
            _ if text.is_empty() => {}
            _ => fields["input"] = parse_json(&text).ok()?,
        }
        Some(fields)
    }
}

fn finish_reason(word: &str) -> Result<FinishReason, DecodeError> {
    Ok(match word {
        "end_turn" | "stop_sequence" | "pause_turn" => FinishReason::Stop,
        "tool_use" => FinishReason::ToolCalls,
        "max_tokens" | "model_context_window_exceeded" => FinishReason::Length,
        "refusal" => FinishReason::Refusal,
        "schema_enforcement_failed" => return Err(DecodeError::gave_up(word)),
        _ => unknown_ending(word),
    })
}
