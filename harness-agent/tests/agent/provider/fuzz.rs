//! Random streams, sound and damaged.

use harness_agent::model::{AssistantMessage, ModelErrorKind};
use serde_json::{Value, json};

use super::{
    cases as recorded,
    client::{Outcome, attempt_with, question, send},
    server::{Response, Server, Then},
};
use crate::fuzzing::{AWKWARD, Case, JSON_TOKENS, Tally, cases};

/// A message, and the deltas that spell it, with its calls interleaved.
fn deltas(case: &mut Case) -> (Value, Vec<Value>) {
    let (mut content, mut reasoning) = (String::new(), String::new());
    let (mut calls, mut deltas) = (Vec::<[String; 3]>::new(), Vec::new());
    let has_indexes = case.one_in(2);
    for _ in 0..case.random.usize(1..12) {
        let piece = "x".to_owned() + &case.text(AWKWARD, 4);
        deltas.push(match case.random.u8(..5) {
            0 => {
                content += &piece;
                let parts = json!([{ "type": "text", "text": piece }]);
                json!({ "content": case.pick(&[json!(piece), parts]) })
            }
            1 => {
                reasoning += &piece;
                json!({ case.pick(&["reasoning", "reasoning_content"]): piece })
            }
            _ => {
                let index = case.random.usize(..=calls.len());
                let is_new = index == calls.len();
                if is_new {
                    calls.push([format!("id{index}"), format!("tool{index}"), String::new()]);
                }
                let [id, name, arguments] = &mut calls[index];
                *arguments += &piece;
                json!({ "tool_calls": [{
                    "index": has_indexes.then_some(index),
                    "id": (is_new || !has_indexes || case.one_in(2)).then_some(id),
                    "function": { "name": is_new.then_some(name), "arguments": piece },
                }] })
            }
        });
    }
    (json!([content, reasoning, calls]), deltas)
}

fn said(message: &AssistantMessage) -> Value {
    let calls = message.calls.iter().map(|call| [&call.id, &call.name, &call.arguments]);
    json!([message.content, message.reasoning, Vec::from_iter(calls)])
}

fn chunk(delta: Value) -> Value {
    json!({ "choices": [{ "index": 0, "delta": delta }] })
}

/// As events, in any of the spellings that the standard allows.
fn body(case: &mut Case, data: &[String]) -> String {
    let events = data.iter().map(String::as_str).chain(["[DONE]"]).map(|data| {
        let before = case.text(&[": ping\n", "\n", "id: 1\n", "event: message\n"], 2);
        format!("{before}data:{}{data}\n\n", case.pick(&["", " "]))
    });
    String::from_iter(events).replace('\n', case.pick(&["\n", "\r\n", "\r"]))
}

#[tokio::test]
async fn any_sound_stream_gives_its_message_unless_an_event_is_over_the_limit() {
    let mut tally = Tally::default();
    for mut case in cases(200) {
        let (message, deltas) = deltas(&mut case);
        let data = Vec::from_iter(deltas.into_iter().map(|delta| chunk(delta).to_string()));
        let (longest, fits) = (data.iter().map(String::len).max().unwrap(), !case.one_in(4));
        let body = body(&mut case, &data);
        let response = Response::stream([""]).with_reads(case.split(body.as_bytes()));
        let limit = if fits { longest } else { longest - 1 };
        match attempt_with(response, |adapter| adapter.max_event_bytes(limit)).await {
            Ok(answer) => assert_eq!((said(&answer.message), fits), (message, true), "{body:?}"),
            Err(error) => {
                let is_too_large = error.to_string().contains("`provider_event_bytes`");
                assert!(is_too_large && !fits, "{error}: {body:?}");
            }
        }
        tally.note(fits);
    }
    tally.assert_kinds(2);
}

/// Without the calls' ids, since a missing one is made up.
fn comparable(outcome: Outcome) -> Result<String, ModelErrorKind> {
    let mut answer = outcome.map_err(|error| error.kind())?;
    answer.message.calls.iter_mut().for_each(|call| call.id.clear());
    Ok(format!("{answer:?}"))
}

#[tokio::test]
async fn a_damaged_body_has_the_same_outcome_however_it_is_split() {
    let responses = recorded::all().into_iter().map(|it| it.response);
    let responses = Vec::from_iter(responses.filter(|it| it.then == Then::Close));
    let tokens =
        [JSON_TOKENS, &["\n", "\r", "\n\n", "data:", "event: error\n", "\u{feff}"]].concat();
    let mut tally = Tally::default();
    for mut case in cases(200) {
        let response = case.pick(&responses);
        let body = case.mutate(response.bytes(), &tokens);
        let reads = [vec![&*body], case.split(&body)];
        let server = Server::start(reads.map(|reads| response.with_reads(reads))).await;
        let adapter = server.adapter().build().unwrap();
        let whole = comparable(send(&adapter, &question()).await);
        assert_eq!(comparable(send(&adapter, &question()).await), whole, "{}", body.escape_ascii());
        tally.note(format!("{:?}", whole.err()));
    }
    tally.assert_kinds(4);
}

#[tokio::test]
async fn whatever_is_taken_from_a_misshapen_chunk_can_be_stored_and_read_back() {
    let call = json!({ "id": "a", "function": { "name": "now" }, "extra_content": { "a": 1 } });
    let sound = json!({ "content": "a", "reasoning_details": [{ "a": 1 }], "tool_calls": [call] });
    let odd = [json!({ "a": 1, "RESERVED": 1 }), json!({ "RESERVED": "[1]" }), json!(u64::MAX)];
    let mut tally = Tally::default();
    for mut case in cases(200) {
        let mut delta = sound.clone();
        case.mutate_json(&mut delta, &odd);
        // After another key, the parser takes it for a plain one, until the keys are sorted.
        let data = chunk(delta).to_string().replace("\"RESERVED", "\"b\":1,\"RESERVED");
        let body = body(&mut case, &[data.replace("RESERVED", "$serde_json::private::RawValue")]);
        let response = Response::stream([&body]).in_reads_of(usize::MAX);
        let outcome = attempt_with(response, |adapter| adapter).await;
        tally.note(outcome.is_ok());
        if let Ok(answer) = outcome {
            let read = serde_json::from_str(&serde_json::to_string(&answer.message).unwrap());
            assert_eq!(read.ok(), Some(answer.message), "{body}");
        }
    }
    tally.assert_kinds(2);
}
