use std::sync::Arc;

use harness_agent::{
    Error, EventId, SideEffect, Store,
    testing::{Gate, TestAgent},
};

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_sessions_turns_run_in_order_while_other_sessions_go_on() {
    let gate = Gate::new();
    let agent = scripted([halfway(&gate), done(), done(), done()]).start().await.unwrap();
    begin(&agent, "1").await;
    gate.reached().await;
    begin(&agent, "2").await;
    let mut last = begin(&agent, "3").await;

    agent.ask(TestAgent::request("aside").session("other")).await.unwrap();
    let (events, ()) = tokio::join!(read_to_end(&mut last), async { gate.open() });
    assert_eq!(outline(&events), ">3 | done | Completed");
    assert_eq!(history(&agent), ["1", "halfway", "2", "done", "3"]);
}

#[tokio::test(start_paused = true)]
async fn the_limits_refuse_new_turns_but_not_known_ones() {
    let gate = Gate::new();
    let agent = scripted([halfway(&gate), halfway(&gate), done()])
        .configure(|settings| (settings.queued_turns, settings.running_turns) = (1, 2));
    let agent = agent.start().await.unwrap();
    begin(&agent, "running").await;
    begin(&agent, "waiting").await;
    assert_eq!(agent.say("late").await, Err(Error::QueueFull { limit: 1 }));

    agent.start(TestAgent::request("go").session("second")).await.unwrap();
    let third = agent.ask(TestAgent::request("go").session("third")).await;
    assert_eq!(third, Err(Error::Busy { limit: 2 }));

    let known = begin(&agent, "waiting").await;
    gate.open();
    known.finish().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_queued_turn_never_reaches_the_log() {
    let gate = Gate::new();
    let agent = scripted([halfway(&gate), done()]).start().await.unwrap();
    begin(&agent, "running").await;
    let mut unwanted = begin(&agent, "unwanted").await;

    agent.cancel(&TestAgent::actor(), "unwanted").await.unwrap();
    assert_eq!(outline(&read_to_end(&mut unwanted).await), "Cancelled");
    assert_eq!(unwanted.finish().await, Err(CANCELLED));
    gate.open();
    agent.say("next").await.unwrap();
    assert_eq!(history(&agent), ["running", "halfway", "next"]);
}

#[tokio::test(start_paused = true)]
async fn a_cancel_through_another_host_stops_a_streaming_turn() {
    let (store, gate) = (Store::memory(), Gate::new());
    let agent = host(&store, [halfway(&gate), done()]).start().await.unwrap();
    let other = host(&store, []).start().await.unwrap();
    let mut turn = begin(&agent, "go").await;
    gate.reached().await;

    other.cancel(&TestAgent::actor(), "go").await.unwrap();
    assert_eq!(outline(&read_to_end(&mut turn).await), ">go | half | Cancelled");
    agent.say("next").await.unwrap();
    assert_eq!(history(&agent), ["go", "half\n[This answer was cut off here.]", "next"]);
}

#[tokio::test(start_paused = true)]
async fn a_cancel_drops_the_request_to_the_provider() {
    let (gate, request) = (Gate::new(), Arc::new(()));
    let (waiting, weak) = (gate.clone(), Arc::downgrade(&request));
    let route = adapter(move || {
        let held = (waiting.clone(), weak.upgrade());
        Box::pin(futures::stream::once(async move {
            held.0.pass().await;
            drop(held);
            Err(outage())
        }))
    });
    let input = TestAgent::request("go").route(route.id().clone());
    let agent = scripted([]).plugin(route).start().await.unwrap();
    let turn = agent.start(input).await.unwrap();
    gate.reached().await;
    assert_eq!(Arc::strong_count(&request), 2);

    turn.cancel().await.unwrap();
    assert_eq!(turn.finish().await, Err(CANCELLED));
    assert_eq!(Arc::strong_count(&request), 1);
}

#[tokio::test(start_paused = true)]
async fn a_cancel_signals_the_running_handler_and_gives_every_call_one_result() {
    let save = Probe::held(SideEffect::Write, "save");
    let agent = scripted([calls(&["save", "save"]), done()]).plugin(save.tool());
    let agent = agent.start().await.unwrap();
    let mut turn = begin(&agent, "go").await;
    save.gate.reached().await;

    turn.cancel().await.unwrap();
    let events = outline(&read_to_end(&mut turn).await);
    assert_eq!(events, ">go | call save | CANCELLED | call save | CANCELLED | Cancelled");
    assert!(matches!(&*save.calls.all(), [call] if call.is_cancelled()));
    let results = results(&agent).await;
    assert_eq!([0, 1].map(|n| results[n]["error"]["retryable"].clone()), [false, true]);
    agent.say("next").await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_write_does_not_start_once_another_host_has_stored_a_cancel() {
    let (store, gate, save) =
        (Store::memory(), Gate::new(), Probe::open(SideEffect::Write, "save"));
    let agent = host(&store, [calls(&["save"]).then_wait(&gate)]).plugin(save.tool());
    let (agent, other) = (agent.start().await.unwrap(), host(&store, []).start().await.unwrap());
    let turn = begin(&agent, "go").await;
    gate.reached().await;

    other.cancel(&TestAgent::actor(), "go").await.unwrap();
    gate.open();
    assert_eq!((turn.finish().await, save.starts()), (Err(CANCELLED), 0));
}

#[tokio::test(start_paused = true)]
async fn dropping_a_turn_cancels_it_only_if_it_is_attached() {
    let gate = Gate::new();
    let agent = scripted([halfway(&gate), done()]).start().await.unwrap();
    let attached = agent.start(TestAgent::request("attached").attached()).await.unwrap();
    gate.reached().await;
    drop((attached, begin(&agent, "detached").await));

    let mut events = Box::pin(session(&agent).await.events(EventId::default()));
    assert_eq!(outline(&follow_turn(&mut events).await), ">attached | half | Cancelled");
    assert_eq!(outline(&follow_turn(&mut events).await), ">detached | done | Completed");
}

#[tokio::test(start_paused = true)]
async fn an_attached_turn_runs_on_the_host_of_its_caller() {
    let (store, gate) = (Store::memory(), Gate::new());
    let first = host(&store, [halfway(&gate)]).start().await.unwrap();
    let second = host(&store, [done()]).start().await.unwrap();
    begin(&first, "1").await;
    let attached = second.start(TestAgent::request("2").attached()).await.unwrap();

    gate.open();
    attached.finish().await.unwrap();
    assert_eq!(history(&second), ["1", "halfway", "2"]);
}

#[cfg(feature = "sqlite")]
#[tokio::test(flavor = "multi_thread")]
async fn two_hosts_racing_on_one_file_run_each_turn_once() {
    let folder = tempfile::tempdir().unwrap();
    let save = Probe::open(SideEffect::Write, "save");
    let mut hosts = Vec::new();
    for _ in 0..2 {
        let store = Store::sqlite(folder.path().join("store.db")).await.unwrap();
        let scripts = (0..12).flat_map(|_| [calls(&["save"]), done()]);
        hosts.push(host(&store, scripts).plugin(save.tool()).start().await.unwrap());
    }

    let asks =
        (0..12).flat_map(|n| hosts.iter().map(move |host| (n, host))).map(async |(n, host)| {
            let mut turn = begin(host, &n.to_string()).await;
            let events = outline(&read_to_end(&mut turn).await);
            assert_eq!(events, format!(">{n} | call save | ok | done | Completed"));
            turn.finish().await
        });
    futures::future::try_join_all(asks).await.unwrap();
    assert_eq!(save.starts(), 12);
}

#[tokio::test(start_paused = true)]
async fn a_turn_that_is_taken_over_goes_before_its_actors_new_ones() {
    let (store, never) = (harness_agent::Store::memory(), Gate::new());
    let first = scripted([halfway(&never)]).store(store.clone()).start().await.unwrap();
    begin(&first, "interrupted").await;
    never.reached().await;

    let gates = Vec::from_iter((0..8).map(|_| Gate::new()));
    let second = scripted(gates.iter().map(halfway).chain([done()])).store(store);
    let second = second.configure(|settings| settings.running_turns = 10).start().await.unwrap();
    let new = || second.start(harness_agent::TurnRequest::new(TestAgent::actor(), "go"));
    for gate in &gates {
        new().await.unwrap();
        gate.reached().await;
    }
    first.shutdown().await;
    tokio::time::sleep(std::time::Duration::from_secs(60)).await;
    assert_eq!(second.model().requests().len(), 8, "it took more than its actor's share");

    gates[0].open();
    assert_eq!(new().await.unwrap_err(), Error::Busy { limit: 10 });
    let taken_over = second.turn(&TestAgent::actor(), "interrupted").await.unwrap();
    assert_eq!(taken_over.finish().await.unwrap().message.content, "done");
}
