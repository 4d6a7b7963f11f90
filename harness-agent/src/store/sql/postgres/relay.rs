//! Passes hints between hosts by `LISTEN` and `NOTIFY`, on one connection of its own.
//!
//! They are sent after their transactions and many at a time, because a transaction that notifies
//! takes a lock on the whole server for the length of its commit.

use std::{collections::HashSet, sync::Arc, time::Duration};

use parking_lot::Mutex;
use sqlx::{
    PgPool,
    postgres::{PgListener, PgPoolOptions},
};
use tokio::{
    sync::{Notify, broadcast},
    time::{Instant, sleep, sleep_until, timeout},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{CONNECT_TIMEOUT, explain, silent};
use crate::{
    json,
    store::{Hint, StoreError, Stored},
};

const CHANNEL: &str = "harness";
/// A payload must stay under 8000 bytes.
const HINTS_PER_PAYLOAD: usize = 200;
/// Beyond this many, hints are dropped for a single [`Hint::Anything`].
const BACKLOG: usize = 8192;
const SEND_INTERVAL: Duration = Duration::from_millis(10);
/// How soon an idle host notices that its connection is dead.
const HEARTBEAT: Duration = Duration::from_secs(15);
const RECONNECT_DELAY: Duration = Duration::from_millis(500);
/// How long the last hints may hold up a shutdown.
const FAREWELL: Duration = Duration::from_secs(1);

pub(super) struct Relay {
    shared: Arc<Shared>,
    task: TaskTracker,
}

struct Shared {
    unsent: Mutex<HashSet<Hint>>,
    has_unsent: Notify,
    heard: broadcast::Sender<Hint>,
    closing: CancellationToken,
}

impl Relay {
    /// `pool` only says where to connect.
    pub(super) fn start(pool: PgPool) -> Self {
        let shared = Arc::new(Shared {
            unsent: Mutex::default(),
            has_unsent: Notify::new(),
            heard: broadcast::Sender::new(BACKLOG),
            closing: CancellationToken::new(),
        });
        let (task, relay) = (TaskTracker::new(), Arc::clone(&shared));
        task.spawn(async move {
            let overdue = async {
                relay.closing.cancelled().await;
                sleep(FAREWELL).await;
            };
            tokio::select! {
                () = relay.stay_connected(&pool) => {}
                () = overdue => {}
            }
        });
        task.close();
        Self { shared, task }
    }

    pub(super) fn send(&self, hint: Hint) {
        let mut unsent = self.shared.unsent.lock();
        let has_room = unsent.len() < BACKLOG;
        unsent.insert(if has_room { hint } else { Hint::Anything });
        self.shared.has_unsent.notify_one();
    }

    pub(super) fn subscribe(&self) -> broadcast::Receiver<Hint> {
        self.shared.heard.subscribe()
    }

    pub(super) async fn close(&self) {
        self.shared.closing.cancel();
        self.task.wait().await;
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.shared.closing.cancel();
    }
}

impl Shared {
    async fn stay_connected(&self, like: &PgPool) {
        let mut is_reported = false;
        while !self.closing.is_cancelled() {
            // A new pool each time, since the last may still be waiting for its dead connection.
            let pool = PgPoolOptions::new()
                .max_connections(1)
                .acquire_timeout(CONNECT_TIMEOUT)
                .connect_lazy_with(Arc::unwrap_or_clone(like.connect_options()));
            let served = async {
                let listener = promptly(listen(&pool)).await?;
                is_reported = false;
                self.serve(listener).await
            };
            let Err(error) = served.await else { return pool.close().await };
            if !std::mem::replace(&mut is_reported, true) {
                tracing::warn!("other hosts are heard of only by polling for now: {error}");
            }
            self.closing.run_until_cancelled(sleep(RECONNECT_DELAY)).await;
        }
    }

    async fn serve(&self, mut listener: PgListener) -> Stored<()> {
        self.hear([Hint::Anything]);
        let mut sent_at = Instant::now();
        loop {
            let due = async {
                sleep_until(sent_at + SEND_INTERVAL).await;
                tokio::select! {
                    () = self.has_unsent.notified() => {}
                    () = sleep_until(sent_at + HEARTBEAT) => {}
                }
            };
            tokio::select! {
                biased;
                () = self.closing.cancelled() => return self.flush(&mut listener).await,
                () = due => {
                    self.flush(&mut listener).await?;
                    sent_at = Instant::now();
                }
                news = listener.try_recv() => {
                    let lost = || StoreError::Unavailable("the connection was lost".to_owned());
                    let news = news.map_err(explain)?.ok_or_else(lost)?;
                    // A later version may hint at what this one has no word for.
                    self.hear(json::decode(news.payload()).unwrap_or_else(|_| vec![Hint::Anything]));
                }
            }
        }
    }

    fn hear(&self, hints: impl IntoIterator<Item = Hint>) {
        for hint in hints {
            // It fails only if nobody listens.
            self.heard.send(hint).ok();
        }
    }

    /// With nothing to send, it still proves the connection.
    async fn flush(&self, listener: &mut PgListener) -> Stored<()> {
        let hints = Vec::from_iter(std::mem::take(&mut *self.unsent.lock()));
        let payloads = Vec::from_iter(hints.chunks(HINTS_PER_PAYLOAD).map(|it| json::encode(&it)));
        let notify = sqlx::query("SELECT pg_notify($1, payload) FROM unnest($2) AS payload");
        promptly(notify.bind(CHANNEL).bind(payloads).execute(listener)).await.map(drop)
    }
}

async fn listen(pool: &PgPool) -> sqlx::Result<PgListener> {
    let mut listener = PgListener::connect_with(pool).await?;
    listener.eager_reconnect(false);
    listener.listen(CHANNEL).await?;
    Ok(listener)
}

async fn promptly<T>(work: impl Future<Output = sqlx::Result<T>>) -> Stored<T> {
    timeout(CONNECT_TIMEOUT, work).await.map_err(|_| silent(CONNECT_TIMEOUT))?.map_err(explain)
}
