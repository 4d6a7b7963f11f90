//! One attempt at one model request.

use std::sync::Arc;

use tracing::Instrument;

use super::{
    hooks::{POST_STEP, PRE_STEP, PostStep, PreStep},
    prompt,
    run::{Run, Stop},
    spans,
    stream::Streamed,
    summarise::Compactor,
};
use crate::{
    capability::Filter,
    compaction::{Count, request_bytes},
    model::{
        Answer, Chunk, FinishReason, Message, ModelError, ModelErrorKind, ModelRequest, ROUTES,
        ToolDefinition, Usage,
    },
    record::{LogEvent, RequestRecord, ResultLimit, TurnError},
    session::Gauge,
};

/// High for most text, so that a window reckoned by it is below the request that was refused.
const BYTES_PER_TOKEN: u64 = 4;

/// The history as the model sees it, before any hook.
#[derive(Default)]
pub(super) struct Projection {
    pub(super) messages: Vec<Arc<Message>>,
    result_limit: ResultLimit,
}

impl Run<'_> {
    /// Logs an answer, a failure that is to be retried, or a summary that makes room for the step.
    pub(super) async fn step(&mut self) -> Result<(), Stop> {
        let compactor = self.compactor().await;
        let projection = self.project(compactor.as_ref());
        let messages = self.guess.as_ref().map_or(&*projection.messages, |it| it.messages());
        let request = self.prepare(messages).await?;
        let bytes = request_bytes(&request);
        let plan = |run: &Self, has_overflowed| {
            run.plan(compactor.as_ref()?, &projection, bytes, has_overflowed)
        };
        if let Some(plan) = plan(self, false) {
            // Without the summary, the request may still fit.
            return Box::pin(self.summarise(plan, false)).await.map(drop);
        }

        self.record_request(LogEvent::ModelRequest, &request, &projection);
        let mut streamed = Streamed::default();
        let mut error = match self.send(request, self.journal.history.peak, &mut streamed).await? {
            Ok(answer) => {
                self.keep_guess();
                self.accept(answer, &streamed).await;
                return Ok(());
            }
            Err(error) => error,
        };
        let can_discard = !(self.options.append_only && (streamed.text || streamed.reasoning));
        if error.kind() == ModelErrorKind::ContextOverflow && compactor.is_some() {
            return Box::pin(self.overflow(plan(self, true), error, can_discard)).await;
        }
        let guess = plan(self, true).filter(|plan| self.may_be_overflow(&error, plan));
        if guess.is_some() && can_discard && std::mem::take(&mut self.has_guessed_right) {
            // With no window, a long result is never cut, and the model may ask for it for ever.
            error.window_tokens = Some(bytes as u64 / BYTES_PER_TOKEN);
            return Box::pin(self.overflow(None, error, true)).await;
        }
        self.recover(error, can_discard, guess).await
    }

    fn project(&mut self, compactor: Option<&Compactor>) -> Projection {
        let by_window = compactor.and_then(Compactor::tool_result_limit).unwrap_or(usize::MAX);
        let result_limit = ResultLimit::new(self.settings.model_tool_result_bytes.min(by_window));
        Projection {
            messages: self.journal.history.conversation.messages(result_limit),
            result_limit,
        }
    }

    async fn prepare(&self, messages: &[Arc<Message>]) -> Result<ModelRequest, TurnError> {
        let (ctx, info, options) = (&self.pipeline.ctx, &self.info, &self.options);
        let render = async { Ok(prompt::render(&ctx.snapshot(), info, &options.instructions)) };
        let request = ModelRequest {
            model: info.route.model().to_owned(),
            prompt: self.hook("prompt section", render).await?,
            messages: messages.to_vec(),
            tools: self.tools().await?,
            sampling: options.sampling.clone(),
        };
        self.rewrite(request, false).await
    }

    pub(super) async fn rewrite(
        &self,
        request: ModelRequest,
        is_for_summary: bool,
    ) -> Result<ModelRequest, TurnError> {
        let (turn, step) = (Arc::clone(&self.info), self.journal.history.turn.steps + 1);
        let step = PreStep { turn, step, is_for_summary, request };
        let rewrite = self.pipeline.ctx.waterfall(&PRE_STEP, step, |step| async { step.request });
        self.hook("agent/pre-step", rewrite).await
    }

    pub(super) fn record_request(
        &mut self,
        kind: fn(RequestRecord) -> LogEvent,
        request: &ModelRequest,
        Projection { messages, result_limit }: &Projection,
    ) {
        let (history, route) = (&self.journal.history, &self.info.route);
        for event in history.describe_request(kind, route, request, messages, *result_limit) {
            self.journal.record(event);
        }
    }

    /// Commits, and makes one attempt. The outer error ends the turn; the inner one only the attempt.
    pub(super) async fn send(
        &mut self,
        request: ModelRequest,
        earlier: Option<Gauge>,
        streamed: &mut Streamed,
    ) -> Result<Result<Answer, ModelError>, Stop> {
        self.commit().await?;
        let route = self.pipeline.ctx.lease(&ROUTES, &self.info.route);
        let route = route.ok_or_else(|| TurnError::RouteGone { route: self.info.route.clone() })?;

        let (span, request) = (spans::model(&self.info), Arc::new(request));
        let attempt = self.attempt(route, Arc::clone(&request), streamed).instrument(span.clone());
        let attempt = attempt.await?;
        let usage = attempt.as_ref().map_or(Usage::default(), |answer| answer.usage);
        let count = Count { request: &request, tokens: usage.input, earlier };
        let attempt = self.check_count(count).await.and(attempt);
        spans::end(&span, usage, attempt.as_ref().err().map(ModelError::kind));
        Ok(attempt)
    }

    /// If the actor is refused or a policy is missing there are none, and the model can say so.
    async fn tools(&self) -> Result<Vec<Arc<ToolDefinition>>, TurnError> {
        if let Some(tools) = &self.options.caller_tools {
            return Ok(tools.clone());
        }
        let filter = Filter::default().scope(self.info.scope.clone());
        let listing = self.cancel.run_until_cancelled(self.pipeline.describe(self.call(), &filter));
        let listings = listing.await.ok_or(TurnError::Cancelled)?.unwrap_or_default();
        Ok(listings
            .into_iter()
            .filter(|it| self.may_use(it))
            .map(|listing| listing.definition)
            .collect())
    }

    async fn accept(&mut self, mut answer: Answer, streamed: &Streamed) {
        if answer.finish_reason == FinishReason::Unknown {
            answer.message.calls.clear();
        }
        // Clients follow chunks alone, so what an adapter did not stream becomes one now.
        let message = &mut answer.message;
        if !streamed.reasoning && !message.reasoning.is_empty() {
            self.journal.record_chunk(Chunk::Reasoning(message.reasoning.clone()));
        }
        if !streamed.text && !message.content.is_empty() {
            self.journal.record_chunk(Chunk::Text(message.content.clone()));
        }
        message.make_call_ids_distinct(&self.journal.history.conversation.call_ids);
        self.journal.announce_chunks();
        self.journal.record(LogEvent::Answer(answer.clone()));

        let (turn, step) = (Arc::clone(&self.info), self.journal.history.turn.steps);
        let observers = self.pipeline.ctx.parallel(&POST_STEP, PostStep { turn, step, answer });
        self.hook("agent/post-step", observers).await.ok();
    }
}
