//! The application's hook that builds each call's context.

use std::future::ready;

use harness_agent::{
    CallContext, ContextHook, Decision, HandlerError, Policy, Store, testing::TestAgent,
};
use harness_core::Actor;

use super::fixtures::*;

#[derive(Debug, PartialEq)]
struct Plan(&'static str);

fn on_plan(plan: &'static str) -> ContextHook {
    ContextHook::new(move |call| {
        ready(Ok(CallContext::new(Plan(plan))
            .with_actor(Actor::user(call.actor().id()).with_roles([plan]))))
    })
}

fn closed() -> ContextHook {
    ContextHook::new(|_| ready(Err(HandlerError::forbidden("The account is closed."))))
}

#[tokio::test]
async fn policies_and_the_handler_get_the_typed_context_and_the_refreshed_actor() {
    let gold = Policy::discovery("gold", |call| {
        let is_gold = call.context() == Some(&Plan("gold")) && call.actor().has_role("gold");
        if is_gold { Decision::Allow } else { Decision::Hide }
    });
    let till = Till::open();
    let agent = agent_with(till.tool().policy(gold)).await;
    assert_eq!(code(&refund(&agent, 1).await), "CAPABILITY_NOT_FOUND");

    mount(&agent, on_plan("gold")).await;
    let _ = agent.call(refund_by(TestAgent::actor().with_roles(["stale"]), 1)).await.unwrap();

    let call = &till.calls.all()[0];
    assert_eq!((call.context(), call.context::<u8>()), (Some(&Plan("gold")), None));
    assert_eq!(call.actor().roles().collect::<Vec<_>>(), ["gold"]);
}

#[tokio::test]
async fn the_hook_cannot_make_the_call_another_actors() {
    for other in [Actor::user("root"), TestAgent::actor().with_tenant("acme")] {
        let agent = agent_with(Till::open().tool()).await;
        let swap = move |_| ready(Ok(CallContext::new(()).with_actor(other.clone())));
        mount(&agent, ContextHook::new(swap)).await;
        assert_eq!(code(&refund(&agent, 1).await), "INTERNAL_ERROR");
    }
}

#[tokio::test]
async fn a_refused_actor_is_offered_nothing_and_learns_of_nothing() {
    let agent = scripted([calls(&["refund", "nothing"]), done()]).plugin(Till::open().tool());
    let agent = agent.plugin(closed()).start().await.unwrap();
    agent.say("refund").await.unwrap();

    assert!(agent.model().requests()[0].tools.is_empty());
    assert_eq!(codes(&agent).await, ["FORBIDDEN"; 2]);
}

#[tokio::test]
async fn the_context_is_built_afresh_when_an_approval_is_resumed() {
    let till = Till::open();
    let agent = agent_with(till.guarded()).await;
    let hook = mount(&agent, on_plan("gold")).await;
    let id = ask(&agent, 1).await;
    hook.replace(on_plan("free")).await.unwrap();
    assert_eq!(ask(&agent, 1).await, id, "other roles do not make it another call");

    approve(&agent, &id).await.unwrap();

    let call = &till.calls.all()[0];
    assert_eq!((call.context(), call.actor().has_role("gold")), (Some(&Plan("free")), false));
}

#[tokio::test(start_paused = true)]
async fn the_hook_runs_again_when_a_turn_is_taken_over() {
    for (hook, expected, runs) in [(on_plan("gold"), "ok", 2), (closed(), "OUTCOME_UNKNOWN", 1)] {
        let (store, till) = (Store::memory(), Till::held());
        let a_host = |script| host(&store, [script]).plugin(till.tool().idempotent());
        crash_after(async || {
            let agent = a_host(refund_call(1)).start().await.unwrap();
            (begin(&agent, "go").await, till.gate.reached().await, agent)
        });
        till.gate.open();

        let agent = a_host(done()).plugin(hook).start().await.unwrap();
        begin(&agent, "go").await.finish().await.unwrap();

        assert_eq!((codes(&agent).await, till.runs()), (vec![expected.to_owned()], runs));
        assert!(till.calls.all()[1..].iter().all(|call| call.context() == Some(&Plan("gold"))));
    }
}
