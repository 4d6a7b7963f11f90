//! What a model is sent and what it sends back. Implement [`Model`] to add a provider.

mod attachment;
mod error;
mod message;
mod native;
mod route;

use std::sync::{Arc, OnceLock};

use futures::{future::BoxFuture, stream::BoxStream};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub use self::{
    attachment::{Attachment, InvalidAttachment},
    error::{ModelError, ModelErrorKind},
    message::{Answer, AssistantMessage, FinishReason, Message, ToolCall, Usage},
    route::{ModelRoute, RouteId},
};
pub(crate) use self::{native::Native, route::ROUTES};
use crate::json;

/// An adapter for one provider.
///
/// ```
/// use futures::{StreamExt, stream};
/// use harness_agent::model::*;
///
/// struct Agreeable;
///
/// impl Model for Agreeable {
///     fn stream(&self, _: &ModelRequest) -> ModelStream {
///         let mut message = AssistantMessage::default();
///         message.content = "Yes.".to_owned();
///         let answer = Answer::new(message, FinishReason::Stop, Usage::default());
///         stream::iter([Ok(ModelEvent::Answer(answer))]).boxed()
///     }
/// }
///
/// # use harness_agent::testing::TestAgent;
/// # #[tokio::main] async fn main() -> Result<(), harness_core::BoxError> {
/// let route = ModelRoute::new("local", "agreeable", Agreeable);
/// let request = TestAgent::request("Is it so?").route(route.id().clone());
/// let agent = TestAgent::builder().plugin(route).start().await?;
/// assert_eq!(agent.ask(request).await?.message.content, "Yes.");
/// # Ok(()) }
/// ```
pub trait Model: Send + Sync + 'static {
    /// Makes one attempt, with no retries. The stream yields any number of chunks, then exactly
    /// one answer or error, and ends. Dropping it must abort the request.
    fn stream(&self, request: &ModelRequest) -> ModelStream;

    /// How many tokens `model` can read, if its server tells. For a route that states no window,
    /// this is called before each step of a conversation that has grown, so remember the answer.
    fn context_window(&self, model: &str) -> BoxFuture<'static, Option<u64>> {
        let _ = model;
        Box::pin(std::future::ready(None))
    }

    /// Whether the provider's own mode can hold `request`, with its tools, to `schema`.
    fn takes_output_schema(&self, request: &ModelRequest, schema: &Value) -> bool {
        let _ = (request, schema);
        false
    }
}

impl<M: Model + ?Sized> Model for Arc<M> {
    fn stream(&self, request: &ModelRequest) -> ModelStream {
        M::stream(self, request)
    }

    fn context_window(&self, model: &str) -> BoxFuture<'static, Option<u64>> {
        M::context_window(self, model)
    }

    fn takes_output_schema(&self, request: &ModelRequest, schema: &Value) -> bool {
        M::takes_output_schema(self, request, schema)
    }
}

/// What [`Model::stream`] returns.
pub type ModelStream = BoxStream<'static, Result<ModelEvent, ModelError>>;

/// One item of a [`ModelStream`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum ModelEvent {
    /// A piece of the answer, as it arrives.
    Chunk(Chunk),
    /// The whole answer.
    Answer(Answer),
}

/// A piece of an answer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Chunk {
    /// More text.
    Text(String),
    /// More reasoning.
    Reasoning(String),
    /// More of a call's arguments.
    #[non_exhaustive]
    Call {
        /// The call's position in the answer.
        index: usize,
        /// The text to append.
        arguments: String,
    },
}

impl Chunk {
    /// More `arguments` of the call at `index` in the answer.
    pub fn call(index: usize, arguments: impl Into<String>) -> Self {
        Self::Call { index, arguments: arguments.into() }
    }
}

/// One request to a model.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ModelRequest {
    /// The model's name at its provider.
    pub model: String,
    /// The system text; empty for none.
    pub prompt: String,
    /// The history, oldest first.
    pub messages: Vec<Arc<Message>>,
    /// What the model may call.
    pub tools: Vec<Arc<ToolDefinition>>,
    /// Sampling settings under their Chat Completions names, such as `temperature`.
    pub sampling: Map<String, Value>,
    /// The most tokens that the model can write, if that is known. It is for a protocol that
    /// demands a limit when `sampling` has none.
    pub output_limit: Option<u64>,
    /// The JSON Schema that the final answer's text must fit. It is set only where the adapter
    /// [takes it](Model::takes_output_schema).
    pub output_schema: Option<Arc<Value>>,
}

/// A tool as a model sees it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ToolDefinition {
    name: String,
    description: String,
    parameters: Value,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    strict: bool,
    #[serde(skip)]
    /// The hash and the length of its JSON.
    digest: OnceLock<(String, usize)>,
    /// Its schema in each of the forms that providers keep, since every request sends it again.
    #[cfg(feature = "provider")]
    #[serde(skip)]
    pub(crate) forms: [OnceLock<Box<serde_json::value::RawValue>>; 2],
}

impl ToolDefinition {
    /// `parameters` is the JSON Schema of the arguments.
    pub fn new(name: impl Into<String>, description: impl Into<String>, parameters: Value) -> Self {
        Self {
            name: name.into(),
            description: description.into(),
            parameters,
            strict: false,
            digest: OnceLock::new(),
            #[cfg(feature = "provider")]
            forms: Default::default(),
        }
    }

    /// Asks the provider to hold the model to the schema.
    #[must_use]
    pub fn with_strict(self, strict: bool) -> Self {
        Self { strict, ..Self::new(self.name, self.description, self.parameters) }
    }

    /// The name that the model calls.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What the tool is for.
    pub fn description(&self) -> &str {
        &self.description
    }

    /// The JSON Schema of the arguments.
    pub fn parameters(&self) -> &Value {
        &self.parameters
    }

    /// Whether the provider is asked to hold the model to the schema.
    pub fn is_strict(&self) -> bool {
        self.strict
    }

    /// Whether providers accept `name`: 1 to 64 letters, digits, `_` and `-`.
    pub fn is_valid_name(name: &str) -> bool {
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-';
        (1..=64).contains(&name.len()) && name.bytes().all(allowed)
    }

    /// A hash of the whole definition.
    pub fn digest(&self) -> &str {
        &self.measure().0
    }

    pub(crate) fn json_bytes(&self) -> usize {
        self.measure().1
    }

    fn measure(&self) -> &(String, usize) {
        self.digest.get_or_init(|| {
            let text = json::encode(self);
            (json::sha256(&text), text.len())
        })
    }
}

impl PartialEq for ToolDefinition {
    fn eq(&self, other: &Self) -> bool {
        self.digest() == other.digest()
    }
}
