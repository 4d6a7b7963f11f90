//! The turn loop. It keeps no state of its own: what to do next follows from the history, which
//! is why a turn that is taken over goes on through the very same code.

use std::sync::Arc;

use harness_core::Cause;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::Span;

use super::{
    hooks::{TURN_ENDED, TurnEnded},
    request::{Input, TurnInfo},
    spans,
    summarise::{Guess, Messages},
};
use crate::{
    capability::{Call, Pipeline},
    model::{Answer, ModelError, ModelErrorKind, ToolCall},
    record::{CallError, LogEvent, Notice, Outcome, Surface, TurnError, TurnStatus},
    session::{Interrupted, Journal, PendingCall},
    settings::Settings,
};

/// A turn that has killed this many hosts is not handed to another.
const MAX_TAKEOVERS: u32 = 3;

pub(super) struct Run<'a> {
    pub(super) pipeline: &'a Pipeline,
    pub(super) settings: &'a Settings,
    pub(super) journal: &'a mut Journal,
    pub(super) info: Arc<TurnInfo>,
    pub(super) input: Input,
    /// Stops this turn. It is a child of `halt`.
    pub(super) cancel: CancellationToken,
    /// Stops this host's work on the session, leaving the turn for another.
    pub(super) halt: &'a CancellationToken,
    /// The history before the summaries of its first step. A host that takes over has none.
    pub(super) unsummarised: Option<Messages>,
    /// A summary that is on trial. A host that takes over starts without it.
    pub(super) guess: Option<Guess>,
}

/// Why the loop was left without an answer.
pub(super) enum Stop {
    Failed(TurnError),
    Interrupted(Interrupted),
}

impl From<TurnError> for Stop {
    fn from(error: TurnError) -> Self {
        Self::Failed(error)
    }
}

impl From<Interrupted> for Stop {
    fn from(interrupted: Interrupted) -> Self {
        Self::Interrupted(interrupted)
    }
}

impl Run<'_> {
    /// Works until the turn has ended or is suspended, with either in the log.
    pub(super) async fn run(mut self, invocation_id: String) -> Result<(), Interrupted> {
        if self.input.notice.as_ref().is_some_and(|notice| !notice.starts_turn) {
            self.close_abandoned_turn();
            self.record_notice();
            return self.journal.commit_outcome(&TurnError::Cancelled.into()).await;
        }
        let start = Instant::now();
        let worked = async {
            self.open(invocation_id).await?;
            self.work().await
        };
        let outcome = match worked.await {
            Ok(answer) => Outcome::Completed { steps: self.journal.history.turn.steps, answer },
            Err(Stop::Failed(TurnError::Cancelled)) if self.is_suspending() => {
                self.journal.record(LogEvent::TurnSuspended);
                return self.journal.commit().await;
            }
            Err(Stop::Failed(error)) => error.into(),
            Err(Stop::Interrupted(interrupted)) => return Err(interrupted),
        };
        spans::end(
            &Span::current(),
            self.journal.history.turn.usage,
            outcome.error().map(TurnError::code),
        );
        if let Some(error) = outcome.error().filter(|error| **error != TurnError::Cancelled) {
            let (turn, code) = (&*self.info.turn_id, error.code());
            tracing::warn!(target: crate::CAUSES, turn, code, "a turn failed: {error}");
        }
        self.undo_futile_summaries(outcome.error());
        self.close(&outcome);
        self.journal.commit_outcome(&outcome).await?;

        let (turn, status) = (self.info, TurnStatus::of(outcome.error()));
        self.pipeline.ctx.emit(&TURN_ENDED, &TurnEnded { turn, status, duration: start.elapsed() });
        Ok(())
    }

    async fn open(&mut self, invocation_id: String) -> Result<(), Stop> {
        if self.journal.history.open_turn.as_ref() == Some(&self.info.turn_id) {
            return self.resume().await;
        }
        self.close_abandoned_turn();
        self.journal.record(LogEvent::TurnStarted { invocation_id: invocation_id.clone() });
        let messages = std::mem::take(&mut self.input.messages);
        self.journal.record(LogEvent::Input { invocation_id, messages });
        self.record_notice();
        Ok(())
    }

    /// A version that could not read this log may have ended a turn in the inbox alone.
    fn close_abandoned_turn(&mut self) {
        if self.journal.history.open_turn.is_some() {
            self.close(&TurnError::Cancelled.into());
        }
    }

    fn record_notice(&mut self) {
        if let Some(Notice { resolution, execution, .. }) = self.input.notice.take() {
            let call_id = ToolCall::invent_id();
            self.journal.record(LogEvent::ApprovalResolved { call_id, resolution, execution });
        }
    }

    async fn resume(&mut self) -> Result<(), Stop> {
        tracing::info!(turn = &*self.info.turn_id, "going on with a turn that was interrupted");
        self.journal.record(LogEvent::TurnResumed);
        let turn = &self.journal.history.turn;
        if turn.streaming {
            let is_wanted = !self.cancel.is_cancelled() || self.is_suspending();
            let cannot_discard = self.input.append_only && turn.has_spoken;
            let retrying = is_wanted && !cannot_discard;
            self.journal.record(LogEvent::StepFailed { error: None, retrying });
            if is_wanted && cannot_discard {
                let message = "the answer was cut off when its host stopped";
                let error = ModelError::new(ModelErrorKind::Truncated, message);
                return Err(TurnError::Model(error).into());
            }
        }
        // Stored before any work, so that a takeover counts even if it kills this host.
        Ok(self.commit().await?)
    }

    async fn work(&mut self) -> Result<Answer, Stop> {
        if self.journal.history.turn.takeovers > MAX_TAKEOVERS {
            return Err(TurnError::Abandoned { takeovers: MAX_TAKEOVERS }.into());
        }
        loop {
            let turn = &self.journal.history.turn;
            if let Some(answer) = &turn.answer
                && (answer.message.calls.is_empty() || self.input.caller_tools.is_some())
            {
                return Ok(Answer { usage: turn.usage, ..answer.clone() });
            }
            if self.cancel.is_cancelled() {
                return Err(TurnError::Cancelled.into());
            }
            if turn.steps >= self.settings.max_steps {
                return Err(TurnError::StepLimit { limit: self.settings.max_steps }.into());
            }
            // Boxed, since an unoptimised build copies each future onto its caller's stack.
            match turn.calls.is_empty() {
                true => Box::pin(self.step()).await?,
                false => Box::pin(self.run_calls()).await?,
            }
        }
    }

    /// Ends the turn in the log, with a result for each call that lacks one.
    fn close(&mut self, outcome: &Outcome) {
        while let Some(pending) = self.journal.history.turn.calls.front().cloned() {
            let error = match &pending.execution {
                // The caller's own tools are no business of the audit log.
                None if self.input.caller_tools.is_some() => CallError::not_started(),
                None => self.turn_away(&pending, CallError::not_started(), "turn_ended"),
                Some(_) => self.turn_away(&pending, CallError::cancelled(), "turn_ended"),
            };
            self.record_refusal(&pending);
            self.journal
                .record(LogEvent::CallResult { call_id: pending.call.id, result: error.into() });
        }
        let (error, finish_reason) = (outcome.error().cloned(), outcome.finish_reason());
        self.journal.record(LogEvent::TurnEnded { error, finish_reason });
    }

    /// Announces a call that gets its result without a handler, unless it has been announced.
    pub(super) fn record_refusal(&mut self, pending: &PendingCall) {
        if pending.execution.is_none() {
            self.journal.record(LogEvent::call_started(&pending.call, None));
        }
    }

    /// Commits, and so also hears at once of a cancellation made through another host. What
    /// follows a commit starts only if the session is still this host's.
    pub(super) async fn commit(&mut self) -> Result<(), Interrupted> {
        self.journal.commit().await?;
        self.journal.confirm_tenure().await?;
        if self.journal.cancelled {
            self.cancel.cancel();
        }
        Ok(())
    }

    /// A new call by this turn's actor.
    pub(super) fn call(&self) -> Call {
        let call = Call::new(Arc::clone(&self.info.actor), Surface::Agent, self.cancel.clone());
        Call { session_id: Some(Arc::clone(&self.info.session_id)), ..call }
    }

    pub(super) fn is_suspending(&self) -> bool {
        self.halt.is_cancelled() && !self.input.attached
    }

    /// Awaits plugin code within the hook timeout, unless the turn is cancelled first.
    pub(super) async fn hook<T>(
        &self,
        name: &str,
        dispatch: impl Future<Output = Result<T, harness_core::Error>>,
    ) -> Result<T, TurnError> {
        let dispatch = Box::pin(dispatch);
        let bounded =
            Cause::catch_within(self.settings.hook_timeout, async { Ok(dispatch.await?) });
        let outcome = self.cancel.run_until_cancelled(bounded).await.ok_or(TurnError::Cancelled)?;
        outcome.map_err(|cause| {
            tracing::error!(target: crate::CAUSES, hook = name, turn = &*self.info.turn_id, "{cause}");
            TurnError::Hook { hook: name.to_owned() }
        })
    }
}
