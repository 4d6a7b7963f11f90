//! Which attachments a model is shown. One that cannot be sent becomes a note, so that none can
//! stand in the way of every later request.

use std::sync::Arc;

use super::run::{Exit, Run};
use crate::{
    model::{Attachment, Message, ModelError, ModelErrorKind, ModelRequest, ROUTES, RouteId},
    record::{LogEvent, Omission, OmissionReason, TurnError},
    settings::AttachmentLimits,
    text::clip,
};

/// Local servers answer with a 500 when their model has no eyes, and name the cause in such words.
const MEDIA_WORDS: [&str; 4] = ["image", "vision", "multimodal", "pdf"];
const MAX_QUOTED_BYTES: usize = 400;

/// Attachments of the history, oldest first, each with the position of its message.
type Placed = Vec<(usize, Attachment)>;

impl Run<'_> {
    /// Leaves out what is known not to fit `route`, before the history is projected for it.
    pub(super) fn omit_unfit(&mut self, route: &RouteId, window_tokens: Option<u64>) {
        let conversation = &self.journal.history.conversation;
        if conversation.attachment_bytes == 0 {
            return;
        }
        let mut shown = conversation.attachments(route);
        if self.pipeline.ctx.snapshot().get(&ROUTES, route).is_some_and(|it| it.is_text_only) {
            return self.omit(route, OmissionReason::TextOnly, shown, None);
        }
        let surplus = surplus(&shown, self.first_unseen(), self.settings.attachment_limits());
        let mut kept = shown.split_off(surplus);

        // A summary spares only the input. It would take a larger result before the model had seen
        // it, and the model would ask for that again and again.
        let mut room = window_tokens.map_or(u64::MAX, |tokens| tokens / 2);
        kept.retain(|(at, _)| *at >= self.first_unseen() && !conversation.input.contains(at));
        for (at, attachment) in kept.into_iter().rev() {
            match room.checked_sub(attachment.tokens() as u64) {
                Some(rest) => room = rest,
                None => shown.push((at, attachment)),
            }
        }
        self.omit(route, OmissionReason::NoRoom, shown, None);
    }

    /// What to try without, after a failure that nobody wants retried as it is. New attachments are
    /// suspected before those that were answered, and PDFs before images, which more models take.
    pub(super) fn suspects(&self, route: &RouteId, error: &ModelError) -> Placed {
        let history = &self.journal.history;
        let may_be_their_fault = match error.kind() {
            ModelErrorKind::BadRequest | ModelErrorKind::ContextOverflow => true,
            ModelErrorKind::Unavailable => {
                let message = error.to_string().to_lowercase();
                let mut words = message.split(|c: char| !c.is_alphanumeric());
                history.is_failing
                    || words.any(|word| MEDIA_WORDS.contains(&word.trim_end_matches('s')))
            }
            _ => false,
        };
        let mut shown = history.conversation.attachments(route);
        let rank = |(at, it): &(usize, Attachment)| (*at < self.first_unseen(), it.is_image());
        let likeliest = shown.iter().map(rank).min().filter(|_| may_be_their_fault);
        shown.retain(|placed| Some(rank(placed)) == likeliest);
        shown
    }

    pub(super) fn omit(
        &mut self,
        route: &RouteId,
        reason: OmissionReason,
        placed: Placed,
        error: Option<&ModelError>,
    ) {
        if placed.is_empty() {
            return;
        }
        let (positions, attachments) = placed.into_iter().unzip();
        let mut omission = Omission::new(route, reason, attachments);
        if let Some(error) = error {
            omission.message +=
                &format!(" It said: {}", clip(&error.to_string(), MAX_QUOTED_BYTES, "…"));
        }
        self.journal
            .record(LogEvent::AttachmentsOmitted { omission: Box::new(omission), positions });
    }

    /// Gives each reference in the request its bytes, and stores those that a hook has added.
    pub(super) async fn load_attachments(
        &mut self,
        route: &RouteId,
        request: &mut ModelRequest,
    ) -> Result<(), Exit> {
        if request.messages.iter().all(|message| message.attachments().is_empty()) {
            return Ok(());
        }
        let loading = self.cancel.run_until_cancelled(self.fill(&mut request.messages));
        let missing = Box::pin(loading).await.ok_or(TurnError::Cancelled)??;
        let mut placed = self.journal.history.conversation.attachments(route);
        placed.retain(|(_, attachment)| missing.contains(attachment));
        self.omit(route, OmissionReason::Missing, placed, None);
        Ok(())
    }

    /// Gives those that have no bytes, and for which it has left notes.
    async fn fill(&self, messages: &mut [Arc<Message>]) -> Result<Vec<Attachment>, Exit> {
        let (store, session) = (&self.executor.store, self.journal.lease().session);
        let mut missing = Vec::new();
        for message in messages {
            let first = missing.len();
            for attachment in message.attachments_mut() {
                if attachment.has_data() {
                    store
                        .keep((self.info.actor.tenant(), session), &mut [attachment.clone()])
                        .await?;
                } else if !store.fill(session, attachment).await? {
                    missing.push(attachment.clone());
                }
            }
            for gone in &missing[first..] {
                let note = OmissionReason::Missing.note(gone);
                Arc::make_mut(message).replace_attachment(gone.hash(), &note);
            }
        }
        Ok(missing)
    }

    /// The position of the first message that no answered request has had.
    fn first_unseen(&self) -> usize {
        self.journal.history.gauge.map_or(0, |answered| answered.messages)
    }
}

/// How many of the oldest must go. Half of the room is freed at once, since each change to an old
/// message costs the provider's cache of all that follows it.
fn surplus(shown: &[(usize, Attachment)], first_unseen: usize, limits: AttachmentLimits) -> usize {
    let fits = |from: usize, share: usize| {
        let kept = &shown[from..];
        kept.len() <= limits.count / share
            && Attachment::total_size(kept.iter().map(|(_, it)| it)) <= limits.total_bytes / share
    };
    let is_enough = |from: &usize| {
        fits(*from, 2) || ((*from == 0 || shown[*from].0 >= first_unseen) && fits(*from, 1))
    };
    (0..shown.len()).find(is_enough).unwrap_or(shown.len())
}
