//! What one call leaves behind: its audit records and its span.

use std::sync::Arc;

use harness_core::Context;
use jiff::Timestamp;
use tokio::time::Instant;
use tracing::{Span, field::Empty};

use super::request::Request;
use crate::{
    audit::Records,
    capability::handler::Call,
    record::{AuditKind, AuditRecord, CallError, ErrorCode},
};

const MAX_NAME_BYTES: usize = 128;

/// A name that resolves to nothing is the caller's own text, and a confused model writes its
/// arguments there. Only as much is kept as could be an id.
fn name_part(text: &str) -> &str {
    let fits = |byte: &u8| byte.is_ascii_alphanumeric() || b"._-".contains(byte);
    &text[..text.bytes().take(MAX_NAME_BYTES).take_while(fits).count()]
}

/// A refusal, with the reason that only the audit log learns.
pub(super) struct Denial {
    pub(super) error: CallError,
    pub(super) reason: &'static str,
}

impl CallError {
    pub(super) fn because(self, reason: &'static str) -> Denial {
        Denial { error: self, reason }
    }
}

/// A call that ended before its handler.
pub(crate) struct Denied {
    pub(crate) error: CallError,
    pub(crate) audit: Records,
}

/// A record of `call` that says only who, how and where.
pub(crate) fn audit_record(kind: AuditKind, call: &Call) -> AuditRecord {
    let record = AuditRecord::new(kind, Arc::clone(&call.execution_id), &call.actor, call.surface);
    let approver = call.approver.as_ref().map(|approver| approver.id().into());
    AuditRecord { session_id: call.session_id.clone(), approver, ..record }
}

/// Dropping it while the call is unfinished records a cancellation, so no call just trails off.
pub(super) struct Trail {
    /// Those that no commit has taken yet.
    pub(super) records: Records,
    /// What is known so far. Each record is a copy of it.
    pub(super) known: AuditRecord,
    pub(super) span: Span,
    started: Option<Instant>,
    /// Whether an earlier start may have had its effect, which no refusal may hide.
    is_in_doubt: bool,
    is_open: bool,
}

impl Trail {
    pub(super) fn begin(ctx: &Context, request: &Request, with_actor_id: bool) -> Self {
        let Request { target, call, grant, repeats, .. } = request;
        // Records name the capability by its id however it was called, if there is one.
        let found = target.find(&ctx.snapshot(), &call.scope).map(|found| Arc::clone(&found.id));
        let span = tracing::info_span!(
            "agent.capability_call",
            gen_ai.operation.name = "execute_tool",
            gen_ai.tool.name = found.as_deref(),
            harness.surface = %call.surface,
            harness.execution.id = &*call.execution_id,
            enduser.id = with_actor_id.then(|| call.actor.id()),
            otel.status_code = Empty,
            error.type = Empty,
        );
        let known = AuditRecord {
            capability_id: found.or_else(|| Some(name_part(target.name()).into())),
            approval_id: grant.as_ref().map(|grant| Arc::clone(&grant.approval_id)),
            ..audit_record(AuditKind::Requested, call)
        };
        let is_in_doubt = repeats.as_ref().is_some_and(|first| !first.side_effect.is_read_only());
        let records = Records::new(ctx);
        let mut trail = Self { records, known, span, started: None, is_in_doubt, is_open: true };
        if grant.is_none() && repeats.is_none() {
            trail.record(AuditKind::Requested);
        }
        trail
    }

    fn next(&mut self, kind: AuditKind) -> AuditRecord {
        let policies = std::mem::take(&mut self.known.policies);
        AuditRecord { kind, at: Timestamp::now(), policies, ..self.known.clone() }
    }

    pub(super) fn record(&mut self, kind: AuditKind) {
        let record = self.next(kind);
        self.records.push(record);
    }

    pub(super) fn enter_handler(&mut self) {
        self.started = Some(Instant::now());
    }

    pub(super) fn retried(&mut self, retry: u32) {
        let record = AuditRecord { count: Some(retry.into()), ..self.next(AuditKind::Retried) };
        self.records.push(record);
    }

    pub(super) fn deny(mut self, Denial { error, reason }: Denial) -> Denied {
        let error = if self.is_in_doubt { CallError::outcome_unknown() } else { error };
        self.known.reason = Some(reason.into());
        self.end(Some(error.code));
        Denied { error, audit: self.records.take() }
    }

    /// Records how the call ended: with this error, or with an output.
    pub(super) fn end(&mut self, code: Option<ErrorCode>) {
        let kind = match code {
            None => AuditKind::Completed,
            Some(ErrorCode::Cancelled) => AuditKind::Cancelled,
            Some(ErrorCode::ApprovalRejected) => AuditKind::Rejected,
            Some(ErrorCode::OutcomeUnknown) => AuditKind::Failed,
            Some(_) if self.started.is_some() => AuditKind::Failed,
            Some(_) => AuditKind::Denied,
        };
        self.known.code = code;
        self.known.duration_micros = self.started.map(|start| start.elapsed().as_micros() as u64);
        self.record(kind);
        self.close(code);
    }

    /// Ends this stretch of the call with no further record, as when it waits for an approval.
    pub(super) fn close(&mut self, code: Option<ErrorCode>) {
        self.is_open = false;
        self.span.record("otel.status_code", if code.is_some() { "error" } else { "ok" });
        self.span.record("error.type", code.map(tracing::field::display));
    }
}

impl Drop for Trail {
    fn drop(&mut self) {
        if self.is_open {
            self.end(Some(ErrorCode::Cancelled));
        }
    }
}
