//! Getting audit records to their sinks, with a call's own commits or in the background.

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use futures::future::{BoxFuture, join_all};
use harness_core::{Actor, BoxError, Cause, Context, Emit, Plugin, Registry};
use tokio::{
    sync::{mpsc, oneshot},
    time::{sleep, timeout},
};

use crate::{
    error::new_id,
    guards::{Guards, lease_all},
    json,
    record::{AuditKind, AuditRecord, Surface},
    store::{AuditLine, AuditRow, Owner, Store, StoreError},
};

/// With each audit record. It is for counting; a sink is for keeping.
pub const AUDITED: Emit<AuditRecord> = Emit::new("audit/recorded");

/// With the number of records that a sink has just failed to take.
pub const AUDIT_LOST: Emit<u64> = Emit::new("audit/lost");

const SINKS: Registry<String, Queue> = Registry::new("audit sink").tracking_vacancies();
const STORE_SINK: &str = "store";
const QUEUE_LENGTH: usize = 16_384;
const BATCH_LENGTH: usize = 256;
/// For one batch, and for a caller that waits until its record is stored.
const WRITE_TIMEOUT: Duration = Duration::from_secs(10);
const RETRY_INTERVAL: Duration = Duration::from_millis(250);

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
    store: Option<Store>,
}

impl AuditSink {
    /// A sink whose records are stored when `write` succeeds.
    pub fn new<F, Fut>(name: impl Into<String>, write: F) -> Self
    where
        F: Fn(Vec<Arc<AuditRecord>>) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        Self {
            name: name.into(),
            write: Arc::new(move |batch| Box::pin(write(batch))),
            store: None,
        }
    }

    /// The sink that [`Agent::audit`](crate::Agent::audit) reads. In the agent's own store, a call's
    /// records are committed with its start and its result. The others wait out an outage.
    pub fn store(store: Store) -> Self {
        let backend = Arc::clone(&store.backend);
        let sink = Self::new(STORE_SINK, move |batch| {
            let (backend, rows) = (Arc::clone(&backend), batch.iter().map(|it| row(it)).collect());
            async move { Ok(backend.append_audit(rows).await?) }
        });
        Self { store: Some(store), ..sink }
    }
}

/// # Records of your own
///
/// ```
/// use harness_agent::{AuditKind, AuditRecord};
/// use harness_core::{Actor, Context};
///
/// /// For a route on which an admin reads the session of another.
/// fn note_reading(ctx: &Context, admin: &Actor, owner: &str, session: &str) {
///     let mut record = AuditRecord::direct(AuditKind::SessionRead, admin);
///     (record.owner, record.session_id) = (Some(owner.into()), Some(session.into()));
///     record.send(ctx);
/// }
/// ```
impl AuditRecord {
    /// A record of what `actor` does now, on the surface `direct` and outside any call.
    pub fn direct(kind: AuditKind, actor: &Actor) -> Self {
        Self::new(kind, new_id().into(), actor, Surface::Direct)
    }

    /// Queues it for each [`AuditSink`] in the kernel of `ctx`, without waiting.
    pub fn send(self, ctx: &Context) {
        record(ctx, self);
    }
}

fn row(record: &AuditRecord) -> AuditRow {
    let tenant = record.actor.tenant.as_deref().map(str::to_owned);
    let rest = AuditRecord { execution_id: Arc::default(), capability_id: None, ..record.clone() };
    let line = AuditLine {
        capability_id: record.capability_id.as_deref().map(str::to_owned),
        execution_id: record.execution_id.to_string(),
        body: json::encode(&rest),
    };
    AuditRow { owner: Owner { tenant, actor: record.actor.id.to_string() }, line }
}

/// The record that a [`row`] was made of.
pub(crate) fn decode(line: AuditLine) -> Result<AuditRecord, StoreError> {
    Ok(AuditRecord {
        execution_id: line.execution_id.into(),
        capability_id: line.capability_id.map(Into::into),
        ..json::decode(&line.body)?
    })
}

impl Plugin for AuditSink {
    async fn load(&self, ctx: Context) -> Result<(), BoxError> {
        let (sender, receiver) = mpsc::channel(QUEUE_LENGTH);
        let losses =
            Arc::new(Losses { ctx: ctx.clone(), sink: self.name.clone(), total: 0.into() });
        ctx.spawn("writer", write_batches(receiver, self.clone(), Arc::clone(&losses)))?;

        let queue = Queue { sender, losses, store: self.store.clone() };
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
    store: Option<Store>,
}

impl Queue {
    fn writes_to(&self, store: &Store) -> bool {
        self.store.as_ref().is_some_and(|own| Arc::ptr_eq(&own.backend, &store.backend))
    }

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

async fn write_batches(mut queue: mpsc::Receiver<Item>, sink: AuditSink, losses: Arc<Losses>) {
    let mut items = Vec::new();
    while queue.recv_many(&mut items, BATCH_LENGTH).await > 0 {
        let batch: Batch = items.iter_mut().filter_map(|(record, _)| record.take()).collect();
        let count = batch.len() as u64;
        let written = match sink.store {
            _ if count == 0 => Ok(()),
            Some(_) => Cause::catch(write_patiently(&sink.write, batch)).await,
            None => Cause::catch_within(WRITE_TIMEOUT, async { (sink.write)(batch).await }).await,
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

/// The queue bounds what waits meanwhile.
async fn write_patiently(write: &Write, batch: Batch) -> Result<(), BoxError> {
    loop {
        match write(batch.clone()).await {
            Err(error) if matches!(error.downcast_ref(), Some(StoreError::Unavailable(_))) => {
                sleep(RETRY_INTERVAL).await;
            }
            written => return written,
        }
    }
}

/// Queues a record for every sink.
pub(crate) fn record(ctx: &Context, record: AuditRecord) {
    Records::new(ctx).push(record);
}

/// Records that wait for the commit which they tell of, so that the store gets both or neither.
/// They reach every sink that does not have them yet when this is dropped.
pub(crate) struct Records {
    ctx: Context,
    records: Vec<AuditRecord>,
    /// The store that has committed them.
    stored_in: Option<Store>,
}

impl Records {
    pub(crate) fn new(ctx: &Context) -> Self {
        Self { ctx: ctx.clone(), records: Vec::new(), stored_in: None }
    }

    pub(crate) fn push(&mut self, record: AuditRecord) {
        self.records.push(record);
    }

    pub(crate) fn append(&mut self, other: &mut Self) {
        self.records.append(&mut other.records);
    }

    pub(crate) fn take(&mut self) -> Self {
        Self {
            records: std::mem::take(&mut self.records),
            ctx: self.ctx.clone(),
            stored_in: self.stored_in.take(),
        }
    }

    /// Takes back what turned out not to have happened.
    pub(crate) fn retract(&mut self, is_false: impl Fn(AuditKind) -> bool) {
        self.records.retain(|record| !is_false(record.kind));
    }

    /// What to commit to `store`, which is nothing unless that is a sink.
    pub(crate) fn rows(&self, store: &Store) -> Vec<AuditRow> {
        let is_sink = || self.ctx.lease(&SINKS, STORE_SINK).is_some_and(|it| it.writes_to(store));
        if self.records.is_empty() || !is_sink() {
            Vec::new()
        } else {
            self.records.iter().map(row).collect()
        }
    }

    /// Notes that the [`rows`](Self::rows) have been committed.
    pub(crate) fn committed_to(&mut self, store: &Store) {
        self.stored_in = Some(store.clone());
    }

    /// Hands them on, and waits. False unless there are sinks and each has stored every start.
    pub(crate) async fn confirm_starts(mut self) -> bool {
        let (sinks, mut is_stored) = (lease_all(&self.ctx, &SINKS), true);
        for record in std::mem::take(&mut self.records) {
            let record = self.announce(record, &sinks);
            if record.kind == AuditKind::Started {
                let confirms = self.lacking(&sinks).map(|it| it.confirm(Some(Arc::clone(&record))));
                is_stored &= join_all(confirms).await.into_iter().all(|stored| stored);
            } else {
                self.lacking(&sinks).for_each(|sink| sink.push(&record));
            }
        }
        is_stored && sinks.vacant.is_none() && !sinks.present.is_empty()
    }

    fn announce(&self, record: AuditRecord, sinks: &Guards<Queue>) -> Arc<AuditRecord> {
        self.ctx.emit(&AUDITED, &record);
        if let Some(sink) = &sinks.vacant {
            tracing::warn!(sink, "an audit record is lost: the sink is not running");
            self.ctx.emit(&AUDIT_LOST, &1);
        }
        Arc::new(record)
    }

    fn lacking<'s>(&'s self, sinks: &'s Guards<Queue>) -> impl Iterator<Item = &'s Queue> {
        let has_them = |sink: &Queue| self.stored_in.as_ref().is_some_and(|it| sink.writes_to(it));
        sinks.present.iter().map(|sink| &**sink).filter(move |sink| !has_them(sink))
    }
}

impl Drop for Records {
    fn drop(&mut self) {
        if self.records.is_empty() {
            return;
        }
        let sinks = lease_all(&self.ctx, &SINKS);
        for record in std::mem::take(&mut self.records) {
            let record = self.announce(record, &sinks);
            self.lacking(&sinks).for_each(|sink| sink.push(&record));
        }
    }
}

/// Waits until the store has what this host has recorded so far, or has failed to take it.
pub(crate) async fn flush_store(ctx: &Context) {
    if let Some(sink) = ctx.lease(&SINKS, STORE_SINK) {
        sink.confirm(None).await;
    }
}
