use std::{borrow::Cow, sync::Arc, time::SystemTime};

use harness_core::{Actor, ActorKind};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{ErrorCode, Surface, system_time};

/// One line of the audit log. It holds ids, hashes and durations, and never an input, an output,
/// or text that a policy or handler wrote.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct AuditRecord {
    /// What happened.
    #[serde(rename = "type")]
    pub kind: AuditKind,
    pub(crate) at: Timestamp,
    /// The same in all the records of one call, from its request through any approval to its end.
    #[serde(default, skip_serializing_if = "str::is_empty")]
    pub execution_id: Arc<str>,
    /// The capability, or the name that was asked for if there is none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub capability_id: Option<Arc<str>>,
    /// Who was acting.
    pub actor: ActorRef,
    /// How the call arrived.
    pub surface: Surface,
    /// The session.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session_id: Option<Arc<str>>,
    /// The revision of the plugin whose code it is, unless that is compiled in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<Arc<str>>,
    /// The SHA-256 of the validated input, written with sorted keys.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input_hash: Option<Arc<str>>,
    /// The approval.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval_id: Option<Arc<str>>,
    /// The id of whoever decided it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approver: Option<Arc<str>>,
    /// The code that the caller got.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub code: Option<ErrorCode>,
    /// The true reason for a denial, such as `hidden`, which the code may conceal.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<Cow<'static, str>>,
    /// What each policy has decided since the call's previous record.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub policies: Vec<PolicyRecord>,
    /// From the handler's start to its end, in microseconds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub duration_micros: Option<u64>,
    /// The number of a retry, or of the capabilities that were listed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub count: Option<u64>,
    /// The id of the actor whose session an admin read or deleted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<Arc<str>>,
}

impl AuditRecord {
    pub(crate) fn new(kind: AuditKind, id: Arc<str>, actor: &Actor, surface: Surface) -> Self {
        Self {
            kind,
            at: Timestamp::now(),
            execution_id: id,
            capability_id: None,
            actor: ActorRef::of(actor),
            surface,
            session_id: None,
            revision: None,
            input_hash: None,
            approval_id: None,
            approver: None,
            code: None,
            reason: None,
            policies: Vec::new(),
            duration_micros: None,
            count: None,
            owner: None,
        }
    }

    /// When it happened.
    pub fn at(&self) -> SystemTime {
        system_time(self.at)
    }
}

/// The kinds of [`AuditRecord`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum AuditKind {
    /// A call arrived.
    #[serde(rename = "capability.requested")]
    Requested,
    /// It was refused before its handler started.
    #[serde(rename = "capability.denied")]
    Denied,
    /// It waits for a decision.
    #[serde(rename = "capability.approval_requested")]
    ApprovalRequested,
    /// Someone allowed it.
    #[serde(rename = "capability.approved")]
    Approved,
    /// Someone refused it.
    #[serde(rename = "capability.rejected")]
    Rejected,
    /// Its handler is about to run.
    #[serde(rename = "capability.started")]
    Started,
    /// Its handler failed, and is run again.
    #[serde(rename = "capability.retried")]
    Retried,
    /// The handler has left its result to be given later.
    #[serde(rename = "capability.deferred")]
    Deferred,
    /// It gave an output.
    #[serde(rename = "capability.completed")]
    Completed,
    /// It started and gave none, or nobody knows how it ended.
    #[serde(rename = "capability.failed")]
    Failed,
    /// It was cancelled.
    #[serde(rename = "capability.cancelled")]
    Cancelled,
    /// An actor was told what it may call.
    #[serde(rename = "capabilities.discovered")]
    Discovered,
    /// An admin read or listed another's sessions.
    #[serde(rename = "session.read")]
    SessionRead,
    /// An admin deleted another's session.
    #[serde(rename = "session.deleted")]
    SessionDeleted,
    /// A page has called a plugin's backend. The capability id is `PLUGIN/METHOD`.
    #[serde(rename = "bridge.rpc")]
    Rpc,
}

/// Who an actor is, without its roles and attributes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
#[expect(missing_docs, reason = "`Actor` documents each")]
pub struct ActorRef {
    pub id: Arc<str>,
    pub kind: ActorKind,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tenant: Option<Arc<str>>,
}

impl ActorRef {
    pub(crate) fn of(actor: &Actor) -> Self {
        Self { id: actor.id().into(), kind: actor.kind(), tenant: actor.tenant().map(Arc::from) }
    }
}

/// One policy's decision, in an [`AuditRecord`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PolicyRecord {
    /// The policy.
    pub name: Arc<str>,
    /// When it was asked.
    pub phase: Phase,
    /// `allow`, `require-approval`, `hide`, `deny` or `failed`.
    pub decision: Cow<'static, str>,
}

/// The points of the pipeline at which policies are asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Phase {
    /// When capabilities are listed, and again before a call's input is looked at.
    Discovery,
    /// Once the input is valid.
    Invocation,
    /// Just before the handler, after any approval.
    Execution,
}
