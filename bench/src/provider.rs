//! A Chat Completions server in a child process, so that its CPU time is not counted.
//!
//! To a user's message it answers with a call of `lookup`, and to a result with 50 words. Its
//! usage reports the request's size in bytes as the input.

use std::process::Stdio;

use harness_host::prelude::BoxError;
use http_body_util::BodyExt;
use hyper::{Request, Response, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, BufReader},
    net::TcpListener,
    process::{Child, Command},
};

pub(crate) const COMMAND: &str = "provider";
pub(crate) const WORD: &str = "word ";
pub(crate) const WORDS: usize = 50;

/// The child and its base URL. It exits when its standard input closes.
pub(crate) async fn spawn() -> Result<(Child, String), BoxError> {
    let mut command = Command::new(std::env::current_exe()?);
    let mut child = command.arg(COMMAND).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let mut output = BufReader::new(child.stdout.take().ok_or("no output")?).lines();
    Ok((child, output.next_line().await?.ok_or("the provider did not start")?))
}

pub(crate) async fn serve() -> Result<(), BoxError> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    println!("http://{}", listener.local_addr()?);
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            socket.set_nodelay(true).ok();
            let socket = TokioIo::new(socket);
            tokio::spawn(http1::Builder::new().serve_connection(socket, service_fn(answer)));
        }
    });
    tokio::io::stdin().read_to_end(&mut Vec::new()).await?;
    Ok(())
}

async fn answer(request: Request<Incoming>) -> Result<Response<String>, BoxError> {
    let body = request.into_body().collect().await?.to_bytes();
    let request: Value = serde_json::from_slice(&body)?;
    let last = request["messages"].as_array().and_then(|all| all.last()).ok_or("no messages")?;
    let function = json!({ "name": "lookup", "arguments": "{}" });
    let deltas = match last["role"].as_str() {
        Some("tool") => vec![json!({ "content": WORD }); WORDS],
        _ => vec![json!({ "tool_calls": [{ "index": 0, "function": function }] })],
    };
    let usage = json!({ "prompt_tokens": body.len(), "completion_tokens": deltas.len() });
    let chunks = deltas.into_iter().map(|delta| json!({ "choices": [{ "delta": delta }] }));
    let end = json!({ "choices": [{ "finish_reason": "stop" }], "usage": usage });
    let events: String = chunks.chain([end]).map(|chunk| format!("data: {chunk}\n\n")).collect();
    let response = Response::builder().header("content-type", "text/event-stream");
    Ok(response.body(events + "data: [DONE]\n\n")?)
}
