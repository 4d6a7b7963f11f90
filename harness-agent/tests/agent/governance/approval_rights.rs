//! Who may see and decide an approval.

use harness_agent::{ApprovalDecision, ApprovalQuery, ApprovalType, Paging, testing::TestAgent};
use harness_core::Actor;

use super::{fixtures::*, stores::*};

on_every_store! {
    a_decider_needs_the_right_for_every_type,
    a_fallback_describes_only_the_types_that_have_no_description,
    another_tenant_cannot_see_it,
    a_list_holds_only_what_its_reader_asked_for_or_may_decide,
}

fn holder(roles: &[&str]) -> Actor {
    Actor::user("holder").with_roles(roles.iter().copied())
}

async fn approved_by(agent: &TestAgent, id: &str, decider: Actor) -> &'static str {
    outcome(agent.decide(id, ApprovalDecision::approve(decider)).await)
}

async fn a_decider_needs_the_right_for_every_type(place: Place) {
    let till = Till::open();
    let agent =
        place.agent(till.guarded().policy(always("large", demand().of_type("manager")))).await;
    mount(&agent, ApprovalType::new("manager").roles(["lead", "owner"]).allow_requester(true))
        .await;
    let id = ask(&agent, 5).await;

    for roles in [&[][..], &["approve"], &["lead"], &["admin"]] {
        assert_eq!(approved_by(&agent, &id, holder(roles)).await, "FORBIDDEN");
        let rejection = agent.decide(&id, ApprovalDecision::reject(holder(roles))).await;
        assert_eq!(outcome(rejection), "FORBIDDEN");
    }
    assert_eq!(approved_by(&agent, &id, TestAgent::actor()).await, "APPROVAL_SELF_APPROVAL");
    assert_eq!(till.runs(), 0);
    assert_eq!(approved_by(&agent, &id, holder(&["approve", "owner"])).await, "ok");
}

async fn a_fallback_describes_only_the_types_that_have_no_description(place: Place) {
    let agent = place.agent(Till::open().guarded()).await;
    mount(&agent, ApprovalType::fallback().roles(["owner"])).await;
    let (first, second) = (ask(&agent, 1).await, ask(&agent, 2).await);
    assert_eq!(approved_by(&agent, &first, holder(&["approve"])).await, "FORBIDDEN");
    assert_eq!(approved_by(&agent, &first, holder(&["owner"])).await, "ok");

    mount(&agent, ApprovalType::new("default")).await;
    assert_eq!(approved_by(&agent, &second, holder(&["owner"])).await, "FORBIDDEN");
}

async fn another_tenant_cannot_see_it(place: Place) {
    let agent = place.agent(Till::open().guarded()).await;
    let waiting = agent.call(refund_by(TestAgent::actor().with_tenant("acme"), 5)).await.unwrap();
    let id = waiting.approval_id().unwrap();

    let namesake = TestAgent::actor().with_tenant("other");
    for stranger in [TestAgent::approver(), TestAgent::approver().with_tenant("other"), namesake] {
        assert_eq!(agent.pending(&stranger).await.unwrap(), []);
        assert_eq!(agent.approval(&stranger, id).await.unwrap_err().code(), "NOT_FOUND");
        assert_eq!(approved_by(&agent, id, stranger).await, "NOT_FOUND");
    }
    assert_eq!(approved_by(&agent, id, TestAgent::approver().with_tenant("acme")).await, "ok");
}

async fn a_list_holds_only_what_its_reader_asked_for_or_may_decide(place: Place) {
    let agent = place.agent(Till::open().guarded()).await;
    mount(&agent, constant("export", 1).approval(demand().of_type("legal"))).await;
    mount(&agent, ApprovalType::new("legal").roles(["counsel"])).await;
    let export = invoke(&agent, "export").await.approval_id().unwrap().to_owned();
    for amount in 0..5 {
        ask(&agent, amount).await;
    }

    let page = agent
        .approvals(&holder(&["counsel"]), &ApprovalQuery::default(), Paging::first(1))
        .await
        .unwrap();
    assert_eq!((&page.items[0].id, page.next_cursor), (&export, None));
    for (reader, count) in [(TestAgent::actor(), 6), (TestAgent::approver(), 5), (holder(&[]), 0)] {
        assert_eq!(agent.pending(&reader).await.unwrap().len(), count);
    }
    assert_eq!(
        agent.approval(&TestAgent::approver(), &export).await.unwrap_err().code(),
        "FORBIDDEN"
    );
}
