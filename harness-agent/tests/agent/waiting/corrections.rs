//! Approving a call with another input.

use std::future::ready;

use harness_agent::{
    ApprovalDecision, ApprovalStatus, ApprovalType, AuditKind, Capability, Decision, HandlerError,
    Later, Policy, Preview, ResultFrom, SideEffect, testing::TestAgent,
};
use serde_json::{Map, Value, json};

use super::fixtures::*;

fn editable() -> ApprovalType {
    ApprovalType::fallback().allow_edits(true)
}

fn corrected(amount: impl Into<Value>) -> ApprovalDecision {
    ApprovalDecision::approve(TestAgent::approver()).input(json!({ "amount": amount.into() }))
}

fn limits() -> Policy {
    Policy::new("limits", |call| match call.input()["amount"].as_u64() {
        Some(13) => Decision::deny("Unlucky."),
        Some(1000..) => demand().of_type("manager").into(),
        _ => Decision::Allow,
    })
}

/// Each correction that must be refused, with its code.
fn refused() -> [(Value, &'static str); 3] {
    [(json!("all"), "INPUT_INVALID"), (json!(13), "POLICY_DENIED"), (json!(5000), "POLICY_DENIED")]
}

async fn refunding(tool: Capability, rights: ApprovalType) -> TestAgent {
    let answer = refund_call(900).then_call("later", json!({}));
    let agent = scripted([answer, done()]).plugin(tool).plugin(rights).plugin(limits());
    agent.plugin(Probe::open(SideEffect::Read, "later").tool()).start().await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn what_runs_is_the_correction_and_both_inputs_are_on_record() {
    let till = Till::open();
    let agent = refunding(till.guarded(), editable()).await;
    let id = wait(&agent).await;
    assert!(agent.may_edit(&read_approval(&agent, &id).await));

    agent.decide(&id, corrected(90).comment("Too much.")).await.unwrap();

    job(&agent).await.unwrap();
    let (approval, ran) = (read_approval(&agent, &id).await, json!({"amount": 90}));
    assert_eq!(
        (approval.input, approval.corrected_input),
        (json!({"amount": 900}), Some(ran.clone()))
    );
    let expected = json!({
        "status": "ok", "data": {"refunded": 90},
        "approverSaid": "Too much.", "inputAsCorrectedByApprover": ran,
    });
    assert_eq!((&told(&agent)[0], till.inputs.all()), (&expected, vec![ran]));
    let hash =
        |kind| agent.audit_records().into_iter().find(|it| it.kind == kind).unwrap().input_hash;
    assert_ne!(hash(AuditKind::ApprovalRequested), hash(AuditKind::Approved));
    assert_eq!(hash(AuditKind::Approved), hash(AuditKind::Started));
    check_requests(&agent).await;
}

#[tokio::test(start_paused = true)]
async fn one_that_is_invalid_denied_or_needs_another_type_leaves_the_approval_pending() {
    let till = Till::open();
    let agent = refunding(till.guarded(), editable()).await;
    let id = wait(&agent).await;

    for (amount, expected) in refused() {
        assert_eq!(outcome(agent.decide(&id, corrected(amount)).await), expected);
        let approval = read_approval(&agent, &id).await;
        assert_eq!((approval.status, approval.corrected_input), (ApprovalStatus::Pending, None));
    }

    assert_eq!(trail(&agent).matches("denied(correction_refused)").count(), 3);
    approve(&agent, &id).await.unwrap();
    assert_eq!(till.inputs.all(), [json!({"amount": 900})]);
}

#[tokio::test(start_paused = true)]
async fn its_type_must_allow_edits_and_its_capability_must_hide_and_bind_nothing() {
    let till = Till::open();
    let previewed =
        |preview: Preview| till.guarded().preview(move |_: Value, _| ready(Ok(preview.clone())));
    for (tool, rights, expected) in [
        (till.guarded(), ApprovalType::fallback(), "FORBIDDEN"),
        (till.guarded().redact_input(|_| ()), editable(), "FORBIDDEN"),
        (previewed(Preview::binding("Pays.")), editable(), "FORBIDDEN"),
        (previewed(Preview::informative("Pays.")), editable(), "ok"),
    ] {
        let agent = refunding(tool, rights).await;
        let id = wait(&agent).await;
        assert_eq!(agent.may_edit(&read_approval(&agent, &id).await), expected == "ok");
        assert_eq!(outcome(agent.decide(&id, corrected(90)).await), expected);
    }
    assert_eq!(till.runs(), 1);
}

#[tokio::test(start_paused = true)]
async fn every_type_of_the_approval_must_allow_edits() {
    let agent = refunding(Till::open().guarded(), editable()).await;
    mount(&agent, ApprovalType::new("manager")).await;
    let id = ask(&agent, 5000).await;
    assert_eq!(outcome(agent.decide(&id, corrected(90)).await), "FORBIDDEN");
}

#[tokio::test(start_paused = true)]
async fn the_same_input_is_no_correction_and_a_rejection_takes_none() {
    let agent = refunding(Till::open().guarded(), ApprovalType::fallback()).await;
    let id = wait(&agent).await;
    let rejection = ApprovalDecision::reject(TestAgent::approver()).input(json!({"amount": 1}));
    assert!(matches!(agent.decide(&id, rejection).await, Err(harness_agent::Error::Invalid(_))));

    assert_eq!(agent.decide(&id, corrected(900)).await.unwrap().corrected_input, None);

    job(&agent).await.unwrap();
    assert_eq!(told_codes(&agent), "ok ok");
}

#[tokio::test(start_paused = true)]
async fn an_inline_approver_may_correct_it_too() {
    let till = Till::open();
    let agent = refunding(till.guarded(), editable().inline(|_| ready(Ok(corrected(90))))).await;

    agent.say("go").await.unwrap();

    assert_eq!(told(&agent)[0]["inputAsCorrectedByApprover"], json!({"amount": 90}));
    assert_eq!(told_codes(&agent), "ok NOT_STARTED");
    assert_eq!(till.inputs.all(), [json!({"amount": 90})]);
    check_requests(&agent).await;
}

#[tokio::test(start_paused = true)]
async fn the_model_hears_of_an_inline_correction_with_a_deferred_result() {
    let later = |_: Map<String, Value>, _| {
        ready(Err::<Value, _>(HandlerError::later(Later::within(DEADLINE))))
    };
    let tool = exposed(Capability::write("refund", "Refund slowly.", later));
    let tool = tool.deferred(ResultFrom::Application).approval(demand());
    let agent = refunding(tool, editable().inline(|_| ready(Ok(corrected(90))))).await;

    agent.complete(&wait(&agent).await, rows(1)).await.unwrap();

    job(&agent).await.unwrap();
    assert_eq!(told(&agent)[0]["inputAsCorrectedByApprover"], json!({"amount": 90}));
    check_requests(&agent).await;
}

#[tokio::test(start_paused = true)]
async fn an_inline_correction_passes_the_same_checks() {
    let till = Till::open();
    let cases = [
        (json!("all"), true, "INPUT_INVALID"),
        (json!(13), true, "POLICY_DENIED"),
        (json!(5000), true, "APPROVAL_RESUME_MISMATCH"),
        (json!(90), false, "FORBIDDEN"),
    ];
    for (amount, allow_edits, expected) in cases {
        let approver = move |_| ready(Ok(corrected(amount.clone())));
        let agent =
            refunding(till.guarded(), editable().allow_edits(allow_edits).inline(approver)).await;
        assert_eq!(code(&refund(&agent, 900).await), expected);
    }
    assert_eq!(till.runs(), 0);
}
