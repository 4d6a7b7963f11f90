//! The projection that clients follow.

use std::{fmt, str::FromStr, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::chunks::{Cut, Piece, pieces};
use crate::{
    error::Error,
    model::{Attachment, FinishReason, Message, RouteId, Usage},
    record::{
        Approval, DeferredResult, Entry, Envelope, LogEvent, Omission, Resolution, Review, Shown,
        SideEffect, SummaryCause, TurnError, TurnStatus, Wait,
    },
};

/// Something that happened in a session. Prompts and what hooks add are never among them.
///
/// Its JSON is what the HTTP API sends. That has no id, and of an error only the code and the
/// message, which are read back as [`TurnError::Reported`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Event {
    /// Follow the session from this id to get exactly the events after this one.
    #[serde(skip)]
    pub id: EventId,
    /// What happened.
    #[serde(flatten)]
    pub kind: EventKind,
    /// The turn in which it happened.
    pub turn_id: Arc<str>,
}

/// The kinds of [`Event`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all_fields = "camelCase")]
#[non_exhaustive]
pub enum EventKind {
    /// A turn left the inbox.
    #[serde(rename = "turn.started")]
    #[non_exhaustive]
    TurnStarted {
        /// By which it can be cancelled.
        invocation_id: String,
        /// The user's message. It is empty in a turn that goes on after a wait.
        input: String,
        /// The images and PDFs that came with it.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        attachments: Vec<Attachment>,
    },
    /// A message has [joined](crate::TurnRequest::steer) the turn.
    #[serde(rename = "turn.steered")]
    #[non_exhaustive]
    TurnSteered {
        /// The message's own invocation.
        invocation_id: String,
        /// The user's message.
        input: String,
        /// The images and PDFs that came with it.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        attachments: Vec<Attachment>,
    },
    /// More of the answer.
    #[serde(rename = "text")]
    #[non_exhaustive]
    Text {
        /// The text to append.
        delta: String,
    },
    /// More of the model's reasoning.
    #[serde(rename = "reasoning")]
    #[non_exhaustive]
    Reasoning {
        /// The text to append.
        delta: String,
    },
    /// Drop the text and reasoning of this step: it is being tried again.
    #[serde(rename = "discard")]
    #[non_exhaustive]
    Discard {
        /// Why the attempt failed, unless its host stopped.
        #[serde(default, skip_serializing_if = "Option::is_none", with = "code_and_message")]
        error: Option<TurnError>,
        /// How long it will be until the next one.
        #[serde(skip_serializing_if = "Option::is_none")]
        wait_ms: Option<u64>,
    },
    /// A call is being dealt with. Exactly one [`CallFinished`](Self::CallFinished) follows.
    #[serde(rename = "call.started")]
    #[non_exhaustive]
    CallStarted {
        /// Unique in its turn.
        call_id: String,
        /// The tool's name.
        name: String,
        /// The arguments as the model wrote them.
        arguments: String,
        /// The capability's side effect, if its handler is about to run.
        #[serde(skip_serializing_if = "Option::is_none")]
        side_effect: Option<SideEffect>,
    },
    /// A handler has [said how it is getting on](crate::Call::progress). This is not stored, so it
    /// has the id of the event before it, and only followers on the handler's host get it.
    #[serde(rename = "call.progress")]
    #[non_exhaustive]
    CallProgress {
        /// The call, in the turn that made it.
        call_id: String,
        /// What the handler said.
        message: String,
    },
    /// A call has its result, or has begun to wait, which its result then says.
    #[serde(rename = "call.finished")]
    #[non_exhaustive]
    CallFinished {
        /// The call that this answers.
        call_id: String,
        /// The whole result, even if the model sees it cut.
        result: Envelope,
    },
    /// A call waits for approval. Its result says so too.
    #[serde(rename = "approval.requested")]
    #[non_exhaustive]
    ApprovalRequested {
        /// The call.
        call_id: String,
        /// The approval's id.
        approval_id: String,
        /// The approval as it was then.
        approval: Box<Approval>,
    },
    /// Someone has approved or rejected a call. If it is approved, it runs now.
    #[serde(rename = "approval.decided")]
    ApprovalDecided(Review),
    /// An approval has ended. If someone decided it, this opens a turn that tells the model.
    #[serde(rename = "approval.resolved")]
    ApprovalResolved(Resolution),
    /// A deferred call has ended. If it was given a result, this opens a turn that tells the model.
    #[serde(rename = "call.resolved")]
    CallResolved(DeferredResult),
    /// This session is a fork, and a wait that it copied is still its original's to end.
    #[serde(rename = "wait.forked")]
    #[non_exhaustive]
    WaitForked {
        /// That of the approval, or of the deferred execution.
        id: String,
    },
    /// From now on the model sees a summary in place of the oldest messages. The log keeps them.
    #[serde(rename = "compacted")]
    #[non_exhaustive]
    Compacted {},
    /// A model gets a note in place of some attachments, which the user should be told.
    #[serde(rename = "attachments.omitted")]
    AttachmentsOmitted(Omission),
    /// A plugin has [something to tell](crate::TurnLog::emit).
    #[serde(rename = "plugin")]
    #[non_exhaustive]
    Plugin {
        /// The plugin's own name for this kind of event.
        name: String,
        /// What it tells.
        data: Value,
    },
    /// The turn is over, and all of it is stored.
    #[serde(rename = "turn.finished")]
    #[non_exhaustive]
    TurnFinished {
        /// How it ended.
        status: TurnStatus,
        /// Why its answer ended, which tells whether that [is cut](FinishReason::is_cut).
        #[serde(skip_serializing_if = "Option::is_none")]
        finish_reason: Option<FinishReason>,
        /// What its open calls wait for.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        waiting_for: Vec<Wait>,
        /// The tokens of all its steps.
        #[serde(skip_serializing_if = "Option::is_none")]
        usage: Option<Usage>,
        /// The model of its last step.
        #[serde(skip_serializing_if = "Option::is_none")]
        route: Option<RouteId>,
        /// Why it has no answer.
        #[serde(default, skip_serializing_if = "Option::is_none", with = "code_and_message")]
        error: Option<TurnError>,
    },
}

mod code_and_message {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use crate::record::TurnError;

    #[derive(Serialize, Deserialize)]
    struct Shown {
        code: String,
        message: String,
    }

    pub(super) fn serialize<S: Serializer>(
        error: &Option<TurnError>,
        to: S,
    ) -> Result<S::Ok, S::Error> {
        let show = |it: &TurnError| Shown { code: it.code().to_owned(), message: it.to_string() };
        error.as_ref().map(show).serialize(to)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(
        from: D,
    ) -> Result<Option<TurnError>, D::Error> {
        let shown = Option::deserialize(from)?;
        Ok(shown.map(|Shown { code, message }| TurnError::Reported { code, message }))
    }
}

/// A place in a session's events. Its text form is opaque. The default is the start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct EventId {
    /// The log is seen up to and including this entry,
    pub(crate) seq: u64,
    /// and so are this many chunks of the next.
    ///
    /// Chunks are sent before they are stored. If a crash loses them, the next entry turns out to
    /// be of another kind, and the count then skips nothing.
    pub(crate) chunks: usize,
}

impl EventId {
    pub(crate) fn after(seq: u64) -> Self {
        Self { seq, chunks: 0 }
    }

    /// Moves past further chunks of the next entry.
    pub(super) fn advance_within<'a>(
        &mut self,
        turn_id: &Arc<str>,
        pieces: impl Iterator<Item = Piece<'a>>,
        events: &mut impl Extend<Event>,
    ) {
        for piece in pieces {
            self.chunks += 1;
            let kind = match piece {
                Piece::Text(delta) => EventKind::Text { delta: delta.to_owned() },
                Piece::Reasoning(delta) => EventKind::Reasoning { delta: delta.to_owned() },
                Piece::Call => continue,
            };
            events.extend([self.event(turn_id, kind)]);
        }
    }

    fn event(self, turn_id: &Arc<str>, kind: EventKind) -> Event {
        Event { id: self, kind, turn_id: Arc::clone(turn_id) }
    }
}

/// What a follower has still to pass of the next entry, or of a draft of it. An event is many times
/// the size of its chunk, so each is made only when it is wanted.
pub(super) struct Unread {
    entry: Arc<Entry>,
    cut: Cut,
    /// If it is a draft, the number of chunks before its own.
    drafted_before: Option<usize>,
}

impl Unread {
    pub(super) fn entry(entry: impl Into<Arc<Entry>>) -> Self {
        Self { entry: entry.into(), cut: Cut::default(), drafted_before: None }
    }

    /// `through` is the number of chunks up to its end.
    pub(super) fn draft((through, draft): (usize, Entry)) -> Self {
        let before = through.saturating_sub(pieces(&draft).count());
        Self { drafted_before: Some(before), ..Self::entry(draft) }
    }

    /// Moves `cursor` on by at most one event, and gives what is then left.
    pub(super) fn step(
        mut self,
        cursor: &mut EventId,
        events: &mut impl Extend<Event>,
    ) -> Option<Self> {
        let Entry { seq, turn_id, event, .. } = &*self.entry;
        while let Some(piece) = self.cut.next(&self.entry) {
            if self.drafted_before.unwrap_or(0) + self.cut.count > cursor.chunks {
                cursor.advance_within(turn_id, std::iter::once(piece), events);
                return Some(self);
            }
        }
        if self.drafted_before.is_none() {
            *cursor = EventId::after(*seq);
            events.extend(public(event).map(|kind| cursor.event(turn_id, kind)));
        }
        None
    }
}

/// Leaves out the bulk of what no follower is shown, such as the history that a client has sent.
pub(super) fn abridge(event: &mut LogEvent) {
    match event {
        LogEvent::Input { messages, .. } | LogEvent::TurnSteered { messages, .. } => {
            *messages = Vec::from_iter(said(messages).cloned());
        }
        LogEvent::PromptDefined { .. }
        | LogEvent::ToolsDefined { .. }
        | LogEvent::SchemaDefined { .. }
        | LogEvent::ModelRequest(_)
        | LogEvent::PluginEntry { .. } => *event = LogEvent::Ignorable,
        _ => {}
    }
}

fn said(messages: &[Arc<Message>]) -> Option<&Arc<Message>> {
    messages.iter().rfind(|message| matches!(***message, Message::User { .. }))
}

fn public(event: &LogEvent) -> Option<EventKind> {
    let attached = |messages: &[_]| said(messages).map_or(&[][..], |it| it.attachments()).to_vec();
    let said = |messages: &[_]| said(messages).map_or("", |it| it.content()).to_owned();
    Some(match event {
        LogEvent::Input { invocation_id, messages, .. } => EventKind::TurnStarted {
            invocation_id: invocation_id.clone(),
            input: said(messages),
            attachments: attached(messages),
        },
        LogEvent::TurnSteered { invocation_id, messages } => EventKind::TurnSteered {
            invocation_id: invocation_id.clone(),
            input: said(messages),
            attachments: attached(messages),
        },
        LogEvent::StepFailed { retrying: true, error, wait_ms } => {
            EventKind::Discard { error: error.clone().map(TurnError::Model), wait_ms: *wait_ms }
        }
        LogEvent::OutputRejected { faults, retrying: true } => {
            let error = Some(TurnError::OutputInvalid { faults: faults.clone() });
            EventKind::Discard { error, wait_ms: None }
        }
        LogEvent::CallStarted { call_id, name, arguments, start, .. } => EventKind::CallStarted {
            call_id: call_id.clone(),
            name: name.clone(),
            arguments: arguments.clone(),
            side_effect: start.as_ref().map(|start| start.side_effect),
        },
        LogEvent::CallResult { call_id, result, .. }
        | LogEvent::CallWaiting { wait: Wait { call_id, .. }, meanwhile: result } => {
            EventKind::CallFinished { call_id: call_id.clone(), result: result.clone() }
        }
        LogEvent::ApprovalRequested { call_id, approval } => EventKind::ApprovalRequested {
            call_id: call_id.clone(),
            approval_id: approval.id.clone(),
            approval: approval.clone(),
        },
        LogEvent::ApprovalResolved { resolution, .. } => {
            EventKind::ApprovalResolved(Resolution::clone(resolution))
        }
        LogEvent::ApprovalDecided { review } => EventKind::ApprovalDecided(Review::clone(review)),
        LogEvent::CallResolved { settlement, .. } => match settlement.clone().shown() {
            Shown::Approval(resolution) => EventKind::ApprovalResolved(resolution),
            Shown::Result(result) => EventKind::CallResolved(result),
        },
        LogEvent::PluginEvent { name, data } => {
            EventKind::Plugin { name: name.clone(), data: data.clone() }
        }
        LogEvent::AttachmentsOmitted { omission, .. } => {
            EventKind::AttachmentsOmitted(Omission::clone(omission))
        }
        LogEvent::WaitForked { id } => EventKind::WaitForked { id: id.clone() },
        LogEvent::Summary(it) if it.cause != SummaryCause::Undone => EventKind::Compacted {},
        LogEvent::TurnEnded { error, finish_reason, waiting_for, usage, route } => {
            EventKind::TurnFinished {
                status: TurnStatus::of(error.as_ref()),
                finish_reason: *finish_reason,
                waiting_for: waiting_for.clone(),
                usage: *usage,
                route: route.clone(),
                error: error.clone(),
            }
        }
        _ => return None,
    })
}

impl fmt::Display for EventId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.seq, self.chunks)
    }
}

impl FromStr for EventId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let parts = text.split_once('.');
        parts
            .and_then(|(seq, n)| Some(Self { seq: seq.parse().ok()?, chunks: n.parse().ok()? }))
            .ok_or_else(|| Error::Invalid("that is not the id of an event".to_owned()))
    }
}
