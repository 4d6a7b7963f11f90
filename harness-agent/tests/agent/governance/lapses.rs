//! Guards whose plugins are away by accident, against those that are removed or replaced.

use std::sync::Arc;

use harness_agent::{
    Agent, ApprovalType, AuditSink, CallContext, ContextHook, Decision, Middleware, Policy,
    testing::{Gate, TestAgent},
};
use harness_core::{Fiber, Mount, ServiceKey, plugin};

use super::fixtures::*;

const HEALTHY: ServiceKey<bool> = ServiceKey::new("healthy");

#[derive(Clone, Copy, Debug)]
enum Lapse {
    Restarting,
    ParentWaiting,
    ParentFailed,
}

const LAPSES: [Lapse; 3] = [Lapse::Restarting, Lapse::ParentWaiting, Lapse::ParentFailed];

fn health(is_healthy: bool) -> Mount {
    Mount::new(plugin("health", move |ctx| async move {
        ctx.provide(&HEALTHY, Arc::new(is_healthy))?;
        Ok(())
    }))
}

fn parent_of(child: Mount) -> Mount {
    let parent = plugin("parent", move |ctx| {
        let child = child.clone();
        async move {
            ctx.require(&HEALTHY)?.then_some(()).ok_or("unwell")?;
            ctx.mount(child)?;
            Ok(())
        }
    });
    parent.requiring(&HEALTHY).into()
}

impl Lapse {
    /// Mounts `guard` and makes it lapse. Disposing of the fiber removes it for good.
    async fn of(self, agent: &TestAgent, guard: impl Into<Mount>) -> Fiber {
        if let Self::Restarting = self {
            let (fiber, gate) = (mount(agent, guard).await, Gate::new());
            let held = gate.clone();
            drop(fiber.restart(plugin("slow", move |_| {
                let gate = held.clone();
                async move {
                    gate.pass().await;
                    Ok(())
                }
            })));
            gate.reached().await;
            return fiber;
        }
        let service = mount(agent, health(true)).await;
        let fiber = mount(agent, parent_of(guard.into())).await;
        agent.kernel().settled().await;
        match self {
            Self::ParentFailed => drop(service.replace(health(false)).await.unwrap()),
            _ => service.dispose().await.unwrap(),
        }
        agent.kernel().settled().await;
        fiber
    }
}

#[tokio::test(start_paused = true)]
async fn no_call_runs_while_a_guard_has_lapsed_and_calls_run_once_it_is_disposed() {
    let guards: [(Mount, _); 4] = [
        (always("limits", Decision::Allow).into(), "POLICY_FAILED"),
        (ContextHook::new(|_| async { Ok(CallContext::new(())) }).into(), "INTERNAL_ERROR"),
        (Middleware::new("around", |_, next| next.run()).into(), "POLICY_FAILED"),
        (AuditSink::new("sink", |_| async { Ok(()) }).into(), "AUDIT_UNAVAILABLE"),
    ];
    for (guard, expected) in guards {
        for lapse in LAPSES {
            let till = Till::open();
            let agent =
                TestAgent::builder().plugin(till.tool()).configure(|it| it.strict_audit = true);
            let agent = agent.start().await.unwrap();
            let fiber = lapse.of(&agent, guard.clone()).await;
            assert_eq!((code(&refund(&agent, 1).await), till.runs()), (expected, 0), "{lapse:?}");

            fiber.dispose().await.unwrap();
            assert_eq!(code(&refund(&agent, 1).await), "ok", "{lapse:?} of {guard:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_lapsed_policy_judges_again_once_it_is_back() {
    let agent = agent_with(Till::open().tool()).await;
    Lapse::ParentWaiting.of(&agent, always("no", Decision::deny("No."))).await;
    assert!(refund(&agent, 1).await.into_result().unwrap_err().retryable);

    mount(&agent, health(true)).await;
    agent.kernel().settled().await;
    assert_eq!(code(&refund(&agent, 1).await), "POLICY_DENIED");
}

#[tokio::test(start_paused = true)]
async fn a_lapsed_approval_type_gives_nobody_the_default_right() {
    for lapse in LAPSES {
        let agent = agent_with(Till::open().guarded()).await;
        let id = ask(&agent, 1).await;
        let fiber = lapse.of(&agent, ApprovalType::new("default").roles(["owner"])).await;
        assert_eq!(outcome(approve(&agent, &id).await), "POLICY_FAILED");
        assert_eq!(
            agent.pending(&TestAgent::approver()).await.unwrap_err().code(),
            "POLICY_FAILED"
        );

        fiber.dispose().await.unwrap();
        assert_eq!(outcome(approve(&agent, &id).await), "ok");
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_being_checked_at_shutdown_does_not_skip_the_middleware() {
    let (till, gate) = (Till::open(), Gate::new());
    let held = gate.clone();
    let slow = Policy::new_async("slow", move |_| {
        let gate = held.clone();
        async move {
            gate.pass().await;
            Ok(Decision::Allow)
        }
    });
    let agent = TestAgent::builder().plugin(till.tool().policy(slow));
    let agent = agent.stub("refund", |_| Ok("stubbed".into())).start().await.unwrap();
    let shut_down = async {
        gate.reached().await;
        let shutdown = agent.kernel().shutdown();
        gate.open();
        shutdown.await.unwrap();
    };

    let (answer, ()) = tokio::join!(refund(&agent, 1), shut_down);
    assert!(answer.code().is_some());
    assert_eq!(till.runs(), 0);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_policy_that_is_replaced_under_load_is_never_absent() {
    let agent = agent_with(Till::open().tool()).await;
    let no = |n: usize| always(&format!("no {n}"), Decision::deny("No."));
    let (fiber, stop) = (mount(&agent, no(0)).await, tokio_util::sync::CancellationToken::new());
    let callers = [(); 2].map(|()| {
        let (agent, stop) = (Agent::clone(&agent), stop.clone());
        tokio::spawn(async move {
            while !stop.is_cancelled() {
                assert_eq!(code(&refund(&agent, 1).await), "POLICY_DENIED");
                tokio::task::yield_now().await;
            }
        })
    });

    for n in 1..200 {
        fiber.replace(no(n / 2)).await.unwrap().await.unwrap();
    }
    stop.cancel();
    futures::future::try_join_all(callers).await.unwrap();
}
