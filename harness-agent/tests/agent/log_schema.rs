use std::{collections::BTreeSet, sync::Arc, time::Duration};

use futures::StreamExt;
use harness_agent::{
    ApprovalDecision, ApprovalType, AskUser, Capability, Demand, HandlerError, NoInput, Retry,
    SideEffect, Store,
    hooks::{PRE_STEP, Stop},
    model::{Chunk, Message, ModelEvent, ToolCall, ToolDefinition},
    testing::{Gate, Script, TestAgent},
};
use jsonschema::Validator;
use serde_json::{Value, json};

use crate::{
    attachments::{camera, image, refusal},
    compaction::{Small, fetch, pay},
    plugin_state::{forgetful, scribe},
    support::*,
    typed_answers::log_of_typed_turns,
};

fn schema() -> Value {
    serde_json::from_str(include_str!("../../../schemas/session-log.schema.json")).unwrap()
}

pub(crate) fn validator() -> Validator {
    jsonschema::draft202012::options().should_validate_formats(true).build(&schema()).unwrap()
}

/// A log of turns that go well and badly, across two hosts.
async fn varied_log() -> Vec<Value> {
    let (store, gate) = (Store::memory(), Gate::new());
    let mut signed = ToolCall::new("c1", "save", "[]");
    signed.extra = Some(json!({"signature": "x"}));
    let scripts = [
        Script::error(outage().with_retry_after(Duration::from_secs(1))),
        calls(&["save", "unknown"]).then_raw_call(signed).then_reasoning("hm").usage(1, 2),
        halfway(&gate),
    ];
    let save = Probe::open(SideEffect::Write, "save");
    let first = host(&store, scripts).plugin(save.tool()).plugin(Retry::default());
    let first = first.start().await.unwrap();
    begin(&first, "go").await;
    gate.reached().await;
    first.shutdown().await;

    let fragment = Chunk::call(0, "{");
    let route =
        adapter(move || futures::stream::iter([Ok(ModelEvent::Chunk(fragment.clone()))]).boxed());
    let broken = TestAgent::request("broken").route(route.id().clone());
    let scripts = [done(), calls(&["own"]), calls(&["a"]), calls(&["b"]), halfway(&gate)];
    let second = host(&store, scripts).plugin(route).configure(|s| s.max_steps = 2);
    let second = second.start().await.unwrap();
    begin(&second, "go").await.finish().await.unwrap();
    let hook = second.kernel().on_waterfall(&PRE_STEP, |mut step, next| async move {
        if step.request.prompt == "fail" {
            return Err("no".into());
        }
        step.request.messages.insert(0, Arc::new(Message::assistant("context")));
        Ok(next.run(step).await?)
    });
    hook.unwrap();

    let own = ToolDefinition::new("own", "The caller's.", json!({})).with_strict(true);
    second.ask(TestAgent::request("own").caller_tools([own]).sampling("seed", 1)).await.unwrap();
    for failing in
        [TestAgent::request("loop"), broken, TestAgent::request("x").instructions("fail")]
    {
        second.ask(failing).await.unwrap_err();
    }
    let mut cancelled = begin(&second, "cancelled").await;
    while outline(cancelled.next_event().await.unwrap().as_slice()) != "half" {}
    cancelled.cancel().await.unwrap();
    cancelled.finish().await.unwrap_err();
    export(&second).await
}

/// A log in which approvals are granted, corrected, rejected, passed by and left to expire.
async fn log_of_approvals() -> Vec<Value> {
    let save = constant("save", 1).input_schema(json!({"type": "object"}));
    let rights = ApprovalType::fallback().allow_edits(true);
    let agent = scripted([]).plugin(save.approval(Demand::new("Always."))).plugin(rights);
    let (agent, by) = (agent.start().await.unwrap(), TestAgent::approver);
    let ask = async || {
        agent.model().push([calls(&["save", "save"]), done()]);
        agent.say("save").await.unwrap().waiting_for.remove(0).id
    };
    let corrected = ApprovalDecision::approve(by()).input(json!({"n": 1}));
    for decision in [corrected, ApprovalDecision::reject(by())] {
        agent.decide(&ask().await, decision.comment("Seen.")).await.unwrap();
        agent.idle().await;
    }
    ask().await;
    agent.say("meanwhile").await.unwrap();
    let fork = session(&agent).await.fork(None).await.unwrap();
    agent.advance_clock(Duration::from_secs(48 * 3600)).await.unwrap();
    agent.idle().await;

    let forked = agent.session(&TestAgent::actor(), &fork).await.unwrap().export();
    let forked = forked.map(|line| serde_json::from_str(&line.unwrap()).unwrap());
    [export(&agent).await, forked.collect().await].concat()
}

/// A log with a question that a message answers, and a steer.
async fn log_of_messages() -> Vec<Value> {
    let slow = Probe::held(SideEffect::Read, "slow");
    let question = Script::call("user_ask", json!({"question": "Which?"}));
    let agent = scripted([question, calls(&["slow"]), done()]).plugin(AskUser::default());
    let agent = agent.plugin(slow.tool()).start().await.unwrap();
    agent.say("ask").await.unwrap();
    begin(&agent, "red").await;
    slow.gate.reached().await;
    let steer = agent.start(TestAgent::request("blue").steer()).await.unwrap();
    slow.gate.open();
    steer.finish().await.unwrap();
    export(&agent).await
}

/// The one type that this version reads and no longer writes.
fn line_of_format_1() -> Value {
    json!({
        "v": 1, "seq": 9, "at": "2026-01-01T00:00:00Z", "turnId": "t",
        "type": "approval.resolved", "callId": "c",
        "resolution": {
            "approvalId": "a", "capabilityId": "save", "status": "consumed",
            "outcome": {"status": "ok", "data": 1},
        },
    })
}

/// A log with a summary that fails, and one that carries an approval and a doubt.
async fn log_of_summaries() -> Vec<Value> {
    let model = Small::new(1500, false);
    let send = Capability::write("send", "Sends.", |_: NoInput, _| {
        std::future::ready(Err::<(), _>(HandlerError::outcome_unknown()))
    });
    let agent = model.host().plugin(exposed(send)).start().await.unwrap();
    model.will_answer([pay("Ada"), calls(&["send"]), fetch([5000])]);
    agent.say("pay").await.unwrap();
    model.will_summarise([Script::error(outage())]);
    agent.say("first").await.unwrap_err();
    agent.say("second").await.unwrap();
    export(&agent).await
}

/// A log with a plugin's entries and events, a summary that carries its state, and a stop.
async fn log_of_a_plugin() -> Vec<Value> {
    let agent = scripted([done(), done()]).plugin(scribe()).plugin(forgetful());
    let agent = agent.start().await.unwrap();
    agent.say("first").await.unwrap();
    agent.say("forget").await.unwrap();
    let hook =
        agent.kernel().on_waterfall(&PRE_STEP, |_, _| async { Err(Stop::new("NO", "No.").into()) });
    hook.unwrap();
    agent.say("third").await.unwrap_err();
    export(&agent).await
}

/// A log with attachments from a user and a tool, and one that is refused.
async fn log_of_attachments() -> Vec<Value> {
    let agent = scripted([calls(&["camera"]), refusal(), done()]).plugin(camera(image("shot")));
    let agent = agent.start().await.unwrap();
    agent.ask(TestAgent::request("look").attach(image("given"))).await.unwrap();
    export(&agent).await
}

#[tokio::test(start_paused = true)]
async fn exported_lines_of_every_type_fit_the_schema() {
    let log = [
        varied_log().await,
        log_of_approvals().await,
        log_of_summaries().await,
        log_of_typed_turns().await,
        log_of_attachments().await,
    ];
    let log =
        [log.concat(), log_of_messages().await, log_of_a_plugin().await, vec![line_of_format_1()]]
            .concat();
    let (validator, schema) = (validator(), schema());
    for line in &log {
        assert!(validator.is_valid(line), "{line}");
    }

    let definitions = schema["$defs"].as_object().unwrap().values();
    let described: BTreeSet<_> =
        definitions.filter_map(|each| each["properties"]["type"]["const"].as_str()).collect();
    assert_eq!(described, log.iter().filter_map(|line| line["type"].as_str()).collect());
}

#[test]
fn a_wrong_line_is_refused() {
    let line = |changes: Value| {
        let mut line = json!({"v": 1, "seq": 1, "at": "2026-01-01T00:00:00Z", "turnId": "t", "type": "turn.ended"});
        line.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        line
    };
    let validator = validator();
    assert!(validator.is_valid(&line(json!({}))));
    assert!(validator.is_valid(&line(json!({"type": "dream", "ignorable": true, "of": "sheep"}))));

    let faults = [
        json!({"v": 3}),
        json!({"type": "wait.forked", "id": "in format 1"}),
        json!({"seq": 0}),
        json!({"at": "noon"}),
        json!({"stray": 1}),
        json!({"type": "dream"}),
        json!({"type": "input"}),
        json!({"type": "input", "ignorable": true}),
        json!({"error": {"cause": "boredom"}}),
        json!({"type": "call.result", "callId": "c", "result": {"status": "ok"}}),
    ];
    for fault in faults.map(line) {
        assert!(!validator.is_valid(&fault), "{fault}");
    }
}
