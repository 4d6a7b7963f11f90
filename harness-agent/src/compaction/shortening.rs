//! A strategy's plan held against a history, and the history that comes of it.

use std::{fmt::Write, ops::Range, sync::Arc};

use super::{Outlook, Plan, Replacement, bytes, size::summary_bytes};
use crate::{
    model::Message,
    record::{PendingApproval, SummaryCause},
};

const ASK: &str = "[The conversation so far is too long to show. Summarise it.]";
const GO_ON: &str = "[Go on.]";
const INPUT_REPEATED: &str =
    "[What I am answering follows again. The steps that I have taken for it are summarised above.]";

/// A history, and where the turn's input is in it.
#[derive(Clone)]
pub(super) struct Messages {
    pub(super) all: Vec<Arc<Message>>,
    pub(super) input: Range<usize>,
}

/// To replace the messages before `cut`.
pub(crate) struct Shortening {
    pub(super) cause: SummaryCause,
    /// Whether it enters the log only once a request with it has been answered.
    pub(crate) is_on_trial: bool,
    pub(super) before: Messages,
    pub(crate) window_bytes: usize,
    cut: usize,
}

impl Shortening {
    /// `None` if the plan would remove nothing.
    pub(super) fn of(
        plan: Plan,
        outlook: &Outlook<'_>,
        cause: SummaryCause,
    ) -> Option<(Self, Replacement)> {
        let Outlook { messages, input, window_bytes, request_bytes, .. } = outlook;
        // Before the input it cuts only between turns, and after it only between steps.
        let is_boundary = |at: &usize| match *messages[*at] {
            _ if input.contains(at) => *at == input.start,
            Message::User { .. } => true,
            Message::Assistant(_) => *at >= input.end,
            Message::Tool { .. } => false,
        };
        let shortening = Self {
            cause,
            is_on_trial: false,
            before: Messages { all: messages.to_vec(), input: input.clone() },
            window_bytes: window_bytes.unwrap_or(*request_bytes),
            cut: (plan.count..messages.len()).find(is_boundary).unwrap_or(messages.len()),
        };
        (plan.count > 0 && shortening.gain_bytes() > 0).then_some((shortening, plan.replacement))
    }

    pub(crate) fn replaced(&self) -> &[Arc<Message>] {
        &self.before.all[..self.cut]
    }

    pub(super) fn gain_bytes(&self) -> usize {
        bytes(self.replaced()) - bytes(self.repeated())
    }

    /// The input, if it is among what is replaced.
    fn repeated(&self) -> &[Arc<Message>] {
        self.replaced().get(self.before.input.clone()).unwrap_or_default()
    }

    /// The summary stands as the model's own words. As the user's or the system's, whatever a tool
    /// had slipped into it would gain their authority.
    pub(super) fn after(&self, mut summary: String, waiting: &[PendingApproval]) -> Messages {
        list_pending(&mut summary, waiting, summary_bytes(self.window_bytes));
        if !self.repeated().is_empty() {
            write!(summary, "\n{INPUT_REPEATED}").ok();
        }
        let mut kept = self.repeated().iter().chain(&self.before.all[self.cut..]).peekable();
        let mut all = vec![Arc::new(Message::user(ASK)), Arc::new(Message::assistant(summary))];
        // Strict providers refuse two of the model's messages in a row.
        if kept.peek().is_none_or(|next| !matches!(***next, Message::User { .. })) {
            all.push(Arc::new(Message::user(GO_ON)));
        }
        let start = all.len() + self.before.input.start.saturating_sub(self.cut);
        all.extend(kept.cloned());
        Messages { all, input: start..start + self.before.input.len() }
    }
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
