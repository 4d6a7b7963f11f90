//! Where a server runs, and what becomes of what it writes.

use std::fs;

use base64::{Engine, prelude::BASE64_STANDARD};
use harness_agent::Store;
use harness_plugins::{Change, Outcome, PluginState, Plugins, Workspace};
use serde_json::{Value, json};

use super::support::{DIRECT, Host, Site, assert_has, installed, python, until};

/// The official filesystem server, which has no files of its own.
fn filesystem(folder: &str, more: &str) -> String {
    let script = installed("node_modules/@modelcontextprotocol/server-filesystem/dist/index.js");
    let command = json!([installed("target/tools/node/bin/node"), script, folder]);
    format!(
        "[plugin]\nid = 'test.fs'\nversion = '1'\nruntime_api = '1'\n\
         [backend]\ncommand = {command}\n{more}\n{DIRECT}"
    )
}

fn in_workspace(site: &Site) -> Plugins {
    fs::create_dir_all(site.path("work/sub")).unwrap();
    let plugins = Plugins::new().catalog(site.path("catalog")).data_dir(site.path("data"));
    plugins.workspace(Workspace::open(site.path("work")).unwrap())
}

async fn update(site: &Site, host: &Host, version: &str) {
    let old = host.eval("os.getcwd()").await;
    site.write("version.txt", version);
    assert_eq!(host.change(Change::Update).await, Outcome::Succeeded);
    let old = std::path::Path::new(old.as_str().unwrap());
    until("the old server to end", || !old.join("server.py").exists()).await;
}

#[tokio::test]
async fn what_a_server_writes_beside_its_files_outlives_restarts_updates_and_rollbacks() {
    let site = Site::probe(DIRECT);
    let read = "[Path(it).read_text() for it in ('saved', 'replaced', 'db/rows')]";
    let host = site.host().await;
    host.eval("os.mkdir('db') or [Path(it).write_text('1') for it in ('saved', 'replaced', 'db/rows', 'gone')]").await;
    host.stop().await;

    let host = site.host().await;
    assert_eq!(host.eval(read).await, json!(["1", "1", "1"]));
    update(&site, &host, "2").await;
    host.eval("[Path(it).write_text('2') for it in ('saved', 'new', 'db/rows')]").await;
    host.eval("[os.replace('new', 'replaced'), os.remove('gone')]").await;
    site.write("server.py", "def broken(:");
    assert_eq!(host.change(Change::Update).await, Outcome::Failed);
    site.write("server.py", include_str!("server.py"));
    update(&site, &host, "3").await;
    let previous = host.info().previous_revision.unwrap();
    assert_eq!(host.change(Change::Rollback(previous)).await, Outcome::Succeeded);
    assert_eq!(host.inspect().await["version"], "2");
    assert_eq!(host.eval(read).await, json!(["2", "2", "2"]));
    assert_eq!(host.change(Change::Uninstall).await, Outcome::Succeeded);
    host.stop().await;

    let host = site.host().await;
    assert_eq!(host.eval(read).await, json!(["2", "2", "2"]));
    assert_eq!(host.eval("os.path.lexists('gone')").await, false);
    host.stop().await;
}

#[tokio::test]
async fn a_declared_file_that_the_server_changes_stays_so_until_an_update_changes_it() {
    let site = Site::probe(DIRECT);
    let manifest = fs::read_to_string(site.path("catalog/plugin/plugin.toml")).unwrap();
    site.write("plugin.toml", &manifest.replace("'version.txt'", "'version.txt', 'db/seed'"));
    fs::create_dir(site.path("catalog/plugin/db")).unwrap();
    site.write("db/seed", "empty");
    let (host, read) =
        (site.host().await, "[Path(it).read_text() for it in ('db/seed', 'db/log')]");
    host.eval("[Path(it).write_text('full') for it in ('db/seed', 'db/log')]").await;
    let written = host.eval("os.path.abspath('db/seed')").await;
    for version in ["2", "3"] {
        update(&site, &host, version).await;
        assert_eq!(host.eval(read).await, json!(["full", "full"]));
    }
    site.write("db/seed", "shipped");
    update(&site, &host, "4").await;
    assert_eq!(host.eval(read).await, json!(["shipped", "full"]));
    host.stop().await;
    assert_eq!(fs::read_to_string(written.as_str().unwrap()).unwrap(), "full");
}

#[tokio::test]
async fn with_no_data_dir_the_temporary_folder_is_kept_unless_it_is_empty() {
    for (code, is_kept) in [("0", false), ("Path('saved').write_text('1')", true)] {
        let site = Site::probe(DIRECT);
        let host = Host::with(Plugins::new().catalog(site.path("catalog")), None).await;
        host.eval(code).await;
        let folder = std::path::PathBuf::from(host.eval("os.getcwd()").await.as_str().unwrap());
        host.stop().await;
        let root = folder.ancestors().nth(2).unwrap();
        until("the folder to go", || root.exists() == is_kept).await;
        assert_eq!(folder.join("saved").exists(), is_kept);
        fs::remove_dir_all(root).ok();
    }
}

#[tokio::test]
async fn a_bare_dot_is_refused_with_advice_and_each_way_that_it_names_reaches_the_workspace() {
    let site = Site::empty();
    site.write("plugin.toml", &filesystem(".", ""));
    let host = Host::with(in_workspace(&site), None).await;
    let refusal = host.manager.watcher().refused.into_values().next().unwrap();
    assert_has(&refusal.message, r#"set `cwd = "${workspaceFolder}"`"#);

    for (folder, cwd, file) in [
        ("${workspaceFolder}", "", "work/a"),
        (".", "cwd = '${workspaceFolder}'", "work/b"),
        (".", "cwd = 'sub'", "work/sub/c"),
    ] {
        site.write("plugin.toml", &filesystem(folder, cwd));
        let host = Host::with(in_workspace(&site), None).await.active();
        let input = json!({ "path": file.rsplit('/').next(), "content": "hello" });
        host.run("fs.write_file", input).await.unwrap();
        host.stop().await;
        assert_eq!(fs::read_to_string(site.path(file)).unwrap(), "hello");

        let without = Host::start(&site.path("catalog"), None).await;
        assert_has(&without.info().diagnostic.unwrap().message, "--workspace");
    }
}

#[tokio::test]
async fn from_the_workspace_a_command_still_means_the_plugins_own_files() {
    let site = Site::running(json!([python(), "server.py"]), DIRECT);
    let manifest = fs::read_to_string(site.path("catalog/plugin/plugin.toml")).unwrap();
    site.write("plugin.toml", &manifest.replace("files =", "cwd = '${workspaceFolder}'\nfiles ="));
    let plugins = in_workspace(&site);
    fs::write(site.path("work/server.py"), "raise SystemExit('the wrong code')").unwrap();
    let host = Host::with(plugins, None).await.active();
    assert_eq!(host.eval("os.getcwd()").await, json!(site.path("work").canonicalize().unwrap()));
    host.stop().await;
}

#[tokio::test]
async fn a_stored_manifest_with_a_bare_dot_runs_in_a_lasting_folder() {
    let (site, store) = (Site::empty(), Store::memory());
    let files = json!({ "plugin.toml": BASE64_STANDARD.encode(filesystem(".", "")) });
    let installed = json!({ "current": { "files": files }, "previous": null, "enabled": true });
    let record: Value = json!({ "root": null, "seen": "", "installed": installed });
    store.values("harness/plugins").set("test.fs", 0, &record).await.unwrap();

    let host = crate::support::Host::start(in_workspace(&site), store).await;
    assert_eq!(host.state("fs"), Some(PluginState::Active));
    let written = host.invoke("fs.write_file", json!({ "path": "a", "content": "hello" })).await;
    written.unwrap().into_result().unwrap();
    host.kernel().shutdown().await.unwrap();
    assert_eq!(fs::read_to_string(site.path("data/test.fs/data/a")).unwrap(), "hello");
}
