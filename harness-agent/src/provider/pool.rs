//! Connections that wait for their next request.

use std::{
    collections::VecDeque,
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};
use tokio_util::task::AbortOnDropHandle;

use super::connection::Connection;

const IDLE_TIMEOUT: Duration = Duration::from_secs(90);
/// HTTP/2 asks servers to allow this many. More would wait in a queue behind long answers.
const STREAMS_PER_CONNECTION: usize = 100;

/// An HTTP/2 connection is here once for each further request that it can carry.
#[derive(Clone, Default)]
pub(super) struct Pool(Arc<Mutex<Idle>>);

#[derive(Default)]
struct Idle {
    /// Each with the time to close it, the earliest first.
    connections: VecDeque<(Instant, Connection)>,
    closer: Option<AbortOnDropHandle<()>>,
}

impl Pool {
    /// The one that was used last, so that those which are not needed grow old.
    pub(super) fn take(&self) -> Option<Connection> {
        loop {
            let (_, mut connection) = self.0.lock().connections.pop_back()?;
            if connection.is_ready() {
                return Some(connection);
            }
        }
    }

    /// Offers a new connection to other requests too, if none is on offer.
    pub(super) fn share(&self, connection: &Connection) {
        if self.0.lock().connections.is_empty() {
            (1..STREAMS_PER_CONNECTION)
                .map_while(|_| connection.share())
                .for_each(|it| self.put(it));
        }
    }

    pub(super) fn put(&self, mut connection: Connection) {
        if connection.is_ready() {
            let mut idle = self.0.lock();
            idle.connections.push_back((Instant::now() + IDLE_TIMEOUT, connection));
            if idle.closer.as_ref().is_none_or(AbortOnDropHandle::is_finished) {
                let closer = tokio::spawn(close_old(Arc::downgrade(&self.0)));
                idle.closer = Some(AbortOnDropHandle::new(closer));
            }
        }
    }
}

async fn close_old(pool: Weak<Mutex<Idle>>) {
    while let Some(next) = pool.upgrade().and_then(|idle| idle.lock().close_old()) {
        sleep_until(next).await;
    }
}

impl Idle {
    /// Gives the time to look again, unless none is left.
    fn close_old(&mut self) -> Option<Instant> {
        let now = Instant::now();
        self.connections.retain(|(expiry, _)| *expiry > now);
        if self.connections.is_empty() {
            self.closer = None;
        }
        self.connections.front().map(|(expiry, _)| *expiry)
    }
}
