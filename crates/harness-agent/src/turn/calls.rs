//! Running the calls of one answer.

use std::sync::Arc;

use futures::{StreamExt, stream::FuturesOrdered};

use super::{
    hooks::{POST_EXECUTE, PRE_EXECUTE, PostExecute, PreExecute, Verdict},
    run::{Run, Stop},
};
use crate::{
    capability::{Admitted, Call, Request, Target},
    error::new_id,
    model::ToolCall,
    record::{CallError, Envelope, ErrorCode, LogEvent, Surface, TurnError},
    session::PendingCall,
};

const MAX_CONCURRENT_READS: usize = 16;

type Admission = Result<Admitted, CallError>;

impl Run<'_> {
    /// Gives results to the next call that has side effects, or the next run of calls that have
    /// none.
    pub(super) async fn run_calls(&mut self) -> Result<(), Stop> {
        let batch = self.admit_batch().await?;
        let executions: Vec<_> = batch
            .iter()
            .map(|(_, admission)| admission.as_ref().ok().map(Admitted::execution))
            .collect();
        let wrote = executions.iter().flatten().any(|each| !each.side_effect.is_read_only());
        for ((pending, _), execution) in batch.iter().zip(executions) {
            if pending.execution.is_none() && execution.is_some() {
                self.journal.record(LogEvent::call_started(&pending.call, execution));
            }
        }
        self.commit().await?;

        let (pending, admissions): (Vec<_>, Vec<_>) = batch.into_iter().unzip();
        let mut results: FuturesOrdered<_> = admissions.into_iter().map(execute).collect();
        let mut finished = Vec::new();
        for pending in pending {
            let Some((admitted, result)) = results.next().await else { break };
            if self.is_suspending() && result.code() == Some(ErrorCode::Cancelled) {
                // With no result, the next host treats it as it would after a crash.
                return Err(TurnError::Cancelled.into());
            }
            if !admitted {
                self.record_refusal(&pending);
            }
            let call_id = pending.call.id.clone();
            self.journal.record(LogEvent::CallResult { call_id, result: result.clone() });
            finished.push(PostExecute { turn: Arc::clone(&self.info), call: pending.call, result });
        }
        // Reads can be run again, so their results may wait for the next commit.
        if wrote {
            self.commit().await?;
        }
        for finished in finished {
            let observers = self.pipeline.ctx.parallel(&POST_EXECUTE, finished);
            self.hook("tools/post-execute", observers).await.ok();
        }
        Ok(())
    }

    async fn admit_batch(&self) -> Result<Vec<(PendingCall, Admission)>, TurnError> {
        let mut batch = Vec::new();
        for pending in self.journal.history.turn.calls.iter().take(MAX_CONCURRENT_READS) {
            if !batch.is_empty() && !self.looks_read_only(&pending.call) {
                break;
            }
            let admission = self.admit(pending).await?;
            let writes = admission.as_ref().is_ok_and(|a| !a.info().side_effect.is_read_only());
            // A hook or a replacement can make a write of what looked like a read.
            if !writes || batch.is_empty() {
                batch.push((pending.clone(), admission));
            }
            if writes {
                break;
            }
        }
        Ok(batch)
    }

    /// A write is checked only when its time has come, after all the calls before it have ended.
    fn looks_read_only(&self, call: &ToolCall) -> bool {
        let snapshot = self.pipeline.ctx.snapshot();
        let found =
            Target::ToolName(&call.name).resolve(&snapshot, &self.info.scope, Surface::Agent);
        found.is_none_or(|capability| capability.info.side_effect.is_read_only())
    }

    async fn admit(&self, pending: &PendingCall) -> Result<Admission, TurnError> {
        let Some(first) = &pending.execution else {
            return self.check(&pending.call, new_id()).await;
        };
        if !first.repeatable {
            return Ok(Err(CallError::outcome_unknown()));
        }
        let admission = self.check(&pending.call, first.id.clone()).await?;
        Ok(match admission.and_then(|admitted| admitted.repeating(first)) {
            // A refusal now would hide that the first attempt may have had its effect.
            Err(_) if !first.side_effect.is_read_only() => Err(CallError::outcome_unknown()),
            admission => admission,
        })
    }

    async fn check(&self, call: &ToolCall, execution_id: String) -> Result<Admission, TurnError> {
        let proposed = PreExecute { turn: Arc::clone(&self.info), call: call.clone() };
        let proceed = |proposed: PreExecute| async { Verdict::Proceed(proposed.call) };
        let verdict = self.pipeline.ctx.waterfall(&PRE_EXECUTE, proposed, proceed);
        let call = match self.hook("tools/pre-execute", verdict).await {
            Ok(Verdict::Proceed(call)) => call,
            Ok(Verdict::Refuse(why)) => {
                return Ok(Err(CallError::new(ErrorCode::PolicyDenied, why)));
            }
            Err(TurnError::Cancelled) => return Err(TurnError::Cancelled),
            Err(_) => return Ok(Err(CallError::policy_failed())),
        };
        Ok(self.pipeline.admit(Request {
            target: Target::ToolName(&call.name),
            scope: &self.info.scope,
            input: serde_json::from_str(&call.arguments),
            call: Call {
                actor: Arc::clone(&self.info.actor),
                surface: Surface::Agent,
                session_id: Some(Arc::clone(&self.info.session_id)),
                execution_id: execution_id.into(),
                cancel: self.cancel.clone(),
            },
        }))
    }
}

/// Whether it was admitted, and its result.
async fn execute(admission: Admission) -> (bool, Envelope) {
    match admission {
        Ok(admitted) => (true, admitted.execute().await),
        Err(refusal) => (false, refusal.into()),
    }
}
