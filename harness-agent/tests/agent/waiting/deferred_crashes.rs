//! A host that dies in each state of a deferred call.

use harness_agent::{
    Capability, SideEffect, Store,
    testing::{Gate, TestAgent},
};
use serde_json::json;

use super::fixtures::*;

/// The store of a host that made the call `export` in the invocation `go`, and died after `life`.
fn crashed(tool: Capability, last: &Gate, life: impl AsyncFnOnce(&TestAgent) + Send) -> Store {
    let store = Store::memory();
    crash_after(async || {
        let agent = host(&store, [calls(&["export"]), halfway(last)]).plugin(tool);
        let agent = agent.start().await.unwrap();
        let turn = begin(&agent, "go").await;
        life(&agent).await;
        (turn, agent)
    });
    store
}

async fn successor(store: &Store, tool: Capability) -> TestAgent {
    let agent = host(store, [done()]).plugin(tool).start().await.unwrap();
    agent.advance_clock(A_MINUTE).await.unwrap();
    agent
}

#[tokio::test(start_paused = true)]
async fn a_write_whose_handler_was_running_is_unknown() {
    let exporter = Exporter::held(SideEffect::Write);
    let store = crashed(exporter.tool(), &Gate::new(), async |_| exporter.gate.reached().await);
    exporter.gate.open();

    let agent = successor(&store, exporter.tool()).await;

    job(&agent).await.unwrap();
    assert_eq!((&*told_codes(&agent), exporter.ids().len()), ("OUTCOME_UNKNOWN", 1));
}

#[tokio::test(start_paused = true)]
async fn a_repeatable_one_starts_again_under_the_same_id_and_then_waits() {
    for side_effect in [SideEffect::Read, SideEffect::Write] {
        let exporter = Exporter::held(side_effect);
        let tool = || exporter.tool().idempotent();
        let store = crashed(tool(), &Gate::new(), async |_| exporter.gate.reached().await);
        exporter.gate.open();

        let agent = successor(&store, tool()).await;

        let id = wait(&agent).await;
        assert_eq!(sequel(&agent).await, "");
        assert_eq!(exporter.ids(), [&*id, &*id]);
        agent.complete(&id, rows(3)).await.unwrap();
        job(&agent).await.unwrap();
        assert_eq!(last_result(&agent), ok(json!({"rows": 3})));
    }
}

#[tokio::test(start_paused = true)]
async fn an_early_result_outlives_its_handler() {
    let exporter = Exporter::held(SideEffect::Write);
    let store = crashed(exporter.tool(), &Gate::new(), async |agent| {
        exporter.gate.reached().await;
        agent.complete(&exporter.ids()[0], rows(3)).await.unwrap();
    });

    let agent = successor(&store, exporter.tool()).await;

    job(&agent).await.unwrap();
    assert_eq!((last_result(&agent), exporter.ids().len()), (ok(json!({"rows": 3})), 1));
}

#[tokio::test(start_paused = true)]
async fn a_wait_needs_no_host() {
    let exporter = Exporter::open(SideEffect::Write);
    let store = crashed(exporter.tool(), &Gate::new(), async |agent| drop(wait(agent).await));

    let agent = successor(&store, exporter.tool()).await;
    agent.complete(&wait(&agent).await, rows(3)).await.unwrap();

    job(&agent).await.unwrap();
    assert_eq!((last_result(&agent), exporter.ids().len()), (ok(json!({"rows": 3})), 1));
}

#[tokio::test(start_paused = true)]
async fn a_result_that_was_taken_reaches_the_model_once() {
    for is_streaming in [false, true] {
        let (exporter, gate) = (Exporter::open(SideEffect::Write), Gate::new());
        let store = crashed(exporter.tool(), &gate, async |agent| {
            agent.complete(&wait(agent).await, rows(3)).await.unwrap();
            if is_streaming {
                gate.reached().await;
            }
        });

        let agent = successor(&store, exporter.tool()).await;

        assert_eq!(job(&agent).await.unwrap().steps, 2);
        assert_eq!(shape(&agent), "user call(export) tool");
        assert_eq!(last_result(&agent), ok(json!({"rows": 3})));
        assert_eq!(sequel(&agent).await.matches("resolved").count(), 1);
    }
}
