use std::{fmt, ops::Deref, sync::Arc};

use tokio_util::{
    sync::CancellationToken,
    task::{TaskTracker, task_tracker::TaskTrackerToken},
};

use crate::identity::PluginIdentity;

pub(crate) type NodeId = u64;

/// A fiber's path from the root, which orders listeners. A replacement keeps it, so an update moves
/// neither a plugin's hooks nor those of its children.
pub(crate) type Rank = Arc<[NodeId]>;

/// One load of one fiber, as what it registered sees it. A fiber that loads again gets a new one,
/// which is how a context left over from the previous load is known to be stale.
pub(crate) struct Owner {
    pub(crate) node: NodeId,
    pub(crate) rank: Rank,
    pub(crate) name: Arc<str>,
    pub(crate) identity: Option<PluginIdentity>,
    /// Children, dependents and its own load: all end before it unloads, however long they take.
    pub(crate) users: TaskTracker,
    /// Calls in flight, which get until the drain deadline.
    pub(crate) calls: TaskTracker,
    pub(crate) overdue: CancellationToken,
}

impl Owner {
    /// Counts a call, unless the unload has begun.
    pub(crate) fn begin_call(&self) -> Option<TaskTrackerToken> {
        // Counted before the check: a drain that starts in between then waits for this call.
        let call = self.calls.token();
        (!self.calls.is_closed()).then_some(call)
    }
}

/// A value in use. While a lease is held, the plugin that registered the value does not run its
/// cleanups, so hold one for the length of a call and no longer.
///
/// If the plugin is unloading and the drain deadline passes, the lease is
/// [cancelled](Self::cancelled) and the cleanups run regardless.
pub struct Lease<T: ?Sized> {
    value: Arc<T>,
    owner: Arc<Owner>,
    _call: TaskTrackerToken,
}

impl<T: ?Sized> Lease<T> {
    /// `None` if the owner has begun to unload.
    pub(crate) fn acquire(value: &Arc<T>, owner: &Arc<Owner>) -> Option<Self> {
        let call = owner.begin_call()?;
        Some(Self { value: Arc::clone(value), owner: Arc::clone(owner), _call: call })
    }

    /// Completes when the holder must stop using the value.
    pub async fn cancelled(&self) {
        self.owner.overdue.cancelled().await;
    }

    /// The identity of the plugin that registered the value, if it has one.
    pub fn identity(&self) -> Option<&PluginIdentity> {
        self.owner.identity.as_ref()
    }
}

impl<T: ?Sized> Deref for Lease<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T: ?Sized> fmt::Debug for Lease<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lease").field("plugin", &self.owner.name).finish_non_exhaustive()
    }
}
