//! Borrowing connections from a pool, which may be the application's.
//!
//! The pool tests each connection that comes back, at the cost of a round trip. So one that has
//! been borrowed serves whatever else the store asks in the next moment, and only then goes back.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use futures::future::BoxFuture;
use sqlx::{PgConnection, PgPool, pool::PoolConnection};
use tokio::{
    sync::{Mutex, Semaphore},
    time::{sleep, timeout},
};
use tokio_util::task::TaskTracker;

use super::{explain, silent};
use crate::store::{Stored, sql::database::closed};

const LOAN: Duration = Duration::from_millis(25);
/// A server that has vanished closes no connection.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);

/// A timer owns it for the length of the loan, and so does whoever uses it. It goes back to the
/// pool with the last of them.
type Borrowed = Mutex<PoolConnection<sqlx::Postgres>>;

pub(super) struct Connections {
    pub(super) pool: PgPool,
    /// Callers queue here, because in the pool's queue they would miss a connection that falls idle.
    room: Semaphore,
    idle: parking_lot::Mutex<Vec<Weak<Borrowed>>>,
    timers: TaskTracker,
}

impl Connections {
    /// The timers run as `tasks`.
    pub(super) fn new(pool: PgPool, tasks: TaskTracker) -> Self {
        let size = Semaphore::MAX_PERMITS.min(pool.options().get_max_connections() as usize);
        Self { pool, room: Semaphore::new(size), idle: Default::default(), timers: tasks }
    }

    pub(super) async fn with<T>(
        &self,
        work: impl for<'c> FnOnce(&'c mut PgConnection) -> BoxFuture<'c, Stored<T>>,
    ) -> Stored<T> {
        let wait = async {
            let permit = self.room.acquire().await.map_err(|_| closed())?;
            self.borrow().await.map(|borrowed| (permit, borrowed))
        };
        let waited = timeout(self.pool.options().get_acquire_timeout(), wait).await;
        let (_permit, borrowed) = waited.map_err(|_| explain(sqlx::Error::PoolTimedOut))??;

        let again = Arc::downgrade(&borrowed);
        let mut connection = borrowed.lock_owned().await;
        let outcome = timeout(ANSWER_TIMEOUT, work(&mut connection)).await;
        // After a failover it may lead to a server that answers pings, and will never write again.
        let result = outcome
            .unwrap_or_else(|_| Err(silent(ANSWER_TIMEOUT)))
            .inspect_err(|_| connection.close_on_drop())?;
        drop(connection);
        self.idle.lock().push(again);
        Ok(result)
    }

    async fn borrow(&self) -> Stored<Arc<Borrowed>> {
        let idle = std::iter::from_fn(|| self.idle.lock().pop()).find_map(|it| it.upgrade());
        if let Some(borrowed) = idle {
            return Ok(borrowed);
        }
        // Boxed, since it is large and seldom needed.
        let connection = Box::pin(self.pool.acquire()).await.map_err(explain)?;
        let borrowed = Arc::new(Mutex::new(connection));
        let loan = Arc::clone(&borrowed);
        self.timers.spawn(async move {
            sleep(LOAN).await;
            drop(loan);
        });
        Ok(borrowed)
    }
}
