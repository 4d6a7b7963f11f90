//! The thread that writes. A whole transaction runs on it, since crossing to another thread and
//! back costs more than most statements do.

use std::path::{Path, PathBuf};

use futures::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::TaskTracker;

use super::connection::File;
use crate::store::{
    StoreError, Stored,
    sql::database::{self, Connection, closed, sql},
};

const MIGRATIONS: &[&str] =
    &[include_str!("../0001_sqlite.sql"), include_str!("../0002_sqlite.sql")];
const MAX_CHANGES_PER_COMMIT: usize = 256;

/// Tells a change's caller how the commit went.
type Reply = Box<dyn FnOnce(Stored<()>) + Send>;
/// Given no connection, because its commit has failed already, it only answers.
type Change = Box<dyn FnOnce(Stored<&mut File>) -> (Stored<()>, Reply) + Send>;

pub(super) struct Writer {
    /// Without it, the thread ends once it has committed what is waiting.
    queue: Mutex<Option<mpsc::Sender<Change>>>,
    thread: TaskTracker,
}

impl Writer {
    /// Opens or creates the file, and brings its tables up to date.
    pub(super) async fn start(path: PathBuf) -> Stored<Self> {
        let (queue, changes) = mpsc::channel(MAX_CHANGES_PER_COMMIT);
        let (opening, opened) = oneshot::channel();
        let thread = TaskTracker::new();
        let running = thread.token();
        thread.close();
        let write = move || {
            let _running = running;
            let file = open(&path);
            opening.send(file.as_ref().map(drop).map_err(Clone::clone)).ok();
            file.map(|file| write_in_groups(file, changes))
        };
        let spawned = std::thread::Builder::new().name("harness-sqlite".into()).spawn(write);
        spawned.map_err(|error| StoreError::Unavailable(error.to_string()))?;
        opened.await.map_err(|_| closed())??;
        Ok(Self { queue: Mutex::new(Some(queue)), thread })
    }

    pub(super) async fn write<T, F>(&self, change: F) -> Stored<T>
    where
        T: Send + 'static,
        F: for<'c> FnOnce(&'c mut dyn Connection) -> BoxFuture<'c, Stored<T>> + Send + 'static,
    {
        let (answer, answered) = oneshot::channel();
        let change: Change = Box::new(move |file| {
            let result = file.and_then(|file| at_once(change(file)));
            let status = result.as_ref().map(drop).map_err(Clone::clone);
            (status, Box::new(|commit| drop(answer.send(commit.and(result)))))
        });
        let queue = self.queue.lock().clone().ok_or_else(closed)?;
        queue.send(change).await.map_err(|_| closed())?;
        drop(queue);
        answered.await.map_err(|_| closed())?
    }

    pub(super) async fn close(&self) {
        self.queue.lock().take();
        self.thread.wait().await;
    }
}

fn at_once<T>(transaction: impl Future<Output = T>) -> T {
    transaction.now_or_never().expect("a transaction awaits only its connection, which never waits")
}

/// One write transaction, so hosts that start together take turns. An error drops the connection,
/// which undoes it.
fn open(path: &Path) -> Stored<File> {
    let mut file = File::open_to_write(path)?;
    file.run(sql!("BEGIN IMMEDIATE"))?;
    file.run(sql!(
        "CREATE TABLE IF NOT EXISTS harness_migrations \
         (version INTEGER PRIMARY KEY, applied_at INTEGER NOT NULL) STRICT"
    ))?;
    at_once(database::migrate(&mut file, MIGRATIONS))?;
    file.run(sql!("COMMIT"))?;
    Ok(file)
}

fn write_in_groups(mut file: File, mut changes: mpsc::Receiver<Change>) {
    let mut group = Vec::new();
    while changes.blocking_recv_many(&mut group, MAX_CHANGES_PER_COMMIT) > 0 {
        commit(&mut file, std::mem::take(&mut group));
    }
}

/// Only the database itself fails a change, so one failure fails the group.
fn commit(file: &mut File, group: Vec<Change>) {
    let mut status = file.run(sql!("BEGIN IMMEDIATE")).map(drop);
    let mut replies = Vec::with_capacity(group.len());
    for change in group {
        let (outcome, reply) = change(status.map(|()| &mut *file));
        status = outcome;
        replies.push(reply);
    }
    status = status.and_then(|()| file.run(sql!("COMMIT")).map(drop));
    if status.is_err() {
        // This fails if SQLite has rolled back by itself, as it does on a full disk.
        file.run(sql!("ROLLBACK")).ok();
    }
    for reply in replies {
        reply(status.clone());
    }
}
