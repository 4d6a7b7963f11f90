//! Adding effects to a load, and taking them out early.

use std::sync::Arc;

use super::{
    Graph,
    node::{Phase, Undo},
};
use crate::{
    error::Error,
    key::Address,
    layer::{Provision, Registration},
    lease::{NodeId, Owner},
};

impl<L: Clone> Graph<L> {
    /// A refused effect is handed back, for the caller to drop or run outside the lock, unless an
    /// unload takes it.
    pub(crate) fn add_effect(
        &mut self,
        owner: &Arc<Owner>,
        id: u64,
        undo: Undo,
    ) -> Result<(), (Error, Option<Undo>)> {
        let accepted = self.life(owner).map(drop).and_then(|()| match undo.registration() {
            Some(registration) => self.register(owner.node, registration),
            None => Ok(()),
        });
        if let Err(error) = accepted {
            return Err((error, self.leave_to_unload(owner, undo)));
        }
        if let Some(life) = self.node_mut(owner.node).phase.life_mut() {
            life.effects.insert(id, undo);
        }
        Ok(())
    }

    /// A load can be stopped between acquiring something and registering its cleanup. That cleanup
    /// has to follow the children and dependents, and to end before a successor starts.
    fn leave_to_unload(&self, owner: &Arc<Owner>, undo: Undo) -> Option<Undo> {
        let unloading = self.nodes.get(&owner.node).and_then(|node| node.late_cleanups.as_ref());
        match (undo, unloading) {
            (Undo::Run(cleanup), Some((unloading, late))) if Arc::ptr_eq(unloading, owner) => {
                let mut late = late.lock();
                let Some(late) = &mut *late else { return Some(Undo::Run(cleanup)) };
                late.push(cleanup);
                None
            }
            (undo, _) => Some(undo),
        }
    }

    /// An active node publishes at once. A loading one is only told of a conflict that is already
    /// certain; it is checked again when it publishes.
    fn register(&mut self, id: NodeId, registration: &Arc<dyn Registration>) -> Result<(), Error> {
        if let Some(holder) = registration.holder(&self.live)
            && !self.stage_of(id).is_some_and(|stage| self.is_within(holder, stage.old))
        {
            return Err(registration.conflict_with(holder));
        }
        match self.nodes[&id].phase {
            Phase::Active(_) => self.publish(id, std::slice::from_ref(registration)),
            _ => Ok(()),
        }
    }

    /// `None` if the effect is undone already, or an unload has taken it over.
    pub(crate) fn take_effect(&mut self, owner: &Arc<Owner>, id: u64) -> Option<Undo> {
        self.life(owner).ok()?;
        let phase = &mut self.node_mut(owner.node).phase;
        let undo = phase.life_mut()?.effects.remove(&id)?;
        if let (Phase::Active(_), Some(registration)) = (phase, undo.registration()) {
            self.withdraw(owner.node, std::slice::from_ref(registration));
        }
        Some(undo)
    }

    /// Like `resolve`, but a loading fiber also sees what it has provided itself.
    pub(crate) fn lookup(&self, owner: &Arc<Owner>, address: &Address) -> Option<&Arc<Provision>> {
        let own = match self.nodes.get(&owner.node).map(|node| &node.phase) {
            Some(Phase::Loading(life, _)) if Arc::ptr_eq(&life.owner, owner) => {
                life.provisions().find(|provision| provision.address == *address)
            }
            _ => None,
        };
        own.or_else(|| self.resolve(owner.node, address))
    }
}
