use std::str::FromStr;

use crate::error::Error;

const MAX_LIMIT: usize = 1000;

/// Which part of a list to read. The default is its first 100 items.
#[derive(Clone, Debug)]
#[must_use]
pub struct Paging {
    limit: usize,
    cursor: Option<String>,
}

/// Part of a list.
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
    pub(super) async fn read<T, Read>(
        self,
        read: impl FnOnce(Option<i64>, usize) -> Read,
    ) -> Result<Paged<T>, Error>
    where
        Read: Future<Output = Result<Vec<(i64, T)>, Error>>,
    {
        let (limit, beyond) = self.parse()?;
        let rows = read(beyond, limit + 1).await?;
        let next_cursor = (rows.len() > limit).then(|| rows[limit - 1].0.to_string());
        let items = rows.into_iter().take(limit).map(|(_, item)| item).collect();
        Ok(Paged { items, next_cursor })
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
