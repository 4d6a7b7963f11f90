//! The projection that a turn works from: the model's messages, and where the open turn stands.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    ops::Range,
    sync::Arc,
};

use super::excerpt::excerpt;
use crate::{
    json,
    model::{Answer, AssistantMessage, Chunk, Message, ModelErrorKind, ToolCall, Usage},
    record::{
        Approval, Doubts, Entry, Execution, LogEvent, RequestRecord, Resolution, ResultLimit,
        SeenWindow, Summary, SummaryCause, TurnError, TurnSoFar, Waiting,
    },
    text::clip,
};

const WAITING_INPUT_BYTES: usize = 160;

/// A pure fold over the log, so the same state comes of writing a log and of reading it back.
#[derive(Default)]
pub(crate) struct History {
    pub(crate) last_seq: u64,
    messages: Vec<Arc<Message>>,
    /// The long results as they were last cut, by position, since every step sends them again.
    excerpts: HashMap<usize, (ResultLimit, Arc<Message>)>,
    pub(crate) call_ids: HashSet<String>,
    /// The hashes of the prompts and tool lists that the log holds.
    pub(super) defined: HashSet<String>,
    /// Roughly, the memory that this takes.
    pub(crate) bytes: usize,
    pub(crate) doubts: Doubts,
    pub(crate) waiting: Vec<Waiting>,
    /// The last request that was answered.
    pub(crate) gauge: Option<Gauge>,
    /// Of the requests that the latest one extends, the one in which most tokens were counted.
    pub(crate) peak: Option<Gauge>,
    latest_request: Option<RequestRecord>,
    pub(crate) seen_window: Option<SeenWindow>,
    /// Whether the provider failed an earlier turn, and has answered nothing since.
    pub(crate) is_failing: bool,
    pub(crate) open_turn: Option<Arc<str>>,
    pub(crate) turn: Progress,
}

/// The size of a request that was answered.
#[derive(Clone, Copy)]
pub(crate) struct Gauge {
    /// How many of the messages it held.
    pub(crate) messages: usize,
    /// Zero if the provider did not say.
    pub(crate) tokens: u64,
}

/// How far the latest turn has come.
#[derive(Default)]
pub(crate) struct Progress {
    /// Where in the messages is what the user said in it. It is empty after an approval.
    pub(crate) input: Range<usize>,
    call_ids: Vec<String>,
    /// Why the history was summarised for the current step, if it was.
    pub(crate) summarised: Option<SummaryCause>,
    pub(crate) has_failed_to_summarise: bool,
    pub(crate) steps: u32,
    /// Attempts at the current step that the provider failed.
    pub(crate) failures: u32,
    pub(crate) takeovers: u32,
    suspended: bool,
    /// Whether a request is logged with no answer or failure after it.
    pub(crate) streaming: bool,
    /// Whether the log has text or reasoning from the latest request.
    pub(crate) has_spoken: bool,
    pub(crate) usage: Usage,
    pub(crate) answer: Option<Answer>,
    /// The last answer's calls that have no result yet, in the model's order.
    pub(crate) calls: VecDeque<PendingCall>,
}

#[derive(Clone)]
pub(crate) struct PendingCall {
    pub(crate) call: ToolCall,
    pub(crate) execution: Option<Execution>,
}

impl History {
    /// Knows only where a log ends.
    pub(crate) fn skipping(last_seq: u64) -> Self {
        Self { last_seq, ..Self::default() }
    }

    pub(crate) fn apply(&mut self, entry: &Entry) {
        self.last_seq = entry.seq;
        let turn = &mut self.turn;
        match &entry.event {
            LogEvent::TurnStarted { .. } => {
                self.open_turn = Some(Arc::clone(&entry.turn_id));
                let input = self.messages.len()..self.messages.len();
                *turn = Progress { input, ..Progress::default() };
            }
            LogEvent::Input { messages, .. } => {
                turn.input.end += messages.len();
                messages.iter().for_each(|m| self.push(Arc::clone(m)))
            }
            LogEvent::TurnSuspended => turn.suspended = true,
            LogEvent::TurnResumed => {
                turn.takeovers += u32::from(!std::mem::take(&mut turn.suspended));
            }
            LogEvent::PromptDefined { hash, .. } | LogEvent::ToolsDefined { hash, .. } => {
                self.bytes += 2 * hash.len();
                self.defined.insert(hash.clone());
            }
            LogEvent::ModelRequest(request) => {
                (turn.streaming, turn.has_spoken) = (true, false);
                let earlier = self.latest_request.replace(request.clone());
                self.peak.take_if(|_| earlier.is_none_or(|earlier| !request.extends(&earlier)));
            }
            LogEvent::Chunks { chunks } => {
                turn.has_spoken |= chunks.iter().any(|chunk| !matches!(chunk, Chunk::Call { .. }));
            }
            LogEvent::StepFailed { error, .. } => {
                turn.streaming = false;
                turn.failures += u32::from(error.is_some());
                let shown = error.as_ref().and_then(|error| error.window_tokens);
                if let Some((tokens, request)) = shown.zip(self.latest_request.as_ref()) {
                    self.seen_window = Some(SeenWindow { route: request.route.clone(), tokens });
                }
            }
            LogEvent::Answer(answer) => self.answer(answer),
            LogEvent::CallStarted { call_id, execution, .. } => {
                if let Some(pending) = turn.calls.iter_mut().find(|p| p.call.id == *call_id) {
                    pending.execution.clone_from(execution);
                }
            }
            LogEvent::CallResult { call_id, result } => {
                let pending = turn.calls.pop_front_if(|pending| pending.call.id == *call_id);
                self.doubts.note(pending.and_then(|it| it.execution).as_ref(), result);
                self.push(Arc::new(Message::tool(call_id, json::encode(result))));
            }
            LogEvent::TurnEnded { error, .. } => self.end_turn(error.as_ref()),
            LogEvent::ApprovalResolved { call_id, resolution, execution } => {
                self.doubts.note(execution.as_ref(), &resolution.outcome);
                self.waiting.retain(|it| it.approval_id != resolution.approval_id);
                self.resolve(call_id, resolution);
            }
            LogEvent::ApprovalRequested { approval, .. } => self.wait_for(approval),
            LogEvent::SummaryFailed { .. } => turn.has_failed_to_summarise = true,
            LogEvent::Summary(summary) => *self = Self::from_summary(entry, summary),
            LogEvent::SummaryRequest(_) | LogEvent::Ignorable => {}
        }
    }

    /// The messages, with each tool result cut to `limit`.
    pub(crate) fn messages(&mut self, limit: ResultLimit) -> Vec<Arc<Message>> {
        self.excerpts.retain(|_, (cut_to, _)| *cut_to == limit);
        let for_model = |(at, message): (usize, &Arc<Message>)| match &**message {
            Message::Tool { call_id, content } if content.len() > limit.bytes => {
                let cut = || (limit, Arc::new(Message::tool(call_id, excerpt(content, limit))));
                Arc::clone(&self.excerpts.entry(at).or_insert_with(cut).1)
            }
            _ => Arc::clone(message),
        };
        self.messages.iter().enumerate().map(for_model).collect()
    }

    /// What a summary must carry of the open turn, once its input has moved to `input`.
    pub(crate) fn turn_so_far(&self, input: Range<usize>) -> TurnSoFar {
        let Progress { steps, takeovers, usage, ref call_ids, .. } = self.turn;
        TurnSoFar { input, steps, takeovers, usage, call_ids: call_ids.clone() }
    }

    /// Nothing is taken from what came before, so a host that starts reading here has the same.
    fn from_summary(entry: &Entry, summary: &Summary) -> Self {
        let TurnSoFar { input, steps, takeovers, usage, call_ids } = summary.turn.clone();
        let mut history = Self {
            last_seq: entry.seq,
            call_ids: call_ids.iter().cloned().collect(),
            doubts: summary.doubts.clone(),
            waiting: summary.waiting.clone(),
            seen_window: summary.seen_window.clone(),
            open_turn: Some(Arc::clone(&entry.turn_id)),
            turn: Progress {
                input,
                call_ids,
                summarised: Some(summary.cause),
                steps,
                takeovers,
                usage,
                ..Progress::default()
            },
            ..Self::default()
        };
        summary.messages.iter().for_each(|message| history.push(Arc::clone(message)));
        history
    }

    fn wait_for(&mut self, approval: &Approval) {
        // The same call again is given the same approval.
        self.waiting.retain(|it| it.approval_id != approval.id);
        self.waiting.push(Waiting {
            approval_id: approval.id.clone(),
            capability_id: approval.capability_id.clone(),
            input: clip(&json::encode(&approval.input), WAITING_INPUT_BYTES, "…"),
            expires_at: approval.expires_at,
        });
    }

    fn answer(&mut self, answer: &Answer) {
        let (turn, message) = (&mut self.turn, &answer.message);
        let gauge = Gauge { messages: self.messages.len(), tokens: answer.usage.input };
        self.peak = self.peak.filter(|peak| peak.tokens >= gauge.tokens).or(Some(gauge));
        (self.gauge, self.is_failing) = (Some(gauge), false);
        (turn.streaming, turn.failures, turn.summarised) = (false, 0, None);
        turn.call_ids.extend(message.calls.iter().map(|call| call.id.clone()));
        turn.steps += 1;
        turn.usage += answer.usage;
        turn.answer = Some(answer.clone());
        let pending = |call: &ToolCall| PendingCall { call: call.clone(), execution: None };
        turn.calls = message.calls.iter().map(pending).collect();
        // Strict providers refuse an assistant message with neither text nor calls.
        if !message.content.is_empty() || !message.calls.is_empty() {
            self.push(Arc::new(Message::Assistant(message.clone())));
        }
    }

    /// As a call and its result, so that nothing in it carries the authority of a prompt.
    fn resolve(&mut self, call_id: &str, resolution: &Resolution) {
        // Strict providers refuse two assistant messages in a row, so it joins the last one.
        let mut said = match self.messages.last().map(AsRef::as_ref) {
            Some(Message::Assistant(last)) if last.calls.is_empty() => {
                let last = last.clone();
                self.messages.pop();
                last
            }
            _ => AssistantMessage::default(),
        };
        // A step like any other, so that an outcome which is too long can be summarised.
        self.turn.input = self.messages.len()..self.messages.len();
        let arguments = serde_json::json!({ "approvalId": resolution.approval_id });
        said.calls.push(ToolCall::new(call_id, "approval_result", arguments.to_string()));
        self.push(Arc::new(Message::Assistant(said)));
        self.push(Arc::new(Message::tool(call_id, json::encode(resolution))));
        if self.open_turn.is_none() {
            self.push(Arc::new(Message::assistant("[The user has not been told of this yet.]")));
        }
    }

    fn end_turn(&mut self, error: Option<&TurnError>) {
        let turn = std::mem::take(&mut self.turn);
        self.open_turn = None;
        let refused = matches!(error, Some(TurnError::Model(error))
            if matches!(error.kind(), ModelErrorKind::ContextOverflow | ModelErrorKind::BadRequest));
        if refused && turn.steps == 0 && !turn.input.is_empty() {
            // Kept, an input that the provider refuses would fail every later turn too.
            self.messages.truncate(turn.input.start);
            self.excerpts.clear();
        }
        self.is_failing |= matches!(error, Some(TurnError::Model(_)));
        if self.messages.last().is_some_and(|last| !matches!(**last, Message::Assistant(_))) {
            // Strict providers refuse a user's message straight after another, or after a result.
            self.push(Arc::new(Message::assistant("[This turn ended without an answer.]")));
        }
    }

    fn push(&mut self, message: Arc<Message>) {
        self.bytes += size_of::<Message>() + message.content().len();
        if let Message::Assistant(assistant) = &*message {
            self.bytes += assistant.reasoning.len();
            self.bytes += assistant.calls.iter().map(|call| call.arguments.len()).sum::<usize>();
            self.call_ids.extend(assistant.calls.iter().map(|call| call.id.clone()));
        }
        self.messages.push(message);
    }
}
