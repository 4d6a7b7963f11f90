//! SQLite: a few readers, and one writer that commits all waiting changes together.

mod connection;
mod readers;
mod reserve;
mod writer;

use std::path::Path;

use async_trait::async_trait;
use futures::future::BoxFuture;

use self::{
    connection::File,
    readers::Readers,
    writer::{Room, Writer},
};
use super::database::{Connection, Database, Row, Statement, sql};
use crate::store::{StoreError, Stored};

const READERS: u32 = 4;

pub(in crate::store) struct Sqlite {
    readers: Readers,
    /// One of its own, since each connection counts the commits for itself.
    watcher: Readers,
    writer: Writer,
}

impl Sqlite {
    pub(in crate::store) async fn open(path: &Path) -> Stored<Self> {
        // Readers open it later, when the current folder may be another.
        let path = std::path::absolute(path).map_err(|e| StoreError::Unavailable(e.to_string()))?;
        Ok(Self {
            writer: Writer::start(path.clone()).await?,
            readers: Readers::new(path.clone(), READERS),
            watcher: Readers::new(path, 1),
        })
    }

    #[cfg(test)]
    pub(super) async fn measure(&self, statement: Statement) -> Stored<(Vec<Row>, u64)> {
        self.readers.with(|file| file.measure(statement)).await
    }
}

#[async_trait]
impl Database for Sqlite {
    async fn read(&self, statement: Statement) -> Stored<Vec<Row>> {
        self.readers.with(|file| file.run(statement)).await
    }

    async fn write<T, F>(&self, change: F) -> Stored<T>
    where
        T: Send + 'static,
        F: for<'c> FnOnce(&'c mut dyn Connection) -> BoxFuture<'c, Stored<T>> + Send + 'static,
    {
        self.writer.write(change, Room::Free).await
    }

    async fn erase<T, F>(&self, change: F) -> Stored<T>
    where
        T: Send + 'static,
        F: for<'c> FnOnce(&'c mut dyn Connection) -> BoxFuture<'c, Stored<T>>,
        F: Clone + Send + 'static,
    {
        match self.write(change.clone()).await {
            // A full quota shows as a failed write.
            Err(StoreError::Full | StoreError::Unavailable(_)) => {
                self.writer.write(change, Room::Reserved).await
            }
            written => written,
        }
    }

    async fn data_version(&self) -> Stored<Option<i64>> {
        let mut rows = self.watcher.with(|file| file.run(sql!("PRAGMA data_version"))).await?;
        rows.first_mut().map(Row::integer).transpose()
    }

    async fn scrub(&self) {
        let mut emptied = self.readers.with(File::empty_log).await;
        if emptied == Err(StoreError::Full) {
            // Spending the reserve empties the log.
            emptied = self.writer.write(|_| Box::pin(async { Ok(()) }), Room::Reserved).await;
        }
        if let Err(error) = emptied {
            tracing::warn!("deleted rows stay in the write-ahead log for now: {error}");
        }
    }

    async fn close(&self) {
        // The last connection to close folds the WAL into the file, and that should be the writer.
        self.readers.close().await;
        self.watcher.close().await;
        self.writer.close().await;
    }
}
