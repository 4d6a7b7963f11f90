//! The lifecycle of every fiber, as a synchronous state machine behind the kernel's one lock.
//!
//! Nothing here awaits, runs plugin code or drops a plugin's value. Each of those becomes a
//! [`Job`], which the runtime starts once the lock is released and which reports back.

mod effects;
mod job;
mod lifecycle;
mod node;
mod stage;
mod vacancies;

use std::{
    collections::{BTreeSet, VecDeque},
    sync::{Arc, atomic::Ordering},
};

use foldhash::HashMap;
use tokio_util::task::TaskTracker;

pub use self::{job::Timeouts, node::FiberState};
pub(crate) use self::{
    job::{Cleanup, Job, LoadJob, UnloadJob},
    node::{Blueprint, Ending, Intent, Node, Phase, Slot, Undo},
};
use self::{node::Life, stage::Stage};
use crate::{
    error::Error,
    key::{Address, Realms},
    layer::{Layer, Provision, Registration},
    lease::{NodeId, Owner},
};

pub(crate) const ROOT: NodeId = 0;

/// `L` is whatever loads a plugin; the graph only hands it back in a [`LoadJob`].
pub(crate) struct Graph<L> {
    pub(crate) nodes: HashMap<NodeId, Node<L>>,
    pub(crate) live: Layer,
    /// Replacements in progress, by their candidate.
    stages: HashMap<NodeId, Stage>,
    /// Who requires each address, so that a change of provider visits only them.
    requirers: HashMap<Address, BTreeSet<NodeId>>,
    /// Nodes whose phase may no longer fit their providers or their intent.
    stale: VecDeque<NodeId>,
    jobs: Vec<Job<L>>,
    /// Counts loads, unloads and swaps in progress.
    pub(crate) busy: TaskTracker,
    last_node: NodeId,
}

impl<L: Clone> Graph<L> {
    /// A graph of one active root, and that root's owner.
    pub(crate) fn new(root: Blueprint<L>) -> (Self, Arc<Owner>) {
        let mut node =
            Node::new(root, Arc::new(Slot::new(ROOT, Arc::default())), Realms::default());
        let owner = node.new_owner(ROOT);
        node.phase = Phase::Active(Life::new(Arc::clone(&owner), Vec::new()));
        let graph = Self {
            nodes: HashMap::from_iter([(ROOT, node)]),
            live: Layer::default(),
            stages: HashMap::default(),
            requirers: HashMap::default(),
            stale: VecDeque::new(),
            jobs: Vec::new(),
            busy: idle_tracker(),
            last_node: ROOT,
        };
        (graph, owner)
    }

    /// Follows every change to its consequences, and hands over the work that results.
    pub(crate) fn settle(&mut self) -> Vec<Job<L>> {
        while let Some(id) = self.stale.pop_front() {
            self.reconcile(id);
        }
        std::mem::take(&mut self.jobs)
    }

    pub(crate) fn mount(
        &mut self,
        parent: &Arc<Owner>,
        realms: Realms,
        blueprint: &Blueprint<L>,
    ) -> Result<Arc<Slot>, Error> {
        let id = self.last_node + 1;
        let slot = Arc::new(Slot::new(id, parent.rank.iter().copied().chain([id]).collect()));
        self.insert(parent, Arc::clone(&slot), realms, blueprint)?;
        Ok(slot)
    }

    fn insert(
        &mut self,
        parent: &Arc<Owner>,
        slot: Arc<Slot>,
        realms: Realms,
        blueprint: &Blueprint<L>,
    ) -> Result<NodeId, Error> {
        self.life(parent)?;
        if let (Some(inherited), Some(_)) = (&parent.identity, &blueprint.identity) {
            let (fiber, plugin) = (blueprint.name.to_string(), inherited.id().to_owned());
            return Err(Error::IdentityFixed { fiber, plugin });
        }
        self.last_node += 1;
        let id = self.last_node;
        let mut node = Node::new(blueprint.clone(), slot, realms);
        node.adopt(parent);
        node.stage = self.nodes[&parent.node].stage;
        self.node_mut(parent.node).children.insert(id);
        for address in &node.requires {
            self.requirers.entry(address.clone()).or_default().insert(id);
        }
        self.nodes.insert(id, node);
        self.stale.push_back(id);
        Ok(id)
    }

    /// The node that a handle stands for at present.
    pub(crate) fn current(&self, slot: &Slot) -> Option<(NodeId, &Node<L>)> {
        let id = slot.current.load(Ordering::Relaxed);
        Some((id, self.nodes.get(&id)?))
    }

    /// The provider that node `id` sees at `address`. A staged node sees its own stage first, and
    /// never what it is about to replace.
    pub(crate) fn resolve(&self, id: NodeId, address: &Address) -> Option<&Arc<Provision>> {
        let live = self.live.services.get(address);
        let Some(stage) = self.stage_of(id) else { return live };
        let outlasts = |provision: &&Arc<Provision>| !self.is_within(&provision.owner, stage.old);
        stage.layer.services.get(address).or_else(|| live.filter(outlasts))
    }

    /// The names of the required services that have no provider.
    pub(crate) fn missing(&self, id: NodeId) -> Vec<String> {
        let required = self.nodes[&id].requires.iter();
        let missing = required.filter(|address| self.resolve(id, address).is_none());
        missing.map(|address| address.name.to_string()).collect()
    }

    pub(crate) fn unsatisfied(&self, id: NodeId) -> Error {
        let fiber = self.nodes[&id].blueprint.name.to_string();
        Error::Unsatisfied { fiber, services: self.missing(id) }
    }

    /// The load that `owner` stands for, unless it is over.
    fn life(&self, owner: &Arc<Owner>) -> Result<&Life, Error> {
        let life = self.nodes.get(&owner.node).and_then(|node| node.phase.life());
        life.filter(|life| Arc::ptr_eq(&life.owner, owner)).ok_or_else(|| Error::gone(&owner.name))
    }

    fn node_mut(&mut self, id: NodeId) -> &mut Node<L> {
        self.nodes.get_mut(&id).expect("a node is removed only after all that refer to it")
    }

    fn stage_of(&self, id: NodeId) -> Option<&Stage> {
        self.stages.get(&self.nodes.get(&id)?.stage?)
    }

    fn is_within(&self, owner: &Owner, ancestor: NodeId) -> bool {
        std::iter::successors(Some(owner.node), |id| self.nodes.get(id)?.parent)
            .any(|id| id == ancestor)
    }

    fn layer_mut(&mut self, id: NodeId) -> &mut Layer {
        match self.nodes[&id].stage.and_then(|stage| self.stages.get_mut(&stage)) {
            Some(stage) => &mut stage.layer,
            None => &mut self.live,
        }
    }

    fn publish(&mut self, id: NodeId, all: &[Arc<dyn Registration>]) -> Result<(), Error> {
        self.layer_mut(id).publish(all)?;
        self.providers_changed(all);
        Ok(())
    }

    fn withdraw(&mut self, id: NodeId, all: &[Arc<dyn Registration>]) {
        self.layer_mut(id).withdraw(all);
        self.providers_changed(all);
    }

    fn providers_changed(&mut self, registrations: &[Arc<dyn Registration>]) {
        for provision in registrations.iter().filter_map(|each| each.as_provision()) {
            self.stale.extend(self.requirers.get(&provision.address).into_iter().flatten());
        }
    }
}

/// One wait is not enough for a tracker that fills again: the wake-up for an earlier idle moment
/// can arrive late, from another thread.
pub(crate) async fn until_idle(tracker: &TaskTracker) {
    tracker.wait().await;
    while !tracker.is_empty() {
        tracker.wait().await;
    }
}

/// It is closed, so waiting on it means "until idle".
fn idle_tracker() -> TaskTracker {
    let tracker = TaskTracker::new();
    tracker.close();
    tracker
}
