use std::time::Duration;

use harness_agent::{
    CallRequest, Capability, PromptSection, RegisterError, SideEffect, Surface,
    testing::{Gate, Script, TestAgent},
};
use serde_json::{Value, json};

use crate::support::*;

fn offered(agent: &TestAgent) -> Vec<String> {
    let request = agent.model().requests().pop().unwrap();
    request.tools.iter().map(|tool| tool.name().to_owned()).collect()
}

#[tokio::test(start_paused = true)]
async fn registration_reports_every_fault_at_once() {
    let agent = scripted([]).start().await.unwrap();
    let hopeless = Capability::read("bad id", " ", |_: Value, _| async { Ok(()) })
        .input_schema(json!({"type": 5}))
        .output_schema(json!({"$ref": "urn:example:elsewhere"}))
        .timeout(Duration::ZERO);

    let Err(RegisterError::Invalid { faults, .. }) = hopeless.register(agent.kernel()) else {
        panic!("it was not refused as invalid");
    };
    let topics =
        "the id,tool_name,description,`object`,expose,risk,timeout,input schema,output schema";
    assert_eq!(faults.len(), topics.split(',').count(), "{faults:?}");
    for (fault, topic) in faults.iter().zip(topics.split(',')) {
        assert!(fault.contains(topic), "`{fault}` is not about {topic}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_collision_of_ids_or_tool_names_leaves_nothing_behind() {
    let agent = scripted([]).plugin(constant("a.b", 1)).start().await.unwrap();
    for rival in [constant("a.b", 2).tool_name("free"), constant("a_b", 2)] {
        assert!(matches!(rival.register(agent.kernel()), Err(RegisterError::Kernel(_))));
    }
    constant("a_b", 2).tool_name("free").register(agent.kernel()).unwrap();

    let listed =
        agent.describe(&TestAgent::actor(), Surface::Agent, &Default::default()).await.unwrap();
    let names: Vec<_> = listed.iter().map(|info| (&*info.id, &*info.tool_name)).collect();
    assert_eq!(names, [("a.b", "a_b"), ("a_b", "free")]);
}

#[tokio::test(start_paused = true)]
async fn nothing_is_reachable_on_a_surface_that_it_does_not_name() {
    let probe = Probe::open(SideEffect::Write, "job");
    let agent =
        scripted([calls(&["job"]), done()]).plugin(probe.tool().expose([Surface::Workflow]));
    let agent = agent.start().await.unwrap();
    let request = CallRequest::new(TestAgent::actor(), "job", json!({}));

    agent.say("go").await.unwrap();
    assert!(
        offered(&agent).is_empty()
            && agent
                .describe(&TestAgent::actor(), Surface::Direct, &Default::default())
                .await
                .unwrap()
                .is_empty()
    );
    assert!(agent.call(request.clone()).await.unwrap().into_result().is_err());
    assert_eq!(probe.starts(), 0);
    assert_eq!(agent.call(request.workflow()).await.unwrap().into_result().unwrap(), "job");
}

#[tokio::test(start_paused = true)]
async fn unknown_and_unexposed_capabilities_give_the_same_bytes_even_for_invalid_input() {
    let script = calls(&["unknown", "hidden"]).then_call("hidden", json!("invalid"));
    let agent = scripted([script, done()]).plugin(constant("hidden", 1).expose([Surface::Mcp]));
    let agent = agent.start().await.unwrap();
    agent.say("go").await.unwrap();

    let seen = history(&agent);
    assert!(seen[2].contains("CAPABILITY_NOT_FOUND"));
    assert_eq!([&seen[3], &seen[4]], [&seen[2]; 2]);
}

#[tokio::test(start_paused = true)]
async fn the_nearest_scope_wins_and_other_scopes_are_out_of_reach() {
    let agent = scripted([calls(&["who", "parent", "sibling", "child"]), done()])
        .plugin(constant("who", "global"))
        .plugin(constant("who", "near").scope("a/b"))
        .plugin(constant("who", "far").scope("a"))
        .plugin(constant("parent", "parent").scope("a"))
        .plugin(constant("sibling", "sibling").scope("a/bb"))
        .plugin(constant("child", "child").scope("a/b/c"))
        .plugin(PromptSection::new("tone", "global"))
        .plugin(PromptSection::new("tone", "near").scope("a"))
        .plugin(PromptSection::new("other", "sibling").scope("b"));
    let agent = agent.start().await.unwrap();
    agent.ask(TestAgent::request("go").scope("a/b")).await.unwrap();

    assert_eq!(offered(&agent), ["parent", "who"]);
    assert_eq!(agent.model().requests()[0].prompt, "near");
    assert_eq!(results(&agent).await[0]["data"], "near");
    assert_eq!(codes(&agent).await[1..], ["ok", "CAPABILITY_NOT_FOUND", "CAPABILITY_NOT_FOUND"]);
}

#[tokio::test(start_paused = true)]
async fn the_order_of_mounting_does_not_change_a_request() {
    for names in [["a", "b", "c"], ["c", "a", "b"]] {
        let agent = scripted([done()])
            .plugin(PromptSection::dynamic("z", |turn| turn.actor.id().to_owned()).order(-1))
            .plugin(PromptSection::new("empty", ""));
        let agent = agent.start().await.unwrap();
        for name in names {
            mount(&agent, constant(name, 1)).await;
            mount(&agent, PromptSection::new(name, name)).await;
        }
        agent.ask(TestAgent::request("go").instructions("Be brief.")).await.unwrap();

        assert_eq!(offered(&agent), ["a", "b", "c"]);
        assert_eq!(agent.model().requests()[0].prompt, "tester\n\na\n\nb\n\nc\n\nBe brief.");
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_meets_the_tools_as_they_are_when_it_runs() {
    let gate = Gate::new();
    let script = calls(&["withdrawn", "replaced", "stricter"]).then_wait(&gate);
    let agent = scripted([script, Script::text("ok")]).start().await.unwrap();
    let withdrawn = mount(&agent, constant("withdrawn", "old")).await;
    let replaced = mount(&agent, constant("replaced", "old")).await;
    let stricter = mount(&agent, constant("stricter", "old")).await;

    let turn = begin(&agent, "go").await;
    gate.reached().await;
    assert_eq!(offered(&agent), ["replaced", "stricter", "withdrawn"]);
    withdrawn.dispose().await.unwrap();
    replaced.replace(constant("replaced", "new")).await.unwrap();
    let schema = json!({"type": "object", "required": ["n"]});
    stricter.replace(constant("stricter", "new").input_schema(schema)).await.unwrap();
    gate.open();
    turn.finish().await.unwrap();

    assert_eq!(codes(&agent).await, ["CAPABILITY_NOT_FOUND", "ok", "INPUT_INVALID"]);
    assert_eq!(results(&agent).await[1]["data"], "new");
    assert_eq!(offered(&agent), ["replaced", "stricter"]);
}

#[tokio::test(start_paused = true)]
async fn a_call_in_flight_finishes_on_the_code_that_it_started_on() {
    let old = Probe::held(SideEffect::Write, "save");
    let agent = scripted([calls(&["save", "save"]), done()]).start().await.unwrap();
    let fiber = mount(&agent, old.tool()).await;

    let turn = begin(&agent, "go").await;
    old.gate.reached().await;
    fiber.replace(constant("save", "new")).await.unwrap();
    old.gate.open();
    turn.finish().await.unwrap();

    let results = results(&agent).await;
    assert_eq!([&results[0]["data"], &results[1]["data"]], ["save", "new"]);
}
