//! Undoing what a fiber registered.

use std::{future::pending, sync::Arc};

use harness_core::{Context, Effect, Error, FiberState, Kernel, Registry, ServiceKey};

use crate::support::*;

const GUARDS: Registry<Text, OnDrop> = Registry::new("guard");

fn spawn_holding(ctx: &Context, guard: OnDrop) -> Result<Effect, Error> {
    ctx.spawn("task", async move {
        let _guard = guard;
        pending().await
    })
}

#[tokio::test(start_paused = true)]
async fn cleanups_and_tasks_are_undone_once_in_reverse_order() {
    let (kernel, log) = (Kernel::new(), Log::default());
    let before = kernel.inspect();
    let (fiber, ctx) = host(&kernel, "plugin").await;
    publish(&ctx, "plugin").unwrap();
    let first = log.on_unload(&ctx, "first").unwrap();
    spawn_holding(&ctx, OnDrop::log(&log, "second")).unwrap();
    log.on_unload(&ctx, "third").unwrap();

    let (one, other) = (fiber.dispose(), fiber.dispose());
    other.await.unwrap();
    assert_eq!(log.take(), ["third", "second", "first"]);

    one.await.unwrap();
    first.undo().await.unwrap();
    assert!(log.take().is_empty());
    assert!(published(&kernel).is_empty());
    assert_eq!(kernel.inspect(), before);
}

#[tokio::test(start_paused = true)]
async fn registered_values_are_dropped_in_reverse_order() {
    let (kernel, log) = (Kernel::new(), Log::default());
    let (fiber, ctx) = host(&kernel, "plugin").await;
    for name in ["first", "second"] {
        ctx.register(&GUARDS, name, OnDrop::log(&log, name)).unwrap();
    }
    fiber.dispose().await.unwrap();
    assert_eq!(log.take(), ["second", "first"]);
}

#[tokio::test(start_paused = true)]
async fn every_cleanup_is_tried_and_every_failure_reported() {
    let (kernel, log) = (Kernel::new(), Log::default());
    let (fiber, ctx) = host(&kernel, "parent").await;
    log.on_unload(&ctx, "reached").unwrap();
    ctx.on_unload("hangs", pending).unwrap();
    ctx.on_unload("panics", || async { panic!("torn") }).unwrap();
    let (_, child) = host(&ctx, "child").await;
    child.on_unload("fails", || async { Err("stuck".into()) }).unwrap();

    assert_eq!(
        faults(fiber.dispose().await.unwrap_err()),
        ["child: stuck", "parent: panicked: torn", "parent: did not finish within 10s"]
    );
    assert_eq!(log.take(), ["reached"]);
}

#[tokio::test(start_paused = true)]
async fn a_handle_undoes_its_effects_early_and_no_others() {
    let (kernel, log) = (Kernel::new(), Log::default());
    let (fiber, ctx) = host(&kernel, "plugin").await;
    drop(log.on_unload(&ctx, "kept").unwrap());
    let early = (log.on_unload(&ctx, "early").unwrap())
        .and(ctx.provide(&DATABASE, Arc::from("main")).unwrap())
        .and(ctx.register(&TOOLS, "search", "main").unwrap())
        .and(answer_roll_call(&ctx, "main").unwrap())
        .and(spawn_holding(&ctx, OnDrop::log(&log, "task")).unwrap())
        .and(ctx.on_unload("fails", || async { Err("stuck".into()) }).unwrap());

    let undoing = early.undo();
    assert!(published(&kernel).is_empty());
    assert_eq!(faults(undoing.await.unwrap_err()), ["plugin: stuck"]);
    assert_eq!(log.take(), ["task", "early"]);

    fiber.dispose().await.unwrap();
    assert_eq!(log.take(), ["kept"]);
}

#[tokio::test(start_paused = true)]
async fn an_unload_waits_for_an_early_undo() {
    let (kernel, gate) = (Kernel::new(), Latch::new());
    let (fiber, ctx) = host(&kernel, "plugin").await;
    let opened = gate.clone();
    let slow = ctx.on_unload("slow", || async move {
        opened.wait().await;
        Ok(())
    });
    slow.unwrap().undo();

    assert!(is_stuck(fiber.dispose()).await);
    gate.set(());
    promptly(fiber.dispose()).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn registering_on_a_fiber_that_is_gone_fails_and_leaks_nothing() {
    let (kernel, log) = (Kernel::new(), Log::default());
    let (fiber, ctx) = host(&kernel, "plugin").await;
    fiber.dispose().await.unwrap();
    let guard = |line| OnDrop::log(&log, line);
    let (listener, child) = (guard("listener"), Arc::new(guard("child")));

    let refusals = [
        ctx.provide(&ServiceKey::new("guard"), Arc::new(guard("service"))).unwrap_err(),
        ctx.register(&GUARDS, "key", guard("entry")).unwrap_err(),
        ctx.on(&ROLL_CALL, move |_| _ = std::hint::black_box(&listener)).unwrap_err(),
        spawn_holding(&ctx, guard("task")).unwrap_err(),
        ctx.mount(plugin_with!("child", [child], |_| { drop(child) })).unwrap_err(),
        log.on_unload(&ctx, "cleanup").unwrap_err(),
    ];
    drop(child);
    kernel.shutdown().await.unwrap();

    assert_eq!(refusals.map(|error| error.code()), ["FIBER_GONE"; 6]);
    assert_eq!(log.take(), ["service", "entry", "listener", "task", "child", "cleanup"]);
}

#[tokio::test(start_paused = true)]
async fn a_cleanup_that_comes_too_late_takes_its_place_in_the_unload() {
    let (kernel, log) = (Kernel::new(), Log::default());
    let (fiber, ctx) = host(&kernel, "plugin").await;
    log.on_unload(&ctx, "older").unwrap();
    active(&ctx, publisher("child", &log)).await;
    let lease = kernel.lease(&TOOLS, "search").unwrap();
    let mut disposal = fiber.dispose();

    assert_eq!(log.on_unload(&ctx, "late").unwrap_err().code(), "FIBER_GONE");

    assert!(is_stuck(&mut disposal).await);
    drop(lease);
    promptly(disposal).await.unwrap();
    assert_eq!(log.take(), ["+child", "-child", "late", "older"]);
}

#[tokio::test(start_paused = true)]
async fn the_context_of_an_earlier_load_is_gone() {
    let (kernel, first) = (Kernel::new(), Latch::new());
    let provided = kernel.provide(&DATABASE, Arc::from("old")).unwrap();
    let user = plugin_with!("user", [first], |ctx| { first.set(ctx) }).requiring(&DATABASE);
    let user = active(&kernel, user).await;
    provided.undo();
    kernel.provide(&DATABASE, Arc::from("new")).unwrap();
    user.ready().await.unwrap();

    let error = first.wait().await.register(&TOOLS, "search", "stale").unwrap_err();
    assert_eq!(error.code(), "FIBER_GONE");
}

#[tokio::test(start_paused = true)]
async fn a_task_that_ends_or_panics_leaves_no_effect() {
    let kernel = Kernel::new();
    let (fiber, ctx) = host(&kernel, "plugin").await;
    let before = kernel.inspect();
    ctx.spawn("ends", async {}).unwrap();
    ctx.spawn("panics", async { panic!("torn") }).unwrap();

    while kernel.inspect() != before {
        tokio::task::yield_now().await;
    }
    assert_eq!(fiber.state(), FiberState::Active);
}

fn bomb() -> OnDrop {
    OnDrop::new(|| panic!("in a destructor"))
}

#[tokio::test(start_paused = true)]
async fn destructors_that_panic_stop_no_unload() {
    let (kernel, log) = (Kernel::new(), Log::default());
    let in_plugin = Arc::new(bomb());
    let mined = plugin_with!("mined", [log, in_plugin], |ctx| {
        drop(in_plugin);
        log.on_unload(&ctx, "reached")?;
        ctx.register(&GUARDS, "key", bomb())?;
    });
    drop(in_plugin);
    let fiber = active(&kernel, mined).await;

    promptly(fiber.dispose()).await.unwrap();
    assert_eq!(log.take(), ["reached"]);

    let early = log.on_unload(&kernel, "early").unwrap();
    early.and(kernel.register(&GUARDS, "key", bomb()).unwrap()).undo().await.unwrap();
    assert_eq!(log.take(), ["early"]);
}

#[tokio::test(start_paused = true)]
async fn a_load_that_panics_when_its_deadline_drops_it_still_fails() {
    let kernel = Kernel::new();
    let mined = plugin_with!("mined", [], |_| {
        let _local = bomb();
        pending::<()>().await;
    });
    let fiber = kernel.mount(mined).unwrap();
    kernel.settled().await;
    assert_eq!(fiber.state(), FiberState::Failed);
}
