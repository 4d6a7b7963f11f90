//! Entries that are missing by accident, against those that were removed.

use harness_core::{Context, Fiber, Kernel, Mount, Plugin, Registry, plugin};

use crate::support::*;

const GUARDS: Registry<Text, ()> = Registry::new("guard").tracking_vacancies();
const NONE: [Text; 0] = [];

fn vacant(ctx: &Context) -> Vec<Text> {
    ctx.snapshot().vacancies(&GUARDS).copied().collect()
}

fn guard() -> impl Plugin {
    plugin_with!("guard", [], |ctx| { ctx.register(&GUARDS, "limit", ())? })
}

fn parent_of(child: impl Into<Mount>) -> impl Plugin {
    let child = child.into();
    plugin_with!("parent", [child], |ctx| { ctx.mount(child)? })
}

/// Registers the guard, and then a tool, for as long as there is a database.
fn dependent() -> impl Plugin {
    plugin_with!("dependent", [], |ctx| {
        ctx.register(&GUARDS, "limit", ())?;
        ctx.register(&TOOLS, "search", "dependent")?;
    })
    .requiring(&DATABASE)
}

/// Mounts `plugin`, and takes its database away.
async fn stranded(kernel: &Kernel, plugin: impl Into<Mount>) -> Fiber {
    let database = active(kernel, database("first", &Log::default())).await;
    let fiber = active(kernel, plugin).await;
    kernel.settled().await;
    assert_eq!(vacant(kernel), NONE);
    database.dispose().await.unwrap();
    kernel.settled().await;
    fiber
}

fn at_each_depth() -> [Mount; 3] {
    let nested = Mount::new(parent_of(guard()));
    let grandparent = plugin_with!("grandparent", [nested], |ctx| { ctx.mount(nested)? });
    [dependent().into(), parent_of(dependent()).into(), grandparent.requiring(&DATABASE).into()]
}

#[tokio::test(start_paused = true)]
async fn a_key_is_vacant_until_its_plugin_has_its_service_again() {
    for plugin in at_each_depth() {
        let kernel = Kernel::new();
        stranded(&kernel, plugin).await;
        assert_eq!(vacant(&kernel), ["limit"]);
        assert_eq!(kernel.snapshot().vacancies(&TOOLS).count(), 0, "that registry tracks none");

        active(&kernel, database("second", &Log::default())).await;
        kernel.settled().await;
        assert_eq!(vacant(&kernel), NONE);
    }
}

#[tokio::test(start_paused = true)]
async fn disposal_or_replacement_ends_a_vacancy() {
    for plugin in at_each_depth() {
        let kernel = Kernel::new();
        stranded(&kernel, plugin.clone()).await.dispose().await.unwrap();
        assert_eq!(vacant(&kernel), NONE);

        stranded(&kernel, plugin).await.replace(idle("idle")).await.unwrap().await.unwrap();
        assert_eq!(vacant(&kernel), NONE);
    }
}

#[tokio::test(start_paused = true)]
async fn what_is_removed_on_purpose_is_never_vacant() {
    let kernel = Kernel::new();
    kernel.register(&GUARDS, "undone", ()).unwrap().undo().await.unwrap();
    let fiber = active(&kernel, parent_of(guard())).await;
    kernel.settled().await;

    let disposal = fiber.dispose();
    assert_eq!(vacant(&kernel), NONE);
    disposal.await.unwrap();
    active(&kernel, guard()).await.replace(idle("idle")).await.unwrap();
    assert_eq!(vacant(&kernel), NONE);
}

#[tokio::test(start_paused = true)]
async fn a_key_is_vacant_in_the_middle_of_a_restart() {
    let (kernel, go) = (Kernel::new(), Latch::new());
    let fiber = active(&kernel, guard()).await;
    let slow = plugin_with!("slow", [go], |ctx| {
        go.wait().await;
        ctx.register(&GUARDS, "limit", ())?;
    });
    let mut restart = std::pin::pin!(fiber.restart(slow));
    assert!(is_stuck(&mut restart).await);
    assert_eq!(vacant(&kernel), ["limit"]);

    go.set(());
    restart.await.unwrap();
    assert_eq!(vacant(&kernel), NONE);
}

#[tokio::test(start_paused = true)]
async fn a_first_load_that_fails_leaves_vacant_what_it_had_registered() {
    let kernel = Kernel::new();
    let broken = || {
        plugin("broken", |ctx| async move {
            ctx.register(&GUARDS, "limit", ())?;
            Err("out of order".into())
        })
    };
    let (first, second) = (kernel.mount(broken()).unwrap(), active(&kernel, idle("idle")).await);
    first.ready().await.unwrap_err();
    assert_eq!(vacant(&kernel), ["limit"]);

    first.dispose().await.unwrap();
    second.replace(broken()).await.unwrap_err();
    assert_eq!(vacant(&kernel), NONE, "a refused candidate leaves none");
}

#[tokio::test(start_paused = true)]
async fn a_successor_that_waits_for_a_service_keeps_the_key_vacant() {
    let kernel = Kernel::new();
    let fiber = stranded(&kernel, dependent()).await;
    fiber.replace(dependent()).await.unwrap().await.unwrap();
    assert_eq!(vacant(&kernel), ["limit"]);
    fiber.dispose().await.unwrap();

    let fiber = active(&kernel, guard()).await;
    fiber.replace(parent_of(dependent())).await.unwrap().await.unwrap();
    assert_eq!(vacant(&kernel), ["limit"]);

    active(&kernel, database("second", &Log::default())).await;
    kernel.settled().await;
    assert_eq!(vacant(&kernel), NONE);
}

#[tokio::test(start_paused = true)]
async fn a_commit_that_is_rolled_back_fills_no_vacancy() {
    let (kernel, go) = (Kernel::new(), Latch::new());
    let fiber = stranded(&kernel, dependent()).await;
    let candidate = plugin_with!("candidate", [go], |ctx| {
        ctx.register(&GUARDS, "limit", ())?;
        ctx.register(&TOOLS, "search", "candidate")?;
        go.wait().await;
    });
    let mut replacement = std::pin::pin!(fiber.replace(candidate));
    assert!(is_stuck(&mut replacement).await);
    kernel.register(&TOOLS, "search", "root").unwrap();

    go.set(());
    replacement.await.unwrap_err();
    assert_eq!(vacant(&kernel), ["limit"]);
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_does_not_lift_a_guard_from_work_under_way() {
    let kernel = Kernel::new();
    active(&kernel, guard()).await;
    active(&kernel, publisher("tool", &Log::default())).await;
    let running = kernel.lease(&TOOLS, "search").unwrap();

    let mut shutdown = std::pin::pin!(kernel.shutdown());
    assert!(is_stuck(&mut shutdown).await);
    assert_eq!(vacant(&kernel), ["limit"]);
    drop(running);
    shutdown.await.unwrap();
}
