//! What calls leave in the audit log, and how it gets there.

use std::time::Duration;

use harness_agent::{
    AuditKind, AuditQuery, AuditSink, Decision, ErrorCode, Paging, Policy, SideEffect, Store,
    hooks::AUDIT_LOST,
    testing::{Gate, TestAgent},
};
use harness_core::Actor;
use serde_json::json;

use super::{fixtures::*, stores::*};

on_every_store!(stored_records_are_read_by_tenant_query_and_page);

/// A sink that notes the kind of each record once it has passed `gate`.
fn sink(gate: &Gate) -> (AuditSink, Notes<AuditKind>) {
    let (gate, kept) = (gate.clone(), Notes::new());
    let noted = kept.clone();
    let sink = AuditSink::new("notes", move |records| {
        let (gate, noted) = (gate.clone(), noted.clone());
        async move {
            gate.pass().await;
            records.iter().for_each(|record| noted.add(record.kind));
            Ok(())
        }
    });
    (sink, kept)
}

fn count_losses(agent: &TestAgent) -> impl Fn() -> u64 + use<> {
    let losses = Notes::new();
    let noted = losses.clone();
    agent.kernel().on(&AUDIT_LOST, move |count| noted.add(*count)).unwrap();
    move || losses.all().iter().sum()
}

#[tokio::test(start_paused = true)]
async fn each_kind_of_call_leaves_its_own_sequence() {
    let (till, failing) = (Till::open(), || flaky(SideEffect::Read, 2, || "down".into()).0);
    let under = |policy| till.tool().policy(policy);
    let cases = [
        (till.tool(), "started completed"),
        (till.tool().input_schema(requiring("order")), "denied(input_invalid)"),
        (under(always("no", Decision::deny("No."))), "denied(policy_denied)"),
        (under(Policy::new("panics", |_| panic_quietly())), "denied(policy_failed)"),
        (under(always("hides", Decision::Hide)), "denied(hidden)"),
        (till.guarded(), "approval_requested"),
        (Till::held().tool(), "started failed"),
        (till.tool().output_schema(requiring("receipt")), "started failed"),
        (failing(), "started failed"),
        (failing().retry(2, Duration::ZERO), "started retried retried completed"),
    ];
    for (tool, expected) in cases {
        let agent = agent_with(tool).await;
        let id = &agent.catalog().pop().unwrap().id;
        let answer = agent.invoke(id, json!({"amount": 1})).await.unwrap();

        assert_eq!(trail(&agent), format!("requested {expected}"));
        assert_eq!(agent.audit_records().pop().unwrap().code, answer.code());
    }
}

#[tokio::test]
async fn each_end_of_an_approval_continues_its_calls_sequence() {
    let approver = TestAgent::approver();
    for expected in ["approved started completed", "rejected", "denied(approval_expired)"] {
        let agent = agent_with(Till::open().guarded()).await;
        let id = ask(&agent, 1).await;
        match expected {
            "rejected" => drop(agent.reject_all(&approver).await.unwrap()),
            "denied(approval_expired)" => agent.advance_clock(TWO_DAYS).await.unwrap(),
            _ => drop(agent.approve_all(&approver).await.unwrap()),
        }

        assert_eq!(trail(&agent), format!("requested approval_requested {expected}"));
        let records = agent.audit_records();
        assert!(records.iter().all(|it| it.execution_id == records[0].execution_id));
        assert!(records[1..].iter().all(|it| it.approval_id.as_deref() == Some(&id)));
    }
}

#[tokio::test]
async fn a_record_says_who_ran_which_code_and_what_each_policy_decided() {
    let tool = Till::open().tool().policy(always("limits", demand()).recheck());
    let agent = agent_with(at_revision("abc", tool)).await;
    let id = ask(&agent, 1).await;
    approve(&agent, &id).await.unwrap();

    let mut started = json!(agent.audit_records()[3]);
    for varying in ["at", "executionId", "inputHash"] {
        assert!(started.as_object_mut().unwrap().remove(varying).unwrap().is_string());
    }
    let asked = |phase| json!({"name": "limits", "phase": phase, "decision": "require-approval"});
    let expected = json!({
        "type": "capability.started", "capabilityId": "refund", "revision": "abc",
        "actor": {"id": "tester", "kind": "user"}, "surface": "direct", "approvalId": id,
        "approver": "approver", "policies": [asked("invocation"), asked("execution")],
    });
    assert_eq!(started, expected);
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_call_and_one_that_never_had_its_turn_are_both_recorded() {
    let till = Till::held();
    let answer = refund_call(1).then_call("refund", json!({"amount": 2}));
    let agent = scripted([answer]).plugin(till.tool()).start().await.unwrap();
    let turn = begin(&agent, "refund").await;
    till.gate.reached().await;
    turn.cancel().await.unwrap();
    turn.finish().await.unwrap_err();

    assert_eq!(trail(&agent), "requested started cancelled requested cancelled(turn_ended)");
}

#[tokio::test(start_paused = true)]
async fn an_unknown_outcome_is_recorded_under_the_execution_that_started() {
    let (store, till) = (Store::memory(), Till::held());
    crash_after(async || {
        let agent = host(&store, [refund_call(1)]).plugin(till.tool()).start().await.unwrap();
        (begin(&agent, "go").await, till.gate.reached().await, agent)
    });
    let agent = host(&store, [done()]).plugin(till.tool()).start().await.unwrap();
    begin(&agent, "go").await.finish().await.unwrap();

    let query = AuditQuery::default().execution(till.calls.all()[0].execution_id());
    let last = agent.audit(None, &query, Paging::first(9)).await.unwrap().items.pop().unwrap();
    assert_eq!((last.kind, last.code), (AuditKind::Failed, Some(ErrorCode::OutcomeUnknown)));
}

#[tokio::test(start_paused = true)]
async fn a_slow_sink_holds_up_no_call_and_is_flushed_at_shutdown() {
    let gate = Gate::new();
    let (slow, kept) = sink(&gate);
    let agent = agent_with(Till::open().tool()).await;
    mount(&agent, slow).await;
    assert_eq!((code(&refund(&agent, 1).await), kept.all()), ("ok", vec![]));

    let mut shutdown = Box::pin(agent.kernel().shutdown());
    assert!(tokio::time::timeout(Duration::from_secs(1), &mut shutdown).await.is_err());
    gate.open();
    shutdown.await.unwrap();
    assert_eq!(kept.all(), [AuditKind::Requested, AuditKind::Started, AuditKind::Completed]);
}

#[tokio::test]
async fn what_a_broken_sink_loses_is_counted_and_the_others_keep_it() {
    let agent = agent_with(Till::open().tool()).await;
    let (lost, broken) = (count_losses(&agent), mount(&agent, broken_sink()).await);
    assert_eq!(code(&refund(&agent, 1).await), "ok");

    let stored = agent.audit(None, &AuditQuery::default(), Paging::first(9)).await.unwrap();
    broken.dispose().await.ok();
    assert_eq!((lost(), stored.items.len()), (3, 3));
}

#[tokio::test(start_paused = true)]
async fn what_overflows_a_sinks_queue_is_counted() {
    let gate = Gate::new();
    let (stuck, kept) = sink(&gate);
    let agent = TestAgent::builder().start().await.unwrap();
    let (lost, stuck) = (count_losses(&agent), mount(&agent, stuck).await);
    for _ in 0..9000 {
        let _ = invoke(&agent, "nothing").await;
    }

    gate.open();
    stuck.dispose().await.unwrap();
    assert!(lost() > 0);
    assert_eq!(lost() + kept.all().len() as u64, 2 * 9000);
}

#[tokio::test(start_paused = true)]
async fn in_strict_mode_a_handler_waits_until_every_sink_has_its_start() {
    let (till, gate) = (Till::open(), Gate::new());
    let agent = TestAgent::builder().plugin(till.tool()).plugin(sink(&gate).0);
    let agent = agent.configure(|it| it.strict_audit = true).start().await.unwrap();
    assert_eq!((code(&refund(&agent, 1).await), till.runs()), ("AUDIT_UNAVAILABLE", 0));
    assert_eq!(trail(&agent), "requested started denied(audit_unavailable)");

    gate.open();
    assert_eq!(code(&refund(&agent, 1).await), "ok");
}

async fn stored_records_are_read_by_tenant_query_and_page(place: Place) {
    let agent = place.agent(Till::open().tool()).await;
    for actor in [TestAgent::actor(), Actor::user("bob"), Actor::user("bob").with_tenant("acme")] {
        let _ = agent.call(refund_by(actor, 1)).await.unwrap();
    }
    let _ = invoke(&agent, "nothing").await;
    let (all, records) = (AuditQuery::default, agent.audit_records());

    let cases = [
        (Some("acme"), all(), &records[6..9]),
        (None, all().actor("bob"), &records[3..6]),
        (None, all().capability("refund"), &records[..6]),
        (None, all().execution(&*records[9].execution_id), &records[9..]),
    ];
    for (tenant, query, expected) in cases {
        let mut cursor = None;
        for expected in expected.chunks(2) {
            let page =
                agent.audit(tenant, &query, Paging::first(2).after(cursor.clone())).await.unwrap();
            assert_eq!(page.items, expected);
            cursor = page.next_cursor;
        }
        assert_eq!(cursor, None);
    }
    assert_eq!(
        agent.audit(None, &all(), Paging::first(0)).await.unwrap_err().code(),
        "INVALID_REQUEST"
    );
}
