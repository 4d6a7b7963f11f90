use futures::{Stream, TryStreamExt};

use crate::{
    error::Error,
    record::Entry,
    store::{SessionNo, Store, StoreError},
};

const PAGE: usize = 256;

/// Reads one session's log from the store.
#[derive(Clone)]
pub(crate) struct Log {
    pub(crate) store: Store,
    pub(crate) session: SessionNo,
}

impl Log {
    /// The next entries, or `None` if the session has been deleted.
    pub(super) async fn page(&self, after_seq: u64) -> Result<Option<Vec<Entry>>, StoreError> {
        let lines = self.store.backend.read(self.session, after_seq, PAGE).await?;
        lines.map(|lines| lines.iter().map(|line| decode(line)).collect()).transpose()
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
}

fn decode(line: &str) -> Result<Entry, StoreError> {
    Entry::decode(line).map_err(StoreError::Unreadable)
}
