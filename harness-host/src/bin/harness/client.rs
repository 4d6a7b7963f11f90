//! The HTTP side of the commands that talk to a running host.

use std::{error::Error, time::Duration};

use harness_agent::provider::{is_loopback, tls_config};
use reqwest::{Method, RequestBuilder, Response, StatusCode, Url, redirect::Policy};
use serde_json::Value;

use crate::{
    Result,
    args::ClientArgs,
    config::{TOKEN_VARIABLE, WebUrl, token_from_environment},
    state::StateFolder,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const PROBE_INTERVAL: Duration = Duration::from_secs(5);
const PROBE_TIMEOUT: Duration = Duration::from_secs(15);

/// Why a request has no result.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error("cannot reach {origin}: {cause}; is `harness serve` running there?")]
    Unreachable { origin: String, cause: String },
    /// The host may have acted on the request.
    #[error("lost the connection to {origin}: {cause}")]
    Lost { origin: String, cause: String },
    #[error("{origin} answered {status}, but not as Harness does; check --url")]
    Foreign { origin: String, status: StatusCode },
    #[error("{message}")]
    Refused { status: StatusCode, code: String, message: String, body: Box<Value> },
}

impl Failure {
    pub(crate) fn has_code(&self, wanted: &str) -> bool {
        matches!(self, Self::Refused { code, .. } if code == wanted)
    }

    /// Whether the work may have been accepted, and go on without this client.
    pub(crate) fn leaves_doubt(&self) -> bool {
        match self {
            Self::Unreachable { .. } => false,
            Self::Lost { .. } => true,
            Self::Foreign { status, .. } => status.is_server_error(),
            Self::Refused { status, .. } => {
                *status == StatusCode::SERVICE_UNAVAILABLE && !self.has_code("NO_ROUTE")
            }
        }
    }
}

/// A client for the origin of `url`. It follows no redirect, which would carry a body elsewhere.
pub(crate) fn http_client(url: &Url) -> Result<reqwest::Client> {
    let client = reqwest::Client::builder()
        .tls_backend_preconfigured(tls_config(url)?)
        .user_agent(concat!("harness/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        .redirect(Policy::none());
    Ok(if is_loopback(url) { client.no_proxy() } else { client }.build()?)
}

/// The innermost cause, since the outer ones only say that a request failed.
pub(crate) fn root_cause(error: &reqwest::Error) -> String {
    let causes = std::iter::successors(Some(error as &dyn Error), |cause| (*cause).source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}

pub(crate) struct Client {
    http: reqwest::Client,
    base: Url,
    token: String,
    token_source: String,
}

impl Client {
    pub(crate) fn new(args: &ClientArgs) -> Result<Self> {
        let WebUrl(base) = WebUrl::parse(&args.url).map_err(|fault| format!("--url: {fault}"))?;
        let (token, token_source) = match token_from_environment()? {
            Some(token) => (token, TOKEN_VARIABLE.to_owned()),
            // This machine's token is for this machine's host.
            None if !is_loopback(&base) => return Err("set HARNESS_TOKEN for that host".into()),
            None => {
                let state = StateFolder::locate(args.state.as_deref())?;
                let token = state.read_token()?.ok_or(
                    "there is no token: start `harness serve` with the same --state, or set \
                     HARNESS_TOKEN",
                )?;
                (token, state.token_path().display().to_string())
            }
        };
        Ok(Self { http: http_client(&base)?, base, token, token_source })
    }

    /// A request to `/api/v1/` and then `segments`, each of which is escaped.
    pub(crate) fn request(&self, method: Method, segments: &[&str]) -> RequestBuilder {
        self.below(&["api", "v1"], method, segments)
    }

    /// Like [`request`](Self::request), to the control API.
    pub(crate) fn control(&self, method: Method, segments: &[&str]) -> RequestBuilder {
        self.below(&["api", "control", "v1"], method, segments)
    }

    fn below(&self, api: &[&str], method: Method, segments: &[&str]) -> RequestBuilder {
        let mut url = self.base.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(api).extend(segments);
        }
        self.http.request(method, url).bearer_auth(&self.token)
    }

    /// Fails with the host's own message unless the status is a success.
    pub(crate) async fn send(&self, request: RequestBuilder) -> Result<Response, Failure> {
        let response = self.while_alive(request.send()).await?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let body = self.read_json(response).await?;
        let field = |name| body["error"][name].as_str().map(str::to_owned);
        let Some((code, mut message)) = field("code").zip(field("message")) else {
            return Err(Failure::Foreign { origin: self.origin(), status });
        };
        for fault in body["error"]["details"].as_array().into_iter().flatten() {
            if let Some((path, why)) = fault["path"].as_str().zip(fault["message"].as_str()) {
                message += &format!(" At `{path}`: {why}");
            }
        }
        if status == StatusCode::UNAUTHORIZED {
            message = format!("{message}; it came from {}", self.token_source);
        }
        Err(Failure::Refused { status, code, message, body: Box::new(body) })
    }

    pub(crate) async fn json(&self, request: RequestBuilder) -> Result<Value, Failure> {
        self.read_json(self.send(request).await?).await
    }

    async fn read_json(&self, response: Response) -> Result<Value, Failure> {
        let status = response.status();
        let bytes = self.while_alive(response.bytes()).await?;
        let body = serde_json::from_slice(&bytes).ok().filter(Value::is_object);
        body.ok_or_else(|| Failure::Foreign { origin: self.origin(), status })
    }

    /// A turn may take any time, so a request has no deadline. It is given up when the host no
    /// longer answers for its health.
    pub(crate) async fn while_alive<T>(
        &self,
        exchange: impl Future<Output = reqwest::Result<T>>,
    ) -> Result<T, Failure> {
        let silence = async {
            loop {
                tokio::time::sleep(PROBE_INTERVAL).await;
                let probe = self.below(&[], Method::GET, &["health"]).timeout(PROBE_TIMEOUT);
                // A host that is shutting down refuses the probe, and still finishes its requests.
                if probe.send().await.is_err_and(|error| error.is_timeout()) {
                    break;
                }
            }
        };
        tokio::select! {
            outcome = exchange => outcome.map_err(|error| self.explain(&error)),
            () = silence => {
                let cause = format!("it has answered nothing for {PROBE_TIMEOUT:?}");
                Err(Failure::Lost { origin: self.origin(), cause })
            }
        }
    }

    fn explain(&self, error: &reqwest::Error) -> Failure {
        let cause = root_cause(error);
        match error.is_connect() {
            true => Failure::Unreachable { origin: self.origin(), cause },
            false => Failure::Lost { origin: self.origin(), cause },
        }
    }

    fn origin(&self) -> String {
        self.base.origin().ascii_serialization()
    }

    /// Every page of the list `name`, which is both its path and its field.
    pub(crate) async fn list(&self, name: &str, filter: &[(&str, &str)]) -> Result<Vec<Value>> {
        let mut body =
            self.pages(|| self.request(Method::GET, &[name]).query(filter), name).await?;
        Ok(serde_json::from_value(body[name].take())?)
    }

    /// The body of the last page, with the items of every page in its field `name`.
    pub(crate) async fn pages(
        &self,
        request: impl Fn() -> RequestBuilder,
        name: &str,
    ) -> Result<Value> {
        let (mut items, mut cursor) = (Vec::new(), None::<String>);
        loop {
            let request =
                request().query(&[("limit", Some("1000")), ("cursor", cursor.as_deref())]);
            let mut page = self.json(request).await?;
            let listed = page.get_mut(name).and_then(Value::as_array_mut);
            items.append(listed.ok_or_else(|| format!("the answer has no list of {name}"))?);
            cursor = page["nextCursor"].as_str().map(str::to_owned);
            if cursor.is_none() {
                page[name] = items.into();
                return Ok(page);
            }
        }
    }
}
