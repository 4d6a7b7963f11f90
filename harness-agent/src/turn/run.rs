//! The turn loop. It keeps no state of its own: what to do next follows from the history, which
//! is why a turn that is taken over goes on through the very same code.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use harness_core::Cause;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::Span;

use super::{
    hooks::{TURN_ENDED, TurnEnded},
    request::TurnInfo,
    spans,
    summarise::{Guess, Messages},
};
use crate::{
    capability::{Call, CapabilityInfo, Pipeline},
    execution::Executor,
    json,
    model::{Answer, AssistantMessage, FinishReason, ModelErrorKind},
    record::{
        CallError, Envelope, Halt, Item, LogEvent, Options, Outcome, Queued, Surface, TurnError,
        TurnStatus, WaitKind,
    },
    session::{Interrupted, Journal},
    settings::Settings,
    store::StoreError,
};

/// A turn that has killed this many hosts is not handed to another.
const MAX_TAKEOVERS: u32 = 3;

pub(super) struct Run<'a> {
    pub(super) executor: &'a Arc<Executor>,
    pub(super) pipeline: &'a Pipeline,
    pub(super) settings: &'a Settings,
    pub(super) journal: &'a mut Journal,
    pub(super) info: Arc<TurnInfo>,
    pub(super) invocation_id: String,
    pub(super) options: Options,
    /// Stops this turn. It is a child of `halt`.
    pub(super) cancel: CancellationToken,
    /// Stops this host's work on the session, leaving the turn for another.
    pub(super) halt: &'a CancellationToken,
    /// Whether it is worth looking for steers and notes, even if the last commit saw none.
    pub(super) steered: &'a AtomicBool,
    /// The history before the summaries of its first step. A host that takes over has none.
    pub(super) unsummarised: Option<Messages>,
    /// A summary that is on trial. A host that takes over starts without it.
    pub(super) guess: Option<Guess>,
    /// Whether a summary has mended a refusal, so that the next one is hardly a coincidence.
    pub(super) has_guessed_right: bool,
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

impl From<StoreError> for Stop {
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
            Err(Stop::Failed(TurnError::Cancelled)) if self.is_suspending() => {
                self.journal.record(LogEvent::TurnSuspended);
                return self.journal.commit().await;
            }
            Err(Stop::Failed(error)) => error.into(),
            Err(Stop::Interrupted(interrupted)) => return Err(interrupted),
        };
        let (usage, error) = (self.journal.history.turn.usage, outcome.error());
        spans::end(&Span::current(), usage, error.map(TurnError::code));
        if error == Some(&TurnError::Cancelled) {
            self.withdraw_waits().await?;
        } else if let Some(error) = error {
            let (turn, code) = (&*self.info.turn_id, error.code());
            tracing::warn!(target: crate::CAUSES, turn, code, "a turn failed: {error}");
        }
        self.undo_futile_summaries(error);
        self.close(&outcome);
        self.journal.commit_outcome(&outcome).await?;

        let (turn, status) = (self.info, TurnStatus::of(error));
        self.pipeline.ctx.emit(&TURN_ENDED, &TurnEnded { turn, status, duration: start.elapsed() });
        Ok(())
    }

    async fn work(&mut self) -> Result<Outcome, Stop> {
        if self.journal.history.turn.takeovers > MAX_TAKEOVERS {
            return Err(TurnError::Abandoned { takeovers: MAX_TAKEOVERS }.into());
        }
        loop {
            let (turn, conversation) =
                (&self.journal.history.turn, &self.journal.history.conversation);
            let is_final =
                |it: &&Answer| it.message.calls.is_empty() || self.options.caller_tools.is_some();
            if let Some(answer) = turn.answer.as_ref().filter(is_final) {
                let answer = Answer { usage: turn.usage, ..answer.clone() };
                return Ok(Outcome::Completed {
                    steps: turn.steps,
                    answer,
                    waiting_for: Vec::new(),
                });
            } else if self.cancel.is_cancelled() {
                return Err(TurnError::Cancelled.into());
            } else if let Some(waiting) = self.waiting() {
                return Ok(waiting);
            } else if turn.steps >= self.settings.max_steps {
                return Err(TurnError::StepLimit { limit: self.settings.max_steps }.into());
            }
            // Boxed, since an unoptimised build copies each future onto its caller's stack.
            let has_calls = conversation.open_calls().next().is_some();
            if self.has_joiners() {
                Box::pin(self.take_joiners()).await?;
            } else if has_calls {
                Box::pin(self.run_calls()).await?;
            } else {
                Box::pin(self.step()).await?;
            }
        }
    }

    /// The outcome of a turn that ends with calls open, if any waits.
    pub(super) fn waiting(&self) -> Option<Outcome> {
        let (turn, conversation) = (&self.journal.history.turn, &self.journal.history.conversation);
        let (first, (wait, meanwhile)) =
            conversation.open_calls().find_map(|it| Some((it, it.waits.as_ref()?)))?;
        let mut message = AssistantMessage::default();
        if let Some(answer) = &turn.answer {
            message.content.clone_from(&answer.message.content);
            message.reasoning.clone_from(&answer.message.reasoning);
        }
        if message.content.trim().is_empty() {
            message.content = match (wait.kind, meanwhile) {
                (WaitKind::Result, Envelope::Deferred { message, .. }) => message.clone(),
                _ => format!("The call of {} is waiting for approval.", first.call.name),
            };
        }
        let answer = Answer { message, finish_reason: FinishReason::Waiting, usage: turn.usage };
        let waiting_for = conversation.waits().cloned().collect();
        Some(Outcome::Completed { steps: turn.steps, answer, waiting_for })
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
    async fn take_joiners(&mut self) -> Result<(), Stop> {
        (self.journal.flags.steered, self.journal.flags.noted) = (false, false);
        self.steered.store(false, Ordering::Relaxed);
        let (backend, session) = (&self.executor.store.backend, self.journal.lease().session);
        for joiner in backend.take_joiners(session, &self.info.turn_id).await? {
            let Queued { input, .. } = json::decode(&joiner.request).map_err(StoreError::from)?;
            let joined = Outcome::Joined { invocation: self.invocation_id.clone() };
            self.journal.record_outcome(joiner.turn_id, &joined);
            if let Item::Decision(review) = input.item {
                self.journal.record(LogEvent::ApprovalDecided { review });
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
        let usage = Some(turn.usage);
        if !turn.shown.trim().is_empty() && !is_refused {
            self.journal.record(LogEvent::AnswerStopped { content: turn.shown.clone() });
        }
        self.journal.record(LogEvent::TurnEnded {
            error: outcome.error().cloned(),
            finish_reason: outcome.finish_reason(),
            waiting_for: outcome.waiting_for().to_vec(),
            usage,
            route: Some(self.info.route.clone()),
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
        Call { session_id, is_attended: !self.options.unattended, ..call }
    }

    pub(super) fn may_use(&self, capability: &CapabilityInfo) -> bool {
        let is_it = |name: &String| *name == capability.id || *name == capability.tool_name;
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
            tracing::error!(target: crate::CAUSES, hook = name, turn = &*self.info.turn_id, "{cause}");
            TurnError::Hook { hook: name.to_owned() }
        })
    }
}
