use std::{fs, sync::atomic::Ordering};

use harness_agent::Store;
use harness_plugins::{Change, OnCreate, OnDelete, PluginState};

use crate::support::{Host, Site, manifest, until};

/// The plugins `a` and `z`, each at version 1.
async fn watching(on_create: OnCreate, on_delete: OnDelete) -> (Site, Host) {
    let site = Site::new();
    site.put("a", 1, "");
    site.put("z", 1, "");
    let host = Host::start(site.plugins().watch(on_create, on_delete), Store::memory()).await;
    (site, host)
}

/// Returns once all earlier changes have been handled, which is when two later ones have been:
/// the first may share their batch.
async fn catch_up(site: &Site, host: &Host) {
    for _ in 0..2 {
        let next = host.version("z").await.unwrap() + 1;
        site.put("z", next, "");
        host.until_serving("z", next).await;
    }
}

#[tokio::test]
async fn an_edit_and_a_save_by_rename_are_updates() {
    let (site, host) = watching(OnCreate::Ignore, OnDelete::Uninstall).await;
    site.put("a", 2, "");
    host.until_serving("a", 2).await;
    for version in [3, 4] {
        site.write("a/.saving", manifest("a", version, ""));
        fs::rename(site.path("a/.saving"), site.path("a/plugin.toml")).unwrap();
        host.until_serving("a", version).await;
    }
}

#[tokio::test]
async fn an_undeclared_file_changes_nothing() {
    let (site, host) = watching(OnCreate::default(), OnDelete::default()).await;
    let before = host.info("a");
    site.write("a/notes.txt", "");
    catch_up(&site, &host).await;
    assert_eq!(host.info("a"), before);
}

#[tokio::test]
async fn a_broken_edit_is_reported_until_it_is_undone_or_repaired() {
    let (site, host) = watching(OnCreate::default(), OnDelete::default()).await;
    for repaired in [1, 2] {
        site.put("a", 9, "not toml");
        until(async || host.fault("a") == Some("MANIFEST_INVALID")).await;
        assert_eq!(host.version("a").await, Some(1));
        site.put("a", repaired, "");
        until(async || host.fault("a").is_none()).await;
        assert_eq!(host.version("a").await, Some(repaired));
    }
}

#[tokio::test]
async fn a_new_folder_is_treated_as_set() {
    for (on_create, state) in [
        (OnCreate::Ignore, None),
        (OnCreate::InstallDisabled, Some(PluginState::Disabled)),
        (OnCreate::InstallEnabled, Some(PluginState::Active)),
    ] {
        let (site, host) = watching(on_create, OnDelete::default()).await;
        site.put("b", 1, "");
        catch_up(&site, &host).await;
        until(async || host.state("b") == state).await;
    }
}

#[tokio::test]
async fn a_deleted_folder_is_treated_as_set() {
    for (on_delete, state, version) in [
        (OnDelete::Ignore, Some(PluginState::Active), Some(1)),
        (OnDelete::Disable, Some(PluginState::Disabled), None),
        (OnDelete::Uninstall, None, None),
    ] {
        let (site, host) = watching(OnCreate::default(), on_delete).await;
        site.remove("a");
        catch_up(&site, &host).await;
        assert_eq!((host.state("a"), host.version("a").await), (state, version));
    }
}

#[tokio::test]
async fn a_folder_that_comes_back_unchanged_is_installed_again() {
    let (site, host) = watching(OnCreate::InstallEnabled, OnDelete::Uninstall).await;
    site.remove("a");
    until(async || host.find("a").is_none()).await;
    site.put("a", 1, "");
    host.until_serving("a", 1).await;
}

#[tokio::test]
async fn deploying_a_folder_again_undoes_no_uninstall() {
    let (site, host) = watching(OnCreate::default(), OnDelete::default()).await;
    host.change("a", Change::Uninstall).await;
    site.remove("a");
    catch_up(&site, &host).await;
    site.put("a", 1, "");
    catch_up(&site, &host).await;
    assert_eq!(host.find("a"), None);
}

#[tokio::test]
async fn a_renamed_folder_keeps_its_plugin_running() {
    let (site, host) = watching(OnCreate::default(), OnDelete::Disable).await;
    fs::rename(site.path("a"), site.path("b")).unwrap();
    until(async || host.info("a").root == Some(site.path("b"))).await;
    assert_eq!(host.version("a").await, Some(1));
}

#[tokio::test]
async fn a_change_in_mid_update_is_not_lost() {
    let (site, host) = watching(OnCreate::default(), OnDelete::default()).await;
    site.put("a", 2, "load = 'held'");
    site.controls.load.reached().await;
    site.put("a", 3, "");
    assert_eq!(host.version("a").await, Some(1));
    site.controls.load.open();
    host.until_serving("a", 3).await;
}

#[tokio::test]
async fn a_guard_runs_on_when_its_folder_goes() {
    let (site, host) = watching(OnCreate::default(), OnDelete::Uninstall).await;
    site.put("a", 2, "guards = true");
    host.until_serving("a", 2).await;
    site.remove("a");
    catch_up(&site, &host).await;
    assert_eq!(host.answer("app.secret").await, Err(harness_agent::ErrorCode::PolicyDenied));
}

#[tokio::test]
async fn a_candidate_that_failed_is_not_run_again_for_another_file() {
    let (site, host) = watching(OnCreate::default(), OnDelete::default()).await;
    site.controls.is_broken.store(true, Ordering::SeqCst);
    site.put("a", 2, "load = 'fragile'");
    until(async || host.fault("a").is_some()).await;
    site.controls.is_broken.store(false, Ordering::SeqCst);
    site.write("a/notes.txt", "");
    catch_up(&site, &host).await;
    assert_eq!(host.version("a").await, Some(1));
}

#[tokio::test]
async fn a_catalog_that_is_replaced_is_watched_again() {
    let (site, host) = watching(OnCreate::default(), OnDelete::Ignore).await;
    fs::rename(site.path(""), site.path("").with_file_name("old")).unwrap();
    for version in [2, 3] {
        site.put("a", version, "");
        host.until_serving("a", version).await;
    }
}

#[tokio::test]
async fn an_edit_that_hangs_holds_up_no_later_edit_of_another_folder() {
    let (site, host) = watching(OnCreate::default(), OnDelete::default()).await;
    site.put("a", 2, "load = 'held'");
    site.controls.load.reached().await;
    site.put("z", 2, "");
    host.until_serving("z", 2).await;
    assert_eq!((host.version("a").await, host.fault("a")), (Some(1), None));

    site.put("a", 3, "");
    site.controls.load.open();
    host.until_serving("a", 3).await;
}
