//! What every store does. Each method is one transaction.
//!
//! A tenant, an actor, a namespace and a key may be any text. Ids and titles have no control
//! characters. Every payload (a request, an entry, an outcome, a value) is JSON text, in which NUL
//! is escaped: PostgreSQL cannot hold a raw one.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use async_trait::async_trait;
use harness_core::Actor;
use jiff::Timestamp;
use tokio::sync::broadcast;

/// Why the store could not be read or written. A write happens wholly or not at all.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// The disk, or a quota, is full.
    #[error(
        "the database cannot grow because the disk is full; free some space, or delete sessions"
    )]
    Full,
    /// The data is damaged, or is not what this version writes.
    #[error("{0}")]
    Unreadable(String),
    /// A later version of Harness has migrated the database.
    #[error(
        "the database has format {found}, and this version of Harness reads up to {supported}; \
         upgrade Harness"
    )]
    Newer {
        /// The database's format.
        found: i64,
        /// The newest that this version reads.
        supported: i64,
    },
    /// A plugin has used a key that is too long.
    #[error("a storage key may have at most {limit} bytes")]
    KeyTooLong {
        /// The most bytes that a key may have.
        limit: usize,
    },
    /// A write would take keyed values past their [quota](super::Values::with_quota).
    #[error("the stored values may take at most {limit} bytes in all; remove some first")]
    OverQuota {
        /// The most bytes that they may take.
        limit: u64,
    },
    /// Any other failure. It may pass. If a connection broke during a commit, the write may have
    /// happened all the same.
    #[error("the database is unavailable: {0}")]
    Unavailable(String),
}

impl StoreError {
    /// A stable name for the kind of error.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Full => "STORE_FULL",
            Self::Unreadable(_) => "STORE_UNREADABLE",
            Self::Newer { .. } => "STORE_NEWER",
            Self::KeyTooLong { .. } => "STORE_KEY_TOO_LONG",
            Self::OverQuota { .. } => "STORE_OVER_QUOTA",
            Self::Unavailable(_) => "STORE_UNAVAILABLE",
        }
    }
}

impl From<crate::json::Damaged> for StoreError {
    fn from(crate::json::Damaged(error): crate::json::Damaged) -> Self {
        Self::Unreadable(format!("the database has a damaged record: {error}"))
    }
}

pub(crate) type Stored<T> = Result<T, StoreError>;

/// The store's own number for a session. It is never used again, even after a delete.
pub(crate) type SessionNo = i64;

/// Whose a session or an invocation is.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize)]
pub(crate) struct Owner {
    pub(crate) tenant: Option<String>,
    pub(crate) actor: String,
}

impl Owner {
    pub(crate) fn of(actor: &Actor) -> Self {
        Self { tenant: actor.tenant().map(str::to_owned), actor: actor.id().to_owned() }
    }
}

/// One running agent, and how long its leases last by the store's clock.
#[derive(Clone, Debug)]
pub(crate) struct Host {
    pub(crate) id: Arc<str>,
    pub(crate) lease: Duration,
}

/// The right to write a session's log. Each change of holder raises the number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SessionLease {
    pub(crate) session: SessionNo,
    pub(crate) number: i64,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct SessionRow {
    pub(crate) title: String,
    pub(crate) no: SessionNo,
    pub(crate) id: String,
    pub(crate) created_at: Timestamp,
    pub(crate) updated_at: Timestamp,
    pub(crate) last_seq: u64,
}

#[derive(Clone, Debug)]
pub(crate) struct NewTurn {
    pub(crate) owner: Owner,
    pub(crate) session_id: String,
    /// For the session, if this turn creates it. It has no control characters.
    pub(crate) title: String,
    pub(crate) invocation_id: String,
    pub(crate) turn_id: String,
    pub(crate) fingerprint: String,
    pub(crate) request: String,
    /// Only the submitting host may run it, and it is cancelled if that host goes.
    pub(crate) attached: bool,
    pub(crate) kind: TurnKind,
    /// The [holds](super::Holds) that its session takes if the turn is accepted.
    pub(crate) ticket: Option<String>,
}

/// What the store must know of an inbox's item.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TurnKind {
    Prompt,
    /// The turn that is at the head of the inbox now may take it.
    Steer,
    /// It must reach the log, so cancelling only flags it, as if it were running.
    Notice,
    /// It starts no turn and is only logged: by whichever turn is running, at its next step, or
    /// else when it reaches the head of the inbox.
    Note,
}

/// What a running turn has been asked from outside.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Flags {
    pub(crate) cancelled: bool,
    /// A steer waits for it, which it has not taken.
    pub(crate) steered: bool,
    /// So does a note.
    pub(crate) noted: bool,
}

/// A steer or a note, as the turn that it joins gets it.
#[derive(Debug, PartialEq)]
pub(crate) struct Joiner {
    pub(crate) turn_id: String,
    pub(crate) invocation_id: String,
    pub(crate) request: String,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct TurnRow {
    pub(crate) session: SessionNo,
    pub(crate) session_id: String,
    pub(crate) turn_id: String,
    pub(crate) fingerprint: String,
    /// All of the turn's events come after this one.
    pub(crate) after_seq: u64,
    pub(crate) outcome: Option<String>,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Submitted {
    /// Its session had no other turn and no holder, so it is marked as running already.
    Claimed {
        row: TurnRow,
        lease: SessionLease,
        /// As in [`Work`].
        summary_seq: u64,
    },
    /// With the session's lease, unless another host holds it.
    Accepted(TurnRow, Option<SessionLease>),
    Known(TurnRow),
    QueueFull,
}

impl Submitted {
    pub(crate) fn into_lease(self) -> Option<SessionLease> {
        match self {
            Self::Claimed { lease, .. } => Some(lease),
            Self::Accepted(_, lease) => lease,
            _ => None,
        }
    }
}

/// The turn at the head of an inbox.
#[derive(Debug, PartialEq)]
pub(crate) struct Work<Request = String> {
    pub(crate) turn_id: String,
    pub(crate) invocation_id: String,
    pub(crate) request: Request,
    pub(crate) cancelled: bool,
    pub(crate) last_seq: u64,
    /// The log's latest summary, before which a history need read nothing. 0 if it has none.
    pub(crate) summary_seq: u64,
}

/// A batch of the chunks of an answer that is still arriving. It is kept beside the log, for
/// followers on other hosts and for whoever takes over, until the next entry holds its text.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Draft {
    /// How many chunks the answer has, up to the end of this batch.
    pub(crate) through: usize,
    pub(crate) body: String,
}

/// What an append does to the session's drafts.
#[derive(Clone, Debug)]
pub(crate) enum Drafts {
    Keep,
    /// Adding the same one again does nothing.
    Add(Draft),
    Remove,
}

/// What lies beyond a follower's place in a log.
#[derive(Debug, PartialEq)]
pub(crate) struct Ahead<Batch = Draft> {
    /// The bytes of each entry, so that a reader can choose how many it has room for.
    pub(crate) sizes: Vec<usize>,
    /// Those of the very next entry, in order.
    pub(crate) drafts: Vec<Batch>,
}

pub(crate) struct Append {
    pub(crate) lease: SessionLease,
    pub(crate) turn_id: Arc<str>,
    pub(crate) after_seq: u64,
    pub(crate) entries: Vec<super::Line>,
    pub(crate) drafts: Drafts,
    /// The last summary among the entries.
    pub(crate) summary_seq: Option<u64>,
    /// The turns that end in the same commit, each with its outcome.
    pub(crate) outcomes: Vec<(String, String)>,
    /// Whether a request to cancel the turn fences the append.
    pub(crate) unless_cancelled: bool,
    /// Whether to free the lease if the inbox is empty afterwards.
    pub(crate) frees_lease: bool,
    pub(crate) counters: Vec<super::CounterUpdate>,
    pub(crate) audit: Vec<super::AuditRow>,
}

/// Where a log ends, and the notes that are still to enter it, at one moment.
#[derive(Debug, PartialEq)]
pub(crate) struct LogEnd<Note = String> {
    pub(crate) last_seq: u64,
    /// As in [`Work`].
    pub(crate) summary_seq: u64,
    /// Oldest first. A store gives the request of each.
    pub(crate) notes: Vec<Note>,
}

/// How a session stands, in a few numbers. Whatever a follower or a turn's caller could be waiting
/// for changes them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Mark {
    pub(crate) last_seq: u64,
    /// The chunks of the next entry that are in drafts.
    pub(crate) drafted: usize,
    pub(crate) lease_number: i64,
    /// How many turns the inbox has, and a number that is higher for each one that enters it.
    pub(crate) inbox: (usize, i64),
    /// Whether it has turns and no live lease, or an execution that a host must look at.
    pub(crate) is_due: bool,
    /// Whether the host that asks has its lease.
    pub(crate) is_held: bool,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Appended {
    Stored(Flags),
    /// It is stored, and has freed the lease.
    Freed,
    /// The lease is no longer the caller's, or the session is deleted. Nothing was written.
    Fenced,
}

/// How much of a log a fork takes.
#[derive(Clone, Debug, Default)]
pub(crate) struct Prefix {
    pub(crate) last_seq: u64,
    pub(crate) summary_seq: u64,
    /// Entries that the fork's log has after those.
    pub(crate) then: Vec<String>,
    /// The hashes of the attachments that all of these refer to.
    pub(crate) attachments: BTreeSet<String>,
}

/// Tells hosts to look at the store now rather than at their next poll. It may be lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Hint {
    /// The session's log has grown.
    Logged(SessionNo),
    /// One of its turns has ended, or its lease has moved.
    Settled(SessionNo),
    /// A running turn has been flagged.
    Flagged,
    /// Keyed values that every host follows have changed.
    Values,
    /// Hints have been missed.
    Anything,
}

/// A keyed value. Its version starts at 1 and rises with each write.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Versioned {
    pub(crate) version: i64,
    pub(crate) value: String,
}

#[derive(Clone, Debug)]
pub(crate) struct ValueChange {
    pub(crate) namespace: Arc<str>,
    pub(crate) key: String,
    pub(crate) edit: Edit,
    /// The most that the namespace's values may [weigh](super::values::weight) if this one grows.
    /// The store keeps the sum only through the changes that have one.
    pub(crate) quota: Option<u64>,
}

#[derive(Clone, Debug)]
pub(crate) enum Edit {
    /// If the key is at this version, where 0 means absent.
    Set {
        version: i64,
        value: String,
    },
    /// If the key holds exactly `old`, whatever its version. With no `new`, it removes the key.
    Replace {
        old: String,
        new: Option<String>,
    },
    Remove,
}

impl Edit {
    /// What the key holds afterwards.
    pub(super) fn value(&self) -> Option<&str> {
        match self {
            Self::Set { value, .. } => Some(value),
            Self::Replace { new, .. } => new.as_deref(),
            Self::Remove => None,
        }
    }
}

#[async_trait]
pub(crate) trait Backend: super::Governance + super::Holds + super::Pruning {
    /// Queues a turn, creating its session, unless its invocation is known or `max_queued` turns
    /// wait behind the running one. Notes and other turns are counted apart. Then claims it, or
    /// tries to [`acquire`](Self::acquire).
    async fn submit(&self, host: &Host, turn: NewTurn, max_queued: usize) -> Stored<Submitted>;

    async fn turn(&self, owner: &Owner, invocation_id: &str) -> Stored<Option<TurnRow>>;

    /// Ends a queued turn with `outcome`, or flags one that is running. A steer that has been taken
    /// flags the turn that it joins too. Gives the turn afterwards.
    async fn cancel(
        &self,
        owner: &Owner,
        invocation_id: &str,
        outcome: String,
    ) -> Stored<Option<TurnRow>>;

    /// The session and id of each running turn that has a flag set.
    async fn flagged_turns(&self) -> Stored<Vec<(SessionNo, String, Flags)>>;

    /// Marks the steers for this turn and all the session's notes as running, and gives them in
    /// order. It gives each again until that has an outcome.
    async fn take_joiners(&self, session: SessionNo, turn_id: &str) -> Stored<Vec<Joiner>>;

    /// Takes a lease that is free or lapsed, or extends the host's own. Taking a lapsed one flags
    /// the turns that were attached to its holder.
    async fn acquire(&self, host: &Host, session: SessionNo) -> Stored<Option<SessionLease>>;

    /// Extends the host's leases on these sessions, and gives those that it still holds.
    async fn renew(&self, host: &Host, sessions: Vec<SessionNo>) -> Stored<Vec<SessionNo>>;

    /// Extends this very lease. False if it is no longer the host's.
    async fn extend(&self, host: &Host, lease: SessionLease) -> Stored<bool>;

    /// Frees the lease, and flags the session's turns that are attached to its holder.
    async fn release(&self, lease: SessionLease) -> Stored<()>;

    /// Frees the lease, and flags nothing: its holder lives on, and still waits for its turns.
    async fn leave(&self, lease: SessionLease) -> Stored<()>;

    /// Sessions that have unfinished turns and no live lease.
    async fn orphans(&self, limit: usize) -> Stored<Vec<SessionNo>>;

    /// Marks the oldest unfinished turn as running and gives it. With `None` the lease is gone:
    /// lost, freed because the inbox is empty, or passed to the host that the turn is attached to.
    async fn next(&self, host: &Host, lease: SessionLease) -> Stored<Option<Work>>;

    /// Appends, and extends the lease.
    async fn append(&self, host: &Host, append: Append) -> Stored<Appended>;

    /// The entries after `after_seq`, or `None` if the session is gone.
    async fn read(
        &self,
        session: SessionNo,
        after_seq: u64,
        limit: usize,
    ) -> Stored<Option<Vec<String>>>;

    /// The sizes of the same entries, at a cost that does not grow with them, and the drafts that
    /// go beyond the first `after_chunks` of the next entry.
    async fn follow(
        &self,
        session: SessionNo,
        after_seq: u64,
        after_chunks: usize,
        limit: usize,
    ) -> Stored<Option<Ahead>>;

    /// `None` if the session is gone.
    async fn log_end(&self, session: SessionNo) -> Stored<Option<LogEnd>>;

    /// Those of the sessions that are not gone, in any order.
    async fn marks(&self, host: &Host, sessions: Vec<SessionNo>) -> Stored<Vec<(SessionNo, Mark)>>;

    /// A number that is the same as before only if every [`Mark`] is, at a cost that does not grow
    /// with the sessions. `None` if the store cannot tell.
    async fn version(&self) -> Stored<Option<i64>> {
        Ok(None)
    }

    async fn session(&self, owner: &Owner, id: &str) -> Stored<Option<SessionRow>>;

    /// The owner's sessions with numbers below `before`, newest first.
    async fn sessions(
        &self,
        owner: &Owner,
        before: SessionNo,
        limit: usize,
    ) -> Stored<Vec<SessionRow>>;

    /// Makes a session of the same owner that shares the start of a log. False if it is gone.
    async fn fork(&self, session: SessionNo, prefix: Prefix, new_id: String) -> Stored<bool>;

    /// Removes a session with its turns, and what no other session shares of its log. Its executions
    /// end and lose their payloads, and its holds lapse. The session is gone at once, and a large
    /// one's rows in steps.
    async fn delete(&self, session: SessionNo) -> Stored<()>;

    async fn get(&self, namespace: &str, key: &str) -> Stored<Option<Versioned>>;

    /// Whether the key was as expected, and so has been written or removed.
    async fn change(&self, change: ValueChange) -> Stored<bool>;

    /// Each key of a namespace with its version, in any order.
    async fn versions(&self, namespace: &str) -> Stored<Vec<(String, i64)>>;

    /// 0 if nothing has been added to it.
    async fn counter(&self, namespace: &str, key: &str) -> Stored<i64>;

    async fn remove_counter(&self, namespace: &str, key: &str) -> Stored<()>;

    /// Passes a hint to every host, this one too, if the store can.
    fn hint(&self, _hint: Hint) {}

    /// The hints from now on, or `None` if the store has no way to pass them.
    fn hints(&self) -> Option<broadcast::Receiver<Hint>> {
        None
    }

    /// Moves the clock by which waits expire. False if it is a database's, which cannot be.
    #[cfg(feature = "testing")]
    fn advance_clock(&self, _by: Duration) -> bool {
        false
    }

    /// The bytes of text that all logs take.
    #[cfg(test)]
    async fn log_bytes(&self) -> Stored<usize>;

    async fn close(&self);
}
