//! Who a plugin is, and who acts.

use harness_core::{Actor, ActorKind, Context, Fiber, Kernel, Mount, PluginIdentity};
use serde_json::json;

use crate::support::*;

fn weather(revision: Text) -> PluginIdentity {
    PluginIdentity::new("weather", revision)
}

async fn identified(kernel: &Kernel) -> (Fiber, Context) {
    let context = Latch::new();
    let plugin = plugin_with!("weather", [context], |ctx| { context.set(ctx) });
    (active(kernel, Mount::new(plugin).identity(weather("1"))).await, context.wait().await)
}

#[tokio::test(start_paused = true)]
async fn a_plugin_and_its_children_read_the_identity_that_it_was_given() {
    let kernel = Kernel::new();
    let (_, ctx) = identified(&kernel).await;
    let (_, child) = host(&ctx.isolate([DATABASE.name()]), "child").await;
    let (_, stranger) = host(&kernel, "stranger").await;

    assert_eq!(ctx.identity(), Some(&weather("1")));
    assert_eq!(child.identity(), Some(&weather("1")));
    assert_eq!(stranger.identity(), None);
}

#[tokio::test(start_paused = true)]
async fn a_plugin_cannot_give_a_child_another_identity() {
    let kernel = Kernel::new();
    let (_, ctx) = identified(&kernel).await;
    let child = active(&ctx, idle("child")).await;
    let forged = Mount::new(idle("forged")).identity(PluginIdentity::new("admin", "1"));

    assert_eq!(ctx.mount(forged.clone()).unwrap_err().code(), "IDENTITY_FIXED");
    assert_eq!(child.replace(forged.clone()).await.unwrap_err().code(), "IDENTITY_FIXED");
    assert_eq!(child.restart(forged).await.unwrap_err().code(), "IDENTITY_FIXED");
    assert_eq!(names(&kernel), ["weather", "child"]);
}

#[tokio::test(start_paused = true)]
async fn a_lease_carries_the_revision_that_it_was_taken_on() {
    let kernel = Kernel::new();
    let (fiber, ctx) = identified(&kernel).await;
    publish(&ctx, "old").unwrap();
    let old = kernel.lease(&TOOLS, "search").unwrap();

    let next = Mount::new(publisher("new", &Log::default())).identity(weather("2"));
    fiber.replace(next).await.unwrap();

    assert_eq!(old.identity(), Some(&weather("1")));
    assert_eq!(kernel.snapshot().get(&TOOLS, "search").unwrap().identity(), Some(&weather("2")));
}

#[test]
fn an_actor_in_json_needs_only_an_id_and_refuses_unknown_fields() {
    let parse = serde_json::from_value::<Actor>;
    let full = Actor::new(ActorKind::Service, "cron")
        .with_tenant("acme")
        .with_roles(["chat"])
        .with_attribute("region", "eu");

    assert_eq!(parse(json!(full)).unwrap(), full);
    assert_eq!(parse(json!({ "id": "ada" })).unwrap(), Actor::user("ada"));
    assert!(parse(json!({ "id": "ada", "role": "admin" })).is_err());
}

#[test]
fn new_roles_take_the_place_of_the_old() {
    let demoted = Actor::user("ada").with_roles(["admin", "chat"]).with_roles(["chat"]);
    assert_eq!(Vec::from_iter(demoted.roles()), ["chat"]);
}
