//! A handler that calls another capability.

use std::time::Duration;

use harness_agent::{
    Agent, Call, Capability, Decision, HandlerError, NoInput, Policy, SideEffect,
    testing::TestAgent,
};
use serde_json::{Value, json};

use super::fixtures::*;

/// The capability `outer`, which calls `inner` and answers with the code of that.
fn outer(agent: &Agent, side_effect: SideEffect, inner: &'static str) -> Capability {
    let agent = agent.clone();
    let handler = move |_: Value, call: Call| {
        let agent = agent.clone();
        async move { Ok(code(&agent.call_within(&call, inner, json!({"amount": 1})).await)) }
    };
    exposed(Capability::new(side_effect, "outer", "It calls another.", handler))
        .input_schema(json!({"type": "object"}))
}

#[tokio::test]
async fn it_runs_as_the_same_actor_under_a_key_of_its_own() {
    let till = Till::open();
    let agent = agent_with(till.tool()).await;
    mount(&agent, outer(&agent, SideEffect::Write, "refund")).await;
    for _ in 0..2 {
        assert_eq!(invoke(&agent, "outer").await.into_result().unwrap(), "ok");
    }
    let [first, second] = till.calls.all().try_into().unwrap();
    assert_eq!(first.actor(), &TestAgent::actor());
    assert_ne!(first.idempotency_key(), second.idempotency_key());
}

#[tokio::test]
async fn it_gets_round_no_policy_approval_or_class() {
    let till = Till::open();
    let closed = Policy::new("closed", |_| Decision::deny("No."));
    for (inner, side_effect, is_idempotent, reason) in [
        (till.tool().policy(closed), SideEffect::Write, false, "denied("),
        (till.guarded(), SideEffect::Write, false, "nested_needs_approval"),
        (till.tool().idempotent(), SideEffect::Read, false, "nested_class"),
        (till.tool(), SideEffect::Write, true, "nested_class"),
    ] {
        let agent = agent_with(inner).await;
        let outer = outer(&agent, side_effect, "refund");
        mount(&agent, if is_idempotent { outer.idempotent() } else { outer }).await;
        assert_eq!(invoke(&agent, "outer").await.into_result().unwrap(), "POLICY_DENIED");
        assert!(trail(&agent).contains(reason), "{}", trail(&agent));
        assert_eq!(agent.pending(&TestAgent::approver()).await.unwrap(), []);
    }
    assert_eq!(till.runs(), 0);
}

#[tokio::test]
async fn it_goes_eight_deep() {
    let agent = agent_with(constant("other", 1)).await;
    mount(&agent, outer(&agent, SideEffect::Write, "outer")).await;
    assert_eq!(code(&invoke(&agent, "outer").await), "ok");
    let count = |word| trail(&agent).matches(word).count();
    assert_eq!((count("started"), count("nested_too_deep")), (9, 1));
}

#[tokio::test(start_paused = true)]
async fn it_is_cancelled_with_the_outer_call() {
    let till = Till::held();
    let agent = agent_with(till.tool()).await;
    mount(&agent, outer(&agent, SideEffect::Write, "refund").timeout(Duration::from_secs(1))).await;
    let _ = invoke(&agent, "outer").await;
    assert!(till.calls.all()[0].is_cancelled());
}

#[tokio::test(start_paused = true)]
async fn a_repeat_hands_on_the_same_key_for_the_same_input() {
    let till = Till::open();
    let agent = agent_with(till.tool().idempotent()).await;
    let caller = Agent::clone(&agent);
    let failing = Capability::write("outer", "It fails late.", move |_: NoInput, call: Call| {
        let caller = caller.clone();
        async move {
            for amount in [1, 2] {
                let _ = caller.call_within(&call, "refund", json!({"amount": amount})).await;
            }
            Err::<(), _>(HandlerError::transient("Again."))
        }
    });
    mount(&agent, exposed(failing).idempotent().retry(1, Duration::ZERO)).await;
    let _ = invoke(&agent, "outer").await;

    let calls = till.calls.all();
    let keys: Vec<_> = calls.iter().map(Call::idempotency_key).collect();
    assert_eq!(keys[..2], keys[2..]);
    assert_ne!(keys[0], keys[1]);
}
