use std::time::Duration;

use futures::StreamExt;
use harness_agent::{
    AGENT, AgentPlugin, Capability, EventId, SideEffect, Store, TurnError, TurnRequest,
    hooks::PRE_EXECUTE,
    model::{ModelRoute, RouteId},
    testing::{Gate, ScriptedModel, TestAgent, TestAgentBuilder},
};
use harness_core::Kernel;

use crate::support::*;

/// Starts `request` on a host that dies when `gate` is reached.
fn crash_at(gate: &Gate, host: TestAgentBuilder, request: TurnRequest) {
    crash_after(async || {
        let agent = host.start().await.unwrap();
        let turn = agent.start(request.invocation("go")).await.unwrap();
        gate.reached().await;
        (agent, turn)
    });
}

/// A store whose host died in `probe`'s handler, with a call of `later` still to come.
fn crashed_in(probe: &Probe, tool: Capability, request: TurnRequest) -> Store {
    let store = Store::memory();
    crash_at(&probe.gate, host(&store, [calls(&["tool", "later"])]).plugin(tool), request);
    probe.gate.open();
    store
}

/// What a follower sees once another host has taken the turn over of its own accord.
async fn taken_over(store: &Store, tool: Capability) -> String {
    let later = Probe::open(SideEffect::Write, "later").tool();
    let agent = host(store, [done()]).plugin(tool).plugin(later).start().await.unwrap();
    outline(&follow_turn(session(&agent).await.events(EventId::default())).await)
}

fn go() -> TurnRequest {
    TestAgent::request("go")
}

#[tokio::test(start_paused = true)]
async fn a_started_write_is_unknown_and_does_not_run_again() {
    for side_effect in [SideEffect::Write, SideEffect::Destructive, SideEffect::External] {
        let probe = Probe::held(side_effect, "tool");
        let store = crashed_in(&probe, probe.tool(), go());

        // What counts is what it was when it started.
        let events = taken_over(&store, probe.tool().idempotent()).await;
        assert_eq!(
            events,
            ">go | call tool | OUTCOME_UNKNOWN | call later | NOT_STARTED | done | Completed"
        );
        assert_eq!(probe.starts(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn an_idempotent_write_runs_again_with_the_same_key() {
    let probe = Probe::held(SideEffect::Write, "tool");
    let store = crashed_in(&probe, probe.tool().idempotent(), go());

    let events = taken_over(&store, probe.tool().idempotent()).await;
    assert_eq!(events, ">go | call tool | ok | call later | ok | done | Completed");
    assert!(matches!(&*probe.keys(), [first, second] if first == second));
}

#[tokio::test(start_paused = true)]
async fn a_read_runs_again_with_the_same_key() {
    let (store, probe) = (Store::memory(), Probe::held(SideEffect::Read, "tool"));
    crash_at(&probe.gate, host(&store, [calls(&["tool"])]).plugin(probe.tool()), go());
    probe.gate.open();

    assert_eq!(taken_over(&store, probe.tool()).await, ">go | call tool | ok | done | Completed");
    assert!(matches!(&*probe.keys(), [first, second] if first == second));
}

#[tokio::test(start_paused = true)]
async fn an_idempotent_write_is_unknown_if_its_tool_has_changed_or_gone() {
    let successor = Probe::open(SideEffect::Write, "tool");
    for changed in [successor.tool(), constant("another", 1)] {
        let probe = Probe::held(SideEffect::Write, "tool");
        let store = crashed_in(&probe, probe.tool().idempotent(), go());
        assert!(taken_over(&store, changed).await.contains("call tool | OUTCOME_UNKNOWN"));
    }
    assert_eq!(successor.starts(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_repeat_that_is_cancelled_before_it_starts_is_still_in_doubt() {
    let probe = Probe::held(SideEffect::Write, "tool");
    let store = crashed_in(&probe, probe.tool().idempotent(), go());
    let agent = host(&store, []).plugin(probe.tool().idempotent()).start().await.unwrap();
    let canceller = harness_agent::Agent::clone(&agent);
    let hook = agent.kernel().on_waterfall(&PRE_EXECUTE, move |proposed, next| {
        let agent = canceller.clone();
        async move {
            agent.cancel(&TestAgent::actor(), "go").await?;
            Ok(next.run(proposed).await?)
        }
    });
    hook.unwrap();

    assert_eq!(begin(&agent, "go").await.finish().await, Err(CANCELLED));
    assert_eq!(codes(&agent).await, ["OUTCOME_UNKNOWN", "CANCELLED"]);
}

#[tokio::test(start_paused = true)]
async fn an_attached_turn_ends_cancelled_with_a_result_for_each_call() {
    let probe = Probe::held(SideEffect::Write, "tool");
    let store = crashed_in(&probe, probe.tool(), go().attached());

    let events = taken_over(&store, probe.tool()).await;
    assert_eq!(events, ">go | call tool | OUTCOME_UNKNOWN | call later | CANCELLED | Cancelled");
}

#[tokio::test(start_paused = true)]
async fn a_client_that_saw_chunks_which_were_lost_is_told_to_discard_them() {
    let (store, seen) = (Store::memory(), Notes::new());
    crash_after(async || {
        let agent = host(&store, [halfway(&Gate::new())]).start().await.unwrap();
        let mut turn = begin(&agent, "go").await;
        for _ in 0..2 {
            seen.add(turn.next_event().await.unwrap().unwrap());
        }
        agent
    });
    assert_eq!(outline(&seen.all()), ">go | half");

    let agent = host(&store, [done()]).start().await.unwrap();
    let rest = follow_turn(session(&agent).await.events(seen.all()[1].id)).await;
    assert_eq!(outline(&rest), "Discard | done | Completed");
}

#[tokio::test(start_paused = true)]
async fn a_takeover_that_ends_the_turn_keeps_the_text_that_was_stored() {
    let store = Store::memory();
    crash_after(async || {
        let agent = host(&store, [halfway(&Gate::new())]).start().await.unwrap();
        let turn = agent.start(go().attached()).await.unwrap();
        // Another host gets a chunk only from the store.
        let other = host(&store, []).start().await.unwrap();
        session(&other).await.events(EventId::default()).take(2).count().await;
        (agent, other, turn)
    });

    let agent = host(&store, [done()]).start().await.unwrap();
    let events = follow_turn(session(&agent).await.events(EventId::default())).await;
    assert_eq!(outline(&events), ">go | half | Cancelled");
    agent.say("go on").await.unwrap();
    assert_eq!(history(&agent), ["go", "half\n[This answer was cut off here.]", "go on"]);
}

#[tokio::test(start_paused = true)]
async fn a_turn_is_given_up_after_three_takeovers_and_its_session_goes_on() {
    let store = Store::memory();
    for _ in 0..1 + 3 {
        let gate = Gate::new();
        crash_at(&gate, host(&store, [halfway(&gate)]), go());
    }

    let agent = host(&store, [done()]).start().await.unwrap();
    let abandoned = TurnError::Abandoned { takeovers: 3 };
    assert_eq!(begin(&agent, "go").await.finish().await, Err(abandoned.into()));
    assert_eq!(agent.say("next").await.unwrap().message.content, "done");
}

#[tokio::test(start_paused = true)]
async fn a_live_host_keeps_a_turn_that_outlasts_many_leases() {
    let (store, gate) = (Store::memory(), Gate::new());
    let first = host(&store, [halfway(&gate)]).start().await.unwrap();
    let second = host(&store, [done()]).start().await.unwrap();
    begin(&first, "go").await;

    let mut joined = Box::pin(begin(&second, "go").await.finish());
    assert!(tokio::time::timeout(Duration::from_secs(100), &mut joined).await.is_err());
    gate.open();
    assert_eq!(joined.await.unwrap().message.content, "halfway");
}

#[test]
fn a_paused_host_that_wakes_after_a_takeover_starts_nothing() {
    let runtime = || {
        let mut builder = tokio::runtime::Builder::new_current_thread();
        builder.enable_time().start_paused(true).build().unwrap()
    };
    let (store, gate, save) =
        (Store::memory(), Gate::new(), Probe::open(SideEffect::Write, "save"));
    let paused = runtime();
    let (_sleeper, turn) = paused.block_on(async {
        let agent = host(&store, [calls(&["save"]).then_wait(&gate)]).plugin(save.tool());
        let agent = agent.start().await.unwrap();
        let turn = begin(&agent, "go").await;
        gate.reached().await;
        (agent, turn)
    });
    let reply = runtime().block_on(async {
        let agent = host(&store, [calls(&["save"]), done()]).plugin(save.tool());
        let agent = agent.start().await.unwrap();
        begin(&agent, "go").await.finish().await.unwrap()
    });

    gate.open();
    assert_eq!(paused.block_on(turn.finish()), Ok(reply));
    assert_eq!(save.starts(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_host_that_takes_nothing_over_leaves_anothers_turn_and_waits_behind_it() {
    let probe = Probe::held(SideEffect::Read, "tool");
    let store = crashed_in(&probe, probe.tool(), go());
    let (kernel, model) = (Kernel::new(), ScriptedModel::new([done()]));
    kernel.mount(store.clone()).unwrap();
    kernel.mount(probe.tool()).unwrap();
    kernel.mount(ModelRoute::new("test", "scripted", model.clone())).unwrap();
    kernel.mount(AgentPlugin::default()).unwrap();
    kernel.settled().await;
    let passing = kernel.lookup(&AGENT).unwrap().unwrap().clone();
    let own = tokio::spawn(async move { passing.ask(TestAgent::request("own").attached()).await });

    tokio::time::sleep(Duration::from_secs(60)).await;
    assert!(!own.is_finished() && model.requests().is_empty() && probe.starts() == 1);

    let _server = host(&store, [done()]).plugin(probe.tool()).start().await.unwrap();
    assert_eq!(own.await.unwrap().unwrap().message.content, "done");
    assert_eq!((model.requests().len(), probe.starts()), (1, 2));
}

#[tokio::test(start_paused = true)]
async fn a_host_that_lacks_the_route_leaves_the_turn_waiting_for_a_while() {
    let other = |script| ModelRoute::new("other", "model", ScriptedModel::new([script]));
    let request = || go().route(RouteId::new("other", "model"));
    for (minutes, is_kept) in [(4, true), (6, false)] {
        let (store, gate) = (Store::memory(), Gate::new());
        crash_at(&gate, host(&store, []).plugin(other(halfway(&gate))), request());
        let wrong = host(&store, []).start().await.unwrap();
        tokio::time::sleep(Duration::from_secs(minutes * 60)).await;
        wrong.shutdown().await;

        let right = host(&store, []).plugin(other(done())).start().await.unwrap();
        let outcome = right.ask(request().invocation("go")).await.map(drop).map_err(code_of);
        assert_eq!(outcome, if is_kept { Ok(()) } else { Err("NO_ROUTE") });
    }
}
