use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Why one attempt at a model request failed. Its message is logged and shown to the caller, so
/// an adapter keeps keys out of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
#[serde(rename_all = "camelCase")]
pub struct ModelError {
    kind: ModelErrorKind,
    message: String,
    retryable: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    retry_after_seconds: Option<u64>,
    /// For an overflow, what it has shown the model's window to be.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) window_tokens: Option<u64>,
}

/// The kinds of [`ModelError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ModelErrorKind {
    /// The key was refused.
    Auth,
    /// Too many requests, or no credit left.
    RateLimit,
    /// The request does not fit the model's context.
    ContextOverflow,
    /// The provider refused the request for another reason.
    BadRequest,
    /// The provider failed, or could not be reached.
    Unavailable,
    /// The answer ended before it was complete.
    Truncated,
    /// The provider went silent.
    Timeout,
    /// What came back breaks the protocol or a size limit.
    Malformed,
}

impl std::fmt::Display for ModelErrorKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

impl ModelError {
    /// An error that is retryable if errors of its kind usually are.
    pub fn new(kind: ModelErrorKind, message: impl Into<String>) -> Self {
        use ModelErrorKind::{RateLimit, Timeout, Truncated, Unavailable};
        let retryable = matches!(kind, RateLimit | Unavailable | Truncated | Timeout);
        Self {
            kind,
            message: message.into(),
            retryable,
            retry_after_seconds: None,
            window_tokens: None,
        }
    }

    /// Overrides whether the same request may succeed later.
    #[must_use]
    pub fn with_retryable(self, retryable: bool) -> Self {
        Self { retryable, ..self }
    }

    /// Records the wait that the provider asked for, rounded up to whole seconds.
    #[must_use]
    pub fn with_retry_after(self, wait: Duration) -> Self {
        let seconds = wait.as_secs().saturating_add(u64::from(wait.subsec_nanos() > 0));
        Self { retry_after_seconds: Some(seconds), ..self }
    }

    /// Rewrites the message.
    #[must_use]
    pub(crate) fn map_message(self, rewrite: impl FnOnce(String) -> String) -> Self {
        Self { message: rewrite(self.message), ..self }
    }

    /// The kind.
    pub fn kind(&self) -> ModelErrorKind {
        self.kind
    }

    /// Whether the same request may succeed later.
    pub fn is_retryable(&self) -> bool {
        self.retryable
    }

    /// The wait that the provider asked for.
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after_seconds.map(Duration::from_secs)
    }
}
