use std::{
    fmt,
    sync::{Mutex, PoisonError},
};

use harness_agent::Agent;
use harness_core::{Actor, Share};
use http::{StatusCode, request::Parts};
use serde::de::DeserializeOwned;

use crate::http::{error::HttpError, extract, json_body};

/// What an [`HttpRoute`](super::HttpRoute)'s handler gets. Where a part of it is not as the handler
/// asks, the error is the 4xx that says so.
///
/// Its body counts towards `in_flight_bytes` until it is dropped.
pub struct HttpRequest {
    pub(super) agent: Agent,
    pub(super) actor: Actor,
    pub(super) head: Parts,
    pub(super) parameters: Vec<(String, String)>,
    pub(super) body: Vec<u8>,
    pub(super) json_depth: usize,
    pub(super) memory: Mutex<Share>,
}

impl HttpRequest {
    /// The authenticated caller.
    pub fn actor(&self) -> &Actor {
        &self.actor
    }

    /// The host's agent.
    pub fn agent(&self) -> &Agent {
        &self.agent
    }

    /// The path's `{name}` or `{*name}`, percent-decoded.
    pub fn param(&self, name: &str) -> Result<&str, HttpError> {
        let found = self.parameters.iter().find(|(known, _)| known == name);
        found.map(|(_, value)| value.as_str()).ok_or_else(|| {
            let message = format!("the route's path has no parameter `{name}`");
            HttpError::new(StatusCode::INTERNAL_SERVER_ERROR, "INTERNAL_ERROR", message)
        })
    }

    /// The query string.
    pub fn query<T: DeserializeOwned>(&self) -> Result<T, HttpError> {
        extract::query(&self.head.uri)
    }

    /// The first header of this name.
    pub fn header(&self, name: &str) -> Result<Option<&str>, HttpError> {
        extract::text_header(&self.head.headers, name)
    }

    /// The body as a JSON object, within `json_depth` and `json_tree_bytes`. An empty one counts as
    /// `{}`.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, HttpError> {
        json_body::check_media_type(&self.head.headers, self.body.len() as u64)?;
        let mut memory = self.memory.lock().unwrap_or_else(PoisonError::into_inner);
        json_body::parse(&self.body, self.json_depth, &self.agent, &mut memory)
    }

    /// The body as it came.
    pub fn body(&self) -> &[u8] {
        &self.body
    }
}

impl fmt::Debug for HttpRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut request = f.debug_struct("HttpRequest");
        request.field("actor", &self.actor).field("uri", &self.head.uri).finish_non_exhaustive()
    }
}
