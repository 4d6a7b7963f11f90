//! Running the calls of one answer, in order.

use std::sync::Arc;

use futures::future::join_all;
use serde_json::Value;

use super::{
    hooks::{self, POST_EXECUTE, PRE_EXECUTE, PostExecute, PreExecute},
    run::{Exit, Run},
};
use crate::{
    audit::Records,
    capability::{Authorized, Call, CapabilityInfo, Denied, Progress, Request, Target, Verdict},
    execution::{Execution, Finished, Ledger, Origin, drive},
    json,
    model::ToolCall,
    record::{
        CallError, Envelope, ErrorCode, Halt, Job, LogEvent, Options, Start, Surface, TurnError,
    },
    session::{Interrupted, OpenCall},
    store::{LeaseGuard, SessionNo},
};

const MAX_CONCURRENT_READS: usize = 16;

/// The session's log, as the place of some calls' starts and results.
struct Log<'r, 'a> {
    run: &'r mut Run<'a>,
    /// Each with the input that an inline approver has put in place of the model's.
    calls: Vec<(OpenCall, Option<Value>)>,
    has_effects: bool,
    is_approved: bool,
    results: Vec<(ToolCall, Envelope)>,
}

impl Ledger for Log<'_, '_> {
    type Error = Exit;

    async fn store_starts(
        &mut self,
        starts: Vec<Start>,
        audit: &mut Records,
    ) -> Result<Result<(), CallError>, Exit> {
        for ((open, corrected_input), start) in self.calls.iter_mut().zip(starts) {
            self.run.announce(open, Some(start), corrected_input.take());
        }
        self.run.journal.commit_with(audit).await?;
        self.run.heed_commit().await?;
        Ok(if self.run.journal.flags.steered { Err(Halt::NewMessage.error()) } else { Ok(()) })
    }

    fn lease(&self) -> Option<LeaseGuard> {
        Some(self.run.journal.guard())
    }

    fn session(&self) -> Option<SessionNo> {
        Some(self.run.journal.lease().session)
    }

    async fn store_ends(&mut self, ends: Vec<Finished>, audit: Records) -> Result<(), Exit> {
        let run = &mut *self.run;
        run.journal.record_audit(audit);
        if run.is_suspending() && ends.iter().any(Finished::was_cancelled) {
            // With nothing of them logged, the next host treats them as it would after a crash.
            run.journal.turn_log().discard();
            return Err(TurnError::Cancelled.into());
        }
        for ((open, _), finished) in self.calls.drain(..).zip(ends) {
            let result = finished.into_result();
            let halt = halt_after(&result, self.has_effects, self.is_approved);
            run.journal.record(LogEvent::call_result(&open.call, result.clone(), halt));
            self.results.push((open.call, result));
        }
        // Reads can be run again, so their results may wait for the next commit.
        if self.has_effects {
            run.journal.commit_patiently().await?;
            run.heed_commit().await?;
        }
        Ok(())
    }
}

fn halt_after(result: &Envelope, has_effects: bool, is_approved: bool) -> Option<Halt> {
    match result.code()? {
        ErrorCode::ApprovalRejected => Some(Halt::Rejected),
        ErrorCode::ApprovalExpired => Some(Halt::Unfulfilled),
        _ if is_approved => Some(Halt::Unfulfilled),
        // What is hidden must count as what is unknown, and either may have been meant as a write.
        ErrorCode::CapabilityNotFound => Some(Halt::Failed),
        _ => has_effects.then_some(Halt::Failed),
    }
}

/// Calls of one kind may run side by side, unless they have side effects.
#[derive(Clone, Copy, PartialEq)]
struct Kind {
    has_effects: bool,
    is_deferred: bool,
}

impl Kind {
    fn of(info: Option<&CapabilityInfo>) -> Self {
        let has_effects = info.is_some_and(|it| !it.side_effect.is_read_only());
        Self { has_effects, is_deferred: info.is_some_and(|it| it.deferred.is_some()) }
    }
}

impl Run<'_> {
    /// Deals with the next call that has side effects, or the next run of calls that have none.
    pub(super) async fn run_calls(&mut self) -> Result<(), Exit> {
        self.journal.confirm_lease().await?;
        let open = self.journal.history.conversation.open_calls().take(MAX_CONCURRENT_READS);
        let (mut batch, mut batch_kind, mut other) = (Vec::new(), None, None);
        for open in Vec::from_iter(open.cloned()) {
            // A write is checked only when its time has come, after all the calls before it have ended.
            let joins =
                |kind: Kind| batch_kind.is_none_or(|it: Kind| it == kind && !it.has_effects);
            if !joins(self.kind(&open.call)) {
                break;
            }
            match Box::pin(self.authorize(&open)).await? {
                Verdict::Authorized(call) => {
                    // A hook or a replacement can make a write of what looked like a read.
                    let kind = Kind::of(Some(call.info()));
                    if !joins(kind) {
                        break;
                    } else if let Some(halt) = self.halt_for(&open, kind) {
                        other =
                            Some((open, Verdict::Denied(call.deny(halt.error(), "not_started"))));
                        break;
                    }
                    batch_kind = Some(kind);
                    batch.push((open, call));
                }
                verdict => {
                    other = Some((open, verdict));
                    break;
                }
            }
        }
        if self.stopped.get().is_some() {
            for (open, call) in batch.drain(..) {
                self.refuse(&open, call.deny(CallError::not_started(), "not_started")).await;
            }
        }
        self.start(batch).await?;
        match other {
            Some((open, verdict)) => Box::pin(self.conclude(open, verdict)).await,
            None => Ok(()),
        }
    }

    async fn start(&mut self, batch: Vec<(OpenCall, Box<Authorized>)>) -> Result<(), Exit> {
        let Some(kind) = batch.first().map(|(_, call)| Kind::of(Some(call.info()))) else {
            return Ok(());
        };
        if kind.is_deferred {
            return Box::pin(self.start_stored(batch)).await;
        }
        let is_approved = batch.iter().any(|(_, call)| call.is_approved());
        let split =
            |(open, call): (_, Box<Authorized>)| ((open, call.corrected_input().cloned()), call);
        let (calls, authorized): (_, Vec<_>) = batch.into_iter().map(split).unzip();
        let executor = self.executor;
        let mut log = Log {
            run: self,
            calls,
            has_effects: kind.has_effects,
            is_approved,
            results: Vec::new(),
        };
        Box::pin(drive(executor, &mut log, authorized)).await?;
        for (call, result) in log.results {
            self.tell_observers(call, result).await;
        }
        Ok(())
    }

    /// A call that may be deferred is an execution of its own, where its result can find it.
    async fn start_stored(&mut self, batch: Vec<(OpenCall, Box<Authorized>)>) -> Result<(), Exit> {
        for (open, call) in &batch {
            self.announce(open, Some(call.start()), call.corrected_input().cloned());
        }
        self.commit().await?;
        let announced_at = Some(self.journal.history.last_seq);
        let batch = batch.into_iter().map(|(open, call)| (OpenCall { announced_at, ..open }, call));
        if self.journal.flags.steered {
            for (open, call) in batch {
                self.refuse(&open, call.deny(Halt::NewMessage.error(), "not_started")).await;
            }
            return Ok(());
        }
        let run = |(open, call): (OpenCall, _)| {
            let running = self.executor.run_stored(call, self.origin(&open.call));
            async { (open, running.await) }
        };
        for (open, execution) in join_all(batch.map(run)).await {
            let execution = execution?.ok_or(Interrupted::Fenced)?;
            self.follow(&open, execution).await?;
        }
        Ok(self.commit().await?)
    }

    /// Deals with a call that cannot simply start.
    async fn conclude(&mut self, open: OpenCall, mut verdict: Verdict) -> Result<(), Exit> {
        if let Verdict::Unapproved(call) = verdict {
            // An approval must never outlive the answer that asked for it.
            self.commit().await?;
            let is_blocked = self.journal.history.conversation.waits().next().is_some();
            verdict = match self.halt_for(&open, self.kind(&open.call)) {
                // It is checked again, if the wait or the steer leaves it any chance to start.
                _ if is_blocked || self.journal.flags.steered || self.stopped.get().is_some() => {
                    call.leave_waiting();
                    return Ok(());
                }
                Some(halt) => Verdict::Denied(call.deny(halt.error(), "not_started")),
                None => self.pipeline.ask_inline(call).await,
            };
        }
        match verdict {
            Verdict::Authorized(call) => return self.start(vec![(open, call)]).await,
            Verdict::Denied(denied)
                if self.is_suspending() && denied.error.code == ErrorCode::Cancelled =>
            {
                return Err(TurnError::Cancelled.into());
            }
            Verdict::Denied(denied) => self.refuse(&open, denied).await,
            Verdict::Unapproved(call) => {
                match self.executor.request_approval(call, self.origin(&open.call)).await? {
                    Ok(mut execution) => {
                        execution.hand_to(self.job(&open.call)).await?;
                        self.follow(&open, execution).await?;
                    }
                    Err(denied) => self.refuse(&open, denied).await,
                }
            }
        }
        Ok(())
    }

    /// Logs where a stored execution stands: the call has its result, or waits for one.
    pub(super) async fn follow(
        &mut self,
        open: &OpenCall,
        mut execution: Execution,
    ) -> Result<(), Exit> {
        self.executor.await_from_inbox(&mut execution).await?;
        self.announce(open, None, None);
        let (call_id, result) = (open.call.id.clone(), execution.envelope());
        if execution.is_awaited() {
            if let Some(approval) = execution.approval().map(Box::new) {
                self.journal
                    .record(LogEvent::ApprovalRequested { call_id: call_id.clone(), approval });
            }
            let (wait, meanwhile) = (execution.wait(&call_id), execution.meanwhile());
            self.journal.record(LogEvent::CallWaiting { wait, meanwhile: meanwhile.clone() });
            self.tell_observers(open.call.clone(), meanwhile).await;
            return Ok(());
        }
        let settlement = execution.settlement();
        let has_effects = settlement.start.is_some_and(|start| !start.side_effect.is_read_only());
        let halt = settlement.was_deferred.then_some(Halt::Deferred).or(halt_after(
            &result,
            has_effects,
            false,
        ));
        self.journal.record(LogEvent::call_result(&open.call, result.clone(), halt));
        self.tell_observers(open.call.clone(), result).await;
        Ok(())
    }

    async fn refuse(&mut self, open: &OpenCall, denied: Denied) {
        let result = self.record_refusal(open, denied);
        self.tell_observers(open.call.clone(), result).await;
    }

    fn record_refusal(&mut self, open: &OpenCall, Denied { error, audit }: Denied) -> Envelope {
        let (result, has_effects) = (error.into(), self.kind(&open.call).has_effects);
        self.announce(open, None, None);
        self.journal.record_audit(audit);
        let halt = halt_after(&result, has_effects, false);
        self.journal.record(LogEvent::call_result(&open.call, result.clone(), halt));
        result
    }

    /// Gives every open call a result, so that the conversation can go on without them. One that
    /// waits is still to end in its own time, and one that has not started gets `error`.
    pub(super) fn close_calls(&mut self, error: CallError) {
        for open in Vec::from_iter(self.journal.history.conversation.open_calls().cloned()) {
            if open.waits.is_some() {
                self.journal.record(LogEvent::CallDetached { call_id: open.call.id });
            } else if self.options.caller_tools.is_some()
                && self.journal.history.turn.answer.is_some()
            {
                // The caller's own tools are no business of the audit log.
                self.announce(&open, None, None);
                self.journal.record(LogEvent::call_result(&open.call, error.clone().into(), None));
            } else {
                let error =
                    if open.start.is_some() { CallError::cancelled() } else { error.clone() };
                let reason =
                    if error.code == ErrorCode::NotStarted { "not_started" } else { "turn_ended" };
                let denied = self.pipeline.deny(&self.request(&open, &open.call), error, reason);
                drop(self.record_refusal(&open, denied));
            }
        }
    }

    pub(super) fn announce(
        &mut self,
        open: &OpenCall,
        start: Option<Start>,
        corrected_input: Option<Value>,
    ) {
        if open.announced_at.is_none() {
            let ToolCall { id: call_id, name, arguments, .. } = open.call.clone();
            self.journal.record(LogEvent::CallStarted {
                call_id,
                name,
                arguments,
                start,
                corrected_input,
            });
        }
    }

    async fn tell_observers(&self, call: ToolCall, result: Envelope) {
        let finished = PostExecute { turn: Arc::clone(&self.info), call, result };
        self.hook("tools/post-execute", self.pipeline.ctx.parallel(&POST_EXECUTE, finished))
            .await
            .ok();
    }

    fn capability(&self, call: &ToolCall) -> Option<Arc<CapabilityInfo>> {
        let snapshot = self.pipeline.ctx.snapshot();
        let found = Target::ToolName(call.name.clone()).find(&snapshot, &self.info.scope);
        found.map(|capability| Arc::clone(&capability.info))
    }

    fn kind(&self, call: &ToolCall) -> Kind {
        Kind::of(self.capability(call).as_deref())
    }

    /// Why an earlier call keeps this one from starting, if it does.
    fn halt_for(&self, open: &OpenCall, kind: Kind) -> Option<Halt> {
        let halt = self.journal.history.halt.filter(|_| open.start.is_none());
        halt.filter(|halt| *halt != Halt::Failed || kind.has_effects)
    }

    async fn authorize(&self, open: &OpenCall) -> Result<Verdict, TurnError> {
        let deny = |error, reason| {
            Ok(Verdict::Denied(self.pipeline.deny(&self.request(open, &open.call), error, reason)))
        };
        // Whether a failure stops it is left for after the pipeline, or a hidden write would show.
        if let Some(halt) = self.halt_for(open, Kind::of(None)) {
            return deny(halt.error(), "not_started");
        }
        let call = match &open.start {
            // The pipeline will not run it again, so there is nothing for a hook to decide.
            Some(first) if !first.repeatable => open.call.clone(),
            _ => match self.pre_execute(&open.call).await? {
                Ok(call) => call,
                Err(refusal) => return deny(refusal, "hook"),
            },
        };
        if self.capability(&call).is_some_and(|it| !self.may_use(&it)) {
            return deny(CallError::not_found(), "not_in_turn");
        }
        Ok(Box::pin(self.executor.admit(self.request(open, &call))).await)
    }

    async fn pre_execute(&self, call: &ToolCall) -> Result<Result<ToolCall, CallError>, TurnError> {
        let proposed = PreExecute { turn: Arc::clone(&self.info), call: self.as_read(call).await };
        let proceed = |proposed: PreExecute| async { hooks::Verdict::Proceed(proposed.call) };
        let verdict = self.pipeline.ctx.waterfall(&PRE_EXECUTE, proposed, proceed);
        match self.hook("tools/pre-execute", verdict).await {
            Ok(hooks::Verdict::Proceed(call)) => Ok(Ok(call)),
            Ok(hooks::Verdict::Refuse(why)) => {
                Ok(Err(CallError::new(ErrorCode::PolicyDenied, why)))
            }
            Err(TurnError::Cancelled) => Err(TurnError::Cancelled),
            Err(TurnError::Stopped { .. }) => Ok(Err(CallError::not_started())),
            Err(_) => Ok(Err(CallError::policy_failed())),
        }
    }

    /// A hook that holds an amount to a limit must see the number that `"900"` is going to be.
    async fn as_read(&self, call: &ToolCall) -> ToolCall {
        let (snapshot, mut call) = (self.pipeline.ctx.snapshot(), call.clone());
        let found = Target::ToolName(call.name.clone()).find(&snapshot, &self.info.scope);
        let Some(capability) = found.map(|it| Arc::clone(it)) else { return call };
        let tree_bytes = self.settings.json_tree_bytes;
        json::offload(call.arguments.len(), move || {
            if let Ok(input) = json::parse_within(&call.arguments, tree_bytes)
                && let Some(read) = capability.coerce(&input, Surface::Agent, tree_bytes)
            {
                call.arguments = json::encode(&read);
            }
            call
        })
        .await
    }

    fn request(&self, open: &OpenCall, call: &ToolCall) -> Request {
        let input = self.pipeline.parse(&call.arguments);
        let target = Target::ToolName(call.name.clone());
        let progress =
            Some(Progress(self.journal.feed().reporter(&self.info.turn_id, &open.call.id)));
        let request =
            Request::new(target, self.info.scope.clone(), input, Call { progress, ..self.call() });
        Request { doubts: Some(self.journal.history.doubts.clone()), ..request }
            .repeating(open.start.clone())
    }

    fn origin(&self, call: &ToolCall) -> Origin {
        Origin::Turn { lease: self.journal.lease(), job: self.job(call) }
    }

    fn job(&self, call: &ToolCall) -> Job {
        Job {
            route: self.info.route.clone(),
            // These two are about this turn's caller, who is not that of the next.
            options: Options { attached: false, append_only: false, ..self.options.clone() },
            steps: self.journal.history.turn.steps,
            turn_id: Arc::clone(&self.info.turn_id),
            call_id: Some(call.id.clone()),
        }
    }
}
