//! Carrying out a compaction strategy's plan: its requests to a model, and the entry that ends them.

use std::sync::Arc;

use futures::future::Either;
use tokio::time::sleep;

use super::{
    routing::Routing,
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

/// One summary, across the routes that it is tried on.
struct Task<'a> {
    shortening: &'a Shortening,
    instructions: String,
    write: Write,
    step_route: &'a RouteId,
    usage: Usage,
    retried: Vec<(RouteId, ModelError)>,
}

enum Written {
    Text(String),
    /// The hooks and the window may differ for this route, so the work starts again.
    MovedTo(Routing),
}

impl Run<'_> {
    /// Shortens the history for a step that is routed so.
    pub(super) async fn shorten(&mut self, step: &Routing, plan: Planned) -> Attempted<()> {
        let (shortening, replacement) = plan;
        let written = match replacement {
            Replacement::Text(text) => Ok((text, Usage::default())),
            Replacement::Summary { instructions, route, write } => {
                let route = route.unwrap_or_else(|| step.chosen.clone());
                let chosen = self.choose_route(route, true).await?;
                let (shortening, step_route) = (&shortening, &step.asked);
                let (usage, retried) = Default::default();
                let task = Task { shortening, instructions, write, step_route, usage, retried };
                self.write_summary(chosen, task).await?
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
        chosen: RouteId,
        mut task: Task<'_>,
    ) -> Attempted<(String, Usage)> {
        let mut routing = self.routing(chosen, &[]).await?;
        loop {
            match self.write_on(&routing, &mut task).await? {
                Ok(Written::MovedTo(other)) => routing = other,
                Ok(Written::Text(text)) => return Ok(Ok((text, task.usage))),
                Err(error) => return Ok(Err(error)),
            }
        }
    }

    async fn write_on(&mut self, routing: &Routing, task: &mut Task<'_>) -> Attempted<Written> {
        let Task { shortening, instructions, write, step_route, usage, retried } = task;
        let route = &routing.asked;
        if self.pipeline.ctx.snapshot().get(&ROUTES, route).is_none() {
            return Ok(Err(failure(format!("the model route `{route}` is not registered"))));
        }
        // What a hook keeps from the provider in a step, it must be able to keep from it here.
        let whole = ModelRequest {
            prompt: instructions.clone(),
            messages: shortening.replaced().to_vec(),
            ..self.blank_request(route)
        };
        let ModelRequest { model, prompt, messages, sampling, output_limit, .. } =
            self.rewrite(route, whole, true).await?;
        let template =
            ModelRequest { model, prompt, sampling, output_limit, ..ModelRequest::default() };

        let mut room = shortening.window_bytes;
        if route != *step_route
            && let Some(tokens) = self.window(route, true).await
        {
            room = room.min(window_bytes(tokens, None));
        }
        let (summariser, mut errands) = Summariser::new(messages, room, shortening.is_on_trial);
        let mut writing = Box::pin(async move { write(summariser).await });
        let on_other_routes = retried.len();
        loop {
            let next = async {
                tokio::select! {
                    biased;
                    text = &mut writing => Ok(Either::Left(text)),
                    Some(errand) = errands.recv() => Ok(Either::Right(errand)),
                }
            };
            match self.hook("compaction", next).await {
                Ok(Either::Left(text)) => return Ok(text.map(Written::Text)),
                Ok(Either::Right(Errand::Ask(question, reply))) => {
                    let messages = vec![Arc::new(Message::user(question))];
                    let request = ModelRequest { messages, ..template.clone() };
                    let (kind, nothing) = (LogEvent::SummaryRequest, Projection::default());
                    self.record_request(kind, routing, &request, &nothing);
                    let answer = self.send(route, request, None, &mut Streamed::unseen()).await?;
                    *usage += answer.as_ref().map_or(Usage::default(), |answer| answer.usage);
                    reply.send(answer).ok();
                }
                Ok(Either::Right(Errand::Retry(error, failures, reply))) => {
                    // The strategy counts only the failures in a row, and only those on this route.
                    let failures = failures.max(1).saturating_add(on_other_routes as u32);
                    retried.truncate(failures as usize - 1);
                    let Some(wait) = self.ask_to_retry(routing, &error, failures, retried).await?
                    else {
                        reply.send(Err(error)).ok();
                        continue;
                    };
                    let waited = self.cancel.run_until_cancelled(sleep(wait)).await;
                    waited.ok_or(TurnError::Cancelled)?;
                    retried.push((route.clone(), error));
                    let next = self.routing(routing.chosen.clone(), retried).await?;
                    if next.asked != *route {
                        return Ok(Ok(Written::MovedTo(next)));
                    }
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
