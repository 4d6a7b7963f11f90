//! Staging a candidate, and committing or refusing it.

use std::{future::pending, sync::Arc};

use harness_core::{Context, Error, FiberState, Kernel, Mount, Plugin, plugin};

use crate::support::*;

/// A [`publisher`] that keeps loading until the gate opens.
fn gated(name: Text, log: &Log, gate: &Latch) -> impl Plugin + use<> {
    plugin_with!(name, [log, gate], |ctx| {
        log.track(&ctx, name)?;
        publish(&ctx, name)?;
        gate.wait().await;
    })
}

fn parent_of(name: Text, child: impl Into<Mount>) -> impl Plugin {
    let child: Mount = child.into();
    plugin_with!(name, [child], |ctx| { ctx.mount(child)? })
}

#[tokio::test(start_paused = true)]
async fn a_candidate_is_invisible_until_one_commit_switches_everything() {
    let (kernel, log, gate) = (Kernel::new(), Log::default(), Latch::new());
    let fiber = active(&kernel, publisher("old", &log)).await;

    let mut replacing = Box::pin(fiber.replace(gated("new", &log, &gate)));
    assert!(is_stuck(&mut replacing).await);
    assert_eq!(published(&kernel), ["old"; 3]);

    gate.set(());
    let drain = replacing.await.unwrap();
    assert_eq!(published(&kernel), ["new"; 3]);
    drain.await.unwrap();
    fiber.dispose().await.unwrap();
    assert_eq!(log.take(), ["+old", "+new", "-old", "-new"]);
}

#[tokio::test(start_paused = true)]
async fn the_commit_waits_for_the_candidates_children_and_includes_them() {
    let (kernel, log, gate) = (Kernel::new(), Log::default(), Latch::new());
    let fiber = kernel.mount(parent_of("v1", publisher("old", &log))).unwrap();
    kernel.settled().await;

    let mut replacing = Box::pin(fiber.replace(parent_of("v2", gated("new", &log, &gate))));
    assert!(is_stuck(&mut replacing).await);
    assert_eq!(published(&kernel), ["old"; 3]);
    gate.set(());
    replacing.await.unwrap();
    assert_eq!(published(&kernel), ["new"; 3]);

    fiber.replace(publisher("childless", &log)).await.unwrap();
    assert_eq!(published(&kernel), ["childless"; 3]);
}

#[tokio::test(start_paused = true)]
async fn a_staged_child_binds_to_its_own_generation() {
    let (kernel, log) = (Kernel::new(), Log::default());
    let fiber = active(&kernel, database("old", &log)).await;
    let candidate = plugin_with!("new", [log], |ctx| {
        ctx.mount(cache(&log))?;
        ctx.provide(&DATABASE, Arc::from("new"))?;
    });

    fiber.replace(candidate).await.unwrap();
    kernel.settled().await;

    assert_eq!(log.take(), ["+old", "+cache(new)", "-old"]);
}

#[tokio::test(start_paused = true)]
async fn a_refused_candidate_is_undone_and_the_old_fiber_never_notices() {
    let (kernel, log, own_log) = (Kernel::new(), Log::default(), Log::default());
    let fiber = active(&kernel, publisher("old", &log)).await;
    active(&kernel, cache(&log)).await;
    log.take();
    let before = kernel.inspect();
    let candidates = [
        Mount::new(failing("fails")),
        Mount::new(plugin("panics", |_| async { panic!("torn") })),
        Mount::new(plugin("hangs", |_| pending())),
        Mount::new(plugin_with!("collides", [], |ctx| { ctx.provide(&CACHE, Arc::from("mine"))? })),
        Mount::new(plugin_with!("has a failing child", [own_log], |ctx| {
            own_log.track(&ctx, "candidate")?;
            publish(&ctx, "candidate")?;
            ctx.mount(failing("child"))?;
        })),
    ];

    for candidate in candidates {
        assert_eq!(fiber.replace(candidate).await.unwrap_err().code(), "LOAD_FAILED");
        assert_eq!(kernel.inspect(), before);
        assert_eq!(published(&kernel), ["old"; 3]);
    }
    assert!(log.take().is_empty());
    assert_eq!(own_log.take(), ["+candidate", "-candidate"]);
}

#[tokio::test(start_paused = true)]
async fn a_key_taken_while_the_candidate_was_staged_refuses_the_commit() {
    let (kernel, log, gate) = (Kernel::new(), Log::default(), Latch::new());
    let fiber = active(&kernel, publisher("old", &log)).await;
    let candidate = plugin_with!("new", [gate], |ctx| {
        publish(&ctx, "new")?;
        ctx.register(&PROMPTS, "rules", "new")?;
        gate.wait().await;
    });
    let mut replacing = Box::pin(fiber.replace(candidate));
    assert!(is_stuck(&mut replacing).await);

    kernel.register(&PROMPTS, "rules", "root").unwrap();
    gate.set(());

    assert_eq!(replacing.await.unwrap_err().code(), "ALREADY_REGISTERED");
    assert_eq!(published(&kernel), ["old"; 3]);
    assert_eq!(*kernel.lease(&PROMPTS, "rules").unwrap(), "root");
}

#[tokio::test(start_paused = true)]
async fn a_candidate_that_lacks_a_service_does_not_replace_a_running_plugin() {
    let (kernel, log, gate) = (Kernel::new(), Log::default(), Latch::new());
    let fiber = kernel.mount(gated("old", &log, &gate)).unwrap();

    assert_eq!(fiber.replace(cache(&log)).await.unwrap_err().code(), "SERVICE_MISSING");
    gate.set(());
    fiber.ready().await.unwrap();
    assert_eq!(fiber.replace(cache(&log)).await.unwrap_err().code(), "SERVICE_MISSING");

    assert_eq!(published(&kernel), ["old"; 3]);
}

#[tokio::test(start_paused = true)]
async fn a_candidate_cannot_require_what_would_go_with_the_old_plugin() {
    let (kernel, log) = (Kernel::new(), Log::default());
    let fiber = active(&kernel, publisher("old", &log)).await;
    active(&kernel, cache(&log)).await;
    let circular = plugin_with!("new", [], |ctx| { publish(&ctx, "new")? }).requiring(&CACHE);

    let error = fiber.replace(circular).await.unwrap_err();

    assert!(matches!(error, Error::Unsatisfied { services, .. } if services == ["cache"]));
    assert_eq!(published(&kernel), ["old"; 3]);
}

#[tokio::test(start_paused = true)]
async fn a_failed_or_pending_plugin_can_be_replaced() {
    let (kernel, log) = (Kernel::new(), Log::default());
    let fiber = kernel.mount(failing("broken")).unwrap();
    kernel.settled().await;

    fiber.replace(cache(&log)).await.unwrap();
    assert_eq!(fiber.state(), FiberState::Pending);
    fiber.replace(idle("mended")).await.unwrap();
    assert_eq!(fiber.state(), FiberState::Active);
}

#[tokio::test(start_paused = true)]
async fn dependents_of_a_replaced_service_restart() {
    let (kernel, log) = (Kernel::new(), Log::default());
    let fiber = active(&kernel, database("old", &log)).await;
    active(&kernel, cache(&log)).await;
    log.take();

    fiber.replace(database("new", &log)).await.unwrap();
    kernel.settled().await;

    let mut lines = log.take();
    lines[2..].sort();
    assert_eq!(lines, ["+new", "-cache(old)", "+cache(new)", "-old"]);
}

#[tokio::test(start_paused = true)]
async fn listeners_of_a_replaced_plugin_and_of_its_children_keep_their_place() {
    let kernel = Kernel::new();
    let family = plugin_with!("family", [], |ctx| {
        answer_roll_call(&ctx, "parent")?;
        ctx.mount(plugin_with!("child", [], |ctx| { answer_roll_call(&ctx, "child")? }))?;
    });
    let fiber = active(&kernel, family.clone()).await;
    active(&kernel, plugin_with!("later", [], |ctx| { answer_roll_call(&ctx, "later")? })).await;

    fiber.replace(family).await.unwrap();

    assert_eq!(roll_call(&kernel), ["parent", "child", "later"]);
}

/// A worker runs the task that it spawned last first.
#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn replacements_take_effect_in_the_order_of_the_calls() {
    let (kernel, log) = (Kernel::new(), Log::default());
    let fiber = active(&kernel, publisher("v1", &log)).await;

    let on_a_worker = tokio::spawn(async move {
        let replacements = ["v2", "v3", "v4"].map(|name| fiber.replace(publisher(name, &log)));
        futures::future::try_join_all(replacements).await
    });
    on_a_worker.await.unwrap().unwrap();

    assert_eq!(published(&kernel), ["v4"; 3]);
}

#[tokio::test(start_paused = true)]
async fn a_replacement_whose_future_is_dropped_still_ends() {
    let (kernel, log) = (Kernel::new(), Log::default());
    let fiber = active(&kernel, publisher("old", &log)).await;

    drop(fiber.replace(publisher("new", &log)));
    drop(fiber.replace(failing("broken")));
    kernel.settled().await;

    assert_eq!(names(&kernel), ["new"]);
    assert_eq!(published(&kernel), ["new"; 3]);
}

#[tokio::test(start_paused = true)]
async fn disposal_takes_the_candidate_too() {
    let (kernel, log) = (Kernel::new(), Log::default());
    let fiber = active(&kernel, publisher("old", &log)).await;
    let mut replacing = Box::pin(fiber.replace(gated("new", &log, &Latch::new())));
    assert!(is_stuck(&mut replacing).await);

    promptly(fiber.dispose()).await.unwrap();

    let mut lines = log.take();
    lines.sort();
    assert_eq!(lines, ["+new", "+old", "-new", "-old"]);
    assert_eq!(replacing.await.unwrap_err().code(), "FIBER_GONE");
    assert_eq!(fiber.replace(idle("late")).await.unwrap_err().code(), "FIBER_GONE");
    assert!(names(&kernel).is_empty());
}

#[tokio::test(start_paused = true)]
async fn part_of_a_candidate_cannot_be_replaced_before_the_commit() {
    let (kernel, context) = (Kernel::new(), Latch::<Context>::new());
    let fiber = active(&kernel, idle("old")).await;
    drop(fiber.replace(plugin_with!("new", [context], |ctx| {
        context.set(ctx);
        pending::<()>().await;
    })));
    let child = active(&context.wait().await, idle("child")).await;

    assert_eq!(child.replace(idle("other")).await.unwrap_err().code(), "FIBER_STAGED");
}
