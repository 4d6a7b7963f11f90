//! Putting calls together from their fragments.

use harness_agent::model::{FinishReason, ToolCall};
use serde_json::{Value, json};

use super::{
    client::{attempt, has_nine_characters},
    server::{Response, finish, fragment},
};

async fn calls_from(fragments: impl IntoIterator<Item = Value>) -> Vec<ToolCall> {
    let pieces = fragments.into_iter().map(fragment).chain([finish("stop")]);
    let answer = attempt(Response::stream(pieces)).await.unwrap();
    assert_eq!(answer.finish_reason, FinishReason::ToolCalls);
    answer.message.calls
}

#[tokio::test]
async fn the_id_and_name_may_come_late_and_are_set_once() {
    for index in [json!(3), Value::Null] {
        let calls = calls_from([
            json!({"index": index, "id": "", "function": {"name": "", "arguments": "{"}}),
            json!({"index": index, "id": "a"}),
            json!({"index": index, "function": {"name": "echo"}}),
            json!({"index": index, "id": "a", "function": {"name": "now", "arguments": "}"}}),
        ]);
        assert_eq!(calls.await, [ToolCall::new("a", "echo", "{}")], "index {index}");
    }
}

#[tokio::test]
async fn with_no_index_fragments_are_matched_by_id() {
    let calls = calls_from([
        json!({"id": "a", "function": {"name": "echo", "arguments": "[1"}}),
        json!({"id": "b", "function": {"name": "echo", "arguments": "[2"}}),
        json!({"id": "a", "function": {"arguments": "]"}}),
        json!({"id": "b", "function": {"arguments": "]"}}),
    ]);
    assert_eq!(calls.await, [ToolCall::new("a", "echo", "[1]"), ToolCall::new("b", "echo", "[2]")]);
}

#[tokio::test]
async fn with_no_index_or_id_a_name_opens_a_call() {
    let calls = calls_from([
        json!({"function": {"name": "echo", "arguments": "[1"}}),
        json!({"function": {"arguments": "]"}}),
        json!({"function": {"name": "echo"}}),
        json!({"function": {"arguments": "[2]"}}),
    ])
    .await;
    assert_eq!(calls.iter().map(|call| &call.arguments).collect::<Vec<_>>(), ["[1]", "[2]"]);
    assert!(calls.iter().all(|call| has_nine_characters(&call.id)), "{calls:?}");
}

#[tokio::test]
async fn calls_keep_the_order_of_arrival_and_an_empty_fragment_opens_none() {
    let calls = calls_from([
        json!({"index": 4_000_000_000_u32, "id": "a", "function": {"name": "now"}}),
        json!({"index": 7, "type": "function", "function": {}}),
        json!({"index": -1, "id": "b", "function": {"name": "now", "arguments": " "}}),
    ]);
    assert_eq!(calls.await, [ToolCall::new("a", "now", "{}"), ToolCall::new("b", "now", "{}")]);
}

#[tokio::test]
async fn extra_content_may_have_a_fragment_of_its_own() {
    let signature = json!({"google": {"thought_signature": "c2ln"}, "other": [1]});
    for index in [json!(0), Value::Null] {
        let call = json!({"index": index, "id": "a", "function": {"name": "now"}});
        let extra = json!({"index": index, "extra_content": signature});
        let blank = json!({"index": index, "extra_content": {}});
        for fragments in [[&call, &extra, &blank], [&extra, &call, &blank]] {
            let mut expected = ToolCall::new("a", "now", "{}");
            expected.extra = Some(signature.clone());
            assert_eq!(calls_from(fragments.map(Value::clone)).await, [expected]);
        }
    }
}

#[tokio::test]
async fn calls_of_an_unstreamed_answer_stay_apart_and_keep_their_numbers() {
    let arguments = r#"{"n":123456789012345678901234567890}"#;
    let call =
        format!(r#"{{"index":0,"id":"a","function":{{"name":"f","arguments":{arguments}}}}}"#);
    let body = format!(r#"{{"choices":[{{"message":{{"tool_calls":[{call},{call}]}}}}]}}"#);
    let calls = attempt(Response::json(200, body)).await.unwrap().message.calls;
    let invented = ToolCall::new(&calls[1].id, "f", arguments);
    assert!(has_nine_characters(&invented.id));
    assert_eq!(calls, [ToolCall::new("a", "f", arguments), invented]);
}
