//! What every store does for executions and audit. Each method is one transaction.
//!
//! Terms, payloads and bodies are JSON text, as in [`backend`](super::backend).

use std::{collections::BTreeSet, time::Duration};

use async_trait::async_trait;
use jiff::Timestamp;

use super::backend::{Host, NewTurn, Owner, SessionLease, SessionNo, Stored};
use crate::record::ApprovalStatus;

#[derive(Clone, Debug)]
pub(crate) struct NewExecution {
    /// Its approval's id if it needs one, and else its execution id.
    pub(crate) id: String,
    pub(crate) execution_id: String,
    pub(crate) needs_approval: bool,
    /// The types of approval that it needs.
    pub(crate) types: BTreeSet<String>,
    pub(crate) owner: Owner,
    /// The lease of the turn that makes the call.
    pub(crate) session: Option<SessionLease>,
    /// Names that very call in its session, so that a host which takes over finds it.
    pub(crate) call_key: Option<String>,
    /// The hash of its owner and its idempotency key.
    pub(crate) key: Option<String>,
    pub(crate) fingerprint: String,
    /// Until its approval expires, or else until its lease lapses.
    pub(crate) due_in: Duration,
    pub(crate) terms: String,
    pub(crate) payload: String,
    /// Stored only if the execution is.
    pub(crate) audit: Vec<AuditRow>,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Created {
    New(ExecutionRow),
    /// One with the same key, or an open approval with the same fingerprint.
    Known(ExecutionRow),
    /// The session is gone, or its lease is lost.
    Fenced,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct ExecutionRow {
    /// Rises in order of creation.
    pub(crate) no: i64,
    pub(crate) id: String,
    pub(crate) session: Option<SessionNo>,
    /// That of its approval, if it has one.
    pub(crate) status: Option<ApprovalStatus>,
    /// Rises with each transition, and so fences whoever read it before.
    pub(crate) version: i64,
    /// Rises with each change of holder, and so fences whoever ran it before.
    pub(crate) lease_number: i64,
    /// Whether its approval's expiry has passed, by the store's clock.
    pub(crate) lapsed: bool,
    /// Whether its expiry, lease or deadline has, whichever applies now.
    pub(crate) is_due: bool,
    pub(crate) fingerprint: String,
    pub(crate) created_at: Timestamp,
    pub(crate) expires_at: Timestamp,
    pub(crate) terms: String,
    /// It goes when its session is deleted. A list may also leave out one that is large.
    pub(crate) payload: Option<String>,
}

impl ExecutionRow {
    /// Expired as soon as its time has passed, whether or not a host has noticed.
    pub(crate) fn effective_status(&self) -> Option<ApprovalStatus> {
        match self.status {
            Some(ApprovalStatus::Pending) if self.lapsed => Some(ApprovalStatus::Expired),
            status => status,
        }
    }
}

/// How an execution is found.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Lookup<'a> {
    /// By [`NewExecution::id`].
    Id(&'a str),
    ExecutionId(&'a str),
    Key(&'a str),
    Call(SessionNo, &'a str),
}

/// Whether someone may decide the approvals that need these types.
pub(crate) type MayDecide<'a> = &'a (dyn Fn(&BTreeSet<String>) -> bool + Sync);

#[derive(Clone, Copy)]
pub(crate) struct ApprovalFilter<'a> {
    pub(crate) reader: &'a Owner,
    /// Which of its tenant's approvals the reader gets beside its own. A store may also give those
    /// whose types are too long for its index.
    pub(crate) may_decide: Option<MayDecide<'a>>,
    /// Matched against [`ExecutionRow::effective_status`].
    pub(crate) status: Option<ApprovalStatus>,
    pub(crate) before: i64,
    pub(crate) limit: usize,
}

#[derive(Debug)]
pub(crate) struct Transition {
    pub(crate) no: i64,
    pub(crate) version: i64,
    pub(crate) unless_lapsed: bool,
    pub(crate) status: Option<ApprovalStatus>,
    pub(crate) lease_number: i64,
    pub(crate) due: Due,
    /// With `None` the execution is forgotten, and its key is free again.
    pub(crate) payload: Option<String>,
    /// Queued in the same commit, however long the queue.
    pub(crate) follow_up: Option<NewTurn>,
    pub(crate) audit: Vec<AuditRow>,
}

impl Transition {
    /// Forgets `row`, unless it is given a payload.
    pub(crate) fn settling(row: &ExecutionRow) -> Self {
        let &ExecutionRow { no, version, status, lease_number, .. } = row;
        let (payload, follow_up, audit) = Default::default();
        Self {
            no,
            version,
            unless_lapsed: false,
            status,
            lease_number,
            due: Due::Never,
            payload,
            follow_up,
            audit,
        }
    }
}

/// When a host must next look at an execution.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Due {
    Unchanged,
    In(Duration),
    /// It is settled, and ages from now on.
    Never,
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
    pub(crate) line: AuditLine,
}

/// A record as it is stored.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct AuditLine {
    pub(crate) capability_id: Option<String>,
    pub(crate) execution_id: String,
    /// The other fields. Format 1 has those two here as well.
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
    async fn create_execution(&self, execution: NewExecution) -> Stored<Created>;

    async fn execution(&self, by: Lookup<'_>) -> Stored<Option<ExecutionRow>>;

    /// Those of a session that are not settled.
    async fn open_executions(&self, session: SessionNo) -> Stored<Vec<ExecutionRow>>;

    /// Those whose expiry, lease or deadline has passed.
    async fn due_executions(&self, limit: usize) -> Stored<Vec<ExecutionRow>>;

    async fn move_execution(&self, host: &Host, transition: Transition) -> Stored<Moved>;

    /// Extends this very lease. False if it has passed to another, or the execution is settled.
    async fn extend_execution(&self, host: &Host, no: i64, lease_number: i64) -> Stored<bool>;

    /// How many of the owner's are pending and have not lapsed.
    async fn pending_approvals(&self, owner: &Owner) -> Stored<usize>;

    /// Newest first.
    async fn approvals(&self, query: ApprovalFilter<'_>) -> Stored<Vec<ExecutionRow>>;

    async fn append_audit(&self, rows: Vec<AuditRow>) -> Stored<()>;

    /// A tenant's records after `after`, oldest first, each with its number.
    async fn audit(
        &self,
        tenant: Option<&str>,
        filter: &AuditFilter,
        after: i64,
        limit: usize,
    ) -> Stored<Vec<(i64, AuditLine)>>;
}
