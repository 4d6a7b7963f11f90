//! Where to cut a history, and how to put it together again.

use std::{fmt::Write, ops::Range, sync::Arc};

use super::{
    Compaction,
    size::{bytes, message_bytes, summary_bytes, window_bytes},
};
use crate::{
    model::Message,
    record::{PendingApproval, SummaryCause},
    session::Gauge,
};

/// A summary's own framing takes most of this.
const LEAST_GAIN_BYTES: usize = 200;
const ASK: &str = "[The conversation so far is too long to show. Summarise it.]";
const GO_ON: &str = "[Go on.]";
const INPUT_REPEATED: &str =
    "[What I am answering follows again. The steps that I have taken for it are summarised above.]";

/// A request that is about to be sent, or has just been refused.
pub(crate) struct Outlook<'a> {
    /// The history, before any hook.
    pub(crate) messages: &'a [Arc<Message>],
    /// What the user said in this turn, which is always kept word for word.
    pub(crate) input: Range<usize>,
    /// With the prompt, the tools and what hooks changed.
    pub(crate) request_bytes: usize,
    pub(crate) window_tokens: Option<u64>,
    pub(crate) gauge: Option<Gauge>,
}

/// To replace the messages before `cut` with a summary.
pub(crate) struct Plan {
    pub(crate) cause: SummaryCause,
    pub(crate) instructions: Arc<str>,
    pub(crate) window_bytes: usize,
    /// How much the summary replaces.
    pub(crate) gain_bytes: usize,
    messages: Vec<Arc<Message>>,
    input: Range<usize>,
    cut: usize,
}

impl Compaction {
    /// `None` if there is room, or if no summary would make enough.
    pub(crate) fn plan(&self, outlook: &Outlook<'_>, cause: SummaryCause) -> Option<Plan> {
        let Outlook { messages, ref input, request_bytes, window_tokens, gauge } = *outlook;
        let fixed = request_bytes.saturating_sub(bytes(messages));
        let input_bytes = bytes(messages.get(input.clone())?);
        let measured =
            gauge.and_then(|it| Some((fixed + bytes(messages.get(..it.messages)?), it.tokens)));
        let stated = window_tokens.map(|tokens| window_bytes(tokens, measured));
        // With a margin, as a wrong guess here would refuse an input that could have fitted.
        if stated.is_some_and(|window| fixed + input_bytes > window.saturating_add(window / 2)) {
            return None;
        }

        let share = |window: usize| window / 100 * usize::from(self.threshold_percent);
        let (window, least_gain) = match cause {
            SummaryCause::Window => {
                let window =
                    stated.filter(|it| request_bytes > share(*it) && fixed + input_bytes < *it)?;
                (window, 2 * summary_bytes(window))
            }
            // Beside an input many times its size, the history is hardly what does not fit.
            _ => (
                stated.unwrap_or(usize::MAX).min(request_bytes / 4 * 3),
                LEAST_GAIN_BYTES.max(input_bytes / 16),
            ),
        };
        let spare = share(window).saturating_sub(fixed + input_bytes + summary_bytes(window));
        let (kept, newest) = match cause {
            SummaryCause::Window => (spare / 3, spare),
            // All that is known to fit is what the provider has answered.
            SummaryCause::Overflow => (measured.map_or(0, |(it, _)| it / 4).min(spare / 3), spare),
            SummaryCause::Repeated | SummaryCause::Undone => (0, 0),
        };
        let cut = cut(messages, input, kept, newest);
        let gain = bytes(&messages[..cut]) - if cut > input.start { input_bytes } else { 0 };
        (gain > least_gain).then(|| Plan {
            cause,
            instructions: Arc::clone(&self.instructions),
            window_bytes: window,
            gain_bytes: gain,
            messages: messages.to_vec(),
            input: input.clone(),
            cut,
        })
    }
}

/// The earliest place after which there are at most `kept` bytes besides the input. The newest
/// step, whose results the model has yet to see, may have up to `newest`.
///
/// Before the input it cuts only between turns, and after it only between steps.
fn cut(messages: &[Arc<Message>], input: &Range<usize>, kept: usize, newest: usize) -> usize {
    let (mut cut, mut tail) = (messages.len(), 0);
    for (at, message) in messages.iter().enumerate().rev() {
        if input.contains(&at) {
            cut = input.start;
            continue;
        }
        tail += message_bytes(message);
        if tail > if cut == messages.len() { newest } else { kept } {
            break;
        }
        let is_boundary = match **message {
            Message::User { .. } => true,
            Message::Assistant(_) => at >= input.end,
            Message::Tool { .. } => false,
        };
        if is_boundary {
            cut = at;
        }
    }
    cut
}

/// The newest come first, and those beyond `room` are only counted. A list of any length would
/// fill the context for as long as they wait.
fn list_pending(summary: &mut String, waiting: &[PendingApproval], room: usize) {
    let end = summary.len() + room;
    for (older, PendingApproval { approval_id, capability_id, input, .. }) in
        waiting.iter().enumerate().rev()
    {
        write!(summary, "\n[Approval {approval_id} is pending: {capability_id} {input}]").ok();
        if older > 0 && summary.len() >= end {
            write!(summary, "\n[Older approvals that are pending: {older}]").ok();
            return;
        }
    }
}

impl Plan {
    pub(crate) fn to_summarise(&self) -> &[Arc<Message>] {
        &self.messages[..self.cut]
    }

    /// The history as it is, and where the input is in it.
    pub(crate) fn before(&self) -> (Vec<Arc<Message>>, Range<usize>) {
        (self.messages.clone(), self.input.clone())
    }

    /// The new history, and where the input is in it.
    ///
    /// The summary stands as the model's own words. As the user's or the system's, whatever a tool
    /// had slipped into it would gain their authority.
    pub(crate) fn assemble(
        &self,
        mut summary: String,
        waiting: &[PendingApproval],
    ) -> (Vec<Arc<Message>>, Range<usize>) {
        list_pending(&mut summary, waiting, summary_bytes(self.window_bytes));
        let (repeated, input_start) = match self.input.start.checked_sub(self.cut) {
            Some(start) => (&[][..], start),
            None if self.input.is_empty() => (&[][..], 0),
            None => {
                write!(summary, "\n{INPUT_REPEATED}").ok();
                (&self.messages[self.input.clone()], 0)
            }
        };
        let mut kept = repeated.iter().chain(&self.messages[self.cut..]).peekable();
        let mut messages =
            vec![Arc::new(Message::user(ASK)), Arc::new(Message::assistant(summary))];
        // Strict providers refuse two of the model's messages in a row.
        if kept.peek().is_none_or(|next| !matches!(***next, Message::User { .. })) {
            messages.push(Arc::new(Message::user(GO_ON)));
        }
        let input_start = messages.len() + input_start;
        messages.extend(kept.cloned());
        (messages, input_start..input_start + self.input.len())
    }
}
