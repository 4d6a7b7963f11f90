//! `replay FOLDER [--sent-back]` plays recorded responses through the adapters, over a loopback
//! socket, and prints a line of JSON for each: what the adapter has read in it.
//!
//! The folder has a file `PROTOCOL.jsonl` or `PROTOCOL.jsonl.gz` for any of the protocols, with a line
//! `{name, request, status, contentType, body}` for each exchange. With `--sent-back`, an answer's line
//! also has the request that would follow it, to hold against the next one that was recorded.

use std::{
    fs::File,
    io::{BufRead, BufReader, Read, Write, stdout},
    path::Path,
    sync::Arc,
};

use axum::{Router, extract::State, http::StatusCode, response::IntoResponse, serve::ListenerExt};
use flate2::read::MultiGzDecoder;
use futures::TryStreamExt;
use harness_host::{
    agent::{
        anthropic::Anthropic,
        gemini::Gemini,
        model::{Answer, Message, Model, ModelError, ModelEvent, ModelRequest, Usage},
        openai::ChatCompletions,
        responses::Responses,
    },
    prelude::BoxError,
};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{net::TcpListener, sync::Mutex};

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Recording {
    name: String,
    status: u16,
    content_type: String,
    body: String,
}

/// The recording that the server plays, and the last request that it got.
#[derive(Default)]
struct Deck {
    playing: Recording,
    request: String,
}

pub(crate) async fn run(args: Vec<String>) -> Result<(), BoxError> {
    let (folder, shows_sent_back) = match &*args {
        [folder] => (Path::new(folder), false),
        [folder, flag] if flag == "--sent-back" => (Path::new(folder), true),
        _ => return Err("usage: replay FOLDER [--sent-back]".into()),
    };
    let deck = Arc::<Mutex<Deck>>::default();
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
    let server = Router::new().fallback(play).with_state(Arc::clone(&deck));
    tokio::spawn(axum::serve(listener, server).into_future());

    let adapters: [(&str, Box<dyn Model>); 4] = [
        ("chat", Box::new(ChatCompletions::builder(&url).build()?)),
        ("anthropic", Box::new(Anthropic::builder(&url).build()?)),
        ("responses", Box::new(Responses::builder(&url).build()?)),
        ("gemini", Box::new(Gemini::builder(&url).build()?)),
    ];
    let mut played = 0;
    for (protocol, adapter) in adapters {
        for recording in recordings(folder, protocol)? {
            let name = recording.name.clone();
            deck.lock().await.playing = recording;
            let mut line = read(&*adapter, shows_sent_back.then_some(&*deck)).await?;
            line["name"] = name.into();
            writeln!(stdout(), "{line}")?;
            played += 1;
        }
    }
    if played == 0 {
        return Err(format!("{} has no file such as chat.jsonl.gz", folder.display()).into());
    }
    Ok(())
}

fn recordings(folder: &Path, protocol: &str) -> Result<Vec<Recording>, BoxError> {
    let paths = ["jsonl.gz", "jsonl"].map(|ending| folder.join(format!("{protocol}.{ending}")));
    let (path, file): (_, Box<dyn Read>) = match &paths {
        [packed, _] if packed.exists() => {
            (packed, Box::new(MultiGzDecoder::new(File::open(packed)?)))
        }
        [_, plain] if plain.exists() => (plain, Box::new(File::open(plain)?)),
        _ => return Ok(Vec::new()),
    };
    let mut recordings = Vec::new();
    for (line, number) in BufReader::new(file).lines().zip(1..) {
        let fault = |error: BoxError| format!("{}, line {number}: {error}", path.display());
        let line = line.map_err(|error| fault(error.into()))?;
        if !line.trim().is_empty() {
            recordings.push(serde_json::from_str(&line).map_err(|error| fault(error.into()))?);
        }
    }
    Ok(recordings)
}

async fn play(State(deck): State<Arc<Mutex<Deck>>>, request: String) -> impl IntoResponse {
    let mut deck = deck.lock().await;
    deck.request = request;
    let Recording { status, content_type, body, .. } = &deck.playing;
    let status = StatusCode::from_u16(*status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    (status, [("content-type", content_type.clone())], body.clone())
}

/// What `adapter` reads in the recording, and with the `deck` also how it sends that back.
async fn read(adapter: &dyn Model, deck: Option<&Mutex<Deck>>) -> Result<Value, BoxError> {
    let mut request = ModelRequest::default();
    request.model = "recorded".to_owned();
    request.messages.push(Arc::new(Message::user("Hello?")));
    let Answer { message, finish_reason, usage, .. } = match ask(adapter, &request).await {
        Ok(answer) => answer.ok_or("the adapter gave no answer")?,
        Err(error) => {
            return Ok(
                json!({ "error": { "kind": error.kind(), "retryable": error.is_retryable() } }),
            );
        }
    };
    let Usage { input, output, cache_read, cache_write, reasoning, .. } = usage;
    let calls =
        message.calls.iter().map(|it| json!({ "name": it.name, "arguments": it.arguments }));
    let mut line = json!({
        "text": message.content,
        "reasoning": message.reasoning,
        "calls": Vec::from_iter(calls),
        "finishReason": finish_reason,
        "usage": {
            "input": input,
            "output": output,
            "cacheRead": cache_read,
            "cacheWrite": cache_write,
            "reasoning": reasoning,
        },
    });
    if let Some(deck) = deck {
        let results = Vec::from_iter(message.calls.iter().map(|it| Message::tool(&it.id, "ok")));
        let next = if results.is_empty() { vec![Message::user("And?")] } else { results };
        request
            .messages
            .extend([Message::Assistant(message)].into_iter().chain(next).map(Arc::new));
        ask(adapter, &request).await?;
        line["sentBack"] = serde_json::from_str(&deck.lock().await.request)?;
    }
    Ok(line)
}

async fn ask(adapter: &dyn Model, request: &ModelRequest) -> Result<Option<Answer>, ModelError> {
    let last = adapter.stream(request).try_fold(None, |_, event| async { Ok(Some(event)) }).await?;
    Ok(if let Some(ModelEvent::Answer(answer)) = last { Some(answer) } else { None })
}
