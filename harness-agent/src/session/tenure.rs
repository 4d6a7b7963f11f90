use std::time::Duration;

use tokio::time::Instant;

use crate::store::{Host, SessionLease, Store, Stored};

/// A store that is always slower than a lease is in the end taken at its word.
const MAX_ASKS: usize = 3;

/// A host's hold on a session, and how long that is sure to last by the host's own clock.
#[derive(Clone)]
pub(crate) struct Tenure {
    pub(super) store: Store,
    pub(super) host: Host,
    pub(super) lease: SessionLease,
    /// Counted from before the store was asked, so it ends no later than the store's own count.
    sure_until: Instant,
}

impl Tenure {
    /// Not sure at all, until the store has extended the lease.
    pub(crate) fn new(store: Store, host: Host, lease: SessionLease) -> Self {
        Self { store, host, lease, sure_until: Instant::now() }
    }

    pub(super) fn extended(&mut self, asked_at: Instant) {
        self.sure_until = asked_at + self.host.lease;
    }

    /// Whether the session is still this host's. It asks the store only when that is in doubt.
    pub(crate) async fn holds(&mut self) -> Stored<bool> {
        let extend = || self.store.backend.extend(&self.host, self.lease);
        confirm(&mut self.sure_until, self.host.lease, extend).await
    }
}

/// Whether a lease still holds, extending it first if `sure_until` has passed.
pub(crate) async fn confirm<Extended: Future<Output = Stored<bool>>>(
    sure_until: &mut Instant,
    length: Duration,
    extend: impl Fn() -> Extended,
) -> Stored<bool> {
    // An answer can itself be older than a lease, if the host was paused while it waited.
    for _ in 0..MAX_ASKS {
        let now = Instant::now();
        if now < *sure_until {
            break;
        } else if !extend().await? {
            return Ok(false);
        }
        *sure_until = now + length;
    }
    Ok(true)
}
