//! What the kernel should do, in the plainest way: scan everything until nothing changes.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use harness_core::FiberState::{self, Active, Failed, Pending};

use super::plan::{Operation, Place, Spec, parent};

#[derive(Clone, Default)]
pub(super) struct Reference {
    fibers: BTreeMap<Place, (Arc<Spec>, FiberState)>,
    root_services: BTreeSet<Place>,
}

impl Reference {
    pub(super) fn spec(&self, place: Place) -> Option<&Arc<Spec>> {
        self.fibers.get(&place).map(|(spec, _)| spec)
    }

    pub(super) fn specs(&self) -> impl Iterator<Item = &Arc<Spec>> {
        self.fibers.values().map(|(spec, _)| spec)
    }

    pub(super) fn states(&self) -> BTreeMap<String, FiberState> {
        self.fibers.values().map(|(spec, state)| (spec.name.clone(), *state)).collect()
    }

    pub(super) fn is_provided(&self, service: Place) -> bool {
        self.root_services.contains(&service)
            || matches!(self.fibers.get(&service), Some((spec, Active)) if spec.provides)
    }

    /// Whether an operation that runs alone succeeds.
    pub(super) fn accepts(&self, operation: &Operation) -> bool {
        let (Operation::Replace(new) | Operation::Restart(new)) = operation else { return true };
        let mut without_old = self.clone();
        without_old.fibers.remove(&new.place);
        without_old.unload();
        if !without_old.satisfies(new) {
            return self.state(new.place) != Some(Active);
        }
        // A replacement's stage still sees the old plugin's dependents; a restart's does not.
        let mut outside = self.clone();
        if matches!(operation, Operation::Restart(_)) {
            outside = without_old;
        }
        let is_replaced =
            |place| std::iter::successors(Some(place), |p| parent(*p)).any(|p| p == new.place);
        let others = outside.fibers.keys().copied().filter(|place| !is_replaced(*place));
        let mut stage = Self {
            fibers: BTreeMap::from([(new.place, (Arc::clone(new), Pending))]),
            root_services: others.filter(|place| outside.is_provided(*place)).collect(),
        };
        stage.root_services.extend(&self.root_services);
        stage.load();
        stage.fibers.values().all(|(_, state)| *state != Failed)
    }

    /// Does an operation and the unloading that follows. Loading waits for the end of the round.
    pub(super) fn apply(&mut self, operation: &Operation, accepted: bool) {
        match operation {
            Operation::Mount(spec) => self.mount(spec),
            Operation::Replace(spec) | Operation::Restart(spec) if accepted => {
                if self.fibers.contains_key(&spec.place) {
                    self.mount(spec);
                }
            }
            Operation::Replace(_) => {}
            Operation::Restart(spec) => self.reset_if(spec.place, Active),
            Operation::Retry(place) => self.reset_if(*place, Failed),
            Operation::Dispose(place) => drop(self.fibers.remove(place)),
            Operation::Provide(service) => drop(self.root_services.insert(*service)),
            Operation::Withdraw(service) => drop(self.root_services.remove(service)),
        }
        self.unload();
    }

    pub(super) fn load(&mut self) {
        while let Some(spec) = self.find(|spec, state| state == Pending && self.satisfies(spec)) {
            let state = if spec.is_broken() { Failed } else { Active };
            if state == Active {
                spec.children.iter().for_each(|child| self.mount(child));
            }
            self.fibers.insert(spec.place, (spec, state));
        }
    }

    fn unload(&mut self) {
        loop {
            if let Some(orphan) = self.find(|spec, _| self.is_orphan(spec)) {
                self.fibers.remove(&orphan.place);
            } else if let Some(spec) = self.find(|s, state| state != Pending && !self.satisfies(s))
            {
                self.mount(&spec);
            } else {
                return;
            }
        }
    }

    fn mount(&mut self, spec: &Arc<Spec>) {
        self.fibers.insert(spec.place, (Arc::clone(spec), Pending));
    }

    fn reset_if(&mut self, place: Place, expected: FiberState) {
        if let Some((_, state)) = self.fibers.get_mut(&place).filter(|each| each.1 == expected) {
            *state = Pending;
        }
    }

    fn state(&self, place: Place) -> Option<FiberState> {
        self.fibers.get(&place).map(|(_, state)| *state)
    }

    fn satisfies(&self, spec: &Spec) -> bool {
        spec.requires.iter().all(|service| self.is_provided(*service))
    }

    fn is_orphan(&self, spec: &Spec) -> bool {
        parent(spec.place).is_some_and(|parent| self.state(parent) != Some(Active))
    }

    fn find(&self, wanted: impl Fn(&Spec, FiberState) -> bool) -> Option<Arc<Spec>> {
        let found = self.fibers.values().find(|(spec, state)| wanted(spec, *state));
        found.map(|(spec, _)| Arc::clone(spec))
    }
}
