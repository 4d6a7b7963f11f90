//! A stored execution: what was asked for, and how far it has come.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use harness_core::Actor;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{ActorRef, Approval, ApprovalStatus, Envelope, Job, SideEffect, Surface};
use crate::{json, scope::Scope};

/// A handler's start, as recovery needs to know it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Start {
    /// The execution's.
    pub(crate) id: String,
    pub(crate) capability_id: String,
    pub(crate) side_effect: SideEffect,
    pub(crate) repeatable: bool,
    pub(crate) input_hash: String,
}

/// What an execution is, and so what an approval covers. It never changes, and holds no input.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Terms {
    pub(crate) execution_id: Arc<str>,
    pub(crate) capability_id: Arc<str>,
    pub(crate) actor: Arc<Actor>,
    pub(crate) surface: Surface,
    pub(crate) scope: Scope,
    pub(crate) session_id: Option<Arc<str>>,
    pub(crate) idempotency_key: Option<String>,
    /// Of the request as it came with that key, which a repeat must match.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) request_hash: Option<String>,
    pub(crate) input_hash: Arc<str>,
    pub(crate) revision: Option<Arc<str>>,
    pub(crate) preview_hash: Option<Arc<str>>,
    /// The types of approval that it needs.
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

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum State {
    /// It waits for a decision, until it expires.
    Pending,
    /// It is approved, and a host has a lease to start it.
    Ready,
    /// Its start is stored, and a host has a lease to run it.
    Running,
    /// It waits for its result, until its deadline.
    Deferred,
    /// It lost its host, and only a repeat with its key has the input to go on with.
    Interrupted,
    #[default]
    Done,
}

/// The part of an execution that changes, and that goes when its session is deleted.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Payload {
    pub(crate) state: State,
    /// Null if only its caller can go on with it.
    pub(crate) input: Arc<Value>,
    #[serde(skip_serializing_if = "Forwarding::is_none")]
    pub(crate) forwarding: Forwarding,
    /// In a list, so that a redaction to null differs from none.
    pub(crate) redacted_input: Option<[Value; 1]>,
    pub(crate) preview: Option<String>,
    pub(crate) reasons: Vec<String>,
    pub(crate) approver: Option<Arc<Actor>>,
    pub(crate) comment: Option<String>,
    pub(crate) correction: Option<Correction>,
    #[serde(rename = "execution")]
    pub(crate) start: Option<Start>,
    pub(crate) takeovers: u32,
    pub(crate) deferral: Option<Deferral>,
    /// It may be set while the handler still runs, by a result that came early.
    pub(crate) outcome: Option<Envelope>,
    /// Of a result as it was given, by which the same one is known again.
    pub(crate) result_hash: Option<String>,
    pub(crate) job: Option<Job>,
    /// Whether the job's turn has stopped watching, and so must be told through the inbox.
    pub(crate) is_awaited: bool,
    /// Whether it ended because its invocation was cancelled.
    pub(crate) is_withdrawn: bool,
    /// The invocation in which the job goes on.
    pub(crate) continuation: Option<String>,
}

/// The calls that a call began as, such as one of a gateway. The policies of each apply to it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Forwarding {
    pub(crate) via: Vec<Hop>,
    /// In place of the capability's own.
    pub(crate) timeout: Option<Duration>,
}

impl Forwarding {
    fn is_none(&self) -> bool {
        self.via.is_empty()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Hop {
    pub(crate) capability_id: String,
    /// Format 1 did not keep it.
    pub(crate) input: Option<Arc<Value>>,
}

/// The input that an approver put in place of the requester's.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Correction {
    pub(crate) input: Arc<Value>,
    pub(crate) input_hash: Arc<str>,
}

/// What a handler said of the result that is to come.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Deferral {
    pub(crate) message: String,
    pub(crate) is_waited_through: bool,
    /// The field of the result that the session's next message fills, if one does.
    pub(crate) message_field: Option<String>,
}

impl Payload {
    /// The execution as its approvers see it.
    pub(crate) fn approval(
        &self,
        id: &str,
        terms: &Terms,
        status: ApprovalStatus,
        (created_at, expires_at): (Timestamp, Timestamp),
    ) -> Approval {
        // An approver must see all that the new input replaces, and all that follows from it.
        let is_editable = self.redacted_input.is_none()
            && terms.preview_hash.is_none()
            && self.forwarding.is_none();
        Approval {
            id: id.to_owned(),
            status,
            capability_id: terms.capability_id.to_string(),
            input: self.redacted_input.as_ref().map_or(&*self.input, |[shown]| shown).clone(),
            corrected_input: self.correction.as_ref().map(|it| Value::clone(&it.input)),
            preview: self.preview.clone(),
            requester: ActorRef::of(&terms.actor),
            surface: terms.surface,
            session_id: terms.session_id.as_deref().map(str::to_owned),
            types: terms.types.clone(),
            reasons: self.reasons.clone(),
            approver: self.approver.as_deref().map(ActorRef::of),
            comment: self.comment.clone(),
            outcome: self.outcome.clone(),
            is_editable,
            created_at,
            expires_at,
        }
    }
}
