//! Replacement: a candidate loads into a layer of its own, and one commit switches it in.

use std::{
    collections::HashSet,
    sync::{Arc, atomic::Ordering},
};

use tokio_util::task::TaskTracker;

use super::{
    Graph,
    node::{Blueprint, Ending, Intent, Phase, Slot},
};
use crate::{
    error::Error,
    layer::{Layer, Provision, Registration},
    lease::NodeId,
};

pub(super) struct Stage {
    pub(super) old: NodeId,
    pub(super) layer: Layer,
    pub(super) busy: TaskTracker,
}

impl<L: Clone> Graph<L> {
    /// The node in `slot`, if it can be replaced.
    pub(crate) fn replaceable(&self, slot: &Slot, name: &str) -> Result<NodeId, Error> {
        match self.current(slot) {
            Some((_, node)) if node.stage.is_some() => {
                Err(Error::Staged { fiber: name.to_owned() })
            }
            Some((id, node)) if node.intent != Intent::Dispose => Ok(id),
            _ => Err(Error::gone(name)),
        }
    }

    /// Mounts a candidate beside `old`. The tracker is idle whenever its stage has settled.
    pub(crate) fn stage(
        &mut self,
        old: NodeId,
        blueprint: &Blueprint<L>,
    ) -> Result<(NodeId, TaskTracker), Error> {
        let gone = || Error::gone(&blueprint.name);
        let node = self.nodes.get(&old).filter(|node| node.intent != Intent::Dispose);
        let node = node.ok_or_else(gone)?;
        let parent = node.parent.and_then(|parent| self.nodes[&parent].phase.life());
        let parent = Arc::clone(&parent.ok_or_else(gone)?.owner);
        let (slot, realms) = (Arc::clone(&node.slot), node.realms.clone());

        let candidate = self.insert(&parent, slot, realms, blueprint)?;
        self.node_mut(candidate).stage = Some(candidate);
        self.node_mut(old).candidate = Some(candidate);
        let busy = super::idle_tracker();
        self.stages.insert(candidate, Stage { old, layer: Layer::default(), busy: busy.clone() });
        Ok((candidate, busy))
    }

    /// Switches a settled stage in, and gives the old node's ending. `None` if it is not settled.
    /// A candidate that lacks a service is left pending, unless the old node is running or
    /// `must_load` is set.
    pub(crate) fn commit(
        &mut self,
        candidate: NodeId,
        name: &str,
        must_load: bool,
    ) -> Result<Option<Ending>, Error> {
        let node = self.nodes.get(&candidate).filter(|node| node.intent == Intent::Run);
        let (node, stage) = node.zip(self.stages.get(&candidate)).ok_or(Error::gone(name))?;
        if !stage.busy.is_empty() {
            return Ok(None);
        }
        let old = stage.old;
        let must_load = must_load || self.nodes[&old].phase.life().is_some();
        if must_load && matches!(node.phase, Phase::Pending) {
            return Err(self.unsatisfied(candidate));
        }
        let services = self.lost_with(old, candidate);
        if !services.is_empty() {
            return Err(Error::Unsatisfied { fiber: node.blueprint.name.to_string(), services });
        }
        let (incoming, outgoing) = (self.subtree(candidate), self.subtree(old));
        for id in &incoming {
            if let Phase::Failed(failure) = &self.nodes[id].phase {
                return Err(failure.error.clone());
            }
        }

        let serving: Vec<NodeId> =
            outgoing.iter().copied().filter(|id| self.is_serving(*id)).collect();
        let (added, removed) = (self.registrations(&incoming), self.registrations(&serving));
        self.live.withdraw(&removed);
        if let Err(conflict) = self.live.publish(&added) {
            removed.iter().for_each(|registration| registration.publish(&mut self.live));
            return Err(conflict);
        }
        self.providers_changed(&removed);
        self.providers_changed(&added);
        if incoming.iter().any(|id| matches!(self.nodes[id].phase, Phase::Pending)) {
            self.hand_over_vacancies(&outgoing, &removed, candidate);
        }

        self.stages.remove(&candidate);
        for id in incoming {
            self.node_mut(id).stage = None;
        }
        let slot = &self.nodes[&candidate].slot;
        slot.current.store(candidate, Ordering::Relaxed);
        slot.changed.notify_waiters();

        self.node_mut(old).retire();
        for id in serving {
            self.begin_unwind(id, None);
        }
        Ok(self.dispose(old))
    }

    /// Disposes of a refused candidate.
    pub(crate) fn abandon(&mut self, old: NodeId, candidate: NodeId) -> Option<Ending> {
        if let Some(node) = self.nodes.get_mut(&old) {
            node.candidate = None;
        }
        self.dispose(candidate)
    }

    /// The candidate's services whose providers need `old`. The commit would unload those, and the
    /// candidate with them, for good.
    fn lost_with(&self, old: NodeId, candidate: NodeId) -> Vec<String> {
        let lost = self.bound_to(candidate).filter(|each| self.rests_on(each.owner.node, old));
        lost.map(|provision| provision.address.name.to_string()).collect()
    }

    /// Whether `base` is among the node's parents and providers, or theirs.
    fn rests_on(&self, id: NodeId, base: NodeId) -> bool {
        let (mut unvisited, mut seen) = (vec![id], HashSet::new());
        while let Some(id) = unvisited.pop() {
            if seen.insert(id) {
                unvisited.extend(self.nodes[&id].parent);
                unvisited.extend(self.bound_to(id).map(|provision| provision.owner.node));
            }
        }
        seen.contains(&base)
    }

    fn bound_to(&self, id: NodeId) -> impl Iterator<Item = &Arc<Provision>> {
        let bindings = self.nodes[&id].phase.life().into_iter().flat_map(|life| &life.bindings);
        bindings.map(|binding| &binding.provision)
    }

    fn is_serving(&self, id: NodeId) -> bool {
        let node = &self.nodes[&id];
        node.stage.is_none() && matches!(node.phase, Phase::Active(_))
    }

    fn subtree(&self, top: NodeId) -> Vec<NodeId> {
        let mut ids = vec![top];
        let mut visited = 0;
        while let Some(id) = ids.get(visited) {
            ids.extend(&self.nodes[id].children);
            visited += 1;
        }
        ids
    }

    fn registrations(&self, ids: &[NodeId]) -> Vec<Arc<dyn Registration>> {
        let lives = ids.iter().filter_map(|id| self.nodes[id].phase.life());
        lives.flat_map(|life| life.registrations()).collect()
    }
}
