use harness_agent::{
    Error, Paging, SideEffect, Surface, TurnError, TurnRequest,
    model::{
        FinishReason, Message, ModelError, ModelErrorKind, RouteId, ToolCall, ToolDefinition, Usage,
    },
    testing::{Script, TestAgent},
};
use serde_json::json;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn steps_go_on_until_an_answer_and_their_usage_is_summed() {
    let look = Probe::open(SideEffect::Read, "look");
    let scripts = [calls(&["look"]).usage(10, 1), done().usage(20, 2), done().usage(5, 5)];
    let agent = scripted(scripts).plugin(look.tool()).start().await.unwrap();

    let reply = agent.say("first").await.unwrap();
    assert_eq!((reply.steps, reply.usage), (2, Usage::new(30, 3)));
    assert_eq!((&*reply.message.content, reply.finish_reason), ("done", FinishReason::Stop));
    let call = &look.calls.all()[0];
    assert_eq!((call.actor().id(), call.surface()), ("tester", Surface::Agent));
    assert_eq!(call.session_id(), Some(TestAgent::SESSION));

    let reply = agent.say("second").await.unwrap();
    assert_eq!((reply.steps, reply.usage), (1, Usage::new(5, 5)));
    assert_eq!(
        history(&agent),
        ["first", "", r#"{"status":"ok","data":"look"}"#, "done", "second"]
    );
}

#[tokio::test(start_paused = true)]
async fn reads_run_together_writes_run_alone_and_results_keep_the_models_order() {
    let [slow, fast, last] = ["slow", "fast", "last"].map(|id| Probe::held(SideEffect::Read, id));
    let [save, send] = ["save", "send"].map(|id| Probe::held(SideEffect::Write, id));
    let probes = [&slow, &fast, &save, &send, &last];
    let builder = scripted([calls(&["slow", "fast", "save", "send", "last"]), done()]);
    let agent = probes.iter().fold(builder, |b, p| b.plugin(p.tool())).start().await.unwrap();
    let turn = begin(&agent, "go").await;

    fast.gate.open();
    let stages = [
        (&fast, &slow, [1, 1, 0, 0, 0]),
        (&save, &save, [1, 1, 1, 0, 0]),
        (&send, &send, [1, 1, 1, 1, 0]),
        (&last, &last, [1, 1, 1, 1, 1]),
    ];
    for (reached, released, starts) in stages {
        reached.gate.reached().await;
        assert_eq!(probes.map(Probe::starts), starts);
        released.gate.open();
    }
    turn.finish().await.unwrap();
    let order: Vec<_> = results(&agent).await.iter().map(|result| result["data"].clone()).collect();
    assert_eq!(order, ["slow", "fast", "save", "send", "last"]);
}

#[tokio::test(start_paused = true)]
async fn a_writes_start_is_stored_before_its_handler_runs() {
    let save = Probe::held(SideEffect::Write, "save");
    let agent = scripted([calls(&["save"])]).plugin(save.tool()).start().await.unwrap();
    begin(&agent, "go").await;
    save.gate.reached().await;

    let last = export(&agent).await.pop().unwrap();
    assert_eq!(last["type"], "call.started");
    assert_eq!(last["execution"]["id"], save.keys()[0]);
}

#[tokio::test(start_paused = true)]
async fn more_reads_than_run_at_once_each_get_one_result() {
    let agent = scripted([calls(&["one"; 40]), done()]).plugin(constant("one", 1));
    let agent = agent.start().await.unwrap();
    agent.say("go").await.unwrap();
    assert_eq!(codes(&agent).await, ["ok"; 40]);
}

#[tokio::test(start_paused = true)]
async fn the_step_limit_ends_the_turn_and_leaves_a_valid_history() {
    let save = Probe::open(SideEffect::Write, "save");
    let agent = scripted([calls(&["save"]), calls(&["save"]), done()]).plugin(save.tool());
    let agent = agent.configure(|settings| settings.max_steps = 2).start().await.unwrap();

    assert_eq!(agent.say("go").await, Err(TurnError::StepLimit { limit: 2 }.into()));
    assert_eq!(codes(&agent).await, ["ok", "CANCELLED"]);
    assert_eq!(save.starts(), 1);
    agent.say("again").await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_reused_call_id_is_replaced_and_is_never_the_idempotency_key() {
    let save = Probe::open(SideEffect::Write, "save");
    let call = || ToolCall::new("call_0", "save", "{}");
    let once = Script::default().then_raw_call(call());
    let scripts = [once.clone().then_raw_call(call()), once, done()];
    let agent = scripted(scripts).plugin(save.tool()).start().await.unwrap();
    agent.say("go").await.unwrap();

    let messages = agent.model().requests().pop().unwrap().messages;
    let mut ids: Vec<_> = messages.iter().flat_map(|m| m.calls()).map(|c| c.id.clone()).collect();
    assert_eq!(ids[0], "call_0");
    ids.extend(save.keys());
    assert_eq!(ids.iter().collect::<std::collections::HashSet<_>>().len(), 6);
}

#[tokio::test(start_paused = true)]
async fn caller_tools_replace_the_capabilities_and_are_not_run() {
    let save = Probe::open(SideEffect::Write, "save");
    let agent = scripted([calls(&["save"]), done()]).plugin(save.tool()).start().await.unwrap();
    let tool = ToolDefinition::new("save", "The caller's own.", json!({"type": "object"}));

    let reply = agent.ask(TestAgent::request("go").caller_tools([tool.clone()])).await.unwrap();
    assert_eq!((reply.finish_reason, save.starts()), (FinishReason::ToolCalls, 0));
    assert_eq!(agent.model().requests()[0].tools, [tool.into()]);

    let result = Message::tool(&reply.message.calls[0].id, "saved");
    let messages = [Message::user("go"), Message::Assistant(reply.message), result];
    agent.ask(TurnRequest::from_messages(TestAgent::actor(), messages)).await.unwrap();
    assert_eq!(history(&agent), ["go", "", "saved"]);
}

#[tokio::test(start_paused = true)]
async fn an_empty_list_of_caller_tools_offers_and_runs_none() {
    let save = Probe::open(SideEffect::Write, "save");
    let agent = scripted([calls(&["save"])]).plugin(save.tool()).start().await.unwrap();
    agent.ask(TestAgent::request("go").caller_tools([])).await.unwrap();
    assert_eq!((agent.model().requests()[0].tools.len(), save.starts()), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn the_reply_the_events_and_the_transcript_say_how_an_answer_ended() {
    use FinishReason::*;
    for reason in [Stop, Length, ContentFilter, Unknown] {
        let agent = scripted([done().finish_reason(reason)]).start().await.unwrap();
        let mut turn = begin(&agent, "go").await;
        let end = json!(read_to_end(&mut turn).await.pop());
        let transcript = json!(session(&agent).await.transcript().await.unwrap());
        assert_eq!([&end["finishReason"], &transcript[1]["finishReason"]], [&json!(reason); 2]);
        assert_eq!(turn.finish().await.unwrap().finish_reason, reason);
    }
}

#[tokio::test(start_paused = true)]
async fn a_bad_request_or_an_unknown_route_stores_nothing() {
    let agent = scripted([]).start().await.unwrap();
    let messages = |messages: Vec<_>| TurnRequest::from_messages(TestAgent::actor(), messages);
    let refused = [
        (TestAgent::request(" "), "INVALID_REQUEST"),
        (TestAgent::request("hi").session("a\nb"), "INVALID_REQUEST"),
        (TestAgent::request("hi").invocation(""), "INVALID_REQUEST"),
        (messages(vec![]), "INVALID_REQUEST"),
        (messages(vec![Message::tool("stray", "")]), "INVALID_REQUEST"),
        (TestAgent::request("hi").route(RouteId::new("test", "other")), "NO_ROUTE"),
    ];
    for (request, code) in refused {
        assert_eq!(agent.ask(request).await.unwrap_err().code(), code);
    }
    assert_eq!(agent.sessions(&TestAgent::actor(), Paging::first(9)).await.unwrap().items, []);
}

#[tokio::test(start_paused = true)]
async fn an_input_that_the_provider_refuses_does_not_spoil_the_session() {
    let overflow = ModelError::new(ModelErrorKind::ContextOverflow, "too long");
    let agent = scripted([Script::error(overflow.clone()), done()]).start().await.unwrap();

    assert_eq!(agent.say("huge").await, Err(Error::Turn(TurnError::Model(overflow))));
    agent.say("small").await.unwrap();
    assert_eq!(history(&agent), ["small"]);
}

#[tokio::test(start_paused = true)]
async fn up_to_sixteen_reads_run_side_by_side() {
    let look = Probe::held(SideEffect::Read, "look");
    let agent = scripted([calls(&["look"; 17]), done()]).plugin(look.tool()).start().await.unwrap();
    let turn = begin(&agent, "go").await;
    // The paused clock moves only once every task waits.
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    assert_eq!(look.starts(), 16);
    look.gate.open();
    turn.finish().await.unwrap();
    assert_eq!(look.starts(), 17);
}
