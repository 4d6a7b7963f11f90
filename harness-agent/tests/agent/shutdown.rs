use std::{future::pending, time::Duration};

use harness_agent::{
    CallRequest, Error, EventId, SideEffect, Store,
    hooks::STEP_FAILED,
    testing::{Gate, Script, TestAgent},
};
use serde_json::json;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_running_turn_may_finish_while_new_work_is_refused_and_queued_work_is_kept() {
    let (store, gate) = (Store::memory(), Gate::new());
    let agent = host(&store, [halfway(&gate)]).start().await.unwrap();
    let (running, queued) = (begin(&agent, "running").await, begin(&agent, "queued").await);
    gate.reached().await;

    tokio::join!(biased; agent.shutdown(), async {
        assert_eq!(agent.say("late").await, Err(Error::ShuttingDown));
        let call = CallRequest::new(TestAgent::actor(), "any", json!({}));
        assert_eq!(agent.call(call).await, Err(Error::ShuttingDown));
        gate.open();
    });
    assert_eq!(running.finish().await.unwrap().message.content, "halfway");
    assert_eq!(queued.finish().await, Err(Error::ShuttingDown));

    let next = host(&store, [done()]).start().await.unwrap();
    begin(&next, "queued").await.finish().await.unwrap();
    assert_eq!(history(&next), ["running", "halfway", "queued"]);
}

#[tokio::test(start_paused = true)]
async fn a_suspended_turn_goes_on_at_once_however_often_it_was_suspended() {
    let store = Store::memory();
    for _ in 0..5 {
        let gate = Gate::new();
        let agent = host(&store, [halfway(&gate)]);
        let agent = agent.configure(|s| s.lease = Duration::from_secs(3600)).start().await.unwrap();
        let turn = begin(&agent, "go").await;
        let reached = tokio::time::timeout(Duration::from_secs(60), gate.reached()).await;
        reached.expect("the lease was left to lapse");
        agent.shutdown().await;
        assert_eq!(turn.finish().await, Err(Error::ShuttingDown));
    }

    let last = host(&store, [done()]).start().await.unwrap();
    let events = follow_turn(session(&last).await.events(EventId::default())).await;
    assert_eq!(
        outline(&events),
        format!(">go | {}done | Completed", "half | Discard | ".repeat(5))
    );
}

#[tokio::test(start_paused = true)]
async fn a_call_cut_off_by_shutdown_follows_the_crash_rules() {
    let cases = [(SideEffect::Write, "OUTCOME_UNKNOWN", 1), (SideEffect::Read, "ok", 2)];
    for (side_effect, code, starts) in cases {
        let (store, probe) = (Store::memory(), Probe::held(side_effect, "tool"));
        let first = host(&store, [calls(&["tool"])]).plugin(probe.tool()).start().await.unwrap();
        begin(&first, "go").await;
        probe.gate.reached().await;
        first.shutdown().await;

        probe.gate.open();
        let second = host(&store, [done()]).plugin(probe.tool()).start().await.unwrap();
        let events = outline(&read_to_end(&mut begin(&second, "go").await).await);
        assert_eq!(events, format!(">go | call tool | {code} | done | Completed"));
        assert_eq!(probe.starts(), starts);
    }
}

#[tokio::test(start_paused = true)]
async fn an_attached_turn_is_cancelled_and_not_suspended() {
    let gate = Gate::new();
    let agent = scripted([halfway(&gate)]).start().await.unwrap();
    let turn = agent.start(TestAgent::request("go").attached()).await.unwrap();
    gate.reached().await;

    agent.shutdown().await;
    assert_eq!(turn.finish().await, Err(CANCELLED));
}

#[tokio::test(start_paused = true)]
async fn a_turn_that_is_still_deciding_on_a_retry_is_suspended_and_not_failed() {
    let (store, gate) = (Store::memory(), Gate::new());
    let first = host(&store, [Script::error(outage())]).start().await.unwrap();
    let deciding = gate.clone();
    let hook = first.kernel().on_serial(&STEP_FAILED, move |_| {
        let deciding = deciding.clone();
        async move {
            deciding.pass().await;
            pending().await
        }
    });
    hook.unwrap();
    begin(&first, "go").await;
    gate.reached().await;
    first.shutdown().await;

    let second = host(&store, [done()]).start().await.unwrap();
    assert_eq!(begin(&second, "go").await.finish().await.unwrap().message.content, "done");
}

#[tokio::test(start_paused = true)]
async fn an_append_only_turn_that_has_spoken_is_not_begun_again() {
    let (store, gate) = (Store::memory(), Gate::new());
    let request = TestAgent::request("go").invocation("go").append_only();
    let first = host(&store, [halfway(&gate)]).start().await.unwrap();
    first.start(request.clone()).await.unwrap();
    gate.reached().await;
    first.shutdown().await;

    let second = host(&store, [done()]).start().await.unwrap();
    let events = read_to_end(&mut second.start(request).await.unwrap()).await;
    assert_eq!(outline(&events), ">go | half | Failed");
}

#[tokio::test(start_paused = true)]
async fn the_kernels_shutdown_alone_suspends_a_turn_too() {
    let (store, gate) = (Store::memory(), Gate::new());
    let first = host(&store, [halfway(&gate)]).start().await.unwrap();
    let turn = begin(&first, "go").await;
    gate.reached().await;
    first.kernel().shutdown().await.unwrap();
    assert_eq!(turn.finish().await, Err(Error::ShuttingDown));

    let second = host(&store, [done()]).start().await.unwrap();
    assert_eq!(begin(&second, "go").await.finish().await.unwrap().message.content, "done");
}
