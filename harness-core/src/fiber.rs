use std::{fmt, sync::Arc};

use crate::{
    context::Context,
    dispatch_leases::DispatchLeases,
    effect::Undoing,
    error::{BoxError, Cause, Error},
    graph::{Ending, FiberState, Graph, Intent, Phase, Slot, until_idle},
    lease::NodeId,
    plugin::Mount,
    runtime::{Loader, Runtime},
};

/// # Plugins
impl Context {
    /// Mounts a plugin as a child of this one, with which it will go. It loads in the background
    /// as soon as its services are there, so the order of mounting does not matter.
    pub fn mount(&self, plugin: impl Into<Mount>) -> Result<Fiber, Error> {
        let Mount(blueprint) = plugin.into();
        let runtime = Arc::clone(&self.0.runtime);
        let realms = self.0.realms.clone();
        let slot = runtime.update(|graph| graph.mount(&self.0.owner, realms, &blueprint))?;
        Ok(Fiber { runtime, slot, name: blueprint.name })
    }

    /// Unloads this plugin and leaves it [failed](FiberState::Failed), for one that has lost
    /// something it cannot work without. It does nothing once the plugin is unloading.
    pub fn fail(&self, error: impl Into<BoxError>) {
        let cause = Cause::Error(error.into().into());
        self.0.runtime.update(|graph| graph.fail(&self.0.owner, &cause));
    }
}

/// A handle on a mounted plugin. It stays valid across replacements, and dropping it changes
/// nothing.
///
/// Each change starts when its method is called and always runs to its end, so dropping the
/// returned future never leaves a half state. A caller that holds a [`Lease`](crate::Lease) on the
/// plugin and awaits its unload waits until the drain deadline.
///
/// ```
/// use harness_core::{FiberState, Kernel, plugin};
///
/// # #[tokio::main] async fn main() -> Result<(), harness_core::BoxError> {
/// let kernel = Kernel::new();
/// let fiber = kernel.mount(plugin("v1", |_| async { Ok(()) }))?;
/// fiber.ready().await?;
///
/// let broken = plugin("v2", |_| async { Err("no database".into()) });
/// assert!(fiber.replace(broken).await.is_err());
/// assert_eq!(fiber.state(), FiberState::Active); // v1 never noticed
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Fiber {
    runtime: Arc<Runtime>,
    slot: Arc<Slot>,
    name: Arc<str>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Order {
    MakeBeforeBreak,
    BreakBeforeMake,
}

impl Fiber {
    /// Its state at this instant.
    pub fn state(&self) -> FiberState {
        let graph = self.runtime.read();
        graph.current(&self.slot).map_or(FiberState::Disposed, |(_, node)| node.phase.state())
    }

    /// Waits until it is active, or fails with the reason why it is not: its load failed, it is
    /// disposed, or it lacks a service and nothing is loading that might provide one.
    ///
    /// Called from another plugin's `load`, the last case lasts until that load's deadline.
    pub async fn ready(&self) -> Result<(), Error> {
        let busy = self.runtime.read().busy.clone();
        let mut suspension = None;
        loop {
            let (changed, idle) = (self.slot.changed.notified(), busy.wait());
            if let Some(readiness) = self.readiness(&self.runtime.read()) {
                return readiness;
            }
            suspension.get_or_insert_with(DispatchLeases::suspend);
            tokio::select! {
                () = changed => {}
                () = idle => tokio::task::yield_now().await,
            }
        }
    }

    fn readiness(&self, graph: &Graph<Loader>) -> Option<Result<(), Error>> {
        let Some((id, node)) = graph.current(&self.slot) else {
            return Some(Err(Error::gone(&self.name)));
        };
        match &node.phase {
            Phase::Active(_) => Some(Ok(())),
            Phase::Failed(failure) => Some(Err(failure.error.clone())),
            Phase::Pending if node.intent == Intent::Run && graph.busy.is_empty() => {
                Some(Err(graph.unsatisfied(id)))
            }
            _ => None,
        }
    }

    /// Loads it again if it has failed.
    pub fn retry(&self) {
        self.runtime.update(|graph| {
            if let Some((id, _)) = graph.current(&self.slot) {
                graph.retry(id);
            }
        });
    }

    /// Removes it for good. What it and its children registered is out of sight when this
    /// returns. Then its dependents and children unload, its calls drain, and its cleanups run.
    pub fn dispose(&self) -> Undoing {
        let ending = self.runtime.update(|graph| graph.dispose(graph.current(&self.slot)?.0));
        let nodes = self.slot.nodes.clone();
        Undoing::after_drain(async move {
            nodes.wait().await;
            ending.and_then(|ending| ending.get().cloned()).unwrap_or_default()
        })
    }

    /// Swaps in other code with no gap.
    ///
    /// The candidate and its children load out of sight. If any of them fails, or the candidate
    /// lacks a service while the old plugin is loading or active, they are undone and the old
    /// plugin never notices. A service that would go with the old plugin counts as lacking.
    /// Otherwise one commit switches every service, listener and registry entry.
    ///
    /// Replacements and restarts of one fiber take effect in the order of the calls.
    ///
    /// The future completes at that commit. Calls in flight finish on the old code, which the
    /// returned [`Undoing`] waits for. Plugins that require a replaced service restart.
    pub fn replace<P: Into<Mount>>(
        &self,
        candidate: P,
    ) -> impl Future<Output = Result<Undoing, Error>> + Send + use<P> {
        self.begin(candidate.into(), Order::MakeBeforeBreak)
    }

    /// Swaps in other code for a plugin that holds something exclusive, such as a port: unloads
    /// the old, loads the new, and loads the old again if the new fails.
    pub fn restart<P: Into<Mount>>(
        &self,
        candidate: P,
    ) -> impl Future<Output = Result<(), Error>> + Send + use<P> {
        let restart = self.begin(candidate.into(), Order::BreakBeforeMake);
        async {
            let _suspension = DispatchLeases::suspend();
            restart.await.map(drop)
        }
    }

    fn begin(
        &self,
        candidate: Mount,
        order: Order,
    ) -> impl Future<Output = Result<Undoing, Error>> + Send + use<> {
        // Both are taken here, because tasks do not start in the order in which they are spawned.
        let (previous, turn) = self.slot.queue_swap();
        let busy = self.runtime.read().busy.token();
        let swap = self.clone().swap(candidate, order);
        let task = self.runtime.spawn(async move {
            let _held = (turn, busy);
            if let Some(previous) = previous {
                previous.await.ok();
            }
            swap.await
        });
        let name = Arc::clone(&self.name);
        async move {
            let old = task.await.map_err(|_| Error::gone(&name))??;
            Ok(Undoing::after_drain(async move { old.wait().await.clone() }))
        }
    }

    async fn swap(self, candidate: Mount, order: Order) -> Result<Ending, Error> {
        if order == Order::BreakBeforeMake {
            // An earlier version that is still draining may hold the exclusive thing too.
            until_idle(&self.slot.draining).await;
        }
        let (old, was_running) = {
            let graph = self.runtime.read();
            let old = graph.replaceable(&self.slot, &self.name)?;
            (old, graph.nodes[&old].phase.life().is_some())
        };
        if order == Order::MakeBeforeBreak {
            return self.switch(old, &candidate, false).await;
        }
        self.bring_to_rest(old, Intent::Pause).await;
        let outcome = self.switch(old, &candidate, was_running).await;
        if outcome.is_err() {
            self.bring_to_rest(old, Intent::Run).await;
        }
        outcome
    }

    async fn switch(&self, old: NodeId, new: &Mount, must_load: bool) -> Result<Ending, Error> {
        let (candidate, busy) = self.runtime.update(|graph| graph.stage(old, &new.0))?;
        let refusal = loop {
            busy.wait().await;
            match self.runtime.update(|graph| graph.commit(candidate, &self.name, must_load)) {
                Ok(Some(ending)) => return Ok(ending),
                Ok(None) => {}
                Err(refusal) => break refusal,
            }
        };
        if let Some(ending) = self.runtime.update(|graph| graph.abandon(old, candidate)) {
            ending.wait().await;
        }
        Err(refusal)
    }

    async fn bring_to_rest(&self, id: NodeId, intent: Intent) {
        self.runtime.update(|graph| graph.intend(id, intent));
        loop {
            let changed = self.slot.changed.notified();
            if !matches!(self.state(), FiberState::Loading | FiberState::Unloading) {
                return;
            }
            changed.await;
        }
    }
}

impl fmt::Debug for Fiber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fiber").field("name", &self.name).field("state", &self.state()).finish()
    }
}
