//! A turn that is limited to named tools.

use harness_agent::{Error, Paging, SideEffect, Surface, testing::TestAgent};

use super::fixtures::*;

#[tokio::test(start_paused = true)]
async fn the_model_is_offered_and_can_call_only_those() {
    for (names, offered, expected) in [
        (&["orders.get"][..], &["orders_get"][..], "ok CAPABILITY_NOT_FOUND"),
        (&["orders_get"], &["orders_get"], "ok CAPABILITY_NOT_FOUND"),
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
async fn a_name_that_is_misspelt_hidden_or_unexposed_is_refused_in_the_same_words() {
    let agent = scripted([])
        .plugin(constant("orders.get", 1))
        .plugin(constant("secret", 1).policy(hiding()))
        .plugin(constant("direct", 1).expose([Surface::Direct]));
    let agent = agent.start().await.unwrap();
    for name in ["orders.gte", "secret", "direct", ""] {
        let request = TestAgent::request("go").invocation("i").tools(["orders.get", name]);
        let refusal = format!("`tools` names \"{name}\", which is none of your tools");
        assert_eq!(agent.ask(request).await, Err(Error::Invalid(refusal)));
    }
    let sessions = agent.sessions(&TestAgent::actor(), Paging::default()).await.unwrap();
    assert_eq!((sessions.items.len(), agent.model().requests().len()), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn a_repeat_gets_its_result_after_the_tool_has_gone() {
    let agent = scripted([done()]).start().await.unwrap();
    let tool = constant("orders.get", 1).register(agent.kernel()).unwrap();
    let request = |id| TestAgent::request("go").invocation(id).tools(["orders.get"]);
    let reply = agent.ask(request("first")).await.unwrap();

    tool.undo();
    assert_eq!(agent.ask(request("first")).await, Ok(reply));
    assert_eq!(agent.ask(request("second")).await.unwrap_err().code(), "INVALID_REQUEST");
}
