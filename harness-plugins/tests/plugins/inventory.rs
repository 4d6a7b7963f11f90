//! Restarts, and several hosts on one store.

use std::sync::atomic::Ordering;

use harness_agent::{ErrorCode, internal::Values};
use harness_plugins::{Change, Error, Outcome, PluginState};
use serde_json::{Value, json};

use crate::support::{Host, Site, until};

const NAMES: [&str; 5] = ["enabled", "disabled", "updated", "rolledback", "uninstalled"];

/// A host on which each of [`NAMES`] has become what it says.
async fn changed(site: &Site) -> Host {
    for name in NAMES {
        site.put(name, 1, "");
    }
    let host = site.start_durable().await;
    host.change("enabled", Change::Disable).await;
    host.change("enabled", Change::Enable).await;
    host.change("disabled", Change::Disable).await;
    for name in ["updated", "rolledback"] {
        site.put(name, 2, "");
        host.change(name, Change::Update).await;
    }
    host.roll_back("rolledback").await;
    host.change("uninstalled", Change::Uninstall).await;
    host
}

async fn versions(host: &Host) -> Vec<Option<u64>> {
    futures::future::join_all(NAMES.map(|name| host.version(name))).await
}

#[tokio::test]
async fn every_change_outlives_a_restart_even_with_the_folders_gone() {
    let site = Site::new();
    let host = changed(&site).await;
    let before = host.manager.plugins();
    let host = site.restart(host).await;
    assert_eq!(host.manager.plugins(), before);

    for name in NAMES {
        site.remove(name);
    }
    let host = site.restart(host).await;
    assert_eq!(host.manager.plugins(), before);
    assert_eq!(versions(&host).await, [Some(1), None, Some(2), Some(1), None]);
    host.roll_back("updated").await;
    assert_eq!(host.version("updated").await, Some(1));
}

#[tokio::test]
async fn a_folder_that_changed_meanwhile_is_taken_in_and_a_disable_holds() {
    let site = Site::new();
    let host = changed(&site).await;
    for name in NAMES {
        site.put(name, 3, if name == "updated" { "load = 'fails'" } else { "" });
    }
    let host = site.restart(host).await;
    assert_eq!(versions(&host).await, [Some(3), None, Some(2), Some(3), Some(3)]);
    assert_eq!(host.fault("updated"), Some("LOAD_FAILED"));
}

#[tokio::test]
async fn moving_a_folder_undoes_no_rollback() {
    let site = Site::new();
    let host = changed(&site).await;
    std::fs::rename(site.path("rolledback"), site.path("moved")).unwrap();
    let host = site.restart(host).await;
    assert_eq!(host.info("rolledback").root.unwrap(), site.path("moved"));
    assert_eq!(host.version("rolledback").await, Some(1));
}

#[tokio::test]
async fn an_unreadable_record_stops_no_start_up_and_opens_nothing() {
    for (rest, secret) in [("", Ok(json!(42))), ("guards = true", Err(ErrorCode::PolicyFailed))] {
        let site = Site::new();
        site.put("a", 1, rest);
        site.put("b", 1, "");
        let host = site.start_durable().await;
        let records = Values::new(host.store.clone(), "harness/plugins");
        let (version, mut record) = records.get::<Value>("test.a").await.unwrap().unwrap();
        record["installed"]["current"] = json!({});
        assert!(records.set("test.a", version, &record).await.unwrap());

        let host = site.restart(host).await;
        assert_eq!(host.manager.watcher().refused[&site.path("a")].code, "RECORD_UNREADABLE");
        assert_eq!(host.answer("app.secret").await, secret);
        host.change("b", Change::Update).await;
        host.manager.install(site.path("a")).await.unwrap();
        host.change("a", Change::Enable).await;
        assert_eq!(host.version("a").await, Some(1));
    }
}

#[tokio::test]
async fn a_second_host_converges_from_the_store_alone() {
    let (site, empty) = (Site::new(), Site::new());
    let first = site.start().await;
    let second = Host::start(empty.plugins(), first.store.clone()).await;
    site.put("a", 1, "");
    first.manager.install(site.path("a")).await.unwrap();
    first.change("a", Change::Enable).await;
    second.until_serving("a", 1).await;

    empty.controls.is_broken.store(true, Ordering::SeqCst);
    site.put("a", 2, "load = 'fragile'");
    first.change("a", Change::Update).await;
    until(async || second.fault("a") == Some("LOAD_FAILED")).await;
    assert_eq!((first.version("a").await, second.version("a").await), (Some(2), Some(1)));
    second.roll_back("a").await;
    first.until_serving("a", 1).await;

    first.change("a", Change::Uninstall).await;
    until(async || second.find("a").is_none() && second.version("a").await.is_none()).await;
}

#[tokio::test]
async fn the_host_that_loses_a_race_goes_back_to_what_is_stored() {
    let site = Site::new();
    site.put("a", 1, "");
    let (first, second) = (site.start_durable().await, site.start_durable().await);
    let before = first.info("a");
    site.put("a", 2, "load = 'held'");
    let overtake = async {
        site.controls.load.reached().await;
        second.change("a", Change::Disable).await;
        site.controls.load.open();
    };
    let (lost, ()) = tokio::join!(first.try_change(&before, Change::Update), overtake);
    assert!(matches!(lost, Err(Error::Conflict(now)) if !now.desired_enabled));
    assert_eq!((first.info("a").revision, first.version("a").await), (before.revision, None));
}

#[tokio::test]
async fn a_disable_that_loses_a_race_never_stops_the_plugin() {
    let site = Site::new();
    site.put("a", 1, "");
    let (first, second) = (site.start_durable().await, site.start_durable().await);
    for _ in 0..20 {
        let (before, loads) = (second.info("a"), site.controls.contexts.lock().len());
        let (enable, disable) = tokio::join!(
            second.try_change(&before, Change::Enable),
            first.try_change(&before, Change::Disable)
        );
        match (enable, disable) {
            (Ok(Outcome::Succeeded), Err(Error::Conflict(now))) => {
                assert_eq!(now.state, PluginState::Active);
                assert_eq!(site.controls.contexts.lock().len(), loads);
            }
            (Err(Error::Conflict(_)), Ok(Outcome::Succeeded)) => {
                second.change("a", Change::Enable).await;
                first.until_serving("a", 1).await;
                break;
            }
            outcomes => panic!("{outcomes:?}"),
        }
    }
}
