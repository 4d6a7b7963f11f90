//! Gemini's protocol, on invented streams.

use std::{sync::Arc, time::Duration};

use harness_agent::{
    gemini::{Gemini, GeminiProtocol},
    model::{FinishReason, Message, Model, ModelErrorKind::*, ToolDefinition},
};
use serde_json::{Value, json};

use super::{
    client::{self, PDF, PNG, calling, continued, counts, history, question, sampled, send},
    server::{Response, Server},
};

type Line = client::Line<GeminiProtocol>;

fn text(text: &str) -> Value {
    json!({"text": text})
}

fn call(name: &str) -> Value {
    json!({"functionCall": {"name": name, "args": {"text": "a"}}})
}

fn signed(mut part: Value, signature: &str) -> Value {
    part["thoughtSignature"] = signature.into();
    part
}

fn piece(part: &Value) -> Value {
    json!({"candidates": [{"content": {"role": "model", "parts": [part]}}], "usageMetadata": {"promptTokenCount": 1}})
}

fn end(reason: &str) -> Value {
    let usage = json!({"promptTokenCount": 90, "toolUsePromptTokenCount": 10, "cachedContentTokenCount": 60, "candidatesTokenCount": 5, "thoughtsTokenCount": 15});
    json!({"candidates": [{"finishReason": reason}], "usageMetadata": usage})
}

fn stream(events: impl IntoIterator<Item = Value>) -> Response {
    Response::stream(events.into_iter().map(|event| format!("data: {event}\r\n\r\n")))
}

fn answer(parts: &[Value], reason: &str) -> Response {
    stream(parts.iter().map(piece).chain([end(reason)]))
}

fn error(code: u16, message: &str, detail: Value) -> Value {
    json!({"error": {"code": code, "message": message, "details": [detail]}})
}

pub(super) fn signed_call() -> Response {
    let thought = json!({"text": "Hm.", "thought": true});
    answer(&[thought, text("Well."), signed(call("echo"), "SIGNED")], "STOP")
}

pub(super) fn done() -> Response {
    answer(&[text("Done.")], "STOP")
}

#[tokio::test]
async fn a_default_request_holds_this_and_no_more() {
    let server = Server::start([done()]).await;
    let adapter =
        Gemini::builder(format!("{}/v1beta", server.url)).api_key("AIza").build().unwrap();
    let mut request = sampled("models/gemini-3-flash", json!({}));
    request.prompt = "Be brief.".to_owned();
    request.tools.remove(0);
    send(&adapter, &request).await.unwrap();
    request.model = "../a?b".to_owned();
    send(&adapter, &request).await.unwrap();

    let [sent, odd] = &server.requests()[..] else { panic!("expected two requests") };
    let schema = json!({"type": "object", "properties": {}});
    let expected = json!({
        "tools": [{"functionDeclarations": [{"name": "now", "description": "The time.", "parametersJsonSchema": schema}]}],
        "systemInstruction": {"parts": [text("Be brief.")]},
        "contents": [{"role": "user", "parts": [text("Hello?")]}],
    });
    assert_eq!(sent.body, expected);
    let line = |model| format!("POST /v1beta/models/{model}:streamGenerateContent?alt=sse ");
    assert!(sent.head.starts_with(&line("gemini-3-flash")), "{}", sent.head);
    assert!(odd.head.starts_with(&line("..%2Fa%3Fb")), "{}", odd.head);
    assert!(sent.head.contains("x-goog-api-key: AIza\r\n") && !sent.head.contains("authorization"));
}

#[tokio::test]
async fn each_signature_goes_back_on_the_part_that_had_it() {
    let mut first = signed(call("echo"), "one");
    first["functionCall"]["id"] = "own".into();
    let thought = json!({"text": "Hm.", "thought": true});
    let code = json!({"executableCode": {"code": "1"}});
    let rest = [signed(text("C"), "two"), code, first, call("now"), signed(text(""), "three")];
    let parts = [&[thought.clone(), text("A"), text(""), json!({}), text("B")], &rest[..]].concat();
    let line = Line::playing([answer(&parts, "STOP")]).await;

    let answer = line.send(&question()).await.unwrap();
    assert_eq!((&*answer.message.content, &*answer.message.reasoning), ("ABC", "Hm."));
    assert_eq!(
        (answer.finish_reason, counts(&answer)),
        (FinishReason::ToolCalls, [100, 20, 60, 0, 15])
    );
    let contents = line.body_of(&continued(question(), &answer)).await["contents"].take();
    assert_eq!(contents[1]["parts"], json!([&[thought, text("AB")], &rest[..]].concat()));
    let results = json!([
        {"functionResponse": {"id": "own", "name": "echo", "response": {"output": "ok"}}},
        {"functionResponse": {"name": "now", "response": {"output": "ok"}}},
    ]);
    assert_eq!(contents[2], json!({"role": "user", "parts": results}));
}

#[tokio::test]
async fn any_history_is_put_in_a_form_that_is_taken() {
    let reference = r##"{"$ref":"#/a"}"##;
    let mut request = history([
        calling("", &[("a", "echo", r#"{"text":"a"}"#), ("b", "now", "[")]),
        Message::tool("b", reference),
        Message::tool("a", ""),
        Message::user("Again."),
        Message::assistant(""),
        Message::assistant("Noon."),
    ]);
    let line = Line::playing([done()]).await;
    let user = |parts| json!({"role": "user", "parts": parts});
    let result =
        |name, output| json!({"functionResponse": {"name": name, "response": {"output": output}}});
    let calls = json!([signed(call("echo"), "skip_thought_signature_validator"), {"functionCall": {"name": "now", "args": {}}}]);
    let go_on = user(json!([text("[Go on.]")]));
    let expected = json!([
        go_on, {"role": "model", "parts": calls},
        user(json!([result("echo", ""), result("now", reference)])), user(json!([text("Again.")])),
        {"role": "model", "parts": [text("Noon.")]}, go_on,
    ]);
    assert_eq!(line.body_of(&request).await["contents"], expected);
    request.model = "gemini-2.5-flash".to_owned();
    assert_eq!(line.body_of(&request).await["contents"][1]["parts"][0], call("echo"));
}

#[tokio::test]
async fn a_signature_that_is_refused_gives_way_to_the_stand_in() {
    let refusal = Response::json(400, error(400, "Corrupted thought signature.", json!({})));
    let line = Line::playing([signed_call(), refusal, done()]).await;
    let request = continued(question(), &line.send(&question()).await.unwrap());
    let expected = json!([text("Well."), signed(call("echo"), "skip_thought_signature_validator")]);
    assert_eq!(line.body_of(&request).await["contents"][1]["parts"], expected);
}

#[tokio::test]
async fn a_tool_whose_name_starts_with_a_digit_can_be_called() {
    let (line, mut request) = (Line::playing([answer(&[call("_2fa")], "STOP")]).await, question());
    request.tools = vec![Arc::new(ToolDefinition::new("2fa", "", json!({})))];
    assert_eq!(line.send(&request).await.unwrap().message.calls[0].name, "2fa");
    assert_eq!(line.server.last_body()["tools"][0]["functionDeclarations"][0]["name"], "_2fa");
}

#[tokio::test]
async fn each_ending_is_understood() {
    use FinishReason::*;
    for (words, expected) in [
        ("MAX_TOKENS CONTINUATION", Ok(Length)),
        (
            "SAFETY RECITATION BLOCKLIST PROHIBITED_CONTENT SPII LANGUAGE IMAGE_OTHER",
            Ok(ContentFilter),
        ),
        ("TIRED FINISH_REASON_UNSPECIFIED", Ok(Unknown)),
        ("MALFORMED_FUNCTION_CALL UNEXPECTED_TOOL_CALL MALFORMED_RESPONSE", Err(true)),
        ("MISSING_THOUGHT_SIGNATURE TOO_MANY_TOOL_CALLS OTHER", Err(false)),
    ] {
        for word in words.split(' ') {
            let outcome = Line::attempt(answer(&[call("now")], word)).await;
            let read = outcome.map(|it| it.finish_reason).map_err(|it| it.is_retryable());
            assert_eq!(read, expected, "{word}");
        }
    }
    assert_eq!(Line::failure(answer(&[text("")], "STOP")).await, (Unavailable, true));
    assert_eq!(Line::attempt(answer(&[], "MAX_TOKENS")).await.unwrap().finish_reason, Length);
    let blocked = stream([json!({"promptFeedback": {"blockReason": "SAFETY"}})]);
    assert_eq!(Line::failure(blocked).await, (BadRequest, false));
}

#[tokio::test]
async fn only_the_last_stop_ends_an_answer() {
    let events = [piece(&text("A")), end("STOP"), piece(&text("B")), end("STOP")];
    for response in [stream(events.clone()), Response::json(200, json!(events))] {
        assert_eq!(Line::attempt(response).await.unwrap().message.content, "AB");
    }
    assert_eq!(Line::failure(stream(events.into_iter().take(3))).await, (Truncated, true));
}

#[tokio::test]
async fn an_error_means_the_same_inside_a_stream() {
    let too_long = "The input token count (9) exceeds the maximum number of tokens allowed (8).";
    let wait = Some(Duration::from_secs(7));
    for (code, message, detail, expected) in [
        (400, "Renew it.", json!({"reason": "API_KEY_INVALID"}), (Auth, false, None)),
        (400, too_long, json!({}), (ContextOverflow, false, None)),
        (
            429,
            "You exceeded your current quota.",
            json!({"retryDelay": "7s"}),
            (RateLimit, true, wait),
        ),
        (503, "The model is overloaded.", json!({}), (Unavailable, true, None)),
    ] {
        let body = error(code, message, detail);
        for response in [Response::json(code, &body), stream([piece(&call("now")), body])] {
            let error = Line::attempt(response).await.unwrap_err();
            assert_eq!((error.kind(), error.is_retryable(), error.retry_after()), expected);
        }
    }
}

#[tokio::test]
async fn a_results_files_go_inside_it_or_for_older_models_after_it() {
    let (line, mut request) = (Line::playing([done()]).await, client::with_files());
    let file = |kind, data| json!({"inlineData": {"mimeType": kind, "data": data}});
    let pdf = file("application/pdf", PDF);
    let contents = line.body_of(&request).await["contents"].take();
    assert_eq!(contents[0]["parts"], json!([file("image/png", PNG), text("Look.")]));
    assert_eq!(contents[2]["parts"][0]["functionResponse"]["parts"], json!([pdf]));

    request.model = "gemini-2.5-pro".to_owned();
    let contents = line.body_of(&request).await["contents"].take();
    assert_eq!(contents[2]["parts"][0]["functionResponse"].get("parts"), None);
    assert_eq!(contents[3]["parts"][1], pdf);
}

#[tokio::test]
async fn sampling_and_the_output_schema_join_the_body_fields() {
    let server = Server::start([done()]).await;
    let own = json!({"temperature": 1, "topK": 3});
    let adapter = Gemini::builder(&server.url).body_field("generationConfig", own).build().unwrap();
    let sampling = json!({"temperature": 0, "max_tokens": 99, "stop": "END", "reasoning_effort": "low", "min_p": 1, "tool_choice": "none"});
    let schema = json!({"type": "array", "title": "Sums", "items": {"const": "a"}});
    for (model, thinking, takes_schema) in [
        ("gemini-3-pro", json!({"thinkingLevel": "LOW", "includeThoughts": true}), true),
        ("gemini-2.5-pro", json!({"thinkingBudget": 1024, "includeThoughts": true}), false),
    ] {
        let mut request = sampled(model, sampling.clone());
        assert_eq!(adapter.takes_output_schema(&request, &schema), takes_schema);
        request.output_schema = Some(Arc::new(schema.clone()));
        send(&adapter, &request).await.unwrap();
        let expected = json!({
            "temperature": 0, "topK": 3, "maxOutputTokens": 99, "stopSequences": ["END"],
            "thinkingConfig": thinking, "responseMimeType": "application/json",
            "responseJsonSchema": {"type": "array", "items": {"type": "string", "enum": ["a"]}},
        });
        let body = server.last_body();
        assert_eq!((&body["generationConfig"], body.get("min_p")), (&expected, None));
        assert_eq!(body["toolConfig"], json!({"functionCallingConfig": {"mode": "NONE"}}));
    }
}
