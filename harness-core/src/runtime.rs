//! Drives the graph: holds its lock, and runs the jobs that it hands out.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use futures::future::BoxFuture;
use parking_lot::{RwLock, RwLockReadGuard};
use tokio::{runtime::Handle, sync::Notify, task::JoinHandle};
use tokio_util::task::TaskTracker;

use crate::{
    error::{BoxError, Cause, discard},
    graph::{Graph, Job, LoadJob, Timeouts, UnloadJob},
    key::Realms,
    layer::Provision,
    lease::Owner,
};

pub(crate) type Loader =
    Arc<dyn Fn(Scope) -> BoxFuture<'static, Result<(), BoxError>> + Send + Sync>;

/// One load's view of the kernel: the inside of a `Context`.
#[derive(Clone)]
pub(crate) struct Scope {
    pub(crate) runtime: Arc<Runtime>,
    pub(crate) owner: Arc<Owner>,
    pub(crate) realms: Realms,
    pub(crate) required: Arc<[Arc<Provision>]>,
}

pub(crate) struct Runtime {
    graph: RwLock<Graph<Loader>>,
    tokio: Handle,
    pub(crate) tasks: TaskTracker,
    pub(crate) timeouts: Timeouts,
    pub(crate) registries_changed: Notify,
    last_id: AtomicU64,
}

impl Runtime {
    pub(crate) fn new(graph: Graph<Loader>, timeouts: Timeouts) -> Self {
        Self {
            graph: RwLock::new(graph),
            tokio: Handle::current(),
            tasks: TaskTracker::new(),
            timeouts,
            registries_changed: Notify::new(),
            last_id: AtomicU64::new(0),
        }
    }

    /// A number above 0 and above every earlier one, for an effect or a realm.
    pub(crate) fn next_id(&self) -> u64 {
        self.last_id.fetch_add(1, Ordering::Relaxed) + 1
    }

    pub(crate) fn read(&self) -> RwLockReadGuard<'_, Graph<Loader>> {
        self.graph.read()
    }

    /// Makes a change and all that follows from it at once, as far as any reader can tell.
    pub(crate) fn update<R>(self: &Arc<Self>, change: impl FnOnce(&mut Graph<Loader>) -> R) -> R {
        let mut graph = self.graph.write();
        let before = Arc::as_ptr(&graph.live.registries);
        let (result, jobs) = (change(&mut graph), graph.settle());
        // Whoever waits for a change holds a snapshot, which forces any change to make a copy.
        let was_copied = before != Arc::as_ptr(&graph.live.registries);
        drop(graph);
        if was_copied {
            self.registries_changed.notify_waiters();
        }
        for job in jobs {
            match job {
                Job::Load(job) => drop(self.spawn(Arc::clone(self).load(job))),
                Job::Unload(job) => drop(self.spawn(Arc::clone(self).unload(job))),
                Job::Remove(node) => node.end(),
                Job::Discard(value) => discard(value),
            }
        }
        result
    }

    /// Shutdown joins the task.
    pub(crate) fn spawn<T: Send + 'static>(
        &self,
        task: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<T> {
        self.tasks.spawn_on(task, &self.tokio)
    }

    async fn load(self: Arc<Self>, job: LoadJob<Loader>) {
        let LoadJob { loader, owner, realms, required, timeout, aborted, loading, busy } = job;
        let scope =
            Scope { runtime: Arc::clone(&self), owner: Arc::clone(&owner), realms, required };
        let limit = timeout.unwrap_or(self.timeouts.load);
        let load = Cause::catch_within(limit, async move { loader(scope).await });
        let outcome = tokio::select! {
            biased;
            _ = aborted => None,
            outcome = load => Some(outcome),
        };
        if let Some(outcome) = outcome {
            if let Err(cause) = &outcome {
                tracing::debug!(plugin = &*owner.name, "load failed: {cause}");
            }
            self.update(|graph| graph.finish_load(&owner, &outcome));
        }
        drop((loading, busy));
    }

    async fn unload(self: Arc<Self>, job: UnloadJob) {
        let UnloadJob { node, life, late, busy } = job;
        let faults = life.unwind(late, self.timeouts).await;
        self.update(|graph| graph.finish_unload(node, faults));
        drop(busy);
    }
}
