//! The newest part of a log, shared in memory between its writer and its readers on one host.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{
    chunks::{Chunks, Piece},
    event::{Event, EventId, EventKind, abridge},
    recent::Recent,
    watch::Watch,
};
use crate::{
    json,
    record::{Entry, LogEvent},
    store::{SessionLease, SessionNo, StoreError},
    text::clip,
};

/// A reader that falls further behind than this catches up from the store.
const RECENT_ENTRIES: usize = 32;
const RECENT_ENTRY_BYTES: usize = 64 << 10;
/// An event is many times the size of its chunk, so a reader that is behind takes a few at a time.
const CHUNKS_PER_READ: usize = 8;
/// Reports of progress are kept nowhere else, so a reader that falls further behind misses some.
const RECENT_REPORTS: usize = 256;
const RECENT_REPORT_BYTES: usize = 128 << 10;
const MAX_REPORT_BYTES: usize = 8 << 10;

/// One feed for each session that is being written or followed.
#[derive(Clone, Default)]
pub(crate) struct Feeds(Arc<Mutex<BTreeMap<SessionNo, Weak<Feed>>>>);

impl Feeds {
    pub(crate) fn open(&self, session: SessionNo) -> Arc<Feed> {
        let mut feeds = self.0.lock();
        feeds.get(&session).and_then(Weak::upgrade).unwrap_or_else(|| {
            let feed = Arc::new(Feed {
                session,
                feeds: self.clone(),
                tail: Mutex::default(),
                watch: Watch::default(),
                changed: Notify::new(),
                turn_settled: Notify::new(),
            });
            feeds.insert(session, Arc::downgrade(&feed));
            feed
        })
    }

    /// The session's feed, if anyone here writes or follows it.
    pub(crate) fn get(&self, session: SessionNo) -> Option<Arc<Feed>> {
        self.0.lock().get(&session).and_then(Weak::upgrade)
    }

    /// A list of its own, because dropping a feed takes the lock.
    pub(crate) fn all(&self) -> Vec<Arc<Feed>> {
        self.0.lock().values().filter_map(Weak::upgrade).collect()
    }
}

pub(crate) struct Feed {
    pub(crate) session: SessionNo,
    feeds: Feeds,
    tail: Mutex<Tail>,
    pub(crate) watch: Watch,
    pub(crate) changed: Notify,
    /// Fires when a turn may have ended, sparing those who want only that a wake-up per chunk.
    pub(crate) turn_settled: Notify,
}

#[derive(Default)]
struct Tail {
    /// Only this lease may write, so a worker that has lost its own cannot disturb its successor.
    writer: Option<SessionLease>,
    last_seq: u64,
    recent: Recent<Arc<Entry>, RECENT_ENTRIES, RECENT_ENTRY_BYTES>,
    /// The chunks that will be entry `last_seq + 1`.
    live: Chunks,
    turn_id: Arc<str>,
    /// The turn that ended here last, and its outcome as the store has it.
    ended: Option<(Arc<str>, String)>,
    /// The latest reports of progress, each with the id of the entry that it follows.
    reports: Recent<Event, RECENT_REPORTS, RECENT_REPORT_BYTES>,
    reports_made: usize,
    /// Whether nothing has been added since the last [`Feed::shed`].
    is_stale: bool,
    failures: u64,
    failure: Option<StoreError>,
}

impl Feed {
    pub(crate) fn begin(&self, lease: SessionLease, turn_id: &Arc<str>, last_seq: u64) {
        let mut tail = self.tail.lock();
        if tail.last_seq != last_seq {
            tail.recent = Recent::default();
        }
        tail.live = Chunks::default();
        let turn_id = Arc::clone(turn_id);
        let superseded = tail.writer.replace(lease).is_some_and(|writer| writer != lease);
        (tail.last_seq, tail.turn_id) = (last_seq, turn_id);
        drop(tail);
        if superseded {
            self.wake();
        }
    }

    pub(super) fn push_chunk(&self, lease: SessionLease, piece: Piece<'_>) {
        let mut tail = self.tail.lock();
        if tail.writer == Some(lease) {
            tail.live.push(piece);
        }
    }

    pub(super) fn push_stored(&self, lease: SessionLease, entries: Vec<Entry>) {
        let weighed = |mut entry: Entry| {
            abridge(&mut entry.event);
            let is_empty = matches!(entry.event, LogEvent::Ignorable);
            (if is_empty { 0 } else { json::encoded_len(&entry) }, Arc::new(entry))
        };
        let entries = Vec::from_iter(entries.into_iter().map(weighed));
        let mut tail = self.tail.lock();
        if tail.writer == Some(lease) {
            tail.live = Chunks::default();
            tail.last_seq += entries.len() as u64;
            tail.is_stale = false;
            entries.into_iter().for_each(|(bytes, entry)| tail.recent.push(entry, bytes));
        }
        drop(tail);
        self.changed.notify_waiters();
    }

    /// Ends the writing of a turn, with its outcome if that has been stored.
    pub(crate) fn end(&self, lease: SessionLease, outcome: Option<String>) {
        let mut tail = self.tail.lock();
        if tail.writer == Some(lease) {
            tail.ended = outcome.map(|outcome| (Arc::clone(&tail.turn_id), outcome));
            (tail.writer, tail.live) = (None, Chunks::default());
            drop(tail);
            self.wake();
        }
    }

    /// Forgets the tail of a session that has been quiet since the last call, which a follower would
    /// otherwise keep for as long as it stays.
    pub(crate) fn shed(&self) {
        let mut tail = self.tail.lock();
        if std::mem::replace(&mut tail.is_stale, true) && tail.writer.is_none() {
            (tail.recent, tail.reports, tail.ended) = Default::default();
        }
    }

    /// The turn's outcome, if it is the one that ended here last.
    pub(crate) fn outcome(&self, turn_id: &str) -> Option<String> {
        let tail = self.tail.lock();
        tail.ended.as_ref().filter(|(id, _)| **id == *turn_id).map(|(_, outcome)| outcome.clone())
    }

    pub(super) fn recent(&self, seq: u64) -> Option<LogEvent> {
        self.tail.lock().entry(seq).map(|entry| entry.event.clone())
    }

    /// What a handler reports its progress to.
    pub(crate) fn reporter(
        self: &Arc<Self>,
        turn_id: &Arc<str>,
        call_id: &str,
    ) -> Arc<dyn Fn(String) + Send + Sync> {
        let (feed, turn_id, call_id) = (Arc::clone(self), Arc::clone(turn_id), call_id.to_owned());
        Arc::new(move |message| {
            let (call_id, message) = (call_id.clone(), clip(&message, MAX_REPORT_BYTES, "…"));
            let (bytes, mut tail) = (call_id.len() + message.len(), feed.tail.lock());
            let (id, kind) =
                (EventId::after(tail.last_seq), EventKind::CallProgress { call_id, message });
            tail.reports.push(Event { id, kind, turn_id: Arc::clone(&turn_id) }, bytes);
            tail.reports_made += 1;
            tail.is_stale = false;
            drop(tail);
            feed.changed.notify_waiters();
        })
    }

    pub(super) fn reports_made(&self) -> usize {
        self.tail.lock().reports_made
    }

    /// The first report after those `seen`, unless it was made after the entry `before`.
    pub(super) fn next_report(&self, seen: &mut usize, before: Option<u64>) -> Option<Event> {
        let tail = self.tail.lock();
        let unseen = (tail.reports_made - *seen).min(tail.reports.len());
        let report = tail.reports.nth_last(unseen)?;
        let report = Some(report).filter(|it| before.is_none_or(|seq| it.id.seq < seq))?;
        *seen = tail.reports_made - unseen + 1;
        Some(report.clone())
    }

    /// Tells those who are waiting for a turn that the store has failed it.
    pub(crate) fn fail(&self, error: StoreError) {
        let mut tail = self.tail.lock();
        tail.failures += 1;
        tail.failure = Some(error);
        drop(tail);
        self.wake();
    }

    pub(crate) fn failures(&self) -> u64 {
        self.tail.lock().failures
    }

    /// The latest failure, if there have been more than `known`.
    pub(crate) fn failure_after(&self, known: u64) -> Option<StoreError> {
        let tail = self.tail.lock();
        tail.failure.clone().filter(|_| tail.failures > known)
    }

    /// Makes everyone look at the store again.
    pub(crate) fn wake(&self) {
        self.changed.notify_waiters();
        self.turn_settled.notify_waiters();
    }

    /// The turn that this host is writing.
    pub(crate) fn writing(&self) -> Option<Arc<str>> {
        let tail = self.tail.lock();
        tail.writer.map(|_| Arc::clone(&tail.turn_id))
    }

    /// Gives the entry after `cursor`, or else adds a few of the chunks that are still arriving.
    pub(super) fn read(&self, cursor: &mut EventId, events: &mut VecDeque<Event>) -> InMemory {
        let tail = self.tail.lock();
        if cursor.seq < tail.last_seq {
            return tail.entry(cursor.seq + 1).cloned().map_or(InMemory::Unknown, InMemory::Entry);
        }
        if cursor.seq == tail.last_seq {
            let chunks = tail.live.after(cursor.chunks).take(CHUNKS_PER_READ);
            cursor.advance_within(&tail.turn_id, chunks, events);
        }
        if tail.writer.is_some() { InMemory::End } else { InMemory::Unknown }
    }
}

/// What a feed knows of the entry after a reader's cursor.
pub(super) enum InMemory {
    Entry(Arc<Entry>),
    /// This host writes the log, and has not written it yet.
    End,
    /// Only the store can tell.
    Unknown,
}

impl Tail {
    fn entry(&self, seq: u64) -> Option<&Arc<Entry>> {
        self.recent.nth_last((self.last_seq + 1).checked_sub(seq)? as usize)
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        let mut feeds = self.feeds.0.lock();
        if feeds.get(&self.session).is_some_and(|feed| feed.strong_count() == 0) {
            feeds.remove(&self.session);
        }
    }
}
