use harness_agent::Store;
use harness_plugins::{Change, Outcome, PluginState, bridge::ClientState};

use super::support::{CLIENT, Tab, put};
use crate::support::{Host, Site, until};

fn published(host: &Host) -> Option<String> {
    host.manager.bridge().revision("test.it")
}

#[track_caller]
fn assert_current(host: &Host) -> String {
    let plugin = host.info("it");
    assert_eq!([published(host).unwrap(), plugin.client_revision.unwrap()], [&*plugin.revision; 2]);
    plugin.revision
}

#[tokio::test]
async fn pages_are_offered_the_revision_that_serves_and_a_silent_one_stops_no_change() {
    let site = Site::new();
    put(&site, 1, "", "client = 'required'");
    let host = site.start_durable().await;
    let (first, _silent) = (assert_current(&host), Tab::open(&host, "silent").await);

    site.write("it/client.js", "// Only the bundle has changed.");
    host.change("it", Change::Update).await;
    let second = assert_current(&host);
    assert_ne!(first, second);
    put(&site, 3, "load = 'fails'", "");
    assert_eq!(host.attempt("it", Change::Update).await, Outcome::Failed);
    assert_eq!(assert_current(&host), second);
    host.roll_back("it").await;
    assert_eq!(assert_current(&host), first);

    host.change("it", Change::Disable).await;
    assert_eq!(host.info("it").client_activation.state, ClientState::NotPublished);
    host.change("it", Change::Enable).await;
    assert_eq!(assert_current(&host), first);
    let host = site.restart(host).await;
    assert_eq!(assert_current(&host), first);
    host.change("it", Change::Uninstall).await;
    assert_eq!(published(&host), None);
}

#[tokio::test]
async fn a_failed_backend_takes_the_browser_half_with_it_unless_it_is_optional() {
    for (need, state) in
        [("", PluginState::Failed), ("backend = 'optional'", PluginState::Degraded)]
    {
        for config in ["load = 'fails'", ""] {
            let site = Site::new();
            put(&site, 1, config, need);
            let host = site.start().await;
            if config.is_empty() {
                site.context("it").fail(std::io::Error::other("it wore out"));
            }
            let is_offered = state == PluginState::Degraded;
            until(async || {
                host.state("it") == Some(state) && published(&host).is_some() == is_offered
            })
            .await;
            if config.is_empty() {
                host.change("it", Change::Enable).await;
                assert_current(&host);
            }
        }
    }
}

#[tokio::test]
async fn it_is_withdrawn_even_while_the_store_is_away() {
    let site = Site::new();
    put(&site, 1, "", "");
    let host = site.start_durable().await;
    host.store.close().await;
    site.context("it").fail(std::io::Error::other("it wore out"));
    until(async || published(&host).is_none()).await;
}

#[tokio::test]
async fn a_plugin_may_be_a_browser_half_alone() {
    let site = Site::new();
    site.write("it/client.js", "export default () => {}");
    let about = "[plugin]\nid = 'test.it'\nversion = '1'\nruntime_api = '1'";
    site.write("it/plugin.toml", format!("{about}\n{CLIENT}"));
    let host = Host::start(site.plugins(), Store::memory()).await;
    assert_current(&host);
    assert_eq!(host.state("it"), Some(PluginState::Active));
}
