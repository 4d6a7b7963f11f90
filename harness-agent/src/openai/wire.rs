//! A chunk or a whole completion as servers really send it: any field may be missing or null.
//!
//! The larger parts are boxed, since serde moves a value once for each level that it is nested in.

use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, value::RawValue};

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
    prompt_tokens_details: Option<PromptTokens>,
    pub(super) completion_tokens: Option<u64>,
}

#[derive(Deserialize)]
struct PromptTokens {
    cached_tokens: Option<u64>,
}

impl Usage {
    /// With those that were cached, which some gateways leave out of the total.
    pub(super) fn input(&self) -> Option<u64> {
        let total = self.prompt_tokens?;
        let cached = self.prompt_tokens_details.as_ref().and_then(|it| it.cached_tokens);
        Some(total.saturating_add(cached.filter(|cached| *cached > total).unwrap_or(0)))
    }
}
