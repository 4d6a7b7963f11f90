//! The turn loop. It keeps no state of its own: what to do next follows from the history, which
//! is why a turn that is taken over goes on through the very same code.

use std::sync::Arc;

use harness_core::Cause;
use tokio_util::sync::CancellationToken;

use super::request::{Input, TurnInfo};
use crate::{
    capability::Pipeline,
    model::{Answer, ModelError, ModelErrorKind},
    record::{CallError, LogEvent, Outcome, TurnError},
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
        self.close(outcome.error().cloned());
        self.journal.commit_outcome(&outcome).await
    }

    async fn open(&mut self, invocation_id: String) -> Result<(), Stop> {
        match &self.journal.history.open_turn {
            Some(open) if *open == self.info.turn_id => return self.resume().await,
            // Ended in the inbox by a version that could not read this log.
            Some(_) => self.close(Some(TurnError::Cancelled)),
            None => {}
        }
        self.journal.record(LogEvent::TurnStarted { invocation_id });
        self.journal.record(LogEvent::Input { messages: std::mem::take(&mut self.input.messages) });
        Ok(())
    }

    async fn resume(&mut self) -> Result<(), Stop> {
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
                && (answer.message.calls.is_empty() || !self.input.caller_tools.is_empty())
            {
                return Ok(Answer { usage: turn.usage, ..answer.clone() });
            }
            if self.cancel.is_cancelled() {
                return Err(TurnError::Cancelled.into());
            }
            if turn.steps >= self.settings.max_steps {
                return Err(TurnError::StepLimit { limit: self.settings.max_steps }.into());
            }
            match turn.calls.is_empty() {
                true => self.step().await?,
                false => self.run_calls().await?,
            }
        }
    }

    /// Ends the turn in the log, with a result for each call that lacks one.
    fn close(&mut self, error: Option<TurnError>) {
        while let Some(pending) = self.journal.history.turn.calls.front().cloned() {
            let error = match &pending.execution {
                None => CallError::not_started(),
                Some(started) if started.side_effect.is_read_only() => CallError::cancelled(),
                Some(_) => CallError::outcome_unknown(),
            };
            self.record_refusal(&pending);
            self.journal
                .record(LogEvent::CallResult { call_id: pending.call.id, result: error.into() });
        }
        self.journal.record(LogEvent::TurnEnded { error });
    }

    /// Announces a call that gets its result without a handler, unless it has been announced.
    pub(super) fn record_refusal(&mut self, pending: &PendingCall) {
        if pending.execution.is_none() {
            self.journal.record(LogEvent::call_started(&pending.call, None));
        }
    }

    /// Commits, and so also hears at once of a cancellation made through another host.
    pub(super) async fn commit(&mut self) -> Result<(), Interrupted> {
        self.journal.commit().await?;
        if self.journal.cancelled {
            self.cancel.cancel();
        }
        Ok(())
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
        let bounded =
            Cause::catch_within(self.settings.hook_timeout, async { Ok(dispatch.await?) });
        let outcome = self.cancel.run_until_cancelled(bounded).await.ok_or(TurnError::Cancelled)?;
        outcome.map_err(|cause| {
            tracing::error!(hook = name, turn = &*self.info.turn_id, "{cause}");
            TurnError::Hook { hook: name.to_owned() }
        })
    }
}
