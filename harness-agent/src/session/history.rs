//! The projection that a turn works from: the conversation, and where the open turn stands.

use std::{collections::HashSet, ops::Range, sync::Arc};

use jiff::Timestamp;

use super::{conversation::Conversation, state::States};
use crate::{
    json,
    model::{Answer, Chunk, Message, ModelError, ModelErrorKind, RouteId, Usage},
    record::{
        Approval, Doubts, Entry, Halt, LogEvent, Omission, PendingApproval, RequestRecord,
        SeenWindow, Settlement, Summary, SummaryCause, TurnError, TurnSoFar,
    },
    text::clip,
};

const PENDING_INPUT_BYTES: usize = 160;

/// A pure fold over the log, so the same state comes of writing a log and of reading it back.
#[derive(Default)]
pub(crate) struct History {
    pub(crate) last_seq: u64,
    pub(crate) conversation: Conversation,
    /// Why the calls that are still open may not all start.
    pub(crate) halt: Option<Halt>,
    /// The hashes of the prompts, tool lists and schemas that the log holds.
    pub(super) defined: HashSet<String>,
    pub(crate) doubts: Doubts,
    pub(crate) pending: Vec<PendingApproval>,
    /// The last request that was answered.
    pub(crate) gauge: Option<Gauge>,
    /// Of the requests that the latest one extends, the one in which most tokens were counted.
    pub(crate) peak: Option<Gauge>,
    pub(super) latest_request: Option<RequestRecord>,
    pub(crate) seen_window: Option<SeenWindow>,
    /// Whether the provider failed an earlier turn, and has answered nothing since.
    pub(crate) is_failing: bool,
    /// How many typed answers of the latest job have not fitted.
    pub(crate) rejected_outputs: u32,
    pub(crate) states: States,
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
    call_ids: Vec<String>,
    /// Why the history was summarised for the current step, if it was.
    pub(crate) summarised: Option<SummaryCause>,
    pub(crate) has_failed_to_summarise: bool,
    /// With those of the earlier turns of its job.
    pub(crate) steps: u32,
    /// The wait whose end opened it, and so whose job it goes on with.
    pub(crate) resolved: Option<String>,
    /// Attempts at the current step that the provider failed.
    pub(crate) failures: u32,
    /// Those of them that a hook has had tried again.
    pub(crate) retried: Vec<(RouteId, ModelError)>,
    pub(crate) takeovers: u32,
    suspended: bool,
    /// The route of its latest step.
    pub(crate) route: Option<RouteId>,
    /// Whether a request is logged with no answer or failure after it.
    pub(crate) streaming: bool,
    /// Whether the log has text or reasoning from the latest request.
    pub(crate) has_spoken: bool,
    /// The text that readers have been sent, and that no answer or retry has replaced.
    pub(crate) shown: String,
    pub(crate) usage: Usage,
    pub(crate) answer: Option<Answer>,
    /// The entry that has it.
    pub(crate) answer_seq: u64,
    /// The entry that has it as a value, or the faults for which no other is asked.
    pub(crate) output: Option<Result<u64, Vec<String>>>,
    pub(crate) omissions: Vec<Omission>,
}

impl History {
    /// Knows only where a log ends.
    pub(crate) fn skipping(last_seq: u64) -> Self {
        Self { last_seq, ..Self::default() }
    }

    /// Roughly, the memory that this takes.
    pub(crate) fn bytes(&self) -> usize {
        let sampling = self.latest_request.iter().flat_map(|request| request.sampling.values());
        let sampling: usize = sampling.map(json::weight).sum();
        self.conversation.bytes + 128 * self.defined.len() + self.states.bytes() + sampling
    }

    /// The hash of the tools that the latest step offered.
    pub(crate) fn tools_hash(&self) -> Option<&str> {
        self.latest_request.as_ref().map(|request| &*request.tools)
    }

    pub(crate) fn pending_approvals(&self) -> Vec<PendingApproval> {
        let now = Timestamp::now();
        self.pending.iter().filter(|approval| approval.expires_at > now).cloned().collect()
    }

    /// Whether the turn has an input of its own, which no model has answered.
    pub(crate) fn is_at_input(&self) -> bool {
        self.turn.steps == 0 && !self.conversation.input.is_empty()
    }

    pub(crate) fn apply(&mut self, entry: &Entry) {
        self.last_seq = entry.seq;
        let (turn, conversation) = (&mut self.turn, &mut self.conversation);
        let is_in_turn = self.open_turn.is_some();
        match &entry.event {
            LogEvent::TurnStarted { .. } => {
                self.open_turn = Some(Arc::clone(&entry.turn_id));
                let call_ids = conversation.open_calls().map(|it| it.call.id.clone()).collect();
                *turn = Progress { call_ids, ..Progress::default() };
                conversation.begin_turn();
            }
            LogEvent::Input { messages, is_answer: false, .. } => {
                // A turn with no message goes on with the job before it.
                if !messages.is_empty() {
                    self.rejected_outputs = 0;
                }
                conversation.add_input(messages);
            }
            LogEvent::TurnSteered { messages, .. } => conversation.add_steer(messages),
            LogEvent::TurnSuspended => turn.suspended = true,
            LogEvent::TurnResumed => {
                turn.takeovers += u32::from(!std::mem::take(&mut turn.suspended));
            }
            LogEvent::TurnEnded { error, waiting_for, .. } => {
                if waiting_for.is_empty() {
                    self.rejected_outputs = 0;
                }
                self.end_turn(error.as_ref());
            }

            LogEvent::PromptDefined { hash, .. }
            | LogEvent::ToolsDefined { hash, .. }
            | LogEvent::SchemaDefined { hash, .. } => {
                self.defined.insert(hash.clone());
            }
            LogEvent::ModelRequest(request) => {
                (turn.streaming, turn.has_spoken) = (true, false);
                turn.route = Some(request.route.clone());
                let earlier = self.latest_request.as_ref();
                let request = request.clone().completed(earlier);
                self.peak.take_if(|_| earlier.is_none_or(|earlier| !request.extends(earlier)));
                self.latest_request = Some(request);
            }
            LogEvent::Chunks { chunks } => {
                for chunk in chunks {
                    turn.has_spoken |= !matches!(chunk, Chunk::Call { .. });
                    if let Chunk::Text(text) = chunk {
                        turn.shown += text;
                    }
                }
            }
            LogEvent::StepFailed { error, retrying, wait_ms } => {
                turn.streaming = false;
                turn.failures += u32::from(error.is_some());
                if wait_ms.is_some() {
                    turn.retried.extend(turn.route.clone().zip(error.clone()));
                }
                if *retrying {
                    turn.shown.clear();
                }
                let seen = error.as_ref().and_then(|error| error.window_tokens);
                if let Some((tokens, request)) = seen.zip(self.latest_request.as_ref()) {
                    self.seen_window = Some(SeenWindow { route: request.route.clone(), tokens });
                }
            }
            LogEvent::AttachmentsOmitted { omission, positions } => {
                conversation.omitted.add(omission, positions);
                turn.omissions.push(Omission::clone(omission));
                // The provider's counts so far had them, so the next one will rightly be lower.
                (self.peak, self.gauge) = (None, self.gauge.map(|it| Gauge { tokens: 0, ..it }));
            }
            LogEvent::Answer(answer) => self.answer(answer),
            LogEvent::AnswerStopped { content } => conversation.add_stopped_answer(content),
            LogEvent::OutputAccepted { .. } => turn.output = Some(Ok(entry.seq)),
            LogEvent::OutputRejected { faults, retrying: false } => {
                turn.output = Some(Err(faults.clone()));
            }
            LogEvent::OutputRejected { faults, retrying: true } => {
                (turn.answer, self.rejected_outputs) = (None, self.rejected_outputs + 1);
                conversation.add_faults(faults);
            }

            LogEvent::CallStarted { call_id, start, corrected_input, .. } => {
                self.halt = self.halt.max(corrected_input.as_ref().map(|_| Halt::Corrected));
                if let Some(open) = conversation.open_call(call_id) {
                    (open.start, open.announced_at) = (start.clone(), Some(entry.seq));
                    open.corrected_input.clone_from(corrected_input);
                }
            }
            LogEvent::CallResult { call_id, result, halt } => {
                self.doubts
                    .note(conversation.open_call(call_id).and_then(|it| it.start.as_ref()), result);
                self.halt = self.halt.max(*halt);
                conversation.add_result(call_id, result, None, is_in_turn);
            }
            LogEvent::CallWaiting { wait, meanwhile } => {
                if let Some(open) = conversation.open_call(&wait.call_id) {
                    open.waits = Some((wait.clone(), meanwhile.clone()));
                }
            }
            LogEvent::CallDetached { call_id } => {
                if let Some((_, meanwhile)) =
                    conversation.open_call(call_id).and_then(|it| it.waits.take())
                {
                    conversation.add_result(call_id, &meanwhile, None, is_in_turn);
                }
            }
            LogEvent::CallResolved { settlement, steps, quote_bytes } => {
                (turn.steps, turn.resolved) = (turn.steps.max(*steps), Some(settlement.id.clone()));
                self.resolve(settlement, *quote_bytes);
            }
            LogEvent::ApprovalRequested { approval, .. } => self.note_pending(approval),
            LogEvent::WaitForked { id } => {
                self.pending.retain(|it| it.approval_id != *id);
                conversation.add_fork_note(id);
            }
            LogEvent::ApprovalResolved { call_id, resolution, start } => {
                self.doubts.note(start.as_ref(), &resolution.outcome);
                self.pending.retain(|it| it.approval_id != resolution.approval_id);
                conversation.add_invented_call(call_id, resolution, is_in_turn);
            }

            LogEvent::SummaryFailed { .. } => turn.has_failed_to_summarise = true,
            LogEvent::Summary(summary) => *self = self.after_summary(entry, summary),
            LogEvent::PluginEntry { name, data } => self.states.push(name, data),
            LogEvent::Input { .. }
            | LogEvent::ApprovalDecided { .. }
            | LogEvent::PluginEvent { .. }
            | LogEvent::SummaryRequest(_)
            | LogEvent::Ignorable => {}
        }
    }

    /// The entry that makes `messages` the history, with the turn's input at `input`. Writing it
    /// has cost `spent`.
    pub(crate) fn summary(
        &self,
        cause: SummaryCause,
        messages: Vec<Arc<Message>>,
        input: Range<usize>,
        spent: Usage,
    ) -> LogEvent {
        let Progress { steps, takeovers, mut usage, .. } = self.turn;
        usage += spent;
        let (call_ids, resolved) = (self.turn.call_ids.clone(), self.turn.resolved.clone());
        LogEvent::Summary(Box::new(Summary {
            cause,
            messages,
            doubts: self.doubts.clone(),
            waiting: self.pending_approvals(),
            turn: TurnSoFar {
                input,
                steps,
                resolved,
                takeovers,
                usage,
                call_ids,
                route: self.turn.route.clone(),
                rejected_outputs: self.rejected_outputs,
                omissions: self.turn.omissions.clone(),
            },
            seen_window: self.seen_window.clone(),
            states: self.states.checkpoint(),
        }))
    }

    /// Nothing is taken from what came before, so a host that starts reading here has the same.
    fn after_summary(&self, entry: &Entry, summary: &Summary) -> Self {
        let TurnSoFar {
            input,
            steps,
            resolved,
            takeovers,
            usage,
            call_ids,
            route,
            rejected_outputs,
            omissions,
        } = summary.turn.clone();
        let mut conversation = Conversation::from_summary(&summary.messages, input);
        conversation.call_ids.extend(call_ids.iter().cloned());
        let summarised = Some(summary.cause);
        Self {
            last_seq: entry.seq,
            conversation,
            doubts: summary.doubts.clone(),
            pending: summary.waiting.clone(),
            seen_window: summary.seen_window.clone(),
            rejected_outputs,
            states: self.states.reset(&summary.states),
            open_turn: Some(Arc::clone(&entry.turn_id)),
            turn: Progress {
                call_ids,
                summarised,
                steps,
                resolved,
                takeovers,
                route,
                usage,
                omissions,
                ..Progress::default()
            },
            ..Self::default()
        }
    }

    fn answer(&mut self, answer: &Answer) {
        let gauge = Gauge { messages: self.conversation.len(), tokens: answer.usage.input };
        self.peak = self.peak.filter(|peak| peak.tokens >= gauge.tokens).or(Some(gauge));
        (self.gauge, self.is_failing, self.halt) = (Some(gauge), false, None);
        let turn = &mut self.turn;
        (turn.streaming, turn.failures, turn.summarised) = (false, 0, None);
        turn.retried.clear();
        turn.shown.clear();
        turn.call_ids.extend(answer.message.calls.iter().map(|call| call.id.clone()));
        turn.steps += 1;
        turn.usage += answer.usage;
        (turn.answer, turn.answer_seq) = (Some(answer.clone()), self.last_seq);
        self.conversation.omitted.confirm(self.turn.route.as_ref());
        self.conversation.add_answer(&answer.message);
    }

    fn note_pending(&mut self, approval: &Approval) {
        // The same call again is given the same approval.
        self.pending.retain(|it| it.approval_id != approval.id);
        self.pending.push(PendingApproval {
            approval_id: approval.id.clone(),
            capability_id: approval.capability_id.clone(),
            input: clip(&json::encode(&approval.input), PENDING_INPUT_BYTES, "…"),
            expires_at: approval.expires_at,
        });
    }

    fn resolve(&mut self, settlement: &Settlement, quote_bytes: usize) {
        self.doubts.note(settlement.start.as_ref(), &settlement.outcome);
        self.pending.retain(|it| it.approval_id != settlement.id);
        let is_in_turn = self.open_turn.is_some();
        let waiting = self.conversation.waits().find(|wait| wait.id == settlement.id).cloned();
        let Some(wait) = waiting else {
            return self.conversation.add_quote(settlement, quote_bytes, is_in_turn);
        };
        self.halt = self.halt.max(settlement.halt());
        let Settlement { outcome, review, .. } = settlement;
        self.conversation.add_result(&wait.call_id, outcome, review.as_ref(), is_in_turn);
    }

    fn end_turn(&mut self, error: Option<&TurnError>) {
        let is_refused = matches!(error, Some(TurnError::Model(error))
            if matches!(error.kind(), ModelErrorKind::ContextOverflow | ModelErrorKind::BadRequest));
        if is_refused && self.is_at_input() {
            self.conversation.drop_input();
        }
        self.conversation.end_turn();
        self.is_failing |= matches!(error, Some(TurnError::Model(_)));
        (self.open_turn, self.turn) = (None, Progress::default());
    }
}
