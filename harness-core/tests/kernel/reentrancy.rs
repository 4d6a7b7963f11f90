//! Plugin code that calls back into the kernel, from listeners and from less obvious places.

use std::{fmt, future::pending, sync::Arc, time::Duration};

use harness_core::{Context, Emit, Fiber, FiberState, Kernel, Serial, Waterfall};

use crate::support::*;

const ASK: Serial<(), Text> = Serial::new("ask");
const WRAP: Waterfall<(), ()> = Waterfall::new("wrap");

#[tokio::test(start_paused = true)]
async fn an_observer_may_emit_register_and_dispose_without_changing_its_dispatch() {
    const NESTED: Emit<Log> = Emit::new("nested");
    let kernel = Kernel::new();
    let (fiber, ctx) = host(&kernel, "leaving").await;
    answer_roll_call(&ctx, "leaving").unwrap();
    kernel.on(&NESTED, |log| log.push("nested")).unwrap();
    let root = Context::clone(&kernel);
    let meddler = kernel.on(&ROLL_CALL, move |log| {
        root.emit(&NESTED, log);
        answer_roll_call(&root, "added").unwrap();
        fiber.dispose();
    });

    assert_eq!(roll_call(&kernel), ["nested", "leaving"]);
    meddler.unwrap().undo();
    assert_eq!(roll_call(&kernel), ["added"]);
}

fn dispose_when_asked(ctx: &Context, fiber: &Fiber) {
    let fiber = fiber.clone();
    let listener = move |_| {
        let disposal = fiber.dispose();
        async { Ok(disposal.await.map(|()| None)?) }
    };
    ctx.on_serial(&ASK, listener).unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_listener_may_await_its_own_disposal_even_from_a_nested_dispatch() {
    let kernel = Kernel::new();
    let (fiber, ctx) = host(&kernel, "plugin").await;
    ctx.on_waterfall(&WRAP, |(), next| async { Ok(next.run(()).await?) }).unwrap();
    dispose_when_asked(&ctx, &fiber);

    let nested = |()| async move { assert_eq!(ctx.serial(&ASK, ()).await.unwrap(), None) };
    promptly(kernel.waterfall(&WRAP, (), nested)).await.unwrap();

    assert_eq!(fiber.state(), FiberState::Disposed);
}

#[tokio::test(start_paused = true)]
async fn a_listener_does_not_start_after_an_earlier_one_has_awaited_its_cleanup() {
    let kernel = Kernel::new();
    let (fiber, ctx) = host(&kernel, "policy").await;
    ctx.on_serial(&ASK, |_| async { Ok(Some("ran after its cleanup")) }).unwrap();
    dispose_when_asked(&kernel, &fiber);

    let error = promptly(kernel.serial(&ASK, ())).await.unwrap_err();
    assert_eq!(faults(error), ["policy: cancelled, because its plugin is unloading"]);
}

#[tokio::test(start_paused = true)]
async fn a_dispatch_has_its_leases_again_after_awaiting_another_plugin() {
    let (kernel, waited) = (Kernel::new(), Latch::new());
    let (fiber, ctx) = host(&kernel, "wrapper").await;
    ctx.on_waterfall(&WRAP, |(), next| async { Ok(next.run(()).await?) }).unwrap();
    let signal = waited.clone();
    let mut dispatch = Box::pin(kernel.waterfall(&WRAP, (), |()| async move {
        active(&ctx, idle("helper")).await.dispose().await.unwrap();
        signal.set(());
        pending().await
    }));
    assert!(is_stuck(&mut dispatch).await && waited.is_set());

    assert!(is_stuck(fiber.dispose()).await);
    drop(dispatch);
    promptly(fiber.dispose()).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_task_may_await_the_disposal_of_its_own_plugin() {
    let kernel = Kernel::new();
    let (fiber, ctx) = host(&kernel, "plugin").await;
    let own = fiber.clone();
    ctx.spawn("leave", async move { own.dispose().await.unwrap() }).unwrap();

    while fiber.state() == FiberState::Active {
        tokio::task::yield_now().await;
    }
    promptly(kernel.settled()).await;
    assert_eq!(fiber.state(), FiberState::Disposed);
}

/// An error that notes each time it is displayed or dropped while the kernel's lock is held.
struct LockProbe {
    ctx: Context,
    log: Log,
}

impl LockProbe {
    /// It writes from another thread, so that a held lock fails the test rather than hanging it.
    fn probe(&self, occasion: Text) {
        let (ctx, (done, finished)) = (self.ctx.clone(), std::sync::mpsc::channel());
        std::thread::spawn(move || {
            answer_roll_call(&ctx, "probe").ok();
            done.send(()).ok();
        });
        let free = finished.recv_timeout(Duration::from_secs(20)).is_ok();
        self.log.push(if free { occasion } else { "locked" });
    }
}

impl fmt::Display for LockProbe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.probe("displayed");
        f.write_str("probe")
    }
}

impl fmt::Debug for LockProbe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("LockProbe")
    }
}

impl Drop for LockProbe {
    fn drop(&mut self) {
        self.probe("dropped");
    }
}

impl std::error::Error for LockProbe {}

#[tokio::test(start_paused = true)]
async fn a_load_error_is_displayed_and_dropped_outside_the_lock() {
    let (kernel, log) = (Kernel::new(), Log::default());
    let broken = plugin_with!("broken", [log], |ctx| { Err(LockProbe { ctx, log })? });
    let fiber = kernel.mount(broken).unwrap();
    kernel.settled().await;

    kernel.inspect();
    assert_eq!(log.take(), ["displayed"]);
    fiber.retry();
    assert_eq!(log.take(), ["dropped"]);
}

#[tokio::test(start_paused = true)]
async fn a_cleanup_error_that_nobody_awaits_is_dropped_outside_the_lock() {
    let (kernel, log) = (Kernel::new(), Log::default());
    let provided = kernel.provide(&DATABASE, Arc::from("main")).unwrap();
    let user = plugin_with!("user", [log], |ctx| {
        let probe = LockProbe { ctx: ctx.clone(), log };
        ctx.on_unload("fails", || async { Err(probe.into()) })?;
    });
    active(&kernel, user.requiring(&DATABASE)).await;

    provided.undo();
    kernel.settled().await;
    assert_eq!(log.take(), ["dropped"]);
}

#[tokio::test(start_paused = true)]
async fn plugins_and_their_values_are_dropped_outside_the_lock() {
    let (kernel, log) = (Kernel::new(), Log::default());
    let probe = Arc::new(LockProbe { ctx: kernel.clone(), log: log.clone() });
    let holder = plugin_with!("holder", [log, probe], |ctx| {
        drop(probe);
        let new = || LockProbe { ctx: ctx.clone(), log: log.clone() };
        ctx.provide(&harness_core::ServiceKey::new("probe"), Arc::new(new()))?;
        ctx.register(&harness_core::Registry::new("probe"), "key", new())?;
    });
    drop(probe);
    let fiber = active(&kernel, holder).await;

    fiber.replace(idle("next")).await.unwrap().await.unwrap();
    assert_eq!(log.take(), ["dropped"; 3]);
}
