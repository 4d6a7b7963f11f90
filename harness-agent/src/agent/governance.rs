use std::sync::Arc;

use harness_core::Actor;
use tracing::Instrument;

use super::{
    Agent,
    paging::{Paged, Paging},
};
use crate::{
    audit,
    capability::{ApprovalDecision, Rights},
    error::Error,
    execution::check_decision,
    record::{Approval, ApprovalStatus, AuditRecord},
    store::AuditFilter,
};

/// Which approvals to read. The default is all of them.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ApprovalQuery {
    status: Option<ApprovalStatus>,
}

impl ApprovalQuery {
    /// Those that wait for a decision.
    pub fn pending() -> Self {
        Self::default().status(ApprovalStatus::Pending)
    }

    /// Only those in this state.
    pub fn status(mut self, status: ApprovalStatus) -> Self {
        self.status = Some(status);
        self
    }
}

/// Which audit records to read. The default is all of them.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct AuditQuery(AuditFilter);

impl AuditQuery {
    /// Only those of the actor with this id.
    pub fn actor(self, id: impl Into<String>) -> Self {
        Self(AuditFilter { actor: Some(id.into()), ..self.0 })
    }

    /// Only those of this capability.
    pub fn capability(self, id: impl Into<String>) -> Self {
        Self(AuditFilter { capability_id: Some(id.into()), ..self.0 })
    }

    /// Only those of this call.
    pub fn execution(self, id: impl Into<String>) -> Self {
        Self(AuditFilter { execution_id: Some(id.into()), ..self.0 })
    }

    /// Starts from the latest, rather than the oldest.
    pub fn newest_first(self) -> Self {
        Self(AuditFilter { is_newest_first: true, ..self.0 })
    }
}

/// # Approvals and audit
impl Agent {
    /// The approvals that `actor` asked for or may decide, newest first. Large ones make a part
    /// short, so only its cursor says whether there are more.
    pub async fn approvals(
        &self,
        actor: &Actor,
        query: &ApprovalQuery,
        paging: Paging,
    ) -> Result<Paged<Approval>, Error> {
        let (limit, before) = paging.parse()?;
        let page = self.engine.approvals(actor, query.status, before.unwrap_or(i64::MAX), limit);
        let (items, next) = page.await?;
        Ok(Paged { items, next_cursor: next.map(|no| no.to_string()) })
    }

    /// One approval that `actor` asked for or may decide.
    pub async fn approval(&self, actor: &Actor, id: &str) -> Result<Approval, Error> {
        self.engine.approval(actor, id).await
    }

    /// Whether `approval` was pending when it was read, and `actor` has the right to decide it.
    /// This is for what to show: [`decide`](Self::decide) checks for itself.
    pub fn may_decide(&self, actor: &Actor, approval: &Approval) -> bool {
        let Approval { status, types, requester, .. } = approval;
        let requester = (requester.tenant.as_deref(), &*requester.id);
        let rights = Rights::current(&self.engine.pipeline.ctx);
        *status == ApprovalStatus::Pending && rights.check_by_id(types, requester, actor).is_ok()
    }

    /// Whether a decision on `approval`, as it was read from this agent, may
    /// [correct its input](ApprovalDecision::input).
    pub fn may_edit(&self, approval: &Approval) -> bool {
        Rights::current(&self.engine.pipeline.ctx).allow_edits(approval)
    }

    /// Decides a pending approval. If that grants it, the call is checked again and run as its
    /// requester, and this returns with its outcome. It goes on even if this future is dropped.
    ///
    /// It fails with [`Error::Refused`] if the decider lacks the right, if the approval has been
    /// decided or has expired, or if a corrected input is refused, which leaves it pending.
    pub async fn decide(&self, id: &str, decision: ApprovalDecision) -> Result<Approval, Error> {
        check_decision(&decision)?;
        self.engine.check_open()?;
        let deciding = Arc::clone(&self.engine.executor).decide(id.to_owned(), decision);
        self.engine.spawn(deciding.in_current_span()).await.unwrap_or(Err(Error::ShuttingDown))
    }

    /// What [`AuditSink::store`](crate::AuditSink::store) has kept of one tenant, in order.
    /// Who may read them is for the caller to check.
    pub async fn audit(
        &self,
        tenant: Option<&str>,
        query: &AuditQuery,
        paging: Paging,
    ) -> Result<Paged<AuditRecord>, Error> {
        audit::flush_store(&self.engine.pipeline.ctx).await;
        let read = |after: Option<i64>, limit| async move {
            let rows = self.engine.store.backend.audit(tenant, &query.0, after.unwrap_or(0), limit);
            let decode = |(no, line)| Ok((no, audit::decode(line)?));
            rows.await?.into_iter().map(decode).collect()
        };
        paging.read(read).await
    }
}
