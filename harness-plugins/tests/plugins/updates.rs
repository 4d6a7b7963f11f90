use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use futures::future::join_all;
use harness_plugins::{Change, Error, Outcome, PluginState};
use serde_json::json;

use crate::support::{Site, manifest, until};

#[tokio::test(start_paused = true)]
async fn a_bad_candidate_leaves_the_old_revision_serving() {
    let site = Site::new();
    site.put("a", 1, "");
    site.put("b", 1, "");
    let host = site.start().await;
    let before = host.info("a");
    for (text, code) in [
        (manifest("a", 2, "not toml"), "MANIFEST_INVALID"),
        (manifest("a", 2, "load = 'fails'"), "LOAD_FAILED"),
        (manifest("a", 2, "load = 'panics'"), "LOAD_FAILED"),
        (manifest("a", 2, "load = 'hangs'"), "LOAD_TIMEOUT"),
        (manifest("other", 2, ""), "ID_CHANGED"),
    ] {
        site.write("a/plugin.toml", text);
        let (outcome, ()) =
            tokio::join!(host.attempt("a", Change::Update), host.change("b", Change::Update));
        assert_eq!((outcome, host.version("a").await), (Outcome::Failed, Some(1)));

        let mut after = host.info("a");
        let fault = after.diagnostic.take().unwrap();
        assert_eq!((fault.code, &after), (code, &before));
        assert_eq!(fault.revision.is_none(), code == "MANIFEST_INVALID");
        assert_ne!(fault.revision, Some(after.revision));
    }
    site.put("a", 3, "");
    host.change("a", Change::Update).await;
    assert_eq!((host.fault("a"), host.version("a").await), (None, Some(3)));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn updates_under_load_fail_no_call_and_never_go_back() {
    const UPDATES: u64 = 200;
    let site = Site::new();
    site.put("a", 0, "");
    let (host, newest) = (Arc::new(site.start().await), Arc::new(AtomicU64::new(0)));
    let callers = (0..16).map(|_| {
        let (host, newest) = (Arc::clone(&host), Arc::clone(&newest));
        tokio::spawn(async move {
            loop {
                let floor = newest.load(Ordering::SeqCst);
                let version = host.version("a").await.unwrap();
                assert!(version >= floor, "{version} after {floor}");
                newest.fetch_max(version, Ordering::SeqCst);
                if version == UPDATES {
                    break;
                }
                tokio::task::yield_now().await;
            }
        })
    });
    let callers: Vec<_> = callers.collect();
    for version in 1..=UPDATES {
        site.put("a", version, "");
        host.change("a", Change::Update).await;
        newest.fetch_max(version, Ordering::SeqCst);
    }
    for caller in callers {
        caller.await.unwrap();
    }
}

#[tokio::test]
async fn a_slow_call_finishes_on_the_old_code() {
    let site = Site::new();
    site.put("a", 1, "");
    let host = site.start().await;
    let update = async {
        site.controls.call.reached().await;
        site.put("a", 2, "");
        host.change("a", Change::Update).await;
        assert_eq!(host.version("a").await, Some(2));
        site.controls.call.open();
    };
    assert_eq!(tokio::join!(host.answer("a.slow"), update).0, Ok(json!(1)));
}

#[tokio::test]
async fn changes_leave_nothing_behind_in_the_kernel() {
    let site = Site::new();
    site.put("a", 0, "guards = true");
    let host = site.start().await;
    let before = host.kernel().inspect();
    for version in (0..30).rev() {
        site.put("a", version, "load = 'fails'");
        assert_eq!(host.attempt("a", Change::Update).await, Outcome::Failed);
        site.put("a", version, "guards = true");
        for change in [Change::Update, Change::Disable, Change::Enable] {
            host.change("a", change).await;
        }
    }
    until(async || host.kernel().inspect() == before).await;
}

#[tokio::test]
async fn of_racing_changes_one_wins_and_the_rest_are_told_how_it_is() {
    let site = Site::new();
    site.put("a", 1, "");
    let host = site.start().await;
    let before = host.info("a");
    site.put("a", 2, "");
    let outcomes = join_all((0..8).map(|_| host.try_change(&before, Change::Update))).await;
    let after = host.info("a");
    let is_told = |it: &&_| matches!(it, Err(Error::Conflict(now)) if **now == after);
    assert_eq!(outcomes.iter().filter(is_told).count(), 7);
    assert_eq!(outcomes.iter().flatten().collect::<Vec<_>>(), [&Outcome::Succeeded]);
    assert_eq!(after.mutation_version, before.mutation_version + 1);
    assert_eq!(after.state, PluginState::Active);
}

#[tokio::test]
async fn updates_that_hang_hold_up_no_change_to_another_plugin() {
    let site = Site::new();
    for name in ["a", "b", "c"] {
        site.put(name, 1, "");
    }
    let (host, other) = (site.start_durable().await, site.start_durable().await);
    site.put("a", 2, "load = 'held'");
    let others = async {
        site.controls.load.reached().await;
        host.change("b", Change::Disable).await;
        site.put("c", 2, "");
        other.change("c", Change::Update).await;
        host.until_serving("c", 2).await;
        assert_eq!((host.version("a").await, host.fault("a")), (Some(1), None));
        site.controls.load.open();
    };
    tokio::join!(host.change("a", Change::Update), others);
}

#[tokio::test]
async fn a_prefix_is_taken_from_the_moment_that_an_update_asks_for_it() {
    let site = Site::new();
    site.put("a", 1, "");
    site.put("b", 1, "");
    let host = site.start().await;
    site.put("a", 2, "load = 'held'\n[tools]\nprefix = 'shared'");
    site.put("b", 2, "[tools]\nprefix = 'shared'");
    let rival = async {
        site.controls.load.reached().await;
        assert_eq!(host.attempt("b", Change::Update).await, Outcome::Failed);
        site.controls.load.open();
    };
    tokio::join!(host.change("a", Change::Update), rival);
    assert_eq!(host.fault("b"), Some("PREFIX_TAKEN"));
}
