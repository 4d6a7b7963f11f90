use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, atomic::AtomicU64},
    time::Duration,
};

use parking_lot::Mutex;
use serde::Serialize;
use tokio::sync::{Notify, SetOnce, oneshot};
use tokio_util::{
    sync::CancellationToken,
    task::{TaskTracker, task_tracker::TaskTrackerToken},
};

use super::job::{Cleanup, LateCleanups};
use crate::{
    error::{Error, Fault, discard},
    identity::PluginIdentity,
    key::{Address, Realms, ServiceName},
    layer::{Provision, Registration},
    lease::{NodeId, Owner, Rank},
};

/// Where a fiber is in its life.
///
/// ```text
/// Pending -> Loading -> Active -> Unloading -> Pending | Disposed
///               \-> Unloading -> Failed
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum FiberState {
    /// A service that it requires has no provider.
    Pending,
    /// Its `load` is running. Nobody else sees what it has registered so far.
    Loading,
    /// It is loaded, and what it registered is visible.
    Active,
    /// What it registered is withdrawn; its dependents, calls and cleanups are finishing.
    Unloading,
    /// Its load failed, or it gave up, and it was undone. It tries again when its providers
    /// change, or on `retry`.
    Failed,
    /// It is gone for good.
    Disposed,
}

/// All that the graph knows of a plugin.
#[derive(Clone)]
pub(crate) struct Blueprint<L> {
    pub(crate) name: Arc<str>,
    pub(crate) requires: Vec<ServiceName>,
    pub(crate) provides: Vec<ServiceName>,
    pub(crate) identity: Option<PluginIdentity>,
    pub(crate) load_timeout: Option<Duration>,
    pub(crate) loader: L,
}

/// What a `Fiber` handle points at. It outlives replacements, each of which puts a new node in it.
pub(crate) struct Slot {
    /// Read and written only under the graph's lock.
    pub(crate) current: AtomicU64,
    pub(crate) rank: Rank,
    pub(crate) changed: Notify,
    /// Its current node, its candidate, and predecessors that are still draining.
    pub(crate) nodes: TaskTracker,
    /// Only the predecessors, which a restart waits for.
    pub(crate) draining: TaskTracker,
    /// Closes when the swap that was asked for last is over.
    last_swap: Mutex<Option<oneshot::Receiver<()>>>,
}

impl Slot {
    pub(super) fn new(first: NodeId, rank: Rank) -> Self {
        Self {
            current: AtomicU64::new(first),
            rank,
            changed: Notify::new(),
            nodes: super::idle_tracker(),
            draining: super::idle_tracker(),
            last_swap: Mutex::new(None),
        }
    }

    /// The end of the swap to wait for, and a sender to drop at the end of this one.
    pub(crate) fn queue_swap(&self) -> (Option<oneshot::Receiver<()>>, oneshot::Sender<()>) {
        let (turn, over) = oneshot::channel();
        (self.last_swap.lock().replace(over), turn)
    }
}

/// Set when a node is removed, to the cleanups of it and its children that failed.
pub(crate) type Ending = Arc<SetOnce<Vec<Fault>>>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Intent {
    Run,
    /// Stay unloaded, to make way for a restart's candidate.
    Pause,
    Dispose,
}

pub(crate) struct Node<L> {
    pub(crate) blueprint: Blueprint<L>,
    pub(crate) slot: Arc<Slot>,
    pub(crate) realms: Realms,
    pub(crate) requires: Vec<Address>,
    /// Only cycle reports use these two.
    pub(crate) declared: Vec<Address>,
    pub(crate) last_provided: Vec<Address>,
    pub(crate) phase: Phase,
    pub(crate) intent: Intent,
    pub(crate) parent: Option<NodeId>,
    pub(crate) children: BTreeSet<NodeId>,
    /// The candidate at the top of the stage that this node is in.
    pub(crate) stage: Option<NodeId>,
    /// The node that is staged to replace this one.
    pub(crate) candidate: Option<NodeId>,
    /// The load that is being undone, and the way to add to its cleanups.
    pub(super) late_cleanups: Option<(Arc<Owner>, LateCleanups)>,
    /// What it and its former children left vacant.
    pub(super) vacancies: Vec<Arc<dyn Registration>>,
    pub(crate) faults: Vec<Fault>,
    pub(crate) ending: Ending,
    _in_slot: TaskTrackerToken,
    _in_parent: Option<TaskTrackerToken>,
    _replaced: Option<TaskTrackerToken>,
}

impl<L> Node<L> {
    pub(super) fn new(blueprint: Blueprint<L>, slot: Arc<Slot>, realms: Realms) -> Self {
        let addresses = |names: &[ServiceName]| -> Vec<Address> {
            names.iter().map(|name| realms.address(name.clone())).collect()
        };
        Self {
            requires: addresses(&blueprint.requires),
            declared: addresses(&blueprint.provides),
            last_provided: Vec::new(),
            _in_slot: slot.nodes.token(),
            _in_parent: None,
            _replaced: None,
            blueprint,
            slot,
            realms,
            phase: Phase::Pending,
            intent: Intent::Run,
            parent: None,
            children: BTreeSet::new(),
            stage: None,
            candidate: None,
            late_cleanups: None,
            vacancies: Vec::new(),
            faults: Vec::new(),
            ending: Ending::default(),
        }
    }

    pub(super) fn adopt(&mut self, parent: &Owner) {
        self.parent = Some(parent.node);
        self._in_parent = Some(parent.users.token());
        self.blueprint.identity = parent.identity.clone().or(self.blueprint.identity.take());
    }

    pub(super) fn retire(&mut self) {
        self.candidate = None;
        self._replaced = Some(self.slot.draining.token());
    }

    pub(super) fn new_owner(&self, id: NodeId) -> Arc<Owner> {
        Arc::new(Owner {
            node: id,
            rank: Arc::clone(&self.slot.rank),
            name: Arc::clone(&self.blueprint.name),
            identity: self.blueprint.identity.clone(),
            users: super::idle_tracker(),
            calls: TaskTracker::new(),
            overdue: CancellationToken::new(),
        })
    }

    /// Drops the plugin before anyone who waits for the node hears that it is gone.
    pub(crate) fn end(self) {
        discard(self.blueprint);
        discard(self.phase);
        self.ending.set(self.faults).ok();
    }

    pub(super) fn enter(&mut self, phase: Phase) -> Phase {
        self.slot.changed.notify_waiters();
        std::mem::replace(&mut self.phase, phase)
    }
}

pub(crate) enum Phase {
    Pending,
    /// Dropping the sender aborts the load.
    Loading(Life, #[expect(dead_code, reason = "held for its drop")] oneshot::Sender<()>),
    Active(Life),
    Unloading(Option<Failure>),
    Failed(Failure),
}

impl Phase {
    pub(crate) fn life(&self) -> Option<&Life> {
        match self {
            Self::Loading(life, _) | Self::Active(life) => Some(life),
            _ => None,
        }
    }

    pub(super) fn life_mut(&mut self) -> Option<&mut Life> {
        match self {
            Self::Loading(life, _) | Self::Active(life) => Some(life),
            _ => None,
        }
    }

    pub(super) fn into_life(self) -> Option<Life> {
        match self {
            Self::Loading(life, _) | Self::Active(life) => Some(life),
            _ => None,
        }
    }

    pub(crate) fn state(&self) -> FiberState {
        match self {
            Self::Pending => FiberState::Pending,
            Self::Loading(..) => FiberState::Loading,
            Self::Active(_) => FiberState::Active,
            Self::Unloading(_) => FiberState::Unloading,
            Self::Failed(_) => FiberState::Failed,
        }
    }
}

pub(crate) struct Failure {
    pub(crate) error: Error,
    /// The provisions that the load ran against.
    pub(super) providers: Vec<u64>,
}

/// What one load holds.
pub(crate) struct Life {
    pub(super) owner: Arc<Owner>,
    /// One for each required service, in order.
    pub(super) bindings: Vec<Binding>,
    /// By id, which is the order of registration.
    pub(crate) effects: BTreeMap<u64, Undo>,
}

impl Life {
    pub(super) fn new(owner: Arc<Owner>, bindings: Vec<Binding>) -> Self {
        Self { owner, bindings, effects: BTreeMap::new() }
    }

    pub(super) fn providers(&self) -> impl Iterator<Item = u64> {
        self.bindings.iter().map(|binding| binding.provision.id)
    }

    pub(super) fn registrations(&self) -> Vec<Arc<dyn Registration>> {
        self.effects.values().filter_map(Undo::registration).cloned().collect()
    }

    pub(crate) fn provisions(&self) -> impl Iterator<Item = &Arc<Provision>> {
        self.effects.values().filter_map(|undo| undo.registration()?.as_provision())
    }
}

/// A dependent's hold on a service, which makes the provider wait for it to unload first.
pub(crate) struct Binding {
    pub(super) provision: Arc<Provision>,
    _holds: [TaskTrackerToken; 2],
}

impl Binding {
    pub(super) fn new(provision: &Arc<Provision>) -> Self {
        let holds = [provision.dependents.token(), provision.owner.users.token()];
        Self { provision: Arc::clone(provision), _holds: holds }
    }
}

pub(crate) enum Undo {
    Withdraw(Arc<dyn Registration>),
    Run(Cleanup),
}

impl Undo {
    pub(crate) fn registration(&self) -> Option<&Arc<dyn Registration>> {
        match self {
            Self::Withdraw(registration) => Some(registration),
            Self::Run(_) => None,
        }
    }

    pub(crate) fn label(&self) -> String {
        match self {
            Self::Withdraw(registration) => registration.label(),
            Self::Run(cleanup) => cleanup.label.to_string(),
        }
    }
}
