//! The messages that a model is sent, kept in an order that every provider accepts: each call has
//! its result straight after it, and the roles alternate.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    ops::Range,
    sync::Arc,
};

use serde::Serialize;
use serde_json::Value;

use super::{excerpt::excerpt, omitted::Omitted};
use crate::{
    json,
    model::{AssistantMessage, Attachment, Message, RouteId, ToolCall},
    record::{ApprovalStatus, Envelope, Resolution, ResultLimit, Review, Settlement, Start, Wait},
};

const NO_ANSWER: &str = "[This turn ended without an answer.]";
const EMPTY: &str = "[This answer was empty.]";
const INTERRUPTED: &str = "[A new message has arrived.]";
const STOPPED: &str = "\n[This answer was cut off here.]";
const AFTER_QUOTE: &str = "[The outcome that you noted above has just arrived. Go on.]";

#[derive(Default)]
pub(crate) struct Conversation {
    messages: Vec<Arc<Message>>,
    /// The long results as they were last cut, by position, since every step sends them again.
    excerpts: HashMap<usize, (ResultLimit, Arc<Message>)>,
    /// The last answer's calls from the first that has no result, in the model's order.
    calls: VecDeque<OpenCall>,
    /// What must wait until those have their results.
    quotes: Vec<String>,
    quoted_attachments: Vec<Attachment>,
    held_input: Vec<Arc<Message>>,
    /// Where in the messages is what the user said in this turn. It is empty if that is nothing.
    pub(crate) input: Range<usize>,
    pub(crate) call_ids: HashSet<String>,
    /// Roughly, the memory that this takes.
    pub(crate) bytes: usize,
    /// The size of all that its references stand for.
    pub(crate) attachment_bytes: usize,
    pub(super) omitted: Omitted,
}

#[derive(Clone)]
pub(crate) struct OpenCall {
    pub(crate) call: ToolCall,
    pub(crate) start: Option<Start>,
    /// The entry that has announced it, if one has.
    pub(crate) announced_at: Option<u64>,
    /// What it waits for, and what it reads as meanwhile.
    pub(crate) waits: Option<(Wait, Envelope)>,
    /// What an inline approver has put in place of the model's input.
    pub(crate) corrected_input: Option<Value>,
    pub(crate) result: Option<Arc<Message>>,
}

impl Conversation {
    pub(super) fn from_summary(messages: &[Arc<Message>], input: Range<usize>) -> Self {
        let mut conversation = Self { input, ..Self::default() };
        messages.iter().for_each(|message| conversation.push(Arc::clone(message)));
        conversation
    }

    pub(super) fn len(&self) -> usize {
        self.messages.len()
    }

    /// The messages as `route` is shown them, with each tool result cut to `limit`.
    pub(crate) fn messages(&mut self, route: &RouteId, limit: ResultLimit) -> Vec<Arc<Message>> {
        self.excerpts.retain(|_, (cut_to, _)| *cut_to == limit);
        let for_model = |(at, message): (usize, &Arc<Message>)| match &**message {
            Message::Tool { call_id, content, attachments } if content.len() > limit.bytes => {
                let cut = || {
                    let cut = Message::tool(call_id, excerpt(content, limit));
                    (limit, Arc::new(cut.with_attachments(attachments.clone())))
                };
                Arc::clone(&self.excerpts.entry(at).or_insert_with(cut).1)
            }
            _ => Arc::clone(message),
        };
        let mut messages = Vec::from_iter(self.messages.iter().enumerate().map(for_model));
        self.omitted.apply(route, &mut messages);
        messages
    }

    /// Those that `route` is shown, oldest first, each with the position of its message.
    pub(crate) fn attachments(&self, route: &RouteId) -> Vec<(usize, Attachment)> {
        let all = self.messages.iter().enumerate();
        let all =
            all.flat_map(|(at, message)| message.attachments().iter().map(move |it| (at, it)));
        let shown = all.filter(|(at, it)| !self.omitted.hides(route, *at, it));
        shown.map(|(at, it)| (at, it.clone())).collect()
    }

    pub(crate) fn input_messages(&self) -> Vec<Arc<Message>> {
        self.messages.get(self.input.clone()).unwrap_or_default().to_vec()
    }

    /// The calls that have no result, in the model's order.
    pub(crate) fn open_calls(&self) -> impl Iterator<Item = &OpenCall> {
        self.calls.iter().filter(|open| open.result.is_none())
    }

    pub(crate) fn waits(&self) -> impl Iterator<Item = &Wait> {
        self.open_calls().filter_map(|open| Some(&open.waits.as_ref()?.0))
    }

    pub(super) fn open_call(&mut self, call_id: &str) -> Option<&mut OpenCall> {
        self.calls.iter_mut().find(|open| open.result.is_none() && open.call.id == call_id)
    }

    pub(super) fn begin_turn(&mut self) {
        self.input = self.len()..self.len();
    }

    pub(super) fn add_input(&mut self, messages: &[Arc<Message>]) {
        self.held_input = messages.to_vec();
        self.flush(true);
    }

    pub(super) fn add_steer(&mut self, messages: &[Arc<Message>]) {
        self.end_with_assistant(INTERRUPTED);
        messages.iter().for_each(|message| self.push(Arc::clone(message)));
    }

    pub(super) fn add_answer(&mut self, message: &AssistantMessage) {
        let open = |call: &ToolCall| OpenCall {
            call: call.clone(),
            start: None,
            announced_at: None,
            waits: None,
            corrected_input: None,
            result: None,
        };
        self.calls = message.calls.iter().map(open).collect();
        // Strict providers refuse an assistant message with neither text nor calls.
        if !message.content.is_empty() || !message.calls.is_empty() {
            self.push(Arc::new(Message::Assistant(message.clone())));
        }
    }

    pub(super) fn add_stopped_answer(&mut self, content: &str) {
        self.push(Arc::new(Message::assistant([content, STOPPED].concat())));
    }

    pub(super) fn add_faults(&mut self, faults: &[String]) {
        self.end_with_assistant(EMPTY);
        let faults = faults.join("\n- ");
        let note = format!(
            "[Your answer does not fit its schema:\n- {faults}\nGive all of it again, corrected.]"
        );
        self.push(Arc::new(Message::user(note)));
    }

    pub(super) fn add_result(
        &mut self,
        call_id: &str,
        result: &Envelope,
        review: Option<&Review>,
        is_in_turn: bool,
    ) {
        if let Some(open) = self.open_call(call_id) {
            let text = result_text(result, review, open.corrected_input.as_ref());
            let message =
                Message::tool(call_id, text).with_attachments(result.attachments().to_vec());
            open.result = Some(Arc::new(message));
        }
        while let Some(OpenCall { result: Some(result), .. }) =
            self.calls.pop_front_if(|it| it.result.is_some())
        {
            self.push(result);
        }
        self.flush(is_in_turn);
    }

    /// An outcome whose call has its result already stands as the model's own words. As the user's
    /// or the system's, whatever a tool had slipped into it would gain their authority.
    pub(super) fn add_quote(&mut self, settlement: &Settlement, bytes: usize, is_in_turn: bool) {
        let Settlement { id, capability_id, outcome, review, .. } = settlement;
        self.quoted_attachments.extend_from_slice(outcome.attachments());
        let outcome =
            excerpt(&result_text(outcome, review.as_ref(), None), ResultLimit::new(bytes));
        self.quotes.push(format!("[My earlier call of {capability_id}, which waited as {id}, has this outcome: {outcome}]"));
        self.flush(is_in_turn);
    }

    /// Or the model would go on promising an outcome that only the original will hear of.
    pub(super) fn add_fork_note(&mut self, id: &str) {
        self.quotes.push(format!(
            "[This conversation is a copy. My call that waits as {id} stays with the original, so \
             its outcome will not come here.]"
        ));
        self.flush(false);
    }

    /// How format 1 told of an approval's outcome. Its requests must be rebuilt as they were sent.
    pub(super) fn add_invented_call(
        &mut self,
        call_id: &str,
        resolution: &Resolution,
        is_in_turn: bool,
    ) {
        let mut said = self.take_last_text();
        // A step like any other, so that an outcome which is too long can be summarised.
        self.begin_turn();
        let arguments = serde_json::json!({ "approvalId": resolution.approval_id });
        said.calls.push(ToolCall::new(call_id, "approval_result", arguments.to_string()));
        self.push(Arc::new(Message::Assistant(said)));
        let resolution =
            Resolution { outcome: for_model(&resolution.outcome), ..resolution.clone() };
        self.push(Arc::new(Message::tool(call_id, json::encode(&resolution))));
        if !is_in_turn {
            self.end_with_assistant("[The user has not been told of this yet.]");
        }
    }

    /// Kept, an input that the provider refuses would fail every later turn too.
    pub(super) fn drop_input(&mut self) {
        self.messages.truncate(self.input.start);
        self.bytes = self.messages.iter().map(|message| message.weight()).sum();
        self.attachment_bytes =
            Attachment::total_size(self.messages.iter().flat_map(|it| it.attachments()));
        self.excerpts.clear();
    }

    pub(super) fn end_turn(&mut self) {
        self.omitted.end_turn(self.len());
        if self.calls.is_empty() {
            self.end_with_assistant(NO_ANSWER);
        }
    }

    /// Adds what was held back, if every call now has its result.
    fn flush(&mut self, is_in_turn: bool) {
        if !self.calls.is_empty() {
            return;
        }
        let has_quotes = !self.quotes.is_empty();
        for quote in std::mem::take(&mut self.quotes) {
            let mut said = self.take_last_text();
            said.content += if said.content.is_empty() { "" } else { "\n\n" };
            said.content += &quote;
            self.push(Arc::new(Message::Assistant(said)));
        }
        // No request may end with the model's own message, and that cannot carry attachments.
        let attachments = std::mem::take(&mut self.quoted_attachments);
        if !attachments.is_empty() || (has_quotes && is_in_turn && self.held_input.is_empty()) {
            self.push(Arc::new(Message::user(AFTER_QUOTE).with_attachments(attachments)));
        }
        if !self.held_input.is_empty() {
            self.end_with_assistant(INTERRUPTED);
            self.input = self.len()..self.len() + self.held_input.len();
            std::mem::take(&mut self.held_input).into_iter().for_each(|message| self.push(message));
        }
    }

    /// Strict providers refuse two of the model's messages in a row, so more joins the last one.
    fn take_last_text(&mut self) -> AssistantMessage {
        let is_text = |last: &mut Arc<Message>| matches!(&**last, Message::Assistant(it) if it.calls.is_empty());
        match self.messages.pop_if(is_text).map(Arc::unwrap_or_clone) {
            Some(Message::Assistant(last)) => last,
            _ => AssistantMessage::default(),
        }
    }

    /// Strict providers refuse a user's message straight after another, or after a result.
    fn end_with_assistant(&mut self, note: &str) {
        if self.messages.last().is_some_and(|last| !matches!(**last, Message::Assistant(_))) {
            self.push(Arc::new(Message::assistant(note)));
        }
    }

    fn push(&mut self, message: Arc<Message>) {
        self.bytes += message.weight();
        self.attachment_bytes += Attachment::total_size(message.attachments());
        if let Message::Assistant(assistant) = &*message {
            self.call_ids.extend(assistant.calls.iter().map(|call| call.id.clone()));
        }
        self.messages.push(message);
    }
}

/// A model reads of a doubt in the message, and needs no flag. It gets attachments beside the text.
fn for_model(result: &Envelope) -> Envelope {
    let mut result = result.clone();
    result.take_attachments();
    if let Envelope::Error { error } = &mut result {
        error.in_doubt = false;
    }
    result
}

/// The text of a tool message: the envelope, and what an approver has added to the call.
fn result_text(
    result: &Envelope,
    review: Option<&Review>,
    corrected_inline: Option<&Value>,
) -> String {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Text<'a> {
        #[serde(flatten)]
        result: &'a Envelope,
        #[serde(skip_serializing_if = "Option::is_none")]
        approver_said: Option<&'a str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        input_as_corrected_by_approver: Option<&'a Value>,
    }

    let plain =
        (result.is_in_doubt() || !result.attachments().is_empty()).then(|| for_model(result));
    let result = plain.as_ref().unwrap_or(result);
    // A rejection has the comment in its message.
    let review = review.filter(|it| it.status != ApprovalStatus::Rejected);
    let corrected = review.and_then(|it| it.corrected_input.as_ref());
    json::encode(&Text {
        result,
        approver_said: review.and_then(|it| it.comment.as_deref()),
        input_as_corrected_by_approver: corrected.or(corrected_inline),
    })
}
