//! The work that the graph hands out, to be done with no lock held.

use std::{borrow::Cow, sync::Arc, time::Duration};

use futures::future::{BoxFuture, join};
use parking_lot::Mutex;
use tokio::{sync::oneshot, time::timeout};
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::{
    node::{Life, Node, Undo},
    until_idle,
};
use crate::{
    error::{BoxError, Cause, Fault, discard},
    key::Realms,
    layer::Provision,
    lease::{NodeId, Owner},
};

/// How long the kernel waits for plugin code.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Timeouts {
    /// For one `load`, which then fails. 10 s by default.
    pub load: Duration,
    /// For the leases on an unloading plugin, which are then cancelled. 30 s by default.
    pub drain: Duration,
    /// For one cleanup, which is then dropped and reported; and for the holders of cancelled
    /// leases to let go. 10 s by default.
    pub cleanup: Duration,
}

impl Default for Timeouts {
    fn default() -> Self {
        let seconds = Duration::from_secs;
        Self { load: seconds(10), drain: seconds(30), cleanup: seconds(10) }
    }
}

pub(crate) enum Job<L> {
    Load(LoadJob<L>),
    Unload(UnloadJob),
    Remove(Box<Node<L>>),
    /// Something that holds a plugin's value, such as the error that it returned.
    Discard(Box<dyn Send + Sync>),
}

/// Keeps the kernel, and the stage if there is one, from looking idle.
pub(crate) type Busy = (TaskTrackerToken, Option<TaskTrackerToken>);

pub(crate) struct LoadJob<L> {
    pub(crate) loader: L,
    pub(crate) owner: Arc<Owner>,
    pub(crate) realms: Realms,
    pub(crate) required: Arc<[Arc<Provision>]>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) aborted: oneshot::Receiver<()>,
    /// Makes an unload wait until the aborted load has been dropped.
    pub(crate) loading: TaskTrackerToken,
    pub(crate) busy: Busy,
}

pub(crate) struct UnloadJob {
    pub(crate) node: NodeId,
    pub(crate) life: Life,
    pub(crate) late: LateCleanups,
    pub(crate) busy: Busy,
}

/// Cleanups that were registered after an unload began. `None` once it takes no more.
pub(crate) type LateCleanups = Arc<Mutex<Option<Vec<Cleanup>>>>;

impl Life {
    /// Waits for all that uses this load, then runs its cleanups, newest first.
    pub(crate) async fn unwind(self, late: LateCleanups, timeouts: Timeouts) -> Vec<Fault> {
        let Self { owner, bindings, effects } = self;
        // Listeners count as calls, so the withdrawn registrations must go before the drain.
        let mut cleanups = Vec::new();
        for undo in effects.into_values().rev() {
            match undo {
                Undo::Run(cleanup) => cleanups.push(cleanup),
                Undo::Withdraw(registration) => discard(registration),
            }
        }

        let drain = async {
            if timeout(timeouts.drain, owner.calls.wait()).await.is_err() {
                owner.overdue.cancel();
                if timeout(timeouts.cleanup, owner.calls.wait()).await.is_err() {
                    tracing::warn!(plugin = &*owner.name, "unloading with a lease still held");
                }
            }
        };
        // Boxed, since few unloads wait, and each would otherwise carry room for two timers.
        if !(owner.users.is_empty() && owner.calls.is_empty()) {
            Box::pin(join(until_idle(&owner.users), drain)).await;
        }

        let late = late.lock().take().unwrap_or_default();
        let mut faults = Vec::new();
        for cleanup in late.into_iter().rev().chain(cleanups) {
            faults.extend(cleanup.run(&owner, timeouts.cleanup).await.err());
        }
        bindings.into_iter().for_each(discard);
        faults
    }
}

type CleanupFn = Box<dyn FnOnce() -> BoxFuture<'static, Result<(), BoxError>> + Send>;

pub(crate) struct Cleanup {
    pub(super) label: Cow<'static, str>,
    /// Never locked: the mutex only spares users a `Sync` bound.
    function: Mutex<CleanupFn>,
}

impl Cleanup {
    pub(crate) fn new(label: Cow<'static, str>, function: CleanupFn) -> Self {
        Self { label, function: Mutex::new(function) }
    }

    pub(crate) async fn run(self, owner: &Owner, limit: Duration) -> Result<(), Fault> {
        let Self { label, function } = self;
        let outcome = Cause::catch_within(limit, async { function.into_inner()().await }).await;
        outcome.map_err(|cause| {
            let fault = Fault { fiber: owner.name.to_string(), label: label.into_owned(), cause };
            tracing::warn!("cleanup failed: {fault}");
            fault
        })
    }
}
