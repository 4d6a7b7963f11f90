//! A log that stands on its own, with the bytes of its attachments.

use std::{collections::HashSet, pin::pin};

use futures::{Stream, TryStreamExt};
use harness_core::Share;

use super::log::{Log, make_room};
use crate::{error::Error, json, model::Attachment, record::Entry};

impl Log {
    /// The lines as stored, but that the first reference to each attachment has its bytes too.
    /// `memory` holds one such line at a time.
    pub(crate) fn export(
        self,
        mut memory: Share,
    ) -> impl Stream<Item = Result<String, Error>> + use<> {
        async_stream::try_stream! {
            let (mut lines, mut seen) = (pin!(self.lines(0)), HashSet::new());
            while let Some(line) = lines.try_next().await? {
                let entry = line.contains(r#""attachments":["#).then(|| Entry::decode(&line));
                let whole = match entry {
                    Some(Ok(entry)) => self.with_data(entry, &mut seen, &mut memory).await?,
                    _ => None,
                };
                yield whole.unwrap_or(line);
                memory.force(0);
            }
        }
    }

    /// `None` if the entry has no attachment that is new.
    async fn with_data(
        &self,
        mut entry: Entry,
        seen: &mut HashSet<String>,
        memory: &mut Share,
    ) -> Result<Option<String>, Error> {
        let mut new = entry.event.attachments_mut();
        new.retain(|it| seen.insert(it.hash().to_owned()));
        if new.is_empty() {
            return Ok(None);
        }
        let size = Attachment::total_size(new.iter().map(|it| &**it));
        make_room(memory, json::cost(size)).await?;
        for attachment in new {
            self.store.fill(self.session, attachment).await?;
        }
        Ok(Some(json::offload(size, move || json::encode(&entry)).await))
    }
}
