//! A plugin that fails after it has loaded.

use harness_core::{FiberState, Kernel};

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn it_is_undone_after_its_dependents_and_stays_failed_until_a_retry() {
    let (kernel, log, context) = (Kernel::new(), Log::default(), Latch::new());
    let provider = plugin_with!("db", [log, context], |ctx| {
        log.track(&ctx, "db")?;
        publish(&ctx, "db")?;
        context.set(ctx);
    });
    let (fiber, user) = (active(&kernel, provider).await, active(&kernel, cache(&log)).await);
    log.take();

    context.wait().await.fail("the disk is gone");
    kernel.settled().await;

    let error = fiber.ready().await.unwrap_err();
    assert_eq!(error.code(), "PLUGIN_FAILED");
    assert_eq!(error.to_string(), "plugin `db` has failed: the disk is gone");
    assert_eq!((fiber.state(), user.state()), (FiberState::Failed, FiberState::Pending));
    assert_eq!(log.take(), ["-cache(db)", "-db"]);
    assert!(published(&kernel).is_empty());

    fiber.retry();
    kernel.settled().await;
    context.wait().await.fail("the word of an earlier load");
    kernel.settled().await;
    assert_eq!(log.take(), ["+db", "+cache(db)"]);
}

#[tokio::test(start_paused = true)]
async fn a_plugin_that_was_replaced_cannot_fail_its_successor() {
    let kernel = Kernel::new();
    let (fiber, old) = host(&kernel, "old").await;
    old.register(&TOOLS, "search", "old").unwrap();
    let _draining = kernel.lease(&TOOLS, "search").unwrap();
    fiber.replace(idle("new")).await.unwrap();
    old.fail("too late");
    assert_eq!(fiber.state(), FiberState::Active);
}

#[tokio::test(start_paused = true)]
async fn a_candidate_that_gives_up_leaves_the_old_plugin_serving() {
    let (kernel, log) = (Kernel::new(), Log::default());
    let fiber = active(&kernel, publisher("old", &log)).await;
    let candidate = plugin_with!("new", [], |ctx| { ctx.fail("out of order") });
    assert_eq!(promptly(fiber.replace(candidate)).await.unwrap_err().code(), "PLUGIN_FAILED");
    assert_eq!(published(&kernel), ["old"; 3]);
}

#[tokio::test(start_paused = true)]
async fn the_root_cannot_fail() {
    let (kernel, log) = (Kernel::new(), Log::default());
    let fiber = active(&kernel, tracked("one", &log)).await;
    kernel.fail("out of order");
    kernel.settled().await;
    assert_eq!(fiber.state(), FiberState::Active);
}
