//! What the adapter sends.

use std::sync::Arc;

use harness_agent::{
    model::{
        Answer, AssistantMessage, FinishReason, Message, Model, ModelRequest, ToolCall,
        ToolDefinition, Usage,
    },
    openai::{ChatCompletions, ChatCompletionsBuilder, Dialect, OutputSchemas},
};
use serde_json::{Value, json};

use super::{
    client::{PDF, PNG, follow_up, has_nine_characters, question, send, with_files},
    server::{Response, Server, delta, finish, fragment},
};

async fn body_with(
    request: &ModelRequest,
    configure: impl FnOnce(ChatCompletionsBuilder) -> ChatCompletionsBuilder,
) -> Value {
    let server = Server::start([Response::saying("a")]).await;
    send(&configure(server.adapter()).build().unwrap(), request).await.unwrap();
    server.last_body()
}

async fn body_in(dialect: Dialect, request: &ModelRequest) -> Value {
    body_with(request, |adapter| adapter.dialect(dialect)).await
}

/// The body that follows an answer of `pieces` and a plain one, at the server that gave it.
async fn body_after(dialect: Dialect, pieces: &[String]) -> Value {
    let server = Server::start([Response::stream(pieces)]).await;
    let adapter = server.adapter().dialect(dialect).build().unwrap();
    let mut request = follow_up(&send(&adapter, &question()).await.unwrap());
    request.messages.push(Arc::new(Message::assistant("Noon.")));
    send(&adapter, &request).await.unwrap();
    server.last_body()
}

fn after_calls(calls: impl IntoIterator<Item = ToolCall>) -> ModelRequest {
    let mut message = AssistantMessage::default();
    message.calls.extend(calls);
    follow_up(&Answer::new(message, FinishReason::ToolCalls, Usage::default()))
}

#[tokio::test]
async fn a_default_request_holds_this_and_no_more() {
    let mut request = after_calls([ToolCall::new("a", "now", "{ }")]);
    request.prompt = "Be brief.".to_owned();
    request.tools =
        vec![Arc::new(ToolDefinition::new("now", "Time.", json!({})).with_strict(true))];
    let call =
        json!({"type": "function", "id": "a", "function": {"name": "now", "arguments": "{ }"}});
    let tool = json!({"name": "now", "description": "Time.", "parameters": {}, "strict": true});
    let expected = json!({
        "model": "m",
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": "Hello?"},
            {"role": "assistant", "content": "", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "a", "content": "ok"},
        ],
        "tools": [{"type": "function", "function": tool}],
        "stream": true,
        "stream_options": {"include_usage": true},
    });
    assert_eq!(body_with(&request, |adapter| adapter).await, expected);
}

#[tokio::test]
async fn the_head_carries_the_path_key_and_headers() {
    let server = Server::start([Response::saying("a")]).await;
    let keyed = ChatCompletions::builder(format!("{}/v1/?version=2", server.url))
        .api_key("sk-example\n")
        .header("X-Title", "Shop");
    for adapter in [keyed, server.adapter().api_key(" ")] {
        send(&adapter.build().unwrap(), &question()).await.unwrap();
    }
    let [keyed, keyless] = &server.requests()[..] else { panic!("expected two requests") };
    assert!(keyed.head.starts_with("POST /v1/chat/completions?version=2 "), "{}", keyed.head);
    for header in
        ["authorization: Bearer sk-example", "x-title: Shop", "content-type: application/json"]
    {
        assert!(keyed.head.lines().any(|line| line == header), "{}", keyed.head);
    }
    assert!(keyless.head.starts_with("POST /chat/completions "), "{}", keyless.head);
    assert!(!keyless.head.contains("authorization"), "{}", keyless.head);
}

#[test]
fn the_host_chooses_the_dialect() {
    let hosts = [
        ("api.deepseek.com", Dialect::DEEPSEEK),
        ("api.openai.com", Dialect::OPENAI),
        ("shop.openai.azure.com", Dialect::OPENAI),
        ("api.moonshot.ai", Dialect::DEEPSEEK),
        ("api.mistral.ai", Dialect::MISTRAL),
        ("generativelanguage.googleapis.com", Dialect::GEMINI),
        ("openrouter.ai", Dialect::GENERIC),
    ];
    for (host, dialect) in hosts {
        assert_eq!(Dialect::for_host(host), dialect, "{host}");
    }
    let mut groq = Dialect::OPENAI;
    groq.output_schemas = OutputSchemas::Never;
    assert_eq!(Dialect::for_host("api.groq.com"), groq);
}

#[tokio::test]
async fn each_dialect_gets_back_only_what_it_accepts() {
    let details = [json!({"type": "reasoning.text", "text": "Hm."}), json!({"data": "c2ln"})];
    let signature = json!({"google": {"thought_signature": "c2ln"}});
    let pieces = [
        delta(json!({"reasoning": "Hm.", "reasoning_details": [details[0]]})),
        delta(json!({"reasoning_details": [details[1]]})),
        fragment(json!({"index": 0, "id": "a", "function": {"name": "now"}})),
        fragment(json!({"index": 0, "extra_content": signature})),
        finish("tool_calls"),
    ];
    let dialects = [
        (Dialect::GENERIC, false, true),
        (Dialect::DEEPSEEK, true, false),
        (Dialect::OPENAI, false, false),
        (Dialect::MISTRAL, false, false),
    ];
    for (dialect, reasoning, opaque) in dialects {
        let body = body_after(dialect, &pieces).await;
        let (calling, plain) = (&body["messages"][1], &body["messages"][3]);
        assert_eq!(calling.get("reasoning_content"), reasoning.then_some(&json!("Hm.")));
        assert_eq!(calling.get("reasoning"), None);
        assert_eq!(plain.get("reasoning_content"), reasoning.then_some(&json!("")));
        assert_eq!(calling.get("reasoning_details"), opaque.then_some(&json!(details)));
        assert_eq!(calling["tool_calls"][0].get("extra_content"), opaque.then_some(&signature));
        assert_eq!(body.get("stream_options").is_none(), dialect == Dialect::MISTRAL);
    }
}

#[tokio::test]
async fn the_pieces_of_a_signed_thought_go_back_as_one_record() {
    let piece = |mut detail: Value| {
        detail["type"] = "reasoning.text".into();
        delta(json!({"reasoning_details": [detail]}))
    };
    let pieces = [
        piece(json!({"text": "Let", "signature": ""})),
        piece(json!({"text": " me"})),
        piece(json!({"signature": "s"})),
        piece(json!({"text": "Next", "index": 1})),
        piece(json!({"text": "Last", "index": 2})),
        finish("stop"),
    ];
    let expected = json!([
        {"type": "reasoning.text", "text": "Let me", "signature": "s"},
        {"type": "reasoning.text", "text": "Next", "index": 1},
        {"type": "reasoning.text", "text": "Last", "index": 2},
    ]);
    let body = body_after(Dialect::GENERIC, &pieces).await;
    assert_eq!(body["messages"][1]["reasoning_details"], expected);
}

#[tokio::test]
async fn gemini_gets_a_stand_in_for_a_first_call_that_has_no_signature() {
    let signature = |body: &Value, at: usize| {
        body["messages"][1]["tool_calls"][at]["extra_content"]["google"]["thought_signature"]
            .clone()
    };
    let mut calls = ["a", "b"].map(|id| ToolCall::new(id, "now", "{}"));
    let body = body_in(Dialect::GEMINI, &after_calls(calls.clone())).await;
    assert_eq!(signature(&body, 0), "skip_thought_signature_validator");
    assert_eq!(signature(&body, 1), Value::Null);
    let body = body_in(Dialect::GENERIC, &after_calls(calls.clone())).await;
    assert_eq!(signature(&body, 0), Value::Null);

    calls[0].extra = Some(json!({"google": {"thought_signature": "own"}}));
    assert_eq!(signature(&body_in(Dialect::GEMINI, &after_calls(calls)).await, 0), "own");
}

#[tokio::test]
async fn openai_gets_no_call_id_over_forty_characters() {
    let cases = [(Dialect::OPENAI, 40, 40), (Dialect::OPENAI, 41, 9), (Dialect::GENERIC, 41, 41)];
    for (dialect, length, sent) in cases {
        let request = after_calls([ToolCall::new("a".repeat(length), "now", "{}")]);
        let messages = body_in(dialect, &request).await["messages"].take();
        let id = &messages[1]["tool_calls"][0]["id"];
        assert_eq!((id.as_str().unwrap().len(), id), (sent, &messages[2]["tool_call_id"]));
    }
}

#[tokio::test]
async fn the_token_limit_takes_the_name_of_the_dialect() {
    let (old, new) = ("max_tokens", "max_completion_tokens");
    for (dialect, sent, unsent) in [(Dialect::OPENAI, new, old), (Dialect::MISTRAL, old, new)] {
        for given in [old, new] {
            let mut request = question();
            request.sampling.insert(given.to_owned(), json!(5));
            let body = body_with(&request, |a| a.dialect(dialect).body_field(old, 99)).await;
            assert_eq!((body.get(sent), body.get(unsent)), (Some(&json!(5)), None));
        }
    }
}

#[tokio::test]
async fn sampling_overrides_body_fields_but_not_the_request_itself() {
    let mut request = question();
    let sampling = json!({"temperature": 0, "stream": false, "n": 2, "tool_choice": "required"});
    request.sampling = serde_json::from_value(sampling).unwrap();
    let thinking = json!({"type": "disabled"});
    let configure = |adapter: ChatCompletionsBuilder| {
        adapter.body_field("thinking", thinking.clone()).body_field("temperature", 1)
    };
    let body = body_with(&request, configure).await;
    assert_eq!((&body["thinking"], &body["temperature"]), (&thinking, &json!(0)));
    assert_eq!((&body["stream"], body.get("n")), (&json!(true), None));
    assert_eq!(body["tool_choice"], "required");

    request.tools.clear();
    let body = body_with(&request, configure).await;
    assert_eq!((body.get("tools"), body.get("tool_choice")), (None, None));
}

#[tokio::test]
async fn a_call_that_a_strict_server_would_refuse_gets_stand_ins() {
    let too_long = "x".repeat(65);
    let calls = [("", r#"{"text":"ha"#), ("a b", ""), (&*too_long, "[1]"), ("é", "{}{}")];
    for (name, arguments) in calls {
        let body =
            body_in(Dialect::GENERIC, &after_calls([ToolCall::new("a", name, arguments)])).await;
        let function = &body["messages"][1]["tool_calls"][0]["function"];
        assert_eq!(function, &json!({"name": "invalid_name", "arguments": "{}"}));
    }
}

#[tokio::test]
async fn mistral_gets_nine_character_ids_that_still_pair_up() {
    let request =
        after_calls(["abcDEF123", "call_0001", "call_2"].map(|id| ToolCall::new(id, "now", "{}")));
    let body = body_in(Dialect::MISTRAL, &request).await;
    let messages = &body["messages"];
    let ids = [0, 1, 2].map(|at| messages[1]["tool_calls"][at]["id"].as_str().unwrap());
    assert_eq!(ids, [2, 3, 4].map(|at| messages[at]["tool_call_id"].as_str().unwrap()));
    assert!(ids.into_iter().all(has_nine_characters) && ids[1] != ids[2], "{ids:?}");
    assert_eq!(ids[0], "abcDEF123");
    assert_eq!(body_in(Dialect::MISTRAL, &request).await, body, "prompt caches need stable ids");
}

#[test]
fn bad_settings_are_refused_by_name() {
    let good = || ChatCompletions::builder("http://127.0.0.1");
    let bad = [
        (ChatCompletions::builder("127.0.0.1:8080"), "base URL"),
        (good().api_key("a\nb"), "API key"),
        (good().header("a b", "c"), "`a b`"),
        (good().body_field("messages", 1), "`messages`"),
        (good().overflow_mark(""), "overflow mark"),
    ];
    for (builder, culprit) in bad {
        let error = builder.build().unwrap_err().to_string();
        assert!(error.contains(culprit), "{error}");
    }
}

#[tokio::test]
async fn reasoning_goes_back_under_the_name_that_it_came_in() {
    for name in ["reasoning", "reasoning_content"] {
        let pieces = [delta(json!({name: "Hm.", "content": "Yes."})), finish("stop")];
        let mut said = json!({"role": "assistant", "content": "Yes."});
        assert_eq!(body_after(Dialect::OPENAI, &pieces).await["messages"][1], said);
        said[name] = "Hm.".into();
        assert_eq!(body_after(Dialect::GENERIC, &pieces).await["messages"][1], said);
    }
}

#[tokio::test]
async fn kimi_gets_reasoning_beside_a_call_that_another_model_made() {
    let request = after_calls([ToolCall::new("a", "now", "{}")]);
    let body = body_in(Dialect::for_host("api.moonshot.ai"), &request).await;
    assert_eq!(body["messages"][1]["reasoning_content"], " ");
}

#[tokio::test]
async fn the_files_of_results_follow_them_in_a_users_message() {
    let messages = body_in(Dialect::GENERIC, &with_files()).await["messages"].take();
    let roles = Vec::from_iter(messages.as_array().unwrap().iter().map(|it| &it["role"]));
    assert_eq!(roles, ["user", "assistant", "tool", "assistant", "user"]);
    let image =
        json!({"type": "image_url", "image_url": {"url": format!("data:image/png;base64,{PNG}")}});
    assert_eq!(messages[0]["content"], json!([image, {"type": "text", "text": "Look."}]));
    let file =
        json!({"filename": "bill.pdf", "file_data": format!("data:application/pdf;base64,{PDF}")});
    assert_eq!(messages[4]["content"][1], json!({"type": "file", "file": file}));
}

#[tokio::test]
async fn a_schema_is_taken_only_where_it_leaves_the_tools_usable() {
    let schema =
        json!({"type": "object", "properties": {"sum": {"type": "number"}}, "required": ["sum"]});
    let (mut request, bare) = (question(), ModelRequest::default());
    for (dialect, expected) in [
        (Dialect::OPENAI, [true, true]),
        (Dialect::GENERIC, [false, true]),
        (Dialect::DEEPSEEK, [false, false]),
    ] {
        let adapter =
            ChatCompletions::builder("http://127.0.0.1").dialect(dialect).build().unwrap();
        assert_eq!([&request, &bare].map(|it| adapter.takes_output_schema(it, &schema)), expected);
    }
    request.output_schema = Some(Arc::new(schema));
    let format = body_in(Dialect::OPENAI, &request).await["response_format"]["json_schema"].take();
    assert_eq!(
        (&format["strict"], &format["schema"]["additionalProperties"]),
        (&json!(true), &json!(false))
    );
}

#[tokio::test]
async fn signed_reasoning_that_is_refused_stays_out_from_then_on() {
    let details =
        json!({ "reasoning_details": [{ "type": "reasoning.encrypted", "data": "old" }] });
    let stale = json!({ "error": { "message": "It is bound to a different conversation." } });
    let server = Server::start([
        Response::stream([delta(details), delta(json!({ "content": "a" })), finish("stop")]),
        Response::json(400, stale),
        Response::saying("b"),
        Response::saying("c"),
    ]);
    let server = server.await;
    let mut dialect = Dialect::for_host("localhost");
    dialect.send_opaque_fields = true;
    let (adapter, mut request) = (server.adapter().dialect(dialect).build().unwrap(), question());
    for expected in ["a", "b", "c"] {
        let answer = send(&adapter, &request).await.unwrap();
        assert_eq!(answer.message.content, expected);
        request = super::client::continued(request, &answer);
        request.messages.push(Arc::new(Message::user("And?")));
    }
    assert!(!server.last_body().to_string().contains("reasoning_details"));
    assert_eq!(server.requests().len(), 4);
}
