//! Reads a request's body as JSON, within the limits.

use std::sync::Arc;

use axum::extract::{FromRequest, Request};
use futures::TryStreamExt;
use http::{HeaderMap, StatusCode, header::CONTENT_TYPE};
use http_body::Body as _;
use serde::de::DeserializeOwned;
use tokio::time::timeout;

use super::{
    error::ApiError,
    extract::Shared,
    limits::{HttpLimits, MAX_JSON_DEPTH},
};

/// `serde_json` parses the string under such a key as more JSON, out of the depth limit's sight.
const RESERVED_KEYS: &str = "$serde_json::private::";

/// A JSON object. No body at all counts as `{}`.
pub(super) struct JsonBody<T>(pub(super) T);

impl<T: DeserializeOwned> FromRequest<Arc<Shared>> for JsonBody<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, shared: &Arc<Shared>) -> Result<Self, ApiError> {
        let HttpLimits { request_body_bytes, json_depth, body_timeout } = shared.limits;
        let bytes =
            timeout(body_timeout, read(request, request_body_bytes)).await.map_err(|_| {
                let message =
                    format!("the body did not arrive within {body_timeout:?} (`body_seconds`)");
                ApiError::new(StatusCode::REQUEST_TIMEOUT, "BODY_TIMEOUT", message)
            })??;
        let bytes = if bytes.is_empty() { &b"{}"[..] } else { &bytes };
        check_outline(bytes, json_depth.min(MAX_JSON_DEPTH))?;

        let mut json = serde_json::Deserializer::from_slice(bytes);
        json.disable_recursion_limit();
        let value = T::deserialize(&mut json).and_then(|value| json.end().map(|()| Self(value)));
        value.map_err(|error| ApiError::invalid(format!("the body is not valid: {error}")))
    }
}

async fn read(request: Request, limit: usize) -> Result<Vec<u8>, ApiError> {
    let (head, body) = request.into_parts();
    let is_json = is_json(&head.headers);
    let admit = |length: u64| {
        if length > 0 && !is_json {
            let message = "send the body with `Content-Type: application/json`";
            Err(ApiError::new(
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                "UNSUPPORTED_MEDIA_TYPE",
                message,
            ))
        } else if length > limit as u64 {
            let message =
                format!("the body is over the limit of {limit} bytes (`request_body_bytes`)");
            Err(ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "BODY_TOO_LARGE", message))
        } else {
            Ok(())
        }
    };
    admit(body.size_hint().lower())?;

    let broke_off = |error| ApiError::invalid(format!("the body broke off: {error}"));
    let (mut all, mut chunks) = (Vec::new(), body.into_data_stream());
    while let Some(chunk) = chunks.try_next().await.map_err(broke_off)? {
        admit((all.len() + chunk.len()) as u64)?;
        all.extend_from_slice(&chunk);
    }
    Ok(all)
}

fn is_json(headers: &HeaderMap) -> bool {
    let media_type = headers.get(CONTENT_TYPE).and_then(|v| v.to_str().ok()?.split(';').next());
    media_type.is_some_and(|name| name.trim().eq_ignore_ascii_case("application/json"))
}

/// Refuses what the parser must not see. The parser afterwards finds what else is wrong.
fn check_outline(json: &[u8], max_depth: usize) -> Result<(), ApiError> {
    // serde would fill a struct from an array, by position.
    if !json.trim_ascii_start().starts_with(b"{") {
        return Err(ApiError::invalid("the body must be a JSON object"));
    }
    let (mut depth, mut in_string, mut escaped, mut string_start) = (0_usize, false, false, None);
    for (at, byte) in json.iter().enumerate() {
        match (in_string, byte) {
            (true, _) if escaped => escaped = false,
            (true, b'\\') => escaped = true,
            (true, b'"') => in_string = false,
            (false, b'"') => (in_string, string_start) = (true, Some(at)),
            (false, b':') if string_start.take().is_some_and(|key| is_reserved(&json[key..at])) => {
                return Err(ApiError::invalid(format!("no key may start with `{RESERVED_KEYS}`")));
            }
            (false, b'[' | b'{') if depth == max_depth => {
                let message = format!("the body nests deeper than {max_depth} (`json_depth`)");
                return Err(ApiError::invalid(message));
            }
            (false, b'[' | b'{') => depth += 1,
            (false, b']' | b'}') => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    Ok(())
}

fn is_reserved(quoted_key: &[u8]) -> bool {
    matches!(quoted_key.get(1), Some(b'$' | b'\\'))
        && serde_json::from_slice::<String>(quoted_key).is_ok_and(|k| k.starts_with(RESERVED_KEYS))
}
