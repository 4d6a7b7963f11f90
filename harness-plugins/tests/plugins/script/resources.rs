//! What scripts take from the system. Each test has a process to itself, so that every thread and
//! child in it is that test's own.

use std::{fs, process::Command};

use harness_plugins::{Change, Outcome, Sandbox};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use tokio::runtime::{Builder, Runtime};

use super::support::*;

const ALONE: &str = "HARNESS_TEST_ALONE";

fn runtime() -> Runtime {
    Builder::new_current_thread().max_blocking_threads(1).enable_all().build().unwrap()
}

/// Runs the calling test again, with no other beside it.
fn alone(test: impl FnOnce()) {
    if std::env::var_os(ALONE).is_some() {
        return test();
    }
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", std::thread::current().name().unwrap(), "--nocapture"]);
    let output = command.env(ALONE, "1").output().unwrap();
    let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_has(&said, "1 passed");
    println!("{said}");
}

fn of_each_thread(file: &str) -> Vec<String> {
    let threads = fs::read_dir("/proc/self/task").unwrap().flatten();
    threads.filter_map(|it| fs::read_to_string(it.path().join(file)).ok()).collect()
}

fn children() -> Vec<i32> {
    let is_child = |pid: &i32| status(&pid.to_string(), "PPid:") == Some(std::process::id().into());
    let entries = fs::read_dir("/proc").unwrap().flatten();
    entries.filter_map(|it| it.file_name().to_str()?.parse().ok()).filter(is_child).collect()
}

fn status(process: &str, field: &str) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    status.split_once(field)?.1.split_whitespace().next()?.parse().ok()
}

fn script_threads() -> usize {
    of_each_thread("comm").iter().filter(|name| name.trim() == "harness-script").count()
}

/// Threads, descriptors and processes.
fn handles() -> [usize; 3] {
    [of_each_thread("comm").len(), fs::read_dir("/proc/self/fd").unwrap().count(), children().len()]
}

async fn updates_leave_nothing_behind(sandbox: Sandbox) {
    let scripts = Scripts::new(sandbox);
    let host = scripts.put("a", "", "").start().await;
    let churn = async |updates| {
        for version in 0..updates {
            if version % 20 == 0 {
                host.run("a", "await ctx.storage.set('key', 1)").await;
                scripts.put("a", "", "throw 1");
                assert_eq!(host.attempt("a", Change::Update).await, Outcome::Failed);
            }
            let body = format!("ctx.provide('a', {{}}); ctx.on('tick', () => {version})");
            scripts.update(&host, "a", "", &body).await;
        }
        until(async || script_threads() + children().len() == 1).await;
        status("self", "RssAnon:").unwrap()
    };
    let (before, held) = (churn(50).await, handles());
    let after = churn(1000).await;
    until(async || handles().iter().zip(held).all(|(now, then)| *now <= then)).await;
    println!("{before} KiB and {held:?}, then {after} KiB and {:?}", handles());
    // The test's own audit records stay, and the allocator keeps some of what is freed.
    assert!(after < before + 2 * 1024, "{before} KiB grew to {after} KiB");
}

#[test]
fn a_thousand_updates_leave_nothing_behind_on_threads() {
    alone(|| runtime().block_on(updates_leave_nothing_behind(thread())));
}

#[test]
fn a_thousand_updates_leave_nothing_behind_in_processes() {
    alone(|| runtime().block_on(updates_leave_nothing_behind(process())));
}

#[test]
fn a_thread_ends_with_a_runtime_that_is_dropped_with_no_shutdown() {
    alone(|| {
        let scripts = Scripts::new(thread());
        runtime().block_on(async { scripts.put("a", "", "").start().await.run("a", "").await });
        runtime().block_on(until(async || script_threads() == 0));
    });
}

#[test]
fn a_worker_is_confined_and_is_replaced_when_it_is_killed() {
    let test = async {
        let scripts = Scripts::new(process());
        let host = scripts.put("a", "", "").start().await;
        let [worker] = children().try_into().unwrap();
        let read = |file| fs::read_to_string(format!("/proc/{worker}/{file}")).unwrap();
        assert_eq!(read("environ"), "");
        let limits = read("limits").split_whitespace().collect::<Vec<_>>().join(" ");
        for limit in ["open files 3 3", "processes 0 0", "Max file size 0 0", "core file size 0 0"]
        {
            assert_has(&limits, limit);
        }
        assert!(!limits.contains("data size unlimited"));

        let kill = async {
            host.until_true("a", "state.waits").await;
            kill_process(Pid::from_raw(worker).unwrap(), Signal::KILL).unwrap();
        };
        tokio::join!(host.fails("a", "state.waits = true; await never()"), kill);
        assert_eq!(host.run("a", "return state").await, json!({}));
        host.kernel().shutdown().await.unwrap();
        assert!(children().is_empty());
    };
    alone(|| runtime().block_on(test));
}
