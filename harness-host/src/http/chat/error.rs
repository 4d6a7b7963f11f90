//! Errors as OpenAI's clients know them.

use harness_agent::{Error, TurnError, model::ModelErrorKind};
use http::StatusCode;
use serde_json::Value;

use crate::HttpError;

pub(super) fn body(error: &HttpError) -> Value {
    let mut body = error.body();
    body["error"]["param"] = Value::Null;
    body["error"]["type"] = match error.status() {
        StatusCode::UNAUTHORIZED => "authentication_error",
        StatusCode::FORBIDDEN => "permission_error",
        StatusCode::TOO_MANY_REQUESTS => "rate_limit_error",
        // In a stream, which has no status, clients infer one from this.
        status if status.is_client_error() => "invalid_request_error",
        _ => "server_error",
    }
    .into();
    body
}

pub(super) fn translate(error: Error) -> HttpError {
    match &error {
        // A program written for OpenAI shortens its history when it sees this status and code.
        Error::Turn(TurnError::Model(cause)) if cause.kind() == ModelErrorKind::ContextOverflow => {
            HttpError::from(error).renamed(StatusCode::BAD_REQUEST, "context_length_exceeded")
        }
        _ => error.into(),
    }
}
