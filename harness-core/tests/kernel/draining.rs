//! Calls that are in flight when their plugin goes.

use std::{future::pending, time::Duration};

use harness_core::{FiberState, Kernel, Serial, Timeouts};
use tokio::time::advance;

use crate::support::*;

const ASK: Serial<(), Text> = Serial::new("ask");

#[tokio::test(start_paused = true)]
async fn replace_returns_at_the_commit_and_the_drain_waits_for_each_lease() {
    let (kernel, log) = (Kernel::new(), Log::default());
    let fiber = active(&kernel, publisher("old", &log)).await;
    let tool = kernel.lease(&TOOLS, "search").unwrap();
    let service = kernel.lookup(&DATABASE).unwrap().unwrap();

    let mut drain = promptly(fiber.replace(publisher("new", &log))).await.unwrap();

    assert_eq!((*tool, &*service), ("old", "old"));
    drop(tool);
    assert!(is_stuck(&mut drain).await);
    assert_eq!(log.take(), ["+old", "+new"]);
    drop(service);
    promptly(drain).await.unwrap();
    assert_eq!(log.take(), ["-old"]);
}

#[tokio::test(start_paused = true)]
async fn a_lease_is_cancelled_after_thirty_seconds_and_the_cleanup_follows_it() {
    let (kernel, log) = (Kernel::new(), Log::default());
    let fiber = active(&kernel, publisher("old", &log)).await;
    let lease = kernel.lease(&TOOLS, "search").unwrap();
    let mut drain = fiber.replace(idle("new")).await.unwrap();
    assert!(is_stuck(&mut drain).await);

    advance(Duration::from_secs(29)).await;
    assert!(is_stuck(lease.cancelled()).await);
    advance(Duration::from_secs(1)).await;
    promptly(lease.cancelled()).await;

    assert!(is_stuck(&mut drain).await);
    drop(lease);
    promptly(drain).await.unwrap();
    assert_eq!(log.take(), ["+old", "-old"]);
}

#[tokio::test(start_paused = true)]
async fn a_lease_that_is_never_let_go_does_not_hold_its_plugin_for_ever() {
    let mut timeouts = Timeouts::default();
    (timeouts.drain, timeouts.cleanup) = (Duration::ZERO, Duration::ZERO);
    let kernel = Kernel::with_timeouts(timeouts);
    let (fiber, ctx) = host(&kernel, "plugin").await;
    publish(&ctx, "plugin").unwrap();
    let _lease = kernel.lease(&TOOLS, "search").unwrap();

    promptly(fiber.dispose()).await.unwrap();
    assert_eq!(fiber.state(), FiberState::Disposed);
}

#[tokio::test(start_paused = true)]
async fn a_running_listener_finishes_on_the_old_code() {
    let (kernel, gate) = (Kernel::new(), Latch::new());
    let (fiber, ctx) = host(&kernel, "old").await;
    let opened = gate.clone();
    let listener = move |_| {
        let opened = opened.clone();
        async move { Ok(Some(opened.wait().await)) }
    };
    ctx.on_serial(&ASK, listener).unwrap();
    let mut call = Box::pin(kernel.serial(&ASK, ()));
    assert!(is_stuck(&mut call).await);

    let mut drain = fiber.replace(idle("new")).await.unwrap();
    assert!(is_stuck(&mut drain).await);
    gate.set("old");

    assert_eq!(call.await.unwrap(), Some("old"));
    promptly(drain).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_running_listener_is_cancelled_at_the_deadline() {
    let kernel = Kernel::new();
    let (fiber, ctx) = host(&kernel, "old").await;
    ctx.on_serial(&ASK, |_| pending()).unwrap();
    let mut call = Box::pin(kernel.serial(&ASK, ()));
    assert!(is_stuck(&mut call).await);

    fiber.dispose();
    assert_eq!(
        faults(call.await.unwrap_err()),
        ["old: cancelled, because its plugin is unloading"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_listener_whose_turn_comes_after_the_deadline_does_not_start() {
    let (kernel, gate) = (Kernel::new(), Latch::new());
    let opened = gate.clone();
    let slow = move |_| {
        let opened = opened.clone();
        async move { Ok(opened.wait().await) }
    };
    kernel.on_serial(&ASK, slow).unwrap();
    let (fiber, ctx) = host(&kernel, "old").await;
    ctx.on_serial(&ASK, |_| async { Ok(Some("ran after its cleanup")) }).unwrap();
    let mut call = Box::pin(kernel.serial(&ASK, ()));
    assert!(is_stuck(&mut call).await);

    fiber.dispose().await.unwrap();
    gate.set(None);

    assert_eq!(
        faults(call.await.unwrap_err()),
        ["old: cancelled, because its plugin is unloading"]
    );
}

#[tokio::test(start_paused = true)]
async fn the_drain_reports_the_old_plugins_failed_cleanups() {
    let kernel = Kernel::new();
    let (fiber, ctx) = host(&kernel, "old").await;
    ctx.on_unload("fails", || async { Err("stuck".into()) }).unwrap();

    let drain = fiber.replace(idle("new")).await.unwrap();

    assert_eq!(faults(drain.await.unwrap_err()), ["old: stuck"]);
    assert_eq!(fiber.state(), FiberState::Active);
}
