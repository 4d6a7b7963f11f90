//! What follows a failed attempt: another one, a shorter request, or the end of the turn.

use std::{sync::Arc, time::Duration};

use tokio::time::sleep;

use super::{
    hooks::{STEP_FAILED, StepFailed, TryAgain},
    run::{Run, Stop},
};
use crate::{
    compaction::Plan,
    model::{ModelError, ModelErrorKind},
    record::{LogEvent, TurnError},
};

/// With less than this to summarise, the length of the history is hardly what a provider minds.
const LEAST_GUESS_BYTES: usize = 1024;

impl Run<'_> {
    /// Makes room for a request that is known not to fit.
    pub(super) async fn overflow(
        &mut self,
        plan: Option<Plan>,
        error: ModelError,
        can_discard: bool,
    ) -> Result<(), Stop> {
        if error.window_tokens.is_some() {
            // Whichever step comes next is planned for that window.
            self.record_failure(&error, can_discard, None);
            return if can_discard { Ok(()) } else { Err(TurnError::Model(error).into()) };
        }
        let Some(plan) = plan else {
            return self.recover(self.advise(error), can_discard, None).await;
        };
        self.record_failure(&error, can_discard, None);
        let error = match self.summarise(plan, self.guess.is_some()).await? {
            Ok(()) if can_discard => return Ok(()),
            Ok(()) => {
                // The caller has shown text that it cannot take back, but its next turn will fit.
                self.unsummarised = None;
                error.map_message(|it| format!("{it}; the history is now summarised, so ask again"))
            }
            Err(cause) => error.map_message(|it| {
                format!("{it}; summarising the conversation failed too: {cause}")
            }),
        };
        Err(TurnError::Model(error).into())
    }

    fn advise(&self, overflow: ModelError) -> ModelError {
        if !self.journal.history.is_at_input() {
            return overflow;
        }
        // Providers count the room that is reserved for the answer too.
        let limit = self.options.sampling.keys().find(|name| name.starts_with("max_"));
        let or_else = limit.map(|name| format!(", or lower `{name}`")).unwrap_or_default();
        overflow.map_message(|it| format!("{it}; send a shorter input{or_else}"))
    }

    /// Providers word an overflow in too many ways to list, so any refusal may be one. So may a
    /// fault of the server, but that is taken for an outage until it has cost a turn.
    pub(super) fn may_be_overflow(&self, error: &ModelError, plan: &Plan) -> bool {
        let is_lasting = match error.kind() {
            ModelErrorKind::BadRequest => true,
            ModelErrorKind::Unavailable => self.journal.history.is_failing,
            _ => false,
        };
        is_lasting && plan.gain_bytes >= LEAST_GUESS_BYTES
    }

    /// Tries again if a hook says so, or else with the summary of `guess`.
    pub(super) async fn recover(
        &mut self,
        error: ModelError,
        can_discard: bool,
        guess: Option<Plan>,
    ) -> Result<(), Stop> {
        let failures = self.journal.history.turn.failures + 1;
        let retry = if can_discard { self.ask_to_retry(&error, failures).await? } else { None };
        let guess = guess.filter(|_| can_discard);
        self.record_failure(
            &error,
            retry.is_some() || guess.is_some(),
            retry.as_ref().map(|it| it.0),
        );
        if let Some(TryAgain(wait)) = retry {
            self.commit().await?;
            self.cancel.run_until_cancelled(sleep(wait)).await;
            return Ok(());
        }
        if let Some(plan) = guess
            && Box::pin(self.summarise(plan, true)).await?.is_ok()
        {
            return Ok(());
        }
        Err(TurnError::Model(error).into())
    }

    pub(super) async fn ask_to_retry(
        &self,
        error: &ModelError,
        failures: u32,
    ) -> Result<Option<TryAgain>, TurnError> {
        let failed = StepFailed { turn: Arc::clone(&self.info), failures, error: error.clone() };
        match self.hook("agent/step-failed", self.pipeline.ctx.serial(&STEP_FAILED, failed)).await {
            // Nobody decided against a retry, so a suspended turn must not fail for good.
            Err(TurnError::Cancelled) => Err(TurnError::Cancelled),
            answer => Ok(answer.ok().flatten()),
        }
    }

    fn record_failure(&mut self, error: &ModelError, retrying: bool, wait: Option<Duration>) {
        let wait_ms = wait.map(|wait| wait.as_millis().try_into().unwrap_or(u64::MAX));
        self.journal.record(LogEvent::StepFailed { error: Some(error.clone()), retrying, wait_ms });
    }
}
