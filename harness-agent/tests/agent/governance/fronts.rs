//! One fixed capability that stands for others.

use std::{future::ready, time::Duration};

use harness_agent::{
    ApprovalDecision, ApprovalType, CallRequest, Capability, Decision, Envelope, Filter, Forward,
    Phase, Policy, SideEffect, Store, Surface,
    testing::{Gate, Script, TestAgent},
};
use serde_json::{Value, json};

use super::fixtures::*;

/// The capability `door`, which becomes a call of `to` with `with`, for at most `seconds`.
fn door() -> Capability {
    let door =
        Capability::external("door", "A front.", |_: Value, _| async { Ok("the front ran") });
    exposed(door).input_schema(json!({"type": "object"})).forward(|input| {
        let forward = Forward::new(input["to"].as_str().unwrap(), input["with"].clone());
        let timeout = input["seconds"].as_u64().map(Duration::from_secs);
        ready(Ok(timeout.into_iter().fold(forward, Forward::timeout)))
    })
}

fn behind(capability: Capability) -> Capability {
    capability.behind("door")
}

fn to_refund() -> Value {
    json!({"to": "refund", "with": {"amount": 5}})
}

async fn with_door(door: Capability, inner: Capability) -> TestAgent {
    TestAgent::builder().plugin(door).plugin(behind(inner)).start().await.unwrap()
}

async fn knock(agent: &TestAgent, input: Value) -> Envelope {
    agent.invoke("door", input).await.unwrap()
}

fn at_the_door(policy: Policy) -> Policy {
    policy.only(|it| it.id == "door")
}

#[tokio::test]
async fn the_call_is_audited_as_asked_of_the_front_and_run_by_the_other() {
    let agent = with_door(door(), Till::open().tool()).await;
    assert_eq!(knock(&agent, to_refund()).await.into_result(), Ok(json!({"refunded": 5})));
    assert_eq!(trail(&agent), "requested started completed");
    let records = agent.audit_records();
    let ids = Vec::from_iter(records.iter().map(|it| it.capability_id.as_deref().unwrap()));
    assert_eq!(ids, ["door", "refund", "refund"]);
    assert!(records.iter().all(|it| it.execution_id == records[0].execution_id));

    assert_eq!(code(&knock(&agent, json!({"to": "refund", "with": {}})).await), "INPUT_INVALID");
    assert_eq!(agent.audit_records().pop().unwrap().input_hash, None);
}

#[tokio::test]
async fn what_is_behind_is_unlisted_and_has_no_other_way_in() {
    let till = Till::open();
    let agent = with_door(door(), till.tool()).await;
    let listed = agent.describe(&TestAgent::actor(), Surface::Direct, &Filter::default()).await;
    assert_eq!(Vec::from_iter(listed.unwrap().iter().map(|it| it.id.clone())), ["door"]);
    assert_eq!(refund(&agent, 5).await, invoke(&agent, "nothing").await);

    agent.model().push([refund_call(5), done()]);
    agent.say("refund").await.unwrap();
    assert_eq!((codes(&agent).await, till.runs()), (vec!["CAPABILITY_NOT_FOUND".to_owned()], 0));
}

#[tokio::test]
async fn a_front_leads_only_to_what_is_behind_exposed_and_visible() {
    let agent = with_door(door(), constant("hidden", 1).policy(hiding())).await;
    mount(&agent, constant("ordinary", 1)).await;
    mount(&agent, behind(constant("elsewhere", 1).expose([Surface::Agent]))).await;
    let again = || Forward::new("round", json!({}));
    mount(&agent, behind(constant("round", 1).forward(move |_| ready(Ok(again()))))).await;

    let unknown = invoke(&agent, "nothing").await;
    for id in ["hidden", "ordinary", "elsewhere", "round", "door", "nothing"] {
        assert_eq!(knock(&agent, json!({"to": id, "with": {}})).await, unknown, "{id}");
    }
}

#[tokio::test]
async fn the_policies_of_both_are_asked_in_every_phase() {
    let till = Till::open();
    for phase in [Phase::Discovery, Phase::Invocation, Phase::Execution] {
        let decide = move |call: &harness_agent::Attempt| match call.phase() == phase {
            true => Decision::deny("No."),
            false => Decision::Allow,
        };
        let no = || match phase {
            Phase::Discovery => Policy::discovery("no", decide),
            _ => Policy::new("no", decide).recheck(),
        };
        for (door, inner) in
            [(door().policy(no()), till.tool()), (door(), till.tool().policy(no()))]
        {
            let agent = with_door(door, inner).await;
            assert_eq!(code(&knock(&agent, to_refund()).await), "POLICY_DENIED", "{phase}");
        }
    }
    assert_eq!(till.runs(), 0);
}

#[tokio::test]
async fn the_demands_of_both_make_one_approval_of_what_will_run() {
    let till = Till::open();
    let agent = with_door(door().approval(demand().of_type("porter")), till.guarded()).await;
    let held = knock(&agent, to_refund()).await;

    let approval = approve(&agent, held.approval_id().unwrap()).await.unwrap();
    assert_eq!((&*approval.capability_id, &approval.input), ("refund", &json!({"amount": 5})));
    assert_eq!(Vec::from_iter(approval.types), ["default", "porter"]);
    assert_eq!(till.runs(), 1);
}

#[tokio::test]
async fn closing_the_front_stops_a_stored_approval() {
    let till = Till::open();
    let agent = with_door(door(), till.guarded()).await;
    for (policy, expected) in [
        (hiding(), "CAPABILITY_NOT_FOUND"),
        (Policy::discovery("no", |_| Decision::deny("No.")), "POLICY_DENIED"),
        (
            Policy::discovery("more", |_| demand().of_type("manager").into()),
            "APPROVAL_RESUME_MISMATCH",
        ),
    ] {
        let held = knock(&agent, to_refund()).await;
        let policy = mount(&agent, at_the_door(policy)).await;
        assert_eq!(outcome(approve(&agent, held.approval_id().unwrap()).await), expected);
        policy.dispose().await.unwrap();
    }
    assert_eq!(till.runs(), 0);
}

#[tokio::test]
async fn closing_the_front_stops_a_call_that_waits_for_an_inline_approver() {
    let (till, gate) = (Till::open(), Gate::new());
    let (agent, held) = (with_door(door(), till.guarded()).await, gate.clone());
    let approver = ApprovalType::fallback().inline(move |_| {
        let gate = held.clone();
        async move {
            gate.pass().await;
            Ok(ApprovalDecision::approve(TestAgent::approver()))
        }
    });
    mount(&agent, approver).await;
    let close = async {
        gate.reached().await;
        mount(&agent, at_the_door(always("no", Decision::deny("No.")))).await;
        gate.open();
    };
    let (result, ()) = tokio::join!(knock(&agent, to_refund()), close);
    assert_eq!((code(&result), till.runs()), ("POLICY_DENIED", 0));
}

#[tokio::test(start_paused = true)]
async fn a_front_can_set_the_timeout() {
    let agent = with_door(door(), Till::held().tool()).await;
    let result = knock(&agent, json!({"to": "refund", "with": {"amount": 5}, "seconds": 2})).await;
    assert!(result.into_result().unwrap_err().message.contains("within 2s"));
}

#[tokio::test(start_paused = true)]
async fn its_timeout_holds_on_the_host_that_runs_a_stored_approval() {
    let (store, till) = (Store::memory(), Till::held());
    let start = || host(&store, []).plugin(door()).plugin(behind(till.guarded())).start();
    let (first, second) = (start().await.unwrap(), start().await.unwrap());
    let held = knock(&first, json!({"to": "refund", "with": {"amount": 5}, "seconds": 2})).await;

    let approval = approve(&second, held.approval_id().unwrap()).await.unwrap();

    assert!(approval.outcome.unwrap().into_result().unwrap_err().message.contains("within 2s"));
}

#[tokio::test]
async fn its_policies_judge_a_stored_approval_by_the_input_that_it_was_given() {
    let till = Till::open();
    let agent = with_door(door(), till.guarded()).await;
    for phase in [Phase::Invocation, Phase::Execution] {
        let held = knock(&agent, to_refund()).await;
        let no = Policy::new("no", move |call| {
            let is_this = call.phase() == phase && *call.input() == to_refund();
            if is_this { Decision::deny("No.") } else { Decision::Allow }
        });
        let policy = mount(&agent, at_the_door(no.recheck())).await;
        assert_eq!(outcome(approve(&agent, held.approval_id().unwrap()).await), "POLICY_DENIED");
        policy.dispose().await.unwrap();
    }
    assert_eq!(till.runs(), 0);
}

#[tokio::test]
async fn a_correction_cannot_pass_by_its_policies() {
    let till = Till::open();
    let limit = Policy::new("limit", |call| match call.input()["with"]["amount"].as_u64() {
        Some(..=100) => Decision::Allow,
        _ => Decision::deny("That is too much."),
    });
    let agent = with_door(door().policy(limit), till.guarded()).await;
    mount(&agent, ApprovalType::fallback().allow_edits(true)).await;
    let held = knock(&agent, to_refund()).await;

    let decision = ApprovalDecision::approve(TestAgent::approver()).input(json!({"amount": 5000}));
    let decided = agent.decide(held.approval_id().unwrap(), decision).await;

    assert_eq!((outcome(decided), till.runs()), ("FORBIDDEN", 0));
}

#[tokio::test]
async fn an_idempotency_key_yields_one_execution() {
    let till = Till::open();
    let agent = with_door(door(), till.tool()).await;
    let keyed = |input| CallRequest::new(TestAgent::actor(), "door", input).idempotency_key("key");
    for _ in 0..2 {
        assert_eq!(code(&agent.call(keyed(to_refund())).await.unwrap()), "ok");
    }
    let other = agent.call(keyed(json!({"to": "refund", "with": {"amount": 6}}))).await;
    assert!(matches!(other, Err(harness_agent::Error::Conflict { .. })));
    assert_eq!(till.runs(), 1);
}

#[tokio::test(start_paused = true)]
async fn after_a_crash_the_class_of_what_is_behind_decides() {
    for (side_effect, is_idempotent, expected, starts) in [
        (SideEffect::Read, false, "ok", 2),
        (SideEffect::Write, true, "ok", 2),
        (SideEffect::Write, false, "OUTCOME_UNKNOWN", 1),
    ] {
        let (store, probe) = (Store::memory(), Probe::held(side_effect, "probe"));
        let tool = behind(if is_idempotent { probe.tool().idempotent() } else { probe.tool() });
        let start = |script| host(&store, [script]).plugin(door()).plugin(tool.clone()).start();
        crash_after(async || {
            let agent =
                start(Script::call("door", json!({"to": "probe", "with": {}}))).await.unwrap();
            let turn = begin(&agent, "go").await;
            probe.gate.reached().await;
            (agent, turn)
        });

        probe.gate.open();
        let agent = start(done()).await.unwrap();
        agent.advance_clock(TWO_DAYS).await.unwrap();
        begin(&agent, "go").await.finish().await.unwrap();
        assert_eq!(codes(&agent).await, [expected]);
        assert_eq!(probe.keys(), vec![probe.keys()[0].clone(); starts]);
    }
}
