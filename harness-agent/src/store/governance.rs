//! What every store does for approvals and audit. Each method is one transaction.
//!
//! Terms, payloads and bodies are JSON text, as in [`backend`](super::backend).

use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;

use super::backend::{Host, NewTurn, Owner, SessionLease, Stored};
use crate::record::ApprovalStatus;

#[derive(Clone, Debug)]
pub(crate) struct NewApproval {
    pub(crate) id: String,
    pub(crate) owner: Owner,
    /// The lease of the turn that asks.
    pub(crate) session: Option<SessionLease>,
    pub(crate) fingerprint: String,
    /// Names the very call that asks, so that asking again after a crash makes no second one.
    pub(crate) call_key: Option<String>,
    pub(crate) expires_in: Duration,
    pub(crate) terms: String,
    pub(crate) payload: String,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ApprovalRow {
    /// Rises in order of creation.
    pub(crate) no: i64,
    pub(crate) id: String,
    pub(crate) status: ApprovalStatus,
    /// Rises with each transition, and so fences whoever read it before.
    pub(crate) version: i64,
    /// Whether its expiry has passed, by the store's clock.
    pub(crate) lapsed: bool,
    pub(crate) fingerprint: String,
    pub(crate) created_at: Timestamp,
    pub(crate) expires_at: Timestamp,
    pub(crate) terms: String,
    pub(crate) payload: Option<String>,
}

impl ApprovalRow {
    /// Expired as soon as its time has passed, whether or not a host has noticed.
    pub(crate) fn effective_status(&self) -> ApprovalStatus {
        match self.status {
            ApprovalStatus::Pending if self.lapsed => ApprovalStatus::Expired,
            status => status,
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct ApprovalFilter {
    pub(crate) tenant: Option<String>,
    pub(crate) requester: Option<String>,
    /// Matched against [`ApprovalRow::effective_status`].
    pub(crate) status: Option<ApprovalStatus>,
    pub(crate) before: i64,
    pub(crate) limit: usize,
}

#[derive(Debug)]
pub(crate) struct Transition {
    pub(crate) no: i64,
    pub(crate) version: i64,
    pub(crate) unless_lapsed: bool,
    pub(crate) status: ApprovalStatus,
    pub(crate) payload: String,
    /// If not, the host has it for the length of a lease, and then it is due.
    pub(crate) settles: bool,
    /// Queued in the same commit, however long the queue.
    pub(crate) follow_up: Option<NewTurn>,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Moved {
    /// With the lease on the follow-up's session, if this host got it.
    Done(Option<SessionLease>),
    /// Someone else moved it first, or it has lapsed. Nothing was written.
    Lost,
}

#[derive(Clone, Debug)]
pub(crate) struct AuditRow {
    pub(crate) owner: Owner,
    pub(crate) capability_id: Option<String>,
    pub(crate) execution_id: String,
    pub(crate) body: String,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct AuditFilter {
    pub(crate) actor: Option<String>,
    pub(crate) capability_id: Option<String>,
    pub(crate) execution_id: Option<String>,
    /// Then `after` counts downwards, and 0 is still the start.
    pub(crate) is_newest_first: bool,
}

#[async_trait]
pub(crate) trait Governance: Send + Sync {
    /// Stores a pending approval, unless one of that fingerprint is open or has that call key.
    /// Gives whichever stands, or `None` if the session is gone or the lease is lost.
    async fn request_approval(&self, approval: NewApproval) -> Stored<Option<ApprovalRow>>;

    async fn approval(&self, tenant: Option<&str>, id: &str) -> Stored<Option<ApprovalRow>>;

    /// How many of the owner's are pending and have not lapsed.
    async fn pending_approvals(&self, owner: &Owner) -> Stored<usize>;

    /// Newest first.
    async fn approvals(&self, query: ApprovalFilter) -> Stored<Vec<ApprovalRow>>;

    async fn move_approval(&self, host: &Host, transition: Transition) -> Stored<Moved>;

    /// Keeps an unsettled approval for another lease. False if it has moved on.
    async fn keep_approval(&self, host: &Host, no: i64, version: i64) -> Stored<bool>;

    /// Those that are pending past their expiry, or unsettled past their host's lease.
    async fn due_approvals(&self, limit: usize) -> Stored<Vec<ApprovalRow>>;

    async fn append_audit(&self, rows: Vec<AuditRow>) -> Stored<()>;

    /// The number and body of a tenant's records after `after`, oldest first.
    async fn audit(
        &self,
        tenant: Option<&str>,
        filter: &AuditFilter,
        after: i64,
        limit: usize,
    ) -> Stored<Vec<(i64, String)>>;
}
