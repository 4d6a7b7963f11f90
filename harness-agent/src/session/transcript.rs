//! The projection that shows a person what was said.

use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use crate::{
    json,
    model::{AssistantMessage, Attachment, FinishReason, Message, RouteId},
    record::{DeferredResult, Entry, LogEvent, Resolution, Shown, Wait, system_time},
};

/// One message of a session's transcript.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct TranscriptItem {
    /// Who said what.
    #[serde(flatten)]
    pub said: Said,
    /// Why an answer of the model ended, which tells whether it [is cut](FinishReason::is_cut).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finish_reason: Option<FinishReason>,
    /// The model that a user's message was meant for, from the first request of its turn on. A
    /// fallback may have answered it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub route: Option<RouteId>,
    /// The turn that it belongs to.
    pub turn_id: Arc<str>,
    #[serde(rename = "at")]
    timestamp: Timestamp,
}

/// The content of a [`TranscriptItem`].
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "role", rename_all = "lowercase", rename_all_fields = "camelCase")]
#[non_exhaustive]
pub enum Said {
    /// The user's message.
    #[non_exhaustive]
    User {
        /// The text.
        content: String,
        /// Its images and PDFs.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        attachments: Vec<Attachment>,
    },
    /// One answer of the model, without the provider's opaque data.
    Assistant(AssistantMessage),
    /// The whole result of a call.
    #[non_exhaustive]
    Tool {
        /// The call that this answers.
        call_id: String,
        /// An envelope; or text, if the caller ran the tool itself.
        result: Value,
        /// The images and PDFs that came with such a text. An envelope has its own.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        attachments: Vec<Attachment>,
    },
    /// How an approval ended.
    Approval(Resolution),
    /// How a deferred call ended.
    Result(DeferredResult),
}

impl TranscriptItem {
    /// When it was logged.
    pub fn at(&self) -> std::time::SystemTime {
        system_time(self.timestamp)
    }

    /// What the entry has to say. `route` is for the last message in it that is the user's.
    pub(super) fn from_entry(
        entry: Entry,
        mut route: Option<RouteId>,
    ) -> impl Iterator<Item = Self> {
        let mut finish_reason = None;
        let said = match entry.event {
            LogEvent::Input { messages, .. } | LogEvent::TurnSteered { messages, .. } => {
                messages.into_iter().map(Arc::unwrap_or_clone).map(Said::from_message).collect()
            }
            LogEvent::Answer(answer) => {
                finish_reason = Some(answer.finish_reason);
                vec![Said::from_message(Message::Assistant(answer.message))]
            }
            LogEvent::AnswerStopped { content } => {
                finish_reason = Some(FinishReason::Stopped);
                vec![Said::from_message(Message::assistant(content))]
            }
            LogEvent::CallResult { call_id, result, .. }
            | LogEvent::CallWaiting { wait: Wait { call_id, .. }, meanwhile: result } => {
                vec![Said::Tool {
                    call_id,
                    result: json::to_value(&result),
                    attachments: Vec::new(),
                }]
            }
            LogEvent::ApprovalResolved { resolution, .. } => vec![Said::Approval(*resolution)],
            LogEvent::CallResolved { settlement, .. } => vec![match settlement.shown() {
                Shown::Approval(resolution) => Said::Approval(resolution),
                Shown::Result(result) => Said::Result(result),
            }],
            _ => Vec::new(),
        };
        let (turn_id, timestamp) = (entry.turn_id, entry.at);
        let asked = said.iter().rposition(|said| matches!(said, Said::User { .. }));
        said.into_iter().enumerate().map(move |(index, said)| Self {
            said,
            finish_reason,
            route: route.take_if(|_| asked == Some(index)),
            turn_id: Arc::clone(&turn_id),
            timestamp,
        })
    }
}

impl Said {
    pub(crate) fn from_message(message: Message) -> Self {
        match message {
            Message::User { content, attachments } => Self::User { content, attachments },
            Message::Tool { call_id, content, attachments } => {
                Self::Tool { call_id, result: content.into(), attachments }
            }
            Message::Assistant(mut message) => {
                message.native = None;
                message.reasoning_details.clear();
                message.calls.iter_mut().for_each(|call| call.extra = None);
                Self::Assistant(message)
            }
        }
    }
}
