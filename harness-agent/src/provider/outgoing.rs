//! A request on its way to a protocol, and its settings.

use serde::Serialize;
use serde_json::{Map, Value};

use super::{PartialAnswer, Past};
use crate::model::{Message, ModelRequest, Native};

/// Sampling settings of Chat Completions, which another protocol would refuse under these names.
const CHAT_NAMES: [&str; 21] = [
    "frequency_penalty",
    "logit_bias",
    "logprobs",
    "max_completion_tokens",
    "max_tokens",
    "min_p",
    "n",
    "parallel_tool_calls",
    "presence_penalty",
    "reasoning_effort",
    "repetition_penalty",
    "response_format",
    "seed",
    "stop",
    "stream_options",
    "temperature",
    "thinking",
    "tool_choice",
    "top_k",
    "top_p",
    "verbosity",
];

/// What a [`Protocol`](super::Protocol) writes a request from.
#[derive(Debug)]
pub struct Outgoing<'a> {
    /// What the model is asked.
    pub request: &'a ModelRequest,
    /// The provider's host name.
    pub host: &'a str,
    /// The adapter's body fields.
    pub fields: &'a Map<String, Value>,
    /// The answer so far, which is empty unless it is [paused](PartialAnswer::is_paused).
    pub answer: &'a PartialAnswer,
    pub(super) own_fields: &'a [&'a str],
}

/// The sampling setting `tool_choice`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ToolChoice<'a> {
    /// The model decides.
    Auto,
    /// It may call no tool.
    None,
    /// It must call one.
    Required,
    /// It must call this one.
    Named(&'a str),
}

impl<'a> Outgoing<'a> {
    /// The messages, each with what this adapter has kept of it for this model.
    pub fn history(&self) -> impl Iterator<Item = Past<'a>> + use<'a> {
        let (origin, first_kept) = (&*self.answer.origin, self.first_kept());
        let messages = self.request.messages.iter().enumerate();
        messages.map(move |(at, message)| Past::new(message, origin, at >= first_kept))
    }

    pub(super) fn has_items(&self) -> bool {
        self.request.messages[self.first_kept()..].iter().any(|message| {
            self.native(message).is_some_and(|native| !native.items.is_empty())
                || matches!(&**message, Message::Assistant(said) if said.has_opaque_fields())
        })
    }

    /// The place from which on the provider still takes its items.
    fn first_kept(&self) -> usize {
        let messages = &self.request.messages;
        if self.answer.is_fresh_start {
            return messages.len();
        }
        let is_start = |message: &Message| self.native(message).is_some_and(|it| it.is_fresh_start);
        messages.iter().rposition(|message| is_start(message)).unwrap_or(0)
    }

    fn native<'m>(&self, message: &'m Message) -> Option<&'m Native> {
        let Message::Assistant(said) = message else { return None };
        said.native.as_deref().filter(|native| native.origin == self.answer.origin)
    }

    /// The body fields, and over them the sampling settings. `names` pairs a setting's Chat
    /// Completions name with its [path](Fields::set) in this protocol. Other settings of Chat
    /// Completions are left out, and any other name is taken for the protocol's own.
    pub fn settings(&self, names: &[(&str, &str)]) -> Fields {
        let mut fields = Fields(self.fields.clone());
        for (name, value) in self.request.sampling.iter().filter(|(_, value)| !value.is_null()) {
            match names.iter().find(|(known, _)| known == name) {
                // Only Chat Completions takes one text in place of a list.
                Some(("stop", path)) if value.is_string() => fields.set(path, [value.clone()]),
                Some((_, path)) => fields.set(path, value.clone()),
                None if CHAT_NAMES.contains(&&**name) || self.own_fields.contains(&&**name) => {}
                None => drop(fields.0.insert(name.clone(), value.clone())),
            }
        }
        fields
    }

    /// The sampling setting `tool_choice`. There is none without tools, since providers refuse that.
    pub fn tool_choice(&self) -> Option<ToolChoice<'a>> {
        let has_tools = !self.request.tools.is_empty();
        let choice = self.request.sampling.get("tool_choice").filter(|_| has_tools)?;
        match choice.as_str() {
            Some("auto") => Some(ToolChoice::Auto),
            Some("none") => Some(ToolChoice::None),
            Some("required") => Some(ToolChoice::Required),
            _ => choice["function"]["name"].as_str().map(ToolChoice::Named),
        }
    }

    /// The sampling setting `reasoning_effort`.
    pub fn effort(&self) -> Option<&'a str> {
        self.request.sampling.get("reasoning_effort")?.as_str()
    }

    /// The same in tokens, for a model that takes only a budget.
    pub fn effort_tokens(&self) -> Option<u64> {
        Some(match self.effort()? {
            "none" => 0,
            "minimal" | "low" => 1024,
            "medium" => 8192,
            _ => 24_576,
        })
    }

    /// The schema that the answer must fit: the request's, or else that of `response_format`.
    pub fn output_schema(&self) -> Option<&'a Value> {
        let asked = || self.request.sampling.get("response_format")?["json_schema"].get("schema");
        self.request.output_schema.as_deref().or_else(asked)
    }

    /// Whether `response_format` asks for any JSON object.
    pub fn wants_json(&self) -> bool {
        self.request.sampling.get("response_format").is_some_and(|it| it["type"] == "json_object")
    }
}

/// The fields of a body other than its history and tools. Flatten it into the body.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(transparent)]
pub struct Fields(Map<String, Value>);

impl Fields {
    /// The value at `path`, which is the names of nested fields with dots between them.
    pub fn get(&self, path: &str) -> Option<&Value> {
        let mut names = path.split('.');
        let first = self.0.get(names.next()?)?;
        names.try_fold(first, |value, name| value.get(name))
    }

    /// Sets the value at `path`, and keeps those beside it.
    pub fn set(&mut self, path: &str, value: impl Into<Value>) {
        let mut names = path.split('.');
        let mut place = self.0.entry(names.next().unwrap_or_default()).or_insert(Value::Null);
        for name in names {
            if !place.is_object() {
                *place = Value::Object(Map::new());
            }
            place = &mut place[name];
        }
        *place = value.into();
    }

    /// Sets the value at `path`, unless it has one.
    pub fn set_default(&mut self, path: &str, value: impl Into<Value>) {
        if self.get(path).is_none() {
            self.set(path, value);
        }
    }

    /// Takes a field out of the top.
    pub fn remove(&mut self, name: &str) -> Option<Value> {
        self.0.remove(name)
    }
}
