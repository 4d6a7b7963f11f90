//! The session log's encoding, which `schemas/session-log.schema.json` describes.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{
    Approval, Envelope, Halt, Omission, Resolution, Review, Settlement, Start, Summary, TurnError,
    Wait,
};
use crate::{
    json,
    model::{
        Answer, Attachment, Chunk, FinishReason, Message, ModelError, RouteId, ToolCall,
        ToolDefinition, Usage,
    },
};

const VERSION: u32 = 2;

/// One line of a session's log.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Entry {
    v: u32,
    pub(crate) seq: u64,
    pub(crate) at: Timestamp,
    pub(crate) turn_id: Arc<str>,
    #[serde(flatten)]
    pub(crate) event: LogEvent,
    /// The bytes in each chunk that an answer came in. Those of its reasoning are negative.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) chunk_lengths: Vec<isize>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all_fields = "camelCase")]
pub(crate) enum LogEvent {
    #[serde(rename = "turn.started")]
    TurnStarted { invocation_id: String },
    /// It has the id again, so that the public `turn.started` follows from this entry alone.
    #[serde(rename = "input")]
    Input {
        invocation_id: String,
        messages: Vec<Arc<Message>>,
        /// The message answers an open call, and the model sees it only as that call's result.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_answer: bool,
    },
    #[serde(rename = "turn.steered")]
    TurnSteered { invocation_id: String, messages: Vec<Arc<Message>> },
    /// Its host shut down cleanly, so resuming it is no sign of a turn that kills its hosts.
    #[serde(rename = "turn.suspended")]
    TurnSuspended,
    #[serde(rename = "turn.resumed")]
    TurnResumed,
    #[serde(rename = "prompt.defined")]
    PromptDefined { hash: String, text: String },
    #[serde(rename = "tools.defined")]
    ToolsDefined { hash: String, tools: Vec<Arc<ToolDefinition>> },
    #[serde(rename = "schema.defined")]
    SchemaDefined { hash: String, schema: Arc<Value> },
    #[serde(rename = "model.request")]
    ModelRequest(RequestRecord),
    /// What was streamed, unless the answer that follows holds just that.
    #[serde(rename = "model.chunks")]
    Chunks { chunks: Vec<Chunk> },
    #[serde(rename = "model.answer")]
    Answer(Answer),
    /// The text that had been streamed when the turn ended.
    #[serde(rename = "model.stopped")]
    AnswerStopped { content: String },
    /// The answer before it fits the turn's output schema, and reads as this.
    #[serde(rename = "output.accepted")]
    OutputAccepted { output: Value },
    #[serde(rename = "output.rejected")]
    OutputRejected { faults: Vec<String>, retrying: bool },
    /// With no error, the attempt was interrupted by its host going away.
    #[serde(rename = "step.failed")]
    StepFailed {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        error: Option<ModelError>,
        retrying: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        wait_ms: Option<u64>,
    },
    /// For each attachment, `positions` has the place of its message in the history.
    #[serde(rename = "attachments.omitted")]
    AttachmentsOmitted { omission: Box<Omission>, positions: Vec<usize> },
    /// With no start, no handler runs for it now: it is refused, or must wait for approval.
    #[serde(rename = "call.started")]
    CallStarted {
        call_id: String,
        name: String,
        arguments: String,
        #[serde(rename = "execution", default, skip_serializing_if = "Option::is_none")]
        start: Option<Start>,
        /// What an inline approver has put in place of the model's input.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        corrected_input: Option<Value>,
    },
    #[serde(rename = "call.result")]
    CallResult {
        call_id: String,
        result: Envelope,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        halt: Option<Halt>,
    },
    #[serde(rename = "approval.requested")]
    ApprovalRequested { call_id: String, approval: Box<Approval> },
    /// The call stays open. `meanwhile` is what it reads as for anyone who cannot wait.
    #[serde(rename = "call.waiting")]
    CallWaiting { wait: Wait, meanwhile: Envelope },
    /// The conversation goes on without the open call, which from now on reads as its `meanwhile`.
    #[serde(rename = "call.detached")]
    CallDetached { call_id: String },
    #[serde(rename = "approval.decided")]
    ApprovalDecided { review: Box<Review> },
    /// It is the result of the call that waits for it. If none does, the model gets it as a quote.
    #[serde(rename = "call.resolved")]
    CallResolved { settlement: Box<Settlement>, steps: u32, quote_bytes: usize },
    /// This session is a copy, and only its original will hear how the wait ends.
    #[serde(rename = "wait.forked")]
    WaitForked { id: String },
    /// Only format 1 has it. The model saw it as a call of `approval_result`, and its result.
    #[serde(rename = "approval.resolved")]
    ApprovalResolved {
        call_id: String,
        resolution: Box<Resolution>,
        #[serde(rename = "execution", default, skip_serializing_if = "Option::is_none")]
        start: Option<Start>,
    },
    /// It changes nothing, so neither does a summary that its host does not live to finish.
    #[serde(rename = "summary.request")]
    SummaryRequest(RequestRecord),
    #[serde(rename = "summary.failed")]
    SummaryFailed { error: ModelError },
    #[serde(rename = "summary")]
    Summary(Box<Summary>),
    /// One step in the fold of a plugin's state. No model or client sees it.
    #[serde(rename = "plugin.entry")]
    PluginEntry { name: Arc<str>, data: Arc<Value> },
    /// What a plugin tells those who follow the session.
    #[serde(rename = "plugin.event")]
    PluginEvent { name: String, data: Value },
    /// It has all that the public `turn.finished` has, so that this follows from it alone.
    #[serde(rename = "turn.ended")]
    TurnEnded {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        error: Option<TurnError>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        finish_reason: Option<FinishReason>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        waiting_for: Vec<Wait>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        usage: Option<Usage>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        route: Option<RouteId>,
    },
    /// From a later version, and marked as safe to pass over.
    #[serde(other, skip_serializing)]
    Ignorable,
}

impl LogEvent {
    pub(crate) fn call_result(call: &ToolCall, result: Envelope, halt: Option<Halt>) -> Self {
        Self::CallResult { call_id: call.id.clone(), result, halt }
    }

    /// The references that it brings into the log. Any other repeats one of these.
    pub(crate) fn attachments_mut(&mut self) -> Vec<&mut Attachment> {
        match self {
            Self::Input { messages, .. } | Self::TurnSteered { messages, .. } => {
                messages.iter_mut().flat_map(Message::attachments_mut).collect()
            }
            Self::CallResult { result, .. } => result.attachments_mut().iter_mut().collect(),
            Self::CallResolved { settlement, .. } => {
                settlement.outcome.attachments_mut().iter_mut().collect()
            }
            Self::ModelRequest(RequestRecord { rewritten: Some(spans), .. }) => {
                let inserted = spans.iter_mut().filter_map(|span| match span {
                    Span::Insert(message) => Some(message),
                    Span::Keep(..) => None,
                });
                inserted.flat_map(Message::attachments_mut).collect()
            }
            _ => Vec::new(),
        }
    }
}

/// What it takes to rebuild a request, given the log before it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RequestRecord {
    pub(crate) route: RouteId,
    /// The route that was chosen, if this one stood in for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) in_place_of: Option<RouteId>,
    pub(crate) model: String,
    /// The history is the projection of the log up to here.
    pub(crate) through: u64,
    #[serde(flatten)]
    pub(crate) result_limit: ResultLimit,
    /// Each of these hashes is left out of the log if the latest step's request has the same.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) prompt: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) tools: String,
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub(crate) sampling: Map<String, Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) output_limit: Option<u64>,
    /// The hash of the schema, if the provider's own mode was used.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) output_schema: Option<String>,
    /// The messages that were sent instead, if a hook changed them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) rewritten: Option<Vec<Span>>,
}

impl RequestRecord {
    /// Leaves out the hashes that it shares with `latest`.
    pub(crate) fn abridged(mut self, latest: Option<&Self>) -> Self {
        self.hashes(latest)
            .filter(|(own, latest)| **own == **latest)
            .for_each(|(own, _)| own.clear());
        self
    }

    /// Puts them back.
    pub(crate) fn completed(mut self, latest: Option<&Self>) -> Self {
        let missing = self.hashes(latest).filter(|(own, _)| own.is_empty());
        missing.for_each(|(own, latest)| own.clone_from(latest));
        self
    }

    fn hashes<'a>(
        &'a mut self,
        other: Option<&'a Self>,
    ) -> impl Iterator<Item = (&'a mut String, &'a String)> {
        let others = other.into_iter().flat_map(|it| [&it.prompt, &it.tools]);
        [&mut self.prompt, &mut self.tools].into_iter().zip(others)
    }

    /// Whether it is `earlier` again, with nothing changed but messages added at the end.
    pub(crate) fn extends(&self, earlier: &Self) -> bool {
        let (Self { route, model, result_limit, prompt, tools, sampling, .. }, it) =
            (self, earlier);
        (route, model, result_limit) == (&it.route, &it.model, &it.result_limit)
            && (prompt, tools, sampling) == (&it.prompt, &it.tools, &it.sampling)
            && self.output_schema == it.output_schema
            && self.rewritten.is_none()
            && it.rewritten.is_none()
    }
}

/// How each tool result in a request was cut.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ResultLimit {
    #[serde(rename = "toolResultLimit")]
    pub(crate) bytes: usize,
    /// Format 1 cut JSON as any other text, and its requests must be rebuilt as they were sent.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) keeps_json: bool,
}

impl ResultLimit {
    pub(crate) fn new(bytes: usize) -> Self {
        Self { bytes, keeps_json: true }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Span {
    /// The history's messages from the first index up to the second.
    Keep(usize, usize),
    Insert(Arc<Message>),
}

impl Entry {
    pub(crate) fn new(seq: u64, turn_id: Arc<str>, event: LogEvent) -> Self {
        Self { v: VERSION, seq, at: Timestamp::now(), turn_id, event, chunk_lengths: Vec::new() }
    }

    /// Where its `text` has what other sessions are likely to repeat, if it has any such thing.
    pub(crate) fn repeats_from(&self, text: &str) -> Option<usize> {
        text.find(match &self.event {
            // Several messages are a history, which its client keeps and sends again.
            LogEvent::Input { messages, .. } if messages.len() > 1 => r#","messages":"#,
            LogEvent::PromptDefined { .. } => r#","text":"#,
            LogEvent::ToolsDefined { .. } => r#","tools":"#,
            LogEvent::SchemaDefined { .. } => r#","schema":"#,
            _ => return None,
        })
    }

    /// The error is a sentence for the operator.
    pub(crate) fn decode(text: &str) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Head {
            v: u32,
            seq: u64,
            r#type: String,
            #[serde(default)]
            ignorable: bool,
        }

        let fault = match json::decode::<Self>(text) {
            Ok(Self { event: LogEvent::Ignorable, .. }) => None,
            Ok(entry @ Self { v: VERSION, .. }) => return Ok(entry),
            Ok(entry @ Self { v: 1, .. }) => return Ok(entry.upgrade()),
            unread => unread.err(),
        };
        let damaged = |error| format!("the session's log has a damaged event: {error}");
        let Head { v, seq, r#type, ignorable } = json::decode(text).map_err(damaged)?;
        match fault {
            _ if ignorable => Ok(Self::new(seq, Arc::default(), LogEvent::Ignorable)),
            Some(error) if (1..=VERSION).contains(&v) => Err(damaged(error)),
            _ => Err(format!(
                "event {seq} of the session's log is `{type}` in format {v}, which this version \
                 of Harness does not know; upgrade it"
            )),
        }
    }

    /// A log is never rewritten, so an entry of format 1 is brought up to date as it is read.
    fn upgrade(mut self) -> Self {
        match &mut self.event {
            LogEvent::CallResult { result, .. } => result.upgrade(),
            LogEvent::ApprovalResolved { resolution, .. } => resolution.outcome.upgrade(),
            _ => {}
        }
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decode(fields: &str) -> Result<Entry, String> {
        Entry::decode(&format!(r#"{{"seq":7,"at":"2026-01-01T00:00:00Z","turnId":"t",{fields}}}"#))
    }

    #[test]
    fn an_unknown_type_fails_by_name_unless_it_is_ignorable() {
        let error = decode(r#""v":1,"type":"dream""#).unwrap_err();
        assert!(error.contains("event 7") && error.contains("`dream`"), "{error}");

        let entry = decode(r#""v":1,"type":"dream","ignorable":true"#).unwrap();
        assert!(matches!(entry, Entry { seq: 7, event: LogEvent::Ignorable, .. }));
    }

    #[test]
    fn a_newer_format_and_a_damaged_event_are_told_apart() {
        assert!(decode(r#""v":3,"type":"turn.resumed""#).unwrap_err().contains("format 3"));
        assert!(decode(r#""v":1,"type":"input""#).unwrap_err().contains("damaged"));
    }
}
