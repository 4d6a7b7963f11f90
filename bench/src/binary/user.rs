//! One actor's requests to the binary.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use harness_host::prelude::BoxError;
use reqwest::{Body, Client, RequestBuilder, header::CONTENT_TYPE};
use serde_json::{Value, json};
use tokio::{io::AsyncWriteExt, net::TcpStream};

use crate::{
    child,
    task::{AT_ONCE, check_answer},
};

/// The actors of `harness.toml`.
#[derive(Clone, Copy)]
pub(crate) enum Token {
    Loud,
    Approver,
    Bystander,
    Quiet,
    Operator,
}

impl Token {
    pub(super) const ALL: [Self; 5] =
        [Self::Loud, Self::Approver, Self::Bystander, Self::Quiet, Self::Operator];

    /// It is also the name of its variable.
    pub(super) fn text(self) -> &'static str {
        ["LOUD", "APPROVER", "BYSTANDER", "QUIET", "OPERATOR"][self as usize]
    }
}

pub(crate) struct User {
    client: Client,
    url: String,
    token: Token,
    invocations: AtomicU64,
}

impl User {
    pub(super) fn new(url: &str, token: Token) -> Result<Self, BoxError> {
        let (client, url) = (child::client()?, url.to_owned());
        Ok(Self { client, url, token, invocations: AtomicU64::new(0) })
    }

    pub(crate) fn get(&self, path: &str) -> RequestBuilder {
        self.client.get(format!("{}{path}", self.url)).bearer_auth(self.token.text())
    }

    pub(crate) fn post(&self, path: &str, json: impl Into<Body>) -> RequestBuilder {
        let request = self.client.post(format!("{}{path}", self.url));
        request.bearer_auth(self.token.text()).header(CONTENT_TYPE, "application/json").body(json)
    }

    pub(crate) fn call(&self, capability: &str, json: impl Into<Body>) -> RequestBuilder {
        self.post(&format!("/api/v1/capabilities/{capability}"), json)
    }

    pub(crate) fn invoke(&self, json: impl Into<Body>) -> RequestBuilder {
        let id = self.invocations.fetch_add(1, Relaxed);
        self.post(&format!("/api/v1/agent/invocations/{id}"), json)
    }

    /// A turn with a call of a script's tool. It gives the session's id.
    pub(crate) async fn short_turn(&self, session: Option<&str>) -> Result<String, BoxError> {
        let route = json!({ "provider": "quiet", "model": "m" });
        let body = json!({ "input": AT_ONCE, "route": route, "sessionId": session });
        let reply = Self::success(self.invoke(body.to_string())).await?;
        check_answer(reply["message"]["content"].as_str().unwrap_or_default())?;
        Ok(reply["sessionId"].as_str().ok_or("no session")?.to_owned())
    }

    /// Sends a request's head, and leaves its body and the response to the caller.
    pub(crate) async fn open(&self, line: &str, length: usize) -> Result<TcpStream, BoxError> {
        let (host, token) = (self.url.trim_start_matches("http://"), self.token.text());
        let head = format!(
            "{line} HTTP/1.1\r\nHost: {host}\r\nAuthorization: Bearer {token}\r\n\
             Content-Type: application/json\r\nContent-Length: {length}\r\n\r\n"
        );
        let mut socket = TcpStream::connect(host).await?;
        socket.write_all(head.as_bytes()).await?;
        Ok(socket)
    }

    /// The response's JSON, or an error that quotes it.
    pub(crate) async fn success(request: RequestBuilder) -> Result<Value, BoxError> {
        let response = request.send().await?;
        match response.status() {
            status if status.is_success() => Ok(response.json().await?),
            status => Err(format!("{status}: {}", response.text().await?).into()),
        }
    }
}
