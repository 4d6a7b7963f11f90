use harness_agent::Store;
use harness_plugins::{Change, Error, Outcome, Override, Permissions, PluginState::*};
use serde_json::json;

use crate::support::{Host, Site, manifest, until};

#[tokio::test]
async fn from_install_to_uninstall() {
    let site = Site::new();
    let host = site.start().await;
    site.put("a", 1, "");
    let first = host.manager.install(site.path("a")).await.unwrap().plugin.unwrap();
    assert_eq!((first.state, host.version("a").await), (Disabled, None));
    assert_eq!(host.manager.install(site.path("a")).await.unwrap_err().code(), "CONFLICT");

    host.change("a", Change::Enable).await;
    assert_eq!((host.state("a"), host.version("a").await), (Some(Active), Some(1)));
    site.put("a", 2, "");
    // The second finds nothing new, and must not cost the previous revision.
    for _ in 0..2 {
        host.change("a", Change::Update).await;
        assert_eq!(host.version("a").await, Some(2));
    }
    let elsewhere = host.try_change(&host.info("a"), Change::Rollback("other".into())).await;
    assert!(matches!(elsewhere, Err(Error::Conflict(_))));
    host.roll_back("a").await;
    assert_eq!(
        (host.info("a").revision, host.version("a").await),
        (first.revision.clone(), Some(1))
    );

    host.change("a", Change::Disable).await;
    assert_eq!((host.state("a"), host.version("a").await), (Some(Disabled), None));
    host.change("a", Change::Uninstall).await;
    assert!(host.manager.plugins().is_empty());
    assert_eq!(host.try_change(&first, Change::Enable).await.unwrap_err().code(), "NOT_FOUND");
    host.manager.install(site.path("a")).await.unwrap();
    assert_eq!(host.try_change(&first, Change::Enable).await.unwrap_err().code(), "CONFLICT");
}

#[tokio::test]
async fn only_a_child_of_a_catalog_can_be_installed() {
    let site = Site::new();
    let host = site.start().await;
    for folder in ["../a", "deep/a"] {
        site.write(&format!("{folder}/plugin.toml"), manifest("a", 1, ""));
        let refused = host.manager.install(site.path(folder)).await.unwrap_err();
        assert_eq!(refused.code(), "NOT_IN_CATALOG");
    }
}

#[tokio::test]
async fn it_is_starting_while_it_loads_and_the_change_outlives_its_caller() {
    let site = Site::new();
    let host = site.start().await;
    site.put("a", 1, "load = 'held'");
    host.manager.install(site.path("a")).await.unwrap();
    tokio::select! {
        () = host.change("a", Change::Enable) => panic!("the load is held"),
        () = site.controls.load.reached() => {}
    }
    assert_eq!((host.state("a"), host.version("a").await), (Some(Starting), None));
    site.controls.load.open();
    until(async || host.info("a").desired_enabled).await;
    assert_eq!(host.version("a").await, Some(1));
}

#[tokio::test]
async fn it_is_disabling_until_its_calls_end_and_holds_up_no_change() {
    let site = Site::new();
    site.put("a", 1, "");
    let host = site.start().await;
    let disable = async {
        site.controls.call.reached().await;
        host.change("a", Change::Disable).await;
    };
    let meanwhile = async {
        until(async || host.state("a") == Some(Disabling)).await;
        assert_eq!(host.version("a").await, None);
        host.change("a", Change::Enable).await;
        assert_eq!(host.version("a").await, Some(1));
        site.controls.call.open();
    };
    assert_eq!(tokio::join!(host.answer("a.slow"), disable, meanwhile).0, Ok(json!(1)));
}

#[tokio::test(start_paused = true)]
async fn broken_plugins_do_not_stop_start_up() {
    let site = Site::new();
    site.put("a", 1, "load = 'fails'");
    site.put("b", 1, "load = 'panics'\n[activation]\nbackend = 'optional'");
    site.put("c", 1, "load = 'hangs'");
    site.put("d", 1, "not toml");
    site.put("e", 1, "");
    site.write("f/plugin.toml", manifest("e", 2, ""));
    site.write("README", "no plugin");
    let host = site.start().await;
    let states = ["a", "b", "c", "d", "e"].map(|name| host.state(name));
    assert_eq!(states, [Some(Failed), Some(Degraded), Some(Failed), None, Some(Active)]);
    assert_eq!((host.version("a").await, host.version("e").await), (None, Some(1)));
    let refused: Vec<_> = host.manager.watcher().refused.values().map(|it| it.code).collect();
    assert_eq!(refused, ["MANIFEST_INVALID", "ID_TAKEN"]);

    assert_eq!(host.attempt("a", Change::Enable).await, Outcome::Failed);
    site.put("a", 2, "");
    host.change("a", Change::Update).await;
    assert_eq!((host.fault("a"), host.version("a").await), (None, Some(2)));
}

#[tokio::test]
async fn a_prefix_has_one_owner_even_while_that_is_disabled() {
    let site = Site::new();
    site.put("a", 1, "[tools]\nprefix = 'shared'");
    site.put("app", 1, "");
    site.put("b", 2, "");
    let host = site.start().await;
    assert_eq!((host.version("shared").await, host.version("a").await), (Some(1), None));
    assert_eq!((host.fault("app"), host.version("app").await), (Some("PREFIX_TAKEN"), None));

    host.change("a", Change::Disable).await;
    site.put("b", 2, "[tools]\nprefix = 'shared'");
    assert_eq!(host.attempt("b", Change::Update).await, Outcome::Failed);
    assert_eq!(host.fault("b"), Some("PREFIX_TAKEN"));
    site.put("shared", 3, "");
    assert_eq!(host.manager.install(site.path("shared")).await.unwrap_err().code(), "PREFIX_TAKEN");
    host.change("a", Change::Uninstall).await;
    host.change("b", Change::Update).await;
    assert_eq!(host.version("shared").await, Some(2));
}

#[tokio::test]
async fn an_override_replaces_config_by_key_and_permissions_whole() {
    let site = Site::new();
    site.put("a", 1, "kept = true\n[permissions]\nenv = ['TOKEN']");
    site.put("b", 1, "");
    let with = json!({ "config": { "version": 7 }, "permissions": { "read": ["."] } });
    let with: Override = serde_json::from_value(with).unwrap();
    let granted: Permissions = with.permissions.clone().unwrap();
    let host = Host::start(site.plugins().overriding("test.a", with), Store::memory()).await;
    assert_eq!(*site.context("a").config(), json!({ "version": 7, "kept": true }));
    assert_eq!((host.info("a").permissions, host.version("b").await), (granted, Some(1)));
}

#[tokio::test]
async fn storage_is_private_and_outlives_updates_and_restarts() {
    let site = Site::new();
    site.put("a", 1, "");
    site.put("b", 1, "");
    let host = site.start_durable().await;
    for (key, value) in [("z", 1), ("z", 2), ("gone", 3), ("k", 4)] {
        site.context("a").storage().set(key, &value).await.unwrap();
    }
    site.context("a").storage().delete("gone").await.unwrap();
    site.put("a", 2, "");
    host.change("a", Change::Update).await;
    let _host = site.restart(host).await;

    let (a, b) = (site.context("a"), site.context("b"));
    assert_eq!(b.storage().get::<u8>("z").await.unwrap(), None);
    assert!(b.storage().list().await.unwrap().is_empty());
    b.storage().delete("z").await.unwrap();
    assert_eq!(a.storage().get("z").await.unwrap(), Some(2));
    assert_eq!(a.storage().list().await.unwrap(), ["k", "z"]);
}
