use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, sleep};

use super::{feed::Feed, history::History, tenure::Tenure};
use crate::{
    json,
    model::Chunk,
    record::{Entry, LogEvent, Outcome},
    store::{Append, Appended, SessionLease, StoreError, Stored},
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
    tenure: Tenure,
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
        tenure: Tenure,
        feed: Arc<Feed>,
        turn_id: Arc<str>,
        history: History,
    ) -> Self {
        feed.begin(tenure.lease, &turn_id, history.last_seq);
        let (uncommitted, chunks) = (Vec::new(), Vec::new());
        Self { tenure, feed, turn_id, history, uncommitted, chunks, cancelled: false }
    }

    pub(crate) fn lease(&self) -> SessionLease {
        self.tenure.lease
    }

    pub(crate) fn tenure(&self) -> Tenure {
        self.tenure.clone()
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
        self.feed.push_chunk(self.tenure.lease, chunk.clone());
        self.chunks.push(chunk);
    }

    /// Wakes the readers. Until then, or the next commit, only one that looks sees a new chunk.
    pub(crate) fn announce_chunks(&self) {
        self.feed.changed.notify_waiters();
    }

    pub(crate) async fn commit(&mut self) -> Result<(), Interrupted> {
        self.append(None, self.patience()).await
    }

    /// For what only this host knows, such as how a write went: it waits out a short outage.
    pub(crate) async fn commit_patiently(&mut self) -> Result<(), Interrupted> {
        self.append(None, self.tenure.host.lease).await
    }

    /// Fails if the session has passed to another host while this one was paused.
    pub(crate) async fn confirm_tenure(&mut self) -> Result<(), Interrupted> {
        self.tenure.holds().await?.then_some(()).ok_or(Interrupted::Fenced)
    }

    /// Commits, and takes the turn out of the inbox in the same transaction.
    pub(crate) async fn commit_outcome(&mut self, outcome: &Outcome) -> Result<(), Interrupted> {
        self.append(Some(json::encode(outcome)), self.patience()).await
    }

    /// Enough to replace a dropped connection, which would otherwise cost the turn a takeover.
    fn patience(&self) -> Duration {
        self.tenure.host.lease / 4
    }

    fn seal_chunks(&mut self) {
        if !self.chunks.is_empty() {
            let chunks = std::mem::take(&mut self.chunks);
            self.record(LogEvent::Chunks { chunks });
        }
    }

    async fn append(
        &mut self,
        outcome: Option<String>,
        patience: Duration,
    ) -> Result<(), Interrupted> {
        self.seal_chunks();
        let entries = std::mem::take(&mut self.uncommitted);
        if entries.is_empty() && outcome.is_none() {
            return Ok(());
        }
        let summary = entries.iter().rfind(|entry| matches!(entry.event, LogEvent::Summary(_)));
        let append = || Append {
            lease: self.tenure.lease,
            turn_id: Arc::clone(&self.turn_id),
            after_seq: self.history.last_seq - entries.len() as u64,
            entries: entries.iter().map(json::encode).collect(),
            summary_seq: summary.map(|entry| entry.seq),
            outcome: outcome.clone(),
        };
        let start = Instant::now();
        match self.store(append, patience).await? {
            Appended::Stored { cancelled } => self.cancelled = cancelled,
            Appended::Fenced => return Err(Interrupted::Fenced),
        }
        self.tenure.extended(start);
        self.feed.push_stored(self.tenure.lease, entries);
        Ok(())
    }

    /// Trying again is safe: if a failed try was stored after all, the next is fenced.
    async fn store(&self, append: impl Fn() -> Append, patience: Duration) -> Stored<Appended> {
        let (Tenure { store, host, .. }, start) = (&self.tenure, Instant::now());
        loop {
            match store.backend.append(host, append()).await {
                Err(StoreError::Unavailable(_)) if start.elapsed() < patience => {
                    sleep(host.lease / 50).await;
                }
                appended => return appended,
            }
        }
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        self.feed.end(self.tenure.lease);
    }
}
