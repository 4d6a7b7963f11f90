//! Approvers that a call waits for.

use std::future::ready;

use harness_agent::{
    ApprovalDecision, ApprovalType, Decision,
    testing::{Gate, TestAgent},
};
use harness_core::{Actor, Mount};

use super::fixtures::*;

fn answering(name: &str, decision: ApprovalDecision) -> ApprovalType {
    ApprovalType::new(name).inline(move |_| ready(Ok(decision.clone())))
}

fn approving_after(gate: &Gate) -> ApprovalType {
    let gate = gate.clone();
    ApprovalType::fallback().inline(move |_| {
        let gate = gate.clone();
        async move {
            gate.pass().await;
            Ok(ApprovalDecision::approve(TestAgent::approver()))
        }
    })
}

#[tokio::test]
async fn the_call_runs_only_on_a_yes_from_someone_with_the_right() {
    let yes = |by| answering("default", ApprovalDecision::approve(by));
    let lacks_right = "denied(approver_lacks_right)";
    let cases = [
        (yes(TestAgent::approver()), "ok", "approved started completed"),
        (
            answering("default", ApprovalDecision::reject(TestAgent::approver())),
            "APPROVAL_REJECTED",
            "rejected(rejected)",
        ),
        (yes(Actor::user("passer-by")), "FORBIDDEN", lacks_right),
        (yes(TestAgent::approver().with_tenant("other")), "FORBIDDEN", lacks_right),
        (yes(TestAgent::actor()), "APPROVAL_SELF_APPROVAL", lacks_right),
        (
            ApprovalType::fallback().inline(|_| panic_quietly::<std::future::Ready<_>>()),
            "INTERNAL_ERROR",
            "denied(approver_failed)",
        ),
    ];
    for (approver, expected, audited) in cases {
        let till = Till::open();
        let agent = agent_with(till.guarded()).await;
        mount(&agent, approver).await;

        assert_eq!(code(&refund(&agent, 5).await), expected);
        assert_eq!(till.runs(), usize::from(expected == "ok"));
        assert_eq!(trail(&agent), format!("requested approval_requested {audited}"));
        assert_eq!(agent.pending(&TestAgent::approver()).await.unwrap(), []);
    }
}

#[tokio::test]
async fn every_type_must_say_yes_and_one_without_an_approver_makes_it_wait() {
    let large = always("large", demand().of_type("manager"));
    let agent = agent_with(Till::open().guarded().policy(large)).await;
    mount(&agent, answering("default", ApprovalDecision::approve(TestAgent::approver()))).await;
    assert_eq!(code(&refund(&agent, 5).await), "approval-required");

    mount(&agent, answering("manager", ApprovalDecision::reject(TestAgent::approver()))).await;
    assert_eq!(code(&refund(&agent, 6).await), "APPROVAL_REJECTED");
}

#[tokio::test]
async fn what_changes_during_the_wait_still_counts() {
    let till = Till::open();
    let changes: [(Mount, _); 2] = [
        (at_revision("2", till.guarded()), "APPROVAL_RESUME_MISMATCH"),
        (
            at_revision("1", till.guarded().policy(always("no", Decision::deny("No.")))),
            "POLICY_DENIED",
        ),
    ];
    for (changed, expected) in changes {
        let gate = Gate::new();
        let agent = agent_with(approving_after(&gate)).await;
        let shop = mount(&agent, at_revision("1", till.guarded())).await;
        let change = async {
            gate.reached().await;
            shop.replace(changed).await.unwrap().await.unwrap();
            gate.open();
        };
        assert_eq!(code(&tokio::join!(refund(&agent, 5), change).0), expected);
    }
    assert_eq!(till.runs(), 0);
}

#[tokio::test]
async fn cancelling_the_turn_ends_the_wait() {
    let (till, gate) = (Till::open(), Gate::new());
    let agent = scripted([refund_call(5)]).plugin(till.guarded()).plugin(approving_after(&gate));
    let agent = agent.start().await.unwrap();
    let turn = begin(&agent, "refund").await;
    gate.reached().await;

    turn.cancel().await.unwrap();

    assert_eq!(turn.finish().await, Err(CANCELLED));
    assert_eq!((codes(&agent).await, till.runs()), (vec!["CANCELLED".to_owned()], 0));
}
