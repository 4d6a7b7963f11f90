//! Typed answers: asking a model for JSON that fits a schema, and judging what it gives.
//!
//! However it was asked for, the answer enters the log as text. The history then suits any model,
//! in either mode, and a later turn that has no schema.

mod bounds;
mod final_tool;
mod judge;

use std::sync::Arc;

pub(super) use self::{bounds::check_outline, final_tool::FinalTool};
use super::{engine::Engine, request::TurnRequest, run::Run, stream::Streamed};
use crate::{
    error::Error,
    json,
    model::{Answer, Chunk, ModelRequest, ROUTES, RouteId},
    record::{CallError, ErrorCode, LogEvent, TurnError},
};

/// A pattern or a `$ref` can make much work of little text, so it never runs on the turn's thread.
const HEAVY: usize = usize::MAX;

impl Engine {
    /// A schema that does not compile would fail its turn only after the model had been paid.
    pub(super) async fn check_output_schema(&self, request: &TurnRequest) -> Result<(), Error> {
        let Some(schema) = request.input.options.output_schema.clone() else { return Ok(()) };
        let memory = self.in_flight.take(&request.actor, bounds::memory(&schema));
        let _memory = memory.map_err(Error::overloaded)?;
        let compiled = json::offload(HEAVY, move || bounds::compile(&schema).map(drop)).await;
        compiled.map_err(Error::Invalid)
    }
}

impl Run<'_> {
    /// Puts the turn's schema in the request: in the provider's own mode, or else as a tool.
    pub(super) async fn ask_for_output(
        &self,
        id: &RouteId,
        request: &mut ModelRequest,
    ) -> Result<Option<FinalTool>, TurnError> {
        let Some(schema) = &self.options.output_schema else { return Ok(None) };
        let takes_it = async {
            let snapshot = self.pipeline.ctx.snapshot();
            let route = snapshot.get(&ROUTES, id);
            Ok(route.is_some_and(|it| it.adapter.takes_output_schema(request, schema)))
        };
        if !self.is_output_mode_refused && self.hook("output mode", takes_it).await? {
            request.output_schema = Some(Arc::clone(schema));
            return Ok(None);
        }
        Ok(Some(FinalTool::offer(schema, request)))
    }

    /// The entry that accepts or rejects `answer`, if that is meant as the last of a typed turn.
    pub(super) async fn judge_output(
        &mut self,
        answer: &mut Answer,
        tool: Option<&FinalTool>,
        streamed: &Streamed,
    ) -> Option<LogEvent> {
        let schema = self.options.output_schema.clone()?;
        let (said, tree_bytes) = (answer.message.content.len(), self.settings.json_tree_bytes);
        let text = match tool.and_then(|tool| tool.make_text(answer, tree_bytes)) {
            Some(text) => text,
            None if answer.message.calls.is_empty() => answer.message.content.clone(),
            None => return None,
        };
        if streamed.text && answer.message.content.len() > said {
            self.journal.record_chunk(&Chunk::Text(answer.message.content[said..].to_owned()));
        }

        let mut memory = self.executor.in_flight.empty_share(&self.info.actor);
        memory.force(bounds::memory(&schema) + json::cost(json::weigh_stored(&text)));
        let ending = answer.finish_reason;
        let judged = json::offload(HEAVY, move || judge::judge(&schema, &text, ending, tree_bytes));
        Some(match judged.await {
            Ok(output) => LogEvent::OutputAccepted { output },
            Err(faults) => {
                let history = &self.journal.history;
                let retrying = history.rejected_outputs < self.settings.output_retries
                    && history.turn.steps + 1 < self.settings.max_steps
                    && !self.options.append_only;
                LogEvent::OutputRejected { faults, retrying }
            }
        })
    }

    /// An answer that comes beside other calls was written without their results.
    pub(super) fn refuse_early_output(&mut self, tool: &FinalTool) {
        let open = self.journal.history.conversation.open_calls();
        for open in Vec::from_iter(open.filter(|it| tool.is_called_by(&it.call)).cloned()) {
            let message = "This answer was not taken, since it came with other calls. Read their \
                results, and then make this call alone.";
            let error = CallError::new(ErrorCode::NotStarted, message).with_retryable(true);
            self.announce(&open, None, None);
            self.journal.record(LogEvent::call_result(&open.call, error.into(), None));
        }
    }
}
