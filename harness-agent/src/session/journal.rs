use std::{mem::take, sync::Arc, time::Duration};

use tokio::time::{Instant, sleep};

use super::{
    chunks::{Chunks, pieces},
    event::EventId,
    feed::Feed,
    history::History,
    log::Log,
    turn_log::TurnLog,
};
use crate::{
    audit::Records,
    json,
    model::Chunk,
    record::{Entry, LogEvent, Outcome},
    store::{
        Append, Appended, CounterUpdate, Draft, Drafts, Flags, Host, LeaseGuard, Leased, Line,
        Owner, SessionLease, Store, StoreError, Stored,
    },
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
    guard: LeaseGuard,
    feed: Arc<Feed>,
    turn_id: Arc<str>,
    /// With whose other sessions this one may share text. Without it, nothing is shared.
    pub(crate) owner: Option<Owner>,
    /// Includes what is recorded and not committed, so it is worthless after a failed commit.
    pub(crate) history: History,
    turn_log: TurnLog,
    uncommitted: Vec<Entry>,
    /// What has been streamed since the last entry,
    chunks: Chunks,
    /// and how many of those the store has in drafts.
    drafted: usize,
    /// The audit records of the calls that `uncommitted` tells of.
    audit: Vec<Records>,
    /// The inbox's rows that the next commit ends, each with its outcome.
    outcomes: Vec<(String, String)>,
    counters: Vec<CounterUpdate>,
    /// As the store had them at the last commit.
    pub(crate) flags: Flags,
    /// The turn's own outcome, once it is stored.
    outcome: Option<String>,
    /// Whether storing that has left the inbox empty, and so has freed the lease.
    pub(crate) has_freed_lease: bool,
}

impl Journal {
    pub(crate) fn open(
        (store, host, lease): (Store, Host, SessionLease),
        feed: Arc<Feed>,
        turn_id: Arc<str>,
        history: History,
    ) -> Self {
        feed.begin(lease, &turn_id, history.last_seq);
        let guard = LeaseGuard::new(store.clone(), host.clone(), Leased::Session(lease));
        let (uncommitted, chunks, audit, outcomes, counters, flags) = Default::default();
        Self {
            store,
            host,
            lease,
            guard,
            feed,
            turn_id,
            owner: None,
            turn_log: TurnLog::new(history.states.clone()),
            history,
            uncommitted,
            chunks,
            drafted: 0,
            audit,
            outcomes,
            counters,
            flags,
            outcome: None,
            has_freed_lease: false,
        }
    }

    /// Picks up what an earlier holder had streamed, so that the next entry logs it first.
    pub(crate) async fn recover_drafts(&mut self) -> Result<(), Interrupted> {
        if self.history.turn.streaming {
            let log = Log::new(self.store.clone(), self.lease.session);
            let ahead = log.ahead(EventId::after(self.history.last_seq)).await?;
            for (_, draft) in ahead.ok_or(Interrupted::Fenced)?.drafts {
                pieces(&draft).for_each(|piece| self.chunks.push(piece));
            }
            self.drafted = self.chunks.len();
        }
        Ok(())
    }

    pub(crate) fn lease(&self) -> SessionLease {
        self.lease
    }

    pub(crate) fn guard(&self) -> LeaseGuard {
        self.guard.clone()
    }

    pub(crate) fn feed(&self) -> &Arc<Feed> {
        &self.feed
    }

    pub(crate) fn record_audit(&mut self, records: Records) {
        self.audit.push(records);
    }

    pub(crate) fn turn_log(&self) -> &TurnLog {
        &self.turn_log
    }

    /// Records the last of what plugins have added.
    pub(crate) fn close_turn_log(&mut self) {
        self.record_additions(true);
    }

    /// Nothing comes between the chunks of an answer, since readers number them from the log.
    fn record_additions(&mut self, is_last: bool) {
        if is_last || !self.history.turn.streaming {
            self.turn_log.clone().drain(is_last, |additions| {
                additions.events.into_iter().for_each(|event| self.push(event));
                self.counters.extend(additions.counts);
            });
        }
    }

    /// Takes another row out of the inbox with the next commit.
    pub(crate) fn record_outcome(&mut self, turn_id: String, outcome: &Outcome) {
        self.outcomes.push((turn_id, json::encode(outcome)));
    }

    pub(crate) fn record(&mut self, event: LogEvent) {
        // A summary holds the states as they were when it was made, so later entries follow it.
        if !matches!(event, LogEvent::Summary(_)) {
            self.record_additions(false);
        }
        self.push(event);
    }

    fn push(&mut self, event: LogEvent) {
        let lengths = match &event {
            LogEvent::Answer(answer) => self.chunks.lengths_in(&answer.message),
            _ => None,
        };
        match lengths {
            Some(_) => self.chunks = Chunks::default(),
            None => self.seal_chunks(),
        }
        let mut entry = self.next_entry(event);
        entry.chunk_lengths = lengths.unwrap_or_default();
        self.history.apply(&entry);
        self.uncommitted.push(entry);
    }

    fn next_entry(&self, event: LogEvent) -> Entry {
        // A turn that was left open is closed under its own id.
        let turn_id = self.history.open_turn.as_ref().unwrap_or(&self.turn_id);
        Entry::new(self.history.last_seq + 1, Arc::clone(turn_id), event)
    }

    /// Everything before the chunk must be committed: readers number it from the stored log.
    pub(crate) fn record_chunk(&mut self, chunk: &Chunk) {
        debug_assert!(self.uncommitted.is_empty());
        self.feed.push_chunk(self.lease, chunk.into());
        self.chunks.push(chunk.into());
    }

    /// Wakes the readers. Until then, or the next commit, only one that looks sees a new chunk.
    pub(crate) fn announce_chunks(&self) {
        self.feed.changed.notify_waiters();
    }

    pub(crate) async fn commit(&mut self) -> Result<(), Interrupted> {
        self.append(None, self.patience(), None).await
    }

    /// Commits `audit` too, and leaves it to the caller to hand that on.
    pub(crate) async fn commit_with(&mut self, audit: &mut Records) -> Result<(), Interrupted> {
        self.append(Some(audit), self.patience(), None).await
    }

    /// For what only this host knows, such as how a write went: it waits out a short outage.
    pub(crate) async fn commit_patiently(&mut self) -> Result<(), Interrupted> {
        self.append(None, self.host.lease, None).await
    }

    /// Fails if the session has passed to another host while this one was paused.
    pub(crate) async fn confirm_lease(&mut self) -> Result<(), Interrupted> {
        self.guard.holds().await?.then_some(()).ok_or(Interrupted::Fenced)
    }

    /// Commits, and takes the turn out of the inbox in the same transaction. A turn that has been
    /// cancelled at the last moment does not begin to wait, since nobody would withdraw the wait.
    pub(crate) async fn commit_outcome(&mut self, outcome: &Outcome) -> Result<(), Interrupted> {
        let stored = json::encode(outcome);
        self.outcomes.push((self.turn_id.to_string(), stored.clone()));
        self.append(None, self.patience(), Some(outcome)).await?;
        self.outcome = Some(stored);
        Ok(())
    }

    /// Enough to replace a dropped connection, which would otherwise cost the turn a takeover.
    fn patience(&self) -> Duration {
        self.host.lease / 4
    }

    /// Logs what has been streamed as an entry of its own, since no answer will hold it.
    pub(crate) fn seal_chunks(&mut self) {
        if self.chunks.len() > 0 {
            let chunks = take(&mut self.chunks);
            self.push(chunks.event(0));
        }
    }

    /// Chunks that no entry has yet are drafted, and the entry that has them replaces their drafts.
    fn drafts(&mut self) -> Drafts {
        let through = self.chunks.len();
        match std::mem::replace(&mut self.drafted, through) {
            drafted if drafted == through => Drafts::Keep,
            _ if through == 0 => Drafts::Remove,
            drafted => {
                let body = json::encode(&self.next_entry(self.chunks.event(drafted)));
                Drafts::Add(Draft { through, body })
            }
        }
    }

    async fn append(
        &mut self,
        more_audit: Option<&mut Records>,
        patience: Duration,
        ending: Option<&Outcome>,
    ) -> Result<(), Interrupted> {
        self.record_additions(false);
        let (entries, outcomes) = (take(&mut self.uncommitted), take(&mut self.outcomes));
        let (counters, drafts) = (take(&mut self.counters), self.drafts());
        let has_rows = !(entries.is_empty() && outcomes.is_empty() && counters.is_empty());
        if !has_rows && matches!(drafts, Drafts::Keep) && more_audit.is_none() {
            return Ok(());
        }
        let mut own_audit = take(&mut self.audit);
        let audit = Vec::from_iter(own_audit.iter_mut().chain(more_audit));
        let summary = entries.iter().rfind(|entry| matches!(entry.event, LogEvent::Summary(_)));
        let append = || Append {
            lease: self.lease,
            turn_id: Arc::clone(&self.turn_id),
            after_seq: self.history.last_seq - entries.len() as u64,
            entries: entries.iter().map(|entry| self.line(entry)).collect(),
            drafts: drafts.clone(),
            summary_seq: summary.map(|entry| entry.seq),
            outcomes: outcomes.clone(),
            unless_cancelled: ending.is_some_and(|it| !it.waiting_for().is_empty()),
            frees_lease: ending.is_some(),
            counters: counters.clone(),
            audit: audit.iter().flat_map(|records| records.rows(&self.store)).collect(),
        };
        // Only a new entry fences a second try, so without one it could count twice.
        let patience =
            if entries.is_empty() && !counters.is_empty() { Duration::ZERO } else { patience };
        let start = Instant::now();
        match self.store(append, patience).await? {
            Appended::Stored(flags) => self.flags = flags,
            Appended::Freed => self.has_freed_lease = true,
            Appended::Fenced => return Err(Interrupted::Fenced),
        }
        audit.into_iter().for_each(|records| records.committed_to(&self.store));
        // Whoever hears of a result must find its records.
        drop(own_audit);
        self.guard.extended(start);
        if !entries.is_empty() {
            self.feed.push_stored(self.lease, entries);
        }
        Ok(())
    }

    fn line(&self, entry: &Entry) -> Line {
        let text = json::encode(entry);
        match entry.repeats_from(&text).zip(self.owner.as_ref()) {
            Some((start, owner)) => Line::shared(text, start, owner),
            None => text.into(),
        }
    }

    /// Trying again is safe: if a failed try was stored after all, the next is fenced.
    async fn store(&self, append: impl Fn() -> Append, patience: Duration) -> Stored<Appended> {
        let start = Instant::now();
        loop {
            match self.store.backend.append(&self.host, append()).await {
                Err(StoreError::Unavailable(_)) if start.elapsed() < patience => {
                    sleep(self.host.lease / 50).await;
                }
                appended => return appended,
            }
        }
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        self.turn_log.discard();
        self.feed.end(self.lease, self.outcome.take());
    }
}
