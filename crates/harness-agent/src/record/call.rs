use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Displays a unit variant by its name in JSON.
macro_rules! display_as_serialized {
    ($($type:ty),+) => {$(
        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.serialize(f)
            }
        }
    )+};
}
display_as_serialized!(Surface, SideEffect, Risk, ErrorCode);

/// How a call arrived.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Surface {
    /// A model asked for it in a turn.
    Agent,
    /// An MCP client asked for it.
    Mcp,
    /// The application, or an HTTP client, asked for it by id.
    Direct,
    /// Background work asked for it.
    Workflow,
}

/// What a capability does to the world.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum SideEffect {
    /// It only computes.
    None,
    /// It reads, and changes nothing.
    Read,
    /// It changes the application's data.
    Write,
    /// It removes something for good.
    Destructive,
    /// It acts outside the application, as sending a message does.
    External,
}

impl SideEffect {
    /// Whether running it twice is as harmless as running it once.
    pub fn is_read_only(self) -> bool {
        matches!(self, Self::None | Self::Read)
    }
}

/// How much harm a wrong call could do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
#[expect(missing_docs, reason = "the names are the scale")]
pub enum Risk {
    Low,
    Medium,
    High,
    Critical,
}

/// The one result of a call, the same on every surface.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "status", rename_all = "kebab-case", rename_all_fields = "camelCase")]
#[non_exhaustive]
#[must_use = "a call that failed is an envelope too"]
pub enum Envelope {
    /// The handler ran and returned this.
    Ok {
        /// The handler's output.
        data: Value,
    },
    /// The call was refused, or failed.
    Error {
        /// Why.
        error: CallError,
    },
}

impl Envelope {
    /// The output, or why there is none.
    pub fn into_result(self) -> Result<Value, CallError> {
        match self {
            Self::Ok { data } => Ok(data),
            Self::Error { error } => Err(error),
        }
    }

    /// The error's code, if this is an error.
    pub fn code(&self) -> Option<ErrorCode> {
        match self {
            Self::Error { error } => Some(error.code),
            _ => None,
        }
    }
}

impl From<CallError> for Envelope {
    fn from(error: CallError) -> Self {
        Self::Error { error }
    }
}

impl From<Result<Value, CallError>> for Envelope {
    fn from(result: Result<Value, CallError>) -> Self {
        result.map_or_else(Self::from, |data| Self::Ok { data })
    }
}

/// Why a call gave no output, in words that are safe to show a model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{code}: {message}")]
#[non_exhaustive]
pub struct CallError {
    /// The stable code.
    pub code: ErrorCode,
    /// What happened, and what to do.
    pub message: String,
    /// Whether making the same call again is safe and may succeed.
    pub retryable: bool,
    /// For invalid input, a `{path, message}` for each fault.
    pub details: Vec<Value>,
}

impl CallError {
    /// An error that is not retryable and has no details.
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), retryable: false, details: Vec::new() }
    }

    pub(crate) fn with_retryable(self, retryable: bool) -> Self {
        Self { retryable, ..self }
    }

    pub(crate) fn not_started() -> Self {
        Self::new(ErrorCode::Cancelled, "The call was cancelled before it started.")
            .with_retryable(true)
    }

    pub(crate) fn cancelled() -> Self {
        Self::new(ErrorCode::Cancelled, "The call was cancelled.").with_retryable(true)
    }

    pub(crate) fn policy_failed() -> Self {
        Self::new(ErrorCode::PolicyFailed, "The call could not be checked, so it did not run.")
    }

    pub(crate) fn outcome_unknown() -> Self {
        let message = "The call started and was interrupted, so it may or may not have taken \
            effect. Do not repeat it: check first, or ask the user.";
        Self::new(ErrorCode::OutcomeUnknown, message)
    }
}

/// The codes of [`CallError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[non_exhaustive]
pub enum ErrorCode {
    /// It does not exist, or this caller may not know of it.
    CapabilityNotFound,
    /// The input does not fit the schema.
    InputInvalid,
    /// The application does not let this actor do this.
    Forbidden,
    /// A policy or hook refused the call.
    PolicyDenied,
    /// A policy or hook could not decide, which refuses the call.
    PolicyFailed,
    /// The handler failed.
    ExecutionFailed,
    /// The handler's output does not fit its schema or a limit.
    OutputInvalid,
    /// The handler started, and nobody knows how it ended.
    OutcomeUnknown,
    /// The handler ran past its deadline.
    Timeout,
    /// The call was cancelled.
    Cancelled,
    /// The runtime failed.
    InternalError,
}
