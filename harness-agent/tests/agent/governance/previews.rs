//! What an approver is shown beyond the input, and when the approval binds it.

use std::future::{pending, ready};

use harness_agent::{
    Agent, ApprovalDecision, ApprovalType, Capability, Decision, HandlerError, Preview,
    testing::TestAgent,
};
use serde_json::Value;

use super::{fixtures::*, stores::*};

on_every_store! {
    only_a_binding_preview_must_stay_the_same,
    a_binding_preview_that_is_gone_stops_the_call,
}

type Kind = fn(String) -> Preview;

/// Its preview is the latest of `texts`.
fn showing(tool: Capability, kind: Kind, texts: &Notes<&'static str>) -> Capability {
    let texts = texts.clone();
    tool.preview(move |_: Value, _| ready(Ok(kind(texts.all().pop().unwrap().to_owned()))))
}

async fn only_a_binding_preview_must_stay_the_same(place: Place) {
    let cases: [(Kind, _, _); 3] = [
        (Preview::binding, "before", "ok"),
        (Preview::binding, "after", "APPROVAL_RESUME_MISMATCH"),
        (Preview::informative, "after", "ok"),
    ];
    for (kind, later, expected) in cases {
        let (till, texts) = (Till::open(), Notes::new());
        texts.add("before");
        let agent = place.agent(showing(till.guarded(), kind, &texts)).await;
        let id = ask(&agent, 5).await;
        texts.add(later);

        assert_eq!(read_approval(&agent, &id).await.preview.unwrap(), "before");
        assert_eq!(outcome(approve(&agent, &id).await), expected);
        assert_eq!(till.runs(), usize::from(expected == "ok"));
    }
}

async fn a_binding_preview_that_is_gone_stops_the_call(place: Place) {
    let till = Till::open();
    let shown = till.guarded().preview(|_: Value, _| ready(Ok(Preview::binding("this"))));
    let (before, after) = (place.agent(shown).await, place.agent(till.guarded()).await);
    let id = ask(&before, 5).await;
    assert_eq!((outcome(approve(&after, &id).await), till.runs()), ("APPROVAL_RESUME_MISMATCH", 0));
}

#[tokio::test]
async fn a_repeat_shares_its_approval_only_while_the_preview_is_the_same() {
    let texts = Notes::new();
    texts.add("before");
    let agent = agent_with(showing(Till::open().guarded(), Preview::binding, &texts)).await;
    let first = ask(&agent, 5).await;
    assert_eq!(ask(&agent, 5).await, first);
    texts.add("after");
    assert_ne!(ask(&agent, 5).await, first);
}

#[tokio::test]
async fn a_change_while_an_inline_approver_reads_stops_the_call_and_no_record_has_the_text() {
    let (till, texts) = (Till::open(), Notes::new());
    texts.add("SECRET");
    let agent = agent_with(showing(till.guarded(), Preview::binding, &texts)).await;
    let approver = ApprovalType::fallback().inline(move |approval| {
        assert_eq!(approval.preview.unwrap(), "SECRET");
        texts.add("after");
        ready(Ok(ApprovalDecision::approve(TestAgent::approver())))
    });
    mount(&agent, approver).await;

    assert_eq!((code(&refund(&agent, 5).await), till.runs()), ("APPROVAL_RESUME_MISMATCH", 0));
    assert_eq!(trail(&agent), "requested approval_requested approved denied(preview_changed)");
    assert!(!format!("{:?}", agent.audit_records()).contains("SECRET"));
}

#[tokio::test(start_paused = true)]
async fn a_preview_that_fails_ends_the_call_and_asks_nobody() {
    let (till, failed) = (Till::open(), "The capability failed.");
    let tool = || till.guarded();
    for (tool, message) in [
        (tool().preview(|_: Value, _| ready(Err(HandlerError::public("No order.")))), "No order."),
        (tool().preview(|_: Value, _| ready(Err("SECRET".into()))), failed),
        (tool().preview(|_: Value, _| async { panic_quietly() }), failed),
        (tool().preview(|_: Value, _| panic_quietly::<std::future::Ready<_>>()), failed),
        (tool().preview(|_: Value, _| pending()), failed),
        (tool().preview(|_: String, _| pending()), failed),
        (tool().preview(|_: Value, _| ready(Ok(Preview::binding("x".repeat(1001))))), "1000 bytes"),
    ] {
        let agent = TestAgent::builder().plugin(tool).configure(|it| it.tool_result_bytes = 1000);
        let agent = agent.start().await.unwrap();
        let error = refund(&agent, 5).await.into_result().unwrap_err();
        assert!(error.message.contains(message), "{error}");
        assert_eq!(trail(&agent), "requested denied(cannot_run)");
    }
    assert_eq!(till.runs(), 0);
}

#[tokio::test]
async fn none_is_made_unless_an_approver_will_see_it() {
    let till = Till::open();
    for (tool, expected) in [
        (till.tool(), "ok"),
        (till.guarded().policy(hiding()), "CAPABILITY_NOT_FOUND"),
        (till.guarded().policy(always("no", Decision::deny("No."))), "POLICY_DENIED"),
        (till.guarded().input_schema(requiring("order")), "INPUT_INVALID"),
    ] {
        let agent = agent_with(tool.preview(|_: Value, _| async { panic_quietly() })).await;
        assert_eq!(code(&refund(&agent, 5).await), expected);
    }
}

#[tokio::test]
async fn it_cannot_show_what_is_redacted() {
    let till = Till::open();
    let tool = till.guarded().redact_input(|input| input["amount"] = "hidden".into());
    let tool = tool.preview(|input: Value, _| ready(Ok(Preview::binding(input.to_string()))));
    let agent = agent_with(tool).await;

    let approval = approve(&agent, &ask(&agent, 5).await).await.unwrap();
    assert_eq!(approval.preview.unwrap(), r#"{"amount":"hidden"}"#);
    assert_eq!(till.inputs.all()[0]["amount"], 5);
}

#[tokio::test]
async fn it_can_neither_decide_an_approval_nor_call_a_capability() {
    let till = Till::open();
    let agent = agent_with(till.guarded()).await;
    let (id, inner) = (ask(&agent, 5).await, Agent::clone(&agent));
    let other = constant("other", 1).approval(demand()).preview(move |_: Value, call| {
        let (agent, id) = (inner.clone(), id.clone());
        async move {
            let called = code(&agent.call_within(&call, "refund", Value::Null).await);
            Ok(Preview::informative(format!("{called} {}", outcome(approve(&agent, &id).await))))
        }
    });
    mount(&agent, other).await;

    let held = invoke(&agent, "other").await;
    let approval = read_approval(&agent, held.approval_id().unwrap()).await;
    assert_eq!((&*approval.preview.unwrap(), till.runs()), ("POLICY_DENIED FORBIDDEN", 0));
}

#[tokio::test]
async fn a_preview_may_be_as_large_as_the_limit() {
    let largest = |_: Value, _| ready(Ok(Preview::binding("x".repeat(1000))));
    let agent = TestAgent::builder().plugin(Till::open().guarded().preview(largest));
    let agent = agent.configure(|it| it.tool_result_bytes = 1000).start().await.unwrap();
    let approval = agent.approval(&TestAgent::actor(), &ask(&agent, 5).await).await.unwrap();
    assert_eq!(approval.preview, Some("x".repeat(1000)));
}
