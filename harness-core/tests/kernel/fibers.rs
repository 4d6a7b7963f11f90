//! The states of a fiber, and what moves it between them.

use std::{future::pending, sync::Arc, time::Duration};

use harness_core::{Cause, Error, FiberState, Kernel, Mount, Plugin, ServiceKey, plugin};

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_fiber_goes_through_each_state() {
    let (kernel, loaded, cleaned) = (Kernel::new(), Latch::new(), Latch::new());
    let slow = plugin_with!("slow", [loaded, cleaned], |ctx| {
        ctx.on_unload("wait", || async move {
            cleaned.wait().await;
            Ok(())
        })?;
        loaded.wait().await;
    });
    let fiber = kernel.mount(slow.requiring(&DATABASE)).unwrap();
    assert_eq!(fiber.state(), FiberState::Pending);

    let provided = kernel.provide(&DATABASE, Arc::from("main")).unwrap();
    assert_eq!(fiber.state(), FiberState::Loading);
    loaded.set(());
    fiber.ready().await.unwrap();
    assert_eq!(fiber.state(), FiberState::Active);

    let mut undoing = provided.undo();
    assert!(is_stuck(&mut undoing).await);
    assert_eq!(fiber.state(), FiberState::Unloading);
    cleaned.set(());
    undoing.await.unwrap();
    kernel.settled().await;
    assert_eq!(fiber.state(), FiberState::Pending);

    fiber.dispose().await.unwrap();
    assert_eq!(fiber.state(), FiberState::Disposed);
    assert_eq!(fiber.ready().await.unwrap_err().code(), "FIBER_GONE");
}

fn web(log: &Log) -> impl Plugin + use<> {
    plugin_with!("web", [log], |ctx| { log.track(&ctx, "web")? })
        .requiring(&DATABASE)
        .requiring(&CACHE)
}

#[tokio::test(start_paused = true)]
async fn mount_order_does_not_matter() {
    for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
        let (kernel, log) = (Kernel::new(), Log::default());
        let plugins: [Mount; 3] =
            [database("db", &log).into(), cache(&log).into(), web(&log).into()];
        for index in order {
            kernel.mount(plugins[index].clone()).unwrap();
            kernel.settled().await;
        }
        assert_eq!(log.take(), ["+db", "+cache(db)", "+web"], "{order:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn ready_names_only_the_services_that_are_missing() {
    let kernel = Kernel::new();
    kernel.provide(&DATABASE, Arc::from("main")).unwrap();
    let error = kernel.mount(web(&Log::default())).unwrap().ready().await.unwrap_err();
    assert!(matches!(error, Error::Unsatisfied { services, .. } if services == ["cache"]));
}

#[tokio::test(start_paused = true)]
async fn dependents_unload_before_their_provider_and_load_against_the_next() {
    let (kernel, log) = (Kernel::new(), Log::default());
    let old = active(&kernel, database("old", &log)).await;
    active(&kernel, cache(&log)).await;
    let web = active(&kernel, web(&log)).await;
    log.take();

    old.dispose().await.unwrap();
    assert_eq!(log.take(), ["-web", "-cache(old)", "-old"]);

    kernel.mount(database("new", &log)).unwrap();
    web.ready().await.unwrap();
    assert_eq!(log.take(), ["+new", "+cache(new)", "+web"]);
}

#[tokio::test(start_paused = true)]
async fn a_load_that_loses_its_provider_is_dropped_and_undone_first() {
    let (kernel, log) = (Kernel::new(), Log::default());
    let provider = active(&kernel, database("db", &log)).await;
    let stuck = plugin_with!("stuck", [log], |ctx| {
        log.track(&ctx, "stuck")?;
        let _local = OnDrop::log(&log, "load dropped");
        pending::<()>().await;
    });
    let stuck = kernel.mount(stuck.requiring(&DATABASE)).unwrap();
    assert!(is_stuck(stuck.ready()).await);

    promptly(provider.dispose()).await.unwrap();

    assert_eq!(log.take(), ["+db", "+stuck", "load dropped", "-stuck", "-db"]);
    assert_eq!(stuck.state(), FiberState::Pending);
}

#[tokio::test(start_paused = true)]
async fn a_failed_fiber_tries_again_only_on_retry_or_a_new_provider() {
    let (kernel, log) = (Kernel::new(), Log::default());
    let provided = kernel.provide(&DATABASE, Arc::from("old")).unwrap();
    let broken = plugin_with!("broken", [log], |ctx| {
        log.push(&*ctx.require(&DATABASE)?);
        Err("out of order")?;
    });
    let broken = kernel.mount(broken.requiring(&DATABASE)).unwrap();
    broken.ready().await.unwrap_err();
    kernel.provide(&CACHE, Arc::from("unrelated")).unwrap();
    kernel.settled().await;
    assert_eq!(log.take(), ["old"]);

    broken.retry();
    broken.ready().await.unwrap_err();
    assert_eq!(log.take(), ["old"]);

    provided.undo();
    kernel.provide(&DATABASE, Arc::from("new")).unwrap();
    broken.ready().await.unwrap_err();
    assert_eq!(log.take(), ["new"]);
    assert_eq!(broken.state(), FiberState::Failed);
}

/// Fails a load that has registered one of everything, and checks that none of it is left.
async fn cause_of_failure<F>(ending: fn() -> F) -> Cause
where
    F: Future<Output = Result<(), Text>> + Send + 'static,
{
    let (kernel, log) = (Kernel::new(), Log::default());
    let bystander = active(&kernel, idle("bystander")).await;
    let doomed = plugin_with!("doomed", [log], |ctx| {
        log.track(&ctx, "doomed")?;
        publish(&ctx, "doomed")?;
        ctx.mount(tracked("child", &log))?.ready().await?;
        ending().await?;
    });
    let doomed = kernel.mount(doomed).unwrap();

    let error = doomed.ready().await.unwrap_err();

    assert_eq!((doomed.state(), bystander.state()), (FiberState::Failed, FiberState::Active));
    assert_eq!(log.take(), ["+doomed", "+child", "-child", "-doomed"]);
    assert_eq!(names(&kernel), ["bystander", "doomed"]);
    assert!(published(&kernel).is_empty());
    load_cause(error)
}

#[tokio::test(start_paused = true)]
async fn a_load_that_returns_an_error_is_undone() {
    let cause = cause_of_failure(|| async { Err("no disk") }).await;
    assert!(matches!(cause, Cause::Error(error) if error.to_string() == "no disk"));
}

#[tokio::test(start_paused = true)]
async fn a_load_that_panics_is_undone() {
    let cause = cause_of_failure(|| async { panic!("no disk") }).await;
    assert!(matches!(cause, Cause::Panic(message) if message == "no disk"));
}

#[tokio::test(start_paused = true)]
async fn a_load_is_undone_after_ten_seconds() {
    let cause = cause_of_failure(pending).await;
    assert!(matches!(cause, Cause::Timeout(limit) if limit == Duration::from_secs(10)));
}

#[tokio::test(start_paused = true)]
async fn a_mount_can_have_its_own_deadline() {
    let (kernel, minute) = (Kernel::new(), Duration::from_secs(60));
    let stuck = Mount::new(plugin("stuck", |_| pending())).load_timeout(minute);
    let cause = load_cause(kernel.mount(stuck).unwrap().ready().await.unwrap_err());
    assert!(matches!(cause, Cause::Timeout(limit) if limit == minute));
}

#[tokio::test(start_paused = true)]
async fn a_slow_load_holds_up_no_other() {
    let kernel = Kernel::new();
    let slow = kernel.mount(plugin("slow", |_| pending())).unwrap();

    let quick = promptly(active(&kernel, idle("quick"))).await;
    promptly(quick.replace(idle("quicker"))).await.unwrap();
    promptly(quick.dispose()).await.unwrap();

    assert_eq!(slow.state(), FiberState::Loading);
}

#[tokio::test(start_paused = true)]
async fn children_go_with_their_parent_and_before_it() {
    let (kernel, log) = (Kernel::new(), Log::default());
    let (parent, ctx) = host(&kernel, "parent").await;
    let child = plugin_with!("child", [log], |ctx| {
        ctx.mount(publisher("grandchild", &log))?.ready().await?;
        log.on_unload(&ctx, "-child")?;
    });
    let child = active(&ctx, child).await;
    log.on_unload(&ctx, "-parent").unwrap();

    let disposal = parent.dispose();
    assert!(published(&kernel).is_empty());
    disposal.await.unwrap();

    assert_eq!(log.take(), ["+grandchild", "-grandchild", "-child", "-parent"]);
    assert_eq!(child.state(), FiberState::Disposed);
}

#[tokio::test(start_paused = true)]
async fn a_child_can_require_what_its_parent_provides() {
    let (kernel, log) = (Kernel::new(), Log::default());
    let parent = plugin_with!("parent", [log], |ctx| {
        ctx.mount(cache(&log))?;
        ctx.provide(&DATABASE, Arc::from("parent"))?;
    });
    let parent = kernel.mount(parent).unwrap();
    kernel.settled().await;
    promptly(parent.dispose()).await.unwrap();
    assert_eq!(log.take(), ["+cache(parent)", "-cache(parent)"]);
}

/// Deep enough to overflow the stack of a recursive walk.
#[tokio::test(start_paused = true)]
async fn a_change_in_a_long_chain_reaches_only_the_fibers_after_it() {
    const LENGTH: usize = 5_000;
    let (kernel, log) = (Kernel::new(), Log::default());
    let key = |index: usize| ServiceKey::<()>::named(index.to_string());
    let link = |index: usize| {
        let link = plugin_with!("link", [log], |ctx| {
            log.on_unload(&ctx, index.to_string())?;
            ctx.provide(&key(index + 1), Arc::new(()))?;
        });
        kernel.mount(link.requiring(&key(index))).unwrap()
    };
    let links: Vec<_> = (0..LENGTH).map(link).collect();
    let first = kernel.provide(&key(0), Arc::new(())).unwrap();
    kernel.settled().await;

    links[LENGTH - 2].dispose().await.unwrap();
    assert_eq!(log.take(), ["4999", "4998"]);

    first.undo().await.unwrap();
    assert!(log.take().into_iter().eq((0..LENGTH - 2).rev().map(|index| index.to_string())));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_load_that_blocks_its_thread_holds_up_none_that_started_with_it() {
    const START: harness_core::ServiceKey<()> = harness_core::ServiceKey::new("start");
    let (kernel, unblock) = (Kernel::new(), std::sync::Arc::new(std::sync::Barrier::new(2)));
    let waits = plugin("waits", |_| async {
        tokio::task::yield_now().await;
        Ok(())
    });
    let blocks = plugin_with!("blocks", [unblock], |_ctx| {
        unblock.wait();
    });
    let waits = kernel.mount(waits.requiring(&START)).unwrap();
    kernel.mount(blocks.requiring(&START)).unwrap();

    kernel.provide(&START, ().into()).unwrap();
    let ready = waits.ready().await;
    unblock.wait();
    ready.unwrap();
}
