//! An execution that waits for a person: asking, reading and deciding.

use std::{collections::BTreeSet, mem::replace, sync::Arc};

use harness_core::{Actor, Cause, Parallel};
use tracing::Instrument;

use super::{
    Executor,
    stored::{Execution, Origin},
};
use crate::{
    audit::Records,
    capability::{ApprovalDecision, Denied, Rights, Unapproved, Verdict, is_inside_handler},
    error::{Error, check_id, new_id},
    json,
    record::{Approval, ApprovalStatus, AuditKind, CallError, ErrorCode, Job, State, Terms},
    store::{ApprovalFilter, Created, Due, Lookup, MayDecide, Owner, StoreError, Stored},
};

/// When an approval has been stored: the place to tell its approvers. The call waits for the
/// listeners, and their failure is only logged. A crash can lose the event, never the approval.
pub const APPROVAL_REQUESTED: Parallel<Approval> = Parallel::new("approval/requested");

const MAX_COMMENT_BYTES: usize = 4096;
/// A page of approvals ends with the one that brings it to this weight.
const PAGE_WEIGHT: usize = 8 << 20;

/// What can be refused on the caller's own task, before the decision gets one of its own.
pub(crate) fn check_decision(decision: &ApprovalDecision) -> Result<(), Error> {
    if is_inside_handler() {
        let message = "A capability cannot decide an approval.";
        return Err(CallError::new(ErrorCode::Forbidden, message).into());
    } else if decision.comment.as_ref().is_some_and(|comment| comment.len() > MAX_COMMENT_BYTES) {
        return Err(Error::Invalid(format!(
            "a comment may have at most {MAX_COMMENT_BYTES} bytes"
        )));
    } else if decision.input.is_some() && !decision.approves {
        return Err(Error::Invalid("only a decision to approve can have an input".to_owned()));
    }
    Ok(())
}

impl Executor {
    /// Stores the call to wait, and gives the execution that stands for it, which may be an earlier
    /// one. After an error it may have been stored all the same.
    pub(crate) async fn request_approval(
        self: &Arc<Self>,
        mut call: Box<Unapproved>,
        origin: Origin,
    ) -> Stored<Result<Execution, Denied>> {
        // Not atomic with the write, so calls at the same instant can overshoot a little.
        let waiting = self.store.backend.pending_approvals(&Owner::of(&call.terms.actor)).await;
        let limit = self.pipeline.settings.pending_approvals;
        if waiting.is_ok_and(|waiting| waiting >= limit) {
            let message = format!(
                "You have {limit} approvals waiting (`pending_approvals`). Ask again once some are decided."
            );
            let error = CallError::new(ErrorCode::PolicyDenied, message).with_retryable(true);
            return Ok(Err(call.deny(error, "too_many_approvals")));
        }
        let (id, span) = (new_id(), call.span());
        let (due, stored) =
            ((id.clone(), call.expires_in), (call.terms.clone(), call.payload.clone()));
        // A turn can wait for an approval that is granted already, and a key stands for its envelope.
        let can_join = !matches!(origin, Origin::Direct);
        let created = self.create(due, stored, origin, call.request_as(&id));
        let row = match created.instrument(span.clone()).await {
            Ok(Created::New(row)) => row,
            Ok(Created::Known(row)) if !can_join && row.status != Some(ApprovalStatus::Pending) => {
                return Ok(Err(call.deny_as_decided(&row.id)));
            }
            Ok(Created::Known(row)) => {
                call.request_as(&row.id);
                row
            }
            Ok(Created::Fenced) => {
                return Ok(Err(call.deny(CallError::not_started(), "lease_lost")));
            }
            Err(error) => {
                tracing::error!("an approval could not be stored: {error}");
                call.deny(CallError::internal(), "store_failed");
                return Err(error);
            }
        };
        let _memory = call.leave_waiting();
        let executor = Arc::clone(self);
        let length = row.payload.as_ref().map_or(0, String::len);
        let execution = json::offload(length, move || executor.open(row)).await?;
        if let Some(approval) = execution.approval().filter(|approval| approval.id == id) {
            let told =
                async { Ok(self.pipeline.ctx.parallel(&APPROVAL_REQUESTED, approval).await?) };
            let told = Cause::catch_within(self.pipeline.settings.hook_timeout, told);
            if let Err(cause) = told.instrument(span).await {
                tracing::error!(target: crate::CAUSES, approval = id, "approvers were not told: {cause}");
            }
        }
        Ok(Ok(execution))
    }

    /// An approval of the actor's tenant. To any other tenant it does not exist.
    async fn open_approval(
        self: &Arc<Self>,
        actor: &Actor,
        id: &str,
        edit_weight: usize,
    ) -> Result<Execution, Error> {
        check_id("an approval's id", id)?;
        let is_visible = |it: &Terms| it.actor.tenant() == actor.tenant();
        let found = self.find_for(Some(actor), Lookup::Id(id), edit_weight, is_visible).await?;
        found.filter(|it| it.row.status.is_some()).ok_or_else(|| Error::not_found("approval", id))
    }

    pub(crate) async fn approval(
        self: &Arc<Self>,
        reader: &Actor,
        id: &str,
    ) -> Result<Approval, Error> {
        let execution = self.open_approval(reader, id, 0).await?;
        check_may_read(&execution.terms, &Rights::current(&self.pipeline.ctx), reader)?;
        execution.into_approval().ok_or_else(|| Error::not_found("approval", id))
    }

    /// Up to `limit` approvals that `reader` may read, newest first, and fewer if they are large.
    /// While there are more, it also gives the number to go on from.
    pub(crate) async fn approvals(
        self: &Arc<Self>,
        reader: &Actor,
        status: Option<ApprovalStatus>,
        before: i64,
        limit: usize,
    ) -> Result<(Vec<Approval>, Option<i64>), Error> {
        let rights = Rights::current(&self.pipeline.ctx);
        // An empty list would tell an approver that nothing waits.
        rights.check_complete()?;
        let may_decide = |types: &BTreeSet<String>| rights.has_roles(types, reader);
        let may_decide = rights.has_any(reader).then_some(&may_decide as MayDecide<'_>);
        let mut query = ApprovalFilter {
            reader: &Owner::of(reader),
            may_decide,
            status,
            before,
            limit: limit + 1,
        };
        // One damaged row must not keep a tenant from all the others.
        let leave_out =
            |no, error: &StoreError| tracing::error!(no, "an approval is left out: {error}");
        let (mut page, mut page_weight, mut memory) = (Vec::new(), 0, Vec::new());
        loop {
            let rows = self.store.backend.approvals(query).await?;
            let is_last = rows.len() < query.limit;
            for row in rows {
                let (no, previous) = (row.no, replace(&mut query.before, row.no));
                let terms = row.read_terms().inspect_err(|error| leave_out(no, error));
                if !terms.is_ok_and(|terms| check_may_read(&terms, &rights, reader).is_ok()) {
                    continue;
                } else if page.len() == limit || page_weight >= PAGE_WEIGHT {
                    return Ok((page, Some(previous)));
                }
                let Some(row) = self.with_payload(row).await? else { continue };
                let weight = row.weight();
                page_weight += weight;
                match self.open_for(Some(reader), row, weight).await {
                    Ok(mut execution) => {
                        memory.push(execution.memory.take());
                        page.extend(execution.into_approval());
                    }
                    Err(Error::Store(error)) => leave_out(no, &error),
                    Err(_) if !page.is_empty() => return Ok((page, Some(previous))),
                    Err(refusal) => return Err(refusal),
                }
            }
            if is_last {
                return Ok((page, None));
            }
        }
    }

    pub(crate) async fn decide(
        self: Arc<Self>,
        id: String,
        decision: ApprovalDecision,
    ) -> Result<Approval, Error> {
        let edit_weight = decision.input.as_deref().map_or(0, json::weight);
        // If someone else is first, the next round says what became of it.
        loop {
            let mut execution = self.open_approval(&decision.by, &id, edit_weight).await?;
            let approval = execution.approval().ok_or_else(|| Error::not_found("approval", &id))?;
            execution.check_decision(approval, &decision).await?;
            let (state, kind, due) = match decision.approves {
                true => (State::Ready, AuditKind::Approved, Due::In(self.host.lease)),
                false => (State::Done, AuditKind::Rejected, Due::Never),
            };
            let rejected = || CallError::rejected(decision.comment.as_deref()).into();
            (execution.payload.state, execution.payload.outcome) =
                (state, (!decision.approves).then(rejected));
            let audit = execution.audit(kind, None);
            if execution.save_or_retract(due, audit).await? {
                if decision.approves && !execution.resume().await? {
                    execution.reload().await?;
                }
                return execution.into_approval().ok_or_else(|| Error::not_found("approval", &id));
            }
        }
    }
}

fn check_may_read(terms: &Terms, rights: &Rights, reader: &Actor) -> Result<(), CallError> {
    if terms.actor.id() == reader.id() {
        return Ok(());
    }
    rights.check(&terms.types, &terms.actor, reader)
}

impl Execution {
    /// The same call in a later turn is given the same approval. It is that turn's job which then
    /// goes on, so its options, such as a limit on the tools, replace those of the first.
    pub(crate) async fn hand_to(&mut self, job: Job) -> Stored<()> {
        // A move now would fence the host that is about to start the call.
        while !matches!(self.payload.state, State::Ready | State::Done)
            && self.job().is_none_or(|it| it.turn_id != job.turn_id)
        {
            self.payload.job = Some(job.clone());
            let mut nothing = Records::new(&self.executor.pipeline.ctx);
            if !self.save(Due::Unchanged, &mut nothing).await? && !self.reload().await? {
                break;
            }
        }
        Ok(())
    }

    /// Puts the decision in the payload, unless it must be refused, which leaves the approval pending.
    async fn check_decision(
        &mut self,
        approval: Approval,
        decision: &ApprovalDecision,
    ) -> Result<(), CallError> {
        let ApprovalDecision { by, comment, .. } = decision.clone();
        let rights = Rights::current(&self.executor.pipeline.ctx);
        let right = rights.check(&self.terms.types, &self.terms.actor, &by);
        // The call itself is not over, so the record of a refusal has no code.
        (self.payload.approver, self.payload.comment, self.payload.outcome) =
            (Some(by), comment, None);
        right.inspect_err(|_| drop(self.audit(AuditKind::Denied, Some("approver_lacks_right"))))?;
        let already = |code, what| {
            Err(CallError::new(code, format!("The approval has been {what} already.")))
        };
        match approval.status {
            ApprovalStatus::Pending => {}
            ApprovalStatus::Expired if self.payload.is_withdrawn => {
                let message = "The approval was withdrawn, because its invocation was cancelled.";
                return Err(CallError::new(ErrorCode::ApprovalExpired, message));
            }
            ApprovalStatus::Expired => return Err(CallError::expired()),
            ApprovalStatus::Rejected => return already(ErrorCode::ApprovalRejected, "rejected"),
            _ => return already(ErrorCode::ApprovalConsumed, "granted"),
        }
        self.payload.correction = decision.correction(&approval, &rights)?;
        drop(approval);
        if self.payload.correction.is_none() {
            return Ok(());
        }
        let Denied { error, mut audit } =
            match Box::pin(self.executor.pipeline.authorize(self.request())).await {
                Verdict::Authorized(call) => {
                    call.abandon();
                    return Ok(());
                }
                Verdict::Unapproved(call) => call.deny(CallError::internal(), "new_demand"),
                Verdict::Denied(denied) => denied,
            };
        audit.retract(|_| true);
        drop(self.audit(AuditKind::Denied, Some("correction_refused")));
        Err(match error.code {
            ErrorCode::ApprovalResumeMismatch => {
                let message = "The corrected call is not one that this approval covers.";
                CallError::new(ErrorCode::PolicyDenied, message)
            }
            _ => error,
        })
    }
}
