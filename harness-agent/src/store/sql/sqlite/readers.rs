//! Reads, which in WAL mode wait for no writer.

use std::{path::PathBuf, sync::Arc};

use parking_lot::Mutex;
use tokio::{sync::Semaphore, task::spawn_blocking};

use super::connection::File;
use crate::store::{Stored, sql::database::closed};

pub(super) struct Readers {
    connections: u32,
    room: Arc<Semaphore>,
    pool: Arc<Pool>,
}

struct Pool {
    path: PathBuf,
    idle: Mutex<Vec<File>>,
}

impl Readers {
    pub(super) fn new(path: PathBuf, connections: u32) -> Self {
        let room = Arc::new(Semaphore::new(connections as usize));
        Self { connections, room, pool: Arc::new(Pool { path, idle: Mutex::default() }) }
    }

    pub(super) async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&File) -> Stored<T> + Send + 'static,
    ) -> Stored<T> {
        let permit = Arc::clone(&self.room).acquire_owned().await.map_err(|_| closed())?;
        let pool = Arc::clone(&self.pool);
        let read = spawn_blocking(move || {
            let _permit = permit;
            let idle = pool.idle.lock().pop();
            let file = idle.map_or_else(|| File::open(&pool.path), Ok)?;
            let result = work(&file);
            pool.idle.lock().push(file);
            result
        });
        read.await.map_err(|_| closed())?
    }

    pub(super) async fn close(&self) {
        let _all = self.room.acquire_many(self.connections).await;
        self.pool.idle.lock().clear();
        self.room.close();
    }
}
