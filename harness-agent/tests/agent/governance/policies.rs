//! How the decisions of several policies combine.

use std::time::Duration;

use harness_agent::{Attempt, Decision, Demand, Phase, Policy, testing::TestAgent};
use harness_core::BoxError;
use serde_json::json;

use super::fixtures::*;

/// What a policy can do, from the most lenient to the strictest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Act {
    Allow,
    Ask,
    Hide,
    Err,
    Panic,
    Stall,
    Deny,
}

const ACTS: [Act; 7] =
    [Act::Allow, Act::Ask, Act::Hide, Act::Err, Act::Panic, Act::Stall, Act::Deny];

impl Act {
    async fn perform(self) -> Result<Decision, BoxError> {
        match self {
            Self::Allow => Ok(Decision::Allow),
            Self::Ask => Ok(demand().into()),
            Self::Hide => Ok(Decision::Hide),
            Self::Err => Err("down".into()),
            Self::Panic => panic_quietly(),
            Self::Stall => std::future::pending().await,
            Self::Deny => Ok(Decision::deny("No.")),
        }
    }

    /// A policy that does this in `phase`, and allows in any other.
    fn policy(self, name: &str, phase: Phase) -> Policy {
        let decide =
            move |call: Attempt| (if call.phase() == phase { self } else { Self::Allow }).perform();
        match phase {
            Phase::Discovery => Policy::discovery_async(name, decide),
            Phase::Invocation => Policy::new_async(name, decide),
            _ => Policy::new_async(name, decide).recheck(),
        }
    }

    fn fails(self) -> bool {
        matches!(self, Self::Err | Self::Panic | Self::Stall)
    }

    fn code(self, phase: Phase) -> &'static str {
        match self {
            Self::Allow => "ok",
            Self::Ask if phase != Phase::Execution => "approval-required",
            Self::Hide => "CAPABILITY_NOT_FOUND",
            Self::Err | Self::Panic | Self::Stall => "POLICY_FAILED",
            Self::Ask | Self::Deny => "POLICY_DENIED",
        }
    }
}

fn every_pair() -> impl Iterator<Item = (Phase, Act, Act)> {
    let phases = [Phase::Discovery, Phase::Invocation, Phase::Execution].into_iter();
    phases.flat_map(|phase| ACTS.into_iter().flat_map(move |a| ACTS.map(|b| (phase, a, b))))
}

/// The code of a refund under these global policies. Only `ok` may run the handler.
async fn under(policies: impl IntoIterator<Item = Policy>) -> &'static str {
    let till = Till::open();
    let agent = agent_with(till.tool()).await;
    for policy in policies {
        mount(&agent, policy).await;
    }
    let code = code(&refund(&agent, 1).await);
    assert_eq!(till.runs(), usize::from(code == "ok"));
    code
}

#[tokio::test(start_paused = true)]
async fn the_stricter_of_two_wins_in_either_order_and_in_each_phase() {
    for (phase, a, b) in every_pair() {
        let conceals = phase == Phase::Discovery && [a, b].contains(&Act::Hide);
        let expected = if conceals { Act::Hide } else { a.max(b) }.code(phase);
        let pair = [a.policy("a", phase), b.policy("b", phase)];
        assert_eq!(under(pair.clone()).await, expected, "{a:?} and {b:?} at {phase}");
        assert_eq!(
            under([Policy::all("all", pair)]).await,
            expected,
            "all of {a:?} and {b:?} at {phase}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn any_takes_the_more_lenient_unless_one_fails() {
    for (phase, a, b) in every_pair() {
        let any = Policy::any("any", [a.policy("a", phase), b.policy("b", phase)]);
        let expected = if a.fails() || b.fails() { Act::Err } else { a.min(b) };
        assert_eq!(under([any]).await, expected.code(phase), "{a:?} or {b:?} at {phase}");
    }
}

#[tokio::test]
async fn a_member_that_does_not_apply_is_no_vote_in_favour() {
    let elsewhere = always("elsewhere", Decision::Allow).only(|it| it.id == "other");
    let any = Policy::any("any", [elsewhere, always("no", Decision::deny("No."))]);
    assert_eq!(under([any]).await, "POLICY_DENIED");
}

#[tokio::test]
async fn any_waits_for_the_input_if_one_member_needs_it() {
    let small = Policy::new("small", |call| match call.input()["amount"].as_u64() {
        Some(..10) => Decision::Allow,
        _ => Decision::deny("Too much."),
    });
    let agent = agent_with(Till::open().tool().policy(Policy::any("any", [hiding(), small]))).await;
    assert_eq!(code(&refund(&agent, 1).await), "ok");
    assert_eq!(code(&refund(&agent, 10).await), "CAPABILITY_NOT_FOUND");
}

#[tokio::test]
async fn only_narrows_each_time_it_is_used() {
    let no = || always("no", Decision::deny("No."));
    assert_eq!(under([no().only(|it| it.id == "refund")]).await, "POLICY_DENIED");
    assert_eq!(under([no().only(|_| false).only(|_| true)]).await, "ok");
    assert_eq!(under([Policy::all("all", [no()]).only(|_| false)]).await, "ok");
}

#[tokio::test]
async fn each_policy_is_asked_in_its_own_phases_and_sees_no_input_at_discovery() {
    let asked = Notes::new();
    let noting = |name: &'static str| {
        let asked = asked.clone();
        move |call: &Attempt| {
            asked.add(format!("{name} {} {}", call.phase(), call.input()["amount"]));
            Decision::Allow
        }
    };
    let group = [Policy::discovery("early", noting("early")), Policy::new("late", noting("late"))];
    let again = Policy::all("b", [Policy::discovery("again", noting("again"))]).recheck();
    assert_eq!(under([Policy::all("a", group), again]).await, "ok");

    let expected =
        ["early discovery null", "again discovery null", "late invocation 1", "again execution 1"];
    assert_eq!(asked.all(), expected);
}

#[tokio::test]
async fn an_own_policy_binds_only_its_capability_and_cannot_overrule_a_global_one() {
    let agent = agent_with(Till::open().tool().policy(always("own", Decision::deny("No.")))).await;
    mount(&agent, constant("other", 1).policy(always("own", Decision::Allow))).await;
    assert_eq!(code(&refund(&agent, 1).await), "POLICY_DENIED");
    assert_eq!(code(&invoke(&agent, "other").await), "ok");

    mount(&agent, always("own", Decision::deny("No."))).await;
    assert_eq!(code(&invoke(&agent, "other").await), "POLICY_DENIED");
}

#[tokio::test]
async fn demands_merge_into_one_approval_with_the_shortest_expiry() {
    let minute = Duration::from_secs(60);
    let early = Policy::discovery("early", |_| demand().into());
    let late = always("late", Demand::new("It is large.").of_type("manager").expires_in(minute));
    let agent = agent_with(Till::open().guarded().policy(early).policy(late.recheck())).await;
    let id = ask(&agent, 1).await;

    let [approval] = agent.pending(&TestAgent::approver()).await.unwrap().try_into().unwrap();
    assert_eq!(json!(approval.types), json!(["default", "manager"]));
    assert_eq!(approval.reasons, ["Refunds are checked.", "It is large."]);
    assert_eq!(approval.expires_at().duration_since(approval.created_at()).unwrap(), minute);
    assert_eq!(outcome(approve(&agent, &id).await), "ok", "a recheck counts them as met");
}

#[tokio::test]
async fn nothing_is_listed_or_run_without_a_required_policy() {
    let agent = TestAgent::builder().configure(|it| it.required_policies = vec!["limits".into()]);
    let agent = agent.plugin(Till::open().tool()).start().await.unwrap();
    let refused = refund(&agent, 1).await;
    assert_eq!(code(&refused), "POLICY_FAILED");
    assert_eq!(invoke(&agent, "nothing").await, refused);
    let tools = agent.tool_set(TestAgent::actor(), Default::default());
    assert_eq!(tools.definitions().await.unwrap_err().code(), "POLICY_FAILED");

    let limits = mount(&agent, always("limits", Decision::Allow)).await;
    assert_eq!(code(&refund(&agent, 1).await), "ok");
    limits.dispose().await.unwrap();
    assert_eq!(refund(&agent, 1).await, refused);
}
