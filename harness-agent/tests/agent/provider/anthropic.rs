//! Anthropic's Messages, on invented streams.

use std::sync::Arc;

use harness_agent::{
    anthropic::{Anthropic, AnthropicProtocol},
    model::{FinishReason, Message, Model, ModelErrorKind::*, ModelRequest, ToolDefinition},
};
use serde_json::{Value, json};

use super::{
    client::{self, PDF, PNG, calling, continued, counts, history, question, sampled, send},
    server::{Response, Server, named},
};

type Line = client::Line<AnthropicProtocol>;

fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn thinking(signature: &str) -> Value {
    json!({"type": "thinking", "thinking": " Hm.\n", "signature": signature})
}

fn call(id: &str) -> Value {
    json!({"type": "tool_use", "id": id, "name": "echo", "input": {"text": "a"}, "caller": {"type": "direct"}})
}

fn search() -> Value {
    json!({"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "a"}})
}

/// The events up to the end of the content. Each block starts empty.
fn content(blocks: &[Value]) -> Vec<Value> {
    let usage = json!({"input_tokens": 5, "cache_read_input_tokens": 60, "cache_creation_input_tokens": 30, "output_tokens": 1});
    let start = json!({"type": "message_start", "message": {"content": [], "usage": usage}});
    let mut events = vec![start, json!({"type": "ping"})];
    for (index, block) in blocks.iter().enumerate() {
        let (mut start, mut deltas) = (block.clone(), Vec::new());
        for name in ["text", "thinking", "signature"].into_iter().filter(|it| block[it].is_string())
        {
            deltas.push(json!({"type": format!("{name}_delta"), name: block[name]}));
            start[name] = "".into();
        }
        if let Some(input) = block.get("input").map(Value::to_string) {
            let pieces = ["", &input[..3], &input[3..]];
            deltas.extend(pieces.map(|it| json!({"type": "input_json_delta", "partial_json": it})));
            start["input"] = json!({});
        }
        events.push(json!({"type": "content_block_start", "index": index, "content_block": start}));
        let event = |delta| json!({"type": "content_block_delta", "index": index, "delta": delta});
        events.extend(deltas.into_iter().map(event));
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    events
}

fn ending(reason: &str) -> [Value; 2] {
    let usage = json!({"input_tokens": 10, "cache_read_input_tokens": null, "output_tokens": 20, "output_tokens_details": {"thinking_tokens": 15}});
    let delta = json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage});
    [delta, json!({"type": "message_stop"})]
}

fn answer(blocks: &[Value], reason: &str) -> Response {
    named(content(blocks).into_iter().chain(ending(reason)))
}

fn error(kind: &str, message: &str) -> Value {
    json!({"type": "error", "error": {"type": kind, "message": message}})
}

pub(super) fn signed_call() -> Response {
    answer(&[thinking("SIGNED"), text("Well."), call("a")], "tool_use")
}

pub(super) fn done() -> Response {
    answer(&[text("Done.")], "end_turn")
}

fn signatures(body: &Value) -> Vec<String> {
    let messages = body["messages"].as_array().unwrap().iter();
    let blocks = messages.flat_map(|message| message["content"].as_array().unwrap());
    blocks.filter_map(|block| Some(block["signature"].as_str()?.to_owned())).collect()
}

/// Each answer has thinking whose signature is its number, and a call.
fn numbered(numbers: std::ops::Range<u8>) -> impl Iterator<Item = Response> {
    numbers.map(|n| answer(&[thinking(&n.to_string()), call(&format!("c{n}"))], "tool_use"))
}

#[tokio::test]
async fn a_default_request_holds_this_and_no_more() {
    let server = Server::start([done()]).await;
    let mut request = question();
    request.prompt = "Be brief.".to_owned();
    request.tools.remove(0);
    request.output_limit = Some(64_000);
    let adapter = Anthropic::builder(format!("{}/v1", server.url)).api_key("sk-ant");
    send(&adapter.clone().build().unwrap(), &request).await.unwrap();

    let (sent, mark) = (server.requests().remove(0), json!({"type": "ephemeral"}));
    let schema = json!({"type": "object", "properties": {}});
    let expected = json!({
        "model": "m", "stream": true, "max_tokens": 64_000, "cache_control": mark,
        "tools": [{"name": "now", "description": "The time.", "input_schema": schema, "cache_control": mark}],
        "system": [{"type": "text", "text": "Be brief.", "cache_control": mark}],
        "messages": [{"role": "user", "content": [text("Hello?")]}],
    });
    assert_eq!(sent.body, expected);
    assert!(sent.head.starts_with("POST /v1/messages ") && !sent.head.contains("authorization"));
    for header in ["x-api-key: sk-ant", "anthropic-version: 2023-06-01"] {
        assert!(sent.head.lines().any(|line| line == header), "{}", sent.head);
    }

    for (mark, count) in [(json!({"type": "ephemeral", "ttl": "1h"}), 3), (json!(false), 0)] {
        let adapter = adapter.clone().body_field("cache_control", mark).build().unwrap();
        send(&adapter, &request).await.unwrap();
        let body = server.last_body().to_string();
        assert_eq!(["cache_control", "1h"].map(|it| body.matches(it).count()), [count; 2]);
    }
}

#[tokio::test]
async fn blocks_go_back_as_they_came_unless_they_would_be_refused() {
    let hidden = json!({"type": "thinking", "thinking": "", "signature": "s"});
    let redacted = json!({"type": "redacted_thinking", "data": "d"});
    let novel = json!({"type": "dream", "of": "sheep"});
    let kept = [thinking("t"), text("A"), hidden, redacted, novel, call("a"), text("B"), call("b")];
    let blocks = [&kept[..], &[text(" \n"), thinking("")]].concat();
    let line = Line::playing([answer(&blocks, "tool_use")]).await;

    let answer = line.send(&question()).await.unwrap();
    assert_eq!(
        (&*answer.message.content, answer.finish_reason),
        ("AB \n", FinishReason::ToolCalls)
    );
    assert_eq!(counts(&answer), [100, 20, 60, 30, 15]);
    let messages = line.body_of(&continued(question(), &answer)).await["messages"].take();
    assert_eq!(messages[1]["content"], json!(kept));
    let result = |id| json!({"type": "tool_result", "tool_use_id": id, "content": [text("ok")]});
    assert_eq!(messages[2], json!({"role": "user", "content": [result("a"), result("b")]}));
}

#[tokio::test]
async fn thinking_is_left_out_once_anything_before_it_has_changed() {
    type Change = fn(&mut ModelRequest);
    let changes: [(Change, &[&str]); 5] = [
        (|it| drop(it.sampling.insert("max_tokens".into(), 5.into())), &["0", "1"]),
        (|it| it.prompt = "Use spaces.".to_owned(), &[]),
        (|it| it.tools[0] = Arc::new(ToolDefinition::new("echo", "New.", json!({}))), &[]),
        (|it| it.messages[0] = Arc::new(Message::user("A summary.")), &[]),
        (|it| it.messages[2] = Arc::new(Message::tool("c0", "o…")), &["0"]),
    ];
    for (change, kept) in changes {
        let (line, mut request) = (Line::playing(numbered(0..4)).await, question());
        for _ in 0..2 {
            request = continued(request.clone(), &line.send(&request).await.unwrap());
        }
        change(&mut request);
        request = continued(request.clone(), &line.send(&request).await.unwrap());
        assert_eq!(signatures(&line.server.last_body()), kept);
        // What is thought after the change goes back, and the calls were never lost.
        let body = line.body_of(&request).await;
        assert_eq!(signatures(&body), [kept, &["2"]].concat());
        assert_eq!(body["messages"].as_array().unwrap().len(), 7);
    }
}

#[tokio::test]
async fn thinking_that_is_refused_all_the_same_is_left_out_for_good() {
    let says = "messages.1.content.0: Invalid `signature` in `thinking` block";
    let refusal = Response::json(400, error("invalid_request_error", says));
    let line = Line::playing(numbered(0..1).chain([refusal.clone()]).chain(numbered(1..3))).await;
    let mut request = question();
    for _ in 0..3 {
        request = continued(request.clone(), &line.send(&request).await.unwrap());
    }
    let sent =
        Vec::from_iter(line.server.requests().iter().map(|it| signatures(&it.body).concat()));
    assert_eq!(sent, ["", "0", "", "1"]);

    let line = Line::playing(numbered(0..1).chain([refusal])).await;
    let request = continued(question(), &line.send(&question()).await.unwrap());
    assert_eq!(line.send(&request).await.unwrap_err().kind(), BadRequest);
    assert_eq!(line.server.requests().len(), 3);
}

#[tokio::test]
async fn a_paused_answer_is_sent_back_and_goes_on() {
    let found =
        json!({"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": []});
    let (first, second) = ([thinking("t"), text("One. "), search()], [found, text("Two.")]);
    let line = Line::playing([answer(&first, "pause_turn"), answer(&second, "end_turn")]).await;
    let answer = line.send(&question()).await.unwrap();
    assert_eq!((&*answer.message.content, answer.finish_reason), ("One. Two.", FinishReason::Stop));
    assert_eq!(counts(&answer), [200, 40, 120, 60, 30]);
    let paused = line.server.last_body()["messages"].take();
    assert_eq!((&paused[1]["content"], paused.get(2)), (&json!(first), None));

    let body = line.body_of(&continued(question(), &answer)).await;
    assert_eq!(body["messages"][1]["content"], json!([&first[..], &second].concat()));
}

#[tokio::test]
async fn an_answer_that_only_ever_pauses_ends_in_doubt_and_blocks_nothing() {
    let pauses = vec![answer(&[text("."), search()], "pause_turn"); 9];
    let line = Line::playing(pauses.into_iter().chain([done()])).await;
    let answer = line.send(&question()).await.unwrap();
    assert_eq!((answer.finish_reason, line.server.requests().len()), (FinishReason::Unknown, 9));
    let body = line.body_of(&continued(question(), &answer)).await;
    assert!(!body.to_string().contains("srvtoolu_1"), "{body}");
}

#[tokio::test]
async fn each_ending_is_understood() {
    use FinishReason::*;
    for (word, expected) in [
        ("stop_sequence", Stop),
        ("max_tokens", Length),
        ("model_context_window_exceeded", Length),
        ("refusal", Refusal),
        ("tired", Unknown),
    ] {
        let answer = Line::attempt(answer(&[text("A")], word)).await.unwrap();
        assert_eq!(answer.finish_reason, expected, "{word}");
    }
    assert_eq!(Line::attempt(answer(&[], "end_turn")).await.unwrap().finish_reason, Stop);
    let failed = answer(&[call("a")], "schema_enforcement_failed");
    assert_eq!(Line::failure(failed).await, (Unavailable, true));
    let unstopped = content(&[call("a")]).into_iter().chain(ending("tool_use").into_iter().take(1));
    assert_eq!(Line::failure(named(unstopped)).await, (Truncated, true));
}

#[tokio::test]
async fn a_call_needs_no_deltas_and_an_answer_no_stream() {
    let bare = json!({"type": "tool_use", "id": "b", "name": "now", "input": {}});
    let whole = json!({"type": "message", "content": [text("A"), call("a"), bare], "stop_reason": "tool_use"});
    let message = Line::attempt(Response::json(200, whole)).await.unwrap().message;
    let inputs = Vec::from_iter(message.calls.iter().map(|call| &*call.arguments));
    assert_eq!((&*message.content, inputs), ("A", vec![r#"{"text":"a"}"#, "{}"]));
}

#[tokio::test]
async fn an_error_means_the_same_inside_a_stream() {
    let mut spent = error("rate_limit_error", "No more.");
    spent["error"]["details"] = json!({"error_code": "enforced_spend_limit_reached"});
    let invalid = |message| error("invalid_request_error", message);
    for (status, body, expected) in [
        (529, error("overloaded_error", "Overloaded"), (Unavailable, true)),
        (500, error("api_error", "Oops."), (Unavailable, true)),
        (429, error("rate_limit_error", "Later."), (RateLimit, true)),
        (429, spent, (RateLimit, false)),
        (402, error("billing_error", "Pay."), (RateLimit, false)),
        (400, invalid("Your credit balance is too low to access the API."), (RateLimit, false)),
        (400, invalid("prompt is too long: 9 tokens > 8 maximum"), (ContextOverflow, false)),
        (413, error("request_too_large", "Too many bytes."), (BadRequest, false)),
        (401, error("authentication_error", "Who?"), (Auth, false)),
        (403, error("permission_error", "No."), (Auth, false)),
        (404, error("not_found_error", "model: m"), (BadRequest, false)),
        (408, error("timeout_error", "Slow."), (Timeout, true)),
    ] {
        assert_eq!(Line::failure(Response::json(status, &body)).await, expected, "{body}");
        let stream = named(content(&[call("a")]).into_iter().chain([body.clone()]));
        assert_eq!(Line::failure(stream).await, expected, "{body}");
    }
}

#[tokio::test]
async fn any_history_is_put_in_a_form_that_is_taken() {
    let request = history([
        Message::assistant("Welcome."),
        Message::user(" "),
        calling(" \n", &[("functions.now:0", "a b", "{\"te"), ("a", "now", r#"{"a":"\ud800"}"#)]),
        Message::tool("functions.now:0", ""),
        Message::tool("a", "one"),
        Message::user("Again."),
        calling("", &[("a", "now", "{}")]),
        Message::tool("a", "two"),
        Message::assistant("Noon."),
    ]);
    let messages = Line::playing([done()]).await.body_of(&request).await["messages"].take();
    let [odd, again] = [3, 5].map(|at| messages[at]["content"][0]["id"].as_str().unwrap());
    assert!([odd, again].into_iter().all(client::has_nine_characters), "{messages}");
    let user = |content| json!({"role": "user", "content": content});
    let model = |content| json!({"role": "assistant", "content": content});
    let call = |id, name| json!({"type": "tool_use", "id": id, "name": name, "input": {}});
    let result =
        |id, said| json!({"type": "tool_result", "tool_use_id": id, "content": [text(said)]});
    let go_on = user(json!([text("[Go on.]")]));
    let expected = json!([
        go_on,
        model(json!([text("Welcome.")])),
        go_on,
        model(json!([call(odd, "invalid_name"), call("a", "now")])),
        user(
            json!([{"type": "tool_result", "tool_use_id": odd}, result("a", "one"), text("Again.")])
        ),
        model(json!([call(again, "now")])),
        user(json!([result(again, "two")])),
        model(json!([text("Noon.")])),
        go_on,
    ]);
    assert_eq!(messages, expected);
}

#[tokio::test]
async fn files_go_in_messages_and_in_results() {
    let body = Line::playing([done()]).await.body_of(&client::with_files()).await;
    let source = |kind, data| json!({"type": "base64", "media_type": kind, "data": data});
    let image = json!({"type": "image", "source": source("image/png", PNG)});
    assert_eq!(body["messages"][0]["content"], json!([image, text("Look.")]));
    let pdf =
        json!({"type": "document", "source": source("application/pdf", PDF), "title": "bill.pdf"});
    assert_eq!(body["messages"][2]["content"][0]["content"], json!([text("ok"), pdf]));
}

#[tokio::test]
async fn sampling_is_translated_for_each_generation() {
    let line = Line::playing([done()]).await;
    let asked = json!({"temperature": 0, "stop": "END", "seed": 1, "tool_choice": "required", "parallel_tool_calls": false});
    let effort = json!({"reasoning_effort": "high", "max_completion_tokens": 8000, "tool_choice": "required"});
    let choice = |kind| json!({"type": kind, "disable_parallel_tool_use": true});
    for (model, sampling, expected) in [
        (
            "claude-haiku-4-5",
            &asked,
            json!({"max_tokens": 32_000, "temperature": 0, "stop_sequences": ["END"], "tool_choice": choice("any")}),
        ),
        (
            "claude-fable-5-1",
            &asked,
            json!({"max_tokens": 32_000, "stop_sequences": ["END"], "tool_choice": choice("auto")}),
        ),
        (
            "claude-haiku-4-5",
            &effort,
            json!({"max_tokens": 8000, "thinking": {"type": "enabled", "budget_tokens": 4000}, "tool_choice": {"type": "auto"}}),
        ),
        (
            "claude-opus-4-7",
            &effort,
            json!({"max_tokens": 8000, "thinking": {"type": "adaptive"}, "output_config": {"effort": "high"}, "tool_choice": {"type": "any"}}),
        ),
    ] {
        let mut body = line.body_of(&sampled(model, sampling.clone())).await;
        let usual = ["model", "stream", "cache_control", "tools", "messages"];
        body.as_object_mut().unwrap().retain(|name, _| !usual.contains(&&**name));
        assert_eq!(body, expected, "{model}");
    }
}

#[tokio::test]
async fn a_budget_waits_while_a_turn_goes_on_that_began_without_thinking() {
    let line = Line::playing([signed_call()]).await;
    let mut request = sampled("claude-haiku-4-5", json!({"reasoning_effort": "low"}));
    let own = continued(request.clone(), &line.send(&request).await.unwrap());
    assert_eq!(line.body_of(&own).await["thinking"]["type"], "enabled");

    let foreign = [calling("", &[("a", "now", "{}")]), Message::tool("a", "ok")];
    request.messages.extend(foreign.map(Arc::new));
    assert_eq!(line.body_of(&request).await.get("thinking"), None);
    request.messages.extend([Message::assistant("Noon."), Message::user("And?")].map(Arc::new));
    assert_eq!(line.body_of(&request).await["thinking"]["type"], "enabled");
}

#[tokio::test]
async fn a_schema_is_taken_if_the_model_can_compile_it() {
    let line = Line::playing([done()]).await;
    let with_fields = |count| {
        let fields =
            (0..count).map(|n| (format!("f{n}"), json!({"type": "integer", "minimum": 0})));
        json!({"type": "object", "properties": Value::from_iter(fields)})
    };
    for (model, fields, expected) in [
        ("claude-sonnet-4-5", 24, true),
        ("claude-sonnet-4-5", 25, false),
        ("claude-3-7-sonnet", 1, false),
        ("qwen3", 1, false),
    ] {
        let request = sampled(model, json!({}));
        assert_eq!(line.adapter.takes_output_schema(&request, &with_fields(fields)), expected);
    }
    let mut request = question();
    request.output_schema = Some(Arc::new(with_fields(1)));
    let field = json!({"type": "integer", "description": "minimum: 0"});
    let schema = json!({"type": "object", "properties": {"f0": field}, "required": [], "additionalProperties": false});
    let expected = json!({"format": {"type": "json_schema", "schema": schema}});
    assert_eq!(line.body_of(&request).await["output_config"], expected);
}

#[tokio::test]
async fn the_last_event_needs_no_blank_line_but_must_be_whole() {
    let body = done().bytes();
    let short_by = |bytes| done().with_reads([&body[..body.len() - bytes]]);
    assert_eq!(Line::attempt(short_by(1)).await.unwrap().message.content, "Done.");
    assert_eq!(Line::failure(short_by(3)).await, (Truncated, true));
}
