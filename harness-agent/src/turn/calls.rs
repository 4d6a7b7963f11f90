//! Running the calls of one answer.

use std::sync::Arc;

use futures::{StreamExt, stream::FuturesOrdered};

use super::{
    hooks::{POST_EXECUTE, PRE_EXECUTE, PostExecute, PreExecute, Verdict},
    run::{Run, Stop},
};
use crate::{
    capability::{Admitted, Checked, Held, Origin, Request, Target},
    model::ToolCall,
    record::{CallError, ErrorCode, LogEvent, TurnError},
    session::{Interrupted, PendingCall},
};

const MAX_CONCURRENT_READS: usize = 16;

type Admission = Result<Box<Admitted>, Held>;

impl Run<'_> {
    /// Gives results to the next call that has side effects, or the next run of calls that have
    /// none.
    pub(super) async fn run_calls(&mut self) -> Result<(), Stop> {
        self.journal.confirm_tenure().await?;
        let batch = Box::pin(self.admit_batch()).await?;
        let mut is_irreversible = false;
        for (pending, admission) in &batch {
            let execution = admission.as_ref().ok().map(|admitted| admitted.execution());
            is_irreversible |= execution.as_ref().is_some_and(|it| !it.side_effect.is_read_only());
            if pending.execution.is_none() && execution.is_some() {
                self.journal.record(LogEvent::call_started(&pending.call, execution));
            }
        }
        self.commit().await?;

        let (pipeline, tenure) = (self.pipeline, self.journal.tenure());
        let (pending, admissions): (Vec<_>, Vec<_>) = batch.into_iter().unzip();
        let execute = |admission: Admission| {
            let mut tenure = tenure.clone();
            async move {
                let mut admitted = admission?;
                admitted.only_if(async move { tenure.holds().await == Ok(true) });
                Ok(pipeline.execute(admitted).await)
            }
        };
        let mut results: FuturesOrdered<_> = admissions.into_iter().map(execute).collect();
        let mut finished = Vec::new();
        for pending in pending {
            let Some(result) = results.next().await else { break };
            let (result, held) = match result {
                Ok(result) => (result, None),
                Err(Held { envelope, approval, .. }) => (envelope, Some(approval)),
            };
            if self.is_suspending() && result.code() == Some(ErrorCode::Cancelled) {
                // With no result, the next host treats it as it would after a crash.
                return Err(TurnError::Cancelled.into());
            }
            let call_id = pending.call.id.clone();
            if let Some(approval) = held {
                self.record_refusal(&pending);
                if let Some(approval) = approval {
                    is_irreversible = true;
                    self.journal
                        .record(LogEvent::ApprovalRequested { call_id: call_id.clone(), approval });
                }
            }
            self.journal.record(LogEvent::CallResult { call_id, result: result.clone() });
            finished.push(PostExecute { turn: Arc::clone(&self.info), call: pending.call, result });
        }
        // Reads can be run again, so their results may wait for the next commit.
        if is_irreversible {
            self.journal.commit_patiently().await?;
            self.commit().await?;
        }
        for finished in finished {
            let observers = self.pipeline.ctx.parallel(&POST_EXECUTE, finished);
            self.hook("tools/post-execute", observers).await.ok();
        }
        Ok(())
    }

    async fn admit_batch(&mut self) -> Result<Vec<(PendingCall, Admission)>, Stop> {
        let mut batch = Vec::new();
        while let Some(pending) = self.journal.history.turn.calls.get(batch.len()).cloned()
            && batch.len() < MAX_CONCURRENT_READS
            && (batch.is_empty() || self.looks_read_only(&pending.call))
        {
            let admission = match self.check(&pending).await? {
                Checked::Cleared(admitted) => Ok(admitted),
                Checked::Refused(error) => Err(error.into()),
                Checked::AtGate(gate) => {
                    // An approval must never outlive the answer that asked for it.
                    self.commit().await?;
                    match Box::pin(self.pipeline.pass(gate, self.origin(&pending.call))).await {
                        Err(Held { store_error: Some(error), .. }) => {
                            return Err(Interrupted::Store(*error).into());
                        }
                        admission => admission,
                    }
                }
            };
            let writes = admission.as_ref().is_ok_and(|a| !a.info().side_effect.is_read_only());
            // Checking another call could end the turn, with this approval stored but not logged.
            let waits = admission.as_ref().is_err_and(|held| held.approval.is_some());
            // A hook or a replacement can make a write of what looked like a read.
            if !writes || batch.is_empty() {
                batch.push((pending, admission));
            }
            if writes || waits {
                break;
            }
        }
        Ok(batch)
    }

    /// A write is checked only when its time has come, after all the calls before it have ended.
    fn looks_read_only(&self, call: &ToolCall) -> bool {
        let snapshot = self.pipeline.ctx.snapshot();
        let found = Target::ToolName(call.name.clone()).find(&snapshot, &self.info.scope);
        found.is_none_or(|capability| capability.info.side_effect.is_read_only())
    }

    async fn check(&self, pending: &PendingCall) -> Result<Checked, TurnError> {
        let call = match &pending.execution {
            // The pipeline will not run it again, so there is nothing for a hook to decide.
            Some(first) if !first.repeatable => pending.call.clone(),
            _ => match self.pre_execute(&pending.call).await? {
                Ok(call) => call,
                Err(refusal) => {
                    return Ok(Checked::Refused(self.turn_away(pending, refusal, "hook")));
                }
            },
        };
        Ok(Box::pin(self.pipeline.check(self.request(pending, &call))).await)
    }

    async fn pre_execute(&self, call: &ToolCall) -> Result<Result<ToolCall, CallError>, TurnError> {
        let proposed = PreExecute { turn: Arc::clone(&self.info), call: call.clone() };
        let proceed = |proposed: PreExecute| async { Verdict::Proceed(proposed.call) };
        let verdict = self.pipeline.ctx.waterfall(&PRE_EXECUTE, proposed, proceed);
        match self.hook("tools/pre-execute", verdict).await {
            Ok(Verdict::Proceed(call)) => Ok(Ok(call)),
            Ok(Verdict::Refuse(why)) => Ok(Err(CallError::new(ErrorCode::PolicyDenied, why))),
            Err(TurnError::Cancelled) => Err(TurnError::Cancelled),
            Err(_) => Ok(Err(CallError::policy_failed())),
        }
    }

    fn request(&self, pending: &PendingCall, call: &ToolCall) -> Request {
        let (target, input) =
            (Target::ToolName(call.name.clone()), Request::parse(&call.arguments));
        let request = Request::new(target, self.info.scope.clone(), input, self.call());
        let request = Request { doubts: Some(self.journal.history.doubts.clone()), ..request };
        pending.execution.iter().cloned().fold(request, Request::repeating)
    }

    /// Ends a call that does not reach the pipeline, with the audit trail that it would have left.
    pub(super) fn turn_away(
        &self,
        pending: &PendingCall,
        error: CallError,
        reason: &'static str,
    ) -> CallError {
        self.pipeline.turn_away(&self.request(pending, &pending.call), error, reason)
    }

    fn origin(&self, call: &ToolCall) -> Origin {
        Origin {
            session: Some((self.journal.lease(), self.info.route.clone())),
            call_key: Some(format!("{} {}", self.info.turn_id, call.id)),
            idempotency_key: None,
        }
    }
}
