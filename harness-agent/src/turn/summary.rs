//! Carrying out a compaction strategy's plan: its requests to a model, and the entry that ends them.

use std::sync::Arc;

use futures::future::Either;
use tokio::time::sleep;

use super::{
    run::{Exit, Run},
    step::Projection,
    stream::Streamed,
};
use crate::{
    compaction::{Errand, Planned, Replacement, Shortening, Summariser, Write, window_bytes},
    model::{Message, ModelError, ModelErrorKind, ModelRequest, ROUTES, RouteId, Usage},
    record::{LogEvent, TurnError},
};

/// The outer error ends the turn. After the inner one, the history is as it was.
type Attempted<T> = Result<Result<T, ModelError>, Exit>;

impl Run<'_> {
    /// Shortens the history for a step that is to ask `step_route`.
    pub(super) async fn shorten(&mut self, step_route: &RouteId, plan: Planned) -> Attempted<()> {
        let (shortening, replacement) = plan;
        let written = match replacement {
            Replacement::Text(text) => Ok((text, Usage::default())),
            Replacement::Summary { instructions, route, write } => {
                let route = route.unwrap_or_else(|| step_route.clone());
                let route = self.choose_route(route, true).await?;
                self.write_summary(&route, step_route, &shortening, instructions, write).await?
            }
        };
        let error = match written {
            Ok((text, _)) if text.trim().is_empty() => failure("the summary is empty"),
            Ok(written) => {
                let history = &self.journal.history;
                if let Some(summary) = self.compactor.shortened(history, shortening, written) {
                    self.journal.record(summary);
                    self.commit().await?;
                }
                return Ok(Ok(()));
            }
            Err(error) => error,
        };
        let turn = &*self.info.turn_id;
        tracing::warn!(target: crate::CAUSES, turn, "a summary failed: {error}");
        self.journal.record(LogEvent::SummaryFailed { error: error.clone() });
        Ok(Err(error))
    }

    async fn write_summary(
        &mut self,
        route: &RouteId,
        step_route: &RouteId,
        shortening: &Shortening,
        instructions: String,
        write: Write,
    ) -> Attempted<(String, Usage)> {
        if self.pipeline.ctx.snapshot().get(&ROUTES, route).is_none() {
            return Ok(Err(failure(format!("the model route `{route}` is not registered"))));
        }
        // What a hook keeps from the provider in a step, it must be able to keep from it here.
        let whole = ModelRequest {
            model: route.model().to_owned(),
            prompt: instructions,
            messages: shortening.replaced().to_vec(),
            ..ModelRequest::default()
        };
        let ModelRequest { model, prompt, messages, sampling, .. } =
            self.rewrite(route, whole, true).await?;
        let template = ModelRequest { model, prompt, sampling, ..ModelRequest::default() };

        let mut room = shortening.window_bytes;
        if route != step_route
            && let Some(tokens) = self.window(route, true).await
        {
            room = room.min(window_bytes(tokens, None));
        }
        let (summariser, mut errands) = Summariser::new(messages, room, shortening.is_on_trial);
        let mut writing = Box::pin(async move { write(summariser).await });
        let mut usage = Usage::default();
        loop {
            let next = async {
                tokio::select! {
                    biased;
                    text = &mut writing => Ok(Either::Left(text)),
                    Some(errand) = errands.recv() => Ok(Either::Right(errand)),
                }
            };
            match self.hook("compaction", next).await {
                Ok(Either::Left(text)) => return Ok(text.map(|text| (text, usage))),
                Ok(Either::Right(Errand::Ask(question, reply))) => {
                    let messages = vec![Arc::new(Message::user(question))];
                    let request = ModelRequest { messages, ..template.clone() };
                    let (kind, nothing) = (LogEvent::SummaryRequest, Projection::default());
                    self.record_request(kind, route, &request, &nothing);
                    let answer = self.send(route, request, None, &mut Streamed::unseen()).await?;
                    usage += answer.as_ref().map_or(Usage::default(), |answer| answer.usage);
                    reply.send(answer).ok();
                }
                Ok(Either::Right(Errand::Retry(error, failures, reply))) => {
                    let Some(wait) = self.ask_to_retry(route, &error, failures).await? else {
                        reply.send(Err(error)).ok();
                        continue;
                    };
                    let waited = self.cancel.run_until_cancelled(sleep(wait)).await;
                    waited.ok_or(TurnError::Cancelled)?;
                    reply.send(Ok(())).ok();
                }
                Err(error @ TurnError::Hook { .. }) => return Ok(Err(failure(error.to_string()))),
                Err(error) => return Err(error.into()),
            }
        }
    }
}

fn failure(why: impl Into<String>) -> ModelError {
    ModelError::new(ModelErrorKind::Malformed, why)
}
