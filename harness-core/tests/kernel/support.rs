//! Keys, plugins and probes that the tests share.

use std::{sync::Arc, time::Duration};

use harness_core::{
    Cause, Context, Effect, Emit, Error, Fiber, Kernel, Mount, Plugin, Registry, ServiceKey, plugin,
};
use parking_lot::Mutex;
use tokio::{sync::SetOnce, time::timeout};

pub(crate) type Text = &'static str;

pub(crate) const DATABASE: ServiceKey<str> = ServiceKey::new("database");
pub(crate) const CACHE: ServiceKey<str> = ServiceKey::new("cache");
pub(crate) const TOOLS: Registry<Text, Text> = Registry::new("tool");
pub(crate) const PROMPTS: Registry<Text, Text> = Registry::new("prompt");
/// Each listener writes its name in the payload.
pub(crate) const ROLL_CALL: Emit<Log> = Emit::new("roll call");

/// What happened, in order.
#[derive(Clone, Default)]
pub(crate) struct Log(Arc<Mutex<Vec<String>>>);

impl Log {
    pub(crate) fn push(&self, line: impl Into<String>) {
        self.0.lock().push(line.into());
    }

    pub(crate) fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.0.lock())
    }

    pub(crate) fn on_unload(
        &self,
        ctx: &Context,
        line: impl Into<String>,
    ) -> Result<Effect, Error> {
        let (log, line) = (self.clone(), line.into());
        ctx.on_unload(line.clone(), || async move {
            // Gives a cleanup that should come later the chance to overtake this one.
            tokio::task::yield_now().await;
            log.push(line);
            Ok(())
        })
    }

    /// Logs `+name` now and `-name` at the unload.
    pub(crate) fn track(&self, ctx: &Context, name: &str) -> Result<Effect, Error> {
        self.push(format!("+{name}"));
        self.on_unload(ctx, format!("-{name}"))
    }
}

/// Carries one value out of a plugin, or one signal into it.
pub(crate) struct Latch<T = ()>(Arc<SetOnce<T>>);

impl<T: Clone> Latch<T> {
    pub(crate) fn new() -> Self {
        Self(Arc::new(SetOnce::new()))
    }

    pub(crate) fn set(&self, value: T) {
        self.0.set(value).ok();
    }

    pub(crate) fn is_set(&self) -> bool {
        self.0.initialized()
    }

    pub(crate) async fn wait(&self) -> T {
        self.0.wait().await.clone()
    }
}

impl<T> Clone for Latch<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

/// Calls a function when it is dropped.
pub(crate) struct OnDrop(Box<dyn Fn() + Send + Sync>);

impl OnDrop {
    pub(crate) fn new(call: impl Fn() + Send + Sync + 'static) -> Self {
        Self(Box::new(call))
    }

    pub(crate) fn log(log: &Log, line: Text) -> Self {
        let log = log.clone();
        Self::new(move || log.push(line))
    }
}

impl Drop for OnDrop {
    fn drop(&mut self) {
        (self.0)();
    }
}

/// A plugin whose every load gets its own clone of the named variables.
macro_rules! plugin_with {
    ($name:expr, [$($shared:ident),*], |$ctx:pat_param| $body:block) => {{
        $(let $shared = $shared.clone();)*
        harness_core::plugin($name, move |$ctx| {
            $(let $shared = $shared.clone();)*
            async move {
                $body;
                Ok(())
            }
        })
    }};
}
pub(crate) use plugin_with;

pub(crate) fn idle(name: Text) -> impl Plugin {
    plugin(name, |_| async { Ok(()) })
}

pub(crate) fn failing(name: Text) -> impl Plugin {
    plugin(name, |_| async { Err("out of order".into()) })
}

pub(crate) fn tracked(name: Text, log: &Log) -> impl Plugin + use<> {
    plugin_with!(name, [log], |ctx| { log.track(&ctx, name)? })
}

/// Provides its own name as the database.
pub(crate) fn database(name: Text, log: &Log) -> impl Plugin + use<> {
    plugin_with!(name, [log], |ctx| {
        log.track(&ctx, name)?;
        ctx.provide(&DATABASE, Arc::from(name))?;
    })
}

/// Requires the database, and provides a cache. It is logged as `cache(database)`.
pub(crate) fn cache(log: &Log) -> impl Plugin + use<> {
    plugin_with!("cache", [log], |ctx| {
        log.track(&ctx, &format!("cache({})", ctx.require(&DATABASE)?))?;
        ctx.provide(&CACHE, Arc::from("cache"))?;
    })
    .requiring(&DATABASE)
}

pub(crate) fn answer_roll_call(ctx: &Context, name: Text) -> Result<Effect, Error> {
    ctx.on(&ROLL_CALL, move |log| log.push(name))
}

/// Registers `name` as a service, a tool and a listener.
pub(crate) fn publish(ctx: &Context, name: Text) -> Result<(), Error> {
    ctx.provide(&DATABASE, Arc::from(name))?;
    ctx.register(&TOOLS, "search", name)?;
    answer_roll_call(ctx, name).map(drop)
}

pub(crate) fn publisher(name: Text, log: &Log) -> impl Plugin + use<> {
    plugin_with!(name, [log], |ctx| {
        log.track(&ctx, name)?;
        publish(&ctx, name)?;
    })
}

/// All that [`publish`] has made visible: its name three times, if all is well.
pub(crate) fn published(ctx: &Context) -> Vec<String> {
    let tool = ctx.lease(&TOOLS, "search").map(|tool| (*tool).to_owned());
    service(ctx, &DATABASE).into_iter().chain(tool).chain(roll_call(ctx)).collect()
}

pub(crate) fn roll_call(ctx: &Context) -> Vec<String> {
    let log = Log::default();
    ctx.emit(&ROLL_CALL, &log);
    log.take()
}

pub(crate) fn service(ctx: &Context, key: &ServiceKey<str>) -> Option<String> {
    ctx.lookup(key).unwrap().map(|lease| (*lease).to_owned())
}

pub(crate) async fn active(ctx: &Context, plugin: impl Into<Mount>) -> Fiber {
    let fiber = ctx.mount(plugin).unwrap();
    fiber.ready().await.unwrap();
    fiber
}

/// An active plugin that does nothing itself, and its context.
pub(crate) async fn host(ctx: &Context, name: Text) -> (Fiber, Context) {
    let context = Latch::new();
    let fiber = active(ctx, plugin_with!(name, [context], |ctx| { context.set(ctx) })).await;
    (fiber, context.wait().await)
}

pub(crate) fn names(kernel: &Kernel) -> Vec<String> {
    kernel.inspect().fibers().skip(1).map(|fiber| fiber.name.clone()).collect()
}

/// Whether `future` still waits once nothing else can run. It needs the paused clock.
pub(crate) async fn is_stuck(future: impl Future) -> bool {
    timeout(Duration::from_millis(1), future).await.is_err()
}

/// Awaits what must not depend on any deadline. It needs the paused clock.
pub(crate) async fn promptly<T>(future: impl Future<Output = T>) -> T {
    timeout(Duration::from_millis(1), future).await.expect("nothing is left to wait for")
}

pub(crate) fn load_cause(error: Error) -> Cause {
    match error {
        Error::Load { cause, .. } => cause,
        other => panic!("expected a failed load, got: {other}"),
    }
}

/// Each failed cleanup or listener, as `plugin: cause`.
pub(crate) fn faults(error: Error) -> Vec<String> {
    match error {
        Error::Cleanup(faults) | Error::Listener(faults) => {
            faults.iter().map(|fault| format!("{}: {}", fault.fiber, fault.cause)).collect()
        }
        other => panic!("expected faults, got: {other}"),
    }
}
