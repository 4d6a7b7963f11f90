//! A stored approval from its request to its outcome.
//!
//! ```text
//! pending -> approved -> consumed, running -> consumed, with its outcome
//!    |           \-> consumed with a refusal, or expired
//!    \-> rejected | expired
//! ```
//!
//! Each arrow is a compare-and-set on the row's version, so of any number of deciders and hosts
//! exactly one takes it. A host that holds an unsettled approval renews a lease on it; when that
//! lapses, another goes on from the stored state.

mod case;
mod resume;

use std::sync::Arc;

use harness_core::Actor;

use self::case::{Case, Next};
use crate::{
    capability::{ApprovalDecision, Rights, is_inside_handler},
    error::{Error, check_id},
    record::{Approval, ApprovalStatus, AuditKind, CallError, ErrorCode},
    store::{ApprovalFilter, Owner, SessionRow},
    turn::Engine,
};

const CASES_PER_SWEEP: usize = 64;
const MAX_COMMENT_BYTES: usize = 4096;

/// An approval of the actor's tenant. To any other tenant it does not exist.
async fn open(engine: &Arc<Engine>, actor: &Actor, id: &str) -> Result<Case, Error> {
    check_id("an approval's id", id)?;
    let row = engine.store.backend.approval(actor.tenant(), id).await?;
    Case::read(engine, row.ok_or_else(|| Error::not_found("approval", id))?)
}

fn check_may_read(rights: &Rights, case: &Case, reader: &Actor) -> Result<(), CallError> {
    let requester = &case.terms.actor;
    if requester.id() == reader.id() {
        Ok(())
    } else {
        rights.check(&case.terms.types, requester, reader)
    }
}

pub(crate) async fn get(engine: &Arc<Engine>, reader: &Actor, id: &str) -> Result<Approval, Error> {
    let case = open(engine, reader, id).await?;
    check_may_read(&Rights::current(&engine.pipeline.ctx), &case, reader)?;
    Ok(case.view())
}

/// Up to `limit` approvals that `reader` may read, newest first, each with its number.
pub(crate) async fn list(
    engine: &Arc<Engine>,
    reader: &Actor,
    status: Option<ApprovalStatus>,
    before: i64,
    limit: usize,
) -> Result<Vec<(i64, Approval)>, Error> {
    let rights = Rights::current(&engine.pipeline.ctx);
    // An empty list would tell an approver that nothing waits.
    rights.check_complete()?;
    let tenant = reader.tenant().map(str::to_owned);
    let requester = (!rights.has_any(reader)).then(|| reader.id().to_owned());
    let mut query = ApprovalFilter { tenant, requester, status, before, limit };
    let mut readable = Vec::new();
    loop {
        let rows = engine.store.backend.approvals(query.clone()).await?;
        let is_last_page = rows.len() < limit;
        for row in rows {
            query.before = row.no;
            match Case::read(engine, row) {
                Ok(case) if check_may_read(&rights, &case, reader).is_ok() => {
                    readable.push((query.before, case.view()));
                }
                Ok(_) => {}
                // One damaged row must not keep a tenant from all the others.
                Err(error) => {
                    tracing::error!(no = query.before, "an approval is left out: {error}")
                }
            }
        }
        if is_last_page || readable.len() >= limit {
            readable.truncate(limit);
            return Ok(readable);
        }
    }
}

/// What can be refused on the caller's own task, before the decision gets one of its own.
pub(crate) fn check_decision(decision: &ApprovalDecision) -> Result<(), Error> {
    if is_inside_handler() {
        let message = "A capability cannot decide an approval.";
        return Err(CallError::new(ErrorCode::Forbidden, message).into());
    }
    if decision.comment.as_ref().is_some_and(|comment| comment.len() > MAX_COMMENT_BYTES) {
        return Err(Error::Invalid(format!(
            "a comment may have at most {MAX_COMMENT_BYTES} bytes"
        )));
    }
    Ok(())
}

pub(crate) async fn decide(
    engine: Arc<Engine>,
    id: String,
    decision: ApprovalDecision,
) -> Result<Approval, Error> {
    let ApprovalDecision { approves, by, comment } = decision;
    loop {
        let mut case = open(&engine, &by, &id).await?;
        (case.payload.approver, case.payload.comment) = (Some(Arc::clone(&by)), comment.clone());
        let right =
            Rights::current(&engine.pipeline.ctx).check(&case.terms.types, &case.terms.actor, &by);
        if let Err(refusal) = right {
            // The call itself is not over, so the record has no code.
            case.payload.outcome = None;
            case.audit(AuditKind::Denied, Some("approver_lacks_right"));
            return Err(refusal.into());
        }
        case.check_pending()?;

        let (next, kind) = match approves {
            true => (Next::Approve, AuditKind::Approved),
            false => (Next::Reject, AuditKind::Rejected),
        };
        // If someone else was first, the next round says what became of it.
        if case.advance(next).await? {
            case.audit(kind, None);
            if approves && !case.resume().await? {
                case = open(&engine, &by, &id).await?;
            }
            return Ok(case.view());
        }
    }
}

/// Deletes a session, and closes the audit trail of each approval that was waiting in it.
pub(crate) async fn delete_session(
    engine: &Arc<Engine>,
    owner: Owner,
    session: &SessionRow,
) -> Result<(), Error> {
    let (status, limit) = (Some(ApprovalStatus::Pending), usize::MAX);
    let query = ApprovalFilter {
        tenant: owner.tenant,
        requester: Some(owner.actor),
        status,
        before: i64::MAX,
        limit,
    };
    let waiting = engine.store.backend.approvals(query).await?;
    engine.delete(session.no).await?;
    for mut case in waiting.into_iter().filter_map(|row| Case::read(engine, row).ok()) {
        if case.terms.session_id.as_deref() == Some(&session.id) {
            case.payload.outcome = Some(CallError::expired().into());
            case.audit(AuditKind::Denied, Some("session_deleted"));
        }
    }
    Ok(())
}

/// Expires what nobody decided in time, and goes on with what a dead host left unsettled.
pub(crate) async fn sweep(engine: &Arc<Engine>) -> Result<(), Error> {
    for row in engine.store.backend.due_approvals(CASES_PER_SWEEP).await? {
        if engine.closing.is_cancelled() {
            break;
        }
        let mut case = match Case::read(engine, row.clone()) {
            Ok(case) => case,
            Err(error) => {
                tracing::error!(
                    approval = row.id,
                    "an approval is unreadable, and expires: {error}"
                );
                Case::expire_unreadable(engine, row).await?;
                continue;
            }
        };
        if case.row.status == ApprovalStatus::Pending {
            case.refuse(Next::Expire, "approval_expired").await?;
        } else if case.advance(Next::TakeOver).await? {
            engine.spawn(async move {
                if let Err(error) = case.resume().await {
                    tracing::warn!(
                        approval = case.row.id,
                        "an approval will be tried again: {error}"
                    );
                }
            });
        }
    }
    Ok(())
}
