//! Running a stored execution, and going on with those whose time has come.

use std::{collections::HashSet, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};
use tokio_util::sync::CancellationToken;

use super::{
    Executor,
    driver::{Finished, Ledger, drive},
    stored::{Execution, Origin},
};
use crate::{
    audit::Records,
    capability::{Authorized, Denied, Ended, Request, Rights, Verdict},
    json,
    record::{ApprovalStatus, AuditKind, CallError, Envelope, ErrorCode, Start, State},
    store::{
        Created, Due, ExecutionRow, LeaseGuard, Leased, Moved, SessionNo, StoreError, Stored,
        Transition,
    },
};

/// An execution that has killed this many hosts is not handed to another.
const MAX_TAKEOVERS: u32 = 3;
const EXECUTIONS_PER_SWEEP: usize = 64;
/// Only this host knows how a handler ended, so it tries for this many leases to store that.
const LEASES_TO_STORE_A_RESULT: u32 = 3;

/// An execution's own row, as the place of its start and its result.
struct Row<'a> {
    execution: &'a mut Execution,
    /// Present until the row has been created.
    origin: Option<Origin>,
    lease: watch::Sender<Option<LeaseGuard>>,
    is_repeat: bool,
}

/// Why a row was not written.
enum Unwritten {
    /// Another caller or host has it now.
    Lost,
    Store(StoreError),
}

impl From<StoreError> for Unwritten {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}

impl Ledger for Row<'_> {
    type Error = Unwritten;

    async fn store_starts(
        &mut self,
        mut starts: Vec<Start>,
        audit: &mut Records,
    ) -> Result<Result<(), CallError>, Unwritten> {
        let (execution, asked_at) = (&mut *self.execution, Instant::now());
        let (executor, lease) = (Arc::clone(&execution.executor), execution.executor.host.lease);
        (execution.payload.state, execution.payload.start) = (State::Running, starts.pop());
        if let Some(origin) = self.origin.take() {
            let id = execution.terms.execution_id.to_string();
            let call = (execution.terms.clone(), execution.payload.clone());
            let Created::New(row) = executor.create((id, lease), call, origin, audit).await? else {
                return Err(Unwritten::Lost);
            };
            *execution = executor.open(row)?;
        } else if !execution.save(Due::In(lease), audit).await? {
            return Err(Unwritten::Lost);
        }
        let mut guard = execution.lease();
        guard.extended(asked_at);
        self.lease.send_replace(Some(guard));
        Ok(Ok(()))
    }

    fn lease(&self) -> Option<LeaseGuard> {
        self.lease.borrow().clone()
    }

    fn session(&self) -> Option<SessionNo> {
        self.execution.row.session
    }

    async fn store_ends(
        &mut self,
        mut ends: Vec<Finished>,
        mut audit: Records,
    ) -> Result<(), Unwritten> {
        let (execution, Some(finished)) = (&mut *self.execution, ends.pop()) else { return Ok(()) };
        let Executor { host, halt, .. } = &*Arc::clone(&execution.executor);
        let is_repeatable = execution.payload.start.as_ref().is_some_and(|it| it.repeatable);
        if !finished.has_run && !self.is_repeat && execution.is_only_keyed() {
            // A refusal is not kept, so that the call can be made again once its cause is gone.
            return execution.forget(finished.into_result()).await;
        } else if halt.is_cancelled() && is_repeatable && finished.was_cancelled() {
            // It is left as a crash would leave it, but with nothing to wait for.
            execution.save(Due::In(Duration::ZERO), &mut audit).await?;
            return Err(Unwritten::Lost);
        }
        let (lease_number, start) = (execution.row.lease_number, Instant::now());
        loop {
            match execution.end_run(&finished.ended, lease_number, &mut audit).await {
                Err(StoreError::Unavailable(_))
                    if start.elapsed() < host.lease * LEASES_TO_STORE_A_RESULT
                        && !halt.is_cancelled() =>
                {
                    sleep(host.lease / 20).await;
                    // A commit that failed may have gone through, so the copy is not to be trusted.
                    execution.row.version = 0;
                }
                ended => return ended?.then_some(()).ok_or(Unwritten::Lost),
            }
        }
    }
}

impl Executor {
    /// Stores an authorized call as an execution, and runs it. `None` if another has its place.
    pub(crate) async fn run_stored(
        self: &Arc<Self>,
        call: Box<Authorized>,
        origin: Origin,
    ) -> Stored<Option<Execution>> {
        let (terms, mut payload) = call.to_store();
        if call.info().deferred.is_none() {
            // Only a repeat goes on with it, and that brings the input.
            (payload.input, payload.forwarding) = Default::default();
        }
        let (executor, row) = (Arc::clone(self), ExecutionRow::default());
        let mut execution = Execution { executor, row, terms, payload, memory: None };
        let is_ours = execution.run(call, Some(origin)).await?;
        Ok((is_ours || (execution.row.no != 0 && execution.reload().await?)).then_some(execution))
    }

    /// Ends the waits whose time is up, and gives the executions that a dead host has left.
    pub(crate) async fn sweep(self: &Arc<Self>) -> Stored<Vec<Execution>> {
        let mut taken = Vec::new();
        for row in self.store.backend.due_executions(EXECUTIONS_PER_SWEEP).await? {
            if self.running.lock().contains(&row.no) {
                continue;
            }
            let Some(row) = self.with_payload(row).await?.filter(|row| row.is_due) else {
                continue;
            };
            let mut execution = match self.open_for(None, row.clone(), row.weight()).await {
                Ok(execution) => execution,
                Err(error) => {
                    tracing::error!(
                        id = row.id,
                        "an execution is unreadable, and expires: {error}"
                    );
                    self.set_aside(row).await?;
                    continue;
                }
            };
            match execution.payload.state {
                State::Ready | State::Running if execution.is_only_keyed() => {
                    execution.payload.state = State::Interrupted;
                    execution.save(Due::Never, &mut Records::new(&self.pipeline.ctx)).await?;
                }
                State::Ready | State::Running => {
                    taken.extend(execution.take_over().await?.then_some(execution));
                }
                _ => drop(execution.expire().await?),
            }
        }
        Ok(taken)
    }

    /// Takes it off the list of what is due, which it would otherwise head for ever.
    async fn set_aside(&self, row: ExecutionRow) -> Stored<Moved> {
        let transition = Transition {
            status: row.status.map(|_| ApprovalStatus::Expired),
            payload: Some(row.payload.clone().unwrap_or_default()),
            ..Transition::settling(&row)
        };
        self.store.backend.move_execution(&self.host, transition).await
    }
}

impl Execution {
    /// Whether the store has it only for its key, and so without its input.
    pub(super) fn is_only_keyed(&self) -> bool {
        self.row.status.is_none() && self.payload.input.is_null()
    }

    /// Whether it waits for a decision or a result, and its time is up.
    pub(crate) fn is_overdue(&self) -> bool {
        self.row.is_due && matches!(self.payload.state, State::Pending | State::Deferred)
    }

    /// Fences the host that had it.
    pub(super) async fn take_over(&mut self) -> Stored<bool> {
        // Until it has started, its expiry is the bound.
        self.payload.takeovers += u32::from(self.payload.start.is_some());
        if self.payload.state == State::Interrupted {
            self.payload.state = State::Running;
        }
        let (lease, lapsed) = (self.executor.host.lease, self.row.lapsed);
        let is_taken =
            self.save(Due::In(lease), &mut Records::new(&self.executor.pipeline.ctx)).await?;
        self.row.lapsed = lapsed;
        Ok(is_taken)
    }

    /// Goes on from the stored state, under the lease that this host has just taken.
    pub(crate) async fn resume(&mut self) -> Stored<bool> {
        if self.payload.state == State::Ready && self.row.lapsed {
            return self.expire().await;
        } else if self.payload.outcome.is_some() {
            let audit = self.audit_of_result();
            self.payload.state = State::Done;
            return self.save_or_retract(Due::Never, audit).await;
        }
        match self.verify() {
            Ok(()) => self.resume_as(self.request()).await,
            Err((_, reason)) if self.payload.start.is_some() => {
                self.fail(CallError::outcome_unknown(), reason).await
            }
            Err((error, _)) if error.retryable => Ok(false),
            Err((error, reason)) => self.fail(error, reason).await,
        }
    }

    /// Checks everything again, runs the call and stores its end. False if it was not this host that
    /// ended it. Unless another has it, its lease then lapses, and it is tried again.
    pub(super) async fn resume_as(&mut self, mut request: Request) -> Stored<bool> {
        request.call.cancel = request.call.cancel.child_token();
        let (executor, cancel) = (Arc::clone(&self.executor), request.call.cancel.clone());
        let (_lease, guard) = watch::channel(Some(self.lease()));
        let authorizing = Box::pin(executor.pipeline.authorize(request));
        let Denied { error, mut audit } = match executor.renewing(guard, &cancel, authorizing).await
        {
            Verdict::Authorized(call) => return self.run(call, None).await,
            Verdict::Unapproved(call) => call.deny(CallError::outcome_unknown(), "interrupted"),
            Verdict::Denied(denied) => denied,
        };
        // An outage must not use up someone's consent, and nor must a host that is leaving.
        if cancel.is_cancelled() || (error.retryable && self.payload.start.is_none()) {
            return Ok(false);
        }
        (self.payload.state, self.payload.outcome) = (State::Done, Some(error.into()));
        self.save(Due::Never, &mut audit).await
    }

    async fn run(&mut self, mut call: Box<Authorized>, origin: Option<Origin>) -> Stored<bool> {
        let (executor, cancel) = (Arc::clone(&self.executor), call.cancellation());
        let ((lease, guard), is_repeat) = (watch::channel(None), self.payload.start.is_some());
        let mut row = Row { execution: self, origin, lease, is_repeat };
        let driving = Box::pin(drive(&executor, &mut row, [call]));
        match executor.renewing(guard, &cancel, driving).await {
            Ok(()) => Ok(true),
            Err(Unwritten::Lost) => Ok(false),
            Err(Unwritten::Store(error)) => Err(error),
        }
    }

    /// Stores how the handler ended. False if the execution has passed to another host meanwhile.
    async fn end_run(
        &mut self,
        ended: &Ended,
        lease_number: i64,
        audit: &mut Records,
    ) -> Stored<bool> {
        // An early result, or a turn that has changed hosts, moves it without taking the lease.
        while self.row.version != 0 || self.reload().await? {
            let is_running = matches!(self.payload.state, State::Running | State::Interrupted);
            if !is_running || self.row.lease_number != lease_number {
                return Ok(false);
            }
            let due = match (ended, self.payload.outcome.is_some()) {
                (Ended::Deferred(later), false) => {
                    (self.payload.state, self.payload.is_awaited) = (State::Deferred, true);
                    self.payload.deferral = Some(later.deferral.clone());
                    Due::In(later.within)
                }
                (Ended::Result(result), false) => {
                    (self.payload.state, self.payload.outcome) =
                        (State::Done, Some(result.clone()));
                    Due::Never
                }
                // The early result was acknowledged, so it stands whatever the handler says.
                (_, true) => {
                    audit.retract(|kind| {
                        matches!(
                            kind,
                            AuditKind::Completed | AuditKind::Failed | AuditKind::Cancelled
                        )
                    });
                    audit.append(&mut self.audit_of_result());
                    self.payload.state = State::Done;
                    Due::Never
                }
            };
            if self.save(due, audit).await? {
                return Ok(true);
            }
            self.row.version = 0;
        }
        Ok(false)
    }

    async fn forget(&mut self, refusal: Envelope) -> Result<(), Unwritten> {
        let Executor { store, host, .. } = &*self.executor;
        let moved = store.backend.move_execution(host, Transition::settling(&self.row)).await?;
        (self.payload.state, self.payload.outcome) = (State::Done, Some(refusal));
        (moved != Moved::Lost).then_some(()).ok_or(Unwritten::Lost)
    }

    /// Whether this is still what was asked for, and approved by someone who may approve it.
    fn verify(&self) -> Result<(), (CallError, &'static str)> {
        let Self { row, terms, payload, .. } = self;
        let changed = |code, what: &str| {
            CallError::new(
                code,
                format!("The call did not run, because its stored {what} has changed."),
            )
        };
        let inputs = payload.correction.iter().map(|it| (&it.input, &it.input_hash));
        let mut inputs = inputs.chain([(&payload.input, &terms.input_hash)]);
        if payload.takeovers > MAX_TAKEOVERS {
            return Err((CallError::internal(), "abandoned"));
        } else if inputs.any(|(input, hash)| json::digest(input) != **hash) {
            return Err((changed(ErrorCode::ApprovalInputMismatch, "input"), "input_changed"));
        } else if terms.fingerprint() != row.fingerprint {
            return Err((changed(ErrorCode::ApprovalResumeMismatch, "request"), "request_changed"));
        } else if row.status.is_none() {
            return Ok(());
        }
        let nobody = || (changed(ErrorCode::ApprovalResumeMismatch, "decision"), "no_approver");
        let approver = payload.approver.as_ref().ok_or_else(nobody)?;
        let rights = Rights::current(&self.executor.pipeline.ctx);
        rights.check(&terms.types, &terms.actor, approver).map_err(|e| (e, "approver_lacks_right"))
    }

    fn lease(&self) -> LeaseGuard {
        let (Executor { store, host, .. }, row) = (&*self.executor, &self.row);
        let leased = Leased::Execution { no: row.no, lease_number: row.lease_number };
        LeaseGuard::new(store.clone(), host.clone(), leased)
    }
}

impl Executor {
    /// Extends the latest lease while `work` runs, and cancels that once the lease is lost.
    async fn renewing<T>(
        &self,
        lease: watch::Receiver<Option<LeaseGuard>>,
        cancel: &CancellationToken,
        work: impl Future<Output = T>,
    ) -> T {
        let renew = async {
            let mut _listed = None;
            loop {
                sleep(self.host.lease / 3).await;
                let Some(mut lease) = lease.borrow().clone() else { continue };
                _listed.get_or_insert_with(|| self.list_as_running(&lease));
                if lease.extend().await == Ok(false) {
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

    /// After an outage, this host's own sweep must not beat it to the result that it has to store.
    fn list_as_running(&self, lease: &LeaseGuard) -> impl Drop + use<> {
        struct Listed(Arc<Mutex<HashSet<i64>>>, i64);
        impl Drop for Listed {
            fn drop(&mut self) {
                self.0.lock().remove(&self.1);
            }
        }
        self.running.lock().insert(lease.number());
        Listed(Arc::clone(&self.running), lease.number())
    }
}
