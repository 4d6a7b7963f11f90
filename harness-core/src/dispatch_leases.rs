//! The leases that an asynchronous dispatch holds on its listeners' plugins.
//!
//! A listener may await the disposal of one of those plugins, its own included. That would wait for
//! this very dispatch, so a wait that may depend on a drain suspends the leases while it lasts.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio_util::task::task_tracker::TaskTrackerToken;

use crate::lease::Owner;

tokio::task_local! {
    /// The innermost dispatch that the running code is part of.
    static DISPATCH: Arc<DispatchLeases>;
}

pub(crate) struct DispatchLeases {
    state: Mutex<State>,
    outer: Option<Arc<Self>>,
}

struct State {
    /// One for each listener, in order.
    leases: Vec<(Arc<Owner>, Option<TaskTrackerToken>)>,
    suspensions: usize,
}

impl DispatchLeases {
    /// The caller holds the listeners' table, so none of the owners has finished draining.
    pub(crate) fn new<'a>(owners: impl Iterator<Item = &'a Arc<Owner>>) -> Arc<Self> {
        let leases = owners.map(|owner| (Arc::clone(owner), Some(owner.calls.token()))).collect();
        let state = Mutex::new(State { leases, suspensions: 0 });
        Arc::new(Self { state, outer: DISPATCH.try_with(Arc::clone).ok() })
    }

    /// Runs `dispatch`, and ends the leases with it even if a listener has kept its `Next`.
    pub(crate) async fn hold<F: Future>(self: Arc<Self>, dispatch: F) -> F::Output {
        let _release = Release(&self);
        DISPATCH.scope(Arc::clone(&self), dispatch).await
    }

    /// Whether the listener at `index` may start, which it must not once its plugin may clean up.
    pub(crate) fn admits(&self, index: usize) -> bool {
        let (owner, lease) = &self.state.lock().leases[index];
        !owner.overdue.is_cancelled() && (lease.is_some() || !owner.calls.is_closed())
    }

    /// Suspends the leases of every dispatch that the running code is part of.
    pub(crate) fn suspend() -> Suspension {
        let suspension = Suspension(DISPATCH.try_with(Arc::clone).ok());
        suspension.dispatches().for_each(Self::release);
        suspension
    }

    fn release(&self) {
        let mut state = self.state.lock();
        state.suspensions += 1;
        state.leases.iter_mut().for_each(|(_, lease)| *lease = None);
    }

    fn resume(&self) {
        let mut state = self.state.lock();
        state.suspensions -= 1;
        if state.suspensions == 0 {
            state.leases.iter_mut().for_each(|(owner, lease)| *lease = owner.begin_call());
        }
    }
}

struct Release<'a>(&'a DispatchLeases);

impl Drop for Release<'_> {
    fn drop(&mut self) {
        self.0.release();
    }
}

/// Dropping it takes the leases again, on the plugins that have not begun to unload.
#[must_use]
pub(crate) struct Suspension(Option<Arc<DispatchLeases>>);

impl Suspension {
    fn dispatches(&self) -> impl Iterator<Item = &DispatchLeases> {
        std::iter::successors(self.0.as_deref(), |dispatch| dispatch.outer.as_deref())
    }
}

impl Drop for Suspension {
    fn drop(&mut self) {
        self.dispatches().for_each(DispatchLeases::resume);
    }
}
