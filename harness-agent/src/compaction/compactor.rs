//! When one turn asks its strategy, and what becomes of the answers. It only decides: the turn
//! talks to the model and writes the log.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use harness_core::Context;

use super::{
    Compaction, Outlook, Reason, Replacement, Strategy, bytes,
    shortening::{Messages, Shortening},
    strategy::STRATEGY,
    window_bytes,
};
use crate::{
    model::{Message, ModelError, ModelErrorKind, Usage},
    record::{LogEvent, SummaryCause, TurnError},
    session::History,
};

/// With less than this to summarise, the length of the history is hardly what a provider minds.
const LEAST_TRIAL_BYTES: usize = 1024;
/// High for most text, so that a window reckoned by it is below the request that was refused.
const BYTES_PER_TOKEN: u64 = 4;

/// None of this is in the log, so a host that takes over starts without it.
#[derive(Default)]
pub(crate) struct Compactor {
    strategy: Option<Arc<dyn Strategy>>,
    /// The history before the summaries of the turn's first step.
    unsummarised: Option<Messages>,
    /// A summary that was made in case a refusal meant an overflow. It enters the log only once a
    /// request with it has been answered, so a wrong guess costs the history nothing.
    trial: Option<Trial>,
    /// Whether a summary has mended a refusal, so that the next one is hardly a coincidence.
    has_passed_a_trial: bool,
}

struct Trial {
    cause: SummaryCause,
    messages: Messages,
    usage: Usage,
}

/// What a plan is made from.
pub(crate) struct Step<'a> {
    /// The history's messages as the model sees them, before any hook.
    pub(crate) messages: &'a [Arc<Message>],
    pub(crate) request_bytes: usize,
    pub(crate) window_tokens: Option<u64>,
}

/// What is to go, and how to get the text that stands in its place.
pub(crate) type Planned = (Shortening, Replacement);

/// What the length of the history has to do with a failed attempt.
pub(crate) enum Remedy {
    Nothing,
    /// It is too long, and no plan would change that.
    Hopeless,
    /// The failure has shown the window, for which whichever step comes next is planned.
    Replan,
    Shorten(Planned),
    /// It may be too long, which is worth a try if nobody asks for a plain retry.
    Try(Planned),
}

impl Compactor {
    /// Takes the strategy that is mounted now. False if there is none.
    pub(crate) fn refresh(&mut self, ctx: &Context, has_default: bool) -> bool {
        let mounted = ctx.lookup(&STRATEGY).ok().flatten();
        let default = || has_default.then(|| Arc::new(Compaction::default()) as Arc<dyn Strategy>);
        self.strategy = mounted.map(|it| Arc::clone(&*it)).or_else(default);
        self.strategy.is_some()
    }

    pub(crate) fn result_bytes(&self, window_tokens: Option<u64>) -> usize {
        self.ask(|strategy| Some(strategy.result_bytes(window_tokens?))).unwrap_or(usize::MAX)
    }

    /// The messages to send in place of the history's, while a summary is on trial.
    pub(crate) fn on_trial(&self) -> Option<&[Arc<Message>]> {
        self.trial.as_ref().map(|trial| &*trial.messages.all)
    }

    pub(crate) fn before_step(&self, history: &History, step: &Step<'_>) -> Option<Planned> {
        self.plan(history, step, false)
    }

    /// `can_retry` is false if the caller has been shown text that it cannot take back.
    pub(crate) fn after_failure(
        &mut self,
        history: &History,
        step: &Step<'_>,
        error: &mut ModelError,
        can_retry: bool,
    ) -> Remedy {
        // Providers word an overflow in too many ways to list, so any refusal may be one. So may a
        // fault of the server, but that is taken for an outage until it has cost a turn.
        let may_be_overflow = match error.kind() {
            _ if self.strategy.is_none() => false,
            ModelErrorKind::ContextOverflow if error.window_tokens.is_some() => {
                return Remedy::Replan;
            }
            ModelErrorKind::ContextOverflow => {
                return self.plan(history, step, true).map_or(Remedy::Hopeless, Remedy::Shorten);
            }
            ModelErrorKind::BadRequest => can_retry,
            ModelErrorKind::Unavailable => can_retry && history.is_failing,
            _ => false,
        };
        let plan = may_be_overflow.then(|| self.plan(history, step, true)).flatten();
        match plan.filter(|(it, _)| it.gain_bytes() >= LEAST_TRIAL_BYTES) {
            None => Remedy::Nothing,
            Some(_) if std::mem::take(&mut self.has_passed_a_trial) => {
                // With no window, a long result is never cut, and the model may ask for it for ever.
                error.window_tokens = Some(step.request_bytes as u64 / BYTES_PER_TOKEN);
                Remedy::Replan
            }
            Some((mut shortening, replacement)) => {
                shortening.is_on_trial = true;
                Remedy::Try((shortening, replacement))
            }
        }
    }

    /// Takes the text that a plan has led to, and gives the entry to log unless it is on trial.
    pub(crate) fn shortened(
        &mut self,
        history: &History,
        shortening: Shortening,
        (text, mut usage): (String, Usage),
    ) -> Option<LogEvent> {
        let (cause, messages) =
            (shortening.cause, shortening.after(text, &history.pending_approvals()));
        if shortening.is_on_trial {
            usage += self.trial.take().map(|earlier| earlier.usage).unwrap_or_default();
            self.trial = Some(Trial { cause, messages, usage });
            return None;
        }
        if history.turn.steps == 0 {
            self.unsummarised.get_or_insert(shortening.before);
        }
        Some(history.summary(cause, messages.all, messages.input, usage))
    }

    /// The entry to log before an answer, if a summary on trial has led to that.
    pub(crate) fn answered(&mut self, history: &History) -> Option<LogEvent> {
        let Trial { cause, messages, usage } = self.trial.take()?;
        self.has_passed_a_trial = true;
        Some(history.summary(cause, messages.all, messages.input, usage))
    }

    /// Lets the turn's summaries stand even if it fails, for the sake of the next one.
    pub(crate) fn keep_summaries(&mut self) {
        self.unsummarised = None;
    }

    /// An input that never fitted leaves the history, and this entry takes back the summaries that
    /// were made for it. Or each try at sending it would wear the model's memory down further.
    pub(crate) fn failed(&mut self, history: &History, error: &TurnError) -> Option<LogEvent> {
        let has_overflowed =
            matches!(error, TurnError::Model(it) if it.kind() == ModelErrorKind::ContextOverflow);
        let before =
            self.unsummarised.take().filter(|_| has_overflowed && history.is_at_input())?;
        Some(history.summary(SummaryCause::Undone, before.all, before.input, Usage::default()))
    }

    /// A step gets one summary ahead of time and two after refusals. Once one has failed, the turn
    /// tries again only when it must.
    fn plan(&self, history: &History, step: &Step<'_>, is_refused: bool) -> Option<Planned> {
        let request_bytes = step.request_bytes;
        let (summarised, messages, input, gauge) = match &self.trial {
            Some(Trial { cause, messages, .. }) => {
                (Some(*cause), &*messages.all, &messages.input, None)
            }
            None => {
                (history.turn.summarised, step.messages, &history.conversation.input, history.gauge)
            }
        };
        let (cause, reason) = match (is_refused, summarised) {
            (false, None) if !history.turn.has_failed_to_summarise => {
                (SummaryCause::Window, Reason::BeforeStep)
            }
            (true, None | Some(SummaryCause::Window)) => (SummaryCause::Overflow, Reason::Refused),
            (true, Some(SummaryCause::Overflow)) => (SummaryCause::Repeated, Reason::RefusedAgain),
            _ => return None,
        };

        let fixed = request_bytes.saturating_sub(bytes(messages));
        let answered =
            gauge.and_then(|it| Some((fixed + bytes(messages.get(..it.messages)?), it.tokens)));
        let stated = step.window_tokens.map(|tokens| window_bytes(tokens, answered));
        let needed = fixed + bytes(messages.get(input.clone())?);
        // With a margin, as a wrong guess here would refuse an input that could have fitted.
        if stated.is_some_and(|window| needed > window.saturating_add(window / 2)) {
            return None;
        }
        let outlook = Outlook {
            reason,
            messages,
            input: input.clone(),
            request_bytes,
            window_bytes: stated
                .into_iter()
                .chain(is_refused.then_some(request_bytes / 4 * 3))
                .min(),
            answered_bytes: answered.map(|(bytes, _)| bytes),
        };
        let plan = self.ask(|strategy| strategy.plan(&outlook))?;
        let (mut shortening, replacement) = Shortening::of(plan, &outlook, cause)?;
        shortening.is_on_trial = self.trial.is_some();
        Some((shortening, replacement))
    }

    /// A strategy that panics has no plan, and the request may still fit.
    fn ask<T>(&self, question: impl FnOnce(&dyn Strategy) -> Option<T>) -> Option<T> {
        let strategy = self.strategy.as_deref()?;
        let answer = catch_unwind(AssertUnwindSafe(|| question(strategy)));
        answer.inspect_err(|_| tracing::error!("the compaction strategy panicked")).ok()?
    }
}
