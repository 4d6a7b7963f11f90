//! The adapter for Chat Completions, as DeepSeek, OpenAI and compatible servers speak it.

mod assemble;
mod body;
mod dialect;
mod events;
mod failure;
mod finish;
mod request;
mod response;
mod secrets;
mod window;
mod wire;

use std::{fmt, sync::Arc, time::Duration};

use futures::{StreamExt, TryStreamExt, future::BoxFuture};
use http::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::Url;
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Map, Value};

pub use self::dialect::{CallIds, Dialect, TokenLimitField};
use self::{secrets::Secrets, window::Windows};
use crate::{
    internal::http_client,
    model::{Model, ModelRequest, ModelStream},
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
    client: reqwest::Client,
    url: Url,
    headers: HeaderMap,
    dialect: Dialect,
    secrets: Secrets,
    windows: Windows,
    options: Options,
}

#[derive(Clone)]
struct Options {
    body: Map<String, Value>,
    overflow_marks: Vec<String>,
    idle_timeout: Duration,
    max_event_bytes: usize,
}

/// Why a provider's settings were refused. The message never holds a key.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct InvalidProvider(String);

/// The settings of a [`ChatCompletions`].
#[derive(Clone)]
#[must_use]
pub struct ChatCompletionsBuilder {
    base_url: String,
    api_key: Option<SecretString>,
    headers: Vec<(String, SecretString)>,
    dialect: Option<Dialect>,
    options: Options,
}

impl ChatCompletions {
    /// Requests go to `base_url` followed by `/chat/completions`. The usual proxy variables apply.
    pub fn builder(base_url: impl Into<String>) -> ChatCompletionsBuilder {
        let options = Options {
            body: Map::new(),
            overflow_marks: failure::OVERFLOW_MARKS.map(str::to_owned).into(),
            idle_timeout: Duration::from_secs(120),
            max_event_bytes: 4 << 20,
        };
        let (base_url, headers) = (base_url.into(), Vec::new());
        ChatCompletionsBuilder { base_url, api_key: None, headers, dialect: None, options }
    }
}

impl ChatCompletionsBuilder {
    /// Sent as a bearer token, unless it is blank. It is masked in errors that quote it.
    pub fn api_key(self, key: impl AsRef<str>) -> Self {
        let key = Some(key.as_ref().trim()).filter(|key| !key.is_empty());
        Self { api_key: key.map(Into::into), ..self }
    }

    /// Overrides the dialect, which is otherwise [chosen by host](Dialect::for_host).
    pub fn dialect(self, dialect: Dialect) -> Self {
        Self { dialect: Some(dialect), ..self }
    }

    /// Adds a header to each request. A value of eight bytes or more is guarded as the key is.
    pub fn header(mut self, name: impl Into<String>, value: impl AsRef<str>) -> Self {
        self.headers.push((name.into(), value.as_ref().into()));
        self
    }

    /// Adds a field to each request's body. A turn's sampling setting of that name overrides it.
    pub fn body_field(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.options.body.insert(name.into(), value.into());
        self
    }

    /// Also takes an error that contains `mark`, in any case, for a context overflow.
    pub fn overflow_mark(mut self, mark: impl AsRef<str>) -> Self {
        self.options.overflow_marks.push(mark.as_ref().to_lowercase());
        self
    }

    /// How long the provider may send nothing at all. 120 s by default. There is no total limit.
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.options.idle_timeout = timeout;
        self
    }

    /// The largest event, or unstreamed answer. 4 MiB by default; a whole answer may be 8 times it.
    pub fn max_event_bytes(mut self, bytes: usize) -> Self {
        self.options.max_event_bytes = bytes;
        self
    }

    /// Checks the settings. It makes no request.
    pub fn build(self) -> Result<ChatCompletions, InvalidProvider> {
        let url = endpoint(&self.base_url)?;
        let mut headers = HeaderMap::new();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        if let Some(key) = &self.api_key {
            let bearer = format!("Bearer {}", key.expose_secret());
            headers.insert(AUTHORIZATION, secret_header("the API key", &bearer)?);
        }
        for (name, value) in &self.headers {
            let what = format!("the header `{name}`");
            let name =
                HeaderName::try_from(name).map_err(|e| InvalidProvider(format!("{what}: {e}")))?;
            headers.insert(name, secret_header(&what, value.expose_secret())?);
        }
        if let Some(name) = self.options.body.keys().find(|name| request::is_reserved(name)) {
            return Err(InvalidProvider(format!(
                "the body field `{name}` is set by Harness itself"
            )));
        }
        if self.options.overflow_marks.iter().any(|mark| mark.trim().is_empty()) {
            return Err(InvalidProvider(
                "a blank overflow mark would match every error".to_owned(),
            ));
        }
        let key = self.api_key.as_ref().map(ExposeSecret::expose_secret);
        let header_values = self.headers.iter().map(|(_, value)| value.expose_secret());
        Ok(ChatCompletions(Arc::new(Provider {
            client: http_client(&url)
                .map_err(|e| InvalidProvider(format!("TLS cannot be set up: {e}")))?,
            dialect: self.dialect.unwrap_or(Dialect::for_host(url.host_str().unwrap_or_default())),
            secrets: Secrets::new(key, header_values, &url),
            windows: Windows::default(),
            options: self.options,
            url,
            headers,
        })))
    }
}

fn endpoint(base_url: &str) -> Result<Url, InvalidProvider> {
    let invalid = || InvalidProvider("the base URL must be an http:// or https:// URL".to_owned());
    let url = Url::parse(base_url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let mut url = url.ok_or_else(invalid)?;
    url.path_segments_mut().map_err(|()| invalid())?.pop_if_empty().extend(["chat", "completions"]);
    Ok(url)
}

fn secret_header(what: &str, value: &str) -> Result<HeaderValue, InvalidProvider> {
    let mut value = HeaderValue::try_from(value)
        .map_err(|_| InvalidProvider(format!("{what} has a character that no header can carry")))?;
    value.set_sensitive(true);
    Ok(value)
}

impl Provider {
    /// Where requests go, without the parts of a URL that can hold a secret.
    fn address(&self) -> String {
        self.url.origin().ascii_serialization() + self.url.path()
    }
}

impl Model for ChatCompletions {
    fn stream(&self, request: &ModelRequest) -> ModelStream {
        let provider = Arc::clone(&self.0);
        let body = request::encode(request, &provider.dialect, &provider.options.body);
        let events = response::stream(Arc::clone(&provider), body);
        // Shortened only after redaction, or the cut could leave half of a key.
        let clean = move |message| failure::shorten(provider.secrets.redact(message));
        events.map_err(move |error| error.map_message(&clean)).boxed()
    }

    fn context_window(&self, model: &str) -> BoxFuture<'static, Option<u64>> {
        let (provider, model) = (Arc::clone(&self.0), model.to_owned());
        Box::pin(async move { provider.window(&model).await })
    }
}

impl fmt::Debug for ChatCompletions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ChatCompletions").field("url", &self.0.address()).finish_non_exhaustive()
    }
}

impl fmt::Debug for ChatCompletionsBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ChatCompletionsBuilder").finish_non_exhaustive()
    }
}
