//! The tree that `inspect` gives, and the cycles in it.

use std::{future::pending, sync::Arc};

use harness_core::{Kernel, ServiceKey, plugin};
use serde_json::json;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn the_tree_shows_states_services_and_errors() {
    let (kernel, log) = (Kernel::new(), Log::default());
    let (_, ctx) = host(&kernel, "parent").await;
    ctx.mount(database("db", &log)).unwrap();
    ctx.mount(failing("broken")).unwrap();
    kernel.mount(plugin_with!("web", [], |_| {}).requiring(&DATABASE).requiring(&CACHE)).unwrap();
    kernel.settled().await;

    let expected = "\
root: Active
  parent: Active
    db: Active, provides database
    broken: Failed (plugin `broken` failed to load: out of order)
  web: Pending, waits for cache
";
    assert_eq!(kernel.inspect().to_string(), expected);
}

#[tokio::test(start_paused = true)]
async fn the_tree_serialises_with_each_effects_label() {
    let kernel = Kernel::new();
    publish(&kernel, "root").unwrap();
    kernel.spawn("heartbeat", pending()).unwrap();

    let root = json!({
        "name": "root", "state": "active", "identity": null, "staged": false, "error": null,
        "provides": ["database"], "waitingFor": [], "children": [],
        "effects": ["service `database`", "tool `search`", "listener `roll call`", "heartbeat"],
    });
    assert_eq!(json!(kernel.inspect()), json!({ "root": root, "cycles": [] }));
}

#[tokio::test(start_paused = true)]
async fn a_candidate_shows_as_staged() {
    let kernel = Kernel::new();
    let fiber = active(&kernel, idle("old")).await;
    assert!(is_stuck(fiber.replace(plugin("new", |_| pending()))).await);

    let staged: Vec<_> = kernel.inspect().root.children.iter().map(|each| each.staged).collect();
    assert_eq!(staged, [false, true]);
}

/// The cycles among plugins given as name, required service and declared service.
fn cycles(plugins: &[(Text, Text, Text)]) -> Vec<Vec<String>> {
    let (kernel, key) = (Kernel::new(), ServiceKey::<()>::new);
    for &(name, requires, provides) in plugins {
        let link = plugin_with!(name, [], |_| {});
        kernel.mount(link.requiring(&key(requires)).providing(&key(provides))).unwrap();
    }
    kernel.inspect().cycles
}

#[tokio::test(start_paused = true)]
async fn a_cycle_names_its_members_and_no_others() {
    let ring = [("tail", "1", "0"), ("a", "2", "1"), ("b", "3", "2"), ("c", "1", "3")];
    assert_eq!(cycles(&ring), [["a", "b", "c"]]);
    assert_eq!(cycles(&[("selfish", "1", "1")]), [["selfish"]]);
    assert!(cycles(&ring[..3]).is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_second_plugin_that_declares_the_same_service_hides_no_cycle() {
    assert_eq!(cycles(&[("a", "2", "1"), ("b", "1", "2"), ("rival", "0", "2")]), [["a", "b"]]);
}

#[tokio::test(start_paused = true)]
async fn what_a_plugin_last_provided_counts_without_a_declaration() {
    let kernel = Kernel::new();
    let provided = kernel.provide(&DATABASE, Arc::from("main")).unwrap();
    active(&kernel, cache(&Log::default())).await;
    provided.undo();
    kernel.settled().await;

    kernel.mount(plugin_with!("db", [], |_| {}).requiring(&CACHE).providing(&DATABASE)).unwrap();

    assert!(kernel.inspect().to_string().ends_with("cycle: cache -> db\n"));
}

#[tokio::test(start_paused = true)]
async fn what_a_plugin_provided_in_earlier_loads_is_forgotten() {
    let kernel = Kernel::new();
    let named_by_database = plugin_with!("user", [], |ctx| {
        ctx.provide(&ServiceKey::named(&*ctx.require(&DATABASE)?), Arc::new(()))?;
    });
    let user = kernel.mount(named_by_database.requiring(&DATABASE)).unwrap();
    for name in ["cache", "other"] {
        let provided = kernel.provide(&DATABASE, Arc::from(name)).unwrap();
        user.ready().await.unwrap();
        provided.undo().await.unwrap();
    }
    kernel.settled().await;

    kernel.mount(plugin_with!("db", [], |_| {}).requiring(&CACHE).providing(&DATABASE)).unwrap();

    assert!(kernel.inspect().cycles.is_empty());
}
