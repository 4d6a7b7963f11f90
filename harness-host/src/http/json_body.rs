//! Reads a request's body as JSON, within the limits.

use std::sync::Arc;

use axum::extract::{FromRequest, Request};
use harness_core::internal::{OutlineFault, check_outline};
use http::{HeaderMap, StatusCode, header::CONTENT_TYPE};
use serde::de::DeserializeOwned;

use super::{
    error::ApiError,
    extract::Shared,
    limits::{HttpLimits, MAX_JSON_DEPTH},
    upload::{Limit, read},
};

/// A JSON object. No body at all counts as `{}`.
pub(super) struct JsonBody<T>(pub(super) T);

impl<T: DeserializeOwned> FromRequest<Arc<Shared>> for JsonBody<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, shared: &Arc<Shared>) -> Result<Self, ApiError> {
        let HttpLimits { request_body_bytes, json_depth, body_timeout, .. } = shared.limits;
        let (limit, is_json) =
            (Limit(request_body_bytes, "request_body_bytes"), is_json(request.headers()));
        let bytes = read(request.into_body(), body_timeout, |length| {
            if length > 0 && !is_json {
                let message = "send the body with `Content-Type: application/json`";
                let status = StatusCode::UNSUPPORTED_MEDIA_TYPE;
                return Err(ApiError::new(status, "UNSUPPORTED_MEDIA_TYPE", message));
            }
            limit.admit(length)
        });
        let bytes = bytes.await?;
        let bytes = if bytes.is_empty() { &b"{}"[..] } else { &bytes };
        // serde would fill a struct from an array, by position.
        if !bytes.trim_ascii_start().starts_with(b"{") {
            return Err(ApiError::invalid("the body must be a JSON object"));
        }
        let outline = check_outline(bytes, json_depth.min(MAX_JSON_DEPTH));
        outline.map_err(|fault| match fault {
            OutlineFault::TooDeep(_) => {
                ApiError::invalid(format!("the body {fault} (`json_depth`)"))
            }
            OutlineFault::ReservedKey => ApiError::invalid(format!("the body {fault}")),
        })?;

        let mut json = serde_json::Deserializer::from_slice(bytes);
        json.disable_recursion_limit();
        let value = T::deserialize(&mut json).and_then(|value| json.end().map(|()| Self(value)));
        value.map_err(|error| ApiError::invalid(format!("the body is not valid: {error}")))
    }
}

fn is_json(headers: &HeaderMap) -> bool {
    let media_type = headers.get(CONTENT_TYPE).and_then(|v| v.to_str().ok()?.split(';').next());
    media_type.is_some_and(|name| name.trim().eq_ignore_ascii_case("application/json"))
}
