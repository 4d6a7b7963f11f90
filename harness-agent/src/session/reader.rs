use std::{collections::VecDeque, sync::Arc};

use serde_json::Value;

use super::{
    event::{Event, EventId, Unread},
    feed::{Feed, InMemory},
    log::{Log, Page},
};
use crate::{
    error::Error,
    json,
    model::AssistantMessage,
    record::{Item, LogEvent, Queued},
    store::{Ahead, LogEnd, StoreError},
};

/// A reader that is further behind an answer on another host asks again for the rest.
const DRAFTS_HELD: usize = 16;

/// Follows a session at its own pace. It holds a cursor and at most a page of the log, so a slow
/// one costs the turn nothing.
pub(crate) struct Reader {
    log: Log,
    feed: Arc<Feed>,
    cursor: EventId,
    /// What comes after the cursor passes through these three, in this order.
    page: Page,
    unread: VecDeque<Unread>,
    ready: VecDeque<Event>,
    trusts_feed: bool,
    /// The id of the last event that was handed out, which a report of progress repeats.
    last_id: EventId,
    reports_seen: usize,
}

impl Reader {
    pub(crate) fn new(log: Log, feed: Arc<Feed>, after: EventId) -> Self {
        Self {
            reports_seen: feed.reports_made(),
            log,
            feed,
            cursor: after,
            page: Page::default(),
            unread: VecDeque::new(),
            ready: VecDeque::new(),
            trusts_feed: true,
            last_id: after,
        }
    }

    pub(crate) fn cursor(&self) -> EventId {
        self.cursor
    }

    /// From now on, "none yet" is the store's answer. The feed hears of a commit only after the
    /// store has it, and never of another host's.
    pub(crate) fn confirm_with_store(&mut self) {
        self.trusts_feed = false;
    }

    /// The next event, or `None` if there is none yet. It is safe to cancel.
    pub(crate) async fn try_next(&mut self) -> Result<Option<Event>, Error> {
        self.fill().await?;
        let before = self.ready.front().map(|event| event.id.seq + u64::from(event.id.chunks > 0));
        if let Some(report) = self.feed.next_report(&mut self.reports_seen, before) {
            return Ok(Some(Event { id: self.last_id, ..report }));
        }
        Ok(self.ready.pop_front().inspect(|event| self.last_id = event.id))
    }

    /// Makes the next event ready, if there is one.
    async fn fill(&mut self) -> Result<(), Error> {
        let mut is_at_end = false;
        while self.ready.is_empty() {
            if let Some(unread) = self.unread.pop_front() {
                if let Some(rest) = unread.step(&mut self.cursor, &mut self.ready) {
                    self.unread.push_front(rest);
                }
            } else if let Some(entry) = self.page.next_entry().await? {
                self.unread.push_back(Unread::entry(entry));
            } else if is_at_end {
                break;
            } else {
                self.page = Page::default();
                is_at_end = self.read().await?;
            }
        }
        Ok(())
    }

    /// Gets more from the feed, or else from the store. True if there was no whole entry.
    async fn read(&mut self) -> Result<bool, Error> {
        match self.feed.read(&mut self.cursor, &mut self.ready) {
            InMemory::Entry(entry) => {
                self.unread.push_back(Unread::entry(entry));
                return Ok(false);
            }
            InMemory::End if self.trusts_feed => return Ok(true),
            _ if !self.ready.is_empty() => return Ok(true),
            InMemory::End | InMemory::Unknown => {}
        }
        let Ahead { sizes, drafts } = self.log.ahead(self.cursor).await?.ok_or(Error::Deleted)?;
        if sizes.is_empty() {
            self.unread.extend(drafts.into_iter().take(DRAFTS_HELD).map(Unread::draft));
            return Ok(true);
        }
        self.page = self.log.page(self.cursor.seq, &sizes).await?;
        Ok(false)
    }

    /// The message of the answer that is entry `seq`.
    pub(crate) async fn message(&self, seq: u64) -> Result<AssistantMessage, Error> {
        match self.event(seq).await? {
            LogEvent::Answer(answer) => Ok(answer.message),
            _ => Err(no_answer(seq)),
        }
    }

    /// The typed answer that the entry `seq` has accepted.
    pub(crate) async fn output(&self, seq: u64) -> Result<Value, Error> {
        match self.event(seq).await? {
            LogEvent::OutputAccepted { output } => Ok(output),
            _ => Err(no_answer(seq)),
        }
    }

    async fn event(&self, seq: u64) -> Result<LogEvent, Error> {
        match self.feed.recent(seq) {
            Some(event) => Ok(event),
            None => Ok(self.log.entry(seq).await?.event),
        }
    }
}

fn no_answer(seq: u64) -> Error {
    let damage = format!("event {seq} of the session's log should be an answer, and is not");
    StoreError::Unreadable(damage).into()
}

impl Log {
    /// Where the log ends, and the notes that are still in the inbox. Both are read at one moment,
    /// so each note is either among these or in the log up to that end.
    pub(crate) async fn end(&self) -> Result<LogEnd<Item>, Error> {
        let end = self.store.backend.log_end(self.session).await?;
        let LogEnd { last_seq, summary_seq, notes } = end.ok_or(Error::Deleted)?;
        let item = |note: &String| json::decode(note).map(|queued: Queued| queued.input.item);
        let notes = notes.iter().map(item).collect::<Result<_, _>>().map_err(StoreError::from)?;
        Ok(LogEnd { last_seq, summary_seq, notes })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        json,
        record::Entry,
        session::{EventKind, Feeds},
        store::{Append, Drafts, Host, NewTurn, Owner, Store, TurnKind},
    };

    #[tokio::test]
    async fn a_commit_that_the_feed_has_not_heard_of_is_found_in_the_store() {
        let store = Store::memory();
        let host = Host { id: "a".into(), lease: std::time::Duration::from_secs(60) };
        let turn = NewTurn {
            owner: Owner { tenant: None, actor: "ada".into() },
            session_id: "s".into(),
            title: String::new(),
            invocation_id: "i".into(),
            turn_id: "t".into(),
            fingerprint: String::new(),
            request: String::new(),
            attached: false,
            ticket: None,
            kind: TurnKind::Prompt,
        };
        let submitted = store.backend.submit(&host, turn, 0).await.unwrap();
        let lease = submitted.into_lease().unwrap();
        let feed = Feeds::default().open(lease.session);
        feed.begin(lease, &"t".into(), 0);
        let (error, finish_reason, waiting_for, usage, route) = Default::default();
        let end = LogEvent::TurnEnded { error, finish_reason, waiting_for, usage, route };
        let end = json::encode(&Entry::new(1, "t".into(), end));
        let append = Append {
            lease,
            turn_id: "t".into(),
            after_seq: 0,
            entries: vec![end.into()],
            drafts: Drafts::Keep,
            summary_seq: None,
            outcomes: Vec::new(),
            unless_cancelled: false,
            frees_lease: false,
            counters: Vec::new(),
            audit: Vec::new(),
        };
        store.backend.append(&host, append).await.unwrap();

        let mut reader = Reader::new(Log::new(store, lease.session), feed, EventId::after(0));
        assert_eq!(reader.try_next().await.unwrap(), None);
        reader.confirm_with_store();
        let event = reader.try_next().await.unwrap().unwrap();
        assert!(matches!(event.kind, EventKind::TurnFinished { .. }));
    }
}
