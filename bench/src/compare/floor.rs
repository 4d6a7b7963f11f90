//! The least that a turn can cost: two requests, and parsing each chunk.

use harness_host::prelude::BoxError;
use reqwest::{Client, Url};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    child,
    task::{CITY, time_turns},
};

#[derive(Deserialize)]
struct Chunk {
    choices: [Choice; 1],
}

#[derive(Deserialize)]
struct Choice {
    delta: Delta,
}

#[derive(Deserialize)]
struct Delta {
    content: Option<String>,
    tool_calls: Option<[Call; 1]>,
}

#[derive(Deserialize)]
struct Call {
    function: Function,
}

#[derive(Deserialize)]
struct Function {
    arguments: String,
}

pub(super) async fn run(work: &str, url: &str) -> Result<(), BoxError> {
    let url: Url = format!("{url}/chat/completions").parse()?;
    let client = child::client()?;
    time_turns(work, |input| turn(client.clone(), url.clone(), input)).await
}

async fn turn(client: Client, url: Url, input: &str) -> Result<String, BoxError> {
    let mut messages = vec![json!({ "role": "user", "content": input })];
    let arguments = ask(&client, &url, &messages).await?;
    if serde_json::from_str::<Value>(&arguments)?["city"] != CITY {
        return Err(format!("wrong arguments: {arguments}").into());
    }
    let call = json!({ "id": "1", "function": { "name": "lookup", "arguments": arguments } });
    messages.push(json!({ "role": "assistant", "tool_calls": [call] }));
    messages.push(json!({ "role": "tool", "tool_call_id": "1", "content": "found" }));
    ask(&client, &url, &messages).await
}

/// The answer's text, or its call's arguments.
async fn ask(client: &Client, url: &Url, messages: &[Value]) -> Result<String, BoxError> {
    let body = json!({ "model": "bench", "stream": true, "messages": messages });
    let mut response = client.post(url.clone()).json(&body).send().await?;
    let (mut unread, mut said) = (String::new(), String::new());
    while let Some(bytes) = response.chunk().await? {
        unread += str::from_utf8(&bytes)?;
        let whole = unread.rfind("\n\n").map_or(0, |end| end + 2);
        let events = unread[..whole].lines().filter_map(|line| line.strip_prefix("data: "));
        for data in events.filter(|data| *data != "[DONE]") {
            let Chunk { choices: [Choice { delta }] } = serde_json::from_str(data)?;
            said.extend(delta.content.or(delta.tool_calls.map(|[call]| call.function.arguments)));
        }
        unread.drain(..whole);
    }
    Ok(said)
}
