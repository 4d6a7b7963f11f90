//! The end of a kernel.

use std::{future::pending, sync::Arc};

use harness_core::{Context, FiberState, Kernel, plugin};
use tokio::runtime::Handle;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn dependents_go_before_providers_and_the_root_goes_last() {
    let (kernel, log) = (Kernel::new(), Log::default());
    kernel.mount(database("db", &log)).unwrap();
    active(&kernel, cache(&log)).await;
    log.on_unload(&kernel, "-root").unwrap();
    log.take();

    kernel.shutdown().await.unwrap();

    assert_eq!(log.take(), ["-cache(db)", "-db", "-root"]);
    assert_eq!(kernel.inspect().root.state, FiberState::Disposed);
    assert_eq!(kernel.mount(idle("late")).unwrap_err().code(), "FIBER_GONE");
}

#[tokio::test(start_paused = true)]
async fn a_second_shutdown_waits_for_the_first_and_repeats_nothing() {
    let (kernel, log) = (Kernel::new(), Log::default());
    active(&kernel, publisher("plugin", &log)).await;
    let lease = kernel.lease(&TOOLS, "search").unwrap();

    drop(kernel.shutdown());
    assert!(is_stuck(kernel.shutdown()).await);
    drop(lease);
    kernel.shutdown().await.unwrap();
    kernel.shutdown().await.unwrap();

    assert_eq!(log.take(), ["+plugin", "-plugin"]);
}

#[tokio::test(start_paused = true)]
async fn no_task_is_left_whatever_was_under_way() {
    let kernel = Kernel::new();
    let (replaced, ctx) = host(&kernel, "replaced").await;
    ctx.spawn("endless", pending()).unwrap();
    kernel.mount(plugin("loading", |_| pending())).unwrap();
    kernel.mount(cache(&Log::default())).unwrap();
    kernel.mount(failing("failed")).unwrap();
    drop(replaced.replace(plugin("candidate", |_| pending())));
    assert!(is_stuck(replaced.restart(idle("queued"))).await);

    promptly(kernel.shutdown()).await.unwrap();

    assert_eq!(Handle::current().metrics().num_alive_tasks(), 0);
}

#[tokio::test(start_paused = true)]
async fn shutdown_reports_failed_cleanups_from_any_depth() {
    let kernel = Kernel::new();
    let (_, parent) = host(&kernel, "parent").await;
    let (_, child) = host(&parent, "child").await;
    for ctx in [&*kernel, &child] {
        ctx.on_unload("fails", || async { Err("stuck".into()) }).unwrap();
    }
    assert_eq!(faults(kernel.shutdown().await.unwrap_err()), ["child: stuck", "root: stuck"]);
}

#[tokio::test(start_paused = true)]
async fn dropping_the_kernel_frees_a_plugin_that_holds_its_context() {
    let (kernel, freed) = (Kernel::new(), Latch::new());
    let signal = freed.clone();
    let held = Arc::new((Context::clone(&kernel), OnDrop::new(move || signal.set(()))));
    active(&kernel, plugin_with!("plugin", [held], |_| { drop(held) })).await;
    drop(held);

    drop(kernel);

    assert!(!is_stuck(freed.wait()).await);
}
