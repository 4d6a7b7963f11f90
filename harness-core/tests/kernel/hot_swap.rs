//! A thousand replacements under readers on other threads.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    thread,
};

use harness_core::{Context, Emit, Kernel, Plugin, Registry, Serial, ServiceKey};
use parking_lot::Mutex;
use tokio::runtime::Handle;

use crate::support::{Text, active, names, plugin_with};

const REPLACEMENTS: usize = 1_000;

const SERVICE: ServiceKey<Generation> = ServiceKey::new("generation");
const OF_PARENT: Registry<Text, Arc<Generation>> = Registry::new("parent's entry");
/// Keyed by generation, so that two generations at once would be two entries.
const OF_CHILD: Registry<usize, Arc<Generation>> = Registry::new("child's entry");
const CENSUS: Emit<Mutex<Vec<usize>>> = Emit::new("census");
const ASK: Serial<(), usize> = Serial::new("ask");

/// What one load registers.
struct Generation {
    number: usize,
    cleanups: AtomicUsize,
}

impl Generation {
    fn load(ctx: &Context, number: usize, cleanups: &Arc<AtomicUsize>) -> Arc<Self> {
        let generation = Arc::new(Self { number, cleanups: AtomicUsize::new(0) });
        let (own, all) = (Arc::clone(&generation), Arc::clone(cleanups));
        let cleanup = || async move {
            own.cleanups.fetch_add(1, SeqCst);
            all.fetch_add(1, SeqCst);
            Ok(())
        };
        ctx.on_unload("count", cleanup).unwrap();
        let own = Arc::clone(&generation);
        // A panic in here is caught, and shows as a gap in the census.
        ctx.on(&CENSUS, move |census| {
            let number = own.call();
            census.lock().push(number);
        })
        .unwrap();
        generation
    }

    fn call(&self) -> usize {
        // Stretches the call, so that commits land in the middle of it.
        thread::yield_now();
        assert_eq!(self.cleanups.load(SeqCst), 0, "generation {} is cleaned up", self.number);
        self.number
    }
}

fn generation(number: usize, cleanups: &Arc<AtomicUsize>) -> impl Plugin + use<> {
    plugin_with!("parent", [cleanups], |ctx| {
        let own = Generation::load(&ctx, number, &cleanups);
        ctx.provide(&SERVICE, Arc::clone(&own))?;
        ctx.register(&OF_PARENT, "key", Arc::clone(&own))?;
        ctx.on_serial(&ASK, move |_| std::future::ready(Ok(Some(own.call()))))?;
        ctx.mount(plugin_with!("child", [cleanups], |ctx| {
            ctx.register(&OF_CHILD, number, Generation::load(&ctx, number, &cleanups))?;
        }))?;
    })
}

fn read_by_lease(ctx: &Context) -> usize {
    ctx.lease(&OF_PARENT, "key").expect("an entry").call()
}

fn read_by_snapshot(ctx: &Context) -> usize {
    loop {
        let snapshot = ctx.snapshot();
        let parent = snapshot.get(&OF_PARENT, "key").expect("an entry");
        let children: Vec<_> = snapshot.iter(&OF_CHILD).map(|(_, entry)| entry).collect();
        assert_eq!(Vec::from_iter(children.iter().map(|child| child.number)), [parent.number]);
        if let Some(lease) = children[0].lease() {
            return lease.call();
        }
    }
}

fn read_by_lookup(ctx: &Context) -> usize {
    ctx.lookup(&SERVICE).unwrap().expect("a provider").call()
}

fn read_by_emit(ctx: &Context) -> usize {
    let census = Mutex::default();
    ctx.emit(&CENSUS, &census);
    match census.into_inner()[..] {
        [parent, child] if parent == child => parent,
        ref other => panic!("the listeners were of generations {other:?}"),
    }
}

fn read_by_serial(ctx: &Context) -> usize {
    Handle::current().block_on(ctx.serial(&ASK, ())).unwrap().expect("a listener")
}

/// Reads in every way in turn, and publishes the newest generation that any reader has seen.
fn read_until(stop: &AtomicBool, ctx: &Context, newest: &AtomicUsize) {
    let ways = [read_by_lease, read_by_snapshot, read_by_lookup, read_by_emit, read_by_serial];
    for read in ways.iter().cycle().take_while(|_| !stop.load(SeqCst)) {
        let floor = newest.load(SeqCst);
        let seen = read(ctx);
        assert!(seen >= floor, "generation {seen} was seen after {floor}");
        newest.fetch_max(seen, SeqCst);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn readers_always_see_exactly_one_live_generation() {
    let (kernel, cleanups) = (Kernel::new(), Arc::default());
    let fiber = active(&kernel, generation(0, &cleanups)).await;
    kernel.settled().await;
    let (stop, newest) = (Arc::new(AtomicBool::new(false)), Arc::new(AtomicUsize::new(0)));
    let readers = [(); 3].map(|()| {
        let (stop, ctx, newest) = (Arc::clone(&stop), Context::clone(&kernel), Arc::clone(&newest));
        tokio::task::spawn_blocking(move || read_until(&stop, &ctx, &newest))
    });

    for number in 1..=REPLACEMENTS {
        fiber.replace(generation(number, &cleanups)).await.unwrap();
        // Every generation meets a reader, however the threads are scheduled.
        while newest.load(SeqCst) < number && !readers.iter().any(|each| each.is_finished()) {
            thread::yield_now();
        }
    }
    stop.store(true, SeqCst);
    for reader in readers {
        reader.await.expect("a reader failed");
    }
    kernel.settled().await;

    assert_eq!(newest.load(SeqCst), REPLACEMENTS);
    assert_eq!(cleanups.load(SeqCst), 2 * REPLACEMENTS);
    assert_eq!(names(&kernel), ["parent", "child"]);
}
