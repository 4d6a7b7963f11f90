//! Carrying out a [`Plan`]: the requests for a summary, and the event that ends them.

use std::{ops::Range, sync::Arc};

use jiff::Timestamp;
use tokio::time::sleep;

use super::{
    hooks::TryAgain,
    run::{Run, Stop},
    step::Projection,
    stream::Streamed,
};
use crate::{
    compaction::{COMPACTION, Compaction, Draft, Outlook, Plan},
    model::{Message, ModelError, ModelErrorKind, ModelRequest, Usage},
    record::{LogEvent, PendingApproval, Summary, SummaryCause, TurnError},
};

/// Messages, and where the turn's input is among them.
pub(super) type Messages = (Vec<Arc<Message>>, Range<usize>);

/// A summary that was made in case a refusal meant an overflow. It enters the log only once a
/// request with it has been answered, so a wrong guess costs the history nothing.
pub(super) struct Guess {
    cause: SummaryCause,
    history: Messages,
    usage: Usage,
}

impl Guess {
    pub(super) fn messages(&self) -> &[Arc<Message>] {
        &self.history.0
    }
}

/// The compaction that applies, and the route's window.
pub(super) struct Compactor {
    compaction: Compaction,
    window_tokens: Option<u64>,
}

impl Compactor {
    pub(super) fn tool_result_limit(&self) -> Option<usize> {
        self.window_tokens.map(Compaction::tool_result_limit)
    }
}

impl Run<'_> {
    pub(super) async fn compactor(&self) -> Option<Compactor> {
        let mounted = self.pipeline.ctx.lookup(&COMPACTION).ok()?.map(|it| Compaction::clone(&it));
        let compaction = mounted.or_else(|| self.settings.compaction.then(Compaction::default))?;
        Some(Compactor { compaction, window_tokens: self.planned_window().await })
    }

    /// A step gets one summary ahead of time and two after overflows. Once one has failed, the
    /// turn tries again only when it must.
    pub(super) fn plan(
        &self,
        Compactor { compaction, window_tokens }: &Compactor,
        projection: &Projection,
        request_bytes: usize,
        has_overflowed: bool,
    ) -> Option<Plan> {
        let (history, turn) = (&self.journal.history, &self.journal.history.turn);
        let (summarised, messages, input, gauge) = match &self.guess {
            Some(Guess { cause, history: (messages, input), .. }) => {
                (Some(*cause), messages, input, None)
            }
            None => {
                (turn.summarised, &projection.messages, &history.conversation.input, history.gauge)
            }
        };
        let cause = match (has_overflowed, summarised) {
            (false, None) if !turn.has_failed_to_summarise => SummaryCause::Window,
            (true, None | Some(SummaryCause::Window)) => SummaryCause::Overflow,
            (true, Some(SummaryCause::Overflow)) => SummaryCause::Repeated,
            _ => return None,
        };
        let (input, window_tokens) = (input.clone(), *window_tokens);
        let outlook = Outlook { messages, input, request_bytes, window_tokens, gauge };
        compaction.plan(&outlook, cause)
    }

    /// The outer error ends the turn. After the inner one, the history is as it was.
    pub(super) async fn summarise(
        &mut self,
        plan: Plan,
        is_guess: bool,
    ) -> Result<Result<(), ModelError>, Stop> {
        let (text, mut usage) = match self.write_summary(&plan, is_guess).await? {
            Ok(written) => written,
            Err(error) => {
                let turn = &*self.info.turn_id;
                tracing::warn!(target: crate::CAUSES, turn, "a summary failed: {error}");
                self.journal.record(LogEvent::SummaryFailed { error: error.clone() });
                return Ok(Err(error));
            }
        };
        let (cause, history) = (plan.cause, plan.assemble(text, &self.pending_approvals()));
        if is_guess {
            usage += self.guess.take().map(|earlier| earlier.usage).unwrap_or_default();
            self.guess = Some(Guess { cause, history, usage });
            return Ok(Ok(()));
        }
        if self.journal.history.turn.steps == 0 {
            self.unsummarised.get_or_insert_with(|| plan.before());
        }
        self.record_summary(cause, history, usage);
        self.commit().await?;
        Ok(Ok(()))
    }

    pub(super) fn keep_guess(&mut self) {
        if let Some(Guess { cause, history, usage }) = self.guess.take() {
            self.has_guessed_right = true;
            self.record_summary(cause, history, usage);
        }
    }

    /// An input that never fitted leaves the history, and so do the summaries made for it. Or each
    /// try at sending it would wear the model's memory down further.
    pub(super) fn undo_futile_summaries(&mut self, error: Option<&TurnError>) {
        if matches!(error, Some(TurnError::Model(it)) if it.kind() == ModelErrorKind::ContextOverflow)
            && self.journal.history.is_at_input()
            && let Some(before) = self.unsummarised.take()
        {
            self.record_summary(SummaryCause::Undone, before, Usage::default());
        }
    }

    fn pending_approvals(&self) -> Vec<PendingApproval> {
        let (all, now) = (&self.journal.history.pending, Timestamp::now());
        all.iter().filter(|approval| approval.expires_at > now).cloned().collect()
    }

    fn record_summary(&mut self, cause: SummaryCause, (messages, input): Messages, usage: Usage) {
        let history = &self.journal.history;
        let (doubts, mut turn) = (history.doubts.clone(), history.turn_so_far(input));
        turn.usage += usage;
        let (waiting, seen_window) = (self.pending_approvals(), history.seen_window.clone());
        let summary = Summary { cause, messages, doubts, waiting, turn, seen_window };
        self.journal.record(LogEvent::Summary(Box::new(summary)));
    }

    async fn write_summary(
        &mut self,
        plan: &Plan,
        is_guess: bool,
    ) -> Result<Result<(String, Usage), ModelError>, Stop> {
        // What a hook keeps from the provider in a step, it must be able to keep from it here.
        let whole = ModelRequest {
            model: self.info.route.model().to_owned(),
            prompt: plan.instructions.to_string(),
            messages: plan.to_summarise().to_vec(),
            ..ModelRequest::default()
        };
        let ModelRequest { model, prompt, messages, sampling, .. } =
            self.rewrite(whole, true).await?;
        let template = ModelRequest { model, prompt, sampling, ..ModelRequest::default() };

        let mut draft = Draft::new(&messages, plan.window_bytes);
        let (mut usage, mut failures) = (Usage::default(), 0);
        while let Some(question) = draft.question() {
            let request = ModelRequest { messages: vec![Arc::new(question)], ..template.clone() };
            self.record_request(LogEvent::SummaryRequest, &request, &Projection::default());
            let answer = self.send(request, None, &mut Streamed::unseen()).await?;
            usage += answer.as_ref().map_or(Usage::default(), |answer| answer.usage);
            let Err(error) = answer.and_then(|answer| draft.accept(&answer)) else {
                failures = 0;
                continue;
            };
            let has_shrunk = match error.kind() {
                ModelErrorKind::ContextOverflow => draft.shrink(),
                ModelErrorKind::BadRequest => draft.shrink_on_guess(),
                ModelErrorKind::Unavailable if is_guess => draft.shrink_on_guess(),
                _ => false,
            };
            if !has_shrunk {
                failures += 1;
                let Some(TryAgain(wait)) = self.ask_to_retry(&error, failures).await? else {
                    return Ok(Err(error));
                };
                let waited = self.cancel.run_until_cancelled(sleep(wait)).await;
                waited.ok_or(TurnError::Cancelled)?;
            }
        }
        Ok(draft.finish().map(|summary| (summary, usage)))
    }
}
