//! Restarts, and several hosts on one store.

use std::sync::atomic::Ordering;

use harness_agent::ErrorCode;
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
async fn a_folder_that_changed_meanwhile_is_taken_in_and_a_disable_or_an_uninstall_holds() {
    let site = Site::new();
    let host = changed(&site).await;
    for name in NAMES {
        site.put(name, 3, if name == "updated" { "load = 'fails'" } else { "" });
    }
    let host = site.restart(host).await;
    assert_eq!(versions(&host).await, [Some(3), None, Some(2), Some(3), None]);
    assert_eq!(host.fault("updated"), Some("LOAD_FAILED"));
}

#[tokio::test]
async fn only_an_install_undoes_an_uninstall() {
    for edit in ["", "load = 'fails'", "not toml"] {
        let site = Site::new();
        site.put("a", 1, "");
        let host = site.start_durable().await;
        site.put("a", 2, edit);
        match edit {
            "" => host.change("a", Change::Disable).await,
            _ => assert_eq!(host.attempt("a", Change::Update).await, Outcome::Failed),
        }
        host.change("a", Change::Uninstall).await;
        let host = site.restart(host).await;
        assert_eq!(host.find("a"), None, "{edit}");

        site.put("a", 3, "");
        std::fs::rename(site.path("a"), site.path("moved")).unwrap();
        let host = site.restart(host).await;
        assert_eq!(host.manager.watcher().refused[&site.path("moved")].code, "UNINSTALLED");
        host.manager.install(site.path("moved")).await.unwrap();
        host.change("a", Change::Enable).await;
        assert_eq!(host.version("a").await, Some(3));
    }
}

#[tokio::test]
async fn an_edit_from_before_a_rollback_does_not_undo_it() {
    let site = Site::new();
    let host = changed(&site).await;
    site.put("updated", 3, "");
    host.roll_back("updated").await;
    assert_eq!(site.restart(host).await.version("updated").await, Some(1));
}

#[tokio::test]
async fn a_rollback_skips_the_revisions_that_never_loaded() {
    let site = Site::new();
    let host = changed(&site).await;
    for version in [2, 3] {
        site.put("disabled", version, "load = 'fails'");
        host.change("disabled", Change::Update).await;
    }
    assert_eq!(host.attempt("disabled", Change::Enable).await, Outcome::Failed);
    host.roll_back("disabled").await;
    assert_eq!(host.version("disabled").await, Some(1));
}

#[tokio::test]
async fn a_local_catalog_holds_for_its_host_alone() {
    let (site, local) = (Site::new(), Site::new());
    let first = changed(&site).await;
    for name in ["new", "enabled", "uninstalled"] {
        local.put(name, 7, "");
    }
    let (before, plugins) = (first.manager.plugins(), site.plugins().local_catalog(local.path("")));
    let second = Host::start(plugins, first.store.clone()).await;
    assert_eq!(versions(&second).await, [Some(7), None, Some(2), Some(1), Some(7)]);
    assert_eq!(second.version("new").await, Some(7));
    assert_eq!(site.start_durable().await.manager.plugins(), before);

    first.change("enabled", Change::Disable).await;
    first.change("disabled", Change::Enable).await;
    second.until_serving("disabled", 1).await;
    assert_eq!(second.version("enabled").await, Some(7));
}

#[tokio::test]
async fn a_host_that_stores_no_changes_still_follows_the_store() {
    let site = Site::new();
    let first = changed(&site).await;
    for name in NAMES {
        site.put(name, 3, "");
    }
    let before = first.manager.plugins();
    let second = Host::start(site.plugins().store_changes(false), first.store.clone()).await;
    assert_eq!(versions(&second).await, [Some(3), None, Some(3), Some(3), None]);
    assert_eq!(
        Host::start(Site::new().plugins(), first.store.clone()).await.manager.plugins(),
        before
    );

    first.change("enabled", Change::Disable).await;
    until(async || second.version("enabled").await.is_none()).await;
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
        let records = host.store.values("harness/plugins");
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
