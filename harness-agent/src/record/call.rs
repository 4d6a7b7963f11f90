use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{ApprovalStatus, AuditKind, Phase, TurnStatus};
use crate::model::Attachment;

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
display_as_serialized!(
    Surface,
    SideEffect,
    Risk,
    ErrorCode,
    ApprovalStatus,
    AuditKind,
    Phase,
    TurnStatus
);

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
    #[non_exhaustive]
    Ok {
        /// The handler's output.
        data: Value,
        /// The images and PDFs that it [attached](crate::Call::attach). In a session they are
        /// references, and elsewhere they have their bytes.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        attachments: Vec<Attachment>,
    },
    /// The call has not run. It will if someone approves it.
    #[non_exhaustive]
    ApprovalRequired {
        /// The approval, which will hold the outcome.
        approval_id: String,
        /// Why it is needed, in words for a model.
        message: String,
    },
    /// The handler has set its work going, and the result is [given later](crate::Agent::complete).
    #[non_exhaustive]
    Deferred {
        /// The execution, which will hold the result.
        execution_id: String,
        /// What it waits for, in words for a person or a model.
        message: String,
    },
    /// The call was refused, or failed.
    Error {
        /// Why.
        error: CallError,
    },
}

impl Envelope {
    /// The output, or why there is none. A required approval becomes `APPROVAL_PENDING`, with its
    /// `approvalId` in the details, and a deferred result `RESULT_PENDING`, with its `executionId`.
    pub fn into_result(self) -> Result<Value, CallError> {
        match self {
            Self::Ok { data, .. } => Ok(data),
            Self::ApprovalRequired { approval_id, message } => Err(CallError {
                details: vec![json!({ "approvalId": approval_id })],
                ..CallError::new(ErrorCode::ApprovalPending, message)
            }),
            Self::Deferred { execution_id, message } => Err(CallError {
                details: vec![json!({ "executionId": execution_id })],
                ..CallError::new(ErrorCode::ResultPending, message)
            }),
            Self::Error { error } => Err(error),
        }
    }

    /// The execution whose result is to come later, if the call was deferred.
    pub fn execution_id(&self) -> Option<&str> {
        match self {
            Self::Deferred { execution_id, .. } => Some(execution_id),
            _ => None,
        }
    }

    /// The images and PDFs that came with the output.
    pub fn attachments(&self) -> &[Attachment] {
        match self {
            Self::Ok { attachments, .. } => attachments,
            _ => &[],
        }
    }

    pub(crate) fn attachments_mut(&mut self) -> &mut [Attachment] {
        match self {
            Self::Ok { attachments, .. } => attachments,
            _ => &mut [],
        }
    }

    /// For a reader who gets them beside the envelope's JSON, and not in it.
    pub(crate) fn take_attachments(&mut self) -> Vec<Attachment> {
        match self {
            Self::Ok { attachments, .. } => std::mem::take(attachments),
            _ => Vec::new(),
        }
    }

    pub(crate) fn is_in_doubt(&self) -> bool {
        matches!(self, Self::Error { error } if error.in_doubt)
    }

    /// Format 1 told of a doubt only by an error's code or its last sentence.
    pub(crate) fn upgrade(&mut self) {
        if let Self::Error { error } = self {
            error.in_doubt = error.message.ends_with(IN_DOUBT)
                || matches!(error.code, ErrorCode::OutcomeUnknown | ErrorCode::OutputInvalid);
        }
    }

    /// The approval that the call waits for, if it does.
    pub fn approval_id(&self) -> Option<&str> {
        match self {
            Self::ApprovalRequired { approval_id, .. } => Some(approval_id),
            _ => None,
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
        result.map_or_else(Self::from, |data| Self::Ok { data, attachments: Vec::new() })
    }
}

/// What a model, which reads messages, is told of a write that may have happened.
const IN_DOUBT: &str = " It had started, so it may still have taken effect.";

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
    /// Whether the call had started, and may have had its side effects all the same.
    #[serde(rename = "inDoubt", default, skip_serializing_if = "std::ops::Not::not")]
    pub in_doubt: bool,
}

impl CallError {
    /// An error that is not retryable and has no details.
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self {
            code,
            message: message.into(),
            retryable: false,
            details: Vec::new(),
            in_doubt: false,
        }
    }

    pub(crate) fn with_retryable(self, retryable: bool) -> Self {
        Self { retryable, ..self }
    }

    pub(crate) fn in_doubt(self) -> Self {
        Self { message: self.message + IN_DOUBT, retryable: false, in_doubt: true, ..self }
    }

    pub(crate) fn not_started() -> Self {
        Self::new(ErrorCode::Cancelled, "The call was cancelled before it started.")
            .with_retryable(true)
    }

    /// The same for every cause, and without the name, so that it tells nothing of what exists.
    pub(crate) fn not_found() -> Self {
        Self::new(ErrorCode::CapabilityNotFound, "There is no such capability.")
    }

    pub(crate) fn cancelled() -> Self {
        Self::new(ErrorCode::Cancelled, "The call was cancelled.").with_retryable(true)
    }

    pub(crate) fn internal() -> Self {
        Self::new(ErrorCode::InternalError, "The call did not run, because of a fault in the host.")
    }

    pub(crate) fn expired() -> Self {
        Self::new(ErrorCode::ApprovalExpired, "The approval expired, so the call did not run.")
    }

    pub(crate) fn rejected(comment: Option<&str>) -> Self {
        let message = "The approval was rejected, so the call did not run.";
        let comment = comment.map(|comment| format!(" The approver said: {comment}"));
        Self::new(ErrorCode::ApprovalRejected, message.to_owned() + &comment.unwrap_or_default())
    }

    pub(crate) fn policy_failed() -> Self {
        Self::new(ErrorCode::PolicyFailed, "The call could not be checked, so it did not run.")
    }

    pub(crate) fn outcome_unknown() -> Self {
        let message = "The call started and was interrupted, so it may or may not have taken \
            effect. Do not repeat it: check first, or ask the user.";
        Self { in_doubt: true, ..Self::new(ErrorCode::OutcomeUnknown, message) }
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
    /// The call has no actor, or the application no longer knows it.
    Unauthenticated,
    /// The application does not let this actor do this.
    Forbidden,
    /// A policy or hook refused the call.
    PolicyDenied,
    /// A policy or hook could not decide, which refuses the call.
    PolicyFailed,
    /// The call belongs to an approval, whose outcome is the one that counts.
    ApprovalPending,
    /// The approval was rejected.
    ApprovalRejected,
    /// The approval's time ran out.
    ApprovalExpired,
    /// The approval has been granted already, and yields only one execution.
    ApprovalConsumed,
    /// The stored input is not the one that was approved.
    ApprovalInputMismatch,
    /// The requester may not decide this approval.
    ApprovalSelfApproval,
    /// The code, the stored request or the demands have changed since it was approved.
    ApprovalResumeMismatch,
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
    /// The call did not start, because of an earlier call in its answer or a new message.
    NotStarted,
    /// The call was deferred, and its result is yet to be given.
    ResultPending,
    /// Audit is strict, and the call's start could not be stored.
    AuditUnavailable,
    /// The runtime failed.
    InternalError,
}

impl ErrorCode {
    /// The code as JSON has it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::CapabilityNotFound => "CAPABILITY_NOT_FOUND",
            Self::InputInvalid => "INPUT_INVALID",
            Self::Unauthenticated => "UNAUTHENTICATED",
            Self::Forbidden => "FORBIDDEN",
            Self::PolicyDenied => "POLICY_DENIED",
            Self::PolicyFailed => "POLICY_FAILED",
            Self::ApprovalPending => "APPROVAL_PENDING",
            Self::ApprovalRejected => "APPROVAL_REJECTED",
            Self::ApprovalExpired => "APPROVAL_EXPIRED",
            Self::ApprovalConsumed => "APPROVAL_CONSUMED",
            Self::ApprovalInputMismatch => "APPROVAL_INPUT_MISMATCH",
            Self::ApprovalSelfApproval => "APPROVAL_SELF_APPROVAL",
            Self::ApprovalResumeMismatch => "APPROVAL_RESUME_MISMATCH",
            Self::ExecutionFailed => "EXECUTION_FAILED",
            Self::OutputInvalid => "OUTPUT_INVALID",
            Self::OutcomeUnknown => "OUTCOME_UNKNOWN",
            Self::Timeout => "TIMEOUT",
            Self::Cancelled => "CANCELLED",
            Self::NotStarted => "NOT_STARTED",
            Self::ResultPending => "RESULT_PENDING",
            Self::AuditUnavailable => "AUDIT_UNAVAILABLE",
            Self::InternalError => "INTERNAL_ERROR",
        }
    }
}
