use std::time::Duration;

use harness_host::{
    agent::{
        AuditSink, ResultFrom,
        model::RouteId,
        testing::{Script, ScriptedModel},
    },
    prelude::*,
};
use serde_json::json;

use super::{
    client::soon,
    fixture::{Host, deferred, gated, outage, pay},
};

pub(super) async fn scrape(host: &Host) -> String {
    host.user("host-admin").get("/metrics").await.ok().as_str().unwrap().to_owned()
}

/// For what is counted in the background, after the response that caused it.
async fn wait_for(host: &Host, sample: &str) {
    soon(async {
        while !scrape(host).await.lines().any(|line| line == sample) {
            tokio::task::yield_now().await;
        }
    })
    .await;
}

fn samples<'a>(text: &'a str, name: &str) -> Vec<&'a str> {
    text.lines().filter_map(|line| line.strip_prefix(name)).collect()
}

#[tokio::test]
async fn each_call_is_counted_once_by_how_it_ended() {
    let host = Host::with([], |builder| builder.plugin(pay())).await;
    let pay = |amount: u32| host.ada.call("pay", json!({ "amount": amount }));
    pay(1).await.ok();
    pay(5000).await.fails(403, "POLICY_DENIED");
    for decision in ["approve", "reject"] {
        host.user("approver").decide(&pay(500).await.held(), decision).await.ok();
    }
    pay(600).await.held();
    host.ada.call("echo", json!({ "text": 1 })).await.fails(400, "INPUT_INVALID");
    host.ada.get("/api/v1/capabilities").await.ok();

    let text = scrape(&host).await;
    let calls = [
        r#"{capability="echo",outcome="INPUT_INVALID",surface="direct"} 1"#,
        r#"{capability="pay",outcome="APPROVAL_REJECTED",surface="direct"} 1"#,
        r#"{capability="pay",outcome="POLICY_DENIED",surface="direct"} 1"#,
        r#"{capability="pay",outcome="ok",surface="direct"} 2"#,
    ];
    assert_eq!(samples(&text, "harness_capability_calls_total"), calls);
    let approvals = [r#""approved"} 1"#, r#""rejected"} 1"#, r#""requested"} 3"#];
    assert_eq!(samples(&text, r#"harness_approvals_total{capability="pay",event="#), approvals);
    let timed = samples(&text, "harness_capability_duration_seconds_count");
    assert_eq!(timed, [r#"{capability="pay"} 2"#]);
}

#[tokio::test]
async fn an_approval_that_nobody_decides_is_counted_when_it_expires() {
    let brief = gated("brief", Demand::new("Hurry.").expires_in(Duration::from_millis(1)));
    let host = Host::with([], |builder| {
        builder.plugin(brief).configure(|settings| settings.lease = Duration::from_millis(100))
    })
    .await;
    host.ada.call("brief", json!({})).await.held();
    wait_for(&host, r#"harness_approvals_total{capability="brief",event="expired"} 1"#).await;
}

#[tokio::test]
async fn a_call_that_waits_is_counted_when_it_ends_and_so_are_those_behind_it() {
    let plan = Script::call("pay", json!({ "amount": 500 })).then_call("count", json!({}));
    let export = deferred("export", ResultFrom::Caller, Duration::from_secs(3600));
    let scripts = [plan.then_call("invented", json!({}))];
    let host = Host::with(scripts, |builder| builder.plugin(pay()).plugin(export)).await;
    host.ada.say("s", "go").await.waits_for("approval");
    let id = host.ada.call("export", json!({})).await.json["executionId"].take();
    assert_eq!(samples(&scrape(&host).await, "harness_capability_calls_total"), [""; 0]);

    for _ in 0..2 {
        host.ada.complete(id.as_str().unwrap(), json!({ "data": 1 })).await.ok();
        host.ada.delete("/api/v1/agent/invocations/go").await;
    }
    let calls = [
        r#"{capability="count",outcome="NOT_STARTED",surface="agent"} 1"#,
        r#"{capability="export",outcome="ok",surface="direct"} 1"#,
        r#"{capability="pay",outcome="CANCELLED",surface="agent"} 1"#,
        r#"{capability="unknown",outcome="NOT_STARTED",surface="agent"} 1"#,
    ];
    wait_for(&host, &format!("harness_capability_calls_total{}", calls[3])).await;
    let text = scrape(&host).await;
    assert_eq!(samples(&text, "harness_capability_calls_total"), calls);
    let approvals = [r#""requested"} 1"#, r#""withdrawn"} 1"#];
    assert_eq!(samples(&text, r#"harness_approvals_total{capability="pay",event="#), approvals);
}

#[tokio::test]
async fn a_made_up_name_never_becomes_a_label() {
    let call = Script::default().then_call("invented_by_model", json!({}));
    let host = Host::playing([call, Script::text("Oh.")]).await;
    host.ada.say("invented-session", "invented-id").await.ok();
    for id in ["invented.one", "invented.two"] {
        host.ada.call(id, json!({})).await.fails(404, "CAPABILITY_NOT_FOUND");
    }
    host.ada.chat(json!({ "model": "invented" })).await.fails(404, "NO_ROUTE");

    let text = scrape(&host).await;
    assert!(!text.contains("invented"), "{text}");
    let unknown =
        r#"harness_capability_calls_total{capability="unknown",outcome="CAPABILITY_NOT_FOUND","#;
    assert_eq!(samples(&text, unknown), [r#"surface="agent"} 1"#, r#"surface="direct"} 2"#]);
}

#[tokio::test]
async fn turns_and_lost_audit_records_are_counted() {
    let broken = AuditSink::new("broken", |_| async { Err("no room".into()) });
    let scripts = [Script::text("Hi."), Script::error(outage())];
    let host = Host::with(scripts, |builder| builder.plugin(broken)).await;
    host.ada.say("s", "one").await.ok();
    host.ada.say("s", "two").await.fails(502, "PROVIDER_ERROR");
    wait_for(&host, r#"harness_turn_duration_seconds_count{status="completed"} 1"#).await;
    wait_for(&host, r#"harness_turn_duration_seconds_count{status="failed"} 1"#).await;
    wait_for(&host, "harness_audit_records_lost_total 1").await;
}

#[tokio::test]
async fn the_reference_page_has_every_metric() {
    let host = Host::playing([Script::text("Hi.")]).await;
    host.ada.say("s", "hi").await.ok();
    host.ada.call("echo", json!({})).await.ok();
    let (page, text) = (include_str!("../../../../docs/observability.md"), scrape(&host).await);
    let declared = samples(&text, "# TYPE ");
    assert!(declared.len() > 3, "{text}");
    for name in declared.iter().filter_map(|line| line.split(' ').next()) {
        assert!(page.contains(&format!("| `{name}`")), "{name}");
    }
}

#[tokio::test]
async fn tokens_are_booked_to_the_fallback_that_answered() {
    let failing = ModelRoute::new("own", "down", ScriptedModel::new([Script::error(outage())]));
    let failing = failing.with_fallback([RouteId::new("test", "scripted")]);
    let host =
        Host::with([Script::text("Hi.").usage(3, 2)], |builder| builder.model(failing)).await;
    let route = json!({ "provider": "own", "model": "down" });
    host.ada.invoke("1", json!({ "input": "a", "route": route })).await.ok();
    let booked = [
        r#"{direction="input",model="scripted",provider="test"} 3"#,
        r#"{direction="output",model="scripted",provider="test"} 2"#,
    ];
    assert_eq!(samples(&scrape(&host).await, "harness_model_tokens_total"), booked);
}
