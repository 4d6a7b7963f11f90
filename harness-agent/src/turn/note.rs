//! Adding an entry to a session's log from outside its turns.

use std::sync::Arc;

use harness_core::Actor;

use super::engine::Engine;
use crate::{
    error::Error,
    model::RouteId,
    record::{Input, Item, LogEvent, Options, Queued},
    store::{NewTurn, Submitted},
};

/// They are counted apart from turns, so that a plugin's entries cannot crowd out a message.
const MAX_QUEUED_NOTES: usize = 256;

impl Engine {
    /// Only the holder of a session's lease writes its log, so the entry goes through the inbox.
    pub(crate) async fn note(
        self: &Arc<Self>,
        actor: &Actor,
        session_id: &str,
        event: LogEvent,
    ) -> Result<(), Error> {
        self.check_open()?;
        let note = NewTurn::notice(&Queued {
            accepted_by: Arc::clone(&self.host.id),
            actor: actor.clone(),
            session_id: session_id.to_owned(),
            // A note asks no model.
            route: RouteId::new("", ""),
            input: Input { item: Item::Note(Box::new(event)), options: Options::default() },
        });
        let limit = MAX_QUEUED_NOTES;
        match self.store.backend.submit(&self.host, note, limit).await? {
            Submitted::QueueFull => return Err(Error::QueueFull { limit }),
            submitted => submitted.into_lease().into_iter().for_each(|lease| self.work_on(lease)),
        }
        Ok(())
    }
}
