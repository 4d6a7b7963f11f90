//! Programs that start in odd ways, or not at all.

use harness_plugins::PluginState;
use serde_json::json;

use super::support::{DIRECT, Host, Site, assert_has, installed, is_running, python};

async fn assert_fails(site: &Site, parts: &[&str]) {
    let host = Host::start(&site.path("catalog"), None).await;
    let info = host.info();
    assert_eq!(info.state, PluginState::Failed);
    let diagnostic = info.diagnostic.unwrap();
    assert_eq!(diagnostic.revision, Some(info.revision));
    parts.iter().for_each(|part| assert_has(&diagnostic.message, part));
    assert!(host.ids().is_empty());
}

#[tokio::test]
async fn a_missing_program_is_named() {
    let site = Site::running(json!(["harness-no-such-program"]), "");
    assert_fails(&site, &["`harness-no-such-program` cannot run", "No such file"]).await;
}

#[tokio::test]
async fn a_program_that_exits_gives_its_status_and_its_words() {
    let site = Site::running(json!(["sh", "-c", "echo no licence >&2; exit 3"]), "");
    assert_fails(&site, &["exit status: 3", "no licence"]).await;
}

#[tokio::test]
async fn the_cause_is_kept_though_a_stack_trace_follows_it() {
    let site = Site::running(json!([installed("target/tools/node/bin/node"), "absent.js"]), "");
    assert_fails(&site, &["Cannot find module"]).await;
}

#[tokio::test]
async fn a_program_that_is_no_server_is_called_so() {
    let site = Site::running(json!(["echo", "hello"]), "");
    assert_fails(&site, &["`echo` did not start as an MCP server"]).await;
}

#[tokio::test]
async fn a_server_that_answers_wrongly_gives_the_reason_and_is_ended() {
    for (mode, reason) in [
        ("ancient", "1999-01-01"),
        ("unlisted", "the index is corrupt"),
        ("endless", "more than 1024"),
    ] {
        let site = Site::probe(&format!("mode = '{mode}'"));
        assert_fails(&site, &[reason]).await;
        assert!(!site.events("started").iter().any(|it| is_running(&it["pid"])));
    }
}

#[tokio::test]
async fn a_server_that_never_answers_gives_its_words() {
    let site = Site::probe("mode = 'mute'");
    let skip_ahead = async {
        site.await_events("started", 1).await;
        tokio::time::pause();
        tokio::time::advance(std::time::Duration::from_secs(30)).await;
        tokio::time::resume();
    };
    tokio::join!(assert_fails(&site, &["no answer in 30s", "warming up"]), skip_ahead);
}

#[tokio::test]
async fn a_server_that_exits_on_the_newest_handshake_gets_the_older() {
    let site = Site::probe(&format!("mode = 'strict'\n{DIRECT}"));
    let host = site.host().await;
    assert_eq!(host.inspect().await["name"], "inspect");
    assert_eq!(site.events("started").len(), 2);
    host.stop().await;
}

#[tokio::test]
async fn the_program_may_be_one_of_the_plugins_files() {
    let site = Site::running(json!(["./run", python(), "server.py"]), DIRECT);
    site.write("run", "#!/bin/sh\nexec \"$@\"\n");
    let host = site.host().await;
    assert_eq!(host.inspect().await["version"], "1");
    host.stop().await;
}
