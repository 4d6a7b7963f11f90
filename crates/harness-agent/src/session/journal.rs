use std::sync::Arc;

use super::{feed::Feed, history::History};
use crate::{
    json,
    model::Chunk,
    record::{Entry, LogEvent, Outcome},
    store::{Append, Appended, Host, SessionLease, SessionNo, Store, StoreError},
};

/// Why a turn must stop at once, with nothing more logged or started.
#[derive(Debug)]
pub(crate) enum Interrupted {
    /// Another host has the session now, or it has been deleted.
    Fenced,
    Store(StoreError),
}

impl From<StoreError> for Interrupted {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}

/// Writes one turn to the log. Events are recorded freely and become durable, and visible to
/// readers, at a [`commit`](Self::commit). Chunks alone are visible at once.
pub(crate) struct Journal {
    store: Store,
    host: Host,
    lease: SessionLease,
    feed: Arc<Feed>,
    turn_id: Arc<str>,
    /// Includes what is recorded and not committed, so it is worthless after a failed commit.
    pub(crate) history: History,
    uncommitted: Vec<Entry>,
    chunks: Vec<Chunk>,
    /// Whether the store knew of a request to cancel, at the last commit.
    pub(crate) cancelled: bool,
}

impl Journal {
    pub(crate) fn open(
        store: Store,
        host: Host,
        lease: SessionLease,
        feed: Arc<Feed>,
        turn_id: Arc<str>,
        history: History,
    ) -> Self {
        feed.begin(lease, &turn_id, history.last_seq);
        let (uncommitted, chunks) = (Vec::new(), Vec::new());
        Self { store, host, lease, feed, turn_id, history, uncommitted, chunks, cancelled: false }
    }

    pub(crate) fn session(&self) -> SessionNo {
        self.lease.session
    }

    pub(crate) fn record(&mut self, event: LogEvent) {
        self.seal_chunks();
        // A turn that was left open is closed under its own id.
        let turn_id = self.history.open_turn.as_ref().unwrap_or(&self.turn_id);
        let entry = Entry::new(self.history.last_seq + 1, Arc::clone(turn_id), event);
        self.history.apply(&entry);
        self.uncommitted.push(entry);
    }

    /// Everything before the chunk must be committed: readers number it from the stored log.
    pub(crate) fn record_chunk(&mut self, chunk: Chunk) {
        debug_assert!(self.uncommitted.is_empty());
        self.feed.push_chunk(self.lease, chunk.clone());
        self.chunks.push(chunk);
    }

    pub(crate) async fn commit(&mut self) -> Result<(), Interrupted> {
        self.append(None).await
    }

    /// Commits, and takes the turn out of the inbox in the same transaction.
    pub(crate) async fn commit_outcome(&mut self, outcome: &Outcome) -> Result<(), Interrupted> {
        self.append(Some(json::encode(outcome))).await
    }

    fn seal_chunks(&mut self) {
        if !self.chunks.is_empty() {
            let chunks = std::mem::take(&mut self.chunks);
            self.record(LogEvent::Chunks { chunks });
        }
    }

    async fn append(&mut self, outcome: Option<String>) -> Result<(), Interrupted> {
        self.seal_chunks();
        let entries = std::mem::take(&mut self.uncommitted);
        if entries.is_empty() && outcome.is_none() {
            return Ok(());
        }
        let append = Append {
            lease: self.lease,
            turn_id: Arc::clone(&self.turn_id),
            after_seq: self.history.last_seq - entries.len() as u64,
            entries: entries.iter().map(json::encode).collect(),
            outcome,
        };
        match self.store.backend.append(&self.host, append).await? {
            Appended::Stored { cancelled } => self.cancelled = cancelled,
            Appended::Fenced => return Err(Interrupted::Fenced),
        }
        self.feed.push_stored(self.lease, entries);
        Ok(())
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        self.feed.end(self.lease);
    }
}
