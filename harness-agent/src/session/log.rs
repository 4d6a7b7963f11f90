//! Reading a log from the store, in pages of a bounded size.

use std::{collections::VecDeque, pin::pin, sync::Arc, time::Duration};

use futures::{Stream, TryStreamExt};
use harness_core::{Actor, Budget, Share};
use tokio::time::timeout;

use super::event::EventId;
use crate::{
    error::Error,
    json,
    record::{Entry, LogEvent},
    store::{Ahead, Draft, SessionNo, Store, StoreError},
};

pub(super) const PAGE_ENTRIES: usize = 256;
/// An entry that is larger than this has a page to itself.
pub(super) const PAGE_BYTES: usize = 256 << 10;
/// Fewer, since most who read from the end want only a few turns.
const BACKWARD_ENTRIES: u64 = 128;
/// How long a reader waits for room. It may hold other memory meanwhile, so it must not wait for ever.
const PATIENCE: Duration = Duration::from_secs(5);

/// Reads one session's log from the store.
#[derive(Clone)]
pub(crate) struct Log {
    pub(super) store: Store,
    pub(super) session: SessionNo,
    /// Against whom its pages count. A turn counts its own memory.
    payer: Option<(Budget, Arc<Actor>)>,
}

/// Entries that follow each other. They stay text until each is needed, since JSON can take many
/// times its size once it is decoded.
#[derive(Default)]
pub(super) struct Page {
    pub(super) lines: VecDeque<Arc<String>>,
    /// For the text, and for one entry while it is decoded and sent.
    _memory: Option<Share>,
}

impl Page {
    /// It is safe to cancel. An entry that cannot be read stays, so that trying again skips nothing.
    pub(super) async fn next_entry(&mut self) -> Result<Option<Entry>, StoreError> {
        let Some(line) = self.lines.front().cloned() else { return Ok(None) };
        let entry = json::offload(line.len(), move || decode(&line)).await?;
        self.lines.pop_front();
        Ok(Some(entry))
    }
}

impl Log {
    pub(crate) fn new(store: Store, session: SessionNo) -> Self {
        Self { store, session, payer: None }
    }

    /// Each page then holds a share of `budget` for as long as it is kept.
    pub(crate) fn counted(self, budget: &Budget, actor: &Arc<Actor>) -> Self {
        Self { payer: Some((budget.clone(), Arc::clone(actor))), ..self }
    }

    /// What comes after `place`: entries, or else drafts, each with the number of chunks up to its end.
    pub(super) async fn ahead(
        &self,
        place: EventId,
    ) -> Result<Option<Ahead<(usize, Entry)>>, StoreError> {
        let ahead = self.store.backend.follow(self.session, place.seq, place.chunks, PAGE_ENTRIES);
        let Some(Ahead { sizes, drafts }) = ahead.await? else { return Ok(None) };
        let draft = |Draft { through, body }| Ok((through, decode(&body)?));
        let drafts = drafts.into_iter().map(draft).collect::<Result<_, StoreError>>()?;
        Ok(Some(Ahead { sizes, drafts }))
    }

    /// The bytes of each of the next `limit` entries.
    pub(super) async fn sizes(&self, after_seq: u64, limit: usize) -> Result<Vec<usize>, Error> {
        let ahead = self.store.backend.follow(self.session, after_seq, usize::MAX, limit).await?;
        Ok(ahead.ok_or(Error::Deleted)?.sizes)
    }

    /// As many of the entries after `after_seq`, which have these `sizes`, as make a page.
    pub(super) async fn page(&self, after_seq: u64, sizes: &[usize]) -> Result<Page, Error> {
        let sizes = &sizes[..page_length(sizes).min(sizes.len())];
        let page = |lines: Vec<String>, _memory| Page {
            lines: lines.into_iter().map(Arc::new).collect(),
            _memory,
        };
        let Some((budget, actor)) = &self.payer else {
            return Ok(page(self.read(after_seq, sizes.len()).await?, None));
        };
        let (mut memory, bytes) = (budget.empty_share(actor), sizes.iter().sum());
        let cost = |heaviest: Option<usize>| bytes + 2 * heaviest.unwrap_or_default();
        // Only the text shows what it weighs. If that has no room, the text must not wait in memory.
        let mut wanted = cost(sizes.iter().copied().max());
        loop {
            make_room(&mut memory, wanted).await?;
            let lines = self.read(after_seq, sizes.len()).await?;
            let weigh = || (lines.iter().map(|it| json::weigh_stored(it)).max(), lines);
            let (heaviest, lines) = json::offload(bytes, weigh).await;
            wanted = cost(heaviest);
            if memory.resize(wanted).is_ok() {
                return Ok(page(lines, Some(memory)));
            }
        }
    }

    async fn read(&self, after_seq: u64, count: usize) -> Result<Vec<String>, Error> {
        self.store.backend.read(self.session, after_seq, count).await?.ok_or(Error::Deleted)
    }

    pub(super) async fn entry(&self, seq: u64) -> Result<Entry, Error> {
        let line = self.read(seq.saturating_sub(1), 1).await?.pop();
        Ok(decode(&line.ok_or(Error::Deleted)?)?)
    }

    /// The entries after `after_seq`, up to `last_seq` or the end of the log.
    pub(super) fn pages(
        &self,
        mut after_seq: u64,
        last_seq: u64,
    ) -> impl Stream<Item = Result<Page, Error>> + use<> {
        let log = self.clone();
        async_stream::try_stream! {
            loop {
                let limit = last_seq.saturating_sub(after_seq).min(PAGE_ENTRIES as u64);
                let sizes = log.sizes(after_seq, limit as usize).await?;
                let mut unread = &sizes[..];
                while !unread.is_empty() {
                    let length = page_length(unread);
                    yield log.page(after_seq, unread).await?;
                    (after_seq, unread) = (after_seq + length as u64, &unread[length..]);
                }
                if sizes.len() < PAGE_ENTRIES {
                    break;
                }
            }
        }
    }

    /// The entries as stored, so also those that this version cannot read.
    pub(crate) fn lines(
        &self,
        after_seq: u64,
    ) -> impl Stream<Item = Result<String, Error>> + use<> {
        let pages = self.pages(after_seq, u64::MAX);
        async_stream::try_stream! {
            let mut pages = pin!(pages);
            while let Some(mut page) = pages.try_next().await? {
                while let Some(line) = page.lines.pop_front() {
                    yield Arc::unwrap_or_clone(line);
                }
            }
        }
    }

    pub(crate) fn entries(&self, after: u64) -> impl Stream<Item = Result<Entry, Error>> + use<> {
        let pages = self.pages(after, u64::MAX);
        async_stream::try_stream! {
            let mut pages = pin!(pages);
            while let Some(mut page) = pages.try_next().await? {
                while let Some(entry) = page.next_entry().await? {
                    yield entry;
                }
            }
        }
    }

    /// The number of the entry before the last `turns` turns up to `last_seq`. What happens between
    /// two turns goes with the earlier one.
    pub(crate) async fn before_last_turns(
        &self,
        mut turns: usize,
        mut last_seq: u64,
    ) -> Result<u64, Error> {
        let mut sizes = Vec::new();
        while last_seq > 0 {
            if sizes.is_empty() {
                let count = last_seq.min(BACKWARD_ENTRIES);
                sizes = self.sizes(last_seq - count, count as usize).await?;
                sizes.reverse();
            }
            let length = page_length(&sizes);
            // The start of a turn is small, so a large entry need not be read.
            let is_large = sizes.drain(..length.min(sizes.len())).any(|size| size > PAGE_BYTES);
            last_seq -= length as u64;
            let lines = if is_large { Vec::new() } else { self.read(last_seq, length).await? };
            for line in lines.iter().rev().filter(|line| line.contains("turn.started")) {
                if let Entry { seq, event: LogEvent::TurnStarted { .. }, .. } = decode(line)? {
                    turns -= 1;
                    if turns == 0 {
                        return Ok(seq - 1);
                    }
                }
            }
        }
        Ok(0)
    }
}

pub(super) async fn make_room(memory: &mut Share, bytes: usize) -> Result<(), Error> {
    let Err(refusal) = memory.resize(bytes) else { return Ok(()) };
    timeout(PATIENCE, memory.wait_for(bytes)).await.map_err(|_| Error::overloaded(refusal))
}

/// How many of the first entries of these sizes make a page. It is at least one.
fn page_length(sizes: &[usize]) -> usize {
    let mut bytes = 0;
    let fits = |size: &&usize| {
        bytes += **size;
        bytes <= PAGE_BYTES
    };
    sizes.iter().take_while(fits).count().max(1)
}

pub(super) fn decode(line: &str) -> Result<Entry, StoreError> {
    Entry::decode(line).map_err(StoreError::Unreadable)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Script, TestAgent};

    #[tokio::test(start_paused = true)]
    async fn a_page_is_within_its_bytes_or_has_one_entry() {
        let script = vec![Script::text("Done."); 9];
        let agent = TestAgent::builder().script(script).start().await.unwrap();
        for bytes in [1, 100, 100, 100, 900, 900, 1, 255, 1].map(|kib: usize| kib << 10) {
            agent.ask(TestAgent::request(&"a".repeat(bytes)).session("s")).await.unwrap();
        }
        let row = agent.session(&TestAgent::actor(), "s").await.unwrap().row;
        let pages = agent.engine.log(row.no).pages(0, u64::MAX);
        let pages: Vec<_> = pages.map_ok(|page| page.lines).try_collect().await.unwrap();

        for page in &pages {
            assert!(page.len() == 1 || page.iter().map(|it| it.len()).sum::<usize>() <= PAGE_BYTES);
        }
        let numbers = pages.iter().flatten().map(|line| decode(line).unwrap().seq);
        assert!(numbers.eq(1..=row.last_seq));
    }
}
