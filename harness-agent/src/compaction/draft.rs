//! A summary in the writing.
//!
//! The model reads the steps as plain text, which needs no tools to be declared and can be split
//! anywhere. So a history of any length, in a context of any size, is summarised piece by piece.

use std::{fmt::Write, sync::Arc};

use super::{Summariser, size::summary_bytes};
use crate::{
    model::{Answer, Message, ModelError, ModelErrorKind},
    text::clip,
};

/// A context that takes less than this is no use for a summary.
const LEAST_PIECE_BYTES: usize = 128;
/// A provider that refuses this little does not refuse it for its length.
const LEAST_GUESS_BYTES: usize = 1024;
/// Twice the usual, so that a wordy model still keeps within the limit.
const BYTES_PER_WORD: usize = 12;

pub(super) struct Draft {
    transcript: String,
    /// Where each message starts in it, and where the last ends.
    bounds: Vec<usize>,
    /// How much of the transcript `summary` covers.
    read: usize,
    summary: String,
    window_bytes: usize,
}

impl Draft {
    pub(super) async fn write(model: Summariser) -> Result<String, ModelError> {
        let mut draft = Self::new(model.messages(), model.window_bytes());
        let mut failures = 0;
        while let Some(question) = draft.question() {
            let answer = model.ask(question).await;
            let Err(error) = answer.and_then(|answer| draft.accept(&answer)) else {
                failures = 0;
                continue;
            };
            let has_shrunk = match error.kind() {
                ModelErrorKind::ContextOverflow => draft.shrink(),
                ModelErrorKind::BadRequest => draft.shrink_on_guess(),
                ModelErrorKind::Unavailable if model.is_on_trial() => draft.shrink_on_guess(),
                _ => false,
            };
            if !has_shrunk {
                failures += 1;
                model.wait_to_retry(error, failures).await?;
            }
        }
        draft.finish()
    }

    fn new(messages: &[Arc<Message>], window_bytes: usize) -> Self {
        let (mut transcript, mut bounds) = (String::new(), vec![0]);
        for message in messages {
            let who = match **message {
                Message::User { .. } => "User",
                Message::Assistant(_) => "Assistant",
                Message::Tool { .. } => "Result",
            };
            if !message.content().is_empty() {
                writeln!(transcript, "{who}: {}", message.content()).ok();
            }
            for attachment in message.attachments() {
                writeln!(transcript, "{who} attached {attachment}.").ok();
            }
            for call in message.calls() {
                writeln!(transcript, "Call: {} {}", call.name, call.arguments).ok();
            }
            bounds.push(transcript.len());
        }
        Self { transcript, bounds, read: 0, summary: String::new(), window_bytes }
    }

    /// What to ask next, until the summary is done.
    fn question(&self) -> Option<String> {
        let piece = Some(self.piece()).filter(|piece| !piece.is_empty())?;
        let before = match &*self.summary {
            "" => String::new(),
            summary => format!("Summary of what came before:\n{summary}\n\n"),
        };
        let words = self.limit() / BYTES_PER_WORD;
        Some(format!(
            "{before}Transcript:\n{piece}\nWrite one summary of all this, in at most {words} words."
        ))
    }

    fn accept(&mut self, answer: &Answer) -> Result<(), ModelError> {
        let (text, limit) = (answer.message.content.trim(), self.limit());
        // What lies beyond the limit would not have been kept anyway.
        if answer.finish_reason.is_cut() && text.len() < limit {
            return Err(no_summary("the summary was cut off"));
        } else if text.is_empty() {
            return Err(no_summary("the model wrote no summary"));
        }
        self.read += self.piece().len();
        // The model can never have read a message that is longer than its window, and one huge
        // input that a failed turn left behind would otherwise take hundreds of requests.
        let next = self.bounds.partition_point(|start| *start <= self.read);
        if self.read - self.bounds[next - 1] > 2 * self.window_bytes {
            self.read = self.bounds.get(next).copied().unwrap_or(self.read);
        }
        self.summary = clip(text, limit, "…");
        Ok(())
    }

    /// After an overflow, halves the next question. False if it cannot be smaller.
    fn shrink(&mut self) -> bool {
        // A short last piece must not take the summary of all the others down with it.
        let halved = self.piece().len().max(4 * self.summary.len());
        self.window_bytes = halved.min(self.window_bytes / 2);
        self.summary = clip(&self.summary, self.limit(), "…");
        self.window_bytes > LEAST_PIECE_BYTES
    }

    /// After an error that may not be about length at all, so it takes fewer and larger steps.
    fn shrink_on_guess(&mut self) -> bool {
        self.piece().len() > LEAST_GUESS_BYTES && self.shrink() && self.shrink()
    }

    fn finish(self) -> Result<String, ModelError> {
        let summary = Some(self.summary).filter(|summary| !summary.is_empty());
        summary.ok_or_else(|| no_summary("the hooks left nothing to summarise"))
    }

    /// The window may be a guess that is far too large, so a summary also halves what it replaces.
    fn limit(&self) -> usize {
        summary_bytes(self.window_bytes.min(4 * self.transcript.len()))
    }

    fn piece(&self) -> &str {
        let rest = &self.transcript[self.read..];
        &rest[..rest.floor_char_boundary((self.window_bytes / 2).max(LEAST_PIECE_BYTES))]
    }
}

fn no_summary(why: &str) -> ModelError {
    ModelError::new(ModelErrorKind::Malformed, why)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{AssistantMessage, FinishReason, Usage};

    fn draft(bytes: usize, window_bytes: usize) -> Draft {
        Draft::new(&[Arc::new(Message::user("a".repeat(bytes)))], window_bytes)
    }

    fn wordy() -> Answer {
        let message = AssistantMessage { content: "b".repeat(9000), ..Default::default() };
        Answer::new(message, FinishReason::Stop, Usage::default())
    }

    #[test]
    fn a_summary_is_shorter_than_what_it_replaces() {
        let mut draft = draft(993, 100_000);
        draft.accept(&wordy()).unwrap();
        assert_eq!(draft.finish().unwrap().len(), 500);
    }

    #[test]
    fn an_overflow_on_a_short_last_piece_only_halves_the_summary() {
        let mut draft = draft(4000, 8000);
        draft.accept(&wordy()).unwrap();
        assert_eq!((draft.summary.len(), draft.piece().len()), (1000, 7));
        assert!(draft.shrink());
        assert_eq!(draft.summary.len(), 500);
    }
}
