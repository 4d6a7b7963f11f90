//! Updates, rollbacks, and what is left afterwards.

use std::{cell::Cell, env, fs, path::Path, process::Stdio};

use futures::future::{join_all, pending};
use harness_plugins::{Change, Outcome, PluginState, Plugins};
use serde_json::Value;

use super::support::{DIRECT, Host, Site, assert_has, is_running, kill, until};

fn with_grandchild() -> Site {
    Site::probe(&format!("grandchild = true\n{DIRECT}"))
}

fn has_processes(run: &Value) -> bool {
    is_running(&run["pid"]) || is_running(&run["grandchild"])
}

fn folder(run: &Value) -> &Path {
    Path::new(run["folder"].as_str().unwrap())
}

#[tokio::test]
async fn a_rollback_runs_the_old_files() {
    let site = Site::probe(DIRECT);
    let host = site.host().await;
    site.write("version.txt", "2");
    assert_eq!(host.inspect().await["version"], "1");
    assert_eq!(host.change(Change::Update).await, Outcome::Succeeded);
    assert_eq!(host.inspect().await["version"], "2");

    fs::remove_dir_all(site.path("catalog/plugin")).unwrap();
    let previous = host.info().previous_revision.unwrap();
    assert_eq!(host.change(Change::Rollback(previous)).await, Outcome::Succeeded);
    assert_eq!(host.inspect().await["version"], "1");
    host.stop().await;
}

#[tokio::test]
async fn a_broken_update_leaves_the_old_server_serving() {
    let site = Site::probe(DIRECT);
    let host = site.host().await;
    site.write("server.py", "def broken(:");

    assert_eq!(host.change(Change::Update).await, Outcome::Failed);
    assert_has(&host.info().diagnostic.unwrap().message, "SyntaxError");
    assert_eq!(host.inspect().await["version"], "1");
    assert_eq!(site.events("started").len(), 1);
    host.active().stop().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn updates_under_load_fail_no_call_and_leave_nothing() {
    let site = with_grandchild();
    let host = site.host().await;
    let newest_seen = Cell::new(0);
    let callers = (0..4).map(|_| async {
        let mut version = 0;
        while version < 4 {
            let answered = host.inspect().await["version"].as_str().unwrap().parse().unwrap();
            assert!(answered >= version, "{answered} answered after {version}");
            version = answered;
            newest_seen.set(version.max(newest_seen.get()));
        }
    });
    let updates = async {
        for version in 2..=4 {
            until("a call", || newest_seen.get() == version - 1).await;
            site.write("version.txt", &version.to_string());
            assert_eq!(host.change(Change::Update).await, Outcome::Succeeded);
        }
    };
    tokio::join!(join_all(callers), updates);

    let runs = site.events("started");
    let is_left = |run: &Value| has_processes(run) || folder(run).exists();
    until("the old servers to go", || !runs[..3].iter().any(is_left)).await;
    assert!(has_processes(&runs[3]) && runs.len() == 4);
    host.stop().await;
    assert!(!folder(&runs[3]).exists());
}

#[tokio::test]
async fn a_disable_leaves_no_process_and_no_folder() {
    let site = with_grandchild();
    let host = site.host().await;
    let run = site.events("started").remove(0);
    assert!(is_running(&run["grandchild"]) && folder(&run).exists());

    assert_eq!(host.change(Change::Disable).await, Outcome::Succeeded);
    assert!(!is_running(&run["pid"]) && !folder(&run).exists() && host.ids().is_empty());
    until("the grandchild to die", || !has_processes(&run)).await;

    assert_eq!(host.change(Change::Enable).await, Outcome::Succeeded);
    assert_eq!(host.inspect().await["version"], "1");
    host.stop().await;
}

/// The host is this same test, run again as a process of its own.
#[tokio::test]
async fn a_killed_host_takes_its_servers_with_it() {
    const CATALOG: &str = "HARNESS_TEST_CATALOG";
    if let Some(catalog) = env::var_os(CATALOG) {
        let _host = Host::start(catalog.as_ref(), None).await;
        return pending().await;
    }
    let site = with_grandchild();
    let mut host = tokio::process::Command::new(env::current_exe().unwrap());
    host.arg("a_killed_host_takes_its_servers_with_it").env(CATALOG, site.path("catalog"));
    host.env("TMPDIR", site.path("")).stdout(Stdio::null()).kill_on_drop(true);
    let mut host = host.spawn().unwrap();
    let run = site.await_events("started", 1).await.remove(0);
    assert!(is_running(&run["pid"]) && is_running(&run["grandchild"]));

    host.kill().await.unwrap();
    until("the server and its child to die", || !has_processes(&run)).await;
}

/// Each host is this same test, run again as a process of its own, and has no data folder.
#[tokio::test]
async fn a_host_removes_the_temporary_folders_of_killed_hosts_but_for_what_servers_wrote() {
    const CATALOG: &str = "HARNESS_TEST_CATALOG";
    if let Some(catalog) = env::var_os(CATALOG) {
        let _host = Host::with(Plugins::new().catalog(catalog), None).await;
        return pending().await;
    }
    let site = Site::probe(DIRECT);
    let start = async |number: usize| {
        let mut host = tokio::process::Command::new(env::current_exe().unwrap());
        host.arg("a_host_removes_the_temporary_folders").env(CATALOG, site.path("catalog"));
        let host = host.env("TMPDIR", site.path("")).stdout(Stdio::null()).kill_on_drop(true);
        let host = host.spawn().unwrap();
        (host, folder(&site.await_events("started", number).await[number - 1]).to_owned())
    };
    let [(_alive, in_use), (mut first, unwritten), (mut second, written)] =
        [start(1).await, start(2).await, start(3).await];
    fs::write(written.join("saved"), "1").unwrap();
    first.kill().await.unwrap();
    second.kill().await.unwrap();

    let _next = start(4).await;
    assert!(!unwritten.ancestors().nth(2).unwrap().exists());
    assert!(written.join("saved").exists() && !written.join("server.py").exists());
    assert!(in_use.join("server.py").exists());
}

#[tokio::test]
async fn a_server_that_cannot_start_again_is_degraded_until_it_can() {
    let site = Site::probe(DIRECT);
    let host = site.host().await;
    let run = site.events("started").remove(0);
    fs::remove_file(site.path("journal")).unwrap();
    fs::create_dir(site.path("journal")).unwrap();
    kill(&run["pid"]);
    until("it is degraded", || host.info().state == PluginState::Degraded).await;
    assert_has(&host.info().diagnostic.unwrap().message, "IsADirectoryError");

    fs::remove_dir(site.path("journal")).unwrap();
    until("it is back", || host.info().state == PluginState::Active).await;
    host.active().stop().await;
}
