//! Random operations on the kernel, checked against a reference model.
//!
//! `KERNEL_SEEDS=17..18` replays a seed, and a wider range searches further. A seed fixes the plan
//! but not the schedule of the threads, so a failure may take several runs to come back.

mod plan;
mod reference;
mod witness;

use std::{
    collections::{BTreeMap, HashMap},
    ops::Range,
    sync::{Arc, atomic::Ordering::SeqCst},
    time::Duration,
};

use futures::{FutureExt, future::BoxFuture};
use harness_core::{Effect, Fiber, FiberState, Kernel};
use tokio::{
    runtime::{Builder, Handle},
    task::JoinHandle,
};

use self::{
    plan::{Operation, Place, Planner},
    reference::Reference,
    witness::{CENSUS, ENTRIES, Load, Witness, service},
};
use crate::support::{Log, OnDrop};

const SEEDS: Range<u64> = 0..40;
const ROUNDS: usize = 40;
/// Turns a deadlock into a failure that prints its seed.
const PATIENCE: Duration = Duration::from_secs(120);

#[test]
fn the_kernel_agrees_with_the_reference_model() {
    let seeds = std::env::var("KERNEL_SEEDS").map_or(SEEDS, |range| {
        let (start, end) = range.split_once("..").expect("a range such as 17..18");
        start.parse().unwrap()..end.parse().unwrap()
    });
    let runtime = Builder::new_multi_thread().worker_threads(4).enable_time().build().unwrap();
    for seed in seeds {
        let _report = OnDrop::new(move || {
            if std::thread::panicking() {
                eprintln!("replay with KERNEL_SEEDS={seed}..{}", seed + 1);
            }
        });
        runtime
            .block_on(async { tokio::time::timeout(PATIENCE, run(seed)).await.expect("an end") });
    }
}

async fn run(seed: u64) {
    let (mut planner, mut trial) = (Planner::new(seed), Trial::new());
    for _ in 0..ROUNDS {
        let operations = planner.round(&trial.reference);
        trial.play(&operations).await;
        trial.compare(&operations);
    }
    let interrupted = planner.round(&trial.reference);
    trial.shut_down_during(&interrupted).await;
}

struct Trial {
    kernel: Arc<Kernel>,
    reference: Reference,
    witness: Arc<Witness>,
    root_services: HashMap<Place, (Effect, Arc<Load>)>,
}

impl Trial {
    fn new() -> Self {
        Self {
            kernel: Arc::new(Kernel::new()),
            reference: Reference::default(),
            witness: Arc::default(),
            root_services: HashMap::new(),
        }
    }

    /// Whether a swap is accepted can depend on the operations that race with it. So the model
    /// predicts that for a lone operation, and otherwise predicts what follows from the answer.
    async fn play(&mut self, operations: &[Operation]) {
        for (operation, task) in operations.iter().zip(self.start(operations)) {
            let accepted = task.await.unwrap();
            if operations.len() == 1 {
                assert_eq!(accepted, self.reference.accepts(operation), "{operation:?}");
            }
            self.reference.apply(operation, accepted);
        }
        self.reference.load();
        self.kernel.settled().await;
    }

    fn start(&mut self, operations: &[Operation]) -> Vec<JoinHandle<bool>> {
        // All handles are picked before anything moves.
        let prepared: Vec<_> = operations.iter().map(|each| self.prepare(each.clone())).collect();
        let spawn = |operation: BoxFuture<'static, bool>| {
            let kernel = Arc::clone(&self.kernel);
            tokio::spawn(async move {
                assert_running_fibers_have_providers(&kernel);
                let accepted = operation.await;
                assert_running_fibers_have_providers(&kernel);
                accepted
            })
        };
        prepared.into_iter().map(spawn).collect()
    }

    fn prepare(&mut self, operation: Operation) -> BoxFuture<'static, bool> {
        let (kernel, witness) = (Arc::clone(&self.kernel), Arc::clone(&self.witness));
        match operation {
            Operation::Mount(spec) => async move {
                let Ok(fiber) = kernel.mount(witness.plugin(&spec)) else { return false };
                witness.fibers.lock().insert(spec.name.clone(), fiber);
                true
            }
            .boxed(),
            Operation::Dispose(place) => {
                let fiber = self.fiber(place);
                async move { fiber.dispose().await.is_ok() }.boxed()
            }
            Operation::Replace(spec) => {
                let fiber = self.fiber(spec.place);
                witness.fibers.lock().insert(spec.name.clone(), fiber.clone());
                async move { fiber.replace(witness.plugin(&spec)).await.is_ok() }.boxed()
            }
            Operation::Restart(spec) => {
                let fiber = self.fiber(spec.place);
                witness.fibers.lock().insert(spec.name.clone(), fiber.clone());
                async move { fiber.restart(witness.plugin(&spec)).await.is_ok() }.boxed()
            }
            Operation::Retry(place) => {
                let fiber = self.fiber(place);
                async move { fiber.retry() }.map(|()| true).boxed()
            }
            Operation::Provide(place) => {
                let value = Arc::<Load>::default();
                let effect = kernel.provide(&service(place), Arc::clone(&value)).unwrap();
                self.root_services.insert(place, (effect, value));
                async { true }.boxed()
            }
            Operation::Withdraw(place) => {
                let (effect, value) = self.root_services.remove(&place).unwrap();
                async move {
                    effect.undo().await.unwrap();
                    // During a shutdown, the root's unload may have taken the effect over.
                    let undone_here = kernel.inspect().root.state == FiberState::Active;
                    value.ending.store(undone_here, SeqCst);
                    true
                }
                .boxed()
            }
        }
    }

    fn fiber(&self, place: Place) -> Fiber {
        self.witness.fibers.lock()[&self.reference.spec(place).unwrap().name].clone()
    }

    fn compare(&self, after: &[Operation]) {
        assert_eq!(self.witness.violations.take(), [""; 0], "after {after:?}");
        let (expected, inspection) = (self.reference.states(), self.kernel.inspect());
        let fibers = inspection.fibers().skip(1).map(|fiber| (fiber.name.clone(), fiber.state));
        assert_eq!(BTreeMap::from_iter(fibers), expected, "after {after:?}");
        for spec in self.reference.specs() {
            assert_eq!(self.fiber(spec.place).state(), expected[&spec.name], "{}", spec.name);
            let provided = self.kernel.lookup(&service(spec.place)).unwrap().is_some();
            assert_eq!(provided, self.reference.is_provided(spec.place), "{}", spec.name);
        }
        let active = expected.into_iter().filter(|(_, state)| *state == FiberState::Active);
        self.assert_effects_are_of(&Vec::from_iter(active.map(|(name, _)| name)));
    }

    fn assert_effects_are_of(&self, active: &[String]) {
        let census = Log::default();
        self.kernel.emit(&CENSUS, &census);
        let entries = self.kernel.snapshot().iter(&ENTRIES).map(|(key, _)| key.clone()).collect();
        for (kind, mut owners) in [
            ("cleanups", self.witness.loaded()),
            ("entries", entries),
            ("listeners", census.take()),
        ] {
            owners.sort();
            assert_eq!(owners, active, "the owners of {kind}");
        }
    }

    async fn shut_down_during(mut self, operations: &[Operation]) {
        let tasks = self.start(operations);
        self.kernel.shutdown().await.unwrap();
        self.assert_effects_are_of(&[]);
        futures::future::try_join_all(tasks).await.unwrap();

        assert_eq!(self.witness.violations.take(), [""; 0]);
        assert_eq!(self.kernel.inspect().fibers().count(), 1);
        // The runtime counts a task a moment longer than its future lives.
        while Handle::current().metrics().num_alive_tasks() > 0 {
            tokio::task::yield_now().await;
        }
        assert_eq!(self.witness.leaks(), 0);
    }
}

fn assert_running_fibers_have_providers(kernel: &Kernel) {
    let inspection = kernel.inspect();
    for fiber in inspection.fibers() {
        let running = matches!(fiber.state, FiberState::Loading | FiberState::Active);
        assert!(!running || fiber.waiting_for.is_empty(), "{inspection}");
    }
}
