use std::str::FromStr;

use serde::Serialize;

use crate::{error::Error, json};

const MAX_LIMIT: usize = 1000;
/// A part ends early once its items have this much JSON. A thousand usual ones have far less.
const PART_BYTES: usize = 2 << 20;
/// So that little more than that is ever read.
const ITEMS_PER_READ: usize = 128;

/// Which part of a list to read. The default is its first 100 items.
#[derive(Clone, Debug)]
#[must_use]
pub struct Paging {
    limit: usize,
    cursor: Option<String>,
}

/// Part of a list. Large items make it short, so only its cursor says whether there are more.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Paged<T> {
    /// This part.
    pub items: Vec<T>,
    /// While there is more, what to read [`after`](Paging::after).
    pub next_cursor: Option<String>,
}

impl Default for Paging {
    fn default() -> Self {
        Self::first(100)
    }
}

impl Paging {
    /// Up to `limit` items, which must be from 1 to 1000.
    pub fn first(limit: usize) -> Self {
        Self { limit, cursor: None }
    }

    /// Goes on from a part's [`next_cursor`](Paged::next_cursor). `None` is the list's start.
    pub fn after(self, cursor: Option<String>) -> Self {
        Self { cursor, ..self }
    }

    /// `read` gives up to so many items beyond the one with that number, each with its own.
    pub(super) async fn read<T: Serialize, Read>(
        self,
        read: impl Fn(Option<i64>, usize) -> Read,
    ) -> Result<Paged<T>, Error>
    where
        Read: Future<Output = Result<Vec<(i64, T)>, Error>>,
    {
        let (limit, mut beyond) = self.parse::<i64>()?;
        let (mut items, mut bytes) = (Vec::new(), 0);
        loop {
            let wanted = ITEMS_PER_READ.min(limit + 1 - items.len());
            let rows = read(beyond, wanted).await?;
            let is_last = rows.len() < wanted;
            for (no, item) in rows {
                if items.len() == limit || bytes >= PART_BYTES {
                    return Ok(Paged { items, next_cursor: beyond.map(|no| no.to_string()) });
                }
                (beyond, bytes) = (Some(no), bytes + json::encoded_len(&item));
                items.push(item);
            }
            if is_last {
                return Ok(Paged { items, next_cursor: None });
            }
        }
    }

    /// The limit, and the number that the cursor stands for.
    pub(super) fn parse<N: FromStr>(self) -> Result<(usize, Option<N>), Error> {
        let Self { limit, cursor } = self;
        if !(1..=MAX_LIMIT).contains(&limit) {
            return Err(Error::Invalid(format!("`limit` must be from 1 to {MAX_LIMIT}")));
        }
        let beyond = cursor.as_deref().map(str::parse).transpose();
        Ok((limit, beyond.map_err(|_| Error::Invalid("that is not a cursor".to_owned()))?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The length of each part of a list of `count` items.
    async fn parts(count: i64, item_bytes: usize, limit: usize) -> Vec<usize> {
        let read = |after: Option<i64>, wanted| async move {
            assert!(wanted <= ITEMS_PER_READ);
            let numbers = (after.unwrap_or(0) + 1..=count).take(wanted);
            Ok(numbers.map(|no| (no, (no, "a".repeat(item_bytes)))).collect())
        };
        let (mut lengths, mut seen, mut cursor) = (Vec::new(), Vec::new(), None);
        while lengths.is_empty() || cursor.is_some() {
            let part = Paging::first(limit).after(cursor).read(read).await.unwrap();
            lengths.push(part.items.len());
            seen.extend(part.items.into_iter().map(|(no, _)| no));
            cursor = part.next_cursor;
        }
        assert_eq!(seen, Vec::from_iter(1..=count));
        lengths
    }

    #[tokio::test]
    async fn a_part_ends_at_its_limit_or_its_bytes_and_nothing_is_skipped() {
        assert_eq!(parts(0, 1, 100).await, [0]);
        assert_eq!(parts(256, 1, 128).await, [128, 128]);
        assert_eq!(parts(1001, 1000, 1000).await, [1000, 1]);
        assert_eq!(parts(9, PART_BYTES / 4, 1000).await, [4, 4, 1]);
    }
}
