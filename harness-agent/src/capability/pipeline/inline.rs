//! A call that needs approval: put to an inline approver, or left for the store.

use std::sync::Arc;

use harness_core::{Cause, Share};
use jiff::Timestamp;
use tokio::time::Instant;
use tracing::{Instrument, Span};

use super::{
    Pipeline,
    authorize::{Unapproved, Verdict},
    trail::{Denial, Denied},
};
use crate::{
    audit::{self, Records},
    capability::rights::{Inline, Rights},
    error::new_id,
    record::{ApprovalStatus, AuditKind, CallError, ErrorCode},
};

impl Pipeline {
    /// Asks the inline approvers, if every type that the call needs has one.
    pub(crate) async fn ask_inline(&self, mut call: Box<Unapproved>) -> Verdict {
        if call.request.call.is_cancelled() {
            return Verdict::Denied(call.deny(CallError::not_started(), "cancelled"));
        }
        let Some(approvers) = Rights::current(&self.ctx).inline_approvers(&call.terms.types) else {
            return Verdict::Unapproved(call);
        };
        let (id, span) = (new_id(), call.span());
        let asked = self.ask_each(&mut call, &id, approvers).instrument(span).await;
        let Unapproved { request, trail, terms, payload, .. } = *call;
        match asked {
            // The wait may have been long, so all is checked again as it is after a stored approval.
            Ok(()) => {
                let request = request.approved(&id, &terms, payload.correction.as_ref());
                self.authorize_along(request, trail).await
            }
            Err(denial) => Verdict::Denied(trail.deny(denial)),
        }
    }

    async fn ask_each(
        &self,
        Unapproved { request, trail, terms, payload, expires_in }: &mut Unapproved,
        id: &str,
        approvers: Vec<(Inline, Vec<String>)>,
    ) -> Result<(), Denial> {
        let (now, deadline) = (Timestamp::now(), Instant::now() + *expires_in);
        let period = (now, now.checked_add(*expires_in).unwrap_or(Timestamp::MAX));
        trail.known.approval_id = Some(id.into());
        trail.record(AuditKind::ApprovalRequested);
        // A person may take long, and no commit comes before they answer.
        drop(trail.records.take());
        audit::flush_store(&self.ctx).await;

        // With several approvers, an edit by one would not be what the others have allowed.
        let is_alone = approvers.len() == 1;
        for (approver, types) in approvers {
            let mut approval = payload.approval(id, terms, ApprovalStatus::Pending, period);
            approval.is_editable &= is_alone;
            let time_left = deadline.saturating_duration_since(Instant::now());
            let asking = Cause::catch_within(time_left, async { approver(approval.clone()).await });
            let decision = match request.call.cancel.run_until_cancelled(asking).await {
                Some(Ok(decision)) => decision,
                Some(Err(Cause::Timeout(_))) => {
                    return Err(CallError::expired().because("approval_expired"));
                }
                Some(Err(cause)) => {
                    tracing::error!(target: crate::CAUSES, "an inline approver failed: {cause}");
                    return Err(CallError::internal().because("approver_failed"));
                }
                None => return Err(CallError::not_started().because("cancelled")),
            };
            trail.known.approver = Some(decision.by.id().into());
            let rights = Rights::current(&self.ctx);
            let correction = (rights.check(&types, &terms.actor, &decision.by))
                .and_then(|()| decision.correction(&approval, &rights));
            payload.correction =
                correction.map_err(|error| error.because("approver_lacks_right"))?;
            if !decision.approves {
                return Err(CallError::rejected(decision.comment.as_deref()).because("rejected"));
            }
            if let Some(correction) = &payload.correction {
                trail.known.input_hash = Some(Arc::clone(&correction.input_hash));
            }
            trail.record(AuditKind::Approved);
            request.call.approver = Some(decision.by);
        }
        Ok(())
    }
}

impl Unapproved {
    pub(crate) fn span(&self) -> Span {
        tracing::info_span!(parent: &self.trail.span, "agent.approval_request")
    }

    /// The records to commit with the approval `id`. They are taken back if it is not stored.
    pub(crate) fn request_as(&mut self, id: &str) -> &mut Records {
        self.trail.records.retract(|kind| kind == AuditKind::ApprovalRequested);
        self.trail.known.approval_id = Some(id.into());
        self.trail.record(AuditKind::ApprovalRequested);
        &mut self.trail.records
    }

    /// Ends this stretch of the call, which now waits in the store. It gives the call's memory.
    pub(crate) fn leave_waiting(mut self: Box<Self>) -> Option<Share> {
        self.trail.close(None);
        self.request.memory.take()
    }

    /// Ends a repeat of a call that has been approved as `id`, and has no outcome yet.
    pub(crate) fn deny_as_decided(mut self: Box<Self>, id: &str) -> Denied {
        self.request_as(id).retract(|kind| kind == AuditKind::ApprovalRequested);
        let message = format!(
            "This call has been decided already, as approval {id}. Do not repeat it: its outcome is reported there."
        );
        self.trail
            .deny(CallError::new(ErrorCode::ApprovalPending, message).because("already_decided"))
    }

    /// Ends a call that cannot wait after all.
    pub(crate) fn deny(mut self: Box<Self>, error: CallError, reason: &'static str) -> Denied {
        self.trail.records.retract(|kind| kind == AuditKind::ApprovalRequested);
        self.trail.known.approval_id = None;
        self.trail.deny(error.because(reason))
    }
}
