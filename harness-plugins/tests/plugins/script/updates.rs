use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
    time::Duration,
};

use harness_agent::{ErrorCode, testing::TestAgent};
use harness_plugins::{Change, Outcome, PluginState, Sandbox};
use serde_json::json;

use super::support::*;

in_both_isolations! {
    updates_under_load_fail_no_call_and_never_go_back,
    a_slow_call_finishes_on_the_old_code,
    a_bad_candidate_leaves_the_old_revision_serving,
}

fn answering(version: u64) -> String {
    format!("tool('version', async () => (await sleep(0), {version}))")
}

async fn updates_under_load_fail_no_call_and_never_go_back(sandbox: Sandbox) {
    const UPDATES: u64 = 200;
    let scripts = Scripts::new(sandbox);
    let host = Arc::new(scripts.put("a", "", &answering(0)).start().await);
    let newest = Arc::new(AtomicU64::new(0));
    let callers = [(); 16].map(|()| {
        let (host, newest) = (Arc::clone(&host), Arc::clone(&newest));
        tokio::spawn(async move {
            while let floor @ ..UPDATES = newest.load(SeqCst) {
                let version = host.version("a").await.unwrap();
                assert!(version >= floor, "{version} after {floor}");
                newest.fetch_max(version, SeqCst);
            }
        })
    });
    for version in 1..=UPDATES {
        scripts.update(&host, "a", "", &answering(version)).await;
        newest.fetch_max(version, SeqCst);
    }
    for caller in callers {
        caller.await.unwrap();
    }
}

async fn a_slow_call_finishes_on_the_old_code(sandbox: Sandbox) {
    let scripts = Scripts::new(sandbox);
    scripts.site.put("gate", 1, "");
    let body = "state.version = 1; ctx.effect(() => () => { state.version = 'unloaded' })";
    let host = scripts.put("a", "call = ['gate.*']", body).start().await;
    let update = async {
        scripts.site.controls.call.reached().await;
        scripts.update(&host, "a", "", &answering(2)).await;
        assert_eq!(host.version("a").await, Some(2));
        scripts.site.controls.call.open();
    };
    let slow = host.run("a", "await call.invoke('gate.slow'); return state.version");
    assert_eq!(tokio::join!(slow, update).0, 1);
}

async fn a_bad_candidate_leaves_the_old_revision_serving(sandbox: Sandbox) {
    let scripts = Scripts::new(sandbox.time_slice(SHORT).load_timeout(Duration::from_secs(10)));
    let host = scripts.put("a", "", &answering(1)).put("b", "", "").start().await;
    let at_top = |code| format!("\n{code}\n{}", module(""));
    // The engine places a loop at the call before it.
    for (source, code, line, says) in [
        (module("let = = 1"), "LOAD_FAILED", Some(2), "SyntaxError"),
        (module("throw new Error('out of order')"), "LOAD_FAILED", Some(2), "out of order"),
        (at_top("throw new Error('too soon')"), "LOAD_FAILED", Some(2), "too soon"),
        (module("await never()"), "LOAD_TIMEOUT", None, "never settle"),
        (at_top("await new Promise(() => {})"), "LOAD_TIMEOUT", None, "never settle"),
        (module("setInterval(() => {}, 50); await never()"), "LOAD_TIMEOUT", None, "within"),
        (module("Date.now(); for (;;) {}"), "SCRIPT_TIMEOUT", Some(2), "without a pause"),
        (at_top("Date.now(); for (;;) {}"), "SCRIPT_TIMEOUT", Some(2), "without a pause"),
        (module("new ArrayBuffer(1 << 30)"), "SCRIPT_MEMORY", Some(2), "memory"),
        (at_top("import 'node:fs'"), "LOAD_FAILED", Some(2), "ctx.readText"),
        (at_top("import 'lodash'"), "LOAD_FAILED", Some(2), "bundle"),
        (at_top("import './absent.js'"), "LOAD_FAILED", Some(2), "`files`"),
        (at_top("import '../b/main.mjs'"), "LOAD_FAILED", Some(2), "outside"),
        (module("tool('run', run)"), "LOAD_FAILED", Some(1), "registered already"),
        (module("tool('x', run, { risc: 1 })"), "LOAD_FAILED", Some(1), "risc"),
        (module("tool('x', run, { risk: undefined })"), "LOAD_FAILED", Some(1), "must state"),
        ("export default 1".to_owned(), "LOAD_FAILED", None, "`apply`"),
    ] {
        scripts.put_module("a", "", &source);
        assert_eq!(host.attempt("a", Change::Update).await, Outcome::Failed, "{source}");
        let info = host.info("a");
        let fault = info.diagnostic.unwrap();
        assert_has(&fault.message, says);
        let place = (fault.file.as_deref(), fault.line);
        assert_eq!((fault.code, place), (code, (Some("main.mjs"), line)), "{source}");
        assert_ne!(fault.revision.unwrap(), info.revision);
        assert_eq!((info.state, host.version("a").await), (PluginState::Active, Some(1)));
    }
    scripts.update(&host, "b", "", &answering(2)).await;
    scripts.update(&host, "a", "", &answering(3)).await;
    assert_eq!((host.version("b").await, host.version("a").await), (Some(2), Some(3)));
}

#[tokio::test]
async fn an_approval_runs_only_the_code_that_asked_for_it() {
    let scripts = Scripts::new(thread());
    let body = |it| format!("tool('send', () => {it}, {{ sideEffect: 'write', approval: {{}} }})");
    let host = scripts.put("a", "", &body(1)).start().await;
    for (version, expected) in [(1, Ok(json!(1))), (2, Err(ErrorCode::ApprovalResumeMismatch))] {
        assert_eq!(host.answer("a.send").await, Err(ErrorCode::ApprovalPending));
        scripts.update(&host, "a", "", &body(version)).await;
        let approval = host.approve_all(&TestAgent::approver()).await.unwrap().remove(0);
        assert_eq!(approval.outcome.unwrap().into_result().map_err(|it| it.code), expected);
    }
}
