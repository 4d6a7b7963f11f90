use std::{fmt, sync::Arc, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use futures::{StreamExt, TryStreamExt};
use http::{
    HeaderMap, HeaderName, HeaderValue, Method, Request, Response,
    header::{self, ACCEPT, CONTENT_TYPE, RETRY_AFTER},
};
use percent_encoding::percent_decode_str;
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use tokio::time::timeout;
use url::Url;

use super::{
    Decoder,
    body::Body,
    client::Client,
    connect::{Connector, USER_AGENT},
    failure::{self, malformed, root_cause, silent},
    response,
    secrets::Secrets,
};
use crate::{
    json,
    model::{ModelError, ModelErrorKind, ModelStream},
};

const MAX_ERROR_BODY_BYTES: usize = 64 << 10;
/// A gateway lists hundreds of models.
const MAX_DOCUMENT_BYTES: usize = 8 << 20;

/// A provider's address, credentials and limits. Clones share their connections.
///
/// It speaks HTTP/1.1, and HTTP/2 where TLS offers that. The usual proxy variables apply, and
/// redirects are not followed. No error that it gives holds a credential.
#[derive(Clone)]
pub struct Endpoint(Arc<Inner>);

struct Inner {
    /// The base URL, without the parts that can hold a secret.
    address: Url,
    query: Option<String>,
    headers: HeaderMap,
    secrets: Secrets,
    options: Options,
    client: Client,
}

#[derive(Clone)]
pub(super) struct Options {
    pub(super) overflow_marks: Vec<String>,
    idle_timeout: Duration,
    output_timeout: Duration,
    pub(super) max_event_bytes: usize,
}

/// Why a provider's settings were refused. The message never holds a key.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct InvalidProvider(String);

impl InvalidProvider {
    /// For a setting that an adapter checks itself.
    pub fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }
}

/// The settings of an [`Endpoint`].
#[derive(Clone)]
#[must_use]
pub struct EndpointBuilder {
    base_url: String,
    api_key: Option<SecretString>,
    key_header: Option<String>,
    headers: Vec<(String, SecretString)>,
    options: Options,
}

impl Endpoint {
    /// Each request's path is appended to that of `base_url`, whose query is kept.
    pub fn builder(base_url: impl Into<String>) -> EndpointBuilder {
        let options = Options {
            overflow_marks: failure::OVERFLOW_MARKS.map(str::to_owned).into(),
            idle_timeout: Duration::from_secs(120),
            output_timeout: Duration::from_secs(15 * 60),
            max_event_bytes: 4 << 20,
        };
        let (base_url, headers) = (base_url.into(), Vec::new());
        EndpointBuilder { base_url, api_key: None, key_header: None, headers, options }
    }

    /// The base URL without its login and its query, so it is safe to show.
    pub fn address(&self) -> &Url {
        &self.0.address
    }

    /// Posts the JSON text `body` to `path`, which may have a query, and reads the response through
    /// `decoder`. The result is what [`Model::stream`](crate::model::Model::stream) must give.
    pub fn stream(&self, path: &str, body: String, decoder: impl Decoder) -> ModelStream {
        let endpoint = self.clone();
        let events = response::stream(self.clone(), path.to_owned(), body, decoder);
        events.map_err(move |error| endpoint.clean(error)).boxed()
    }

    /// Gets a JSON document of up to 8 MiB, such as the list of models.
    pub async fn get(&self, path: &str) -> Result<Value, ModelError> {
        let get = async {
            let mut text = Vec::new();
            let body = self.send(Method::GET, path, String::new()).await?.into_body();
            body.read_into(&mut text, MAX_DOCUMENT_BYTES).await?;
            json::parse_foreign(str::from_utf8(&text).map_err(malformed)?).map_err(malformed)
        };
        get.await.map_err(|error| self.clean(error))
    }

    pub(super) fn options(&self) -> &Options {
        &self.0.options
    }

    /// Gives a response whose status is a success.
    pub(super) async fn send(
        &self,
        method: Method,
        path: &str,
        body: String,
    ) -> Result<Response<Body>, ModelError> {
        let Inner { headers, options, client, .. } = &*self.0;
        let mut url = self.url(path);
        let send = async {
            let mut request =
                Request::builder().method(method).uri(url.as_str()).body(body.into())?;
            request.headers_mut().clone_from(headers);
            client.send(request).await
        };
        let response = timeout(options.idle_timeout, send).await;
        let response = response.map_err(|_| silent(options.idle_timeout))?.map_err(|error| {
            url.set_query(None);
            let message = format!("cannot reach the provider at {url}: {}", root_cause(&*error));
            ModelError::new(ModelErrorKind::Unavailable, message)
        })?;
        let response =
            response.map(|body| Body::new(body, options.idle_timeout, options.output_timeout));
        if response.status().is_success() {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        let retry_after = head.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok());
        let retry_after = retry_after.and_then(failure::parse_retry_after);
        let mut report = Vec::new();
        // The status says enough even if the body breaks off.
        body.read_into(&mut report, MAX_ERROR_BODY_BYTES).await.ok();
        let (status, report) = (head.status.as_u16(), String::from_utf8_lossy(&report));
        Err(failure::classify(Some(status), retry_after, &report, &options.overflow_marks))
    }

    fn url(&self, path: &str) -> Url {
        let Inner { address, query, .. } = &*self.0;
        let (path, more) = path.split_once('?').map_or((path, None), |(it, more)| (it, Some(more)));
        let query = Vec::from_iter(query.as_deref().into_iter().chain(more)).join("&");
        let mut url = address.clone();
        url.set_path(&[address.path().trim_end_matches('/'), path].join("/"));
        url.set_query(Some(&*query).filter(|query| !query.is_empty()));
        url
    }

    fn clean(&self, error: ModelError) -> ModelError {
        // Shortened only after redaction, or the cut could leave half of a key.
        error.map_message(|message| failure::shorten(self.0.secrets.redact(message)))
    }
}

impl EndpointBuilder {
    /// Sent as a bearer token, unless it is blank. It is masked in errors that quote it.
    pub fn api_key(self, key: impl AsRef<str>) -> Self {
        let key = Some(key.as_ref().trim()).filter(|key| !key.is_empty());
        Self { api_key: key.map(Into::into), ..self }
    }

    /// Sends the key as the whole value of this header, such as `x-api-key`, and not as a token.
    pub fn key_header(self, name: impl Into<String>) -> Self {
        Self { key_header: Some(name.into()), ..self }
    }

    /// Adds a header to each request. A value of eight bytes or more is guarded as the key is.
    pub fn header(mut self, name: impl Into<String>, value: impl AsRef<str>) -> Self {
        self.headers.push((name.into(), value.as_ref().into()));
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

    /// How long the provider may send only keep-alives. 15 minutes by default, and never less than
    /// the idle timeout.
    pub fn output_timeout(mut self, timeout: Duration) -> Self {
        self.options.output_timeout = timeout;
        self
    }

    /// The largest event, or unstreamed answer. 4 MiB by default; a whole answer may be 8 times it.
    pub fn max_event_bytes(mut self, bytes: usize) -> Self {
        self.options.max_event_bytes = bytes;
        self
    }

    /// Checks the settings. It makes no request.
    pub fn build(self) -> Result<Endpoint, InvalidProvider> {
        let invalid =
            || InvalidProvider("the base URL must be an http:// or https:// URL".to_owned());
        let url = Url::parse(&self.base_url).ok();
        let url = url.filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(invalid)?;
        let address = url.origin().ascii_serialization() + url.path();
        let (address, mut headers) = (address.parse().map_err(|_| invalid())?, self.headers(&url)?);
        if self.options.overflow_marks.iter().any(|mark| mark.trim().is_empty()) {
            return Err(InvalidProvider(
                "a blank overflow mark would match every error".to_owned(),
            ));
        }
        let connector = Connector::new(&url, &mut headers)
            .map_err(|error| InvalidProvider(format!("no connection can be set up: {error}")))?;
        let key = self.api_key.as_ref().map(ExposeSecret::expose_secret);
        let header_values = self.headers.iter().map(|(_, value)| value.expose_secret());
        Ok(Endpoint(Arc::new(Inner {
            address,
            query: url.query().map(str::to_owned),
            headers,
            secrets: Secrets::new(key, header_values, &url),
            options: self.options,
            client: Client::new(connector),
        })))
    }

    /// Each replaces an earlier one of its name.
    fn headers(&self, url: &Url) -> Result<HeaderMap, InvalidProvider> {
        let mut headers = HeaderMap::from_iter([
            (CONTENT_TYPE, HeaderValue::from_static("application/json")),
            (ACCEPT, HeaderValue::from_static("*/*")),
            (header::USER_AGENT, USER_AGENT),
        ]);
        let mut add = |what: &str, name: &str, value: &str| {
            let name =
                HeaderName::try_from(name).map_err(|e| InvalidProvider(format!("{what}: {e}")))?;
            let mut value = HeaderValue::try_from(value).map_err(|_| {
                InvalidProvider(format!("{what} has a character that no header can carry"))
            })?;
            value.set_sensitive(true);
            headers.insert(name, value);
            Ok::<_, InvalidProvider>(())
        };
        if !url.username().is_empty() || url.password().is_some() {
            let login = [url.username(), url.password().unwrap_or_default()].join(":");
            let login = BASE64_STANDARD.encode(Vec::from_iter(percent_decode_str(&login)));
            add("the base URL's login", "authorization", &format!("Basic {login}"))?;
        }
        match (self.api_key.as_ref().map(ExposeSecret::expose_secret), &self.key_header) {
            (Some(key), Some(name)) => add("the API key", name, key)?,
            (Some(key), None) => add("the API key", "authorization", &format!("Bearer {key}"))?,
            (None, _) => {}
        }
        for (name, value) in &self.headers {
            add(&format!("the header `{name}`"), name, value.expose_secret())?;
        }
        Ok(headers)
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Endpoint").field("url", &self.0.address.as_str()).finish_non_exhaustive()
    }
}

impl fmt::Debug for EndpointBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EndpointBuilder").finish_non_exhaustive()
    }
}
