//! The thread that writes. A whole transaction runs on it, since crossing to another thread and
//! back costs more than most statements do.

use std::path::{Path, PathBuf};

use futures::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::TaskTracker;

use super::{connection::File, reserve::Reserve};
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

/// Which of the disk's room a change may use.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Room {
    Free,
    /// Also the [`Reserve`], and then it has a commit to itself.
    Reserved,
}

pub(super) struct Writer {
    /// Without it, the thread ends once it has committed what is waiting.
    queue: Mutex<Option<mpsc::Sender<(Change, Room)>>>,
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
            let file = open_with_reserve(&path);
            opening.send(file.as_ref().map(drop).map_err(Clone::clone)).ok();
            file.map(|(file, reserve)| write_in_groups(file, reserve, changes))
        };
        let spawned = std::thread::Builder::new().name("harness-sqlite".into()).spawn(write);
        spawned.map_err(|error| StoreError::Unavailable(error.to_string()))?;
        opened.await.map_err(|_| closed())??;
        Ok(Self { queue: Mutex::new(Some(queue)), thread })
    }

    pub(super) async fn write<T, F>(&self, change: F, room: Room) -> Stored<T>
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
        queue.send((change, room)).await.map_err(|_| closed())?;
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

/// Opening needs a little room too.
fn open_with_reserve(path: &Path) -> Stored<(File, Reserve)> {
    let file = match open(path) {
        Err(StoreError::Full) if Reserve::beside(path).release() => open(path),
        opened => opened,
    }?;
    let mut reserve = Reserve::beside(path);
    if reserve.cover(file.size()?).is_err() {
        reserve.rebuild(&file);
    }
    Ok((file, reserve))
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
    // Or a delete could need a temporary file. Until now, a migration may have had much to sort.
    file.run(sql!("PRAGMA temp_store = MEMORY"))?;
    Ok(file)
}

fn write_in_groups(
    mut file: File,
    mut reserve: Reserve,
    mut changes: mpsc::Receiver<(Change, Room)>,
) {
    let mut waiting = Vec::new();
    while changes.blocking_recv_many(&mut waiting, MAX_CHANGES_PER_COMMIT) > 0 {
        for (change, _) in waiting.extract_if(.., |(_, room)| *room == Room::Reserved) {
            reserve.release();
            file.empty_log().ok();
            let (status, replies) = commit(&mut file, [change], |_| Ok(()));
            reserve.rebuild(&file);
            replies.into_iter().for_each(|reply| reply(status.clone()));
        }
        if !waiting.is_empty() {
            let group = waiting.drain(..).map(|(change, _)| change);
            let (status, replies) = commit(&mut file, group, |bytes| reserve.cover(bytes));
            reserve.settle(&file, &status);
            replies.into_iter().for_each(|reply| reply(status.clone()));
        }
    }
}

/// Only the database itself fails a change, so one failure fails the group. If the group makes the
/// database larger, `may_grow` is given its new size.
fn commit(
    file: &mut File,
    group: impl IntoIterator<Item = Change>,
    may_grow: impl FnOnce(u64) -> Stored<()>,
) -> (Stored<()>, Vec<Reply>) {
    let size_before = file.run(sql!("BEGIN IMMEDIATE")).and_then(|_| file.size());
    let (mut status, mut replies) = (size_before.clone().map(drop), Vec::new());
    for change in group {
        let (outcome, reply) = change(status.map(|()| &mut *file));
        status = outcome;
        replies.push(reply);
    }
    status = status.and_then(|()| {
        let size = file.size()?;
        if size > size_before? {
            may_grow(size)?;
        }
        file.run(sql!("COMMIT")).map(drop)
    });
    if status.is_err() {
        // This fails if SQLite has rolled back by itself, as it does on a full disk.
        file.run(sql!("ROLLBACK")).ok();
    }
    (status, replies)
}
