use std::time::Duration;

use harness_host::agent::{
    Retry,
    testing::{Gate, Script},
};
use serde_json::json;

use super::{
    client::soon,
    fixture::{Host, PROMPT, each, held, outage},
};

const EVENTS: &str = "/api/v1/sessions/s/events";

#[tokio::test]
async fn every_kind_of_event_is_replayed_and_resumes_from_any_id() {
    let scripts = [
        Script::default().then_reasoning("Hm.").then_call("count", json!({})),
        Script::text("Lost").then_error(outage()),
        Script::text("a\n\ndata: b").then_text("c"),
    ];
    let retry = Retry::new(1).first_delay(Duration::ZERO);
    let host = Host::with(scripts, |builder| builder.retry(retry)).await;
    host.ada.say("s", "hi").await.ok();

    let mut stream = host.ada.get(EVENTS).open().await;
    let all = host.ada.get(EVENTS).open().await.turn().await;
    let kinds =
        "turn.started reasoning call.started call.finished text discard text text turn.finished";
    assert_eq!(each(&all, "type"), kinds.split(' ').collect::<Vec<_>>());
    assert_eq!(all[6]["delta"], "a\n\ndata: b");
    assert!(!json!(all).to_string().contains(PROMPT));
    for seen in 1..all.len() {
        stream.next().await;
        let resumed =
            host.ada.get(EVENTS).header("last-event-id", stream.last_id.as_ref().unwrap());
        assert_eq!(resumed.open().await.turn().await, all[seen..]);
    }
}

#[tokio::test]
async fn events_are_live_across_turns_until_shutdown() {
    let gate = Gate::new();
    let host = Host::playing([held(&gate), Script::error(outage())]).await;
    let running = host.ada.say("s", "hi").spawn();
    soon(gate.reached()).await;
    let mut events = host.ada.get(EVENTS).open().await;
    assert_eq!(events.next().await.unwrap()["input"], "hi");
    assert_eq!(events.next().await.unwrap()["delta"], "one");

    gate.open();
    assert_eq!(each(events.turn().await, "type"), ["text", "turn.finished"]);
    running.await.unwrap().ok();
    host.ada.say("s", "again").await.fails(502, "PROVIDER_ERROR");
    let end = events.turn().await.pop().unwrap();
    assert_eq!([&end["status"], &end["error"]["code"]], ["failed", "PROVIDER_ERROR"]);

    host.harness.shutdown().await.unwrap();
    assert_eq!(events.next().await, None);
}

#[tokio::test]
async fn an_id_that_the_session_never_sent_is_refused() {
    let host = Host::playing([Script::text("Hi.")]).await;
    host.ada.say("s", "hi").await.ok();
    for id in ["nonsense", "999.0"] {
        host.ada.get(EVENTS).header("last-event-id", id).await.fails(400, "INVALID_REQUEST");
    }
}

#[tokio::test(start_paused = true)]
async fn a_quiet_stream_is_kept_alive_with_comments() {
    let host = Host::playing([Script::text("Hi.")]).await;
    host.ada.say("s", "hi").await.ok();
    let mut events = host.ada.get(EVENTS).open().await;
    events.turn().await;
    assert_eq!(soon(events.next_block()).await.unwrap(), ": keep-alive\n\n");
}

#[tokio::test]
async fn only_so_many_streams_are_open_at_once() {
    let host = Host::playing([Script::text("Hi.")]).await;
    host.ada.say("s", "hi").await.ok();
    let mut limits = harness_host::HttpLimits::default();
    limits.event_streams = 2;
    let ada = host.api(|api| api.limits(limits));
    let notifications = || ada.get("/mcp").header("accept", "text/event-stream");

    let (first, _second) = (ada.get(EVENTS).open().await, notifications().open().await);
    let listen =
        ada.post("/mcp", json!({ "jsonrpc": "2.0", "id": 1, "method": "subscriptions/listen" }));
    for request in [ada.get(EVENTS), notifications(), listen] {
        request.await.fails(429, "BUSY").naming("event_streams");
    }
    drop(first);
    ada.get(EVENTS).open().await.turn().await;
}
