//! One approval as it was read, and the moves from there.

use std::sync::Arc;

use crate::{
    audit,
    capability::{Call, audit_record},
    error::Error,
    json,
    record::{
        Approval, ApprovalStatus, AuditKind, AuditRecord, CallError, Envelope, ErrorCode,
        Execution, Notice, Payload, Resolution, Terms,
    },
    store::{ApprovalRow, Moved, StoreError, Transition},
    turn::{Engine, follow_up},
};

pub(super) struct Case {
    pub(super) engine: Arc<Engine>,
    pub(super) row: ApprovalRow,
    pub(super) terms: Terms,
    pub(super) payload: Payload,
}

pub(super) enum Next {
    Approve,
    Reject,
    Expire,
    /// Fences the host that had it.
    TakeOver,
    Consume(Execution),
    Finish(Envelope),
}

impl Case {
    pub(super) fn read(engine: &Arc<Engine>, row: ApprovalRow) -> Result<Self, Error> {
        // Without the parser's message, which is logged and could quote the input.
        let damaged = |_| StoreError::Unreadable(format!("approval `{}` is damaged", row.id));
        let terms = json::decode(&row.terms).map_err(damaged)?;
        let payload = row.payload.as_deref().map(json::decode).transpose().map_err(damaged)?;
        Ok(Self { engine: Arc::clone(engine), row, terms, payload: payload.unwrap_or_default() })
    }

    /// Takes it off the list of what is due, which it would otherwise head for ever.
    pub(super) async fn expire_unreadable(
        engine: &Engine,
        row: ApprovalRow,
    ) -> Result<Moved, StoreError> {
        let transition = Transition {
            no: row.no,
            version: row.version,
            unless_lapsed: false,
            status: ApprovalStatus::Expired,
            payload: row.payload.unwrap_or_default(),
            settles: true,
            follow_up: None,
        };
        engine.store.backend.move_approval(&engine.host, transition).await
    }

    pub(super) fn view(&self) -> Approval {
        let Self { row, terms, payload, .. } = self;
        let mut view =
            payload.view(&row.id, terms, row.effective_status(), (row.created_at, row.expires_at));
        if view.status == ApprovalStatus::Expired {
            view.outcome = Some(CallError::expired().into());
        }
        view
    }

    pub(super) fn check_pending(&self) -> Result<(), CallError> {
        Err(match self.row.effective_status() {
            ApprovalStatus::Pending => return Ok(()),
            ApprovalStatus::Expired => CallError::expired(),
            ApprovalStatus::Rejected => CallError::new(
                ErrorCode::ApprovalRejected,
                "The approval has been rejected already.",
            ),
            ApprovalStatus::Approved | ApprovalStatus::Consumed => CallError::new(
                ErrorCode::ApprovalConsumed,
                "The approval has been granted already.",
            ),
        })
    }

    /// False if someone else has moved it since it was read, or it has lapsed and `next` needs it
    /// not to have. This case is then stale.
    pub(super) async fn advance(&mut self, next: Next) -> Result<bool, StoreError> {
        let (was, payload) = (self.row.status, &mut self.payload);
        let unless_lapsed = match next {
            Next::Approve | Next::Reject => true,
            Next::Consume(_) => was == ApprovalStatus::Approved,
            Next::Expire | Next::TakeOver | Next::Finish(_) => false,
        };
        let (status, outcome) = match next {
            Next::Approve => (ApprovalStatus::Approved, None),
            Next::Reject => (
                ApprovalStatus::Rejected,
                Some(CallError::rejected(payload.comment.as_deref()).into()),
            ),
            Next::Expire => (ApprovalStatus::Expired, Some(CallError::expired().into())),
            Next::TakeOver => {
                // Until it has started, its expiry is the bound.
                payload.takeovers += u32::from(payload.execution.is_some());
                (was, None)
            }
            Next::Consume(execution) => {
                payload.execution = Some(execution);
                (ApprovalStatus::Consumed, None)
            }
            Next::Finish(outcome) => (ApprovalStatus::Consumed, Some(outcome)),
        };
        payload.outcome.clone_from(&outcome);

        let transition = Transition {
            no: self.row.no,
            version: self.row.version,
            unless_lapsed,
            status,
            payload: json::encode(&self.payload),
            settles: outcome.is_some(),
            follow_up: outcome.and_then(|outcome| {
                follow_up(&self.engine.host, &self.terms, self.notice(status, outcome))
            }),
        };
        let moved = self.engine.store.backend.move_approval(&self.engine.host, transition).await?;
        let Moved::Done(lease) = moved else { return Ok(false) };
        (self.row.status, self.row.version) = (status, self.row.version + 1);
        lease.into_iter().for_each(|lease| self.engine.work_on(lease));
        Ok(true)
    }

    /// Settles it without the pipeline, which would otherwise have written the audit record.
    pub(super) async fn refuse(
        &mut self,
        next: Next,
        reason: &'static str,
    ) -> Result<bool, StoreError> {
        let is_done = self.advance(next).await?;
        if is_done {
            let has_started = self.payload.execution.is_some();
            self.audit(
                if has_started { AuditKind::Failed } else { AuditKind::Denied },
                Some(reason),
            );
        }
        Ok(is_done)
    }

    fn notice(&self, status: ApprovalStatus, outcome: Envelope) -> Notice {
        let resolution = Resolution {
            approval_id: self.row.id.clone(),
            capability_id: self.terms.capability_id.to_string(),
            status,
            comment: self.payload.comment.clone(),
            outcome,
        };
        let was_decided = self.payload.approver.is_some();
        Notice { resolution, execution: self.payload.execution.clone(), starts_turn: was_decided }
    }

    /// The call as it was asked for, with its approver.
    pub(super) fn call(&self) -> Call {
        let Terms { actor, surface, session_id, execution_id, .. } = self.terms.clone();
        let call = Call::new(actor, surface, self.engine.halt.child_token());
        Call { session_id, execution_id, approver: self.payload.approver.clone(), ..call }
    }

    pub(super) fn audit(&self, kind: AuditKind, reason: Option<&'static str>) {
        let Terms { capability_id, input_hash, revision, .. } = self.terms.clone();
        let record = AuditRecord {
            capability_id: Some(capability_id),
            input_hash: Some(input_hash),
            revision,
            approval_id: Some(self.row.id.as_str().into()),
            code: self.payload.outcome.as_ref().and_then(Envelope::code),
            reason: reason.map(Into::into),
            ..audit_record(kind, &self.call())
        };
        audit::record(&self.engine.pipeline.ctx, record);
    }
}
