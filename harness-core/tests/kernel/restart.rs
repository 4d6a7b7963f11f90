//! Break-before-make, for plugins that hold something exclusive.

use harness_core::{FiberState, Kernel};

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn the_old_plugin_stops_before_the_new_one_starts() {
    let (kernel, log) = (Kernel::new(), Log::default());
    let fiber = active(&kernel, database("old", &log)).await;
    active(&kernel, cache(&log)).await;
    log.take();

    fiber.restart(database("new", &log)).await.unwrap();
    kernel.settled().await;

    assert_eq!(log.take(), ["-cache(old)", "-old", "+new", "+cache(new)"]);
    assert_eq!(names(&kernel), ["cache", "new"]);
}

#[tokio::test(start_paused = true)]
async fn the_old_plugin_comes_back_once_a_failed_one_is_undone() {
    let (kernel, log) = (Kernel::new(), Log::default());
    let fiber = active(&kernel, publisher("old", &log)).await;
    let broken = plugin_with!("new", [log], |ctx| {
        log.track(&ctx, "new")?;
        Err("out of order")?;
    });

    assert_eq!(fiber.restart(broken).await.unwrap_err().code(), "LOAD_FAILED");

    assert_eq!(log.take(), ["+old", "-old", "+new", "-new", "+old"]);
    assert_eq!(published(&kernel), ["old"; 3]);
}

#[tokio::test(start_paused = true)]
async fn the_old_plugin_comes_back_if_the_new_one_lacks_a_service() {
    let (kernel, log) = (Kernel::new(), Log::default());
    let fiber = active(&kernel, tracked("old", &log)).await;

    assert_eq!(fiber.restart(cache(&log)).await.unwrap_err().code(), "SERVICE_MISSING");
    assert_eq!(log.take(), ["+old", "-old", "+old"]);
}

#[tokio::test(start_paused = true)]
async fn a_restart_waits_for_a_predecessor_that_is_still_draining() {
    let (kernel, log) = (Kernel::new(), Log::default());
    let fiber = active(&kernel, publisher("v1", &log)).await;
    let lease = kernel.lease(&TOOLS, "search").unwrap();
    fiber.replace(publisher("v2", &log)).await.unwrap();

    let mut restarting = Box::pin(fiber.restart(publisher("v3", &log)));
    assert!(is_stuck(&mut restarting).await);
    // The gap has not begun, so the wait costs the readers nothing.
    assert_eq!(published(&kernel), ["v2"; 3]);
    drop(lease);
    promptly(restarting).await.unwrap();

    assert_eq!(log.take(), ["+v1", "+v2", "-v1", "-v2", "+v3"]);
}

#[tokio::test(start_paused = true)]
async fn a_dependent_is_not_called_unsatisfied_in_the_middle_of_a_restart() {
    let (kernel, log) = (Kernel::new(), Log::default());
    let fiber = active(&kernel, idle("old")).await;
    let user = kernel.mount(cache(&log)).unwrap();

    drop(fiber.restart(database("new", &log)));
    user.ready().await.unwrap();

    assert_eq!(log.take(), ["+new", "+cache(new)"]);
}

#[tokio::test(start_paused = true)]
async fn disposal_in_the_middle_of_a_restart_is_final() {
    let (kernel, log) = (Kernel::new(), Log::default());
    let fiber = active(&kernel, tracked("old", &log)).await;
    let stuck = harness_core::plugin("new", |_| std::future::pending());
    let mut restarting = Box::pin(fiber.restart(stuck));
    assert!(is_stuck(&mut restarting).await);

    promptly(fiber.dispose()).await.unwrap();

    assert_eq!(restarting.await.unwrap_err().code(), "FIBER_GONE");
    assert_eq!(fiber.state(), FiberState::Disposed);
    assert_eq!(log.take(), ["+old", "-old"]);
}
