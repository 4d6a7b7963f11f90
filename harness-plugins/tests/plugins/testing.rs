//! `TestPlugin`, with native plugins.

use std::sync::{Arc, OnceLock};

use harness_agent::{Capability, NoInput};
use harness_core::BoxError;
use harness_plugins::{Diagnostic, PluginContext, Plugins, testing::TestPlugin};
use serde_json::json;

use crate::support::{Site, exposed};

/// Loads `load` as `test.it`, after the plugin `test.other`, whose context it is also given.
async fn start(
    load: impl Fn(PluginContext, &PluginContext) -> Result<(), BoxError> + Send + Sync + 'static,
) -> Result<TestPlugin, BoxError> {
    let (site, other) = (Site::new(), Arc::new(OnceLock::new()));
    site.put("other", 1, "");
    site.put("it", 2, "");
    let settings = Plugins::new().native("probe", move |plugin| {
        std::future::ready(match other.get() {
            Some(other) => load(plugin, other),
            None => add_tool(other.get_or_init(|| plugin), "own"),
        })
    });
    TestPlugin::builder(site.path("it")).after(site.path("other")).settings(settings).start().await
}

fn add_tool(plugin: &PluginContext, name: &'static str) -> Result<(), BoxError> {
    let held = plugin.clone();
    let version = move |_: NoInput, _| std::future::ready(Ok(held.config()["version"].clone()));
    plugin.tool(exposed(Capability::pure(name, "Its version.", version)))?;
    Ok(())
}

async fn assert_leaks(plugin: Result<TestPlugin, BoxError>, part: &str) {
    let leaks = plugin.unwrap().unload().await;
    assert!(!leaks.is_empty() && leaks.iter().all(|leak| leak.contains(part)), "{leaks:?}");
}

#[tokio::test]
async fn a_clean_plugin_serves_and_leaks_nothing() {
    let plugin = start(|plugin, _| {
        let held = plugin.clone();
        plugin.spawn("task", async move {
            let _held = held;
            std::future::pending().await
        })?;
        plugin.on_unload("cleanup", || async { Ok(()) })?;
        add_tool(&plugin, "version")
    });
    let plugin = plugin.await.unwrap();
    assert_eq!(plugin.tools().iter().map(|it| &*it.id).collect::<Vec<_>>(), ["it.version"]);
    assert_eq!(plugin.invoke("it.version", json!({})).await.unwrap().into_result().unwrap(), 2);
    assert_eq!(plugin.unload().await, [""; 0]);
}

#[tokio::test]
async fn a_cleanup_that_fails_is_a_leak() {
    let plugin = start(|plugin, _| {
        plugin.on_unload("cleanup", || async { Err("it is stuck".into()) })?;
        Ok(())
    });
    assert_leaks(plugin.await, "it is stuck").await;
}

#[tokio::test]
async fn an_effect_on_another_plugins_context_is_a_leak() {
    assert_leaks(start(|_, other| add_tool(other, "stray")).await, "is still registered").await;
}

#[tokio::test]
async fn a_task_that_keeps_the_context_is_a_leak() {
    let plugin = start(|plugin, _| {
        tokio::spawn(async move {
            let _held = plugin;
            std::future::pending::<()>().await;
        });
        Ok(())
    });
    assert_leaks(plugin.await, "still holds its context").await;
}

#[tokio::test]
async fn a_plugin_that_does_not_load_gives_its_diagnostic() {
    let error = start(|_, _| Err("it is out of order".into())).await.unwrap_err();
    assert_eq!(error.downcast_ref::<Diagnostic>().unwrap().message, "it is out of order");
}
