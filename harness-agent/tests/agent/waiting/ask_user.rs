//! The tool with which a model asks its user.

use harness_agent::{
    AskUser, Filter, SideEffect, Store, Surface,
    testing::{Gate, Script, TestAgent},
};
use serde_json::json;

use super::fixtures::*;

fn question(text: &str) -> Script {
    Script::call("user_ask", json!({ "question": text }))
}

async fn asking(scripts: impl IntoIterator<Item = Script>) -> TestAgent {
    scripted(scripts).plugin(AskUser::default()).start().await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn the_next_message_is_the_answer_on_any_host() {
    let store = Store::memory();
    let call = Script::call("user_ask", json!({"question": "Which?", "choices": ["red", "blue"]}));
    let first = host(&store, [call]).plugin(AskUser::default()).start().await.unwrap();
    let second = host(&store, [done()]).plugin(AskUser::default()).start().await.unwrap();
    let asked = begin(&first, "go").await.finish().await.unwrap();
    assert_eq!(asked.message.content, "Which? (red / blue)");

    let reply = second.say("green").await.unwrap();

    assert_eq!(shape(&second), "user call(user_ask) tool");
    assert_eq!(last_result(&second), ok(json!({"answer": "green"})));
    assert_eq!(sequel(&second).await, ">green | resolved ok | done | Completed");
    assert_eq!(job(&first).await.unwrap().turn_id, reply.turn_id);
}

#[tokio::test(start_paused = true)]
async fn the_answer_goes_on_with_the_options_of_the_request_that_asked() {
    let agent = scripted([question("Which?"), done()]).plugin(AskUser::default());
    let agent = agent.plugin(constant("other", 1)).start().await.unwrap();
    let request = TestAgent::request("go").instructions("Be brief.").sampling("seed", 7);
    agent.ask(request.tools(["user.ask"])).await.unwrap();

    agent.say("red").await.unwrap();

    let [before, mut after] = agent.model().requests().try_into().unwrap();
    after.messages.truncate(1);
    assert_eq!(after, before);
}

#[tokio::test(start_paused = true)]
async fn so_does_a_host_that_takes_over_the_turn_of_the_answer() {
    let (store, gate) = (Store::memory(), Gate::new());
    crash_after(async || {
        let agent = host(&store, [question("Which?"), halfway(&gate)]).plugin(AskUser::default());
        let agent = agent.start().await.unwrap();
        agent.ask(TestAgent::request("go").invocation("go").sampling("seed", 7)).await.unwrap();
        (begin(&agent, "red").await, gate.reached().await, agent)
    });

    let agent = host(&store, [done()]).plugin(AskUser::default()).start().await.unwrap();

    job(&agent).await.unwrap();
    assert_eq!(agent.model().requests()[0].sampling["seed"], 7);
    assert_eq!(told(&agent), [ok(json!({"answer": "red"}))]);
}

#[tokio::test(start_paused = true)]
async fn the_user_may_answer_by_its_id_instead() {
    let agent = asking([question("Which?"), done(), done()]).await;
    let (id, user) = (wait(&agent).await, TestAgent::actor());

    let invalid = agent.complete_as(&user, &id, Ok(json!("red"))).await;
    assert_eq!(invalid.unwrap_err().code(), "OUTPUT_INVALID");
    agent.complete_as(&user, &id, Ok(json!({"answer": "red"}))).await.unwrap();

    agent.say("thanks").await.unwrap();
    assert_eq!(shape(&agent), "user call(user_ask) tool assistant user");
    assert_eq!(told(&agent), [ok(json!({"answer": "red"}))]);
    check_requests(&agent).await;
}

#[tokio::test(start_paused = true)]
async fn what_was_planned_before_the_answer_does_not_start() {
    let wipe = Probe::open(SideEffect::Destructive, "wipe");
    let agent = asking([question("Wipe it?").then_call("wipe", json!({})), done()]).await;
    mount(&agent, wipe.tool()).await;
    wait(&agent).await;

    agent.say("No").await.unwrap();

    assert_eq!((&*told_codes(&agent), wipe.starts()), ("ok NOT_STARTED", 0));
    check_requests(&agent).await;
}

#[tokio::test(start_paused = true)]
async fn a_message_that_was_sent_before_the_question_does_not_answer_it() {
    let gate = Gate::new();
    let asks = halfway(&gate).then_call("user_ask", json!({"question": "Wipe it?"}));
    let agent = asking([asks, done()]).await;
    let (_first, ()) = (begin(&agent, "go").await, gate.reached().await);
    let early = agent.start(TestAgent::request("yes")).await.unwrap();
    gate.open();

    early.finish().await.unwrap();

    assert_eq!(told(&agent)[0]["status"], "deferred");
    assert_eq!(agent.model().last_message(), "yes");
}

#[tokio::test(start_paused = true)]
async fn nor_does_one_that_was_sent_while_an_earlier_call_of_that_answer_ran() {
    let slow = Probe::held(SideEffect::Write, "slow");
    let asks = calls(&["slow"]).then_call("user_ask", json!({"question": "Wipe it?"}));
    let agent = asking([asks, done()]).await;
    mount(&agent, slow.tool()).await;
    let (_first, ()) = (begin(&agent, "go").await, slow.gate.reached().await);
    let early = agent.start(TestAgent::request("yes")).await.unwrap();
    slow.gate.open();

    early.finish().await.unwrap();

    assert_eq!((&*told_codes(&agent), &*agent.model().last_message()), ("ok deferred", "yes"));
}

#[tokio::test(start_paused = true)]
async fn two_questions_take_a_message_each() {
    let both = question("Colour?").then_call("user_ask", json!({"question": "Size?"}));
    let agent = asking([both, done()]).await;
    assert_eq!(begin(&agent, "go").await.finish().await.unwrap().message.content, "Colour?");

    assert_eq!(agent.say("red").await.unwrap().message.content, "Size?");
    assert_eq!(agent.say("large").await.unwrap().message.content, "done");

    assert_eq!(told(&agent), ["red", "large"].map(|answer| ok(json!({ "answer": answer }))));
    assert_eq!(job(&agent).await.unwrap().message.content, "done");
    check_requests(&agent).await;
}

#[tokio::test(start_paused = true)]
async fn after_its_deadline_a_message_is_only_a_message() {
    let agent = scripted([question("Which?"), done()]).plugin(AskUser::default().within(DEADLINE));
    let agent = agent.start().await.unwrap();
    wait(&agent).await;
    agent.advance_clock(DEADLINE).await.unwrap();

    agent.say("red").await.unwrap();

    assert_eq!((&*told_codes(&agent), &*agent.model().last_message()), ("TIMEOUT", "red"));
    check_requests(&agent).await;
}

#[tokio::test(start_paused = true)]
async fn it_is_offered_only_where_someone_can_answer() {
    let agent = asking([done(), question("Anyone?"), done()]).await;
    agent.say("attended").await.unwrap();
    agent.ask(TestAgent::request("alone").unattended()).await.unwrap();

    let offered = Vec::from_iter(agent.model().requests().iter().map(|it| it.tools.len()));
    assert_eq!((offered, &*told_codes(&agent)), (vec![1, 0, 0], "CAPABILITY_NOT_FOUND"));
    for surface in [Surface::Agent, Surface::Direct, Surface::Mcp] {
        let listed = agent.describe(&TestAgent::actor(), surface, &Filter::default()).await;
        assert!(listed.unwrap().iter().all(|it| it.id != "user.ask"), "{surface}");
    }
}
