use std::{collections::BTreeSet, time::SystemTime};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{ActorRef, Envelope, Surface, system_time};

/// A call that waits, or waited, for someone to allow it. It serialises as the HTTP API sends it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Approval {
    /// Names it in decisions, events and audit records.
    pub id: String,
    /// Where it stands.
    pub status: ApprovalStatus,
    /// What would run.
    pub capability_id: String,
    /// The input as approvers may see it. It is null once its session is deleted.
    pub input: Value,
    /// What ran in place of `input`, if the approver corrected it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub corrected_input: Option<Value>,
    /// What the call would do, if its capability [can say](crate::Capability::preview).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub preview: Option<String>,
    /// Who asked, and as whom it runs.
    pub requester: ActorRef,
    /// How the call arrived.
    pub surface: Surface,
    /// The requester's session, which is told the outcome.
    pub session_id: Option<String>,
    /// A decider needs the right for each of these.
    pub types: BTreeSet<String>,
    /// Why it is needed.
    pub reasons: Vec<String>,
    /// Who decided it.
    pub approver: Option<ActorRef>,
    /// What they said.
    pub comment: Option<String>,
    /// The call's result, or why there is none. It is absent until the call has run or been refused.
    pub outcome: Option<Envelope>,
    /// Whether its capability lets an approver correct the input.
    #[serde(skip)]
    pub(crate) is_editable: bool,
    pub(crate) created_at: Timestamp,
    pub(crate) expires_at: Timestamp,
}

impl Approval {
    /// When it was asked for.
    pub fn created_at(&self) -> SystemTime {
        system_time(self.created_at)
    }

    /// After this it can be neither decided nor started.
    pub fn expires_at(&self) -> SystemTime {
        system_time(self.expires_at)
    }
}

/// The states of an [`Approval`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ApprovalStatus {
    /// Nobody has decided.
    Pending,
    /// It is granted, and about to be checked again and run.
    Approved,
    /// It was refused.
    Rejected,
    /// Its time ran out, its invocation was cancelled, or its session was deleted.
    Expired,
    /// It has been used, and can yield nothing more.
    Consumed,
}

/// What became of an approval, and who saw to that.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Review {
    /// The approval.
    pub approval_id: String,
    /// Where it stood then.
    pub status: ApprovalStatus,
    /// Who decided it, if anyone did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approver: Option<ActorRef>,
    /// What they said.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub comment: Option<String>,
    /// What they had run in place of the model's input.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub corrected_input: Option<Value>,
}

/// How an approval ended, as its session is told.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Resolution {
    /// The approval.
    pub approval_id: String,
    /// What it was for.
    pub capability_id: String,
    /// The call that waited for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call_id: Option<String>,
    /// Consumed, rejected or expired.
    pub status: ApprovalStatus,
    /// Who decided it, if anyone did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approver: Option<ActorRef>,
    /// What its decider said.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub comment: Option<String>,
    /// What ran in place of the model's input, if the decider corrected that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub corrected_input: Option<Value>,
    /// The call's result, or why there is none.
    pub outcome: Envelope,
}
