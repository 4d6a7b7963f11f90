//! One actor takes all that it can, and the others are still served.

use std::{convert::Infallible, time::Duration};

use axum::body::Body;
use futures::{StreamExt, stream};
use harness_host::{
    HttpLimits,
    agent::{
        ResultFrom, Settings,
        testing::{Gate, Script},
    },
    prelude::*,
};
use serde_json::{Value, json};

use super::{
    client::{Answer, soon},
    fixture::{Host, deferred, each, exposed, held, pay},
};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;
const OTHERS: [&str; 2] = ["bob", "foreign-ada"];

async fn host(scripts: impl IntoIterator<Item = Script>, change: fn(&mut Settings)) -> Host {
    Host::with(scripts, |builder| builder.plugin(pay()).configure(change)).await
}

fn ada() -> Actor {
    Actor::user("ada").with_tenant("acme")
}

fn small_objects(count: usize) -> Value {
    json!({ "amount": 500, "rows": vec![json!({ "a": 1 }); count] })
}

fn in_flight(host: &Host) -> usize {
    host.harness.agent().in_flight().held()
}

async fn until(holds: impl Fn() -> bool) {
    soon(async {
        while !holds() {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    })
    .await;
}

#[track_caller]
fn assert_busy(answer: Answer, setting: &str) {
    assert_eq!(answer.fails(429, "BUSY").naming(setting).header("retry-after"), Some("1"));
}

#[tokio::test]
async fn one_actor_cannot_take_every_turn() {
    let gate = Gate::new();
    let host = host(vec![held(&gate); 20], |it| it.running_turns = 20).await;
    let mut started = 0;
    while host.harness.agent().start(TurnRequest::new(ada(), "hi")).await.is_ok() {
        started += 1;
    }
    assert_eq!(started, 18);
    assert_busy(host.ada.say("s", "hi").await, "`running_turns`");

    let others = OTHERS.map(|token| host.user(token).say("s", "hi").spawn());
    until(|| host.model.requests().len() == 20).await;
    gate.open();
    for answer in others {
        answer.await.unwrap().ok();
    }
}

#[tokio::test]
async fn one_actor_cannot_take_every_stream() {
    let mut limits = HttpLimits::default();
    limits.event_streams = 20;
    let ada = Host::playing([]).await.api(|api| api.limits(limits));
    let stream = |token| {
        let client = super::client::Client { token: Some(token), ..ada.clone() };
        client.get("/mcp").header("accept", "text/event-stream")
    };
    let mut open = Vec::new();
    for _ in 0..18 {
        open.push(stream("ada").open().await);
    }
    assert_busy(stream("ada").await, "`event_streams`");
    for token in OTHERS {
        open.push(stream(token).open().await);
    }
}

#[tokio::test]
async fn a_turn_holds_memory_for_its_input_after_its_client_has_left() {
    let gate = Gate::new();
    let host = host(vec![held(&gate); 10], |it| it.in_flight_bytes = 8 * MIB).await;
    let large = |bytes| json!({ "input": "x".repeat(bytes) });
    for count in 1..=8 {
        let request = host.ada.invoke(&count.to_string(), large(256 * KIB)).spawn();
        until(|| host.model.requests().len() == count).await;
        request.abort();
    }
    assert_busy(host.ada.invoke("9", large(256 * KIB)).await, "`in_flight_bytes`");

    let others = OTHERS.map(|token| host.user(token).invoke("1", large(64 * KIB)).spawn());
    until(|| host.model.requests().len() == 10).await;
    gate.open();
    for answer in others {
        answer.await.unwrap().ok();
    }
    until(|| in_flight(&host) == 0).await;
}

#[tokio::test]
async fn uploads_that_never_finish_use_up_only_their_actors_share_on_every_route() {
    let host = host([], |it| it.in_flight_bytes = 8 * MIB).await;
    let unfinished = || {
        let start = stream::iter([Ok::<_, Infallible>(vec![b' '; 256 * KIB])]);
        Body::from_stream(start.chain(stream::pending()))
    };
    let paths = [
        "/api/v1/capabilities/echo",
        "/api/v1/agent/invocations/1",
        "/v1/chat/completions",
        "/mcp",
    ];
    let upload = |path| host.ada.post_raw(path, unfinished());
    let uploads = Vec::from_iter(paths.repeat(2).into_iter().map(|path| upload(path).spawn()));
    until(|| in_flight(&host) == 6 * MIB).await;
    for path in paths {
        assert_busy(upload(path).await, "`in_flight_bytes`");
    }

    host.ada.call("echo", json!({ "text": "A small request is never refused." })).await.ok();
    for token in OTHERS {
        host.user(token).call("echo", json!({ "text": "x".repeat(256 * KIB) })).await.ok();
    }
    uploads.iter().for_each(|upload| upload.abort());
    until(|| in_flight(&host) == 0).await;
}

#[tokio::test]
async fn by_default_8_mb_of_small_objects_are_refused_on_every_route() {
    let host = Host::playing([]).await;
    let body = format!(r#"{{"input":[{}1]}}"#, r#"{"a":1},"#.repeat(1_000_000));
    for path in [
        "/api/v1/capabilities/echo",
        "/api/v1/capabilities/nothing",
        "/api/v1/approvals/1/decision",
        "/api/v1/executions/1/result",
        "/v1/chat/completions",
        "/mcp",
    ] {
        let answer = host.ada.post_raw(path, body.clone()).await;
        answer.fails(413, "BODY_TOO_LARGE").naming("`json_tree_bytes`");
    }
}

#[tokio::test]
async fn a_call_holds_memory_for_its_tree_and_not_only_its_text() {
    let gate = Gate::new();
    let waits = gate.clone();
    let wait = Capability::read("wait", "Wait.", move |_: Value, _| {
        let gate = waits.clone();
        async move {
            gate.pass().await;
            Ok(())
        }
    });
    let wait = exposed(wait).input_schema(json!({ "type": "object" }));
    let scripts = [Script::call("echo", small_objects(2000)), Script::text("Done.")];
    let host = Host::with(scripts, |builder| {
        builder.plugin(wait).configure(|it| it.in_flight_bytes = 8 * MIB)
    });
    let host = host.await;
    let first = host.ada.call("wait", small_objects(2000)).spawn();
    gate.reached().await;
    first.abort();

    assert_busy(host.ada.call("echo", small_objects(2000)).await, "`in_flight_bytes`");
    host.ada.say("s", "hi").await.ok();
    let error = &host.results()[0]["error"];
    assert!(error["message"].as_str().unwrap().contains("`in_flight_bytes`"), "{error}");
    assert_eq!(error["retryable"], true);

    gate.open();
    until(|| in_flight(&host) == 0).await;
    host.ada.call("echo", small_objects(2000)).await.ok();
}

#[tokio::test]
async fn with_no_room_a_heavy_output_is_dropped_only_if_it_can_be_had_again() {
    let rows = async |_: NoInput, _| Ok(small_objects(10_000));
    let tools =
        [Capability::read("read", "Read.", rows), Capability::write("write", "Write.", rows)];
    let host =
        Host::with([], |it| tools.into_iter().map(exposed).fold(it, |it, tool| it.plugin(tool)));
    let host = host.await;
    let budget = host.harness.agent().in_flight();
    let other_work = Vec::from_iter(std::iter::from_fn(|| budget.take(&ada(), MIB).ok()));

    let error = host.ada.call("read", json!({})).await.json["error"].take();
    assert!(error["message"].as_str().unwrap().contains("`in_flight_bytes`"), "{error}");
    assert_eq!(error["retryable"], true);
    host.ada.call("write", json!({})).await.ok();
    drop(other_work);
    host.ada.call("read", json!({})).await.ok();
}

#[tokio::test]
async fn a_models_arguments_are_weighed_too() {
    let scripts = [Script::call("echo", small_objects(2000)), Script::text("Done.")];
    let host = host(scripts, |it| it.json_tree_bytes = MIB).await;
    host.ada.say("s", "hi").await.ok();
    let error = &host.results()[0]["error"];
    assert_eq!(error["code"], "INPUT_INVALID");
    assert!(error["details"].to_string().contains("`json_tree_bytes`"), "{error}");
}

#[tokio::test]
async fn sampling_settings_cannot_be_a_large_tree() {
    let host = Host::playing([]).await;
    let answer = host.ada.chat(json!({ "response_format": small_objects(30_000) })).await;
    answer.fails(400, "INVALID_REQUEST").naming("sampling settings");
}

/// Each is over half of the budget, so anything that was counted twice would be refused.
#[tokio::test]
async fn an_input_as_large_as_a_share_can_be_passes_by_every_way() {
    let large = json!({ "text": "x".repeat(MIB) });
    let over_mcp = Capability::pure("over_mcp", "Take.", |_: Value, _| async { Ok(()) });
    let over_mcp =
        exposed(over_mcp).expose([Surface::Mcp]).input_schema(json!({ "type": "object" }));
    let report = deferred("report", ResultFrom::Caller, Duration::from_secs(60));
    let host = Host::with(vec![Script::text("Hi."); 2], |builder| {
        let builder = builder.plugin(pay()).plugin(over_mcp).plugin(report);
        builder.configure(|it| it.in_flight_bytes = 4 * MIB)
    });
    let host = host.await;
    let settled = || until(|| in_flight(&host) == 0);

    host.ada.call("echo", large.clone()).header("idempotency-key", "1").await.ok();
    host.ada.invoke("1", json!({ "input": large["text"] })).await.ok();
    settled().await;
    host.ada.chat(json!({ "messages": [{ "role": "user", "content": large["text"] }] })).await.ok();
    settled().await;

    let params = json!({ "name": "over_mcp", "arguments": large });
    let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
    let call = host.ada.post("/mcp", call).header("accept", "application/json, text/event-stream");
    assert_eq!(call.await.ok()["result"]["structuredContent"]["status"], "ok");

    let asked = host.ada.call("pay", json!({ "amount": 500, "text": large["text"] })).await.held();
    assert_eq!(
        host.user("approver").decide(&asked, "approve").await.ok()["outcome"]["status"],
        "ok"
    );

    let started = host.ada.call("report", json!({})).await.json["executionId"].take();
    host.ada.complete(started.as_str().unwrap(), json!({ "error": large["text"] })).await.ok();
    assert_eq!(in_flight(&host), 0);
}

#[tokio::test]
async fn a_turn_whose_history_has_no_room_waits_and_goes_first() {
    for cache_bytes in [0, 64 * MIB] {
        let host = Host::with(vec![Script::text("Hi."); 3], |builder| {
            builder.configure(move |it| {
                (it.in_flight_bytes, it.history_cache_bytes) = (8 * MIB, cache_bytes)
            })
        });
        let host = host.await;
        host.ada.invoke("1", json!({ "input": "x".repeat(MIB), "sessionId": "long" })).await.ok();
        until(|| in_flight(&host) == 0).await;

        let budget = host.harness.agent().in_flight();
        let other_work = [3 * MIB; 2].map(|bytes| budget.take(&ada(), bytes).unwrap());
        let next = host.ada.say("long", "more").spawn();
        until(|| budget.take(&ada(), 64 * KIB).is_err()).await;
        host.user("bob").say("s", "hi").await.ok();
        assert_eq!(host.model.requests().len(), 2);

        drop(other_work);
        next.await.unwrap().ok();
        assert_eq!(host.model.requests()[2].messages.len(), 3);
    }
}

#[tokio::test]
async fn steers_count_until_their_turn_ends() {
    let gate = Gate::new();
    let host = host([held(&gate), Script::text("Done.")], |it| it.in_flight_bytes = 8 * MIB).await;
    let agent = host.harness.agent();
    let turn = agent.start(TurnRequest::new(ada(), "hi").session("s")).await.unwrap();
    gate.reached().await;
    let steer = || agent.start(TurnRequest::new(ada(), "x".repeat(MIB)).session("s").steer());
    for _ in 0..2 {
        steer().await.unwrap();
    }
    assert_eq!(steer().await.unwrap_err().code(), "BUSY");
    gate.open();
    turn.finish().await.unwrap();
    until(|| in_flight(&host) == 0).await;
}

#[tokio::test]
async fn approvals_are_paged_by_weight() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::sqlite(folder.path().join("harness.db")).await.unwrap();
    let host = Host::with([], |builder| builder.store(store).plugin(pay())).await;
    let mut asked = Vec::new();
    for count in 7000..7005 {
        asked.insert(0, json!(host.ada.call("pay", small_objects(count)).await.held()));
    }

    let (mut pages, mut query) = (Vec::new(), Some(String::new()));
    while let Some(after) = query {
        let page = host.user("approver").get(&format!("/api/v1/approvals?{after}")).await.ok();
        assert!(page["approvals"][0]["input"]["rows"].as_array().unwrap().len() >= 7000);
        pages.push(each(&page["approvals"], "id"));
        query = page["nextCursor"].as_str().map(|cursor| format!("cursor={cursor}"));
    }
    assert_eq!(pages, Vec::from_iter(asked.chunks(2)));
    assert_eq!(in_flight(&host), 0);
}

#[tokio::test(start_paused = true)]
async fn readers_that_do_not_read_use_up_only_their_actors_share() {
    let host = host(vec![Script::text("Hi."); 3], |it| it.in_flight_bytes = 8 * MIB).await;
    let large = json!({ "input": "x".repeat(MIB / 2), "sessionId": "s" });
    for token in ["ada", "bob"] {
        host.user(token).invoke("1", large.clone()).await.ok();
    }
    until(|| in_flight(&host) == 0).await;

    let mut unread = Vec::new();
    for _ in 0..4 {
        unread.push(host.ada.get("/api/v1/sessions/s").unread().await);
    }
    assert_busy(host.ada.get("/api/v1/sessions/s").await, "`in_flight_bytes`");
    assert_busy(host.ada.post("/api/v1/sessions/s/fork", json!({})).await, "`in_flight_bytes`");
    host.user("bob").say("other", "hi").await.ok();
    drop(unread);
    host.ada.get("/api/v1/sessions/s").await.ok();
    assert_eq!(in_flight(&host), 0);
}

#[tokio::test(start_paused = true)]
async fn a_reader_needs_room_for_the_tree_of_what_is_stored() {
    let scripts = [Script::call("rows", json!({})), Script::text("Done.")];
    let rows = Capability::read("rows", "Read.", async |_: NoInput, _| Ok(small_objects(2000)));
    let host = Host::with(scripts, |builder| {
        builder.plugin(exposed(rows)).configure(|it| it.in_flight_bytes = 8 * MIB)
    });
    let host = host.await;
    host.ada.say("s", "hi").await.ok();
    until(|| in_flight(&host) == 0).await;

    let budget = host.harness.agent().in_flight();
    let other_work = [3 * MIB, 2 * MIB].map(|bytes| budget.take(&ada(), bytes).unwrap());
    assert_busy(host.ada.get("/api/v1/sessions/s").await, "`in_flight_bytes`");
    drop(other_work);
    host.ada.get("/api/v1/sessions/s").await.ok();
}

#[tokio::test]
async fn replies_that_are_not_read_stop_their_actors_next_calls() {
    let text = Capability::write("text", "Write.", async |_: NoInput, _| Ok("x".repeat(MIB / 2)));
    let host = Host::with([], |builder| {
        builder.plugin(exposed(text)).configure(|it| it.in_flight_bytes = 4 * MIB)
    });
    let host = host.await;
    let mut unread = Vec::new();
    for _ in 0..8 {
        unread.push(host.ada.call("text", json!({})).unread().await);
    }
    assert_busy(host.ada.call("text", json!({})).await, "`in_flight_bytes`");
    host.user("bob").call("echo", json!({ "text": "small" })).await.ok();
    drop(unread);
    assert_eq!(in_flight(&host), 0);
}

#[tokio::test]
async fn a_turn_that_waits_for_room_can_be_cancelled() {
    let host = host([Script::text("Hi.")], |it| it.in_flight_bytes = 8 * MIB).await;
    host.ada.invoke("1", json!({ "input": "x".repeat(MIB), "sessionId": "long" })).await.ok();
    until(|| in_flight(&host) == 0).await;

    let (agent, budget) = (host.harness.agent(), host.harness.agent().in_flight());
    let _other_work = [3 * MIB; 2].map(|bytes| budget.take(&ada(), bytes).unwrap());
    let turn = agent.start(TurnRequest::new(ada(), "more").session("long")).await.unwrap();
    until(|| budget.take(&ada(), 64 * KIB).is_err()).await;
    turn.cancel().await.unwrap();
    assert_eq!(soon(turn.finish()).await.unwrap_err().code(), "CANCELLED");
    until(|| budget.take(&ada(), 64 * KIB).is_ok()).await;
}
