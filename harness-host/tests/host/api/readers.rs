//! Clients that read slowly, or not at all.

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use harness_host::{
    HttpLimits, ResponseBody,
    agent::testing::{Gate, Script},
    prelude::*,
};
use http_body_util::BodyExt;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::fixture::{Host, each, held};

const TRANSCRIPT: &str = "/api/v1/sessions/s";
const EVENTS: &str = "/api/v1/sessions/s/events";
const INPUT_BYTES: usize = 300_000;

fn stall_timeout() -> Duration {
    HttpLimits::default().stall_timeout
}

/// Gives Ada the session `s`, with so many large inputs.
async fn fill(host: &Host, turns: usize) {
    for turn in 0..turns {
        host.model.push([Script::text("Done.")]);
        let body = json!({ "input": "a".repeat(INPUT_BYTES), "sessionId": "s" });
        host.ada.invoke(&turn.to_string(), body).await.ok();
    }
}

async fn assert_dropped(mut body: ResponseBody) {
    let error = body.frame().await.unwrap().unwrap_err();
    assert!(error.to_string().contains("`stall_seconds`"), "{error}");
}

#[tokio::test(start_paused = true)]
async fn a_reader_that_stalls_is_dropped_from_every_kind_of_response() {
    let in_use = Arc::new(());
    let watched = Arc::downgrade(&in_use);
    let endless = HttpRoute::get("/endless", move |_| {
        let held = watched.upgrade();
        let events = stream::repeat_with(move || format!("{held:?}"));
        async { Ok(HttpResponse::events(events)) }
    });
    let host = Host::with([], |builder| builder.plugin(endless)).await;
    fill(&host, 3).await;
    host.model.push([Script::text("Done.")]);
    let (ada, large) = (&host.ada, json!({ "text": "a".repeat(INPUT_BYTES) }));

    let mut bodies = Vec::new();
    for request in [
        ada.get(EVENTS),
        ada.get(TRANSCRIPT),
        ada.get("/api/v1/sessions/s/events/recent"),
        host.user("admin").get("/api/v1/sessions/s/log?actor=ada"),
        ada.chat(json!({ "stream": true })),
        ada.call("echo", large),
        ada.get("/mcp").header("accept", "text/event-stream"),
        ada.get("/endless"),
    ] {
        bodies.push(request.unread().await);
    }
    // Some stop at once, and some after a first piece.
    for body in &mut bodies[..5] {
        body.frame().await.unwrap().unwrap();
    }
    assert_eq!(Arc::strong_count(&in_use), 2);

    sleep(stall_timeout() + Duration::from_secs(2)).await;
    assert_eq!(Arc::strong_count(&in_use), 1);
    for body in bodies {
        assert_dropped(body).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_reader_gets_all_in_small_pieces() {
    let host = Host::playing([]).await;
    fill(&host, 3).await;
    let (mut body, mut all) = (host.ada.get(TRANSCRIPT).unread().await, Vec::new());
    while let Some(frame) = body.frame().await {
        let piece = frame.unwrap().into_data().unwrap();
        assert!(piece.len() <= 8 << 10);
        all.extend(piece);
        sleep(stall_timeout() - Duration::from_secs(1)).await;
    }
    let read: Value = serde_json::from_slice(&all).unwrap();
    assert_eq!(each(&read["transcript"], "role"), ["user", "assistant"].repeat(3));
    assert_eq!(read, host.ada.get(TRANSCRIPT).await.ok());
}

#[tokio::test(start_paused = true)]
async fn a_reader_that_waits_for_its_response_has_not_stalled() {
    let late = HttpRoute::get("/late", |_| async {
        let silence = stream::once(sleep(10 * stall_timeout()));
        let frames = silence.map(|()| Ok::<_, BoxError>("at last"));
        Ok(http::Response::new(axum::body::Body::from_stream(frames)).into())
    });
    let host = Host::with([], |builder| builder.plugin(late)).await;
    let body = host.ada.get("/late").unread().await;
    assert_eq!(body.collect().await.unwrap().to_bytes(), "at last");
}

#[tokio::test(start_paused = true)]
async fn a_dropped_follower_frees_its_place_and_the_turn_goes_on() {
    let gate = Gate::new();
    let host = Host::playing([held(&gate)]).await;
    let mut limits = HttpLimits::default();
    (limits.event_streams, limits.stall_timeout) = (1, Duration::from_secs(4));
    let ada = host.api(|api| api.limits(limits));
    let running = ada.say("s", "hi").spawn();
    gate.reached().await;
    let stalled = ada.get(EVENTS).unread().await;
    ada.get(EVENTS).await.fails(429, "BUSY");

    sleep(Duration::from_secs(6)).await;
    let mut events = ada.get(EVENTS).open().await;
    gate.open();
    assert_eq!(events.turn().await.last().unwrap()["status"], "completed");
    assert_eq!(running.await.unwrap().ok()["message"]["content"], "one two");
    assert_dropped(stalled).await;
}
