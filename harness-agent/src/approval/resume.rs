//! From a granted approval to its one execution.

use std::sync::Arc;

use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::case::{Case, Next};
use crate::{
    capability::{Checked, Grant, Request, Rights, Target},
    json,
    record::{ApprovalStatus, CallError, Envelope, ErrorCode},
    session::confirm,
    store::StoreError,
};

/// An approval that has killed this many hosts is not handed to another.
const MAX_TAKEOVERS: u32 = 3;
const STORE_RETRIES: u32 = 4;

impl Case {
    /// Checks everything again, runs the call and stores its outcome. False if it was not this
    /// host that settled it. After an error its lease lapses, and a sweep goes on from the store.
    pub(super) async fn resume(&mut self) -> Result<bool, StoreError> {
        if self.row.status == ApprovalStatus::Approved && self.row.lapsed {
            return self.refuse(Next::Expire, "approval_expired").await;
        }
        if let Err((error, reason)) = self.verify() {
            let has_started = self.payload.execution.is_some();
            if error.retryable && !has_started {
                return Ok(false);
            }
            let error = if has_started { CallError::outcome_unknown() } else { error };
            return self.refuse(Next::Finish(error.into()), reason).await;
        }

        let (engine, request) = (Arc::clone(&self.engine), self.request());
        let cancel = request.call.cancel.clone();
        let mut admitted = match self.holding(&cancel, engine.pipeline.check(request)).await {
            Checked::Cleared(admitted) => admitted,
            // Nothing has started, so the next host may as well begin again.
            _ if cancel.is_cancelled() => return Ok(false),
            // An outage must not use up someone's consent. Sweeps try again until it expires.
            Checked::Refused(error) if error.retryable && self.payload.execution.is_none() => {
                return Ok(false);
            }
            Checked::Refused(error) => return self.advance(Next::Finish(error.into())).await,
            Checked::AtGate(_) => {
                return self.advance(Next::Finish(CallError::internal().into())).await;
            }
        };
        let (repeatable, asked_at) = (admitted.info().is_repeatable(), Instant::now());
        if !self.advance(Next::Consume(admitted.execution())).await? {
            admitted.yield_to_another();
            // If the version is still ours, it was the expiry that stopped it.
            (self.payload.execution, self.row.lapsed) = (None, true);
            return self.refuse(Next::Expire, "approval_expired").await;
        }

        admitted.only_if(self.is_still_ours(asked_at));
        let outcome: Envelope = self.holding(&cancel, engine.pipeline.execute(admitted)).await;
        if repeatable && cancel.is_cancelled() && outcome.code() == Some(ErrorCode::Cancelled) {
            return Ok(false);
        }
        // Only this host knows the outcome, so it is worth the rest of the lease.
        for _ in 0..STORE_RETRIES {
            match self.advance(Next::Finish(outcome.clone())).await {
                Err(_) => sleep(engine.host.lease / 8).await,
                stored => return stored,
            }
        }
        self.advance(Next::Finish(outcome)).await
    }

    /// Whether this is still what was approved, by someone who may approve it.
    fn verify(&self) -> Result<(), (CallError, &'static str)> {
        let Self { row, terms, payload, .. } = self;
        let changed = |code, what: &str| {
            CallError::new(
                code,
                format!("The call did not run, because its stored {what} has changed."),
            )
        };
        if payload.takeovers > MAX_TAKEOVERS {
            return Err((CallError::internal(), "abandoned"));
        } else if json::digest(&payload.input) != *terms.input_hash {
            return Err((changed(ErrorCode::ApprovalInputMismatch, "input"), "input_changed"));
        } else if terms.fingerprint() != row.fingerprint {
            return Err((changed(ErrorCode::ApprovalResumeMismatch, "request"), "request_changed"));
        }
        let nobody = || (changed(ErrorCode::ApprovalResumeMismatch, "decision"), "no_approver");
        let approver = payload.approver.as_ref().ok_or_else(nobody)?;
        let rights = Rights::current(&self.engine.pipeline.ctx);
        rights.check(&terms.types, &terms.actor, approver).map_err(|e| (e, "approver_lacks_right"))
    }

    fn request(&self) -> Request {
        let Self { row, terms, payload, .. } = self;
        let target = Target::Id(terms.capability_id.to_string());
        let input = Ok(Arc::clone(&payload.input));
        let grant = Grant {
            approval_id: row.id.as_str().into(),
            types: terms.types.clone(),
            revision: terms.revision.clone(),
            preview_hash: terms.preview_hash.clone(),
        };
        let request = Request::new(target, terms.scope.clone(), input, self.call());
        Request { grant: Some(grant), repeats: payload.execution.clone(), ..request }
    }

    /// It asks the store only if a lease has passed since `leased_at`.
    fn is_still_ours(&self, leased_at: Instant) -> impl Future<Output = bool> + use<> {
        let (engine, no, version) = (Arc::clone(&self.engine), self.row.no, self.row.version);
        async move {
            let keep = || engine.store.backend.keep_approval(&engine.host, no, version);
            confirm(&mut (leased_at + engine.host.lease), engine.host.lease, keep).await == Ok(true)
        }
    }

    /// Renews the lease while `work` runs, and cancels that if the approval is no longer ours.
    async fn holding<T>(&self, cancel: &CancellationToken, work: impl Future<Output = T>) -> T {
        let (engine, row) = (&self.engine, &self.row);
        let renew = async {
            loop {
                sleep(engine.host.lease / 3).await;
                if engine.store.backend.keep_approval(&engine.host, row.no, row.version).await
                    == Ok(false)
                {
                    cancel.cancel();
                }
            }
        };
        tokio::select! {
            biased;
            output = work => output,
            never = renew => never,
        }
    }
}
