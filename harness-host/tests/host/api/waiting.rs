//! A job that waits for approval, and what else can be asked of an invocation.

use std::{sync::Arc, time::Duration};

use harness_host::{
    agent::{
        Retry,
        model::Message,
        testing::{Gate, Script},
    },
    prelude::*,
};
use serde_json::{Value, json};

use super::{
    client::{Pending, soon},
    fixture::{Host, each, exposed, gated, outage, pay},
};

/// The model's plan, of which only the first call needs approval.
fn plan() -> Script {
    let payment = Script::call("pay", json!({ "amount": 900 }));
    payment.then_call("count", json!({})).then_call("echo", json!({ "text": "sent" })).usage(10, 1)
}

/// A host whose session `s` waits in the invocation `go`, and the id of the approval.
async fn waiting() -> (Host, String) {
    let editable = ApprovalType::new(Demand::DEFAULT_TYPE).allow_edits(true);
    let scripts = [plan(), Script::text("Done.").usage(20, 2)];
    let host = Host::with(scripts, |builder| builder.plugin(pay()).plugin(editable)).await;
    let id = host.ada.say("s", "go").await.waits_for("approval");
    (host, id)
}

fn job(host: &Host, id: &str) -> Pending {
    host.ada.get(&format!("/api/v1/agent/invocations/{id}?wait=job"))
}

async fn counted(host: &Host) -> u64 {
    host.ada.call("count", json!({})).await.ok()["data"].as_u64().unwrap() - 1
}

/// The status of each result in the model's last request, or its code if it is an error.
fn told(host: &Host) -> Vec<String> {
    let word = |result: Value| {
        result["error"]["code"].as_str().or(result["status"].as_str()).unwrap().to_owned()
    };
    host.results().into_iter().map(word).collect()
}

#[tokio::test]
async fn nothing_behind_a_waiting_call_runs_until_it_is_approved() {
    let (host, id) = waiting().await;
    let reply = host.ada.say("s", "go").await.ok();
    assert_eq!(reply["message"]["content"], "The call of pay is waiting for approval.");
    let whole = host.ada.invoke("go?wait=job", json!({ "input": "go", "sessionId": "s" })).spawn();
    assert_eq!((counted(&host).await, host.model.requests().len()), (0, 1));

    host.user("approver").decide(&id, "approve").await.ok();
    let end = whole.await.unwrap().ok();
    assert_eq!([&end["finishReason"], &end["message"]["content"]], ["stop", "Done."]);
    assert_eq!((&end["steps"], &end["usage"]), (&json!(2), &json!({ "input": 30, "output": 3 })));
    assert_eq!(each(host.results(), "data"), [json!("ada"), json!(2), json!({ "text": "sent" })]);

    assert_eq!(job(&host, "go").await.ok(), end);
    assert_eq!(host.ada.say("s", "go").await.ok(), reply);
    assert_eq!(host.ada.get("/api/v1/agent/invocations/go").await.ok(), reply);
}

#[tokio::test]
async fn the_events_tell_of_the_wait_the_decision_and_the_outcome_in_order() {
    let (host, id) = waiting().await;
    let mut events = host.ada.get("/api/v1/sessions/s/events").open().await;
    let first = events.turn().await;
    let kinds =
        ["turn.started", "call.started", "approval.requested", "call.finished", "turn.finished"];
    assert_eq!(each(&first, "type"), kinds);
    let wait = json!({ "kind": "approval", "id": id, "callId": first[1]["callId"] });
    assert_eq!(first[4]["waitingFor"], json!([wait]));
    assert_eq!(first[4]["usage"], json!({ "input": 10, "output": 1 }));
    assert_eq!(first[4]["route"], json!({ "provider": "test", "model": "scripted" }));

    host.user("approver").decide(&id, "approve").await.ok();
    let second = events.turn().await;
    let kinds = ["approval.decided", "turn.started", "approval.resolved", "call.started"];
    assert_eq!(each(&second[..4], "type"), kinds);
    assert_eq!([&second[0]["status"], &second[0]["approver"]["id"]], ["approved", "grace"]);
    assert_eq!(second[2]["callId"], wait["callId"]);
}

#[tokio::test]
async fn after_a_rejection_the_later_calls_do_not_start() {
    let (host, id) = waiting().await;
    host.user("approver").decide(&id, "reject").await.ok();
    job(&host, "go").await.ok();
    assert_eq!(told(&host), ["APPROVAL_REJECTED", "NOT_STARTED", "NOT_STARTED"]);
    assert_eq!(counted(&host).await, 0);
}

#[tokio::test]
async fn a_correction_is_checked_anew_kept_beside_the_input_and_told_to_the_model() {
    let (host, id) = waiting().await;
    let (approver, path) = (host.user("approver"), format!("/api/v1/approvals/{id}"));
    assert_eq!(approver.get(&path).await.ok()["mayEdit"], true);
    assert_eq!(host.ada.get(&path).await.ok()["mayEdit"], false);

    let invalid = approver.correct(&id, json!("all")).await.fails(400, "INPUT_INVALID");
    assert_eq!(each(&invalid.json["error"]["details"], "path").len(), 1);
    approver.correct(&id, json!({ "amount": 5000 })).await.fails(403, "POLICY_DENIED");
    assert_eq!(approver.get(&path).await.ok()["status"], "pending");

    let corrected = json!({ "amount": 300 });
    let decided = approver.correct(&id, corrected.clone()).await.ok();
    assert_eq!([&decided["input"]["amount"], &decided["correctedInput"]["amount"]], [900, 300]);
    job(&host, "go").await.ok();
    assert_eq!(told(&host), ["ok", "NOT_STARTED", "NOT_STARTED"]);
    assert_eq!(host.results()[0]["inputAsCorrectedByApprover"], corrected);
    let transcript = host.ada.get("/api/v1/sessions/s").await.ok()["transcript"].take();
    assert!(each(transcript, "correctedInput").contains(&corrected));
}

#[tokio::test]
async fn a_type_allows_no_edits_unless_it_says_so() {
    let host = Host::with([], |builder| builder.plugin(pay())).await;
    let id = host.ada.call("pay", json!({ "amount": 900 })).await.held();
    let approver = host.user("approver");
    approver.correct(&id, json!({ "amount": 300 })).await.fails(403, "FORBIDDEN");
    let approval = approver.get(&format!("/api/v1/approvals/{id}")).await.ok();
    assert_eq!([&approval["mayDecide"], &approval["mayEdit"]], [true, false]);

    let time = |name: &str| approval[name].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    assert_eq!(time("expiresAt").duration_since(time("createdAt")).as_hours(), 24);
}

#[tokio::test]
async fn a_new_message_is_answered_at_once_and_the_late_outcome_invents_no_call() {
    let (host, id) = waiting().await;
    host.model.push([Script::text("It is paid.")]);
    assert_eq!(host.ada.say("s", "meanwhile").await.ok()["message"]["content"], "Done.");
    assert_eq!(told(&host), ["approval-required", "NOT_STARTED", "NOT_STARTED"]);

    host.user("approver").decide(&id, "approve").await.ok();
    assert_eq!(job(&host, "go").await.ok()["message"]["content"], "It is paid.");
    let request = host.model.requests().pop().unwrap();
    let [quote, line] = request.messages.last_chunk().unwrap().each_ref().map(Arc::as_ref);
    assert!(matches!(quote, Message::Assistant(it) if it.content.contains(r#""data":"ada""#)));
    assert!(matches!(line, Message::User { content, .. } if !content.contains("ada")));
    assert_eq!((told(&host).len(), counted(&host).await), (3, 0));
}

#[tokio::test]
async fn cancelling_withdraws_the_approval() {
    let (host, id) = waiting().await;
    let whole = job(&host, "go").spawn();
    host.user("bob").delete("/api/v1/agent/invocations/go").await.fails(404, "NOT_FOUND");
    assert_eq!(host.ada.delete("/api/v1/agent/invocations/go").await.status, 204);
    whole.await.unwrap().fails(409, "CANCELLED");
    host.user("approver").decide(&id, "approve").await.fails(409, "APPROVAL_EXPIRED");

    host.ada.say("s", "next").await.ok();
    assert_eq!(told(&host), ["CANCELLED", "NOT_STARTED", "NOT_STARTED"]);
}

#[tokio::test]
async fn an_expiry_ends_the_job_and_starts_no_turn() {
    let brief = gated("brief", Demand::new("Hurry.").expires_in(Duration::from_millis(1)));
    let host = Host::with([Script::call("brief", json!({}))], |builder| {
        builder.plugin(brief).configure(|settings| settings.lease = Duration::from_millis(500))
    })
    .await;
    host.ada.say("s", "go").await.waits_for("approval");
    job(&host, "go").await.fails(409, "WAIT_EXPIRED");
    assert_eq!(host.model.requests().len(), 1);
}

#[tokio::test]
async fn only_its_owner_can_await_a_job_and_only_by_a_known_word() {
    let (host, _) = waiting().await;
    job(&host, "another").await.fails(404, "NOT_FOUND");
    for token in ["bob", "foreign-ada"] {
        let other = host.user(token);
        other.get("/api/v1/agent/invocations/go?wait=job").await.fails(404, "NOT_FOUND");
    }
    host.ada.get("/api/v1/agent/invocations/go?wait=ever").await.fails(400, "INVALID_REQUEST");
}

#[tokio::test]
async fn a_fork_says_that_the_wait_is_its_originals() {
    let (host, id) = waiting().await;
    let fork = host.ada.post("/api/v1/sessions/s/fork", json!({})).await.ok();
    let path = format!("/api/v1/sessions/{}/events", fork["sessionId"].as_str().unwrap());
    let mut events = host.ada.get(&path).open().await;
    events.turn().await;
    assert_eq!(events.first("wait.forked").await["id"], id);
}

#[tokio::test]
async fn a_chat_client_is_shown_the_wait_and_the_job_keeps_its_options() {
    let host = Host::with([], |builder| builder.plugin(pay())).await;
    let sentence = "The call of pay is waiting for approval.";
    let spoken = || Script::text("I will ask.").then_call("pay", json!({ "amount": 900 }));
    let earlier = Script::text("First this.").then_call("echo", json!({}));
    for (scripts, shown) in [
        (vec![plan()], sentence.to_owned()),
        (vec![spoken()], "I will ask.".to_owned()),
        (vec![earlier, plan()], format!("First this.\n\n{sentence}")),
    ] {
        host.model.push(scripts);
        let chunks = host.ada.chat(json!({ "stream": true })).open().await.rest().await;
        let deltas = chunks.iter().filter_map(|it| it["choices"][0]["delta"]["content"].as_str());
        assert_eq!(deltas.collect::<String>(), shown);
        assert_eq!(chunks[chunks.len() - 2]["choices"][0]["finish_reason"], "stop");
    }

    host.model.push([plan(), Script::text("Paid.")]);
    let messages = json!([
        { "role": "system", "content": "Be brief." },
        { "role": "user", "content": "Pay." },
    ]);
    let request = host.ada.chat(json!({ "messages": messages, "temperature": 0.25 }));
    let choice = request.header("x-harness-session", "s").await.ok()["choices"][0].take();
    assert_eq!(choice["message"], json!({ "role": "assistant", "content": sentence }));
    assert_eq!(choice["finish_reason"], "stop");

    let mut events = host.ada.get("/api/v1/sessions/s/events").open().await;
    let id = events.first("approval.requested").await["approvalId"].take();
    host.user("approver").decide(id.as_str().unwrap(), "approve").await.ok();
    assert_eq!(events.first("text").await["delta"], "Paid.");
    let request = host.model.requests().pop().unwrap();
    assert!(request.prompt.ends_with("Be brief."));
    assert_eq!(request.sampling["temperature"], 0.25);
}

#[tokio::test]
async fn a_steer_joins_the_running_turn_and_stops_the_calls_that_have_not_started() {
    let gate = Gate::new();
    let first = Script::text("Counting.").then_wait(&gate).then_call("count", json!({}));
    let host = Host::playing([first, Script::text("Stopped."), Script::text("Hello.")]).await;
    let steer = |id| host.ada.invoke(id, json!({ "input": id, "sessionId": "s", "steer": true }));
    let running = host.ada.say("s", "count").spawn();
    gate.reached().await;
    let (steering, ada) = (steer("stop").spawn(), Actor::user("ada").with_tenant("acme"));
    soon(async {
        while host.harness.agent().turn(&ada, "stop").await.is_err() {
            tokio::task::yield_now().await;
        }
    })
    .await;
    gate.open();

    let (reply, joined) = (running.await.unwrap().ok(), steering.await.unwrap().ok());
    assert_eq!([&joined["turnId"], &joined["message"]], [&reply["turnId"], &reply["message"]]);
    assert_eq!(host.model.last_message(), "stop");
    assert_eq!((told(&host), counted(&host).await), (vec!["NOT_STARTED".to_owned()], 0));
    let mut events = host.ada.get("/api/v1/sessions/s/events").open().await;
    assert_eq!(events.first("turn.steered").await["input"], "stop");

    let alone = steer("hello").await.ok();
    assert_eq!(alone["message"]["content"], "Hello.");
    assert_ne!(alone["turnId"], reply["turnId"]);
}

#[tokio::test]
async fn a_turn_is_limited_to_the_named_tools_or_to_none() {
    let host = Host::playing([]).await;
    for (id, tools) in [("some", vec!["echo"]), ("none", vec![])] {
        host.model.push([Script::call("count", json!({})), Script::text("Oh.")]);
        host.ada.invoke(id, json!({ "input": "Count.", "tools": tools })).await.ok();
        assert_eq!(host.offered(), tools);
        assert_eq!(told(&host), ["CAPABILITY_NOT_FOUND"]);
    }
    assert_eq!(counted(&host).await, 0);
}

#[tokio::test]
async fn a_follower_hears_of_a_retry_and_of_progress_which_is_not_kept() {
    let (follows, heard) = (Gate::new(), Gate::new());
    let gate = heard.clone();
    let slow = Capability::read("slow", "Work.", move |_: NoInput, call: Call| {
        let gate = gate.clone();
        async move {
            call.progress("Half way.");
            gate.pass().await;
            Ok(())
        }
    });
    let call = Script::default().then_wait(&follows).then_call("slow", json!({}));
    let retry = Retry::new(1).first_delay(Duration::from_millis(20));
    let scripts = [Script::error(outage()), call, Script::text("Done.")];
    let host = Host::with(scripts, |builder| builder.plugin(exposed(slow)).retry(retry)).await;
    let running = host.ada.say("s", "go").spawn();
    follows.reached().await;

    let mut events = host.ada.get("/api/v1/sessions/s/events").open().await;
    let retry = events.first("discard").await;
    assert_eq!(retry["error"]["code"], "PROVIDER_ERROR");
    assert!(retry["waitMs"].as_u64().is_some_and(|wait| wait > 0), "{retry}");
    follows.open();
    assert_eq!(events.first("call.progress").await["message"], "Half way.");
    heard.open();
    running.await.unwrap().ok();

    let replay = host.ada.get("/api/v1/sessions/s/events").open().await.turn().await;
    assert!(!each(replay, "type").contains(&json!("call.progress")));
}
