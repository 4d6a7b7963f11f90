use std::{sync::Arc, time::Duration};

use harness_core::{BoxError, Context, Plugin, ServiceName};
use tokio::time::{Instant, sleep};

use crate::store::{Prunable, STORE, Store, Stored};

/// How many rows one transaction deletes. A session goes in a transaction of its own.
const BATCH: usize = 256;
const SHORTEST_PERIOD: Duration = Duration::from_secs(1);
const LONGEST_PERIOD: Duration = Duration::from_secs(3600);

/// The plugin that deletes what has grown old, for good. What it is given no age for is kept.
///
/// It looks when it is loaded and then every tenth of the shortest age, but at least hourly. It
/// works in small transactions, and rests after each for as long as that took. Any number of hosts
/// may run it.
///
/// ```
/// # use std::time::Duration;
/// const DAY: Duration = Duration::from_secs(86_400);
/// let retention = harness_agent::Retention::default().sessions(90 * DAY).audit(400 * DAY);
/// # let _ = retention;
/// ```
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct Retention {
    sessions: Option<Duration>,
    approvals: Option<Duration>,
    audit: Option<Duration>,
    idempotency_keys: Option<Duration>,
}

impl Retention {
    /// Deletes a session this long after it was last written, unless it has an unfinished turn or
    /// an unsettled approval. Its invocation ids can then be used anew.
    pub fn sessions(self, age: Duration) -> Self {
        Self { sessions: Some(age), ..self }
    }

    /// Deletes an approval this long after it was settled.
    pub fn approvals(self, age: Duration) -> Self {
        Self { approvals: Some(age), ..self }
    }

    /// Deletes an audit record from the store this long after it was stored.
    pub fn audit(self, age: Duration) -> Self {
        Self { audit: Some(age), ..self }
    }

    /// Forgets a call's [idempotency key](crate::CallRequest::idempotency_key) and outcome this
    /// long after they were stored. The same call then runs again, so choose an age that no
    /// caller's retries, and no approval's wait, outlast.
    pub fn idempotency_keys(self, age: Duration) -> Self {
        Self { idempotency_keys: Some(age), ..self }
    }

    async fn pass(&self, store: &Store) -> Stored<()> {
        let sessions = delete_sessions(store, self.sessions).await?;
        store.free_attachments().await;
        let approvals = prune(store, Prunable::Approvals, self.approvals).await?;
        let audit = prune(store, Prunable::Audit, self.audit).await?;
        let keys = prune(store, Prunable::Keys, self.idempotency_keys).await?;
        if sessions + approvals + audit + keys > 0 {
            store.backend.scrub().await;
            tracing::info!(sessions, approvals, audit, keys, "deleted what had grown old");
        }
        Ok(())
    }
}

async fn delete_sessions(store: &Store, age: Option<Duration>) -> Stored<usize> {
    let Some(age) = age else { return Ok(0) };
    let (mut deleted, mut after) = (0, 0);
    loop {
        let idle = gently(store.backend.idle_sessions(age, after, BATCH)).await?;
        for session in &idle {
            deleted += usize::from(gently(store.backend.delete_if_idle(*session, age)).await?);
        }
        let Some(last) = idle.get(BATCH - 1) else { return Ok(deleted) };
        after = *last;
    }
}

async fn prune(store: &Store, rows: Prunable, age: Option<Duration>) -> Stored<usize> {
    let Some(age) = age else { return Ok(0) };
    let mut deleted = 0;
    loop {
        let batch = gently(store.backend.prune(rows, age, BATCH)).await?;
        deleted += batch;
        if batch < BATCH {
            return Ok(deleted);
        }
    }
}

/// The busier the store, the longer it is left alone.
async fn gently<T>(work: impl Future<Output = T>) -> T {
    let start = Instant::now();
    let output = work.await;
    sleep(start.elapsed()).await;
    output
}

impl Plugin for Retention {
    async fn load(&self, ctx: Context) -> Result<(), BoxError> {
        let ages = [self.sessions, self.approvals, self.audit, self.idempotency_keys];
        let Some(shortest) = ages.into_iter().flatten().min() else { return Ok(()) };
        if shortest.is_zero() {
            return Err("an age of zero would keep nothing; leave it out to keep everything".into());
        }
        let period = (shortest / 10).clamp(SHORTEST_PERIOD, LONGEST_PERIOD);
        let (retention, store): (_, Arc<Store>) = (*self, ctx.require(&STORE)?);
        ctx.spawn("retention", async move {
            loop {
                if let Err(error) = retention.pass(&store).await {
                    tracing::warn!("old rows are kept until the next try: {error}");
                }
                sleep(period).await;
            }
        })?;
        Ok(())
    }

    fn name(&self) -> &str {
        "retention"
    }

    fn requires(&self) -> Vec<ServiceName> {
        vec![STORE.name()]
    }
}
