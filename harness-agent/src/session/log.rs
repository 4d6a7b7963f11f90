use futures::{Stream, TryStreamExt};

use super::event::EventId;
use crate::{
    error::Error,
    record::{Entry, LogEvent},
    store::{Ahead, Draft, SessionNo, Store, StoreError},
};

const PAGE: usize = 256;
/// Smaller, since most who read from the end want only a few turns.
const BACKWARD_PAGE: u64 = 128;

/// Reads one session's log from the store.
#[derive(Clone)]
pub(crate) struct Log {
    pub(crate) store: Store,
    pub(crate) session: SessionNo,
}

impl Log {
    /// What comes after `place`: entries, or else drafts, each with the number of chunks up to its end.
    pub(super) async fn ahead(
        &self,
        place: EventId,
    ) -> Result<Option<Ahead<Entry, (usize, Entry)>>, StoreError> {
        let ahead = self.store.backend.follow(self.session, place.seq, place.chunks, PAGE).await?;
        let Some(Ahead { entries, drafts }) = ahead else { return Ok(None) };
        let draft = |Draft { through, body }| Ok((through, decode(&body)?));
        Ok(Some(Ahead {
            entries: entries.iter().map(|line| decode(line)).collect::<Result<_, _>>()?,
            drafts: drafts.into_iter().map(draft).collect::<Result<_, StoreError>>()?,
        }))
    }

    pub(super) async fn entry(&self, seq: u64) -> Result<Option<Entry>, StoreError> {
        let lines = self.store.backend.read(self.session, seq.saturating_sub(1), 1).await?;
        lines.and_then(|mut lines| lines.pop()).as_deref().map(decode).transpose()
    }

    /// The entries as stored, so also those that this version cannot read.
    pub(crate) fn lines(
        &self,
        after_seq: u64,
    ) -> impl Stream<Item = Result<String, Error>> + use<> {
        let Self { store, session } = self.clone();
        async_stream::try_stream! {
            for after_seq in (after_seq..).step_by(PAGE) {
                let page = store.backend.read(session, after_seq, PAGE).await?;
                let page = page.ok_or(Error::Deleted)?;
                let is_last = page.len() < PAGE;
                for line in page {
                    yield line;
                }
                if is_last {
                    break;
                }
            }
        }
    }

    pub(crate) fn entries(&self, after: u64) -> impl Stream<Item = Result<Entry, Error>> + use<> {
        self.lines(after).and_then(|line| std::future::ready(decode(&line).map_err(Error::from)))
    }

    /// The entries of the last `turns` turns up to `last_seq`, and the number of the entry before
    /// them. What happens between two turns goes with the earlier one.
    pub(crate) async fn last_turns(
        &self,
        mut turns: usize,
        mut last_seq: u64,
    ) -> Result<(u64, Vec<Entry>), Error> {
        let mut entries = Vec::new();
        while turns > 0 && last_seq > 0 {
            let count = last_seq.min(BACKWARD_PAGE);
            let page = self.store.backend.read(self.session, last_seq - count, count as usize);
            last_seq -= count;
            for line in page.await?.ok_or(Error::Deleted)?.iter().rev() {
                let entry = decode(line)?;
                turns -= usize::from(matches!(entry.event, LogEvent::TurnStarted { .. }));
                let before = entry.seq - 1;
                entries.push(entry);
                if turns == 0 {
                    last_seq = before;
                    break;
                }
            }
        }
        entries.reverse();
        Ok((last_seq, entries))
    }
}

fn decode(line: &str) -> Result<Entry, StoreError> {
    Entry::decode(line).map_err(StoreError::Unreadable)
}
