use axum::{
    Json,
    body::Body,
    response::{IntoResponse, Response},
};
use harness_agent::{
    Error, ErrorCode, StoreError, TurnError,
    model::{ModelError, ModelErrorKind},
};
use http::{
    HeaderValue, StatusCode,
    header::{CONTENT_LENGTH, RETRY_AFTER, WWW_AUTHENTICATE},
};
use serde_json::{Value, json};

use crate::auth::Refusal;

/// Writes an error in the shape that a route's clients expect.
pub(super) type ErrorBody = fn(&HttpError) -> Value;

/// A refusal or failure, as an HTTP client gets it. The errors of the agent and of its store
/// convert into it, with the status and code that the API's own routes give them.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct HttpError {
    status: StatusCode,
    code: String,
    message: String,
    provider: Option<Box<ModelError>>,
    /// For an invalid input, a `{path, message}` for each fault.
    details: Box<[Value]>,
    /// A field of the body next to `error`.
    beside: Option<Box<(&'static str, Value)>>,
}

impl HttpError {
    /// Programs match on `code`, and people read `message`. The client gets both.
    pub fn new(status: StatusCode, code: impl Into<String>, message: impl Into<String>) -> Self {
        let (code, message, details) = (code.into(), message.into(), Box::default());
        Self { status, code, message, provider: None, details, beside: None }
    }

    #[cfg(feature = "plugins")]
    pub(super) fn beside(self, name: &'static str, value: Value) -> Self {
        Self { beside: Some(Box::new((name, value))), ..self }
    }

    /// 400 `INVALID_REQUEST`
    pub fn invalid(message: impl Into<String>) -> Self {
        Error::Invalid(message.into()).into()
    }

    /// 403 `FORBIDDEN`
    pub fn forbidden(message: impl Into<String>) -> Self {
        Self::new(StatusCode::FORBIDDEN, "FORBIDDEN", message)
    }

    pub(super) fn no_such_route() -> Self {
        Self::new(StatusCode::NOT_FOUND, "ROUTE_NOT_FOUND", "there is no such route")
    }

    pub(super) fn wrong_method() -> Self {
        let message = "the route does not take this method; see the `Allow` header";
        Self::new(StatusCode::METHOD_NOT_ALLOWED, "METHOD_NOT_ALLOWED", message)
    }

    /// The same failure under the status and code that another protocol has for it.
    #[must_use]
    pub fn renamed(self, status: StatusCode, code: impl Into<String>) -> Self {
        Self { status, code: code.into(), ..self }
    }

    /// The same failure as a 424, for a request that must not be sent again. Clients retry 408,
    /// 409, 429 and 5xx by themselves, and some also go by the provider's hints, so those are left out.
    #[must_use]
    pub fn unsafe_to_retry(self) -> Self {
        Self { status: StatusCode::FAILED_DEPENDENCY, provider: None, ..self }
    }

    /// The response's status.
    pub fn status(&self) -> StatusCode {
        self.status
    }

    /// The response's body in the API's own shape, `{"error": {"code", "message"}}`.
    pub fn body(&self) -> Value {
        let mut error = self.provider.as_ref().map_or(json!({}), |provider| json!(provider));
        error["code"] = self.code.as_str().into();
        error["message"] = self.message.as_str().into();
        if !self.details.is_empty() {
            error["details"] = json!(self.details);
        }
        [("error", error)].into_iter().chain(self.beside.as_deref().cloned()).collect()
    }
}

/// An application's own axum handlers can therefore fail with it too.
impl IntoResponse for HttpError {
    fn into_response(self) -> Response {
        let mut response = (self.status, Json(self.body())).into_response();
        if let Some(wait) = self.provider.as_deref().and_then(ModelError::retry_after) {
            response.headers_mut().insert(RETRY_AFTER, wait.as_secs().into());
        } else if matches!(&*self.code, "BUSY" | "QUEUE_FULL") {
            // Room comes as other work ends, which can be at any moment.
            response.headers_mut().insert(RETRY_AFTER, 1.into());
        }
        response.extensions_mut().insert(self);
        response
    }
}

/// Gives an error the body that its route speaks.
pub(super) fn render(mut response: Response, shape: impl FnOnce() -> ErrorBody) -> Response {
    // Here, since an envelope can have this status too.
    if response.status() == StatusCode::UNAUTHORIZED {
        response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    if let Some(error) = response.extensions_mut().remove::<HttpError>() {
        let body = shape()(&error);
        *response.body_mut() = Body::from(body.to_string());
        response.headers_mut().remove(CONTENT_LENGTH);
    }
    response
}

impl From<Error> for HttpError {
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

impl From<StoreError> for HttpError {
    fn from(error: StoreError) -> Self {
        Error::from(error).into()
    }
}

fn status(error: &Error) -> StatusCode {
    match error {
        Error::Invalid(_) => StatusCode::BAD_REQUEST,
        Error::AttachmentTooLarge(_) => StatusCode::PAYLOAD_TOO_LARGE,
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
        Error::QueueFull { .. } | Error::Busy { .. } | Error::Overloaded { .. } => {
            StatusCode::TOO_MANY_REQUESTS
        }
        Error::Turn(TurnError::StepLimit { .. } | TurnError::OutputInvalid { .. }) => {
            StatusCode::UNPROCESSABLE_ENTITY
        }
        // Clients do not retry this status, and a retry would only be stopped again.
        Error::Turn(TurnError::Stopped { .. }) => StatusCode::FAILED_DEPENDENCY,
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

impl From<Refusal> for HttpError {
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
