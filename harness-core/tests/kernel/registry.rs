//! Registries and their snapshots.

use harness_core::{Kernel, Registry, Snapshot};

use crate::support::*;

fn tools(snapshot: &Snapshot) -> Vec<(Text, Text)> {
    snapshot.iter(&TOOLS).map(|(key, entry)| (*key, **entry)).collect()
}

#[tokio::test(start_paused = true)]
async fn entries_come_in_key_order_and_go_with_their_plugin() {
    let kernel = Kernel::new();
    let (fiber, ctx) = host(&kernel, "plugin").await;
    kernel.register(&TOOLS, "write", "root").unwrap();
    ctx.register(&TOOLS, "read", "plugin").unwrap();
    assert_eq!(tools(&kernel.snapshot()), [("read", "plugin"), ("write", "root")]);

    fiber.dispose();
    assert_eq!(tools(&kernel.snapshot()), [("write", "root")]);
}

#[tokio::test(start_paused = true)]
async fn a_taken_key_is_refused_with_the_name_of_its_holder() {
    let kernel = Kernel::new();
    let (_, ctx) = host(&kernel, "holder").await;
    ctx.register(&TOOLS, "read", "first").unwrap();

    let error = kernel.register(&TOOLS, "read", "second").unwrap_err().to_string();

    assert!(error.starts_with("tool `read` is already registered by plugin `holder`"), "{error}");
    assert_eq!(tools(&kernel.snapshot()), [("read", "first")]);
}

#[tokio::test(start_paused = true)]
async fn a_load_that_registers_one_key_twice_fails() {
    let kernel = Kernel::new();
    let twice = plugin_with!("twice", [], |ctx| {
        ctx.register(&TOOLS, "read", "first")?;
        ctx.register(&TOOLS, "read", "second")?;
    });
    assert_eq!(kernel.mount(twice).unwrap().ready().await.unwrap_err().code(), "LOAD_FAILED");
    assert_eq!(tools(&kernel.snapshot()), []);
}

#[tokio::test(start_paused = true)]
async fn registries_differ_by_name_and_by_type() {
    const NUMBERS: Registry<Text, u32> = Registry::new("tool");
    let kernel = Kernel::new();
    kernel.register(&TOOLS, "key", "tool").unwrap();
    kernel.register(&PROMPTS, "key", "prompt").unwrap();
    kernel.register(&NUMBERS, "key", 7).unwrap();

    let snapshot = kernel.snapshot();
    assert_eq!(**snapshot.get(&TOOLS, "key").unwrap(), "tool");
    assert_eq!(**snapshot.get(&PROMPTS, "key").unwrap(), "prompt");
    assert_eq!(**snapshot.get(&NUMBERS, "key").unwrap(), 7);
}

#[tokio::test(start_paused = true)]
async fn a_snapshot_never_changes_and_delays_no_unload() {
    let kernel = Kernel::new();
    let fiber = active(&kernel, publisher("old", &Log::default())).await;
    let snapshot = kernel.snapshot();

    kernel.register(&TOOLS, "later", "root").unwrap();
    promptly(fiber.dispose()).await.unwrap();

    assert_eq!(tools(&snapshot), [("search", "old")]);
}

#[tokio::test(start_paused = true)]
async fn a_reader_that_loses_the_race_for_a_lease_finds_the_next_generation() {
    let (kernel, log) = (Kernel::new(), Log::default());
    let fiber = active(&kernel, publisher("old", &log)).await;
    let stale = kernel.snapshot();

    fiber.replace(publisher("new", &log)).await.unwrap();

    assert!(stale.get(&TOOLS, "search").unwrap().lease().is_none());
    assert_eq!(*kernel.snapshot().get(&TOOLS, "search").unwrap().lease().unwrap(), "new");
}

#[tokio::test(start_paused = true)]
async fn changed_since_waits_for_a_registry_and_for_nothing_else() {
    let kernel = Kernel::new();
    let before = kernel.snapshot();
    let mut change = std::pin::pin!(kernel.changed_since(&before));
    assert!(is_stuck(&mut change).await);
    active(&kernel, database("database", &Log::default())).await;
    answer_roll_call(&kernel, "listener").unwrap();
    assert!(is_stuck(&mut change).await);

    let read = kernel.register(&TOOLS, "read", "root").unwrap();
    let after = promptly(change).await;
    assert_eq!(tools(&after), [("read", "root")]);

    read.undo().await.unwrap();
    assert_eq!(
        tools(&promptly(kernel.changed_since(&after)).await),
        [],
        "an earlier change counts"
    );
}

#[tokio::test(start_paused = true)]
async fn changed_since_wakes_every_reader_with_the_whole_of_a_replacement() {
    let (kernel, log) = (Kernel::new(), Log::default());
    let fiber = active(&kernel, publisher("old", &log)).await;
    let before = kernel.snapshot();
    let reader = async || tools(&kernel.changed_since(&before).await);

    let (first, second, _) =
        tokio::join!(reader(), reader(), fiber.replace(publisher("new", &log)));

    assert_eq!([first, second], [[("search", "new")]; 2]);
}
