use std::time::Duration;

use harness_host::{agent::testing::Script, prelude::*};
use serde_json::{Value, json};

use super::{
    client::{Client, soon},
    fixture::{Host, each, gated, pay},
};

async fn shop() -> Host {
    Host::with([], |builder| builder.plugin(pay())).await
}

async fn ask(client: &Client, amount: u32) -> String {
    client.call("pay", json!({ "amount": amount })).await.held()
}

async fn list(client: &Client, query: &str) -> Vec<Value> {
    each(&client.get(&format!("/api/v1/approvals?{query}")).await.ok()["approvals"], "id")
}

fn path(id: &str) -> String {
    format!("/api/v1/approvals/{id}")
}

#[tokio::test]
async fn an_approved_call_runs_as_its_requester_who_can_read_the_outcome() {
    let host = shop().await;
    let id = ask(&host.ada, 500).await;
    let pending = host.ada.get(&path(&id)).await.ok();
    for (field, value) in [
        ("status", json!("pending")),
        ("capabilityId", json!("pay")),
        ("input", json!({ "amount": 500 })),
        ("requester", json!({ "id": "ada", "kind": "user", "tenant": "acme" })),
        ("types", json!(["default"])),
        ("reasons", json!(["That is a lot."])),
        ("outcome", Value::Null),
    ] {
        assert_eq!(pending[field], value, "{field}");
    }

    let decided = host.user("approver").decide(&id, "approve").await.ok();
    assert_eq!([&decided["status"], &decided["approver"]["id"]], ["consumed", "grace"]);
    assert_eq!(decided["outcome"], json!({ "status": "ok", "data": "ada" }));
    assert_eq!(host.ada.get(&path(&id)).await.ok(), decided);
    for again in ["approve", "reject"] {
        host.user("approver").decide(&id, again).await.fails(409, "APPROVAL_CONSUMED");
    }
}

#[tokio::test]
async fn each_reader_is_told_whether_it_may_decide() {
    let host = shop().await;
    let (id, approver) = (ask(&host.ada, 500).await, host.user("approver"));
    for (reader, may_decide) in [(&host.ada, false), (&approver, true)] {
        assert_eq!(reader.get(&path(&id)).await.ok()["mayDecide"], may_decide);
        let listed = reader.get("/api/v1/approvals").await.ok();
        assert_eq!(each(&listed["approvals"], "mayDecide"), [may_decide]);
    }
    approver.decide(&id, "reject").await.ok();
    assert_eq!(approver.get(&path(&id)).await.ok()["mayDecide"], false);
}

#[tokio::test]
async fn a_rejection_keeps_its_comment_and_is_final() {
    let host = shop().await;
    let (id, approver) = (ask(&host.ada, 500).await, host.user("approver"));
    let decide = |body| approver.post(&(path(&id) + "/decision"), body);
    for malformed in [
        json!({}),
        json!({ "decision": "approved" }),
        json!({ "decision": "approve", "amount": 900 }),
        json!({ "decision": "reject", "input": { "amount": 900 } }),
        json!({ "decision": "approve", "comment": "x".repeat(4097) }),
    ] {
        decide(malformed).await.fails(400, "INVALID_REQUEST");
    }
    let rejected = decide(json!({ "decision": "reject", "comment": "Not today." })).await.ok();
    assert_eq!([&rejected["status"], &rejected["comment"]], ["rejected", "Not today."]);
    assert_eq!(rejected["outcome"]["error"]["code"], "APPROVAL_REJECTED");
    approver.decide(&id, "approve").await.fails(409, "APPROVAL_REJECTED");
}

#[tokio::test]
async fn without_the_right_it_is_forbidden_and_in_another_tenant_it_does_not_exist() {
    let host = shop().await;
    let id = ask(&host.ada, 500).await;
    for (token, status, code) in [
        ("bob", 403, "FORBIDDEN"),
        ("admin", 403, "FORBIDDEN"),
        ("foreign-approver", 404, "NOT_FOUND"),
        ("foreign-ada", 404, "NOT_FOUND"),
        ("tenantless-ada", 404, "NOT_FOUND"),
        ("roleless", 404, "NOT_FOUND"),
    ] {
        let other = host.user(token);
        assert_eq!(list(&other, "").await, [""; 0], "{token}");
        other.get(&path(&id)).await.fails(status, code);
        other.decide(&id, "approve").await.fails(status, code);
        other.decide(&id, "reject").await.fails(status, code);
    }
    host.ada.decide(&id, "approve").await.fails(403, "APPROVAL_SELF_APPROVAL");
    host.user("approver").decide("nothing", "approve").await.fails(404, "NOT_FOUND");
    assert_eq!(list(&host.ada, "status=pending").await, [id]);
}

#[tokio::test]
async fn the_list_is_newest_first_by_status_and_in_pages() {
    let host = shop().await;
    let (approver, bob) = (host.user("approver"), host.user("bob"));
    let ids = [ask(&host.ada, 101).await, ask(&bob, 102).await, ask(&host.ada, 103).await];
    let [oldest, bobs, newest] = ids.each_ref().map(String::as_str);
    approver.decide(bobs, "reject").await.ok();

    assert_eq!(list(&approver, "").await, [newest, bobs, oldest]);
    assert_eq!(list(&host.ada, "").await, [newest, oldest]);
    assert_eq!(list(&approver, "status=rejected").await, [bobs]);

    let first = approver.get("/api/v1/approvals?status=pending&limit=1").await.ok();
    let cursor = first["nextCursor"].as_str().unwrap();
    let next = format!("/api/v1/approvals?status=pending&limit=1&cursor={cursor}");
    let last = approver.get(&next).await.ok();
    assert_eq!([&first["approvals"][0]["id"], &last["approvals"][0]["id"]], [newest, oldest]);
    assert_eq!(last.get("nextCursor"), None);
    for query in ["status=waiting", "limit=0", "limit=1001", "cursor=nonsense"] {
        approver.get(&format!("/api/v1/approvals?{query}")).await.fails(400, "INVALID_REQUEST");
    }
}

#[tokio::test]
async fn an_expired_approval_cannot_be_decided() {
    let brief = gated("brief", Demand::new("Hurry.").expires_in(Duration::from_millis(1)));
    let host = Host::with([], |builder| builder.plugin(brief)).await;
    let id = host.ada.call("brief", json!({})).await.held();
    soon(async {
        while list(&host.ada, "status=expired").await.is_empty() {
            tokio::task::yield_now().await;
        }
    })
    .await;
    host.user("approver").decide(&id, "approve").await.fails(409, "APPROVAL_EXPIRED");
}

#[tokio::test]
async fn the_session_shows_the_request_and_then_the_outcome_in_a_turn_of_its_own() {
    let call = Script::default().then_call("pay", json!({ "amount": 500 }));
    let host = shop().await;
    host.model.push([call, Script::text("It is paid.")]);
    host.ada.say("s", "pay").await.ok();
    let mut events = host.ada.get("/api/v1/sessions/s/events").open().await;
    let first = events.turn().await;
    let of_type = |turn: &[Value], kind| turn.iter().find(|it| it["type"] == kind).unwrap().clone();
    let requested = of_type(&first, "approval.requested");
    let id = requested["approvalId"].as_str().unwrap();
    let mut read = host.ada.get(&path(id)).await.ok();
    // These are about the reader, and an event is the same for all.
    read.as_object_mut().unwrap().retain(|name, _| name != "mayDecide" && name != "mayEdit");
    assert_eq!(requested["approval"], read);
    assert_eq!(requested["approval"]["sessionId"], "s");
    assert_eq!(of_type(&first, "call.finished")["result"]["approvalId"], id);

    let outcome = host.user("approver").decide(id, "approve").await.ok()["outcome"].take();
    let second = events.turn().await;
    let resolved = of_type(&second, "approval.resolved");
    assert_eq!((&resolved["approvalId"], &resolved["outcome"]), (&json!(id), &outcome));
    assert_ne!(resolved["turnId"], requested["turnId"]);
    assert_eq!(of_type(&second, "text")["delta"], "It is paid.");

    let session = host.ada.get("/api/v1/sessions/s").await.ok();
    let roles = ["user", "assistant", "tool", "approval", "assistant"];
    assert_eq!(each(&session["transcript"], "role"), roles);
}

#[tokio::test]
async fn a_comment_may_have_4096_bytes() {
    let (host, longest) = (shop().await, "é".repeat(2048));
    let (id, approver) = (ask(&host.ada, 500).await, host.user("approver"));
    let reject = |comment: &str| {
        approver
            .post(&(path(&id) + "/decision"), json!({ "decision": "reject", "comment": comment }))
    };
    reject(&format!("{longest}x")).await.fails(400, "INVALID_REQUEST").naming("4096 bytes");
    assert_eq!(reject(&longest).await.ok()["comment"], longest);
}
