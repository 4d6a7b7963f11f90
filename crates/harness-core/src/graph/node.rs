use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, atomic::AtomicU64},
    time::Duration,
};

use serde::Serialize;
use tokio::sync::{Mutex, Notify, SetOnce, oneshot};
use tokio_util::{
    sync::CancellationToken,
    task::{TaskTracker, task_tracker::TaskTrackerToken},
};

use super::job::Cleanup;
use crate::{
    error::{Error, Fault},
    identity::PluginIdentity,
    key::{Address, Realms, ServiceName},
    layer::{Provision, Registration},
    lease::{NodeId, Owner},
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
    /// Its load failed and was undone. It tries again when its providers change, or on `retry`.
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
    pub(crate) rank: u64,
    pub(crate) changed: Notify,
    /// Its current node, its candidate, and predecessors that are still draining.
    pub(crate) nodes: TaskTracker,
    pub(crate) replacing: Mutex<()>,
}

impl Slot {
    pub(super) fn new(first: NodeId) -> Self {
        Self {
            current: AtomicU64::new(first),
            rank: first,
            changed: Notify::new(),
            nodes: super::idle_tracker(),
            replacing: Mutex::new(()),
        }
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
    /// What it declares or last provided. Only cycle reports use it.
    pub(crate) offers: Vec<Address>,
    pub(crate) phase: Phase,
    pub(crate) intent: Intent,
    pub(crate) parent: Option<NodeId>,
    pub(crate) children: BTreeSet<NodeId>,
    /// The candidate at the top of the stage that this node is in.
    pub(crate) stage: Option<NodeId>,
    /// The node that is staged to replace this one.
    pub(crate) candidate: Option<NodeId>,
    pub(crate) faults: Vec<Fault>,
    pub(crate) ending: Ending,
    // Last, so that the plugin is dropped before anyone hears that the node is gone.
    _in_slot: TaskTrackerToken,
    _in_parent: Option<TaskTrackerToken>,
}

impl<L> Node<L> {
    pub(super) fn new(blueprint: Blueprint<L>, slot: Arc<Slot>, realms: Realms) -> Self {
        let addresses = |names: &[ServiceName]| -> Vec<Address> {
            names.iter().map(|name| realms.address(name.clone())).collect()
        };
        Self {
            requires: addresses(&blueprint.requires),
            offers: addresses(&blueprint.provides),
            _in_slot: slot.nodes.token(),
            _in_parent: None,
            blueprint,
            slot,
            realms,
            phase: Phase::Pending,
            intent: Intent::Run,
            parent: None,
            children: BTreeSet::new(),
            stage: None,
            candidate: None,
            faults: Vec::new(),
            ending: Ending::default(),
        }
    }

    pub(super) fn adopt(&mut self, parent: &Owner) {
        self.parent = Some(parent.node);
        self._in_parent = Some(parent.users.token());
        self.blueprint.identity = parent.identity.clone().or(self.blueprint.identity.take());
    }

    pub(super) fn new_owner(&self, id: NodeId) -> Arc<Owner> {
        Arc::new(Owner {
            node: id,
            rank: self.slot.rank,
            name: Arc::clone(&self.blueprint.name),
            identity: self.blueprint.identity.clone(),
            users: super::idle_tracker(),
            calls: TaskTracker::new(),
            overdue: CancellationToken::new(),
        })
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
    provision: Arc<Provision>,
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
