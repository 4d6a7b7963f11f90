//! Random `/call` messages, event ids, cursors and MCP lines.

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, TryStreamExt};
use harness_agent::{
    Error, EventId, Offline, Paging, Store, TurnRequest,
    mcp::McpServer,
    model::{AssistantMessage, Message, Model, ModelEvent, ModelRequest},
    testing::{Script, TestAgent},
};
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};

use crate::{
    fuzzing::{AWKWARD, JSON_TOKENS, Tally, cases},
    stored_file::File,
    support::*,
};

const NUMBER_TOKENS: &[&str] =
    &["0", "1", "9", ".", "-", "+", " ", "9223372036854775807", "18446744073709551615"];
const LINE_BYTES: usize = 200;

async fn offline_answer(message: Message) -> AssistantMessage {
    let mut request = ModelRequest::default();
    request.messages = vec![Arc::new(message)];
    match Offline::default().stream(&request).collect::<Vec<_>>().await.pop() {
        Some(Ok(ModelEvent::Answer(answer))) => answer.message,
        other => panic!("{other:?}"),
    }
}

#[tokio::test]
async fn the_offline_model_calls_what_the_words_of_a_message_say() {
    let mut tally = Tally::default();
    for mut case in cases(5000) {
        let whole = format!("/call notes.add {}", case.json(2));
        let text = case.mutate_text(&whole, &[" ", "\n", "\u{a0}", "\u{3000}", ".", "/call", "é"]);
        let calls = offline_answer(Message::user(&*text)).await.calls;
        match (&*Vec::from_iter(text.split_whitespace()), &*calls) {
            (["/call", id, rest @ ..], [call]) => {
                assert_eq!(call.name, id.replace('.', "_"), "{text:?}");
                let words = Vec::from_iter(call.arguments.split_whitespace());
                assert_eq!(words, if rest.is_empty() { &["{}"] } else { rest }, "{text:?}");
                assert!(rest.is_empty() || text.contains(&call.arguments), "{text:?}");
            }
            (["/call", _, ..], _) | (_, [_, ..]) => panic!("{text:?} gave {calls:?}"),
            _ => {}
        }
        tally.note(calls.len());
    }
    tally.assert_kinds(2);
}

#[tokio::test]
async fn no_result_closes_the_fence_that_the_offline_model_puts_around_it() {
    for mut case in cases(2000) {
        let result = case.text(&["`", "```", "\n", "a "], 8);
        let answer = offline_answer(Message::tool("call", &*result)).await.content;
        let (rest, fence) = answer.rsplit_once('\n').unwrap();
        assert!(rest.ends_with(&format!("\n{fence}json\n{result}")), "{answer}");
        assert!(fence.starts_with("```") && !result.contains(fence), "{answer}");
    }
}

#[tokio::test]
async fn any_event_id_is_refused_or_gives_just_the_events_after_it() {
    let file = File::new().await;
    for store in [Store::memory(), file.store.clone()] {
        let scripts = [calls(&["one"]), Script::text("a").then_text("b").then_text("c")];
        let agent = host(&store, scripts).plugin(constant("one", 1)).start().await.unwrap();
        agent.say("go").await.unwrap();
        let (session, mut tally) = (session(&agent).await, Tally::default());
        let all = follow_turn(session.events(EventId::default())).await;
        for mut case in cases(1000) {
            let sent = case.pick(&all).id.to_string();
            let text = case.mutate_text(&sent, NUMBER_TOKENS);
            let parsed = text.parse::<EventId>();
            let checked = parsed.and_then(|id| session.check_event_id(id).map(|()| id));
            tally.note(checked.is_ok());
            let Ok(id) = checked else {
                assert!(text != sent && matches!(checked, Err(Error::Invalid(_))), "{text:?}");
                continue;
            };
            assert_eq!(id.to_string().parse(), Ok(id));
            let later = Vec::from_iter(all.iter().filter(|event| event.id > id).cloned());
            let resumed = session.events(id).take(later.len()).try_collect::<Vec<_>>();
            let resumed = tokio::time::timeout(Duration::from_secs(60), resumed).await;
            assert_eq!(resumed, Ok(Ok(later)), "{text:?}");
        }
        tally.assert_kinds(2);
    }
}

#[tokio::test]
async fn any_cursor_is_refused_or_gives_an_end_of_the_actors_own_list() {
    let (file, actor) = (File::new().await, TestAgent::actor());
    for store in [Store::memory(), file.store.clone()] {
        let agent = host(&store, vec![done(); 12]).start().await.unwrap();
        for id in 0..6 {
            agent.ask(TurnRequest::new(TestAgent::approver(), "hi")).await.unwrap();
            agent.ask(TestAgent::request("hi").session(id.to_string())).await.unwrap();
        }
        let all = agent.sessions(&actor, Paging::default()).await.unwrap().items;
        let mut tally = Tally::default();
        for mut case in cases(300) {
            let seen = case.random.usize(1..all.len());
            let sent =
                agent.sessions(&actor, Paging::first(seen)).await.unwrap().next_cursor.unwrap();
            let cursor = case.mutate_text(&sent, NUMBER_TOKENS);
            let paging = Paging::default().after(Some(cursor.clone()));
            let page = agent.sessions(&actor, paging).await.map(|page| page.items);
            tally.note(page.is_ok());
            match page {
                page if cursor == sent => assert_eq!(page.unwrap(), all[seen..]),
                Ok(items) => assert!(all.ends_with(&items), "{cursor:?}"),
                Err(error) => assert!(matches!(error, Error::Invalid(_)), "{cursor:?}: {error}"),
            }
        }
        tally.assert_kinds(2);
    }
}

/// In order of their text, since requests are answered side by side.
async fn mcp_answers(server: &McpServer, input: &[u8], read_bytes: usize) -> Vec<Value> {
    let ((mut client, from_client), (to_client, mut heard)) = (duplex(read_bytes), duplex(1 << 20));
    let writing = async move { client.write_all(input).await };
    let serving = server.serve(TestAgent::actor(), from_client, to_client);
    tokio::try_join!(writing, serving).unwrap();
    let mut output = String::new();
    heard.read_to_string(&mut output).await.unwrap();
    let mut lines = Vec::from_iter(output.lines());
    lines.sort_unstable();
    lines.into_iter().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[tokio::test(start_paused = true)]
async fn a_bad_mcp_line_costs_only_itself_however_the_input_is_split() {
    let agent = scripted([]).start().await.unwrap();
    let server = McpServer::new(harness_agent::Agent::clone(&agent)).max_message_bytes(LINE_BYTES);
    let about = json!({ "name": "test", "version": "1" });
    let params =
        json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": about });
    let hello = json!({ "jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params });
    let ping = |id: String| json!({ "jsonrpc": "2.0", "id": id, "method": "ping" }).to_string();
    let tokens = [JSON_TOKENS, AWKWARD].concat();
    for mut case in cases(200) {
        let (mut input, pings) = (hello.to_string().into_bytes(), case.random.usize(1..6));
        for number in 0..pings {
            let width = case.pick(&[0, 0, LINE_BYTES, LINE_BYTES + 1, 2 * LINE_BYTES + 2]);
            let other = format!("{:width$}", ping(number.to_string().repeat(30)));
            let width = case.pick(&[0, LINE_BYTES]);
            let sound = format!("\n{:width$}", ping(format!("sound {number}")));
            input.extend([b"\n".to_vec(), case.mutate(other, &tokens), sound.into()].concat());
        }
        input.extend(case.pick(&["", "\n"]).bytes());

        let (answers, shown) = (mcp_answers(&server, &input, 1 << 20).await, input.escape_ascii());
        assert_eq!(mcp_answers(&server, &input, case.random.usize(1..300)).await, answers);
        let count = |part| answers.iter().filter(|it| it.to_string().contains(part)).count();
        let lines = input.split(|byte| *byte == b'\n');
        let (long, short): (Vec<_>, Vec<_>) = lines.partition(|line| line.len() > LINE_BYTES);
        let is_garbled = |line: &&&[u8]| {
            !line.trim_ascii().is_empty() && serde_json::from_slice::<IgnoredAny>(line).is_err()
        };
        assert_eq!([count("sound"), count("over the limit")], [pings, long.len()], "{shown}");
        let least_errors = long.len() + short.iter().filter(is_garbled).count();
        assert!(count("\"error\"") >= least_errors, "{shown}");
    }
}
