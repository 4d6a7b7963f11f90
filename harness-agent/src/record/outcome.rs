use serde::{Deserialize, Serialize};

use super::{Omission, Wait};
use crate::model::{Answer, FinishReason, ModelError, ModelErrorKind, RouteId};

/// How a turn ended, as its invocation keeps it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "status", rename_all = "lowercase")]
#[expect(clippy::large_enum_variant, reason = "the large one is the usual one")]
pub(crate) enum Outcome {
    /// The answer's usage is the sum over all steps.
    Completed {
        steps: u32,
        answer: Answer,
        /// The log's entry that has the answer's message, which is then empty here.
        #[serde(rename = "messageSeq", default, skip_serializing_if = "Option::is_none")]
        message_seq: Option<u64>,
        /// The one that has its typed answer.
        #[serde(rename = "outputSeq", default, skip_serializing_if = "Option::is_none")]
        output_seq: Option<u64>,
        #[serde(rename = "waitingFor", default, skip_serializing_if = "Vec::is_empty")]
        waiting_for: Vec<Wait>,
        /// The model that gave the last answer.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        route: Option<RouteId>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        omissions: Vec<Omission>,
    },
    /// It steered the turn of this other invocation, whose outcome is its own.
    Joined {
        invocation: String,
    },
    Unanswered {
        error: TurnError,
    },
}

impl Outcome {
    pub(crate) fn finish_reason(&self) -> Option<FinishReason> {
        match self {
            Self::Completed { answer, .. } => Some(answer.finish_reason),
            _ => None,
        }
    }

    pub(crate) fn error(&self) -> Option<&TurnError> {
        match self {
            Self::Unanswered { error } => Some(error),
            _ => None,
        }
    }

    pub(crate) fn waiting_for(&self) -> &[Wait] {
        match self {
            Self::Completed { waiting_for, .. } => waiting_for,
            _ => &[],
        }
    }
}

impl From<TurnError> for Outcome {
    fn from(error: TurnError) -> Self {
        Self::Unanswered { error }
    }
}

/// How a turn ended, in one word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum TurnStatus {
    /// The model answered.
    Completed,
    /// It was cancelled.
    Cancelled,
    /// It ended with another [`TurnError`].
    Failed,
}

impl TurnStatus {
    pub(crate) fn of(error: Option<&TurnError>) -> Self {
        match error {
            None => Self::Completed,
            Some(TurnError::Cancelled) => Self::Cancelled,
            Some(_) => Self::Failed,
        }
    }
}

/// Why a turn ended without an answer. It is final: the same invocation gives it again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(tag = "cause", rename_all = "snake_case")]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message explains its fields")]
pub enum TurnError {
    /// Someone cancelled it, or its caller went away.
    #[error("the turn was cancelled")]
    Cancelled,
    /// The job waited for an approval or a result, and none came in time.
    #[error("what the job was waiting for did not come in time")]
    Expired,
    /// The last attempt at a model request failed.
    #[error(transparent)]
    Model(ModelError),
    /// The model kept calling tools.
    #[error("the turn reached its limit of {limit} steps without an answer; raise `max_steps`")]
    StepLimit { limit: u32 },
    /// The model's last try at a [typed answer](crate::TurnRequest::output_schema) had these faults.
    #[error("the model's answer does not fit the output schema: {}", .faults.join("; "))]
    OutputInvalid { faults: Vec<String> },
    /// Its route was withdrawn after it was accepted, or a hook chose one that does not exist.
    #[error("the model route `{route}` is not registered: it was withdrawn, or a hook chose it")]
    RouteGone { route: RouteId },
    /// A hook or a prompt section failed. The cause is in the host's log.
    #[error("the hook `{hook}` failed; the host's log has the cause")]
    Hook { hook: String },
    /// A hook has [ended it](crate::hooks::Stop), for a reason that the user may be told.
    #[error("{message}")]
    Stopped { code: String, message: String },
    /// Its host died too many times.
    #[error("the turn was given up after {takeovers} takeovers; send it again with a new id")]
    Abandoned { takeovers: u32 },
    /// Its session's log has an event that this version cannot read.
    #[error("{message}")]
    Unreadable { message: String },
    /// It was read from an [`Event`](crate::Event)'s JSON, which has no more of an error than this.
    #[error("{message}")]
    Reported { code: String, message: String },
}

impl TurnError {
    /// A stable name for the kind of error.
    pub fn code(&self) -> &str {
        match self {
            Self::Cancelled => "CANCELLED",
            Self::Expired => "WAIT_EXPIRED",
            Self::Model(error) if error.kind() == ModelErrorKind::Timeout => "PROVIDER_TIMEOUT",
            Self::Model(_) => "PROVIDER_ERROR",
            Self::StepLimit { .. } => "STEP_LIMIT",
            Self::OutputInvalid { .. } => "OUTPUT_INVALID",
            Self::RouteGone { .. } => "NO_ROUTE",
            Self::Hook { .. } => "HOOK_FAILED",
            Self::Abandoned { .. } => "TURN_ABANDONED",
            Self::Unreadable { .. } => "STORE_UNREADABLE",
            Self::Stopped { code, .. } | Self::Reported { code, .. } => code,
        }
    }
}
