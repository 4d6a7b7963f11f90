//! The approval gate: a call that needs approval is stored, or put to an inline approver.

use std::{sync::Arc, time::Duration};

use harness_core::{Cause, Parallel};
use jiff::Timestamp;
use tracing::Instrument;

use super::{
    catalog::Target,
    pipeline::{Admitted, Checked, Pipeline, Screened},
    preview::Preview,
    request::{Grant, Request},
    rights::{Inline, Rights},
    trail::{Denial, Trail},
};
use crate::{
    error::new_id,
    json,
    model::RouteId,
    record::{Approval, ApprovalStatus, AuditKind, CallError, Envelope, ErrorCode, Payload, Terms},
    store::{NewApproval, Owner, SessionLease, StoreError},
};

/// When an approval has been stored: the place to tell its approvers. The call waits for the
/// listeners, and their failure is only logged. A crash can lose the event, never the approval.
pub const APPROVAL_REQUESTED: Parallel<Approval> = Parallel::new("approval/requested");

/// A call that is valid and allowed, but for an approval. It holds no lease on the code.
pub(crate) struct Gate {
    request: Request,
    trail: Trail,
    terms: Terms,
    /// `None` if the input could not be redacted.
    payload: Option<Payload>,
    expires_in: Duration,
}

/// Where a call comes from, as far as its approval must remember.
#[derive(Default)]
pub(crate) struct Origin {
    /// The session to tell, and the model with which to tell it.
    pub(crate) session: Option<(SessionLease, RouteId)>,
    /// Names this very call, if it can be made again after a crash.
    pub(crate) call_key: Option<String>,
    pub(crate) idempotency_key: Option<String>,
}

/// The answer to a call that does not run now.
pub(crate) struct Held {
    pub(crate) envelope: Envelope,
    /// The approval that it waits for.
    pub(crate) approval: Option<Box<Approval>>,
    /// The approval may have been stored all the same, so a caller that can should ask again.
    pub(crate) store_error: Option<Box<StoreError>>,
}

impl From<CallError> for Held {
    fn from(error: CallError) -> Self {
        Self { envelope: error.into(), approval: None, store_error: None }
    }
}

impl Gate {
    pub(super) fn new(request: Request, screened: Screened, trail: Trail) -> Self {
        let Screened { capability, attempt, input_hash, demands, preview, .. } = screened;
        let terms = Terms {
            execution_id: Arc::clone(&attempt.execution_id),
            capability_id: Arc::clone(&capability.id),
            actor: Arc::clone(&attempt.actor),
            surface: attempt.surface,
            scope: request.scope.clone(),
            session_id: attempt.session_id.clone(),
            route: None,
            idempotency_key: None,
            input_hash,
            revision: trail.known.revision.clone(),
            preview_hash: preview.as_ref().and_then(Preview::hash),
            types: demands.iter().map(|demand| demand.approval_type.clone()).collect(),
        };
        let expires_in = demands.iter().map(|demand| demand.expires_in).min().unwrap_or_default();
        let mut reasons = Vec::new();
        for demand in demands {
            if !reasons.contains(&demand.reason) {
                reasons.push(demand.reason);
            }
        }
        let input = attempt.input.unwrap_or_default();
        let redacted_input = match &capability.redact_input {
            Some(redact) => redact.apply((*input).clone()).map(|shown| Some([shown])),
            None => Some(None),
        };
        let payload = redacted_input.map(|redacted_input| Payload {
            input,
            redacted_input,
            preview: preview.map(|preview| preview.text),
            reasons,
            ..Payload::default()
        });
        Self { request, trail, terms, payload, expires_in }
    }

    /// Ends a call that has no way to wait for an approval.
    pub(super) fn turn_back(self, denial: Denial) -> CallError {
        self.trail.denied(denial)
    }
}

impl Pipeline {
    /// Checks a call and takes it through the gate if need be.
    pub(crate) async fn admit(
        &self,
        request: Request,
        origin: impl FnOnce() -> Origin,
    ) -> Result<Box<Admitted>, Held> {
        match self.check(request).await {
            Checked::Cleared(admitted) => Ok(admitted),
            Checked::AtGate(gate) => Box::pin(self.pass(gate, origin())).await,
            Checked::Refused(error) => Err(error.into()),
        }
    }

    pub(crate) async fn pass(
        &self,
        mut gate: Box<Gate>,
        origin: Origin,
    ) -> Result<Box<Admitted>, Held> {
        if gate.request.call.is_cancelled() {
            return Err(gate.trail.denied(CallError::not_started().because("cancelled")).into());
        }
        let Some(payload) = gate.payload.take() else {
            return Err(gate
                .trail
                .denied(CallError::internal().because("redaction_failed"))
                .into());
        };
        let span = tracing::info_span!(parent: &gate.trail.span, "agent.approval_request");
        let inline = Rights::current(&self.ctx).inline_approvers(&gate.terms.types);
        let Some(approvers) = inline else {
            return Err(self.store_request(*gate, payload, origin).instrument(span).await);
        };
        if let Err(denial) = self.ask_inline(&mut gate, &payload, approvers).instrument(span).await
        {
            return Err(gate.trail.denied(denial).into());
        }
        // The wait may have been long, so all is checked again as it is when resuming.
        match self.check_along(gate.request, gate.trail).await {
            Checked::Cleared(admitted) => Ok(admitted),
            Checked::AtGate(_) => Err(CallError::internal().into()),
            Checked::Refused(error) => Err(error.into()),
        }
    }

    async fn store_request(&self, gate: Gate, payload: Payload, origin: Origin) -> Held {
        let Gate { mut trail, mut terms, expires_in, .. } = gate;
        let (id, (session, route)) = (new_id(), origin.session.unzip());
        (terms.route, terms.idempotency_key) = (route, origin.idempotency_key);
        // Not atomic with the write, so calls at the same instant can overshoot a little.
        let (waiting, limit) = (
            self.store.backend.pending_approvals(&Owner::of(&terms.actor)).await,
            self.settings.pending_approvals,
        );
        if waiting.is_ok_and(|waiting| waiting >= limit) {
            let message = format!(
                "You have {limit} approvals waiting (`pending_approvals`). Ask again once some are decided."
            );
            let error = CallError::new(ErrorCode::PolicyDenied, message).with_retryable(true);
            return trail.denied(error.because("too_many_approvals")).into();
        }
        let stored = self.store.backend.request_approval(NewApproval {
            id: id.clone(),
            owner: Owner::of(&terms.actor),
            session,
            fingerprint: terms.fingerprint(),
            call_key: origin.call_key,
            expires_in,
            terms: json::encode(&terms),
            payload: json::encode(&payload),
        });
        let row = match stored.await {
            Ok(Some(row)) => row,
            Ok(None) => {
                return trail.denied(CallError::not_started().because("lease_lost")).into();
            }
            Err(error) => {
                tracing::error!("an approval could not be stored: {error}");
                let refusal = trail.denied(CallError::internal().because("store_failed"));
                return Held { store_error: Some(Box::new(error)), ..refusal.into() };
            }
        };
        trail.known.approval_id = Some(row.id.as_str().into());
        if row.status != ApprovalStatus::Pending {
            let message = format!(
                "This call has been decided already, as approval {}. Do not repeat it: its outcome is reported there.",
                row.id
            );
            let error = CallError::new(ErrorCode::ApprovalPending, message);
            return trail.denied(error.because("already_decided")).into();
        }
        trail.record(AuditKind::ApprovalRequested);
        trail.close(None);

        let approval = payload.view(&row.id, &terms, row.status, (row.created_at, row.expires_at));
        if row.id == id {
            let told =
                async { Ok(self.ctx.parallel(&APPROVAL_REQUESTED, approval.clone()).await?) };
            if let Err(cause) = Cause::catch_within(self.settings.hook_timeout, told).await {
                tracing::error!(target: crate::CAUSES, approval = id, "approvers were not told: {cause}");
            }
        }
        let message = format!(
            "The call has not run: it waits for approval. {} Do not repeat it; its outcome will follow.",
            approval.reasons.join(" ")
        );
        let envelope = Envelope::ApprovalRequired { approval_id: row.id, message };
        Held { envelope, approval: Some(Box::new(approval)), store_error: None }
    }

    /// On success the gate's request has its grant.
    async fn ask_inline(
        &self,
        gate: &mut Gate,
        payload: &Payload,
        approvers: Vec<(Inline, Vec<String>)>,
    ) -> Result<(), Denial> {
        let Gate { request, trail, terms, expires_in, .. } = gate;
        let (id, now): (Arc<str>, _) = (new_id().into(), Timestamp::now());
        let period = (now, now.checked_add(*expires_in).unwrap_or(Timestamp::MAX));
        let deadline = tokio::time::Instant::now() + *expires_in;
        trail.known.approval_id = Some(Arc::clone(&id));
        trail.record(AuditKind::ApprovalRequested);

        for (approver, types) in approvers {
            let approval = payload.view(&id, terms, ApprovalStatus::Pending, period);
            let time_left = deadline.saturating_duration_since(tokio::time::Instant::now());
            let asking = Cause::catch_within(time_left, async { approver(approval).await });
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
            let right = Rights::current(&self.ctx).check(&types, &terms.actor, &decision.by);
            right.map_err(|error| error.because("approver_lacks_right"))?;
            if !decision.approves {
                return Err(CallError::rejected(decision.comment.as_deref()).because("rejected"));
            }
            trail.record(AuditKind::Approved);
            request.call.approver = Some(decision.by);
        }
        request.target = Target::Id(terms.capability_id.to_string());
        let (types, revision) = (terms.types.clone(), terms.revision.clone());
        let preview_hash = terms.preview_hash.clone();
        request.grant = Some(Grant { approval_id: id, types, revision, preview_hash });
        Ok(())
    }
}
