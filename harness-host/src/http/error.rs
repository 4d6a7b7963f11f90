use axum::{
    body::Body,
    response::{IntoResponse, Response},
};
use harness_agent::{
    Error, ErrorCode, StoreError, TurnError,
    model::{ModelError, ModelErrorKind},
};
use http::{
    HeaderValue, StatusCode,
    header::{CONTENT_LENGTH, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE},
};
use serde_json::{Value, json};

use crate::auth::Refusal;

/// A refusal or failure. As a response it is only a status until [`render`] gives it the body
/// that its route speaks.
#[derive(Clone, Debug)]
pub(super) struct ApiError {
    status: StatusCode,
    code: String,
    message: String,
    provider: Option<Box<ModelError>>,
    /// For an invalid input, a `{path, message}` for each fault.
    details: Box<[Value]>,
    /// A field of the body next to `error`.
    beside: Option<Box<(&'static str, Value)>>,
}

impl ApiError {
    pub(super) fn new(status: StatusCode, code: &str, message: impl Into<String>) -> Self {
        let (code, message, details) = (code.to_owned(), message.into(), Box::default());
        Self { status, code, message, provider: None, details, beside: None }
    }

    #[cfg(feature = "plugins")]
    pub(super) fn beside(self, name: &'static str, value: Value) -> Self {
        Self { beside: Some(Box::new((name, value))), ..self }
    }

    pub(super) fn invalid(message: impl Into<String>) -> Self {
        Error::Invalid(message.into()).into()
    }

    pub(super) fn forbidden(message: impl Into<String>) -> Self {
        Self::new(StatusCode::FORBIDDEN, "FORBIDDEN", message)
    }

    pub(super) fn no_such_route() -> Self {
        Self::new(StatusCode::NOT_FOUND, "ROUTE_NOT_FOUND", "there is no such route")
    }

    /// The same failure, for a request that must not be sent again. Clients retry 408, 409, 429 and
    /// 5xx by themselves, and some also go by the provider's hints, so those are left out.
    pub(super) fn unsafe_to_retry(self) -> Self {
        Self { status: StatusCode::FAILED_DEPENDENCY, provider: None, ..self }
    }

    fn body(&self) -> Value {
        let mut error = self.provider.as_ref().map_or(json!({}), |provider| json!(provider));
        error["code"] = self.code.as_str().into();
        error["message"] = self.message.as_str().into();
        if !self.details.is_empty() {
            error["details"] = json!(self.details);
        }
        [("error", error)].into_iter().chain(self.beside.as_deref().cloned()).collect()
    }

    pub(super) fn openai_body(&self) -> Value {
        let mut body = self.body();
        body["error"]["param"] = Value::Null;
        body["error"]["type"] = match self.status {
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
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let mut response = self.status.into_response();
        if let Some(wait) = self.provider.as_deref().and_then(ModelError::retry_after) {
            response.headers_mut().insert(RETRY_AFTER, wait.as_secs().into());
        }
        response.extensions_mut().insert(self);
        response
    }
}

pub(super) fn render(mut response: Response, speaks_openai: bool) -> Response {
    // Here, since an envelope can have this status too.
    if response.status() == StatusCode::UNAUTHORIZED {
        response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    if let Some(error) = response.extensions_mut().remove::<ApiError>() {
        let body = if speaks_openai { error.openai_body() } else { error.body() };
        *response.body_mut() = Body::from(body.to_string());
        response.headers_mut().remove(CONTENT_LENGTH);
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    }
    response
}

impl ApiError {
    /// A program written for OpenAI shortens its history when it sees this status and code.
    pub(super) fn for_openai(error: Error) -> Self {
        let error = Self::from(error);
        match error.provider.as_deref().map(ModelError::kind) {
            Some(ModelErrorKind::ContextOverflow) => {
                let code = "context_length_exceeded".to_owned();
                Self { status: StatusCode::BAD_REQUEST, code, ..error }
            }
            _ => error,
        }
    }
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        let provider = match &error {
            Error::Turn(TurnError::Model(provider)) => Some(Box::new(provider.clone())),
            _ => None,
        };
        if let Error::Store(cause) = &error {
            tracing::error!("{cause}");
        }
        let message = match &error {
            // A driver's own words may name a file, a server or an account.
            Error::Store(StoreError::Unavailable(_)) => {
                "the database is unavailable; the host's log has the cause".to_owned()
            }
            _ => error.to_string(),
        };
        let details = match &error {
            Error::Refused(refusal) => refusal.details.as_slice().into(),
            _ => Box::default(),
        };
        Self { provider, details, ..Self::new(status(&error), error.code(), message) }
    }
}

fn status(error: &Error) -> StatusCode {
    match error {
        Error::Invalid(_) => StatusCode::BAD_REQUEST,
        Error::NotFound { .. } | Error::Deleted => StatusCode::NOT_FOUND,
        Error::Conflict { .. }
        | Error::NotWaiting { .. }
        | Error::Turn(TurnError::Cancelled | TurnError::Expired) => StatusCode::CONFLICT,
        Error::Refused(refusal) => match refusal.code {
            ErrorCode::InputInvalid | ErrorCode::OutputInvalid => StatusCode::BAD_REQUEST,
            ErrorCode::Unauthenticated => StatusCode::UNAUTHORIZED,
            ErrorCode::Forbidden | ErrorCode::PolicyDenied | ErrorCode::ApprovalSelfApproval => {
                StatusCode::FORBIDDEN
            }
            ErrorCode::ApprovalConsumed
            | ErrorCode::ApprovalRejected
            | ErrorCode::ApprovalExpired => StatusCode::CONFLICT,
            // The call still waits, and a host that has its capability can take the request.
            ErrorCode::CapabilityNotFound => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        },
        Error::QueueFull { .. } | Error::Busy { .. } => StatusCode::TOO_MANY_REQUESTS,
        Error::Turn(TurnError::StepLimit { .. }) => StatusCode::UNPROCESSABLE_ENTITY,
        Error::Turn(TurnError::Model(provider)) if provider.kind() == ModelErrorKind::Timeout => {
            StatusCode::GATEWAY_TIMEOUT
        }
        Error::Turn(TurnError::Model(_)) => StatusCode::BAD_GATEWAY,
        Error::NoRoute { .. }
        | Error::Turn(TurnError::RouteGone { .. })
        | Error::ShuttingDown
        | Error::Store(_) => StatusCode::SERVICE_UNAVAILABLE,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    }
}

impl From<Refusal> for ApiError {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Unauthenticated(why) => {
                Self::new(StatusCode::UNAUTHORIZED, "UNAUTHENTICATED", why)
            }
            Refusal::Forbidden(why) => Self::forbidden(why),
            Refusal::Unavailable(why) => {
                Self::new(StatusCode::SERVICE_UNAVAILABLE, "AUTHENTICATOR_UNAVAILABLE", why)
            }
        }
    }
}
