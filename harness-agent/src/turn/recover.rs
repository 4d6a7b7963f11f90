//! What follows a failed attempt: another one, a shorter request, or the end of the turn.

use std::{sync::Arc, time::Duration};

use tokio::time::sleep;

use super::{
    hooks::{STEP_FAILED, StepFailed, TryAgain},
    routing::Routing,
    run::{Exit, Run},
    stream::Streamed,
};
use crate::{
    compaction::{Planned, Remedy, Step},
    model::{ModelError, ModelErrorKind, RouteId},
    record::{LogEvent, OmissionReason, TurnError},
};

impl Run<'_> {
    pub(super) async fn recover(
        &mut self,
        routing: &Routing,
        step: &Step<'_>,
        mut error: ModelError,
        streamed: &Streamed,
    ) -> Result<(), Exit> {
        let can_retry = !(self.options.append_only && (streamed.text || streamed.reasoning));
        match self.compactor.after_failure(&self.journal.history, step, &mut error, can_retry) {
            Remedy::Nothing => self.retry(routing, error, can_retry, None).await,
            Remedy::Hopeless => self.retry(routing, self.advise(error), can_retry, None).await,
            Remedy::Try(plan) => self.retry(routing, error, can_retry, Some(plan)).await,
            Remedy::Shorten(plan) => self.make_room(routing, error, can_retry, plan).await,
            Remedy::Replan => {
                self.record_failure(&error, can_retry, None);
                if can_retry { Ok(()) } else { Err(TurnError::Model(error).into()) }
            }
        }
    }

    /// Shortens a history that is known not to fit.
    async fn make_room(
        &mut self,
        routing: &Routing,
        error: ModelError,
        can_retry: bool,
        plan: Planned,
    ) -> Result<(), Exit> {
        self.record_failure(&error, can_retry, None);
        let error = match Box::pin(self.shorten(routing, plan)).await? {
            Ok(()) if can_retry => return Ok(()),
            Ok(()) => {
                // The caller has shown text that it cannot take back, but its next turn will fit.
                self.compactor.keep_summaries();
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

    /// Tries again if a hook says so, or else without some attachments, or else with the shorter
    /// history that `trial` leads to.
    async fn retry(
        &mut self,
        routing: &Routing,
        error: ModelError,
        can_retry: bool,
        trial: Option<Planned>,
    ) -> Result<(), Exit> {
        let suspects = self.suspects(&routing.asked, &error);
        // A fallback that refuses a request is passed over, so it must first have it without them.
        let omits_first = routing.asked != routing.chosen
            && error.kind() == ModelErrorKind::BadRequest
            && !suspects.is_empty();
        let mut wait = None;
        if can_retry && !omits_first {
            let turn = &self.journal.history.turn;
            wait = self.ask_to_retry(routing, &error, turn.failures + 1, &turn.retried).await?;
        }
        if can_retry && wait.is_none() && !suspects.is_empty() {
            self.record_failure(&error, true, None);
            self.omit(&routing.asked, OmissionReason::Refused, suspects, Some(&error));
            return Ok(());
        }
        self.record_failure(&error, wait.is_some() || trial.is_some(), wait);
        if let Some(wait) = wait {
            self.commit().await?;
            self.cancel.run_until_cancelled(sleep(wait)).await;
            return Ok(());
        }
        if let Some(plan) = trial
            && Box::pin(self.shorten(routing, plan)).await?.is_ok()
        {
            return Ok(());
        }
        Err(TurnError::Model(error).into())
    }

    /// How long to wait before another attempt, if a hook wants one.
    pub(super) async fn ask_to_retry(
        &self,
        routing: &Routing,
        error: &ModelError,
        failures: u32,
        retried: &[(RouteId, ModelError)],
    ) -> Result<Option<Duration>, TurnError> {
        let failed = StepFailed {
            turn: Arc::clone(&self.info),
            failures,
            route: routing.asked.clone(),
            chosen: routing.chosen.clone(),
            error: error.clone(),
            retried: retried.to_vec(),
        };
        match self.hook("agent/step-failed", self.pipeline.ctx.serial(&STEP_FAILED, failed)).await {
            Err(TurnError::Hook { .. }) => Ok(None),
            // If it is cancelled, nobody decided against a retry, so a suspended turn goes on later.
            answer => Ok(answer?.map(|TryAgain(wait)| wait)),
        }
    }

    pub(super) fn record_failure(
        &mut self,
        error: &ModelError,
        retrying: bool,
        wait: Option<Duration>,
    ) {
        let wait_ms = wait.map(|wait| wait.as_millis().try_into().unwrap_or(u64::MAX));
        self.journal.record(LogEvent::StepFailed { error: Some(error.clone()), retrying, wait_ms });
    }
}
