use std::time::Duration;

use futures::FutureExt;
use harness_host::{
    agent::{
        AGENT,
        model::RouteId,
        testing::{Gate, Script, ScriptedModel},
    },
    kernel::{Plugin, ServiceKey, plugin},
    prelude::*,
};
use serde_json::json;

use super::{
    client::soon,
    fixture::{Host, held},
};

const DATABASE: ServiceKey<str> = ServiceKey::new("database");

fn signalling_its_unload(unloaded: &Gate) -> impl Plugin + use<> {
    let unloaded = unloaded.clone();
    plugin("bystander", move |ctx| {
        let unloaded = unloaded.clone();
        async move {
            ctx.on_unload("signal", || async move {
                unloaded.open();
                Ok(())
            })?;
            Ok(())
        }
    })
}

fn is_open(gate: &Gate) -> bool {
    gate.pass().now_or_never().is_some()
}

#[tokio::test]
async fn a_failed_start_undoes_what_started_and_names_the_culprit() {
    let unloaded = Gate::new();
    let start = Harness::builder()
        .plugin(signalling_its_unload(&unloaded))
        .plugin(plugin("dependent", |_| async { Ok(()) }).requiring(&DATABASE))
        .plugin(plugin("culprit", |_| async { Err("no disk".into()) }).providing(&DATABASE))
        .start();
    let error = start.await.unwrap_err();
    assert_eq!(error.to_string(), "plugin `culprit` failed to load: no disk");
    assert!(is_open(&unloaded));
}

#[tokio::test]
async fn a_missing_service_a_bad_setting_or_a_repeated_route_fails_the_start() {
    let needy = plugin("needy", |_| async { Ok(()) }).requiring(&DATABASE);
    for (builder, culprit) in [
        (Harness::builder().plugin(needy), "database"),
        (Harness::builder().configure(|settings| settings.max_steps = 0), "max_steps"),
        (Harness::builder().model(Offline::route()).model(Offline::route()), "offline"),
    ] {
        let error = builder.start().await.unwrap_err().to_string();
        assert!(error.contains(culprit), "{error}");
    }
}

#[tokio::test]
async fn a_plugin_may_require_the_agent() {
    let user = plugin("user", |ctx| async move { Ok(ctx.require(&AGENT).map(drop)?) });
    let started = Harness::builder().plugin(user.requiring(&AGENT)).start().await;
    assert!(started.is_ok(), "{started:?}");
}

#[tokio::test]
async fn the_first_model_is_the_default_unless_the_settings_name_another() {
    let route = |name| ModelRoute::new("p", name, ScriptedModel::default());
    for (named, expected) in [(None, "z"), (Some(RouteId::new("p", "m")), "m")] {
        let builder = Harness::builder().configure(|settings| settings.default_route = named);
        let builder = builder.model(route("z")).model(route("a")).model(route("m"));
        assert_eq!(builder.start().await.unwrap().agent().routes()[0].model(), expected);
    }
}

#[tokio::test]
async fn two_harnesses_share_nothing() {
    let first = Host::playing([Script::text("first")]).await;
    let second = Host::playing([Script::text("second")]).await;
    first.ada.say("s", "hi").await.ok();
    first.harness.shutdown().await.unwrap();

    second.ada.get("/api/v1/sessions/s").await.fails(404, "NOT_FOUND");
    assert_eq!(second.ada.say("s", "hi").await.ok()["message"]["content"], "second");
}

#[tokio::test]
async fn shutdown_refuses_new_work_lets_a_turn_finish_and_then_unloads() {
    let (gate, unloaded) = (Gate::new(), Gate::new());
    let host = Host::with([held(&gate)], |builder| {
        let builder = builder.configure(|settings| settings.shutdown_grace *= 60);
        builder.plugin(signalling_its_unload(&unloaded))
    })
    .await;
    let running = host.ada.say("s", "early").spawn();
    soon(gate.reached()).await;

    let mut shutdown = Box::pin(host.harness.shutdown());
    assert!(futures::poll!(&mut shutdown).is_pending());
    host.ada.say("t", "late").await.fails(503, "SHUTTING_DOWN");
    host.ada.chat(json!({})).await.fails(503, "SHUTTING_DOWN");
    host.ada.post("/api/v1/capabilities/count", json!({})).await.fails(503, "SHUTTING_DOWN");
    assert!(!is_open(&unloaded));

    gate.open();
    soon(shutdown).await.unwrap();
    assert_eq!(running.await.unwrap().ok()["message"]["content"], "one two");
    assert!(is_open(&unloaded));
    host.harness.shutdown().await.unwrap();
}

#[tokio::test]
async fn a_turn_that_outlasts_the_grace_period_goes_on_in_the_next_harness() {
    let (gate, store) = (Gate::new(), Store::memory());
    let first = Host::with([held(&gate)], |builder| {
        builder.store(store.clone()).configure(|settings| settings.shutdown_grace = Duration::ZERO)
    })
    .await;
    let running = first.ada.say("s", "hi").spawn();
    soon(gate.reached()).await;
    first.harness.shutdown().await.unwrap();
    running.await.unwrap().fails(503, "SHUTTING_DOWN");

    let second = Host::with([Script::text("Done.")], |builder| builder.store(store)).await;
    let events = second.ada.get("/api/v1/sessions/s/events").open().await.turn().await;
    assert_eq!(events.last().unwrap()["status"], "completed");
    assert_eq!(second.ada.say("s", "hi").await.ok()["message"]["content"], "Done.");
}
