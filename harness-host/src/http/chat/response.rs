//! A turn's answer in the shapes of Chat Completions.

use std::time::{SystemTime, UNIX_EPOCH};

use harness_agent::{
    Reply,
    model::{FinishReason, ToolCall, Usage},
};
use serde_json::{Value, json};

pub(super) struct Completion {
    head: Value,
    /// Every chunk's text up to its `choices`, written once since there is a chunk for each token.
    chunk_start: String,
}

impl Completion {
    pub(super) fn new(turn_id: &str, model: String) -> Self {
        let created = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        let id = format!("chatcmpl-{turn_id}");
        Self::with_head(json!({ "id": id, "created": created, "model": model }))
    }

    fn with_head(head: Value) -> Self {
        let fields = head.to_string();
        let fields = &fields[1..fields.len() - 1];
        let chunk_start = format!(r#"{{{fields},"object":"chat.completion.chunk","choices":"#);
        Self { head, chunk_start }
    }

    /// The same under the name of the model that answered, which is known only at the end.
    pub(super) fn of(&self, reply: &Reply) -> Self {
        let mut head = self.head.clone();
        if let Some(route) = reply.route.as_ref().filter(|it| head["model"] != it.model()) {
            head["model"] = route.to_string().into();
        }
        Self::with_head(head)
    }

    pub(super) fn whole(&self, reply: &Reply) -> Value {
        let said = &reply.message;
        let mut message = unstreamed_fields(reply);
        let has_calls = message.get("tool_calls").is_some();
        message["role"] = "assistant".into();
        message["content"] =
            json!((!said.content.is_empty() || !has_calls).then_some(&said.content));
        if !said.reasoning.is_empty() {
            message["reasoning_content"] = said.reasoning.as_str().into();
        }
        let mut body = self.head.clone();
        body["object"] = "chat.completion".into();
        body["choices"] =
            json!([{ "index": 0, "message": message, "finish_reason": finish_reason(reply) }]);
        body["usage"] = usage(reply.usage);
        body
    }

    pub(super) fn opening(&self) -> String {
        self.chunk(json!({ "role": "assistant", "content": "" }), "null")
    }

    pub(super) fn delta(&self, field: &str, text: &str) -> String {
        self.chunk(format_args!(r#"{{"{field}":{}}}"#, Value::from(text)), "null")
    }

    /// Calls are sent whole and last, so a client never sees one from a stream that was cut.
    pub(super) fn closing(&self, reply: &Reply, wants_usage: bool) -> Vec<String> {
        let (mut events, mut rest) = (Vec::new(), unstreamed_fields(reply));
        let calls = rest.get_mut("tool_calls").and_then(Value::as_array_mut).into_iter().flatten();
        calls.enumerate().for_each(|(index, call)| call["index"] = index.into());
        if rest != json!({}) {
            events.push(self.chunk(rest, "null"));
        }
        events.push(self.chunk("{}", json!(finish_reason(reply))));
        if wants_usage {
            events.push(format!(r#"{}[],"usage":{}}}"#, self.chunk_start, usage(reply.usage)));
        }
        events.push("[DONE]".to_owned());
        events
    }

    /// Both arguments display as JSON.
    fn chunk(
        &self,
        delta: impl std::fmt::Display,
        finish_reason: impl std::fmt::Display,
    ) -> String {
        let start = &self.chunk_start;
        format!(r#"{start}[{{"index":0,"delta":{delta},"finish_reason":{finish_reason}}}]}}"#)
    }
}

/// OpenAI has no word for an ending that is in doubt, for a refusal, or for a wait. Its clients take
/// `length` for a cut answer, and `stop` for one to show.
fn finish_reason(reply: &Reply) -> FinishReason {
    match reply.finish_reason {
        FinishReason::Unknown => FinishReason::Length,
        FinishReason::Refusal => FinishReason::ContentFilter,
        FinishReason::Waiting => FinishReason::Stop,
        known => known,
    }
}

fn unstreamed_fields(Reply { message, finish_reason, omissions, .. }: &Reply) -> Value {
    let mut fields = json!({});
    // Some clients run whatever calls they get, and take missing arguments for `{}`.
    if !message.calls.is_empty() && !finish_reason.is_cut() {
        fields["tool_calls"] = message.calls.iter().map(tool_call).collect();
    }
    if !message.reasoning_details.is_empty() {
        fields["reasoning_details"] = json!(message.reasoning_details);
    }
    if !omissions.is_empty() {
        fields["omissions"] = json!(omissions);
    }
    fields
}

fn tool_call(call: &ToolCall) -> Value {
    let function = json!({ "name": call.name, "arguments": call.arguments });
    let mut wire = json!({ "id": call.id, "type": "function", "function": function });
    if let Some(extra) = &call.extra {
        wire["extra_content"] = extra.clone();
    }
    wire
}

fn usage(usage: Usage) -> Value {
    json!({
        "prompt_tokens": usage.input,
        "completion_tokens": usage.output,
        "total_tokens": usage.input.saturating_add(usage.output),
        "prompt_tokens_details":
            { "cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write },
        "completion_tokens_details": { "reasoning_tokens": usage.reasoning },
    })
}
