//! Reads a request's body as JSON, within the limits.

use std::sync::Arc;

use axum::extract::{FromRequest, Request};
use harness_agent::Agent;
use harness_core::{
    Share,
    json::{OutlineFault, offload, weigh},
};
use http::{HeaderMap, StatusCode, header::CONTENT_TYPE};
use serde::de::DeserializeOwned;

use super::{
    error::HttpError,
    extract::Shared,
    limits::{HttpLimits, MAX_JSON_DEPTH},
    upload::{Limit, charge, read},
};

/// A JSON object, and the memory that it takes. No body at all counts as `{}`.
///
/// The agent takes memory of its own for what it is given, so drop this before handing that on.
pub(super) struct JsonBody<T>(pub(super) T, pub(super) Share);

impl<T: DeserializeOwned + Send + 'static> FromRequest<Arc<Shared>> for JsonBody<T> {
    type Rejection = HttpError;

    async fn from_request(request: Request, shared: &Arc<Shared>) -> Result<Self, HttpError> {
        let HttpLimits { request_body_bytes, json_depth, body_timeout, .. } = shared.limits;
        let (limit, (head, body)) =
            (Limit(request_body_bytes, "request_body_bytes"), request.into_parts());
        let mut memory = shared.memory_for(&head.extensions);
        let bytes = read(body, body_timeout, &mut memory, |length| {
            check_media_type(&head.headers, length)?;
            limit.admit(length)
        });
        let (bytes, shared) = (bytes.await?, Arc::clone(shared));
        let parsing = offload(bytes.len(), move || {
            (parse(&bytes, json_depth, shared.harness.agent(), &mut memory), memory)
        });
        let (value, memory) = parsing.await;
        let value = value?;
        memory.pace().await;
        Ok(Self(value, memory))
    }
}

pub(super) fn check_media_type(headers: &HeaderMap, length: u64) -> Result<(), HttpError> {
    let media_type = headers.get(CONTENT_TYPE).and_then(|v| v.to_str().ok()?.split(';').next());
    let is_json = media_type.is_some_and(|it| it.trim().eq_ignore_ascii_case("application/json"));
    (is_json || length == 0).then_some(()).ok_or_else(|| {
        let message = "send the body with `Content-Type: application/json`";
        HttpError::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "UNSUPPORTED_MEDIA_TYPE", message)
    })
}

/// `memory` grows to what the value will take before that is made.
pub(super) fn parse<T: DeserializeOwned>(
    bytes: &[u8],
    json_depth: usize,
    agent: &Agent,
    memory: &mut Share,
) -> Result<T, HttpError> {
    let bytes = if bytes.is_empty() { b"{}" } else { bytes };
    // serde would fill a struct from an array, by position.
    if !bytes.trim_ascii_start().starts_with(b"{") {
        return Err(HttpError::invalid("the body must be a JSON object"));
    }
    let weight = weigh(bytes, json_depth.min(MAX_JSON_DEPTH), agent.settings().json_tree_bytes);
    let weight = weight.map_err(|fault| match fault {
        OutlineFault::TooDeep(_) => HttpError::invalid(format!("the body {fault} (`json_depth`)")),
        OutlineFault::TooHeavy(_) => {
            let message = format!("the body {fault} (`json_tree_bytes`)");
            HttpError::new(StatusCode::PAYLOAD_TOO_LARGE, "BODY_TOO_LARGE", message)
        }
        _ => HttpError::invalid(format!("the body {fault}")),
    })?;
    charge(memory, weight)?;

    let mut json = serde_json::Deserializer::from_slice(bytes);
    json.disable_recursion_limit();
    let value = T::deserialize(&mut json).and_then(|value| json.end().map(|()| value));
    value.map_err(|error| HttpError::invalid(format!("the body is not valid: {error}")))
}
