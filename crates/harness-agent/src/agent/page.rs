use crate::error::Error;

const MAX_PAGE: usize = 1000;

/// Part of a list.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Page<T> {
    /// This part.
    pub items: Vec<T>,
    /// Gives the next part, while there is one.
    pub next_cursor: Option<String>,
}

impl<T> Page<T> {
    /// `read` gives up to so many items beyond the one with that number, each with its own.
    pub(super) async fn read<Read>(
        limit: usize,
        cursor: Option<&str>,
        read: impl FnOnce(Option<i64>, usize) -> Read,
    ) -> Result<Self, Error>
    where
        Read: Future<Output = Result<Vec<(i64, T)>, Error>>,
    {
        if !(1..=MAX_PAGE).contains(&limit) {
            return Err(Error::Invalid(format!("`limit` must be from 1 to {MAX_PAGE}")));
        }
        let beyond = cursor.map(str::parse).transpose();
        let beyond = beyond.map_err(|_| Error::Invalid("that is not a cursor".to_owned()))?;
        let rows = read(beyond, limit + 1).await?;
        let next_cursor = (rows.len() > limit).then(|| rows[limit - 1].0.to_string());
        Ok(Self {
            items: rows.into_iter().take(limit).map(|(_, item)| item).collect(),
            next_cursor,
        })
    }
}
