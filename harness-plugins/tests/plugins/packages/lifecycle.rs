//! A packaged plugin through updates, restarts and changes of trust.

use harness_agent::ErrorCode;
use harness_plugins::{Change, Consent, Outcome, PluginState};

use super::support::*;

#[tokio::test]
async fn a_package_runs_at_once_and_an_update_and_its_rollback_outlive_restarts() {
    let (site, author, host) = start().await;
    install(&host, author.release(1, "")).await;
    let first = host.info("a");
    assert_eq!((first.root, first.signer), (None, Some(author.0.public())));
    assert_eq!(host.version("a").await, Some(1));

    install(&host, author.release(2, "")).await;
    install(&host, author.release(2, "")).await;
    let host = restart(&site, &[&author], host).await;
    assert_eq!(host.version("a").await, Some(2));
    host.roll_back("a").await;
    let host = restart(&site, &[&author], host).await;
    assert_eq!(host.version("a").await, Some(1));
}

#[tokio::test]
async fn a_broken_update_leaves_the_old_package_serving() {
    let (site, author, host) = start().await;
    install(&host, author.release(1, "")).await;
    let outcome = offer(&host, author.release(2, "load = 'fails'"), Consent::NothingMore).await;
    assert_eq!((outcome.unwrap(), host.fault("a")), (Outcome::Failed, Some("LOAD_FAILED")));
    assert_eq!((host.version("a").await, host.info("a").previous_revision), (Some(1), None));
    assert_eq!(restart(&site, &[&author], host).await.version("a").await, Some(1));
}

#[tokio::test]
async fn a_package_takes_over_from_a_folder_with_consent_which_then_updates_nothing() {
    let (site, author, host) = start().await;
    site.put("a", 1, "");
    let host = restart(&site, &[&author], host).await;
    let unasked = offer(&host, author.release(2, ""), Consent::NothingMore).await.unwrap_err();
    assert_eq!((unasked.code(), host.version("a").await), ("PERMISSIONS_NOT_ACCEPTED", Some(1)));
    install(&host, author.release(2, "")).await;

    site.put("a", 3, "");
    let refusal = host.try_change(&host.info("a"), Change::Update).await.unwrap_err();
    assert_eq!(refusal.code(), "NO_FOLDER");
    let host = restart(&site, &[&author], host).await;
    assert_eq!(host.version("a").await, Some(2));
    assert_eq!(host.manager.watcher().refused[&site.path("a")].code, "ID_TAKEN");

    host.roll_back("a").await;
    assert_eq!((host.info("a").root, host.info("a").signer), (None, None));
    assert_eq!(host.version("a").await, Some(1));
    host.change("a", Change::Uninstall).await;
    assert_eq!(restart(&site, &[&author], host).await.version("a").await, None);
}

#[tokio::test]
async fn a_package_cannot_take_another_plugins_prefix() {
    let (_site, author, host) = start().await;
    install(&host, author.release(1, "")).await;
    let rival = author.pack(&manifest("b", 2, "[tools]\nprefix = 'a'"));
    assert_eq!(offer(&host, rival, Consent::Everything).await.unwrap_err().code(), "PREFIX_TAKEN");
    assert_eq!((host.find("b"), host.version("a").await), (None, Some(1)));
}

#[tokio::test]
async fn a_package_does_not_run_while_its_key_is_off_the_list() {
    let (site, author, host) = start().await;
    install(&host, author.release(1, "")).await;
    let stored = host.info("a").mutation_version;

    let host = restart(&site, &[], host).await;
    let it = host.info("a");
    assert_eq!((it.state, it.desired_enabled), (PluginState::Disabled, true));
    assert_eq!((host.fault("a"), it.mutation_version), (Some("PACKAGE_UNTRUSTED"), stored));
    assert_eq!(host.attempt("a", Change::Enable).await, Outcome::Failed);
    assert_eq!((host.version("a").await, site.controls.contexts.lock().len()), (None, 1));
    assert_eq!(host.answer("app.secret").await, Ok(42.into()));

    let host = restart(&site, &[&author], host).await;
    assert_eq!((host.version("a").await, host.fault("a")), (Some(1), None));
}

#[tokio::test]
async fn what_an_untrusted_package_guarded_stays_shut_until_it_is_disabled() {
    let (site, author, host) = start().await;
    install(&host, author.release(1, "guards = true")).await;
    let host = restart(&site, &[], host).await;
    assert_eq!(host.answer("app.secret").await, Err(ErrorCode::PolicyFailed));
    host.change("a", Change::Disable).await;
    assert_eq!(host.answer("app.secret").await, Ok(42.into()));
}

#[tokio::test]
async fn the_same_files_under_a_new_key_run_on_but_no_rollback_reaches_the_old_key() {
    let ((site, old, host), new) = (start().await, Author::new());
    install(&host, old.release(1, "")).await;
    install(&host, old.release(2, "")).await;
    let host = restart(&site, &[&old, &new], host).await;
    install(&host, new.release(2, "")).await;

    let host = restart(&site, &[&new], host).await;
    assert_eq!(host.info("a").signer, Some(new.0.public()));
    let back = Change::Rollback(host.info("a").previous_revision.unwrap());
    assert_eq!(host.attempt("a", back).await, Outcome::Failed);
    assert_eq!((host.version("a").await, host.fault("a")), (Some(2), Some("PACKAGE_UNTRUSTED")));
}

#[tokio::test]
async fn each_host_on_a_store_goes_by_its_own_keys() {
    let (site, author, host) = start().await;
    let willing = trusting(&site, &[&author], &host.store).await;
    let wary = trusting(&site, &[], &host.store).await;
    install(&host, author.release(1, "")).await;
    until(async || wary.fault("a") == Some("PACKAGE_UNTRUSTED")).await;
    willing.until_serving("a", 1).await;
    assert_eq!((wary.version("a").await, host.version("a").await), (None, Some(1)));
}
