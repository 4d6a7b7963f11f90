//! Random plugins and operations.
//!
//! Fibers sit in the places of a fixed forest, and a place's service has the place's number. So no
//! two providers ever compete, and the outcome of a round does not depend on who was quicker.

use std::{
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use fastrand::Rng;

use super::reference::Reference;

pub(super) type Place = usize;

/// Each tree is a top fiber, its two children, and a child of the first of those.
const TREE_SIZE: usize = 4;
const TREES: usize = 5;
/// These services have no fiber: the root provides them.
const ROOT_SERVICES: Range<Place> = TREES * TREE_SIZE..TREES * TREE_SIZE + 2;

pub(super) fn parent(place: Place) -> Option<Place> {
    [None, Some(1), Some(2), Some(2)][place % TREE_SIZE].map(|distance| place - distance)
}

/// One version of the plugin in one place.
#[derive(Debug)]
pub(super) struct Spec {
    pub(super) name: String,
    pub(super) place: Place,
    pub(super) requires: Vec<Place>,
    pub(super) provides: bool,
    pub(super) children: Vec<Arc<Spec>>,
    /// Whether a load fails. It changes only between rounds.
    pub(super) broken: AtomicBool,
    /// How often its load and its cleanups yield.
    pub(super) slowness: u8,
}

impl Spec {
    pub(super) fn is_broken(&self) -> bool {
        self.broken.load(SeqCst)
    }
}

#[derive(Clone, Debug)]
pub(super) enum Operation {
    Mount(Arc<Spec>),
    Dispose(Place),
    Replace(Arc<Spec>),
    Restart(Arc<Spec>),
    Retry(Place),
    Provide(Place),
    Withdraw(Place),
}

pub(super) struct Planner {
    rng: Rng,
    versions: usize,
}

impl Planner {
    pub(super) fn new(seed: u64) -> Self {
        Self { rng: Rng::with_seed(seed), versions: 0 }
    }

    /// Mends or breaks some plugins, then picks operations to run at once, on different trees.
    pub(super) fn round(&mut self, reference: &Reference) -> Vec<Operation> {
        for spec in reference.specs() {
            if self.one_in(if spec.is_broken() { 3 } else { 25 }) {
                spec.broken.fetch_not(SeqCst);
            }
        }
        let mut tops: Vec<Place> =
            (0..TREES).map(|tree| tree * TREE_SIZE).chain(ROOT_SERVICES).collect();
        self.rng.shuffle(&mut tops);
        tops.truncate(if self.one_in(2) { 1 } else { self.rng.usize(2..=tops.len()) });
        tops.into_iter().map(|top| self.operation(top, reference)).collect()
    }

    fn operation(&mut self, top: Place, reference: &Reference) -> Operation {
        if ROOT_SERVICES.contains(&top) {
            let provided = reference.is_provided(top);
            return if provided { Operation::Withdraw(top) } else { Operation::Provide(top) };
        }
        let taken: Vec<_> =
            (top..top + TREE_SIZE).filter(|p| reference.spec(*p).is_some()).collect();
        let Some(place) = self.rng.choice(taken) else {
            return Operation::Mount(self.spec(top, reference));
        };
        match self.rng.u8(..10) {
            0 => Operation::Dispose(place),
            1..=2 => Operation::Retry(place),
            3..=5 => Operation::Restart(self.spec(place, reference)),
            _ => Operation::Replace(self.spec(place, reference)),
        }
    }

    fn spec(&mut self, place: Place, reference: &Reference) -> Arc<Spec> {
        self.versions += 1;
        let name = format!("{place}v{}", self.versions);
        let requires = (0..self.rng.u8(..3)).map(|_| self.service(reference)).collect();
        let mut children = Vec::new();
        for child in (place..ROOT_SERVICES.start).filter(|child| parent(*child) == Some(place)) {
            if self.one_in(2) {
                children.push(self.spec(child, reference));
            }
        }
        let (provides, broken) = (!self.one_in(6), self.one_in(10).into());
        let slowness = self.rng.u8(..4);
        Arc::new(Spec { name, place, requires, provides, children, broken, slowness })
    }

    /// Mostly one that is there, or hardly anything would load.
    fn service(&mut self, reference: &Reference) -> Place {
        let provided: Vec<_> =
            (0..ROOT_SERVICES.end).filter(|s| reference.is_provided(*s)).collect();
        let provided = self.rng.choice(provided).filter(|_| !self.one_in(6));
        provided.unwrap_or_else(|| self.rng.usize(..ROOT_SERVICES.end))
    }

    fn one_in(&mut self, count: u8) -> bool {
        self.rng.u8(..count) == 0
    }
}
