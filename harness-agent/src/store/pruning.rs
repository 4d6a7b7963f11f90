//! What every store does so as not to grow for ever. Ages are by the store's clock.

use std::time::Duration;

use async_trait::async_trait;

use super::backend::{SessionNo, Stored};

/// Rows that can go one by one, with nothing that depends on them.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Prunable {
    /// Approvals and deferred calls, aged from when they were settled. Of one that has an
    /// idempotency key, the key and the id stay.
    Approvals,
    /// Likewise. An approval that had one stays without it.
    Keys,
    Audit,
}

/// A session is idle for as long as it has not been written, unless it has an unfinished turn or
/// an unsettled execution.
#[async_trait]
pub(crate) trait Pruning: Send + Sync {
    /// The sessions with numbers above `after` that have been idle for `age`, in order.
    async fn idle_sessions(
        &self,
        age: Duration,
        after: SessionNo,
        limit: usize,
    ) -> Stored<Vec<SessionNo>>;

    /// Deletes a session as [`delete`](super::Backend::delete) does, unless it has come to life.
    async fn delete_if_idle(&self, session: SessionNo, age: Duration) -> Stored<bool>;

    /// Deletes at most `limit` rows of at least this age, and says how many.
    async fn prune(&self, rows: Prunable, age: Duration, limit: usize) -> Stored<usize>;

    /// Does what it can to remove deleted rows from the database's own logs.
    async fn scrub(&self) {}
}
