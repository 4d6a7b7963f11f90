//! A message that joins the running turn.

use harness_agent::{
    Agent, SideEffect, Store, Turn, TurnRequest,
    testing::{Gate, Script, TestAgent},
};

use super::fixtures::*;

fn steering(input: &str) -> TurnRequest {
    TestAgent::request(input).invocation(input).steer()
}

async fn steer(agent: &Agent, input: &str) -> Turn {
    agent.start(steering(input)).await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn it_joins_before_the_next_step_from_any_host_and_gets_the_turns_reply() {
    for is_elsewhere in [false, true] {
        let store = Store::memory();
        let [slow, later] =
            [Probe::held(SideEffect::Write, "slow"), Probe::open(SideEffect::Write, "later")];
        let agent = host(&store, [calls(&["slow", "later"]), done()]);
        let agent = agent.plugin(slow.tool()).plugin(later.tool()).start().await.unwrap();
        let other = host(&store, []).start().await.unwrap();
        let mut turn = begin(&agent, "go").await;
        slow.gate.reached().await;

        let joining = steer(if is_elsewhere { &other } else { &agent }, "wait").await;
        slow.gate.open();

        let expected = ">go | call slow | ok | call later | NOT_STARTED | +wait | done | Completed";
        assert_eq!(outline(&read_to_end(&mut turn).await), expected);
        let (reply, mut joined) = (turn.finish().await.unwrap(), joining.finish().await.unwrap());
        assert_eq!(agent.ask(steering("wait")).await.as_ref(), Ok(&joined));
        assert_eq!(std::mem::replace(&mut joined.invocation_id, "go".to_owned()), "wait");
        assert_eq!((joined, later.starts()), (reply, 0));
        assert_eq!(shape(&agent), "user call(slow,later) tool tool assistant user");
        check_requests(&agent).await;
    }
}

#[tokio::test(start_paused = true)]
async fn no_call_starts_of_an_answer_that_it_arrived_during() {
    let (till, save) = (Till::open(), Probe::open(SideEffect::Write, "save"));
    let exporter = Exporter::open(SideEffect::Write);
    for answer in [calls(&["save"]), calls(&["export"]), refund_call(5)] {
        let (store, gate) = (Store::memory(), Gate::new());
        let agent = host(&store, [answer.then_wait(&gate), done()]).plugin(save.tool());
        let agent = agent.plugin(till.guarded()).plugin(exporter.tool()).start().await.unwrap();
        let other = host(&store, []).start().await.unwrap();
        let _turn = begin(&agent, "go").await;
        gate.reached().await;

        let joining = steer(&other, "stop").await;
        gate.open();

        assert_eq!(joining.finish().await.unwrap().steps, 2);
        assert_eq!((&*told_codes(&agent), &*agent.model().last_message()), ("NOT_STARTED", "stop"));
        assert_eq!(agent.pending(&TestAgent::approver()).await.unwrap(), []);
    }
    assert_eq!((save.starts(), exporter.ids().len()), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn a_deferred_call_that_it_stops_at_the_last_moment_is_announced_once() {
    let (store, gate, exporter) = (Store::memory(), Gate::new(), Exporter::open(SideEffect::Write));
    let agent = host(&store, [calls(&["export"]).then_wait(&gate), done()]);
    let agent = agent.plugin(exporter.tool()).start().await.unwrap();
    let other = host(&store, []).start().await.unwrap();
    let mut turn = begin(&agent, "go").await;
    gate.reached().await;

    let _joining = steer(&other, "stop").await;
    gate.open();

    let expected = ">go | call export | NOT_STARTED | +stop | done | Completed";
    assert_eq!(outline(&read_to_end(&mut turn).await), expected);
}

#[tokio::test(start_paused = true)]
async fn several_join_in_order_and_the_turns_options_hold() {
    let slow = Probe::held(SideEffect::Read, "slow");
    let agent = scripted([calls(&["slow"]), done()]).plugin(slow.tool()).start().await.unwrap();
    let _turn = agent.start(TestAgent::request("go").instructions("Be brief.")).await.unwrap();
    slow.gate.reached().await;

    let first = steering("first").instructions("Be long.").sampling("seed", 1).tools([""; 0]);
    let (mut first, second) = (agent.start(first).await.unwrap(), steer(&agent, "second").await);
    slow.gate.open();

    assert_eq!(outline(&read_to_end(&mut first).await), "+first | +second | done | Completed");
    second.finish().await.unwrap();
    let [before, mut after] = agent.model().requests().try_into().unwrap();
    let said = Vec::from_iter(after.messages.split_off(1).iter().map(|it| it.content().to_owned()));
    assert_eq!((after, [&*said[3], &*said[5]]), (before, ["first", "second"]));
    check_requests(&agent).await;
}

#[tokio::test(start_paused = true)]
async fn with_no_turn_running_it_is_an_ordinary_turn() {
    let agent = scripted([refund_call(5), done()]).plugin(Till::open().guarded());
    let agent = agent.start().await.unwrap();
    assert_eq!(agent.ask(steering("go")).await.unwrap().waiting_for.len(), 1);
    agent.ask(steering("next")).await.unwrap();
    assert_eq!(sequel(&agent).await, ">next | done | Completed");
}

#[tokio::test(start_paused = true)]
async fn too_late_for_the_last_step_it_is_an_ordinary_turn() {
    let gate = Gate::new();
    let agent = scripted([halfway(&gate), Script::text("second")]).start().await.unwrap();
    let turn = begin(&agent, "go").await;
    gate.reached().await;

    let mut late = steer(&agent, "late").await;
    gate.open();

    assert_eq!(turn.finish().await.unwrap().message.content, "halfway");
    assert_eq!(outline(&read_to_end(&mut late).await), ">late | second | Completed");
    assert_eq!(history(&agent), ["go", "halfway", "late"]);
}

#[tokio::test(start_paused = true)]
async fn it_is_not_lost_with_a_turn_that_is_cancelled_first() {
    let slow = Probe::held(SideEffect::Read, "slow");
    let agent = scripted([calls(&["slow"]), done()]).plugin(slow.tool()).start().await.unwrap();
    let turn = begin(&agent, "go").await;
    slow.gate.reached().await;
    let late = steer(&agent, "late").await;

    turn.cancel().await.unwrap();

    assert_eq!(late.finish().await.unwrap().message.content, "done");
    assert_eq!((turn.finish().await, &*agent.model().last_message()), (Err(CANCELLED), "late"));
}

#[tokio::test(start_paused = true)]
async fn it_outlives_its_host_and_joins_once() {
    for has_joined in [false, true] {
        let (store, slow, gate) =
            (Store::memory(), Probe::held(SideEffect::Read, "slow"), Gate::new());
        crash_after(async || {
            let agent = host(&store, [calls(&["slow"]), halfway(&gate)]).plugin(slow.tool());
            let agent = agent.start().await.unwrap();
            let turn = begin(&agent, "go").await;
            slow.gate.reached().await;
            let joining = steer(&agent, "wait").await;
            if has_joined {
                slow.gate.open();
                gate.reached().await;
            }
            (turn, joining, agent)
        });
        slow.gate.open();

        let agent = host(&store, [done()]).plugin(slow.tool()).start().await.unwrap();

        let joined = agent.ask(steering("wait")).await.unwrap();
        assert_eq!(joined.turn_id, job(&agent).await.unwrap().turn_id);
        assert_eq!(shape(&agent), "user call(slow) tool assistant user");
        assert_eq!(agent.model().last_message(), "wait");
    }
}
