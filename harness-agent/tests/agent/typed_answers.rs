//! Turns that must end in JSON which fits a schema.

use futures::TryStreamExt;
use harness_agent::{
    AskUser, Demand, Error, Paging, Retry, SideEffect, Store, TurnError, TurnRequest,
    compaction::{self, Outlook, Plan, Strategy},
    model::{FinishReason, Model, ModelRequest, ModelRoute, ModelStream, RouteId},
    testing::{Gate, Script, ScriptedModel, TestAgent},
};
use serde_json::{Map, Value, json};

use crate::support::*;

#[derive(Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
struct Bill {
    total: u32,
}

/// A model whose provider has a mode for typed answers, on the route `own/mode`.
struct OwnMode(ScriptedModel);

impl Model for OwnMode {
    fn stream(&self, request: &ModelRequest) -> ModelStream {
        self.0.stream(request)
    }

    fn takes_output_schema(&self, _: &ModelRequest, _: &Value) -> bool {
        true
    }
}

fn own_mode(model: &ScriptedModel) -> ModelRoute {
    ModelRoute::new("own", "mode", OwnMode(model.clone()))
}

fn typed() -> TurnRequest {
    TestAgent::request("go").invocation("go").output_type::<Bill>()
}

fn gives(total: impl Into<Value>) -> Script {
    Script::call("final_answer", json!({ "total": total.into() }))
}

fn wrong() -> Script {
    gives("a lot")
}

fn tools(request: &ModelRequest) -> Vec<&str> {
    request.tools.iter().map(|tool| tool.name()).collect()
}

/// It has each kind of entry that a typed turn writes.
pub(crate) async fn log_of_typed_turns() -> Vec<Value> {
    let model = ScriptedModel::new([done(), Script::text(r#"{"total": 1}"#), done(), done()]);
    let first = ModelRoute::new("own", "first", ScriptedModel::new([Script::error(outage())]));
    let first = first.with_fallback([RouteId::new("own", "mode")]);
    let route = first.id().clone();
    let agent = scripted([]).plugin(first).plugin(own_mode(&model).with_output_limit(9));
    let agent = agent.plugin(Retry::default()).plugin(compaction::plugin(Restless));
    let agent = agent.configure(|it| it.output_retries = 1).start().await.unwrap();
    agent.ask(typed().route(route.clone())).await.unwrap();
    agent.ask(typed().invocation("again").route(route)).await.unwrap_err();
    export(&agent).await
}

/// It drops the history before each step.
struct Restless;

impl Strategy for Restless {
    fn plan(&self, outlook: &Outlook<'_>) -> Option<Plan> {
        Some(Plan::replace(outlook.messages.len(), "Gone."))
    }
}

#[tokio::test(start_paused = true)]
async fn the_final_tool_gives_the_answer_and_leaves_only_text_behind() {
    let scripts = [
        calls(&["one"]),
        Script::text("Here.").then_call("final_answer", json!({ "total": "7" })),
        done(),
    ];
    let agent = scripted(scripts).plugin(constant("one", 1)).start().await.unwrap();
    let mut turn = agent.start(typed()).await.unwrap();
    let events = outline(&read_to_end(&mut turn).await);
    assert_eq!(events, ">go | call one | ok | Here. | \n\n{\"total\":\"7\"} | Completed");
    let reply = turn.finish().await.unwrap();
    assert_eq!(
        (reply.finish_reason, reply.output),
        (FinishReason::Stop, Some(json!({ "total": 7 })))
    );

    assert_eq!(agent.say("thanks").await.unwrap().output, None);
    assert_eq!(shape(&agent), "user call(one) tool assistant user");
    let sent = agent.model().requests();
    assert_eq!((tools(&sent[1]), tools(&sent[2])), (vec!["one", "final_answer"], vec!["one"]));
    assert_eq!(sent[1].tools[1].parameters()["required"], json!(["total"]));
    assert!(sent[1].prompt.contains("final_answer") && sent[2].prompt.is_empty());
    assert_eq!(session(&agent).await.requests().try_collect::<Vec<_>>().await.unwrap(), sent);
}

#[tokio::test(start_paused = true)]
async fn each_attempt_uses_the_mode_of_its_own_route() {
    let model = ScriptedModel::new([Script::text("{}"), Script::error(outage())]);
    let route = own_mode(&model).with_fallback([RouteId::new("test", "scripted")]);
    let request = typed().route(route.id().clone());
    let agent = scripted([gives(7)]).plugin(route).plugin(Retry::default()).start().await.unwrap();
    assert_eq!(agent.ask_as(request).await, Ok(Bill { total: 7 }));

    let sent = [model.requests(), agent.model().requests()].concat();
    let modes = sent.iter().map(|it| (it.output_schema.is_some(), it.tools.len()));
    assert_eq!(Vec::from_iter(modes), [(true, 0), (true, 0), (false, 1)]);
    assert_eq!(session(&agent).await.requests().try_collect::<Vec<_>>().await.unwrap(), sent);
    let log = export(&agent).await;
    assert_eq!(log.iter().filter(|it| it["type"] == "schema.defined").count(), 1);
}

#[tokio::test(start_paused = true)]
async fn an_answer_that_does_not_fit_goes_back_with_its_faults() {
    let table = [
        (wrong(), r#"at "/total": value is not of type "integer""#),
        (gives(5_000_000_000_u64), "uint32"),
        (Script::text("About seven."), "not one JSON value"),
        (Script::default(), "not one JSON value"),
        (gives(1).then_call("final_answer", json!({ "total": 2 })), "not one JSON value"),
        (Script::text(r#"{"total": 1"#).finish_reason(FinishReason::Length), "cut off"),
        (gives(1).finish_reason(FinishReason::Unknown), "cut off"),
    ];
    for (first, fault) in table {
        let agent = scripted([first.usage(1, 1), gives(7.0).usage(2, 2)]).start().await.unwrap();
        let mut turn = agent.start(typed()).await.unwrap();
        let events = outline(&read_to_end(&mut turn).await);
        assert!(events.ends_with(r#"Discard | {"total":7.0} | Completed"#), "{events}");
        let reply = turn.finish().await.unwrap();
        assert_eq!(
            (reply.output_as(), reply.steps, reply.usage.input),
            (Ok(Bill { total: 7 }), 2, 3)
        );
        assert_eq!(shape(&agent), "user assistant user");
        assert!(agent.model().last_message().contains(fault), "{}", agent.model().last_message());
    }
}

#[tokio::test(start_paused = true)]
async fn the_turn_fails_when_no_try_is_left_and_the_session_goes_on() {
    for (request, max_steps, tries) in
        [(typed(), 32, 3), (typed(), 2, 2), (typed().append_only(), 32, 1)]
    {
        let agent = scripted(vec![wrong(); tries]).configure(|it| it.max_steps = max_steps);
        let agent = agent.start().await.unwrap();
        let error = agent.ask(request.clone()).await.unwrap_err();
        assert!(
            matches!(&error, Error::Turn(TurnError::OutputInvalid { faults }) if faults[0].contains("/total"))
        );
        assert_eq!((error.code(), agent.model().requests().len()), ("OUTPUT_INVALID", tries));
        assert_eq!(agent.ask(request).await, Err(error));

        agent.model().push([wrong(), gives(7)]);
        assert_eq!(agent.ask_as(typed().invocation("next")).await, Ok(Bill { total: 7 }));
    }
}

#[tokio::test(start_paused = true)]
async fn an_answer_need_not_be_an_object() {
    let value = |value: Value| Script::call("final_answer", json!({ "value": value }));
    let scripts =
        [value(json!("[1, 2]")), value(json!("2")), value(json!(null)), Script::text("[3]")];
    let agent = scripted(scripts).start().await.unwrap();
    let go = || TestAgent::request("go");
    assert_eq!(agent.ask_as::<Vec<u8>>(go()).await, Ok(vec![1, 2]));
    assert_eq!(agent.ask_as::<String>(go()).await, Ok("2".to_owned()));
    assert_eq!(agent.ask_as::<Option<Bill>>(go()).await, Ok(None));
    assert_eq!(agent.ask_as::<Vec<u8>>(go()).await, Ok(vec![3]));
    let offered = agent.model().requests()[0].tools[0].parameters().clone();
    assert_eq!([&offered["type"], &offered["properties"]["value"]["type"]], ["object", "array"]);
}

#[tokio::test(start_paused = true)]
async fn an_answer_beside_other_calls_is_not_taken_and_they_run() {
    let save = Probe::open(SideEffect::Write, "save");
    let agent = scripted([gives(1).then_call("save", json!({})), gives(7)]).plugin(save.tool());
    let agent = agent.start().await.unwrap();
    assert_eq!(agent.ask_as(typed()).await, Ok(Bill { total: 7 }));
    assert_eq!(codes(&agent).await, ["NOT_STARTED", "ok"]);
    assert_eq!(shape(&agent), "user call(final_answer,save) tool tool");
}

#[tokio::test(start_paused = true)]
async fn a_capability_keeps_the_name_that_the_final_tool_would_have() {
    let scripts = [calls(&["final_answer"]), Script::call("final_answer_", json!({ "total": 7 }))];
    let agent = scripted(scripts).plugin(constant("final.answer", 1)).start().await.unwrap();
    assert_eq!(agent.ask_as(typed()).await, Ok(Bill { total: 7 }));
    assert_eq!(codes(&agent).await, ["ok"]);
}

#[tokio::test(start_paused = true)]
async fn a_repeat_on_any_host_gets_the_output_and_another_schema_conflicts() {
    let store = Store::memory();
    let reply = host(&store, [gives(7)]).start().await.unwrap().ask(typed()).await.unwrap();
    let other = host(&store, []).start().await.unwrap();
    assert_eq!(other.ask(typed()).await, Ok(reply));
    assert_eq!(other.ask_as::<u32>(typed()).await.map_err(code_of), Err("CONFLICT"));
}

#[test]
fn a_takeover_keeps_the_schema_and_the_tries_that_are_spent() {
    for (last, expected) in [(gives(7), Ok(Bill { total: 7 })), (wrong(), Err("OUTPUT_INVALID"))] {
        let (store, gate) = (Store::memory(), Gate::new());
        let dying =
            host(&store, [wrong(), wrong(), halfway(&gate)]).plugin(compaction::plugin(Restless));
        crash_after(async || {
            let agent = dying.start().await.unwrap();
            let turn = agent.start(typed()).await.unwrap();
            gate.reached().await;
            (agent, turn)
        });
        crash_after(async || {
            let agent = host(&store, [last]).start().await.unwrap();
            assert_eq!(agent.ask_as(typed()).await.map_err(code_of), expected);
        });
    }
}

#[tokio::test(start_paused = true)]
async fn a_wait_keeps_the_schema_and_the_tries_that_are_spent() {
    for (last, expected) in [(gives(7), Ok(Bill { total: 7 })), (wrong(), Err("OUTPUT_INVALID"))] {
        let store = Store::memory();
        let pay = || constant("pay", 1).approval(Demand::new("Always."));
        let first = host(&store, [wrong(), wrong(), calls(&["pay"])]).plugin(pay());
        let first = first.start().await.unwrap();
        let waiting = first.ask(typed()).await.unwrap();
        assert_eq!((waiting.finish_reason, waiting.output), (FinishReason::Waiting, None));
        first.shutdown().await;

        let second = host(&store, [last]).plugin(pay()).start().await.unwrap();
        second.approve_all(&TestAgent::approver()).await.unwrap();
        assert_eq!(second.ask_as(typed()).await.map_err(code_of), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn the_message_that_answers_a_question_gets_the_jobs_output() {
    let question = Script::call("user_ask", json!({ "question": "Which?" }));
    let agent = scripted([question, gives(7)]).plugin(AskUser::default()).start().await.unwrap();
    agent.ask(typed()).await.unwrap();
    assert_eq!(agent.say("The red one.").await.unwrap().output_as(), Ok(Bill { total: 7 }));
}

#[tokio::test(start_paused = true)]
async fn the_message_that_answers_a_question_can_bring_the_schema() {
    let question = Script::call("user_ask", json!({ "question": "Which?" }));
    let agent = scripted([question, gives(7)]).plugin(AskUser::default()).start().await.unwrap();
    agent.say("go").await.unwrap();
    assert_eq!(agent.ask(typed()).await.unwrap().output_as(), Ok(Bill { total: 7 }));
}

#[tokio::test(start_paused = true)]
async fn a_schema_that_the_providers_mode_refuses_is_asked_for_with_the_tool() {
    let model = ScriptedModel::new([crate::attachments::refusal(), gives(7)]);
    let agent = scripted([]).plugin(own_mode(&model)).start().await.unwrap();
    let reply = agent.ask(typed().route(RouteId::new("own", "mode"))).await.unwrap();
    assert_eq!(reply.output_as(), Ok(Bill { total: 7 }));
    let modes = model.requests().into_iter().map(|request| request.output_schema.is_some());
    assert_eq!(Vec::from_iter(modes), [true, false]);
}

#[tokio::test(start_paused = true)]
async fn a_bad_or_costly_schema_is_refused_before_anything_is_stored() {
    let chain = |length: usize, link: fn(Value) -> Value| {
        let next = |at: usize| link(json!({ "$ref": format!("#/$defs/{}", at + 1) }));
        let mut all: Map<_, _> = (0..length).map(|at| (at.to_string(), next(at))).collect();
        all.insert(length.to_string(), json!({}));
        json!({ "$ref": "#/$defs/0", "$defs": all })
    };
    let patterns = Vec::from_iter((0..33).map(|it| json!({ "pattern": it.to_string() })));
    // If a `$ref` were followed, it would be to this listener of the test's own.
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/schema.json", listener.local_addr().unwrap());
    let table = [
        (json!("object"), "must be a JSON object"),
        (json!({ "type": "text" }), "is not valid"),
        (json!({ "pattern": "(" }), "is not valid"),
        (json!({ "pattern": r"(\p{L}{99}a){99}" }), "is not valid"),
        (json!({ "$schema": url }), "is not valid"),
        (json!({ "$ref": url }), "not a place in it"),
        (json!({ "$ref": "#/$defs/Missing" }), "not a place in it"),
        (json!({ "items": { "$id": url } }), "`$id`"),
        (json!({ "description": "x".repeat(128 << 10) }), "is over"),
        ((0..64).fold(json!({}), |inner, _| json!({ "not": inner })), "nested more than"),
        (chain(2000, |to| to), "nested more than"),
        (chain(18, |to| json!({ "allOf": [to, to] })), "values once each"),
        (json!({ "anyOf": patterns }), "patterns"),
    ];
    let agent = scripted([]).start().await.unwrap();
    let requests = table.map(|(schema, fault)| (typed().output_schema(schema), fault));
    let mixed = [(typed().steer(), "a steer"), (typed().caller_tools([]), "own tools")];
    for (request, fault) in requests.into_iter().chain(mixed) {
        let error = agent.ask(request).await.unwrap_err();
        assert!(matches!(&error, Error::Invalid(why) if why.contains(fault)), "{fault}: {error}");
    }
    assert!(agent.sessions(&TestAgent::actor(), Paging::default()).await.unwrap().items.is_empty());
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err());
}
