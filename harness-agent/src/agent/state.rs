//! A plugin's state in a session, from outside its turns.

use std::pin::pin;

use futures::TryStreamExt;

use super::Session;
use crate::{
    error::Error,
    record::Item,
    session::{History, SessionState, entry_of},
};

/// # A plugin's state
///
/// Within a turn, hooks and handlers use its [`TurnLog`](crate::TurnLog) instead.
impl Session {
    /// The state `S` after all entries that are stored.
    pub async fn state<S: SessionState>(&self) -> Result<S, Error> {
        let end = self.log().end().await?;
        let mut history = History::skipping(end.summary_seq.saturating_sub(1));
        let mut entries = pin!(self.log().entries(history.last_seq));
        while history.last_seq < end.last_seq {
            history.apply(&entries.try_next().await?.ok_or(Error::Deleted)?);
        }
        history.states.get(end.notes.iter().filter_map(Item::note))
    }

    /// Stores an entry of the state `S`. A turn that is running sees it from its next step, and
    /// until then 256 may wait.
    pub async fn append<S: SessionState>(&self, entry: &S::Entry) -> Result<(), Error> {
        let entry = entry_of::<S>(entry)?;
        // The inbox would make a deleted session anew.
        self.log().end().await?;
        self.engine.note(&self.actor, self.id(), entry).await
    }
}
