//! The adapter for Chat Completions, as DeepSeek, OpenAI and compatible servers speak it.

mod assemble;
mod dialect;
mod finish;
mod request;
mod window;
mod wire;

use std::{fmt, sync::Arc, time::Duration};

use futures::future::BoxFuture;
use serde_json::{Map, Value};

pub use self::dialect::{CallIds, Dialect, TokenLimitField};
use self::{assemble::Assembler, window::Windows};
pub use crate::provider::InvalidProvider;
use crate::{
    model::{Model, ModelRequest, ModelStream},
    provider::{Endpoint, EndpointBuilder},
};

/// A provider that speaks Chat Completions. Clones share their connections.
///
/// ```
/// use harness_agent::{model::ModelRoute, openai::ChatCompletions};
///
/// # let key = "sk-example";
/// let deepseek = ChatCompletions::builder("https://api.deepseek.com").api_key(key).build()?;
/// let route = ModelRoute::new("deepseek", "deepseek-flash", deepseek);
/// # Ok::<(), harness_agent::openai::InvalidProvider>(())
/// ```
#[derive(Clone)]
pub struct ChatCompletions(Arc<Provider>);

struct Provider {
    endpoint: Endpoint,
    dialect: Dialect,
    body: Map<String, Value>,
    windows: Windows,
}

/// The settings of a [`ChatCompletions`].
#[derive(Clone)]
#[must_use]
pub struct ChatCompletionsBuilder {
    endpoint: EndpointBuilder,
    dialect: Option<Dialect>,
    body: Map<String, Value>,
}

impl ChatCompletions {
    /// Requests go to `base_url` followed by `/chat/completions`. The usual proxy variables apply.
    pub fn builder(base_url: impl Into<String>) -> ChatCompletionsBuilder {
        let endpoint = Endpoint::builder(base_url);
        ChatCompletionsBuilder { endpoint, dialect: None, body: Map::new() }
    }
}

impl ChatCompletionsBuilder {
    /// Sent as a bearer token, unless it is blank. It is masked in errors that quote it.
    pub fn api_key(self, key: impl AsRef<str>) -> Self {
        Self { endpoint: self.endpoint.api_key(key), ..self }
    }

    /// Overrides the dialect, which is otherwise [chosen by host](Dialect::for_host).
    pub fn dialect(self, dialect: Dialect) -> Self {
        Self { dialect: Some(dialect), ..self }
    }

    /// Adds a header to each request. A value of eight bytes or more is guarded as the key is.
    pub fn header(self, name: impl Into<String>, value: impl AsRef<str>) -> Self {
        Self { endpoint: self.endpoint.header(name, value), ..self }
    }

    /// Adds a field to each request's body. A turn's sampling setting of that name overrides it.
    pub fn body_field(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.body.insert(name.into(), value.into());
        self
    }

    /// Also takes an error that contains `mark`, in any case, for a context overflow.
    pub fn overflow_mark(self, mark: impl AsRef<str>) -> Self {
        Self { endpoint: self.endpoint.overflow_mark(mark), ..self }
    }

    /// How long the provider may send nothing at all. 120 s by default. There is no total limit.
    pub fn idle_timeout(self, timeout: Duration) -> Self {
        Self { endpoint: self.endpoint.idle_timeout(timeout), ..self }
    }

    /// How long the provider may send only keep-alives. 15 minutes by default, and never less than
    /// the idle timeout.
    pub fn output_timeout(self, timeout: Duration) -> Self {
        Self { endpoint: self.endpoint.output_timeout(timeout), ..self }
    }

    /// The largest event, or unstreamed answer. 4 MiB by default; a whole answer may be 8 times it.
    pub fn max_event_bytes(self, bytes: usize) -> Self {
        Self { endpoint: self.endpoint.max_event_bytes(bytes), ..self }
    }

    /// Checks the settings. It makes no request.
    pub fn build(self) -> Result<ChatCompletions, InvalidProvider> {
        let (endpoint, body) = (self.endpoint.build()?, self.body);
        if let Some(name) = body.keys().find(|name| request::is_reserved(name)) {
            return Err(InvalidProvider::new(format!(
                "the body field `{name}` is set by Harness itself"
            )));
        }
        let host = endpoint.address().host_str().unwrap_or_default();
        let (dialect, windows) =
            (self.dialect.unwrap_or(Dialect::for_host(host)), Windows::default());
        Ok(ChatCompletions(Arc::new(Provider { endpoint, dialect, body, windows })))
    }
}

impl Model for ChatCompletions {
    fn stream(&self, request: &ModelRequest) -> ModelStream {
        let Provider { endpoint, dialect, body, .. } = &*self.0;
        let body = request::encode(request, dialect, body);
        endpoint.stream("chat/completions", body, Assembler::default())
    }

    fn context_window(&self, model: &str) -> BoxFuture<'static, Option<u64>> {
        let (provider, model) = (Arc::clone(&self.0), model.to_owned());
        Box::pin(async move { provider.window(&model).await })
    }
}

impl fmt::Debug for ChatCompletions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ChatCompletions")
            .field("endpoint", &self.0.endpoint)
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for ChatCompletionsBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ChatCompletionsBuilder").finish_non_exhaustive()
    }
}
