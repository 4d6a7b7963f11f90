use harness_host::agent::{
    model::FinishReason,
    testing::{Gate, Script},
};
use serde_json::json;

use super::{
    client::soon,
    fixture::{Host, PROMPT, each, held},
};

#[tokio::test]
async fn the_list_comes_in_pages_newest_first() {
    let host = Host::playing(["1", "2", "3", "4"].map(Script::text)).await;
    for id in ["b", "d", "a", "c"] {
        host.ada.say(id, id).await.ok();
    }
    let first = host.ada.get("/api/v1/sessions?limit=2").await.ok();
    assert_eq!(each(&first["sessions"], "sessionId"), ["c", "a"]);
    let cursor = first["nextCursor"].as_str().unwrap();
    let last = host.ada.get(&format!("/api/v1/sessions?limit=2&cursor={cursor}")).await.ok();
    assert_eq!(each(&last["sessions"], "sessionId"), ["d", "b"]);
    assert_eq!(last.get("nextCursor"), None);
    host.ada.get("/api/v1/sessions?cursor=nonsense").await.fails(400, "INVALID_REQUEST");
}

#[tokio::test]
async fn the_transcript_and_the_events_come_in_pages_from_the_end() {
    let host = Host::playing(["1", "2", "3", "4"].map(Script::text)).await;
    for input in ["a", "b", "c"] {
        host.ada.say("s", input).await.ok();
    }
    let last = host.ada.get("/api/v1/sessions/s?limit=2").await.ok();
    assert_eq!(each(&last["transcript"], "content"), ["b", "2", "c", "3"]);
    let cursor = last["nextCursor"].as_str().unwrap();
    let first = host.ada.get(&format!("/api/v1/sessions/s?cursor={cursor}")).await.ok();
    assert_eq!(each(&first["transcript"], "content"), ["a", "1"]);
    assert_eq!(first.get("nextCursor"), None);

    let recent = host.ada.get("/api/v1/sessions/s/events/recent?limit=1").await.ok();
    let events = each(&recent["events"], "data");
    assert_eq!(each(json!(events), "type"), ["turn.started", "text", "turn.finished"]);
    host.ada.say("s", "d").await.ok();
    let id = recent["events"][2]["id"].as_str().unwrap();
    let rest = host.ada.get("/api/v1/sessions/s/events").header("last-event-id", id);
    assert_eq!(rest.open().await.turn().await[0]["input"], "d");

    for path in ["/api/v1/sessions/s", "/api/v1/sessions/s/events/recent"] {
        for query in ["limit=0", "cursor=nonsense", "cursor=999"] {
            host.ada.get(&format!("{path}?{query}")).await.fails(400, "INVALID_REQUEST");
        }
        host.user("bob").get(&format!("{path}?limit=1")).await.fails(404, "NOT_FOUND");
    }
}

#[tokio::test]
async fn the_transcript_has_what_was_said_and_no_prompt() {
    let host = Host::playing([Script::call("count", json!({})), Script::text("One.")]).await;
    let reply = host.ada.say("s", "hi").await.ok();
    let transcript = &host.ada.get("/api/v1/sessions/s").await.ok()["transcript"];

    assert_eq!(each(transcript, "role"), ["user", "assistant", "tool", "assistant"]);
    assert_eq!(each(transcript, "turnId"), vec![reply["turnId"].clone(); 4]);
    assert_eq!(transcript[2]["callId"], transcript[1]["calls"][0]["id"]);
    assert_eq!(transcript[2]["result"], json!({ "status": "ok", "data": 1 }));
    assert_eq!(transcript[0]["route"], json!({ "provider": "test", "model": "scripted" }));
    assert!(!transcript.to_string().contains(PROMPT));
}

#[tokio::test]
async fn the_reply_the_events_and_the_transcript_say_that_an_answer_is_cut() {
    let host = Host::playing([]).await;
    for (reason, word) in [(FinishReason::Length, "length"), (FinishReason::Unknown, "unknown")] {
        host.model.push([Script::text("You are owed 1").finish_reason(reason)]);
        let reply = host.ada.say(word, word).await.ok();
        let path = format!("/api/v1/sessions/{word}");
        let end = host.ada.get(&format!("{path}/events")).open().await.turn().await.pop().unwrap();
        let item = host.ada.get(&path).await.ok()["transcript"][1].take();
        assert_eq!(each([reply, end, item], "finishReason"), [word; 3]);
    }
}

#[tokio::test]
async fn the_raw_log_is_for_an_admin_alone() {
    let host = Host::playing([Script::text("Hi.")]).await;
    host.ada.say("s", "hi").await.ok();
    host.ada.get("/api/v1/sessions/s/log").await.fails(403, "FORBIDDEN").naming("`admin`");
    host.user("admin").get("/api/v1/sessions/s/log").await.fails(404, "NOT_FOUND");

    let log = host.user("admin").get("/api/v1/sessions/s/log?actor=ada").await.ok();
    let numbers = each(&log, "seq");
    assert_eq!(numbers, (1..=numbers.len()).collect::<Vec<_>>());
    assert!(log.to_string().contains(PROMPT));
}

#[tokio::test]
async fn actor_lets_an_admin_reach_the_sessions_of_its_own_tenant_only() {
    let host = Host::playing([Script::text("Hi.")]).await;
    host.ada.say("s", "hi").await.ok();
    let (admin, foreign) = (host.user("admin"), host.user("foreign-admin"));
    for (method, rest) in [("GET", ""), ("GET", "/events"), ("GET", "/log"), ("DELETE", "")] {
        let uri = format!("/api/v1/sessions/s{rest}?actor=ada");
        host.user("bob").request(method, &uri).await.fails(403, "FORBIDDEN");
        foreign.request(method, &uri).await.fails(404, "NOT_FOUND");
    }
    assert_eq!(foreign.get("/api/v1/sessions?actor=ada").await.ok()["sessions"], json!([]));

    let list = admin.get("/api/v1/sessions?actor=ada").await.ok();
    assert_eq!(each(&list["sessions"], "sessionId"), ["s"]);
    let session = admin.get("/api/v1/sessions/s?actor=ada").await.ok();
    assert_eq!(each(&session["transcript"], "content"), ["hi", "Hi."]);
    let mut events = admin.get("/api/v1/sessions/s/events?actor=ada").open().await;
    assert_eq!(events.next().await.unwrap()["input"], "hi");
    assert_eq!(admin.delete("/api/v1/sessions/s?actor=ada").await.status, 204);
    host.ada.get("/api/v1/sessions/s").await.fails(404, "NOT_FOUND");
}

#[tokio::test]
async fn a_fork_ends_at_the_chosen_turn_and_goes_its_own_way() {
    let host = Host::playing(["A", "B", "C"].map(Script::text)).await;
    let first = host.ada.say("s", "a").await.ok();
    host.ada.say("s", "b").await.ok();
    let fork = "/api/v1/sessions/s/fork";
    let early = host.ada.post(fork, json!({ "turnId": first["turnId"] })).await.ok();
    let whole = host.ada.request("POST", fork).await.ok();
    host.ada.post(fork, json!({ "turnId": "unknown" })).await.fails(404, "NOT_FOUND");

    let [early, whole] = [&early, &whole].map(|fork| fork["sessionId"].as_str().unwrap());
    host.ada.say(early, "c").await.ok();
    let (original, diverged) = (["a", "A", "b", "B"], ["a", "A", "c", "C"]);
    for (id, said) in [("s", original), (whole, original), (early, diverged)] {
        let session = host.ada.get(&format!("/api/v1/sessions/{id}")).await.ok();
        assert_eq!(each(&session["transcript"], "content"), said);
    }
}

#[tokio::test]
async fn deleting_ends_the_turn_and_the_event_stream() {
    let gate = Gate::new();
    let host = Host::playing([held(&gate)]).await;
    let running = host.ada.say("s", "hi").spawn();
    soon(gate.reached()).await;
    let mut events = host.ada.get("/api/v1/sessions/s/events").open().await;

    assert_eq!(host.ada.delete("/api/v1/sessions/s").await.status, 204);
    running.await.unwrap().fails(404, "NOT_FOUND");
    assert!(events.rest().await.iter().all(|event| event["status"] != "completed"));
    host.ada.delete("/api/v1/sessions/s").await.fails(404, "NOT_FOUND");
}

#[tokio::test]
async fn a_title_is_the_start_of_the_first_input_on_one_line_and_a_fork_keeps_it() {
    let host = Host::playing(["1", "2", "3"].map(Script::text)).await;
    let long = "é".repeat(100);
    for (id, session, input) in
        [("1", "a", " Plan\n\tmy  trip "), ("2", "a", "No"), ("3", "b", &long)]
    {
        host.ada.invoke(id, json!({ "input": input, "sessionId": session })).await.ok();
    }
    host.ada.post("/api/v1/sessions/a/fork", json!({})).await.ok();
    let mut titles = each(&host.ada.get("/api/v1/sessions").await.ok()["sessions"], "title");
    titles.sort_by_key(ToString::to_string);
    assert_eq!(titles, ["Plan my trip", "Plan my trip", &"é".repeat(80)]);
}
