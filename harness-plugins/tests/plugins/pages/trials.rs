//! Updates whose browser half has yet to run on a page.

use harness_plugins::{Change, Outcome};

use super::support::{Tab, put, viewer};
use crate::support::{Host, Site, until};

fn save(site: &Site, version: u64) {
    put(site, version, "", "");
    site.write("it/client.js", format!("// {version}"));
}

/// A host at version 2, which a page has run, and which can be rolled back to 1.
async fn proven(site: &Site) -> Host {
    save(site, 1);
    let host = site.start_durable().await;
    save(site, 2);
    host.change("it", Change::Update).await;
    let (before, mut tab) = (host.info("it"), Tab::open(&host, "first").await);
    tab.report("active").await;
    tab.leave().await;
    // An update returns only once the pages have been heeded.
    host.try_change(&before, Change::Update).await.expect("a page moves no version");
    host
}

#[tokio::test]
async fn an_update_that_fails_on_the_open_pages_fails_and_changes_nothing() {
    let site = Site::new();
    let host = proven(&site).await;
    let (before, mut tab) = (host.info("it"), Tab::open(&host, "tab").await);
    tab.report("active").await;
    save(&site, 3);
    let fail = async {
        tab.follow().await;
        tab.report("failed").await;
    };
    assert_eq!(tokio::join!(host.attempt("it", Change::Update), fail).0, Outcome::Failed);
    assert_eq!(host.fault("it"), Some("CLIENT_FAILED"));

    let after = site.restart(host).await.info("it");
    assert_eq!(after.client_revision.as_ref(), Some(&before.revision));
    assert_eq!(
        (after.revision, after.previous_revision),
        (before.revision, before.previous_revision)
    );
}

#[tokio::test]
async fn after_several_broken_saves_a_later_page_or_a_rollback_finds_the_last_that_worked() {
    for is_by_hand in [false, true] {
        let site = Site::new();
        let host = proven(&site).await;
        for version in 3..=5 {
            save(&site, version);
            host.change("it", Change::Update).await;
        }
        let host = site.restart(host).await;
        if is_by_hand {
            host.roll_back("it").await;
        } else {
            let mut tab = Tab::open(&host, "later").await;
            tab.report("failed").await;
            until(async || host.fault("it") == Some("CLIENT_FAILED")).await;
        }
        assert_eq!(host.version("it").await, Some(2));
        host.roll_back("it").await;
        assert_eq!(host.version("it").await, Some(1));
    }
}

#[tokio::test]
async fn a_page_undoes_nothing_that_may_be_its_own_fault() {
    for (is_new_half, reports) in
        [(true, "unreachable"), (true, "waiting"), (true, "active failed"), (false, "failed")]
    {
        let site = Site::new();
        let host = proven(&site).await;
        save(&site, 3);
        if !is_new_half {
            site.write("it/client.js", "// 2");
        }
        host.change("it", Change::Update).await;
        let mut tabs = Vec::new();
        for (id, report) in reports.split(' ').enumerate() {
            tabs.push(Tab::open(&host, id).await);
            tabs[id].report(report).await;
        }
        host.change("it", Change::Update).await;
        assert_eq!(host.version("it").await, Some(3), "{reports}");
    }
}

#[tokio::test]
async fn a_revision_that_has_run_is_not_undone_after_a_restart() {
    let site = Site::new();
    let host = site.restart(proven(&site).await).await;
    let mut tab = Tab::open(&host, "unfit").await;
    tab.report("failed").await;
    host.change("it", Change::Update).await;
    assert_eq!(host.version("it").await, Some(2));
}

#[tokio::test]
async fn a_tenants_page_undoes_an_update_only_if_its_actor_may_change_plugins() {
    let site = Site::new();
    let host = proven(&site).await;
    save(&site, 3);
    host.change("it", Change::Update).await;
    let actor = |role| viewer("eve").with_tenant("acme").with_roles(["chat", role]);
    let mut admin = Tab::open_as(&host, "admin", actor("admin")).await;
    admin.report("failed").await;
    host.change("it", Change::Update).await;
    assert_eq!(host.version("it").await, Some(3));

    let mut operator = Tab::open_as(&host, "operator", actor("plugins")).await;
    operator.report("failed").await;
    until(async || host.fault("it") == Some("CLIENT_FAILED")).await;
    assert_eq!(host.version("it").await, Some(2));
}
