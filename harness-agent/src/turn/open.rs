//! How an inbox's item enters the log: as a new turn, as the next turn of a job, or as mere news.

use std::sync::{Arc, atomic::Ordering};

use super::{
    next::waiting,
    run::{Exit, Run},
};
use crate::{
    execution::{Execution, Origin},
    model::{Message, ModelError, ModelErrorKind},
    record::{
        ApprovalStatus, ErrorCode, Halt, Item, Job, LogEvent, Options, Outcome, Settlement,
        TurnError,
    },
    session::Interrupted,
    store::{Lookup, Owner},
};

impl Run<'_> {
    /// A result starts no turn while its neighbours still wait for theirs.
    pub(super) fn needs_turn(&self, item: &Item) -> bool {
        let history = &self.journal.history;
        if history.open_turn.as_ref() == Some(&self.info.turn_id) {
            return true;
        }
        let is_one_of_several = matches!(item, Item::Resolution { settlement, .. }
            if self.is_open(settlement) && history.conversation.waits().count() > 1);
        item.starts_turn() && !is_one_of_several
    }

    pub(super) async fn log_only(&mut self, item: Item) -> Result<(), Interrupted> {
        self.close_abandoned_turn();
        let mut outcome = Outcome::from(TurnError::Cancelled);
        match item {
            Item::Note(event) => self.journal.record(*event),
            Item::Resolution { settlement, .. } => {
                let was_open = self.is_open(&settlement);
                if settlement.outcome.code() != Some(ErrorCode::Cancelled) {
                    outcome = TurnError::Expired.into();
                }
                self.resolve(*settlement, 0);
                if was_open && self.cancel.is_cancelled() && !self.halt.is_cancelled() {
                    self.withdraw_waits().await?;
                } else if let Some(waiting) = waiting(&self.journal.history).filter(|_| was_open) {
                    outcome = waiting;
                } else if was_open {
                    self.close_calls(Halt::Unfulfilled.error());
                }
            }
            Item::Prompt(_) | Item::Steer(_) => {}
        }
        self.journal.commit_outcome(&outcome).await
    }

    pub(super) async fn open(&mut self, item: Item) -> Result<(), Exit> {
        if self.journal.history.open_turn.as_ref() == Some(&self.info.turn_id) {
            return self.resume().await;
        }
        self.close_abandoned_turn();
        let messages = item.messages().to_vec();
        let answered = self.answer_open_call(&messages).await?;
        let (invocation_id, is_answer) = (self.invocation_id.clone(), answered.is_some());
        let resolution = match item {
            Item::Resolution { settlement, steps, .. } => Some((*settlement, steps)),
            _ => answered,
        };
        self.journal.record(LogEvent::TurnStarted { invocation_id: invocation_id.clone() });
        self.journal.record(LogEvent::Input { invocation_id, messages, is_answer });
        if !resolution.as_ref().is_some_and(|(settlement, _)| self.is_open(settlement)) {
            self.close_calls(Halt::NewMessage.error());
        }
        if let Some((settlement, steps)) = resolution {
            self.resolve(settlement, steps);
        }
        Ok(())
    }

    /// Gives the message to the first call that waits, if that has asked for it.
    async fn answer_open_call(
        &mut self,
        messages: &[Arc<Message>],
    ) -> Result<Option<(Settlement, u32)>, Exit> {
        let conversation = &self.journal.history.conversation;
        let asking = conversation
            .open_calls()
            .find_map(|it| Some((&it.waits.as_ref()?.0, it.announced_at?)));
        let (Some((wait, asked_at)), [message]) = (asking, messages) else {
            return Ok(None);
        };
        // What was sent before the question was asked is no answer to it.
        let (backend, owner) = (&self.executor.store.backend, Owner::of(&self.info.actor));
        let sent = backend.turn(&owner, &self.invocation_id).await?;
        if sent.is_none_or(|it| it.after_seq < asked_at) {
            return Ok(None);
        }
        let wait = (self.journal.lease().session, &*wait.id);
        let answered = self.executor.answer(wait, message, &self.invocation_id).await?;
        answered.iter().for_each(|execution| self.take_options(execution));
        Ok(answered.map(|execution| (execution.settlement(), execution.steps())))
    }

    /// A message that answers a call runs with the job's options, and its own schema if the job has none.
    fn take_options(&mut self, answered: &Execution) {
        let Some(Job { route, options, .. }) = answered.job().cloned() else { return };
        let info = Arc::make_mut(&mut self.info);
        (info.route, info.scope) = (route, options.scope.clone());
        let Options { attached, append_only, .. } = self.options;
        let output_schema = options.output_schema.clone().or(self.options.output_schema.take());
        self.options = Options { attached, append_only, output_schema, ..options };
    }

    fn is_open(&self, settlement: &Settlement) -> bool {
        self.journal.history.conversation.waits().any(|wait| wait.id == settlement.id)
    }

    fn resolve(&mut self, mut settlement: Settlement, steps: u32) {
        // The same call again is given the same approval, so the one that waits may be a later one.
        let waiting = self.journal.history.conversation.waits().find(|it| it.id == settlement.id);
        settlement.call_id = waiting.map(|wait| wait.call_id.clone()).or(settlement.call_id);
        if let Some(review) =
            settlement.review.clone().filter(|it| it.status == ApprovalStatus::Rejected)
        {
            self.journal.record(LogEvent::ApprovalDecided { review: Box::new(review) });
        }
        let (settlement, quote_bytes) =
            (Box::new(settlement), self.settings.model_tool_result_bytes);
        self.journal.record(LogEvent::CallResolved { settlement, steps, quote_bytes });
    }

    /// A version that could not read this log may have ended a turn in the inbox alone.
    fn close_abandoned_turn(&mut self) {
        if self.journal.history.open_turn.is_some() {
            self.close(&TurnError::Cancelled.into());
        }
    }

    async fn resume(&mut self) -> Result<(), Exit> {
        tracing::info!(turn = &*self.info.turn_id, "going on with a turn that was interrupted");
        if let Some(id) = &self.journal.history.turn.resolved
            && let Some(answered) = self.executor.find(Lookup::Id(id)).await?
        {
            self.take_options(&answered);
        }
        self.journal.record(LogEvent::TurnResumed);
        // The last host may have taken steers that it did not live to log.
        self.steered.store(true, Ordering::Relaxed);
        let turn = &self.journal.history.turn;
        if turn.streaming {
            let is_wanted = !self.cancel.is_cancelled() || self.is_suspending();
            let cannot_discard = self.options.append_only && turn.has_spoken;
            let retrying = is_wanted && !cannot_discard;
            self.journal.record(LogEvent::StepFailed { error: None, retrying, wait_ms: None });
            if is_wanted && cannot_discard {
                let message = "the answer was cut off when its host stopped";
                let error = ModelError::new(ModelErrorKind::Truncated, message);
                return Err(TurnError::Model(error).into());
            }
        }
        // Stored before any work, so that a takeover counts even if it kills this host.
        self.commit().await?;

        // It may also have stored executions, which must be found before their calls are made anew.
        let unsettled =
            self.journal.history.conversation.open_calls().filter(|it| it.waits.is_none());
        for open in Vec::from_iter(unsettled.cloned()) {
            let key = Origin::call_key(&self.info.turn_id, &open.call.id);
            if let Some(execution) =
                self.executor.find(Lookup::Call(self.journal.lease().session, &key)).await?
            {
                self.follow(&open, execution).await?;
            }
        }
        Ok(())
    }
}
