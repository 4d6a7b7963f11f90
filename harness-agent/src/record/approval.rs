use std::{collections::BTreeSet, sync::Arc, time::SystemTime};

use harness_core::Actor;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{ActorRef, Envelope, Execution, Surface, system_time};
use crate::{json, model::RouteId, scope::Scope};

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
    /// The call's result, or why there is none. It is absent until the approval is settled.
    pub outcome: Option<Envelope>,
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
    /// Its time ran out, or its session was deleted.
    Expired,
    /// It has been used, and can yield nothing more.
    Consumed,
}

/// What an approval covers. It never changes, and holds no input.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Terms {
    pub(crate) execution_id: Arc<str>,
    pub(crate) capability_id: Arc<str>,
    pub(crate) actor: Arc<Actor>,
    pub(crate) surface: Surface,
    pub(crate) scope: Scope,
    pub(crate) session_id: Option<Arc<str>>,
    /// For the turn that tells the session.
    pub(crate) route: Option<RouteId>,
    pub(crate) idempotency_key: Option<String>,
    pub(crate) input_hash: Arc<str>,
    pub(crate) revision: Option<Arc<str>>,
    pub(crate) preview_hash: Option<Arc<str>>,
    pub(crate) types: BTreeSet<String>,
}

impl Terms {
    /// Equal for two requests exactly if one approval can serve both. Roles and attributes are left
    /// out: a new token or a context hook changes them, and a second approval would run twice.
    pub(crate) fn fingerprint(&self) -> String {
        let Self { capability_id, actor, surface, scope, session_id, input_hash, .. } = self;
        let who =
            json!([actor.tenant(), actor.id(), surface, scope, session_id, self.idempotency_key]);
        let what = json!([capability_id, self.revision, input_hash, self.preview_hash]);
        json::digest(&json!([who, what, self.types]))
    }
}

/// The part of an approval that changes, and that goes when its session is deleted.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Payload {
    pub(crate) input: Arc<Value>,
    /// In a list, so that a redaction to null differs from none.
    pub(crate) redacted_input: Option<[Value; 1]>,
    pub(crate) preview: Option<String>,
    pub(crate) reasons: Vec<String>,
    pub(crate) approver: Option<Arc<Actor>>,
    pub(crate) comment: Option<String>,
    /// Set in the commit that consumes the approval, before the handler starts.
    pub(crate) execution: Option<Execution>,
    pub(crate) takeovers: u32,
    pub(crate) outcome: Option<Envelope>,
}

impl Payload {
    pub(crate) fn view(
        &self,
        id: &str,
        terms: &Terms,
        status: ApprovalStatus,
        (created_at, expires_at): (Timestamp, Timestamp),
    ) -> Approval {
        Approval {
            id: id.to_owned(),
            status,
            capability_id: terms.capability_id.to_string(),
            input: self.redacted_input.as_ref().map_or(&*self.input, |[shown]| shown).clone(),
            preview: self.preview.clone(),
            requester: ActorRef::of(&terms.actor),
            surface: terms.surface,
            session_id: terms.session_id.as_deref().map(str::to_owned),
            types: terms.types.clone(),
            reasons: self.reasons.clone(),
            approver: self.approver.as_deref().map(ActorRef::of),
            comment: self.comment.clone(),
            outcome: self.outcome.clone(),
            created_at,
            expires_at,
        }
    }
}

/// How an approval ended, as its session and its model are told.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Resolution {
    /// The approval.
    pub approval_id: String,
    /// What it was for.
    pub capability_id: String,
    /// Consumed, rejected or expired.
    pub status: ApprovalStatus,
    /// What its decider said.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub comment: Option<String>,
    /// The call's result, or why there is none.
    pub outcome: Envelope,
}

/// A resolution on its way through its session's inbox.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Notice {
    pub(crate) resolution: Resolution,
    /// Present if the handler was started.
    pub(crate) execution: Option<Execution>,
    /// If nobody decided, there is no news worth a model's answer, and it is only logged.
    pub(crate) starts_turn: bool,
}
