//! HTTP, DNS and TCP, to granted hosts alone.

use std::{
    collections::{BTreeMap, HashMap, hash_map::Entry},
    error::Error,
    iter::successors,
    net::IpAddr,
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use harness_agent::provider::{is_loopback, tls_config};
use harness_core::BoxError;
use parking_lot::Mutex;
use reqwest::{
    Client, Method, Response, StatusCode,
    header::{self, HeaderMap, HeaderName, HeaderValue},
    redirect::Policy,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::{
    net::{TcpStream, lookup_host},
    time::{Instant, timeout},
};
use url::{Host, Url};

use super::Access;
use crate::sandbox::Refusal;

const MAX_BODY_BYTES: usize = 8 << 20;
const MAX_REDIRECTS: usize = 10;

/// By whether the URL is `https`, and whether it is of this machine. Each is made when first used.
pub(super) type Clients = Mutex<HashMap<(bool, bool), Client>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Fetch {
    url: String,
    method: Option<String>,
    headers: Vec<(String, String)>,
    body: Option<Body>,
    #[serde(default)]
    redirect: Redirect,
    timeout_ms: Option<u64>,
    /// With it, a longer body is cut rather than refused.
    max_bytes: Option<usize>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Redirect {
    #[default]
    Follow,
    Manual,
    Error,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Body {
    Text(String),
    Base64(String),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Lookup {
    host: String,
    timeout_ms: Option<u64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Probe {
    host: String,
    port: u16,
    timeout_ms: Option<u64>,
}

impl Access {
    pub(crate) async fn fetch(&self, fetch: Fetch) -> Result<Value, Refusal> {
        let (timeout_ms, cut_at) = (fetch.timeout_ms, fetch.max_bytes);
        if cut_at > Some(MAX_BODY_BYTES) {
            return Err(Refusal::invalid(format!("`maxBytes` may be at most {MAX_BODY_BYTES}")));
        }
        within(timeout_ms, async {
            let (response, redirects) = self.follow(Request::new(&fetch)?, fetch.redirect).await?;
            read(response, redirects > 0, cut_at).await
        })
        .await
    }

    async fn follow(
        &self,
        mut request: Request,
        redirect: Redirect,
    ) -> Result<(Response, usize), Refusal> {
        for redirects in 0..=MAX_REDIRECTS {
            let Request { method, url, headers, body } = &request;
            let sending =
                self.client(url)?.request(method.clone(), url.clone()).headers(headers.clone());
            let sending = body.iter().cloned().fold(sending, reqwest::RequestBuilder::body);
            let response = sending.send().await.map_err(unreachable)?;
            let is_redirect = matches!(response.status().as_u16(), 301..=303 | 307 | 308);
            match (response.headers().get(header::LOCATION).filter(|_| is_redirect), redirect) {
                (None, _) | (_, Redirect::Manual) => return Ok((response, redirects)),
                (Some(_), Redirect::Error) => return Err(network("the server redirects")),
                (Some(location), Redirect::Follow) => {
                    request.redirect(response.status(), location)?
                }
            }
        }
        Err(network(format!("there were over {MAX_REDIRECTS} redirects")))
    }

    /// The only way to a client, so that no request goes unchecked.
    fn client(&self, url: &Url) -> Result<Client, Refusal> {
        let host = url.host().filter(|_| matches!(url.scheme(), "http" | "https"));
        let host = host.ok_or_else(|| Refusal::invalid("a URL must be http:// or https://"))?;
        self.grants.check_host(&host.to_owned(), url.port_or_known_default())?;
        match self.clients.lock().entry((url.scheme() == "https", is_loopback(url))) {
            Entry::Occupied(made) => Ok(made.get().clone()),
            Entry::Vacant(room) => Ok(room.insert(http_client(url).map_err(network)?).clone()),
        }
    }

    pub(crate) async fn lookup(&self, lookup: Lookup) -> Result<Value, Refusal> {
        let name = self.granted(&lookup.host, None)?;
        let finding = async { lookup_host((&*name, 0)).await.map_err(network) };
        let mut found: Vec<IpAddr> =
            within(lookup.timeout_ms, finding).await?.map(|it| it.ip()).collect();
        found.sort_unstable();
        found.dedup();
        let describe =
            |ip: &IpAddr| json!({ "address": ip, "family": if ip.is_ipv4() { 4 } else { 6 } });
        Ok(found.iter().map(describe).collect())
    }

    /// A port that is closed is an answer, and no error.
    pub(crate) async fn probe(&self, probe: Probe) -> Result<Value, Refusal> {
        let (name, start) = (self.granted(&probe.host, Some(probe.port))?, Instant::now());
        let connecting = async { TcpStream::connect((&*name, probe.port)).await.map_err(network) };
        let connected = within(probe.timeout_ms.or(Some(5000)), connecting).await;
        let ms = start.elapsed().as_secs_f64() * 1000.0;
        Ok(match connected {
            Ok(stream) => json!({ "open": true, "ms": ms, "address": stream.peer_addr().ok() }),
            Err(refusal) => json!({ "open": false, "ms": ms, "error": refusal.message }),
        })
    }

    /// The host as a resolver takes it, which is the very spelling that was checked.
    fn granted(&self, host: &str, port: Option<u16>) -> Result<String, Refusal> {
        let parsed = host.parse().map(Host::Ipv6).or_else(|_| Host::parse(host));
        let host = parsed.map_err(|error| Refusal::invalid(format!("`{host}`: {error}")))?;
        self.grants.check_host(&host, port)?;
        Ok(host.to_string().trim_matches(['[', ']']).to_owned())
    }
}

struct Request {
    method: Method,
    url: Url,
    headers: HeaderMap,
    body: Option<Vec<u8>>,
}

impl Request {
    fn new(fetch: &Fetch) -> Result<Self, Refusal> {
        let url = Url::parse(&fetch.url)
            .map_err(|error| Refusal::invalid(format!("the URL: {error}")))?;
        let method = fetch.method.as_deref().unwrap_or("GET").to_uppercase();
        let mut headers = HeaderMap::new();
        for (name, value) in &fetch.headers {
            let invalid = || Refusal::invalid(format!("the header {name:?} cannot be sent"));
            let name = HeaderName::try_from(name).map_err(|_| invalid())?;
            // With these, a request could reach another site behind the granted address.
            if [header::HOST, header::CONTENT_LENGTH, header::TRANSFER_ENCODING].contains(&name) {
                return Err(invalid());
            }
            let value = HeaderValue::try_from(value).map_err(|_| invalid())?;
            headers.try_append(name, value).map_err(|_| invalid())?;
        }
        let body = match &fetch.body {
            Some(Body::Text(text)) => Some(text.clone().into_bytes()),
            Some(Body::Base64(text)) => {
                Some(BASE64_STANDARD.decode(text).map_err(Refusal::invalid)?)
            }
            None => None,
        };
        Ok(Self { method: method.parse().map_err(Refusal::invalid)?, url, headers, body })
    }

    /// Changes it as the Fetch standard does.
    fn redirect(&mut self, status: StatusCode, location: &HeaderValue) -> Result<(), Refusal> {
        let url = self.url.join(&String::from_utf8_lossy(location.as_bytes())).map_err(network)?;
        if url.origin() != self.url.origin() {
            for secret in [header::AUTHORIZATION, header::COOKIE, header::PROXY_AUTHORIZATION] {
                self.headers.remove(secret);
            }
        }
        let becomes_get = match status.as_u16() {
            301 | 302 => self.method == Method::POST,
            303 => self.method != Method::HEAD,
            _ => false,
        };
        if becomes_get {
            (self.method, self.body) = (Method::GET, None);
            for about_body in ["type", "encoding", "language", "location"] {
                self.headers.remove(format!("content-{about_body}"));
            }
        }
        self.url = url;
        Ok(())
    }
}

async fn read(
    mut response: Response,
    redirected: bool,
    cut_at: Option<usize>,
) -> Result<Value, Refusal> {
    let (mut body, limit) = (Vec::new(), cut_at.unwrap_or(MAX_BODY_BYTES));
    while body.len() <= limit
        && let Some(chunk) = response.chunk().await.map_err(unreachable)?
    {
        body.extend(chunk);
    }
    let truncated = body.len() > limit;
    if truncated && cut_at.is_none() {
        let message = format!("the response has over {limit} bytes; `maxBytes` would cut it");
        return Err(Refusal::new("TOO_LARGE", message));
    }
    body.truncate(limit);
    let body = String::from_utf8(body)
        .map_or_else(|bytes| Body::Base64(BASE64_STANDARD.encode(bytes.as_bytes())), Body::Text);
    let joined = |name: &HeaderName| {
        let values = response.headers().get_all(name).iter();
        values.map(|it| String::from_utf8_lossy(it.as_bytes())).collect::<Vec<_>>().join(", ")
    };
    let headers: BTreeMap<_, _> =
        response.headers().keys().map(|it| (it.as_str(), joined(it))).collect();
    Ok(json!({
        "url": response.url().as_str(),
        "status": response.status().as_u16(),
        "statusText": response.status().canonical_reason().unwrap_or_default(),
        "redirected": redirected,
        "truncated": truncated,
        "headers": headers,
        "body": body,
    }))
}

async fn within<T>(
    ms: Option<u64>,
    work: impl Future<Output = Result<T, Refusal>>,
) -> Result<T, Refusal> {
    let limit = Duration::from_millis(ms.unwrap_or(30_000));
    timeout(limit, work)
        .await
        .map_err(|_| Refusal::new("TIMEOUT", format!("no answer in {limit:?}")))?
}

/// It follows no redirect, since each must be checked against the grants.
fn http_client(url: &Url) -> Result<Client, BoxError> {
    let client = Client::builder()
        .tls_backend_preconfigured(tls_config(url)?)
        .user_agent(concat!("harness/", env!("CARGO_PKG_VERSION")))
        .redirect(Policy::none());
    Ok(if is_loopback(url) { client.no_proxy() } else { client }.build()?)
}

fn network(cause: impl ToString) -> Refusal {
    Refusal::new("NETWORK_ERROR", cause)
}

/// It names the innermost cause, since the outer ones only say that a request failed.
fn unreachable(error: reqwest::Error) -> Refusal {
    let error = error.without_url();
    network(successors(error.source(), |cause| (*cause).source()).last().unwrap_or(&error))
}
