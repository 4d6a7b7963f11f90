//! The HTTP side of the commands that talk to a running host.

use std::error::Error;

use harness_agent::internal::{http_client, is_loopback};
use reqwest::{Method, RequestBuilder, Response, Url};
use serde_json::Value;

use crate::{
    Result,
    args::ClientArgs,
    config::{WebUrl, secret},
    state::StateFolder,
};

pub(crate) struct Client {
    http: reqwest::Client,
    base: Url,
    token: String,
}

impl Client {
    pub(crate) fn new(args: &ClientArgs) -> Result<Self> {
        let WebUrl(base) = WebUrl::parse(&args.url).map_err(|fault| format!("--url: {fault}"))?;
        let token = match secret("HARNESS_TOKEN") {
            Some(token) => token,
            // This machine's token is for this machine's host.
            None if !is_loopback(&base) => return Err("set HARNESS_TOKEN for that host".into()),
            None => StateFolder::locate(args.state.as_deref())?.read_token()?.ok_or(
                "there is no token: start `harness serve` with the same --state, or set HARNESS_TOKEN",
            )?,
        };
        Ok(Self { http: http_client(&base)?, base, token })
    }

    /// A request to `/api/v1/` and then `segments`, each of which is escaped.
    pub(crate) fn request(&self, method: Method, segments: &[&str]) -> RequestBuilder {
        let mut url = self.base.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(["api", "v1"]).extend(segments);
        }
        self.http.request(method, url).bearer_auth(&self.token)
    }

    /// Fails with the host's own message unless the status is a success.
    pub(crate) async fn send(&self, request: RequestBuilder) -> Result<Response> {
        let response = request.send().await.map_err(|error| {
            let causes =
                std::iter::successors(Some(&error as &dyn Error), |cause| (*cause).source());
            let cause = causes.last().map(ToString::to_string).unwrap_or_default();
            let origin = self.base.origin().ascii_serialization();
            format!("no answer from {origin}: {cause}; is `harness serve` running there?")
        })?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let body: Value = response.json().await.unwrap_or_default();
        let message = body["error"]["message"].as_str();
        Err(message.map_or_else(|| format!("the host answered {status}"), str::to_owned).into())
    }

    pub(crate) async fn json(&self, request: RequestBuilder) -> Result<Value> {
        Ok(self.send(request).await?.json().await?)
    }

    /// Every page of the list `name`, which is both its path and its field.
    pub(crate) async fn list(&self, name: &str, filter: &[(&str, &str)]) -> Result<Vec<Value>> {
        let (mut items, mut cursor) = (Vec::new(), None::<String>);
        loop {
            let request = self.request(Method::GET, &[name]).query(&[("limit", "1000")]);
            let mut page = self.json(request.query(filter).query(&[("cursor", &cursor)])).await?;
            items.extend(serde_json::from_value::<Vec<Value>>(page[name].take())?);
            cursor = page["nextCursor"].as_str().map(str::to_owned);
            if cursor.is_none() {
                return Ok(items);
            }
        }
    }
}
