use futures::{StreamExt, TryStreamExt};
use harness_agent::{
    Agent, Event, EventId, Retry, Store,
    testing::{Gate, Script, TestAgent},
};
use serde_json::json;

use crate::support::*;

/// A turn with every kind of event, which stops at `gate` in the middle of its last answer.
async fn eventful(store: &Store, gate: &Gate) -> TestAgent {
    let scripts = [
        Script::text("a").then_text("b").then_error(outage()),
        calls(&["one", "unknown"]).then_reasoning("hm").then_text("c"),
        Script::text("d").then_text("e").then_wait(gate).then_text("f"),
    ];
    host(store, scripts).plugin(Retry::default()).plugin(constant("one", 1)).start().await.unwrap()
}

const EVENTFUL: &str = ">go | a | b | Discard | (hm) | c | call one | ok | call unknown | \
    CAPABILITY_NOT_FOUND | d | e | f | Completed";

/// Follows as a client would, from an id that has been through its text form.
async fn reconnect(agent: &Agent, after: EventId) -> Vec<Event> {
    follow_turn(session(agent).await.events(after.to_string().parse().unwrap())).await
}

#[tokio::test(start_paused = true)]
async fn reconnecting_after_the_turn_from_any_id_gives_exactly_the_rest() {
    let (store, gate) = (Store::memory(), Gate::new());
    let (agent, other) = (eventful(&store, &gate).await, host(&store, []).start().await.unwrap());
    gate.open();
    let all = read_to_end(&mut begin(&agent, "go").await).await;
    assert_eq!(outline(&all), EVENTFUL);

    for agent in [&agent, &other] {
        // Once it has shut down, a stream ends where the log does.
        agent.shutdown().await;
        let ids = [EventId::default()].into_iter().chain(all.iter().map(|event| event.id));
        for (seen, id) in ids.enumerate() {
            let rest: Vec<_> = session(agent).await.events(id).try_collect().await.unwrap();
            assert_eq!(rest, all[seen..]);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn reconnecting_in_mid_answer_from_any_id_gives_exactly_the_rest() {
    let (store, gate) = (Store::memory(), Gate::new());
    let (agent, other) = (eventful(&store, &gate).await, host(&store, []).start().await.unwrap());
    let (mut turn, mut all, mut followers) = (begin(&agent, "go").await, Vec::new(), Vec::new());

    while let Some(event) = turn.next_event().await.unwrap() {
        for agent in [Agent::clone(&agent), Agent::clone(&other)] {
            let rest = async move { reconnect(&agent, event.id).await };
            if outline(std::slice::from_ref(&event)) != "Completed" {
                followers.push((all.len() + 1, tokio::spawn(rest)));
            }
        }
        if outline(std::slice::from_ref(&event)) == "e" {
            // Once the other host has this chunk, the answer is bound to span two batches.
            let elsewhere = session(&other).await.events(EventId::default());
            assert_eq!(elsewhere.skip(all.len()).boxed().next().await, Some(Ok(event.clone())));
            gate.open();
        }
        all.push(event);
    }
    assert_eq!(outline(&all), EVENTFUL);
    for (seen, follower) in followers {
        assert_eq!(follower.await.unwrap(), all[seen..]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_reader_that_stalls_holds_nothing_up_and_misses_nothing() {
    let long = (0..2000).fold(Script::default(), |script, n| script.then_text(n.to_string()));
    let agent = scripted([calls(&["one"; 200]), long]).plugin(constant("one", 1));
    let agent = agent.start().await.unwrap();
    let mut slow = begin(&agent, "go").await;
    let first = slow.next_event().await.unwrap().unwrap();

    let prompt = read_to_end(&mut begin(&agent, "go").await).await;
    assert_eq!(prompt.len(), 1 + 2 * 200 + 2000 + 1);
    assert_eq!([vec![first], read_to_end(&mut slow).await].concat(), prompt);
}

#[tokio::test(start_paused = true)]
async fn an_event_serialises_with_its_type_and_turn() {
    let agent = scripted([Script::error(outage())]).start().await.unwrap();
    let mut turn = begin(&agent, "go").await;

    let error = json!({"code": "PROVIDER_ERROR", "message": "the provider is down"});
    let expected = json!([
        {"type": "turn.started", "invocationId": "go", "input": "go", "turnId": turn.turn_id()},
        {"type": "turn.finished", "status": "failed", "error": error, "turnId": turn.turn_id(),
            "usage": {"input": 0, "output": 0}, "route": {"provider": "test", "model": "scripted"}},
    ]);
    assert_eq!(json!(read_to_end(&mut turn).await), expected);
}

#[tokio::test(start_paused = true)]
async fn an_id_that_is_malformed_or_beyond_the_log_is_refused() {
    let agent = scripted([done()]).start().await.unwrap();
    let last = read_to_end(&mut begin(&agent, "go").await).await.pop().unwrap();
    let session = session(&agent).await;

    assert_eq!(session.check_event_id(last.id), Ok(()));
    assert!(session.check_event_id("999.0".parse().unwrap()).is_err());
    assert!(["", "1", "1.x", "-1.0"].iter().all(|text| text.parse::<EventId>().is_err()));
}
