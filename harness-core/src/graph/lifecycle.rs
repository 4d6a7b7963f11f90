//! The transitions between a node's phases.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::{
    Graph,
    job::{Busy, Job, LoadJob, UnloadJob},
    node::{Binding, Ending, Failure, Intent, Life, Phase},
};
use crate::{
    error::{Cause, Error, Fault},
    layer::Provision,
    lease::{NodeId, Owner},
};

impl<L: Clone> Graph<L> {
    /// Takes the one step, if any, that brings a node closer to its intent and its providers.
    pub(super) fn reconcile(&mut self, id: NodeId) {
        let Some(node) = self.nodes.get(&id) else { return };
        let providers = || node.requires.iter().map(|address| self.resolve(id, address));
        let provider_ids = || providers().map(|provision| provision.map(|provision| provision.id));

        match (&node.phase, node.intent) {
            (Phase::Unloading(_), _) | (Phase::Pending | Phase::Failed(_), Intent::Pause) => {}
            (Phase::Pending | Phase::Failed(_), Intent::Dispose) => self.remove(id),
            (Phase::Pending, Intent::Run) => {
                if let Some(required) = providers().map(Option::<&_>::cloned).collect() {
                    self.begin_load(id, required);
                }
            }
            (Phase::Failed(failure), Intent::Run) => {
                if !provider_ids().eq(failure.providers.iter().copied().map(Some)) {
                    self.retry(id);
                }
            }
            (Phase::Loading(life, _) | Phase::Active(life), intent) => {
                if intent != Intent::Run || !provider_ids().eq(life.providers().map(Some)) {
                    self.begin_unload(id, None);
                }
            }
        }
    }

    pub(crate) fn retry(&mut self, id: NodeId) {
        if let Some(node) = self.nodes.get_mut(&id)
            && matches!(node.phase, Phase::Failed(_))
        {
            let failed = node.enter(Phase::Pending);
            self.jobs.push(Job::Discard(Box::new(failed)));
            self.stale.push_back(id);
        }
    }

    /// Disposal is final: no later intent overrides it.
    pub(crate) fn intend(&mut self, id: NodeId, intent: Intent) {
        if let Some(node) = self.nodes.get_mut(&id)
            && node.intent != Intent::Dispose
        {
            node.intent = intent;
            self.stale.push_back(id);
        }
    }

    /// Disposes of a node, and of any candidate that was to replace it.
    pub(crate) fn dispose(&mut self, id: NodeId) -> Option<Ending> {
        let node = self.nodes.get(&id)?;
        let ending = Arc::clone(&node.ending);
        for id in node.candidate.into_iter().chain([id]) {
            self.intend(id, Intent::Dispose);
        }
        Some(ending)
    }

    fn begin_load(&mut self, id: NodeId, required: Arc<[Arc<Provision>]>) {
        let busy = self.busy_with(id);
        let node = self.node_mut(id);
        let owner = node.new_owner(id);
        let (abort, aborted) = oneshot::channel();
        let life = Life::new(Arc::clone(&owner), required.iter().map(Binding::new).collect());
        node.enter(Phase::Loading(life, abort));
        let job = LoadJob {
            loader: node.blueprint.loader.clone(),
            realms: node.realms.clone(),
            timeout: node.blueprint.load_timeout,
            loading: owner.users.token(),
            owner,
            required,
            aborted,
            busy,
        };
        self.jobs.push(Job::Load(job));
    }

    pub(crate) fn finish_load(&mut self, owner: &Arc<Owner>, outcome: &Result<(), Cause>) {
        let Ok(life) = self.life(owner) else { return };
        let (id, registrations) = (owner.node, life.registrations());
        let published = outcome.clone().and_then(|()| {
            self.publish(id, &registrations).map_err(|conflict| Cause::Error(Arc::new(conflict)))
        });
        match published {
            Ok(()) => {
                let node = self.node_mut(id);
                if let Some(life) = node.enter(Phase::Pending).into_life() {
                    node.phase = Phase::Active(life);
                }
            }
            Err(cause) => {
                self.begin_unload(id, Some(Error::Load { fiber: owner.name.to_string(), cause }));
            }
        }
    }

    /// The root has no load that could be tried again, so it cannot fail.
    pub(crate) fn fail(&mut self, owner: &Arc<Owner>, cause: &Cause) {
        if self.life(owner).is_ok() && self.nodes[&owner.node].parent.is_some() {
            let (fiber, cause) = (owner.name.to_string(), cause.clone());
            self.begin_unload(owner.node, Some(Error::Failed { fiber, cause }));
        }
    }

    fn begin_unload(&mut self, id: NodeId, error: Option<Error>) {
        let phase = &self.nodes[&id].phase;
        if let Some(life) = phase.life() {
            let registrations = life.registrations();
            if matches!(phase, Phase::Active(_)) {
                self.withdraw(id, &registrations);
            }
            self.leave_vacancies(id, &registrations);
        }
        self.begin_unwind(id, error);
    }

    /// The rest of an unload, once the node's registrations are out of sight.
    pub(super) fn begin_unwind(&mut self, id: NodeId, error: Option<Error>) {
        let busy = self.busy_with(id);
        let node = self.node_mut(id);
        let Some(life) = node.enter(Phase::Unloading(None)).into_life() else { return };
        let failure = error.map(|error| Failure { error, providers: life.providers().collect() });
        node.phase = Phase::Unloading(failure);
        node.last_provided = life.provisions().map(|each| each.address.clone()).collect();
        life.owner.calls.close();
        let late = Arc::new(Mutex::new(Some(Vec::new())));
        node.late_cleanups = Some((Arc::clone(&life.owner), Arc::clone(&late)));
        for child in node.children.clone() {
            self.intend(child, Intent::Dispose);
        }
        self.jobs.push(Job::Unload(UnloadJob { node: id, life, late, busy }));
    }

    pub(crate) fn finish_unload(&mut self, id: NodeId, faults: Vec<Fault>) {
        let node = self.node_mut(id);
        if let Phase::Unloading(Some(failure)) = node.enter(Phase::Pending) {
            node.phase = Phase::Failed(failure);
        }
        node.late_cleanups = None;
        // The log has them all; only a disposal has a caller to report them to.
        node.faults.extend(faults);
        if node.intent != Intent::Dispose && !node.faults.is_empty() {
            let unreported = std::mem::take(&mut node.faults);
            self.jobs.push(Job::Discard(Box::new(unreported)));
        }
        self.stale.push_back(id);
    }

    fn remove(&mut self, id: NodeId) {
        let Some(node) = self.nodes.remove(&id) else { return };
        for address in &node.requires {
            if let Some(requirers) = self.requirers.get_mut(address) {
                requirers.remove(&id);
                if requirers.is_empty() {
                    self.requirers.remove(address);
                }
            }
        }
        if let Some(parent) = node.parent.map(|parent| self.node_mut(parent)) {
            parent.children.remove(&id);
            if matches!(parent.phase, Phase::Unloading(_)) {
                parent.faults.extend(node.faults.iter().cloned());
            }
        }
        self.pass_on_vacancies(&node);
        self.stages.remove(&id);
        node.slot.changed.notify_waiters();
        self.jobs.push(Job::Remove(Box::new(node)));
    }

    fn busy_with(&self, id: NodeId) -> Busy {
        (self.busy.token(), self.stage_of(id).map(|stage| stage.busy.token()))
    }
}
