//! What an actor is offered.

use harness_agent::{AuditKind, Decision, Filter, Policy, Surface, testing::TestAgent};
use harness_core::Actor;
use serde_json::json;

use super::fixtures::*;

/// The ids, with `?` after each that needs approval.
async fn offered(agent: &TestAgent, actor: &Actor, filter: Filter) -> String {
    let listed = agent.describe(actor, Surface::Agent, &filter).await.unwrap();
    let mark = |needs_approval| if needs_approval { "?" } else { "" };
    let ids = listed.iter().map(|it| format!("{}{}", it.id, mark(it.requires_approval())));
    ids.collect::<Vec<_>>().join(" ")
}

#[tokio::test]
async fn a_filter_selects_among_what_is_exposed() {
    let agent = agent_with(constant("orders.list", 1).tags(["safe"])).await;
    mount(&agent, constant("orders.get", 1)).await;
    mount(&agent, constant("orders.purge", 1).tags(["safe"]).expose([Surface::Direct])).await;
    mount(&agent, constant("users.get", 1).tags(["safe", "people"])).await;
    mount(&agent, constant("scoped", 1).scope("team")).await;

    let all = Filter::default;
    let cases = [
        (all(), "orders.get orders.list users.get"),
        (all().ids(["orders.*"]), "orders.get orders.list"),
        (all().tags(["people", "unused"]), "users.get"),
        (all().ids(["orders.*"]).tags(["safe"]), "orders.list"),
        (all().ids(["s*"]).scope("team"), "scoped"),
        (all().ids([""; 0]), ""),
    ];
    for (filter, expected) in cases {
        assert_eq!(offered(&agent, &TestAgent::actor(), filter).await, expected);
    }
}

#[tokio::test]
async fn discovery_policies_withhold_and_mark_for_each_actor() {
    let by_id = Policy::discovery("by id", |call| match &*call.capability().id {
        _ if call.actor().has_role("staff") => Decision::Allow,
        "asks" => demand().into(),
        "denied" => Decision::deny("No."),
        "fails" => panic_quietly(),
        "hidden" => Decision::Hide,
        _ => Decision::Allow,
    });
    let agent = agent_with(by_id).await;
    for id in ["asks", "denied", "fails", "hidden"] {
        mount(&agent, constant(id, 1)).await;
    }
    mount(&agent, constant("own", 1).policy(hiding())).await;
    mount(&agent, Till::open().guarded().policy(always("late", Decision::deny("No.")))).await;

    let (guest, staff) = (TestAgent::actor(), TestAgent::actor().with_roles(["staff"]));
    assert_eq!(offered(&agent, &guest, Filter::default()).await, "asks? refund?");
    assert_eq!(
        offered(&agent, &staff, Filter::default()).await,
        "asks denied fails hidden refund?"
    );
    let audited: Vec<_> = agent.audit_records().iter().map(|it| (it.kind, it.count)).collect();
    assert_eq!(audited, [(AuditKind::Discovered, Some(2)), (AuditKind::Discovered, Some(5))]);
}

#[tokio::test]
async fn a_listing_serialises_with_its_metadata() {
    let agent = agent_with(Till::open().guarded()).await;
    let listed = agent.describe(&TestAgent::actor(), Surface::Direct, &Filter::default()).await;
    let expected = json!([{
        "id": "refund", "toolName": "refund", "description": "Give money back.",
        "inputSchema": requiring("amount"), "expose": ["agent", "direct"], "sideEffect": "write",
        "risk": "low", "tags": [], "timeoutMs": 30_000, "idempotent": false, "requiresApproval": true,
        "approval": {"required": true, "type": "default", "expiresInMs": 86_400_000},
    }]);
    assert_eq!(json!(listed.unwrap()), expected);
}

#[tokio::test(start_paused = true)]
async fn a_session_is_audited_for_a_listing_only_when_that_changes() {
    let agent = scripted([calls(&["one"]), done(), done(), done()]).plugin(constant("one", 1));
    let agent = agent.start().await.unwrap();
    agent.say("first").await.unwrap();
    agent.say("second").await.unwrap();
    mount(&agent, constant("two", 2)).await;
    agent.say("third").await.unwrap();

    let listings = agent.audit_records().into_iter().filter(|it| it.kind == AuditKind::Discovered);
    assert_eq!(Vec::from_iter(listings.map(|it| it.count)), [Some(1), Some(2)]);
}
