//! The notes that stand in for attachments in one model's view of a conversation.

use std::{collections::BTreeMap, sync::Arc};

use crate::{
    model::{Attachment, Message, RouteId},
    record::{Omission, OmissionReason},
};

/// By the position of their message.
#[derive(Default)]
pub(super) struct Omitted(BTreeMap<usize, Vec<Note>>);

struct Note {
    route: RouteId,
    hash: String,
    text: String,
    /// That a refusal was about the attachment is a guess, until a request without it is answered.
    is_on_trial: bool,
}

impl Omitted {
    pub(super) fn add(&mut self, omission: &Omission, positions: &[usize]) {
        for (attachment, at) in omission.attachments.iter().zip(positions) {
            self.0.entry(*at).or_default().push(Note {
                route: omission.route.clone(),
                hash: attachment.hash().to_owned(),
                text: omission.reason.note(attachment),
                is_on_trial: omission.reason == OmissionReason::Refused,
            });
        }
    }

    pub(super) fn confirm(&mut self, answered: Option<&RouteId>) {
        let notes = self.0.values_mut().flatten().filter(|note| Some(&note.route) == answered);
        notes.for_each(|note| note.is_on_trial = false);
    }

    /// Forgets wrong guesses, and the notes of messages beyond the first `length`.
    pub(super) fn end_turn(&mut self, length: usize) {
        self.0.split_off(&length);
        self.0.values_mut().for_each(|notes| notes.retain(|note| !note.is_on_trial));
    }

    pub(super) fn hides(&self, route: &RouteId, at: usize, attachment: &Attachment) -> bool {
        let mut notes = self.0.get(&at).into_iter().flatten();
        notes.any(|note| note.route == *route && note.hash == attachment.hash())
    }

    pub(super) fn apply(&self, route: &RouteId, messages: &mut [Arc<Message>]) {
        for (at, notes) in self.0.range(..messages.len()) {
            for note in notes.iter().filter(|note| note.route == *route) {
                Arc::make_mut(&mut messages[*at]).replace_attachment(&note.hash, &note.text);
            }
        }
    }
}
