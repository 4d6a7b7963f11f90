use harness_host::agent::testing::Script;
use serde_json::{Value, json};

use super::fixture::{Host, each, pay};

async fn audit(host: &Host, query: &str) -> Value {
    host.user("admin").get(&format!("/api/v1/audit?{query}")).await.ok()["events"].take()
}

#[tokio::test]
async fn one_execution_id_follows_a_call_through_its_approval() {
    let host = Host::with([], |builder| builder.plugin(pay())).await;
    let id = host.ada.call("pay", json!({ "amount": 500 })).await.held();
    host.ada.call("pay", json!({ "amount": 5000 })).await.fails(403, "POLICY_DENIED");
    host.user("approver").decide(&id, "approve").await.ok();

    let all = audit(&host, "").await;
    let execution = all[0]["executionId"].as_str().unwrap();
    let records = audit(&host, &format!("executionId={execution}")).await;
    let kinds = ["requested", "approval_requested", "approved", "started", "completed"];
    assert_eq!(each(&records, "type"), kinds.map(|kind| format!("capability.{kind}")));
    let end = &records[4];
    assert_eq!([&end["actor"]["id"], &end["approver"], &end["approvalId"]], ["ada", "grace", &id]);

    assert_eq!([&all[3]["type"], &all[3]["reason"]], ["capability.denied", "policy_denied"]);
    let limits = json!({ "name": "limits", "phase": "invocation", "decision": "deny" });
    assert_eq!(all[3]["policies"], json!([limits]));
}

#[tokio::test]
async fn filters_combine_and_pages_leave_nothing_out() {
    let host = Host::playing([]).await;
    for (token, id) in [("ada", "echo"), ("bob", "echo"), ("ada", "count")] {
        host.user(token).call(id, json!({})).await.ok();
    }
    for (query, count) in [
        ("", 9),
        ("actor=ada", 6),
        ("capabilityId=echo", 6),
        ("actor=ada&capabilityId=echo", 3),
        ("actor=bob&capabilityId=count", 0),
    ] {
        assert_eq!(each(audit(&host, query).await, "type").len(), count, "{query}");
    }

    let (mut paged, mut cursor) = (Vec::new(), Some(String::new()));
    while let Some(more) = cursor {
        let page = host.user("admin").get(&format!("/api/v1/audit?actor=ada&limit=4{more}"));
        let page = page.await.ok();
        paged.push(page["events"].as_array().unwrap().clone());
        cursor = page["nextCursor"].as_str().map(|cursor| format!("&cursor={cursor}"));
    }
    assert_eq!(paged.iter().map(Vec::len).collect::<Vec<_>>(), [4, 2]);
    assert_eq!(json!(paged.concat()), audit(&host, "actor=ada").await);
    host.user("admin").get("/api/v1/audit?cursor=x").await.fails(400, "INVALID_REQUEST");
}

#[tokio::test]
async fn the_newest_come_first_on_request_through_every_page() {
    let host = Host::playing([]).await;
    for id in ["echo", "count"] {
        host.ada.call(id, json!({})).await.ok();
    }
    let mut all = audit(&host, "order=oldest").await;
    assert_eq!(all, audit(&host, "").await);
    all.as_array_mut().unwrap().reverse();

    let first = host.user("admin").get("/api/v1/audit?order=newest&limit=4").await.ok();
    let cursor = first["nextCursor"].as_str().unwrap();
    let rest = audit(&host, &format!("order=newest&cursor={cursor}")).await;
    let paged = [&first["events"], &rest].map(|page| page.as_array().unwrap().clone());
    assert_eq!(json!(paged.concat()), all);
    host.user("admin").get("/api/v1/audit?order=up").await.fails(400, "INVALID_REQUEST");
}

#[tokio::test]
async fn it_is_for_an_admin_and_holds_that_tenant_only() {
    let host = Host::playing([]).await;
    for token in ["ada", "foreign-ada", "tenantless-ada"] {
        host.user(token).call("echo", json!({})).await.ok();
    }
    assert_eq!(each(each(audit(&host, "actor=ada").await, "actor"), "tenant"), ["acme"; 3]);
    assert_eq!(host.user("foreign-admin").get("/api/v1/audit").await.ok(), json!({ "events": [] }));
    for token in ["ada", "approver"] {
        host.user(token).get("/api/v1/audit").await.fails(403, "FORBIDDEN").naming("`admin`");
    }
}

#[tokio::test]
async fn what_an_admin_does_with_anothers_session_is_recorded_and_outlives_it() {
    let host = Host::playing([Script::text("Hi.")]).await;
    host.ada.say("s", "hi").await.ok();
    host.ada.get("/api/v1/sessions/s").await.ok();
    let admin = host.user("admin");
    for path in ["sessions", "sessions/s", "sessions/s/log"] {
        admin.get(&format!("/api/v1/{path}?actor=ada")).await.ok();
    }
    admin.get("/api/v1/sessions/s/events?actor=ada").open().await;
    assert_eq!(admin.delete("/api/v1/sessions/s?actor=ada").await.status, 204);

    let (records, read) = (audit(&host, "actor=root").await, "session.read");
    assert_eq!(each(&records, "type"), [read, read, read, read, "session.deleted"]);
    assert_eq!(json!(each(&records, "sessionId")), json!([null, "s", "s", "s", "s"]));
    assert_eq!(each(&records, "owner"), ["ada"; 5]);
    assert_eq!(each(audit(&host, "actor=ada").await, "type"), ["capabilities.discovered"]);
}
