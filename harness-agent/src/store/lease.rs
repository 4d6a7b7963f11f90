use tokio::time::Instant;

use super::{Host, SessionLease, Store, Stored};

/// If every extension takes longer than the lease, stop asking after a few tries, or no call could
/// ever start.
const MAX_ASKS: usize = 3;

/// What a host has a lease on.
#[derive(Clone, Copy)]
pub(crate) enum Leased {
    Session(SessionLease),
    Execution { no: i64, lease_number: i64 },
}

/// A host's hold on a lease, and how long that is sure to last by the host's own clock.
#[derive(Clone)]
pub(crate) struct LeaseGuard {
    store: Store,
    host: Host,
    leased: Leased,
    /// Counted from before the store was asked, so it ends no later than the store's own count.
    sure_until: Instant,
}

impl LeaseGuard {
    /// Not sure at all, until the store has extended the lease.
    pub(crate) fn new(store: Store, host: Host, leased: Leased) -> Self {
        Self { store, host, leased, sure_until: Instant::now() }
    }

    /// The store's number for what is leased.
    pub(crate) fn number(&self) -> i64 {
        let (Leased::Session(SessionLease { session: no, .. }) | Leased::Execution { no, .. }) =
            self.leased;
        no
    }

    /// Notes that a commit, asked for at this time, has extended the lease.
    pub(crate) fn extended(&mut self, asked_at: Instant) {
        self.sure_until = asked_at + self.host.lease;
    }

    /// False if the lease is no longer this host's.
    pub(crate) async fn extend(&mut self) -> Stored<bool> {
        let (backend, host, asked_at) = (&self.store.backend, &self.host, Instant::now());
        let is_held = match self.leased {
            Leased::Session(lease) => backend.extend(host, lease).await?,
            Leased::Execution { no, lease_number } => {
                backend.extend_execution(host, no, lease_number).await?
            }
        };
        if is_held {
            self.extended(asked_at);
        }
        Ok(is_held)
    }

    /// Whether the lease is still this host's. It asks the store only when that is in doubt.
    pub(crate) async fn holds(&mut self) -> Stored<bool> {
        // An answer can itself be older than a lease, if the host was paused while it waited.
        for _ in 0..MAX_ASKS {
            if Instant::now() < self.sure_until {
                break;
            } else if !self.extend().await? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
