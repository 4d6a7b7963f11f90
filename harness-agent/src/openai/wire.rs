//! A chunk or a whole completion as servers really send it: any field may be missing or null.
//!
//! The larger parts are boxed, since serde moves a value once for each level that it is nested in.

use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, value::RawValue};

use crate::model;

/// The two names of a message's reasoning. An answer's memo is the one that its server used.
pub(super) const REASONING_CONTENT: &str = "reasoning_content";
pub(super) const REASONING: &str = "reasoning";

#[derive(Deserialize)]
pub(super) struct Completion<'a> {
    #[serde(borrow)]
    pub(super) choices: Option<Vec<Option<Choice<'a>>>>,
    pub(super) usage: Option<Box<Usage>>,
    pub(super) x_groq: Option<Box<Groq>>,
    error: Option<IgnoredAny>,
    #[serde(borrow)]
    object: Option<&'a RawValue>,
    message: Option<IgnoredAny>,
    code: Option<IgnoredAny>,
}

impl Completion<'_> {
    /// An error is either under `error`, or is itself the object.
    pub(super) fn is_error(&self) -> bool {
        self.error.is_some()
            || self.object.is_some_and(|object| object.get() == r#""error""#)
            || (self.choices.is_none() && self.message.is_some() && self.code.is_some())
    }
}

#[derive(Deserialize)]
pub(super) struct Choice<'a> {
    pub(super) index: Option<i64>,
    #[serde(borrow)]
    pub(super) delta: Option<Box<Delta<'a>>>,
    #[serde(borrow)]
    pub(super) message: Option<Box<Delta<'a>>>,
    pub(super) finish_reason: Option<String>,
    pub(super) native_finish_reason: Option<String>,
    #[serde(borrow)]
    pub(super) error: Option<&'a RawValue>,
}

#[derive(Deserialize)]
pub(super) struct Delta<'a> {
    /// A string, or an array of parts.
    pub(super) content: Option<Value>,
    pub(super) refusal: Option<String>,
    pub(super) reasoning_content: Option<Value>,
    pub(super) reasoning: Option<Value>,
    pub(super) reasoning_details: Option<Vec<Value>>,
    #[serde(borrow)]
    pub(super) tool_calls: Option<Vec<Option<Fragment<'a>>>>,
}

#[derive(Deserialize)]
pub(super) struct Fragment<'a> {
    pub(super) index: Option<i64>,
    pub(super) id: Option<String>,
    #[serde(borrow)]
    pub(super) function: Option<Function<'a>>,
    pub(super) extra_content: Option<Value>,
}

#[derive(Default, Deserialize)]
pub(super) struct Function<'a> {
    pub(super) name: Option<String>,
    /// A string, or the arguments themselves. Raw, so that their numbers stay as written.
    #[serde(borrow)]
    pub(super) arguments: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
pub(super) struct Groq {
    pub(super) usage: Option<Box<Usage>>,
    /// Why the stream was stopped early.
    pub(super) error: Option<Value>,
}

#[derive(Deserialize)]
pub(super) struct Usage {
    prompt_tokens: Option<u64>,
    prompt_tokens_details: Option<Details>,
    /// DeepSeek's name for those that were cached.
    prompt_cache_hit_tokens: Option<u64>,
    /// Gateways pass this on from Anthropic.
    cache_creation_input_tokens: Option<u64>,
    completion_tokens: Option<u64>,
    completion_tokens_details: Option<Details>,
    total_tokens: Option<u64>,
}

#[derive(Clone, Copy, Default, Deserialize)]
struct Details {
    cached_tokens: Option<u64>,
    cache_write_tokens: Option<u64>,
    reasoning_tokens: Option<u64>,
}

impl Usage {
    /// A side that this does not count stays as an earlier chunk had it.
    pub(super) fn update(&self, usage: &mut model::Usage) {
        if let Some(prompt) = self.prompt_tokens {
            let details = self.prompt_tokens_details.unwrap_or_default();
            let cached = details.cached_tokens.or(self.prompt_cache_hit_tokens).unwrap_or(0);
            // Some gateways leave those that were cached out of the total.
            usage.input = prompt.saturating_add(if cached > prompt { cached } else { 0 });
            usage.cache_read = cached;
            usage.cache_write =
                details.cache_write_tokens.or(self.cache_creation_input_tokens).unwrap_or(0);
        }
        if let Some(completion) = self.completion_tokens {
            let reasoning = self.completion_tokens_details.and_then(|it| it.reasoning_tokens);
            usage.reasoning = reasoning.unwrap_or(0);
            // xAI counts the reasoning beside the completion, which only its total shows.
            let beside = completion.saturating_add(usage.reasoning);
            let is_beside = self.total_tokens == Some(usage.input.saturating_add(beside));
            usage.output = if is_beside { beside } else { completion };
        }
    }
}
