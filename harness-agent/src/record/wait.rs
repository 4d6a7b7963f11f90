//! What a call can wait for, and how its session hears of the end.

use serde::{Deserialize, Serialize};

use super::{CallError, Envelope, ErrorCode, Resolution, Review, Start};

/// Something that an open call waits for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Wait {
    /// Whether it is a decision or a result.
    pub kind: WaitKind,
    /// The approval's id, or for a result the execution's.
    pub id: String,
    /// The call.
    pub call_id: String,
    /// Whether the turn's caller [goes on waiting](crate::Later::waited_through) too.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub waited_through: bool,
}

/// The kinds of [`Wait`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum WaitKind {
    /// Someone must [decide](crate::Agent::decide).
    Approval,
    /// The handler has run, and its result is [given later](crate::Agent::complete).
    Result,
}

/// How a deferred call ended, as its session is told.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct DeferredResult {
    /// The execution.
    pub execution_id: String,
    /// What was called.
    pub capability_id: String,
    /// The call that waited for it.
    pub call_id: Option<String>,
    /// The result that was given, or why there is none.
    pub outcome: Envelope,
}

/// The end of a wait of either kind.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Settlement {
    /// That of the [`Wait`].
    pub(crate) id: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) call_id: Option<String>,
    pub(crate) capability_id: String,
    pub(crate) outcome: Envelope,
    /// Present if the handler was started.
    #[serde(rename = "execution", default, skip_serializing_if = "Option::is_none")]
    pub(crate) start: Option<Start>,
    /// Present if the wait was for an approval.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) review: Option<Review>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) was_deferred: bool,
}

/// A [`Settlement`] as the API shows it.
pub(crate) enum Shown {
    Approval(Resolution),
    Result(DeferredResult),
}

impl Settlement {
    pub(crate) fn shown(self) -> Shown {
        let Self { id, call_id, capability_id, outcome, review, .. } = self;
        let Some(Review { approval_id, status, approver, comment, corrected_input }) = review
        else {
            return Shown::Result(DeferredResult {
                execution_id: id,
                capability_id,
                call_id,
                outcome,
            });
        };
        Shown::Approval(Resolution {
            approval_id,
            capability_id,
            call_id,
            status,
            approver,
            comment,
            corrected_input,
            outcome,
        })
    }

    /// The model planned the later calls for one outcome: that this one ran as it was written.
    pub(crate) fn halt(&self) -> Option<Halt> {
        let is_corrected = self.review.as_ref().is_some_and(|it| it.corrected_input.is_some());
        match self.outcome.code() {
            _ if self.was_deferred => Some(Halt::Deferred),
            _ if is_corrected => Some(Halt::Corrected),
            Some(ErrorCode::ApprovalRejected) => Some(Halt::Rejected),
            Some(_) => Some(Halt::Unfulfilled),
            None => None,
        }
    }
}

/// Why the later calls of an answer do not start. All but the first stop every one of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Halt {
    /// This stops only those that have side effects.
    Failed,
    Unfulfilled,
    Rejected,
    Corrected,
    Deferred,
    NewMessage,
}

impl Halt {
    /// The result of a call that it stops.
    pub(crate) fn error(self) -> CallError {
        let why = match self {
            Self::Failed => "an earlier call with side effects was denied or failed",
            Self::Unfulfilled => "an earlier call that had to wait did not succeed",
            Self::Rejected => "an earlier call was rejected",
            Self::Corrected => "an approver changed an earlier call",
            Self::Deferred => "it was made before the result of an earlier call was known",
            Self::NewMessage => "a new message arrived first",
        };
        let message =
            format!("The call did not start, because {why}. Make it again if it is still right.");
        CallError::new(ErrorCode::NotStarted, message)
    }
}
