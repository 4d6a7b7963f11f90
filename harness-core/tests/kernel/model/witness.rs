//! Real plugins for the specs, which note what the kernel does to them.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
};

use harness_core::{BoxError, Context, Emit, Fiber, Plugin, Registry, ServiceKey, ServiceName};
use parking_lot::Mutex;

use super::plan::{Place, Spec};
use crate::support::Log;

pub(super) const ENTRIES: Registry<String, Arc<Load>> = Registry::new("entry");
pub(super) const CENSUS: Emit<Log> = Emit::new("census");

pub(super) fn service(place: Place) -> ServiceKey<Load> {
    ServiceKey::named(place.to_string())
}

/// One load of one plugin, or one service of the root.
#[derive(Default)]
pub(super) struct Load {
    name: String,
    /// Its providers and its parent, which must all outlast it.
    supports: Vec<Arc<Load>>,
    /// The cleanups that are registered and have not run.
    cleanups: AtomicUsize,
    pub(super) ending: AtomicBool,
}

#[derive(Default)]
pub(super) struct Witness {
    /// The latest handle on each spec, by name.
    pub(super) fibers: Mutex<HashMap<String, Fiber>>,
    loads: Mutex<Vec<Arc<Load>>>,
    /// The kernel catches a plugin's panics, so a plugin reports here instead.
    pub(super) violations: Log,
}

impl Witness {
    pub(super) fn plugin(self: &Arc<Self>, spec: &Arc<Spec>) -> SpecPlugin {
        SpecPlugin { spec: Arc::clone(spec), witness: Arc::clone(self), parent: None }
    }

    /// The names of the loads that are not wholly undone.
    pub(super) fn loaded(&self) -> Vec<String> {
        let loads = self.loads.lock();
        let open = loads.iter().filter(|load| load.cleanups.load(SeqCst) > 0);
        open.map(|load| load.name.clone()).collect()
    }

    /// How many loads anything else still refers to.
    pub(super) fn leaks(&self) -> usize {
        let loads = std::mem::take(&mut *self.loads.lock());
        let weak: Vec<_> = loads.into_iter().map(|load| Arc::downgrade(&load)).collect();
        weak.iter().filter(|load| load.strong_count() > 0).count()
    }

    fn check_supports(&self, load: &Load) {
        for support in load.supports.iter().filter(|support| support.ending.load(SeqCst)) {
            self.violations.push(format!("`{}` cleaned up before `{}`", support.name, load.name));
        }
    }
}

pub(super) struct SpecPlugin {
    spec: Arc<Spec>,
    witness: Arc<Witness>,
    parent: Option<Arc<Load>>,
}

impl SpecPlugin {
    fn add_cleanup(&self, ctx: &Context, load: &Arc<Load>) -> Result<(), BoxError> {
        let (load, witness) = (Arc::clone(load), Arc::clone(&self.witness));
        let (height, slowness) = (load.cleanups.fetch_add(1, SeqCst) + 1, self.spec.slowness);
        ctx.on_unload("count down", move || async move {
            load.ending.store(true, SeqCst);
            dawdle(slowness).await;
            witness.check_supports(&load);
            if load.cleanups.fetch_sub(1, SeqCst) != height {
                witness.violations.push(format!("`{}` was undone out of order", load.name));
            }
            Ok(())
        })?;
        Ok(())
    }
}

impl Plugin for SpecPlugin {
    async fn load(&self, ctx: Context) -> Result<(), BoxError> {
        let Self { spec, witness, parent } = self;
        let mut supports = Vec::from_iter(parent.clone());
        for required in &spec.requires {
            supports.push(ctx.require(&service(*required))?);
        }
        let load = Arc::new(Load { name: spec.name.clone(), supports, ..Load::default() });
        witness.loads.lock().push(Arc::clone(&load));
        witness.check_supports(&load);

        self.add_cleanup(&ctx, &load)?;
        if spec.provides {
            ctx.provide(&service(spec.place), Arc::clone(&load))?;
        }
        ctx.register(&ENTRIES, spec.name.clone(), Arc::clone(&load))?;
        let (heard, held) = (Arc::clone(&load), Arc::clone(&load));
        ctx.on(&CENSUS, move |census| census.push(&heard.name))?;
        ctx.spawn("hold", async move {
            let _held = held;
            std::future::pending().await
        })?;
        for child in &spec.children {
            let plugin = Self { parent: Some(Arc::clone(&load)), ..witness.plugin(child) };
            let fiber = ctx.mount(plugin)?;
            witness.fibers.lock().insert(child.name.clone(), fiber);
        }
        dawdle(spec.slowness).await;
        self.add_cleanup(&ctx, &load)?;
        if spec.is_broken() { Err("broken".into()) } else { Ok(()) }
    }

    fn name(&self) -> &str {
        &self.spec.name
    }

    fn requires(&self) -> Vec<ServiceName> {
        self.spec.requires.iter().map(|place| service(*place).name()).collect()
    }
}

async fn dawdle(yields: u8) {
    for _ in 0..yields {
        tokio::task::yield_now().await;
    }
}
