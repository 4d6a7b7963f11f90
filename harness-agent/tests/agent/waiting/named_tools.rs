//! A turn that is limited to named tools.

use harness_agent::{SideEffect, testing::TestAgent};

use super::fixtures::*;

#[tokio::test(start_paused = true)]
async fn the_model_is_offered_and_can_call_only_those() {
    for (names, offered, expected) in [
        (&["orders.get"][..], &["orders_get"][..], "ok CAPABILITY_NOT_FOUND"),
        (&["orders_get", "unknown"], &["orders_get"], "ok CAPABILITY_NOT_FOUND"),
        (&[], &[], "CAPABILITY_NOT_FOUND CAPABILITY_NOT_FOUND"),
    ] {
        let save = Probe::open(SideEffect::Write, "save");
        let agent = scripted([calls(&["orders_get", "save"]), done(), done()]);
        let agent = agent.plugin(constant("orders.get", 1)).plugin(save.tool());
        let agent = agent.start().await.unwrap();

        agent.ask(TestAgent::request("go").tools(names.iter().copied())).await.unwrap();

        for request in agent.model().requests() {
            assert_eq!(Vec::from_iter(request.tools.iter().map(|it| it.name())), offered);
        }
        assert_eq!((&*told_codes(&agent), save.starts()), (expected, 0));
        assert!(trail(&agent).ends_with("denied(not_in_turn)"));
        agent.say("next").await.unwrap();
        assert_eq!(agent.model().requests()[2].tools.len(), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn naming_a_tool_does_not_show_what_a_policy_hides() {
    let agent =
        scripted([calls(&["secret"]), done()]).plugin(constant("secret", 1).policy(hiding()));
    let agent = agent.start().await.unwrap();
    agent.ask(TestAgent::request("go").tools(["secret"])).await.unwrap();
    assert_eq!(agent.model().requests()[0].tools, []);
    assert_eq!(told_codes(&agent), "CAPABILITY_NOT_FOUND");
}
