//! OpenAI's Responses, on invented streams.

use std::sync::Arc;

use harness_agent::{
    model::{FinishReason, Message, Model, ModelErrorKind::*},
    responses::{Responses, ResponsesProtocol},
};
use serde_json::{Value, json};

use super::{
    client::{self, PDF, PNG, calling, continued, counts, history, question, sampled},
    server::{Response, named},
};

type Line = client::Line<ResponsesProtocol>;

fn reasoning(content: Option<&str>) -> Value {
    let summary = ["Hm.", "Ha."].map(|text| json!({"type": "summary_text", "text": text}));
    json!({"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": content})
}

fn message(text: &str) -> Value {
    let content = json!([{"type": "output_text", "text": text, "annotations": []}]);
    json!({"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": content})
}

fn call(id: &str) -> Value {
    json!({"type": "function_call", "id": format!("fc_{id}"), "call_id": id, "name": "echo", "arguments": r#"{"text":"a"}"#})
}

/// Each item is added in part, streamed, and done.
fn output(items: &[Value]) -> Vec<Value> {
    let mut events =
        vec![json!({"type": "response.created", "response": {"output": [], "error": null}})];
    for (index, item) in items.iter().enumerate() {
        let mut added = item.clone();
        (added["arguments"], added["encrypted_content"]) = ("".into(), "partial".into());
        let event = |kind: &str, name: &str, value: &Value| json!({"type": format!("response.{kind}"), "output_index": index, "item_id": item["id"], name: value});
        events.push(event("output_item.added", "item", &added));
        for (at, part) in item["summary"].as_array().into_iter().flatten().enumerate() {
            let mut delta = event("reasoning_summary_text.delta", "delta", &part["text"]);
            delta["summary_index"] = at.into();
            events.push(delta);
        }
        let part = &item["content"][0];
        events.extend(part.get("text").map(|it| event("output_text.delta", "delta", it)));
        events.extend(part.get("refusal").map(|it| event("refusal.delta", "delta", it)));
        let arguments = item.get("arguments");
        events.extend(arguments.map(|it| event("function_call_arguments.delta", "delta", it)));
        events.push(event("output_item.done", "item", item));
    }
    events
}

fn end(status: &str, reason: Option<&str>) -> Value {
    let usage = json!({
        "input_tokens": 100, "input_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 30},
        "output_tokens": 20, "output_tokens_details": {"reasoning_tokens": 15},
    });
    let response = json!({"status": status, "error": null, "incomplete_details": {"reason": reason}, "usage": usage});
    json!({"type": format!("response.{status}"), "response": response})
}

fn answer(items: &[Value]) -> Response {
    named(output(items).into_iter().chain([end("completed", None)]))
}

fn cut(items: &[Value], reason: &str) -> Response {
    named(output(items).into_iter().chain([end("incomplete", Some(reason))]))
}

pub(super) fn signed_call() -> Response {
    answer(&[reasoning(Some("SIGNED")), message("Well."), call("a")])
}

pub(super) fn done() -> Response {
    answer(&[message("Done.")])
}

/// The items that stand for the answer in the next request.
async fn sent_back(response: Response) -> Vec<Value> {
    let line = Line::playing([response]).await;
    let request = continued(question(), &line.send(&question()).await.unwrap());
    let input = line.body_of(&request).await["input"].as_array().unwrap().clone();
    input.into_iter().skip(1).filter(|item| item["type"] != "function_call_output").collect()
}

#[tokio::test]
async fn a_default_request_holds_this_and_no_more() {
    let (line, mut request) = (Line::playing([done()]).await, question());
    request.prompt = "Be brief.".to_owned();
    request.tools.remove(0);
    let body = line.body_of(&request).await;
    let schema = json!({"type": "object", "properties": {}});
    let expected = json!({
        "model": "m", "stream": true, "store": false, "include": ["reasoning.encrypted_content"],
        "prompt_cache_key": body["prompt_cache_key"].as_str().unwrap(),
        "tools": [{"type": "function", "name": "now", "description": "The time.", "parameters": schema, "strict": false}],
        "instructions": "Be brief.",
        "input": [{"type": "message", "role": "user", "content": "Hello?"}],
    });
    assert_eq!(body, expected);
    assert!(line.server.requests()[0].head.starts_with("POST /responses "));

    let other = line.body_of(&history([Message::user("Another.")])).await;
    assert_ne!(other["prompt_cache_key"], body["prompt_cache_key"]);
    assert!(Responses::builder("http://127.0.0.1").body_field("store", true).build().is_err());
}

#[tokio::test]
async fn items_go_back_as_they_were_when_done() {
    let (mut aside, mut called) = (message("Well."), call("b"));
    (aside["phase"], called["namespace"]) = ("commentary".into(), "shop".into());
    let items = [reasoning(Some("whole")), aside.clone(), call("a"), called, message("So.")];
    let read = Line::attempt(answer(&items)).await.unwrap();
    assert_eq!((&*read.message.content, &*read.message.reasoning), ("Well.\n\nSo.", "Hm.\n\nHa."));
    assert_eq!(
        (read.finish_reason, counts(&read)),
        (FinishReason::ToolCalls, [100, 20, 60, 30, 15])
    );
    assert_eq!(sent_back(answer(&items)).await, items);
    assert_eq!(sent_back(answer(&[aside.clone()])).await, [aside]);
}

#[tokio::test]
async fn reasoning_goes_back_only_with_its_content_and_its_successor() {
    let mut bare = call("a");
    bare.as_object_mut().unwrap().remove("id");
    assert_eq!(sent_back(answer(&[reasoning(None), call("a")])).await, [bare]);

    let items = [reasoning(Some("one")), message("Well."), reasoning(Some("two"))];
    assert_eq!(sent_back(cut(&items, "max_output_tokens")).await, items[..2]);
    assert!(sent_back(cut(&items[..1], "max_output_tokens")).await.is_empty());

    // The call is cut before it is done, so it goes back with a stand-in for its arguments.
    let mut half = call("a");
    half["arguments"] = "{\"te".into();
    let mut events = output(&[reasoning(Some("one")), half]);
    *events.last_mut().unwrap() = end("incomplete", Some("max_output_tokens"));
    let rebuilt =
        json!({"type": "function_call", "call_id": "a", "name": "echo", "arguments": "{}"});
    assert_eq!(sent_back(named(events)).await, [rebuilt]);
}

#[tokio::test]
async fn reasoning_from_another_account_is_left_out_and_the_request_sent_again() {
    let error =
        json!({"type": "error", "error": {"code": "invalid_encrypted_content", "message": "No."}});
    for refusal in [Response::json(400, &error), named([error])] {
        let line = Line::playing([signed_call(), refusal, done()]).await;
        let mut request = question();
        for _ in 0..3 {
            request = continued(request.clone(), &line.send(&request).await.unwrap());
        }
        let requests = line.server.requests();
        let has = |text| Vec::from_iter(requests.iter().map(|it| it.text.contains(text)));
        assert_eq!([has("SIGNED"), has("fc_a")], [[false, true, false, false]; 2]);
    }
}

#[tokio::test]
async fn each_ending_is_understood() {
    use FinishReason::*;
    let reasons =
        [("max_output_tokens", Length), ("content_filter", ContentFilter), ("steered", Unknown)];
    for (reason, expected) in reasons {
        let answer = Line::attempt(cut(&[reasoning(Some("r"))], reason)).await.unwrap();
        assert_eq!(answer.finish_reason, expected, "{reason}");
    }
    let mut refusal = message("");
    refusal["content"] = json!([{"type": "refusal", "refusal": "No."}]);
    let refused = Line::attempt(answer(&[refusal])).await.unwrap();
    assert_eq!((&*refused.message.content, refused.finish_reason), ("No.", Refusal));
    assert_eq!(Line::failure(named(output(&[call("a")]))).await, (Truncated, true));
    assert_eq!(Line::failure(named([end("failed", None)])).await, (Unavailable, true));
}

#[tokio::test]
async fn an_error_is_read_in_each_of_its_shapes() {
    for (code, expected) in [
        ("server_error", (Unavailable, true)),
        ("rate_limit_exceeded", (RateLimit, true)),
        ("insufficient_quota", (RateLimit, false)),
        ("context_length_exceeded", (ContextOverflow, false)),
        ("invalid_image", (BadRequest, false)),
        ("invalid_prompt", (BadRequest, false)),
    ] {
        let error = json!({"code": code, "message": "Because."});
        for event in [
            json!({"type": "error", "code": code, "message": "Because."}),
            json!({"type": "error", "error": error}),
            json!({"type": "response.failed", "response": {"status": "failed", "error": error}}),
        ] {
            let stream = named(output(&[call("a")]).into_iter().chain([event]));
            let error = Line::attempt(stream).await.unwrap_err();
            assert_eq!((error.kind(), error.is_retryable()), expected, "{code}");
            assert!(error.to_string().ends_with("Because."), "{error}");
        }
    }
}

#[tokio::test]
async fn servers_that_leave_events_or_indexes_out_are_understood() {
    let items = [reasoning(None), message("Well."), call("a"), call("b")];
    let mut unindexed = output(&items);
    unindexed.iter_mut().for_each(|event| event["output_index"] = Value::Null);
    let only_done =
        output(&items).into_iter().filter(|it| it["type"] == "response.output_item.done");
    let mut only_end = end("completed", None);
    only_end["response"]["output"] = json!(items);
    for response in [
        named(unindexed.into_iter().chain([end("completed", None)])),
        named(only_done.chain([end("completed", None)])),
        Response::json(200, &only_end["response"]),
        named([only_end]),
    ] {
        let said = Line::attempt(response).await.unwrap().message;
        assert_eq!((&*said.content, &*said.reasoning), ("Well.", "Hm.\n\nHa."));
        let calls = Vec::from_iter(said.calls.iter().map(|it| (&*it.id, &*it.arguments)));
        assert_eq!(calls, ["a", "b"].map(|id| (id, r#"{"text":"a"}"#)));
    }
}

#[tokio::test]
async fn ids_and_outputs_stay_within_their_limits() {
    let (id, output) = ("a".repeat(65), "b".repeat((10 << 20) + 1));
    let request = history([calling("", &[(&id, "now", "{}")]), Message::tool(&id, output)]);
    let input = Line::playing([done()]).await.body_of(&request).await["input"].take();
    assert!(client::has_nine_characters(input[0]["call_id"].as_str().unwrap()));
    assert_eq!(input[0]["call_id"], input[1]["call_id"]);
    assert_eq!(input[1]["output"].as_str().unwrap().len(), 10 << 20);
}

#[tokio::test]
async fn files_go_in_messages_and_in_results() {
    let input = Line::playing([done()]).await.body_of(&client::with_files()).await["input"].take();
    let text = |text| json!({"type": "input_text", "text": text});
    let image = json!({"type": "input_image", "image_url": format!("data:image/png;base64,{PNG}"), "detail": "auto"});
    assert_eq!(input[0]["content"], json!([text("Look."), image]));
    let pdf = json!({"type": "input_file", "filename": "bill.pdf", "file_data": format!("data:application/pdf;base64,{PDF}")});
    assert_eq!(input[2]["output"], json!([text("ok"), pdf]));
}

#[tokio::test]
async fn sampling_and_the_output_schema_are_translated() {
    let line = Line::playing([done()]).await;
    let choice = json!({"type": "function", "function": {"name": "now"}});
    let sampling = json!({"max_tokens": 99, "reasoning_effort": "low", "verbosity": "low", "seed": 1, "store": true, "tool_choice": choice});
    let mut request = sampled("gpt-4.1", sampling);
    let schema = json!({"type": "object", "properties": {"sum": {"type": "number"}}});
    assert!(line.adapter.takes_output_schema(&request, &schema));
    assert!(!line.adapter.takes_output_schema(&request, &json!({"type": "array"})));
    assert!(!line.adapter.takes_output_schema(&question(), &schema));
    request.output_schema = Some(Arc::new(schema.clone()));

    let mut body = line.body_of(&request).await;
    let usual = ["model", "stream", "prompt_cache_key", "tools", "input"];
    body.as_object_mut().unwrap().retain(|name, _| !usual.contains(&&**name));
    // Strict mode would make the model fill the optional field.
    let format =
        json!({"type": "json_schema", "name": "answer", "schema": schema, "strict": false});
    let expected = json!({
        "store": false, "max_output_tokens": 99, "reasoning": {"effort": "low"},
        "text": {"verbosity": "low", "format": format}, "tool_choice": {"type": "function", "name": "now"},
    });
    assert_eq!(body, expected);
}

#[tokio::test]
async fn an_output_limit_is_raised_to_the_least_that_is_taken() {
    let request = sampled("m", json!({"max_tokens": 1}));
    assert_eq!(Line::playing([done()]).await.body_of(&request).await["max_output_tokens"], 16);
}
