//! Servers made with the official SDKs, behind a policy.

use std::fs;

use harness_agent::{CallRequest, Decision, Demand, ErrorCode, Policy, testing::TestAgent};
use harness_core::Actor;
use serde_json::{Value, json};

use super::support::{DIRECT, Host, Site, assert_has, installed, kill, python, repository, until};

/// Put before a command, it records the id of each process that runs it.
fn recorder(site: &Site) -> Vec<Value> {
    let script = r#"echo "{\"event\":\"started\",\"pid\":$$}" >> "$0"; exec "$@""#;
    vec![json!("sh"), json!("-c"), json!(script), json!(site.path("journal"))]
}

async fn kill_and_await_another(site: &Site) {
    let runs = site.events("started");
    kill(&runs.last().unwrap()["pid"]);
    site.await_events("started", runs.len() + 1).await;
}

#[tokio::test]
async fn the_filesystem_server_writes_only_with_approval() {
    let (node, package) = ("target/tools/node/bin/node", "@modelcontextprotocol/server-filesystem");
    let (site, script) = (Site::empty(), format!("node_modules/{package}/dist/index.js"));
    fs::create_dir(site.path("files")).unwrap();
    let mut command = recorder(&site);
    command.extend([installed(node), installed(&script), site.path("files")].map(|it| json!(it)));
    let manifest = format!(
        "[plugin]\nid = 'test.fs'\nversion = '1'\nruntime_api = '1'\n[backend]\ncommand = {}\n\
         {DIRECT}[tools.override.read_text_file]\nsideEffect = 'read'\nrisk = 'low'",
        json!(command)
    );
    site.write("plugin.toml", &manifest);
    let policy =
        Policy::new("changes", |call| match call.capability().side_effect.is_read_only() {
            true => Decision::Allow,
            false => Demand::new("It changes files.").into(),
        });
    let host = Host::start(&site.path("catalog"), Some(policy)).await.active();

    let file = site.path("files/a.txt");
    let asked = host.invoke("fs.write_file", json!({ "path": file, "content": "hello" })).await;
    assert!(asked.unwrap().approval_id().is_some() && !file.exists());
    host.approve_all(&TestAgent::approver()).await.unwrap();
    assert_eq!(fs::read_to_string(&file).unwrap(), "hello");

    kill_and_await_another(&site).await;
    let read = host.run("fs.read_text_file", json!({ "path": file })).await.unwrap();
    assert_eq!(read["content"], "hello");
    let absent = json!({ "path": site.path("files/absent") });
    assert_has(&host.run("fs.read_text_file", absent).await.unwrap_err().message, "ENOENT");
    host.stop().await;
}

#[tokio::test]
async fn the_notes_example_keeps_each_callers_notes() {
    let (site, example) = (Site::empty(), repository().join("examples/plugins/notes"));
    let read = |file| fs::read_to_string(example.join(file)).unwrap();
    let program: Vec<_> =
        recorder(&site).into_iter().chain([json!(python())]).map(|it| it.to_string()).collect();
    let manifest = read("plugin.toml").replace("\"python3\"", &program.join(", "));
    assert_has(&manifest, "\"~/");
    site.write("plugin.toml", &manifest.replace("~/", site.path("").to_str().unwrap()));
    site.write("server.py", &read("server.py"));
    let policy = Policy::new("no passwords", |call| match call.input()["text"].as_str() {
        Some(text) if text.contains("password") => Decision::deny("Keep no passwords here."),
        _ => Decision::Allow,
    });
    let host = Host::start(&site.path("catalog"), Some(policy)).await.active();

    let saved = host.run("notes.add", json!({ "text": "Buy milk." })).await;
    assert_eq!(saved.unwrap(), json!({ "saved": true }));
    let denied = host.run("notes.add", json!({ "text": "My password" })).await.unwrap_err();
    assert_eq!(denied.code, ErrorCode::PolicyDenied);
    assert_eq!(host.run("notes.add", json!({})).await.unwrap_err().code, ErrorCode::InputInvalid);

    kill_and_await_another(&site).await;
    let found = host.run("notes.search", json!({})).await;
    assert_eq!(found.unwrap(), json!({ "notes": ["Buy milk."] }));
    let other = host.call(CallRequest::new(Actor::user("other"), "notes.search", json!({}))).await;
    assert_eq!(other.unwrap().into_result().unwrap(), json!({ "notes": [] }));
    host.stop().await;
}

#[tokio::test]
async fn changes_are_followed_on_the_newest_protocol() {
    let site = Site::probe(DIRECT);
    site.write("server.py", include_str!("changing.py"));
    let host = site.host().await;
    // The first could be found by the listing that follows the subscription.
    for name in ["first", "second"] {
        let output = host.run("probe.grow", json!({ "name": name })).await.unwrap();
        assert_eq!(output["protocol"], "2026-07-28");
        until(name, || host.ids().contains(&format!("probe.{name}"))).await;
    }
    host.stop().await;
}
