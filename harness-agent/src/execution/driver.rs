//! The rule of at most once. No other code starts a handler.

use std::sync::Arc;

use futures::future::join_all;

use super::Executor;
use crate::{
    audit::Records,
    capability::{Authorized, Denied, Ended},
    record::{AuditKind, CallError, Envelope, ErrorCode, Start},
    store::{LeaseGuard, SessionNo},
};

/// Where starts and results are stored: a session's log, an execution's own row, or for a call that
/// nobody can repeat, only the audit log.
pub(crate) trait Ledger: Send {
    type Error: Send;

    /// Commits the starts with their records. The inner error keeps the handlers from running.
    fn store_starts(
        &mut self,
        starts: Vec<Start>,
        audit: &mut Records,
    ) -> impl Future<Output = Result<Result<(), CallError>, Self::Error>> + Send;

    /// The lease under which they were stored.
    fn lease(&self) -> Option<LeaseGuard>;

    /// The session that takes their attachments. Without one, those stay whole in the results.
    fn session(&self) -> Option<SessionNo>;

    /// Commits the ends with their records, in the order of the starts.
    fn store_ends(
        &mut self,
        ends: Vec<Finished>,
        audit: Records,
    ) -> impl Future<Output = Result<(), Self::Error>> + Send;
}

pub(crate) struct Finished {
    pub(crate) ended: Ended,
    /// Whether its handler was entered this time.
    pub(crate) has_run: bool,
}

impl Finished {
    /// Whether it was stopped, which leaves it for another host if this one is leaving.
    pub(crate) fn was_cancelled(&self) -> bool {
        matches!(&self.ended, Ended::Result(it) if it.code() == Some(ErrorCode::Cancelled))
    }

    /// For a ledger that takes no capability which may be deferred.
    pub(crate) fn into_result(self) -> Envelope {
        match self.ended {
            Ended::Result(result) => result,
            Ended::Deferred(_) => CallError::outcome_unknown().into(),
        }
    }
}

/// Runs `calls` side by side.
pub(crate) async fn drive<L: Ledger>(
    executor: &Executor,
    ledger: &mut L,
    calls: impl IntoIterator<Item = Box<Authorized>>,
) -> Result<(), L::Error> {
    let mut calls = Vec::from_iter(calls);
    let pipeline = &executor.pipeline;
    let mut audit = Records::new(&pipeline.ctx);
    calls.iter_mut().for_each(|call| call.audit_start(&mut audit));
    let starts = calls.iter().map(|call| call.start()).collect();
    let refusal = match ledger.store_starts(starts, &mut audit).await {
        Ok(Ok(())) if !pipeline.settings.strict_audit => None,
        Ok(Ok(())) => (!Box::pin(audit.take().confirm_starts()).await).then(|| {
            let message = "The call did not run, because it could not be audited.";
            (
                CallError::new(ErrorCode::AuditUnavailable, message).with_retryable(true),
                "audit_unavailable",
            )
        }),
        Ok(Err(error)) => Some((error, "cancelled")),
        Err(error) => {
            // Whoever has the call now records its start and its end.
            audit.retract(|kind| kind == AuditKind::Started);
            calls.into_iter().for_each(Authorized::abandon);
            return Err(error);
        }
    };
    drop(audit);

    let (lease, session) = (ledger.lease(), ledger.session());
    let run = |call: Box<Authorized>| async {
        // A host can be paused at any moment, and wake to find that another has reported the call's
        // outcome as unknown. So the lease is checked at the last one.
        let refusal = match (refusal.clone(), lease.clone()) {
            (None, Some(mut lease)) => {
                (lease.holds().await != Ok(true)).then(|| (CallError::not_started(), "lease_lost"))
            }
            (refusal, _) => refusal,
        };
        let cancelled = || call.is_cancelled().then(|| (CallError::not_started(), "cancelled"));
        if let Some((error, reason)) = refusal.or_else(cancelled) {
            let Denied { error, audit } = call.deny(error, reason);
            return (Finished { ended: Ended::Result(error.into()), has_run: false }, audit, None);
        }
        let mut memory = executor.in_flight.empty_share(call.actor());
        let actor = Arc::clone(call.actor());
        let (mut ended, audit) = pipeline.execute(call, &mut memory).await;
        if let (Ended::Result(result), Some(session)) = (&mut ended, session)
            && let attachments @ [_, ..] = result.attachments_mut()
            && let Err(error) =
                Box::pin(executor.store.keep((actor.tenant(), session), attachments)).await
        {
            // The result matters more, and the model will be told that these are missing.
            tracing::warn!("the attachments of a result were not stored: {error}");
        }
        (Finished { ended, has_run: true }, audit, Some(memory))
    };
    let (mut ends, mut audit) = (Vec::new(), Records::new(&pipeline.ctx));
    let mut outputs_memory = Vec::new();
    for (finished, mut records, memory) in join_all(calls.into_iter().map(run)).await {
        outputs_memory.push(memory);
        ends.push(finished);
        audit.append(&mut records);
    }
    ledger.store_ends(ends, audit).await
}
