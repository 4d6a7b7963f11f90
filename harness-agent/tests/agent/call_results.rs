use std::time::Duration;

use harness_agent::{
    Call, Capability, HandlerError, NoInput, SideEffect,
    model::ToolCall,
    testing::{Script, TestAgent},
};
use serde_json::{Value, json};

use crate::support::*;

/// The envelope that the model gets for calling `tool`, whose id must be `tool`.
async fn seen_by_model(tool: Capability, arguments: &str) -> Value {
    let call = Script::default().then_raw_call(ToolCall::new("", "tool", arguments));
    let agent = scripted([call, done()]).plugin(exposed(tool));
    let agent =
        agent.configure(|settings| settings.tool_result_bytes = 1000).start().await.unwrap();
    agent.say("go").await.unwrap();
    assert_eq!(results(&agent).await.len(), 1);
    serde_json::from_str(&agent.model().last_message()).unwrap()
}

fn failing(error: fn() -> HandlerError) -> Capability {
    Capability::write("tool", "Fails.", move |_: NoInput, _| async move { Err::<(), _>(error()) })
}

#[tokio::test(start_paused = true)]
async fn an_unknown_tool_is_a_result() {
    let result = seen_by_model(constant("other", 1), "{}").await;
    assert_eq!(result["error"]["code"], "CAPABILITY_NOT_FOUND");
}

#[tokio::test(start_paused = true)]
async fn bad_input_is_a_result_and_starts_nothing() {
    let schema = json!({"type": "object", "properties": {"n": {"type": "integer"}}});
    let too_deep = format!(r#"{{"a":{}{}}}"#, "[".repeat(500), "]".repeat(500));
    let probe = Probe::open(SideEffect::Write, "tool");
    for (arguments, path) in [(r#"{"n":"#, ""), ("[]", ""), (&too_deep, ""), (r#"{"n":""}"#, "/n")]
    {
        let result = seen_by_model(probe.tool().input_schema(schema.clone()), arguments).await;
        assert_eq!(result["error"]["code"], "INPUT_INVALID");
        assert_eq!(result["error"]["details"][0]["path"], path);
    }
    assert_eq!(probe.starts(), 0);
}

#[tokio::test(start_paused = true)]
async fn an_input_type_that_panics_costs_only_its_call() {
    #[derive(schemars::JsonSchema)]
    struct Touchy {}
    impl<'de> serde::Deserialize<'de> for Touchy {
        fn deserialize<D: serde::Deserializer<'de>>(_: D) -> Result<Self, D::Error> {
            panic!("touched")
        }
    }
    let tool = Capability::write("tool", "Touchy.", |_: Touchy, _| async { Ok(()) });
    assert_eq!(seen_by_model(tool, "{}").await["error"]["code"], "INPUT_INVALID");
}

#[tokio::test(start_paused = true)]
async fn a_handlers_error_reaches_the_model_only_if_it_is_public() {
    let private = "The capability failed. It had started, so it may still have taken effect.";
    let cases: [(fn() -> HandlerError, _, _); 4] = [
        (|| "secret".into(), "EXECUTION_FAILED", private),
        (|| panic!("secret"), "EXECUTION_FAILED", private),
        (|| HandlerError::public("Sold out."), "EXECUTION_FAILED", "Sold out."),
        (|| HandlerError::forbidden("Not yours."), "FORBIDDEN", "Not yours."),
    ];
    for (error, code, message) in cases {
        let expected = json!({"code": code, "message": message, "retryable": false, "details": []});
        assert_eq!(seen_by_model(failing(error), "{}").await["error"], expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_timeout_is_retryable_for_a_read_and_in_doubt_for_a_write() {
    for (side_effect, retryable) in [(SideEffect::Read, true), (SideEffect::Write, false)] {
        let stuck = Probe::held(side_effect, "tool");
        let error =
            &seen_by_model(stuck.tool().timeout(Duration::from_secs(1)), "{}").await["error"];
        assert_eq!((&error["code"], &error["retryable"]), (&json!("TIMEOUT"), &json!(retryable)));
        assert_eq!(error["message"].to_string().contains("may still have taken"), !retryable);
        assert!(matches!(&*stuck.calls.all(), [call] if call.is_cancelled()));
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_that_finishes_while_winding_down_is_a_success() {
    let tool = Capability::write("tool", "Late.", |_: NoInput, call: Call| async move {
        call.cancelled().await;
        Ok("just made it")
    });
    assert_eq!(seen_by_model(tool, "{}").await["data"], "just made it");
}

#[tokio::test(start_paused = true)]
async fn a_handler_that_panics_as_it_is_dropped_does_not_hang_the_session() {
    struct Bomb;
    impl Drop for Bomb {
        fn drop(&mut self) {
            panic!("dropped");
        }
    }
    let tool = Capability::write("tool", "Explodes.", |_: NoInput, _| async {
        let _bomb = Bomb;
        std::future::pending::<Result<(), _>>().await
    });
    assert_eq!(seen_by_model(tool, "{}").await["error"]["code"], "OUTCOME_UNKNOWN");
}

#[tokio::test(start_paused = true)]
async fn an_output_that_breaks_a_limit_or_its_schema_is_withheld() {
    let tools = [
        constant("tool", "x".repeat(1000)),
        constant("tool", (0..200).fold(json!(1), |inner, _| json!([inner]))),
        constant("tool", "text").output::<u32>(),
        constant("tool", json!([{"$serde_json::private::RawValue": 1}])),
    ];
    for tool in tools {
        assert_eq!(seen_by_model(tool, "{}").await["error"]["code"], "OUTPUT_INVALID");
    }
    assert_eq!(seen_by_model(constant("tool", 7).output::<u32>(), "{}").await["data"], 7);
}

#[tokio::test(start_paused = true)]
async fn a_long_result_is_cut_for_the_model_and_whole_in_the_log() {
    let long = "é".repeat(500);
    let agent = scripted([calls(&["long"]), done()]).plugin(constant("long", &*long));
    let agent = agent.configure(|s| s.model_tool_result_bytes = 200).start().await.unwrap();
    agent.ask(TestAgent::request("go")).await.unwrap();

    let seen = agent.model().last_message();
    assert!(seen.len() <= 200 && seen.contains("éé") && seen.contains("[cut"), "{seen}");
    assert_eq!(results(&agent).await[0]["data"], long);
}

#[tokio::test(start_paused = true)]
async fn an_output_may_be_as_large_as_the_limit() {
    let of_size = |bytes: usize| seen_by_model(constant("tool", "x".repeat(bytes - 2)), "{}");
    assert_eq!(of_size(1000).await["status"], "ok");
    let message = of_size(1001).await["error"]["message"].to_string();
    assert!(message.contains("1000 bytes (`tool_result_bytes`)"), "{message}");
}

#[tokio::test(start_paused = true)]
async fn a_models_arguments_may_nest_as_deep_as_a_clients() {
    let probe = Capability::pure("tool", "Takes anything.", |_: Value, _| async { Ok(()) });
    let probe = probe.input_schema(json!({ "type": "object" }));
    let nested =
        |depth: usize| format!(r#"{{"a":{}{}}}"#, "[".repeat(depth - 1), "]".repeat(depth - 1));
    let calls = [128, 129].map(|depth| ToolCall::new("", "tool", nested(depth)));
    let calls = calls.into_iter().fold(Script::default(), Script::then_raw_call);
    let agent = scripted([calls, done()]).plugin(exposed(probe)).start().await.unwrap();
    agent.say("go").await.unwrap();
    assert_eq!(codes(&agent).await, ["ok", "INPUT_INVALID"]);
    assert!(agent.model().last_message().contains("nests deeper than 128\""));
}

#[tokio::test(start_paused = true)]
async fn the_model_sees_a_result_whole_up_to_the_limit() {
    let whole = json!({ "status": "ok", "data": "x".repeat(200) }).to_string().len();
    for limit in [whole, whole - 1] {
        let agent = scripted([calls(&["long"]), done()]).plugin(constant("long", "x".repeat(200)));
        let agent = agent.configure(|s| s.model_tool_result_bytes = limit).start().await.unwrap();
        agent.say("go").await.unwrap();
        let seen = agent.model().last_message();
        assert_eq!((seen.len() <= limit, seen.contains("[cut")), (true, limit < whole));
        assert_eq!(serde_json::from_str::<Value>(&seen).unwrap()["status"], "ok");
    }
}

#[tokio::test(start_paused = true)]
async fn up_to_ten_faults_of_an_input_are_listed() {
    let schema = json!({ "type": "object", "additionalProperties": { "type": "string" } });
    for faults in [10, 11] {
        let input = Value::from_iter((0..faults).map(|number| (number.to_string(), number)));
        let tool = constant("tool", 1).input_schema(schema.clone());
        let result = seen_by_model(tool, &input.to_string()).await;
        assert_eq!(result["error"]["details"].as_array().unwrap().len(), 10);
    }
}
