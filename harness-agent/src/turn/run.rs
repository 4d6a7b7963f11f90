//! The turn loop, which does whatever [`next`] says until that is to end.

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicBool, Ordering},
};

use harness_core::Cause;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::Span;

use super::{
    hooks::{self, TURN_ENDED, TurnEnded},
    next::{Action, Circumstances, next},
    request::TurnInfo,
    room::Room,
    spans,
};
use crate::{
    capability::{Call, CapabilityInfo, Pipeline},
    compaction::Compactor,
    execution::Executor,
    json,
    model::ModelErrorKind,
    record::{
        CallError, Halt, Item, LogEvent, Options, Outcome, Queued, Surface, TurnError, TurnStatus,
    },
    session::{Interrupted, Journal},
    settings::Settings,
    store::StoreError,
};

pub(super) struct Run<'a> {
    pub(super) executor: &'a Arc<Executor>,
    pub(super) pipeline: &'a Pipeline,
    pub(super) settings: &'a Settings,
    pub(super) journal: &'a mut Journal,
    pub(super) room: &'a mut Room,
    pub(super) info: Arc<TurnInfo>,
    pub(super) invocation_id: String,
    pub(super) options: Options,
    /// Stops this turn. It is a child of `halt`.
    pub(super) cancel: CancellationToken,
    /// Stops this host's work on the session, leaving the turn for another.
    pub(super) halt: &'a CancellationToken,
    /// Whether it is worth looking for steers and notes, even if the last commit saw none.
    pub(super) steered: &'a AtomicBool,
    pub(super) compactor: Compactor,
    /// Whether a provider has refused a request in its own mode for typed answers.
    pub(super) is_output_mode_refused: bool,
    /// Why a hook has stopped the turn. What is under way ends first.
    pub(super) stopped: OnceLock<TurnError>,
}

/// Why the loop was left without an answer.
pub(super) enum Exit {
    Failed(TurnError),
    Interrupted(Interrupted),
}

impl From<TurnError> for Exit {
    fn from(error: TurnError) -> Self {
        Self::Failed(error)
    }
}

impl From<Interrupted> for Exit {
    fn from(interrupted: Interrupted) -> Self {
        Self::Interrupted(interrupted)
    }
}

impl From<StoreError> for Exit {
    fn from(error: StoreError) -> Self {
        Self::Interrupted(error.into())
    }
}

impl Run<'_> {
    /// Works until the turn has ended or is suspended, with either in the log.
    pub(super) async fn run(mut self, item: Item) -> Result<(), Interrupted> {
        if !self.needs_turn(&item) {
            return Box::pin(self.log_only(item)).await;
        }
        let start = Instant::now();
        let worked = async {
            Box::pin(self.open(item)).await?;
            self.work().await
        };
        let outcome = match worked.await {
            Ok(outcome) => outcome,
            Err(Exit::Failed(TurnError::Cancelled)) if self.is_suspending() => {
                self.journal.close_turn_log();
                self.journal.record(LogEvent::TurnSuspended);
                return self.journal.commit().await;
            }
            Err(Exit::Failed(error)) => error.into(),
            Err(Exit::Interrupted(interrupted)) => return Err(interrupted),
        };
        let (usage, error) = (self.journal.history.turn.usage, outcome.error());
        spans::end(&Span::current(), usage, error.map(TurnError::code));
        if matches!(error, Some(TurnError::Cancelled | TurnError::Stopped { .. })) {
            Box::pin(self.withdraw_waits()).await?;
        } else if let Some(error) = error {
            let (turn, code) = (&*self.info.turn_id, error.code());
            tracing::warn!(target: crate::CAUSES, turn, code, "a turn failed: {error}");
        }
        if let Some(undone) = error.and_then(|it| self.compactor.failed(&self.journal.history, it))
        {
            self.journal.record(undone);
        }
        self.journal.close_turn_log();
        self.close(&outcome);
        self.journal.commit_outcome(&outcome).await?;

        let (turn, status) = (self.info, TurnStatus::of(error));
        self.pipeline.ctx.emit(&TURN_ENDED, &TurnEnded { turn, status, duration: start.elapsed() });
        Ok(())
    }

    async fn work(&mut self) -> Result<Outcome, Exit> {
        loop {
            self.room.cover(&self.journal.history, self.settings);
            let now = Circumstances {
                max_steps: self.settings.max_steps,
                has_caller_tools: self.options.caller_tools.is_some(),
                is_cancelled: self.cancel.is_cancelled(),
                has_joiners: self.has_joiners(),
                stopped: self.stopped.get(),
            };
            // Boxed, since an unoptimised build copies each future onto its caller's stack.
            match next(&self.journal.history, now) {
                Action::Join => Box::pin(self.take_joiners()).await?,
                Action::RunCalls => Box::pin(self.run_calls()).await?,
                Action::Step => Box::pin(self.step()).await?,
                Action::End(Outcome::Unanswered { error }) => return Err(error.into()),
                Action::End(outcome) => return Ok(outcome),
            }
        }
    }

    pub(super) async fn withdraw_waits(&mut self) -> Result<(), StoreError> {
        for wait in Vec::from_iter(self.journal.history.conversation.waits().cloned()) {
            self.executor.withdraw(self.journal.lease().session, &wait.id).await?;
        }
        Ok(())
    }

    fn has_joiners(&self) -> bool {
        let flags = self.journal.flags;
        flags.steered || flags.noted || self.steered.load(Ordering::Relaxed)
    }

    /// Logs the steers and the notes that have come for this turn.
    async fn take_joiners(&mut self) -> Result<(), Exit> {
        (self.journal.flags.steered, self.journal.flags.noted) = (false, false);
        self.steered.store(false, Ordering::Relaxed);
        let (backend, session) = (&self.executor.store.backend, self.journal.lease().session);
        for joiner in backend.take_joiners(session, &self.info.turn_id).await? {
            let Queued { input, .. } = json::decode(&joiner.request).map_err(StoreError::from)?;
            let joined = Outcome::Joined { invocation: self.invocation_id.clone() };
            self.journal.record_outcome(joiner.turn_id, &joined);
            if let Item::Note(event) = input.item {
                self.journal.record(*event);
                continue;
            }
            self.close_calls(Halt::NewMessage.error());
            let (invocation_id, messages) = (joiner.invocation_id, input.item.messages().to_vec());
            self.journal.record(LogEvent::TurnSteered { invocation_id, messages });
        }
        // Until they have their outcomes in the store, another look would take them again.
        Ok(self.commit().await?)
    }

    /// Ends the turn in the log. Unless it waits, each call that lacks a result gets one.
    pub(super) fn close(&mut self, outcome: &Outcome) {
        if outcome.waiting_for().is_empty() {
            self.close_calls(CallError::not_started());
        }
        self.journal.seal_chunks();
        let turn = &self.journal.history.turn;
        // An answer to a request that was shortened or refused is nothing to go on from.
        let is_refused = matches!(outcome.error(), Some(TurnError::Model(it))
            if matches!(it.kind(), ModelErrorKind::ContextOverflow | ModelErrorKind::BadRequest));
        let (usage, route) = (Some(turn.usage), turn.route.as_ref().unwrap_or(&self.info.route));
        let route = Some(route.clone());
        if !turn.shown.trim().is_empty() && !is_refused {
            self.journal.record(LogEvent::AnswerStopped { content: turn.shown.clone() });
        }
        self.journal.record(LogEvent::TurnEnded {
            error: outcome.error().cloned(),
            finish_reason: outcome.finish_reason(),
            waiting_for: outcome.waiting_for().to_vec(),
            usage,
            route,
        });
    }

    /// Commits, and so also hears at once of a cancellation made through another host. What
    /// follows a commit starts only if the session is still this host's.
    pub(super) async fn commit(&mut self) -> Result<(), Interrupted> {
        self.journal.commit().await?;
        self.heed_commit().await
    }

    pub(super) async fn heed_commit(&mut self) -> Result<(), Interrupted> {
        self.journal.confirm_lease().await?;
        if self.journal.flags.cancelled {
            self.cancel.cancel();
        }
        Ok(())
    }

    /// A new call by this turn's actor.
    pub(super) fn call(&self) -> Call {
        let call = Call::new(Arc::clone(&self.info.actor), Surface::Agent, self.cancel.clone());
        let session_id = Some(Arc::clone(&self.info.session_id));
        let log = Some(self.info.log.clone());
        Call { session_id, log, is_attended: !self.options.unattended, ..call }
    }

    pub(super) fn may_use(&self, capability: &CapabilityInfo) -> bool {
        let is_it = |name: &String| capability.is_named(name);
        self.options.tools.as_ref().is_none_or(|names| names.iter().any(is_it))
    }

    pub(super) fn is_suspending(&self) -> bool {
        self.halt.is_cancelled() && !self.options.attached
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
            if let Some(stop) = hooks::Stop::behind(&cause) {
                return self.stopped.get_or_init(|| stop).clone();
            }
            tracing::error!(target: crate::CAUSES, hook = name, turn = &*self.info.turn_id, "{cause}");
            TurnError::Hook { hook: name.to_owned() }
        })
    }
}
