use harness_agent::Store;
use harness_plugins::{
    Change, Override,
    PluginState::{Active, Degraded, Failed, Waiting},
    bridge::{ClientState as Client, Quorum},
};

use super::support::{Tab, put};
use crate::support::{Host, Site};

#[tokio::test]
async fn each_row_of_the_table_gives_the_plugins_state_and_stops_no_backend() {
    let (all, any) = (Quorum::AllConnected, Quorum::AnyConnected);
    for (quorum, reports, client, required, optional) in [
        (all, "", Client::Unobserved, Waiting, Active),
        (any, "", Client::Unobserved, Waiting, Active),
        (all, "active active", Client::Active, Active, Active),
        (any, "active loading", Client::Active, Active, Active),
        (any, "active failed", Client::Degraded, Degraded, Degraded),
        (all, "active waiting", Client::Reconciling, Waiting, Active),
        (all, "failed loading", Client::Reconciling, Waiting, Active),
        (any, "failed loading", Client::Reconciling, Waiting, Active),
        (all, "active failed", Client::Failed, Failed, Degraded),
        (any, "failed failed", Client::Failed, Failed, Degraded),
    ] {
        for (need, state) in [("client = 'required'", required), ("", optional)] {
            let (site, mut with) = (Site::new(), Override::default());
            put(&site, 1, "", need);
            with.quorum = quorum;
            let host =
                Host::start(site.plugins().overriding("test.it", with), Store::memory()).await;
            let mut tabs = Vec::new();
            for (id, report) in reports.split_whitespace().enumerate() {
                tabs.push(Tab::open(&host, id).await);
                tabs[id].report(report).await;
            }
            let plugin = host.info("it");
            let found = (plugin.client_activation.state, plugin.state);
            assert_eq!(found, (client, state), "{quorum:?}, {reports}, {need}");
            assert_eq!(host.version("it").await, Some(1));
        }
    }
}

#[tokio::test]
async fn the_state_recovers_when_the_failed_page_does_or_leaves() {
    let site = Site::new();
    put(&site, 1, "", "client = 'required'");
    let host = site.start().await;
    let (mut good, mut bad) = (Tab::open(&host, "good").await, Tab::open(&host, "bad").await);
    good.report("active").await;
    for (report, state) in [("failed", Failed), ("active", Active), ("failed", Failed)] {
        bad.report(report).await;
        assert_eq!(host.state("it"), Some(state));
    }
    let why = &host.info("it").client_activation.diagnostics[0];
    assert_eq!((&*why.page_id, why.error.as_deref()), ("bad", Some("no canvas")));
    bad.leave().await;
    assert_eq!(host.state("it"), Some(Active));
}

#[tokio::test]
async fn a_half_that_an_update_drops_drains_and_has_no_say() {
    let site = Site::new();
    put(&site, 1, "", "client = 'required'");
    let host = site.start().await;
    let mut tab = Tab::open(&host, "p").await;
    tab.report("active").await;

    site.put("it", 2, "[activation]\nclient = 'required'");
    host.change("it", Change::Update).await;
    let shown = || (host.info("it").state, host.info("it").client_activation.state);
    assert_eq!(shown(), (Active, Client::Draining));
    tab.leave().await;
    assert_eq!(shown(), (Active, Client::NotApplicable));
}
