//! Getting audit records to their sinks, without holding up the calls that they describe.

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use futures::future::{BoxFuture, join_all};
use harness_core::{BoxError, Cause, Context, Emit, Plugin, Registry};
use tokio::{
    sync::{mpsc, oneshot},
    time::timeout,
};

use crate::{
    guards::{Guards, lease_all},
    json,
    record::AuditRecord,
    store::{AuditRow, Owner, Store},
};

/// With each audit record, before any sink has it. It is for counting; a sink is for keeping.
pub const AUDITED: Emit<AuditRecord> = Emit::new("audit/recorded");

/// With the number of records that a sink has just failed to take.
pub const AUDIT_LOST: Emit<u64> = Emit::new("audit/lost");

const SINKS: Registry<String, Queue> = Registry::new("audit sink").tracking_vacancies();
const STORE_SINK: &str = "store";
const QUEUE_LENGTH: usize = 16_384;
const BATCH_LENGTH: usize = 256;
/// For one batch, and for a caller that waits until its record is stored.
pub(crate) const WRITE_TIMEOUT: Duration = Duration::from_secs(10);

type Batch = Vec<Arc<AuditRecord>>;
type Write = Arc<dyn Fn(Batch) -> BoxFuture<'static, Result<(), BoxError>> + Send + Sync>;

/// A plugin that keeps audit records somewhere.
///
/// Each sink has its own queue of 16,384 records and gets them in order, in batches. A record that
/// does not fit, or whose batch fails or takes over 10 s, is lost: it is logged and counted. With
/// [`strict_audit`](crate::Settings::strict_audit), no handler runs until every sink has its
/// `capability.started`.
///
/// ```
/// let to_stdout = harness_agent::AuditSink::new("stdout", |records| async move {
///     for record in records {
///         println!("{}", serde_json::to_string(&record)?);
///     }
///     Ok(())
/// });
/// ```
#[derive(Clone)]
#[must_use = "a sink does nothing until it is mounted"]
pub struct AuditSink {
    name: String,
    write: Write,
}

impl AuditSink {
    /// A sink whose records are stored when `write` succeeds.
    pub fn new<F, Fut>(name: impl Into<String>, write: F) -> Self
    where
        F: Fn(Vec<Arc<AuditRecord>>) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        Self { name: name.into(), write: Arc::new(move |batch| Box::pin(write(batch))) }
    }

    /// The sink that [`Agent::audit`](crate::Agent::audit) reads.
    pub fn store(store: Store) -> Self {
        Self::new(STORE_SINK, move |batch| {
            let (store, rows) = (store.clone(), batch.iter().map(|record| row(record)).collect());
            async move { Ok(store.backend.append_audit(rows).await?) }
        })
    }
}

fn row(record: &AuditRecord) -> AuditRow {
    let tenant = record.actor.tenant.as_deref().map(str::to_owned);
    AuditRow {
        owner: Owner { tenant, actor: record.actor.id.to_string() },
        capability_id: record.capability_id.as_deref().map(str::to_owned),
        execution_id: record.execution_id.to_string(),
        body: json::encode(record),
    }
}

impl Plugin for AuditSink {
    async fn load(&self, ctx: Context) -> Result<(), BoxError> {
        let (sender, receiver) = mpsc::channel(QUEUE_LENGTH);
        let losses =
            Arc::new(Losses { ctx: ctx.clone(), sink: self.name.clone(), total: 0.into() });
        ctx.spawn("writer", write_batches(receiver, Arc::clone(&self.write), Arc::clone(&losses)))?;

        let queue = Queue { sender, losses };
        let last = queue.clone();
        ctx.on_unload("flush", || async move {
            last.confirm(None).await.then_some(()).ok_or("audit records were lost".into())
        })?;
        ctx.register(&SINKS, self.name.clone(), queue)?;
        Ok(())
    }

    fn name(&self) -> &str {
        &self.name
    }
}

impl fmt::Debug for AuditSink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AuditSink").field("name", &self.name).finish_non_exhaustive()
    }
}

/// A record, a request to hear when all before it is stored, or both.
type Item = (Option<Arc<AuditRecord>>, Option<oneshot::Sender<()>>);

#[derive(Clone)]
struct Queue {
    sender: mpsc::Sender<Item>,
    losses: Arc<Losses>,
}

impl Queue {
    fn push(&self, record: &Arc<AuditRecord>) {
        if self.sender.try_send((Some(Arc::clone(record)), None)).is_err() {
            self.losses.add(1, "its queue is full");
        }
    }

    async fn confirm(&self, record: Option<Arc<AuditRecord>>) -> bool {
        let (stored, is_stored) = oneshot::channel();
        let confirm = async {
            self.sender.send((record, Some(stored))).await.is_ok() && is_stored.await.is_ok()
        };
        timeout(WRITE_TIMEOUT, confirm).await.unwrap_or(false)
    }
}

struct Losses {
    ctx: Context,
    sink: String,
    total: AtomicU64,
}

impl Losses {
    fn add(&self, count: u64, why: &str) {
        let before = self.total.fetch_add(count, Ordering::Relaxed);
        // Each time the total doubles, so that a sink that is down does not flood the log.
        if (before + count).checked_ilog2() > before.checked_ilog2() {
            tracing::error!(
                sink = self.sink,
                lost = before + count,
                "audit records are lost: {why}"
            );
        }
        self.ctx.emit(&AUDIT_LOST, &count);
    }
}

async fn write_batches(mut queue: mpsc::Receiver<Item>, write: Write, losses: Arc<Losses>) {
    let mut items = Vec::new();
    while queue.recv_many(&mut items, BATCH_LENGTH).await > 0 {
        let batch: Batch = items.iter_mut().filter_map(|(record, _)| record.take()).collect();
        let count = batch.len() as u64;
        let written = match count {
            0 => Ok(()),
            _ => Cause::catch_within(WRITE_TIMEOUT, async { write(batch).await }).await,
        };
        let waiting = items.drain(..).filter_map(|(_, stored)| stored);
        match written {
            Ok(()) => waiting.for_each(|stored| stored.send(()).unwrap_or(())),
            Err(cause) => {
                tracing::warn!(target: crate::CAUSES, sink = losses.sink, "a sink failed: {cause}");
                losses.add(count, "the sink failed");
            }
        }
    }
}

/// Queues a record for every sink.
pub(crate) fn record(ctx: &Context, record: AuditRecord) {
    ctx.emit(&AUDITED, &record);
    let (record, sinks) = (Arc::new(record), lease_all(ctx, &SINKS));
    sinks.present.iter().for_each(|sink| sink.push(&record));
    note_absence(ctx, &sinks);
}

fn note_absence(ctx: &Context, sinks: &Guards<Queue>) {
    if let Some(sink) = &sinks.vacant {
        tracing::warn!(sink, "an audit record is lost: the sink is not running");
        ctx.emit(&AUDIT_LOST, &1);
    }
}

/// Like [`record`], and waits. False unless there are sinks and every one has stored it.
pub(crate) async fn record_durably(ctx: &Context, record: AuditRecord) -> bool {
    ctx.emit(&AUDITED, &record);
    let (record, sinks) = (Arc::new(record), lease_all(ctx, &SINKS));
    note_absence(ctx, &sinks);
    let stored =
        join_all(sinks.present.iter().map(|sink| sink.confirm(Some(Arc::clone(&record))))).await;
    sinks.vacant.is_none() && !stored.is_empty() && stored.into_iter().all(|stored| stored)
}

/// Waits until the store has what this host has recorded so far, or has failed to take it.
pub(crate) async fn flush_store(ctx: &Context) {
    if let Some(sink) = ctx.lease(&SINKS, STORE_SINK) {
        sink.confirm(None).await;
    }
}
