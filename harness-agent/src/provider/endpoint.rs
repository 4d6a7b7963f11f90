//! A provider's address, credentials and limits.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};
use http::{
    HeaderMap, HeaderName, HeaderValue, Method, Request, Response,
    header::{self, ACCEPT, CONTENT_TYPE},
};
use percent_encoding::percent_decode_str;
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use tokio::time::timeout;
use url::Url;

use super::{
    InvalidProvider, Protocol,
    body::Body,
    client::Client,
    connect::{Connector, USER_AGENT},
    failure::{self, Failure, root_cause, silent},
    secrets::Secrets,
};
use crate::{
    json,
    model::{ModelError, ModelErrorKind},
};

const MAX_ERROR_BODY_BYTES: usize = 64 << 10;
/// A gateway lists hundreds of models.
const MAX_DOCUMENT_BYTES: usize = 8 << 20;

pub(super) struct Endpoint {
    /// The base URL, without the parts that can hold a secret.
    pub(super) address: Url,
    pub(super) options: Options,
    query: Option<String>,
    headers: HeaderMap,
    secrets: Secrets,
    client: Client,
}

#[derive(Clone)]
pub(super) struct Options {
    pub(super) overflow_marks: Vec<String>,
    pub(super) stale_marks: &'static [&'static str],
    pub(super) idle_timeout: Duration,
    pub(super) output_timeout: Duration,
    pub(super) max_event_bytes: usize,
}

impl Endpoint {
    pub(super) fn new<P: Protocol>(
        base_url: &str,
        key: Option<&SecretString>,
        given: &[(String, SecretString)],
        options: Options,
    ) -> Result<Self, InvalidProvider> {
        let invalid =
            || InvalidProvider("the base URL must be an http:// or https:// URL".to_owned());
        let url = Url::parse(base_url).ok();
        let url = url.filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(invalid)?;
        let address = url.origin().ascii_serialization() + url.path();
        let key = key.map(ExposeSecret::expose_secret);
        let mut headers = headers::<P>(&url, key, given)?;
        let connector = Connector::new(&url, &mut headers)
            .map_err(|error| InvalidProvider(format!("no connection can be set up: {error}")))?;
        Ok(Self {
            address: address.parse().map_err(|_| invalid())?,
            options,
            query: url.query().map(str::to_owned),
            headers,
            secrets: Secrets::new(key, given.iter().map(|(_, value)| value.expose_secret()), &url),
            client: Client::new(connector),
        })
    }

    pub(super) fn host(&self) -> &str {
        self.address.host_str().unwrap_or_default()
    }

    /// A JSON document, such as the list of models, if the server has it.
    pub(super) async fn get(&self, path: &str) -> Option<Value> {
        let mut text = Vec::new();
        let body = self.send(Method::GET, path, String::new()).await.ok()?.into_body();
        body.read_into(&mut text, MAX_DOCUMENT_BYTES).await.ok()?;
        json::parse_foreign(str::from_utf8(&text).ok()?).ok()
    }

    /// Gives a response whose status is a success.
    pub(super) async fn send(
        &self,
        method: Method,
        path: &str,
        body: String,
    ) -> Result<Response<Body>, Failure> {
        let Self { headers, options, client, .. } = self;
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
        let mut report = Vec::new();
        // The status says enough even if the body breaks off.
        body.read_into(&mut report, MAX_ERROR_BODY_BYTES).await.ok();
        let (status, report) = (head.status.as_u16(), String::from_utf8_lossy(&report));
        Err(failure::classify(Some(status), failure::wait(&head.headers), &report, options))
    }

    /// Takes the credentials out of an error.
    pub(super) fn clean(&self, error: ModelError) -> ModelError {
        // Shortened only after redaction, or the cut could leave half of a key.
        error.map_message(|message| failure::shorten(self.secrets.redact(message)))
    }

    fn url(&self, path: &str) -> Url {
        let Self { address, query, .. } = self;
        let (path, more) = path.split_once('?').map_or((path, None), |(it, more)| (it, Some(more)));
        let query = Vec::from_iter(query.as_deref().into_iter().chain(more)).join("&");
        let mut url = address.clone();
        url.set_path(&[address.path().trim_end_matches('/'), path].join("/"));
        url.set_query(Some(&*query).filter(|query| !query.is_empty()));
        url
    }
}

/// Each replaces an earlier one of its name.
fn headers<P: Protocol>(
    url: &Url,
    key: Option<&str>,
    given: &[(String, SecretString)],
) -> Result<HeaderMap, InvalidProvider> {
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
    match (key, P::KEY_HEADER) {
        (Some(key), Some(name)) => add("the API key", name, key)?,
        (Some(key), None) => add("the API key", "authorization", &format!("Bearer {key}"))?,
        (None, _) => {}
    }
    let given = given.iter().map(|(name, value)| (&**name, value.expose_secret()));
    for (name, value) in P::HEADERS.iter().copied().chain(given) {
        add(&format!("the header `{name}`"), name, value)?;
    }
    Ok(headers)
}
