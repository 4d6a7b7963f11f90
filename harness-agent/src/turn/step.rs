//! One attempt at one model request.

use std::sync::Arc;

use tracing::Instrument;

use super::{
    hooks::{POST_STEP, PRE_STEP, PostStep, PreStep},
    output::FinalTool,
    prompt,
    routing::Routing,
    run::{Exit, Run},
    spans,
    stream::Streamed,
};
use crate::{
    audit::Records,
    capability::Filter,
    compaction::{Count, Step, request_bytes},
    model::{
        Answer, Chunk, FinishReason, Message, ModelError, ModelErrorKind, ModelRequest, ROUTES,
        RouteId, ToolDefinition, Usage,
    },
    record::{AuditRecord, LogEvent, RequestRecord, ResultLimit, TurnError},
    session::Gauge,
};

/// The history as the model sees it, before any hook.
#[derive(Default)]
pub(super) struct Projection {
    messages: Vec<Arc<Message>>,
    result_limit: ResultLimit,
}

impl Run<'_> {
    /// Logs an answer, a failure that is to be retried, or a summary that makes room for the step.
    pub(super) async fn step(&mut self) -> Result<(), Exit> {
        let chosen = self.choose_route(self.info.route.clone(), false).await?;
        let routing = self.routing(chosen, &self.journal.history.turn.retried).await?;
        let route = &routing.asked;
        let can_shorten = self.compactor.refresh(&self.pipeline.ctx, self.settings.compaction);
        let window_tokens = if can_shorten { self.planned_window(route).await } else { None };
        self.omit_unfit(route, window_tokens);
        let projection = self.project(route, window_tokens);
        // Boxed, or the step would hold the room for it all the while that the model streams.
        let (mut request, listing) = Box::pin(self.prepare(route, &projection)).await?;
        let final_tool = self.ask_for_output(route, &mut request).await?;
        let step = Step {
            messages: &projection.messages,
            request_bytes: request_bytes(&request),
            window_tokens,
        };
        if let Some(plan) = self.compactor.before_step(&self.journal.history, &step) {
            // Without the summary, the request may still fit.
            return Box::pin(self.shorten(&routing, plan)).await.map(drop);
        }

        self.load_attachments(route, &mut request).await?;
        let tools_before = self.journal.history.tools_hash().map(str::to_owned);
        self.record_request(LogEvent::ModelRequest, &routing, &request, &projection);
        if let Some(listing) = listing
            && self.journal.history.tools_hash() != tools_before.as_deref()
        {
            let mut audit = Records::new(&self.pipeline.ctx);
            audit.push(listing);
            self.journal.record_audit(audit);
        }

        let (mut streamed, has_output_mode) =
            (Streamed::default(), request.output_schema.is_some());
        match self.send(route, request, self.journal.history.peak, &mut streamed).await? {
            Ok(answer) => self.accept(routing.asked, answer, final_tool, &streamed).await,
            // Only the provider knows which schemas are too complex for its own mode.
            Err(error)
                if has_output_mode
                    && error.kind() == ModelErrorKind::BadRequest
                    && !(streamed.text || streamed.reasoning) =>
            {
                self.is_output_mode_refused = true;
                self.record_failure(&error, true, None);
            }
            Err(error) => Box::pin(self.recover(&routing, &step, error, &streamed)).await?,
        }
        Ok(())
    }

    fn project(&mut self, route: &RouteId, window_tokens: Option<u64>) -> Projection {
        let by_window = self.compactor.result_bytes(window_tokens);
        let result_limit = ResultLimit::new(self.settings.model_tool_result_bytes.min(by_window));
        Projection {
            messages: self.journal.history.conversation.messages(route, result_limit),
            result_limit,
        }
    }

    /// Gives the request, and the audit record of the listing that its tools come from.
    async fn prepare(
        &self,
        route: &RouteId,
        projection: &Projection,
    ) -> Result<(ModelRequest, Option<AuditRecord>), TurnError> {
        let (ctx, info, options) = (&self.pipeline.ctx, &self.info, &self.options);
        let render = async { Ok(prompt::render(&ctx.snapshot(), info, &options.instructions)) };
        let prompt = self.hook("prompt section", render).await?;
        let (tools, listing) = self.tools().await?;
        let request = ModelRequest {
            prompt,
            messages: self.compactor.on_trial().unwrap_or(&projection.messages).to_vec(),
            tools,
            sampling: options.sampling.clone(),
            ..self.blank_request(route)
        };
        Ok((self.rewrite(route, request, false).await?, listing))
    }

    pub(super) async fn rewrite(
        &self,
        route: &RouteId,
        request: ModelRequest,
        is_for_summary: bool,
    ) -> Result<ModelRequest, TurnError> {
        let (turn, step) = (Arc::clone(&self.info), self.journal.history.turn.steps + 1);
        let step = PreStep { turn, step, is_for_summary, route: route.clone(), request };
        let rewrite = self.pipeline.ctx.waterfall(&PRE_STEP, step, |step| async { step.request });
        self.hook("agent/pre-step", rewrite).await
    }

    pub(super) fn record_request(
        &mut self,
        kind: fn(RequestRecord) -> LogEvent,
        Routing { chosen, asked }: &Routing,
        request: &ModelRequest,
        Projection { messages, result_limit }: &Projection,
    ) {
        let history = &self.journal.history;
        let in_place_of = (chosen != asked).then(|| chosen.clone());
        let entry = |record| kind(RequestRecord { in_place_of, ..record });
        for event in history.describe_request(entry, asked, request, messages, *result_limit) {
            self.journal.record(event);
        }
    }

    /// Commits, and makes one attempt. The outer error ends the turn; the inner one only the attempt.
    pub(super) async fn send(
        &mut self,
        id: &RouteId,
        request: ModelRequest,
        earlier: Option<Gauge>,
        streamed: &mut Streamed,
    ) -> Result<Result<Answer, ModelError>, Exit> {
        self.commit().await?;
        let route = self.pipeline.ctx.lease(&ROUTES, id);
        let route = route.ok_or_else(|| TurnError::RouteGone { route: id.clone() })?;

        let (span, request) = (spans::model(&self.info, id), Arc::new(request));
        let attempt = self.attempt(route, Arc::clone(&request), streamed).instrument(span.clone());
        let attempt = attempt.await?;
        let usage = attempt.as_ref().map_or(Usage::default(), |answer| answer.usage);
        let count = Count { request: &request, tokens: usage.input, earlier };
        let attempt = self.check_count(id, count).await.and(attempt);
        spans::end(&span, usage, attempt.as_ref().err().map(ModelError::kind));
        Ok(attempt)
    }

    /// If the actor is refused or a policy is missing there are none, and the model can say so.
    async fn tools(&self) -> Result<(Vec<Arc<ToolDefinition>>, Option<AuditRecord>), TurnError> {
        if let Some(tools) = &self.options.caller_tools {
            return Ok((tools.clone(), None));
        }
        let filter = Filter::default().scope(self.info.scope.clone());
        let listing = self.cancel.run_until_cancelled(self.pipeline.offer(self.call(), &filter));
        let Ok((listings, record)) = listing.await.ok_or(TurnError::Cancelled)? else {
            return Ok((Vec::new(), None));
        };
        let usable = listings.into_iter().filter(|it| self.may_use(it));
        Ok((usable.map(|listing| listing.definition).collect(), Some(record)))
    }

    async fn accept(
        &mut self,
        route: RouteId,
        mut answer: Answer,
        final_tool: Option<FinalTool>,
        streamed: &Streamed,
    ) {
        if matches!(answer.finish_reason, FinishReason::Unknown | FinishReason::Refusal) {
            answer.message.calls.clear();
        }
        let verdict = self.judge_output(&mut answer, final_tool.as_ref(), streamed).await;
        // Clients follow chunks alone, so what an adapter did not stream becomes one now.
        let message = &mut answer.message;
        if !streamed.reasoning && !message.reasoning.is_empty() {
            self.journal.record_chunk(&Chunk::Reasoning(message.reasoning.clone()));
        }
        if !streamed.text && !message.content.is_empty() {
            self.journal.record_chunk(&Chunk::Text(message.content.clone()));
        }
        self.journal.announce_chunks();
        if let Some(summary) = self.compactor.answered(&self.journal.history) {
            self.journal.record(summary);
        }
        message.make_call_ids_distinct(&self.journal.history.conversation.call_ids);
        self.journal.record(LogEvent::Answer(answer.clone()));
        // With no commit between them, so no host finds a typed answer that has not been judged.
        verdict.into_iter().for_each(|verdict| self.journal.record(verdict));
        final_tool.iter().for_each(|tool| self.refuse_early_output(tool));

        let (turn, step) = (Arc::clone(&self.info), self.journal.history.turn.steps);
        let answered = PostStep { turn, step, route, answer };
        let observers = self.pipeline.ctx.parallel(&POST_STEP, answered);
        self.hook("agent/post-step", observers).await.ok();
    }
}
