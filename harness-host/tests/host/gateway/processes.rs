//! Nothing outlives its call or its server, and a kill leaves a workspace that starts.

use std::{fs, time::Duration};

use serde_json::json;

use super::server::{Server, module, running};
use crate::binary::support::{Home, Signal, eventually, patiently};

/// The grandchild holds the pipes, and says so.
const FAMILY: &str = "await ctx.exec('sh', ['-c', 'sleep 600 & echo $$ $! > next; mv next pids; wait'], { timeoutMs: 6e5 })";

/// `None` once it has ended.
fn parent(id: &str) -> Option<String> {
    let stat = fs::read_to_string(format!("/proc/{id}/stat")).ok()?;
    let mut fields = stat.rsplit_once(") ")?.1.split(' ');
    fields.next().filter(|state| *state != "Z")?;
    fields.next().map(str::to_owned)
}

fn descendants(root: &str) -> Vec<String> {
    let all =
        fs::read_dir("/proc").unwrap().flatten().filter_map(|it| it.file_name().into_string().ok());
    let children = all.filter(|id| parent(id).is_some_and(|it| it == root));
    children.flat_map(|id| [descendants(&id), vec![id]].concat()).collect()
}

fn family(home: &Home) -> Option<Vec<String>> {
    let ids = fs::read_to_string(home.path("current/pids")).ok()?;
    Some(ids.split_whitespace().map(str::to_owned).collect())
}

async fn assert_end(ids: &[String]) {
    let are_gone = async || ids.iter().all(|id| parent(id).is_none()).then_some(());
    eventually("the processes to end", are_gone).await;
}

#[tokio::test]
async fn a_call_that_times_out_leaves_not_even_a_grandchild() {
    let home = Home::new();
    let mut server = Server::start(&home, &["--allow-run", "sh"]).await;
    server.define("a", &module("")).await;
    let (mut input, mut limit) = (running("a", FAMILY), 100);
    let ids = eventually("a call that lasts until the grandchild starts", async || {
        limit *= 2;
        input["timeout_ms"] = limit.into();
        assert_eq!(server.invoke(input.clone()).await["error"]["code"], "invoke_timeout");
        family(&home)
    });
    assert_end(&ids.await).await;
}

#[tokio::test]
async fn no_child_outlives_the_end_of_input_or_a_kill() {
    for signal in [None, Some(Signal::KILL)] {
        let home = Home::new();
        let mut server = Server::start(&home, &["--allow-run", "sh"]).await;
        server.define("a", &module("")).await;
        server.begin("invoke", running("a", FAMILY)).await;
        let family = eventually("the grandchild", async || family(&home)).await;
        let all = descendants(&server.process.pid().as_raw_pid().to_string());
        assert!(all.len() > 2 && family.iter().all(|id| all.contains(id)), "{all:?}");
        let finished = match signal {
            Some(signal) => server.process.end_with(signal).await,
            None => server.process.finish().await,
        };
        assert_eq!(finished.code, signal.is_none().then_some(0), "{finished:?}");
        assert_end(&all).await;
    }
}

#[tokio::test]
async fn a_kill_among_defines_leaves_the_old_or_the_new() {
    let home = Home::new();
    let source = |number: u64| module(&format!("state.version = {number}"));
    let mut server = Server::start(&home, &[]).await;
    server.define("a", &source(0)).await;
    let mut old = 0;
    for round in 1..=12 {
        let fresh = format!("p{round}");
        server.begin("define", json!({ "name": "a", "source": source(round) })).await;
        server.begin("define", json!({ "name": fresh, "source": source(round) })).await;
        // Odd rounds die between a module and its entry, or just after; even ones at some time before.
        let file = home.path(&format!("current/.harness/scratch/plugins/{fresh}.mjs"));
        match round % 2 {
            0 => tokio::time::sleep(Duration::from_millis(round * round)).await,
            _ => {
                let is_written = async {
                    while !file.exists() {
                        tokio::task::yield_now().await
                    }
                };
                patiently("the module", is_written).await;
            }
        }
        server.process.end_with(Signal::KILL).await;

        server = Server::start(&home, &[]).await;
        let now = server.invoke(running("a", "return state.version")).await;
        assert!(now["value"] == old || now["value"] == round, "{now}");
        old = now["value"].as_u64().unwrap();
        let added = server.invoke(running(&fresh, "return state.version")).await;
        assert!(
            added["value"] == round || added["error"]["code"] == "package_not_found",
            "{added}"
        );
        server.define(&fresh, &source(round)).await;
        server.call("remove", json!({ "scope": "scratch", "name": fresh })).await;
    }
}

#[tokio::test]
async fn two_processes_that_define_at_once_lose_nothing() {
    let home = Home::new();
    let define_some = async |prefix: &str| {
        let mut server = Server::start(&home, &[]).await;
        for number in 0..10 {
            let input = json!({ "name": format!("{prefix}{number}"), "source": module(""), "activate": false });
            assert_eq!(server.call("define", input).await["enabled"], false);
        }
    };
    tokio::join!(define_some("a"), define_some("b"));
    let list = fs::read_to_string(home.path("current/.harness/scratch/cordis.yaml")).unwrap();
    assert_eq!(list.matches("- id:").count(), 20, "{list}");
}
