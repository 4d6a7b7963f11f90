//! `harness plugin`, catalogs and the watcher, with a Python MCP server as the plugin.

use std::fs;

use serde_json::{Value, json};
use tokio::{
    io::AsyncReadExt,
    net::{UnixListener, UnixStream},
};

use super::support::{
    Api, Finished, Home, Host, Signal, assert_has, eventually, patiently, python,
};

const ID: &str = "test.notes";
const CATALOG: &[&str] = &["--plugins", "catalog"];

/// A home with the plugin, saying `one`, in `current/catalog`.
fn home() -> Home {
    let home = Home::new();
    let manifest = format!(
        "[plugin]\nid = '{ID}'\nversion = '1.0.0'\nruntime_api = '1'
        [backend]\ncommand = [{}, 'server.py']\nfiles = ['server.py', 'word.txt']
        [tools.override.say]\nsideEffect = 'read'\nrisk = 'low'\nexpose = ['direct']
        [config]\ncolour = 'red'\nsize = 1",
        json!(python())
    );
    home.write("current/catalog/notes/plugin.toml", manifest);
    home.write("current/catalog/notes/server.py", include_str!("plugin_server.py"));
    save(&home, "one");
    home
}

fn save(home: &Home, word: &str) {
    home.write("current/catalog/notes/word.txt", word);
}

/// What `notes.say` gives, or null if there is no such tool.
async fn output(host: &Host) -> Value {
    let response = host.api.call("notes.say", json!({})).await;
    if response.status == 404 { Value::Null } else { response.ok()["data"].take() }
}

async fn said(host: &Host) -> Value {
    output(host).await["word"].clone()
}

async fn plugin(host: &Host, action: &str) -> Finished {
    host.client(&["plugin", action, ID]).await
}

/// Hears from each server that starts while it exists.
struct Lives(UnixListener);

impl Lives {
    fn of(home: &Home) -> Self {
        Self(UnixListener::bind(home.path("life")).unwrap())
    }

    /// The connection of the next server, once that has a child.
    async fn next(&self) -> UnixStream {
        let (mut life, _) = patiently("a server to start", self.0.accept()).await.unwrap();
        patiently("the server to fork", life.read_u8()).await.unwrap();
        life
    }
}

async fn assert_ends(mut life: UnixStream) {
    let read = patiently("a server and its child to die", life.read(&mut [0])).await;
    assert_eq!(read.unwrap(), 0);
}

#[tokio::test]
async fn each_command_changes_the_plugin_and_says_how_it_stands() {
    let home = home();
    let host = home.serve(CATALOG).await;
    let shown = host.client(&["plugin", "show", ID, "--json"]).await.json();
    let revision = shown["revision"].as_str().unwrap();
    let first = |state| format!("{ID} is {state} at {}\n", &revision[..12]);
    assert_eq!(host.client(&["plugin", "list", "--json"]).await.json()["plugins"], json!([shown]));
    let table = host.client(&["plugin", "list"]).await;
    let row: Vec<_> = table.ok().lines().last().unwrap().split_whitespace().collect();
    assert_eq!(row, [ID, "1.0.0", &revision[..12], "active"]);
    assert_has(plugin(&host, "show").await.ok(), revision);

    assert_eq!(plugin(&host, "disable").await.ok(), first("disabled"));
    assert_eq!(said(&host).await, Value::Null);
    assert_eq!(plugin(&host, "enable").await.ok(), first("active"));
    save(&home, "two");
    assert_eq!(said(&host).await, "one");
    assert_eq!(
        host.client(&["plugin", "update", ID, "--json"]).await.json()["outcome"],
        "succeeded"
    );
    assert_eq!(said(&host).await, "two");
    assert_eq!(plugin(&host, "rollback").await.ok(), first("active"));
    assert_eq!(said(&host).await, "one");

    assert_eq!(plugin(&host, "uninstall").await.ok(), "uninstalled\n");
    assert_eq!(said(&host).await, Value::Null);
    assert_has(host.client(&["plugin", "install", "catalog/notes/"]).await.ok(), "is disabled");
    plugin(&host, "enable").await.ok();
    assert_eq!(said(&host).await, "two");
}

#[tokio::test]
async fn a_command_that_fails_says_why_and_exits_with_1() {
    let home = home();
    home.write("current/catalog/broken/plugin.toml", "\n[plugin");
    let host = home.serve(CATALOG).await;
    for action in ["show", "enable", "disable", "update", "rollback", "uninstall"] {
        host.client(&["plugin", action, "test.none"]).await.assert_fails_saying(&["test.none"]);
    }
    for (folder, why) in [
        ("catalog/notes", "installed already"),
        ("catalog/broken", "plugin.toml, line 2"),
        ("elsewhere", "catalog"),
    ] {
        host.client(&["plugin", "install", folder]).await.assert_fails_saying(&[why]);
    }
    plugin(&host, "rollback").await.assert_fails_saying(&[ID, "no previous revision"]);
    assert_has(&host.client(&["plugin", "list"]).await.stderr, "broken is not installed");
    assert_eq!(host.client(&["plugin", "enable"]).await.code, Some(2));

    save(&home, "crash");
    let failed = plugin(&host, "update").await;
    assert_eq!(failed.code, Some(1));
    assert_has(&failed.stdout, "is active");
    assert_has(&failed.stderr, "it will not say that");
    assert_eq!(said(&host).await, "one");
}

#[tokio::test]
async fn a_catalog_in_the_file_is_relative_to_the_file() {
    let home = home();
    home.configure("plugins.catalogs = ['catalog']");
    home.fail_to_serve(&[]).await.assert_fails_saying(&[".config/harness/catalog"]);
    home.write("current/etc/own.toml", "plugins.catalogs = ['../catalog']");
    assert_eq!(said(&home.serve(&["--config", "etc/own.toml"]).await).await, "one");
}

#[tokio::test]
async fn the_file_overrides_config_and_permissions_and_a_stray_id_is_a_warning() {
    let home = home().with("SECRET", "s3cret");
    let host = home.serve(CATALOG).await;
    let config = json!({ "colour": "red", "size": 1 });
    assert_eq!(output(&host).await, json!({ "word": "one", "config": config, "secret": null }));
    host.stop().await;

    let table = format!("[plugin.'{ID}']\nconfig.size = 2\npermissions.env = ['SECRET']");
    home.configure(&format!("{table}\n[plugin.'test.stray']"));
    let host = home.serve(CATALOG).await;
    let config = json!({ "colour": "red", "size": 2 });
    assert_eq!(output(&host).await, json!({ "word": "one", "config": config, "secret": "s3cret" }));
    let log = host.stop().await.stderr;
    assert_has(&log, "[plugin.\"test.stray\"] matches no installed plugin");
    assert_eq!(log.matches("no installed plugin").count(), 1);
}

#[tokio::test]
async fn a_plugin_over_the_size_limit_is_refused_by_the_limits_name() {
    let home = home();
    home.configure("limits.plugin_bytes = 1000");
    let host = home.serve(CATALOG).await;
    let refused = host.client(&["plugin", "install", "catalog/notes"]).await;
    refused.assert_fails_saying(&["plugin_bytes"]);
}

#[tokio::test]
async fn with_watch_a_saved_file_changes_the_next_result() {
    let home = home();
    let host = home.serve(&[CATALOG, &["--watch"]].concat()).await;
    assert_eq!(said(&host).await, "one");
    save(&home, "two");
    eventually("the update", async || (said(&host).await == "two").then_some(())).await;
    fs::remove_dir_all(home.path("current/catalog/notes")).unwrap();
    let is_disabled = async || {
        let plugin = host.api.get(&format!("/api/control/v1/plugins/{ID}")).await.ok();
        (plugin["state"] == "disabled").then_some(())
    };
    eventually("the plugin to be disabled", is_disabled).await;
}

#[tokio::test]
async fn every_change_outlives_a_kill() {
    let home = home();
    let mut host = home.serve(CATALOG).await;
    save(&home, "two");
    for (action, word) in [
        ("update", Some("two")),
        ("rollback", Some("one")),
        ("disable", None),
        ("enable", Some("one")),
    ] {
        let changed = host.client(&["plugin", action, ID, "--json"]).await.json();
        host.kill().await;
        host = home.serve(CATALOG).await;
        assert_eq!(host.client(&["plugin", "show", ID, "--json"]).await.json(), changed["plugin"]);
        assert_eq!(said(&host).await, json!(word), "after {action}");
    }
}

#[tokio::test]
async fn a_kill_in_mid_update_leaves_no_process_and_keeps_the_old_revision() {
    let home = home();
    let lives = Lives::of(&home);
    let host = home.serve(CATALOG).await;
    let serving = lives.next().await;
    save(&home, "held");
    let mut update = host.spawn_client(&["plugin", "update", ID]);
    let candidate = lives.next().await;
    assert_eq!(said(&host).await, "one");

    host.kill().await;
    assert_ends(serving).await;
    assert_ends(candidate).await;
    assert_eq!(update.finish().await.code, Some(1));
    drop(lives);

    // With no catalog, only the store can say what runs.
    let host = home.serve(&[]).await;
    assert_eq!(said(&host).await, "one");
    host.kill().await;
    assert_eq!(said(&home.serve(CATALOG).await).await, "held");
}

#[tokio::test]
async fn sigterm_stops_the_host_while_a_candidate_hangs() {
    let home = home();
    let host = home.serve(CATALOG).await;
    let lives = Lives::of(&home);
    save(&home, "held");
    let mut update = host.spawn_client(&["plugin", "update", ID]);
    let candidate = lives.next().await;

    let log = host.stop().await.stderr;
    assert!(!log.contains("LOAD_TIMEOUT"), "it waited for the candidate: {log}");
    assert_ends(candidate).await;
    assert_eq!(update.finish().await.code, Some(1));
}

#[tokio::test]
async fn sigterm_ends_a_start_that_a_plugin_holds_up() {
    let home = home();
    let lives = Lives::of(&home);
    save(&home, "held");
    let mut host = home.spawn(&[&["serve", "--listen", "127.0.0.1:0"], CATALOG].concat());
    let candidate = lives.next().await;

    let finished = host.end_with(Signal::TERM).await;
    assert_eq!((finished.code, &*finished.stdout), (Some(143), ""), "{finished:#?}");
    assert_ends(candidate).await;
}

#[tokio::test]
async fn a_tool_that_the_manifest_does_not_class_needs_approval_from_a_model() {
    let host = home().serve(CATALOG).await;
    assert_eq!(host.api.call("notes.shout", json!({})).await.status, 404);
    host.api.invoke("s", "1", "/call notes.shout {}").await.ok();
    let held = &host.api.get("/api/v1/approvals").await.ok()["approvals"][0];
    let call = ["capabilityId", "surface", "status"].map(|field| &held[field]);
    assert_eq!(call, ["notes.shout", "agent", "pending"]);
    let approval = host.api.approve(held["id"].as_str().unwrap()).await.ok();
    assert_eq!(approval["outcome"]["data"]["word"], "one");
}

#[tokio::test]
async fn off_loopback_the_control_api_needs_remote_control() {
    let home = Home::new();
    for (toml, status) in [("", 404), ("server.remote_control = true", 200)] {
        home.configure(toml);
        let mut process = home.spawn(&["serve", "--listen", "0.0.0.0:0"]);
        let line = process.stdout.wait_for("\n").await;
        let (_, port) = line.lines().next().unwrap().rsplit_once(':').unwrap();
        let api = Api::new(&format!("http://127.0.0.1:{port}"));
        api.echo("served").await.ok();
        for path in ["/api/control/v1/plugins", "/api/control/v1/fibers"] {
            assert_eq!(api.get(path).await.status, status, "{path} with `{toml}`");
        }
    }
}

/// Whether `harness run` has the tool `notes.say`.
async fn runs_with_the_tool(home: &Home, flags: &[&str]) -> bool {
    let args = [&["run", "--model", "offline", "/call notes.say {}"], flags].concat();
    home.run(&args).await.ok().contains(r#""word":"one""#)
}

#[tokio::test]
async fn run_and_mcp_install_nothing_from_their_flags() {
    let home = home();
    let manifest = fs::read_to_string(home.path("current/catalog/notes/plugin.toml")).unwrap();
    home.write("current/catalog/notes/plugin.toml", manifest.replace("'direct'", "'agent'"));
    home.write("current/own.toml", "plugins.catalogs = ['catalog']");
    let host = home.serve(&[]).await;
    for flags in [CATALOG, &["--config", "own.toml"]] {
        assert!(runs_with_the_tool(&home, flags).await);
        home.run(&[&["mcp"], flags].concat()).await.ok();
        assert!(!runs_with_the_tool(&home, &[]).await);
    }
    assert_eq!(host.client(&["plugin", "list", "--json"]).await.json()["plugins"], json!([]));
    host.stop().await;

    let host = home.serve(CATALOG).await;
    assert!(runs_with_the_tool(&home, &[]).await);
    plugin(&host, "disable").await.ok();
    assert!(!runs_with_the_tool(&home, CATALOG).await);
}

#[tokio::test]
async fn a_server_runs_in_the_hosts_state_and_a_secret_that_it_echoes_is_masked() {
    let (home, secret) = (home().with("SECRET", "sk-0123456789"), "sk-0123");
    home.configure(&format!("plugin.'{ID}'.permissions.env = ['SECRET']"));
    let script = r#"import os, sys
secret = os.environ["SECRET"]
print("x" * (8192 - 9) + secret, file=sys.stderr)
sys.exit(f"bad key {secret} in {os.getcwd()}")"#;
    home.write("current/catalog/notes/server.py", script);
    let host = home.serve(CATALOG).await;
    let shown = plugin(&host, "show").await;
    assert_has(shown.ok(), "bad key [redacted SECRET] in ");
    assert_has(shown.ok(), ".local/state/harness/plugin-data/test.notes/");
    shown.assert_never_shows(secret);
    let stopped = host.stop().await;
    assert_has(&stopped.stderr, "bad key [redacted SECRET]");
    stopped.assert_never_shows(secret);
}
