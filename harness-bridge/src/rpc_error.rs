use std::fmt;

use harness_core::BoxError;
use serde::{Deserialize, Serialize};

const MAX_MESSAGE_BYTES: usize = 4096;
const UNEXPLAINED: &str = "The handler failed.";

/// Why a call gave no result. Any error converts into one with `?`, and is then private: it goes to
/// the log, and the page hears only that the handler failed.
pub struct RpcError {
    code: RpcCode,
    message: String,
    pub(crate) cause: Option<BoxError>,
}

impl RpcError {
    /// A failure whose message the page may read.
    pub fn public(message: impl AsRef<str>) -> Self {
        Self::new(RpcCode::HandlerError, message.as_ref())
    }

    /// The kind of failure.
    pub fn code(&self) -> RpcCode {
        self.code
    }

    /// What the page is told.
    pub fn message(&self) -> &str {
        &self.message
    }

    pub(crate) fn new(code: RpcCode, message: &str) -> Self {
        // The wire has no empty messages.
        let message = if message.is_empty() { UNEXPLAINED } else { message };
        Self {
            code,
            message: message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)].to_owned(),
            cause: None,
        }
    }

    pub(crate) fn stale() -> Self {
        Self::new(
            RpcCode::StaleClient,
            "This page does not run the current revision of the plugin.",
        )
    }

    pub(crate) fn cancelled() -> Self {
        Self::new(RpcCode::Cancelled, "The call was cancelled.")
    }
}

impl<E: Into<BoxError>> From<E> for RpcError {
    fn from(error: E) -> Self {
        Self { cause: Some(error.into()), ..Self::public(UNEXPLAINED) }
    }
}

impl fmt::Debug for RpcError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.cause {
            Some(cause) => cause.fmt(f),
            None => write!(f, "{}: {}", self.code.as_str(), self.message),
        }
    }
}

/// The kind of an [`RpcError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RpcCode {
    /// The page does not run the current revision of that plugin.
    StaleClient,
    /// The plugin has no such method.
    MethodUnavailable,
    /// The page cancelled it or left, or the plugin was unloaded.
    Cancelled,
    /// The handler failed, or the call is over a limit.
    HandlerError,
}

impl RpcCode {
    /// As it is on the wire.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::StaleClient => "stale_client",
            Self::MethodUnavailable => "method_unavailable",
            Self::Cancelled => "cancelled",
            Self::HandlerError => "handler_error",
        }
    }
}
