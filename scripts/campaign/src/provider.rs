//! A strict Chat Completions server that calls tools at random, and whose streams can be cut.

use std::{io, sync::Arc, time::Duration};

use axum::{Json, Router, body::Body, extract::State, response::IntoResponse};
use fastrand::Rng;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{net::TcpListener, sync::watch, task::JoinSet, time::sleep};

use crate::Result;

const TOOLS: [&str; 6] = ["write", "write", "put", "pay", "job", "stamp_version"];

pub(crate) struct Provider {
    port: u16,
    shared: Arc<Shared>,
    _server: JoinSet<io::Result<()>>,
}

struct Shared {
    random: Mutex<Rng>,
    cuts: watch::Sender<()>,
    invalid_histories: Mutex<Vec<String>>,
}

impl Provider {
    pub(crate) async fn start(random: Rng) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let (cuts, invalid_histories) = Default::default();
        let shared = Arc::new(Shared { random: Mutex::new(random), cuts, invalid_histories });
        let (port, router) = (listener.local_addr()?.port(), Router::new().fallback(complete));
        let server = axum::serve(listener, router.with_state(Arc::clone(&shared))).into_future();
        Ok(Self { port, shared, _server: JoinSet::from_iter([server]) })
    }

    pub(crate) fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    pub(crate) fn cut_streams(&self) {
        self.shared.cuts.send_replace(());
    }

    pub(crate) fn invalid_histories(&self) -> Vec<String> {
        self.shared.invalid_histories.lock().clone()
    }
}

async fn complete(
    State(shared): State<Arc<Shared>>,
    Json(request): Json<Value>,
) -> impl IntoResponse {
    let messages = request["messages"].as_array().map_or(&[][..], Vec::as_slice);
    if let Err(fault) = check_history(messages) {
        shared.invalid_histories.lock().push(format!("the model was sent {fault}"));
    }
    let mut random = shared.random.lock().fork();
    let is_fresh = messages.last().is_some_and(|last| last["role"] == "user");
    let calls = request["tools"].is_array() && random.u8(..10) < if is_fresh { 9 } else { 3 };
    let deltas = Vec::from_iter((0..random.usize(1..=3)).map(|index| {
        let nonce = format!("n{:016x}", random.u64(..));
        let arguments = json!({ "nonce": nonce }).to_string();
        let function = json!({ "name": random.choice(TOOLS), "arguments": arguments });
        match calls {
            true => {
                json!({ "tool_calls": [{ "index": index, "id": nonce, "function": function }] })
            }
            false => json!({ "content": format!("{nonce} ") }),
        }
    }));

    let cuts = shared.cuts.subscribe();
    let chunks = deltas.into_iter().map(|delta| json!({ "choices": [{ "delta": delta }] }));
    let events = async_stream::stream! {
        for chunk in chunks.chain([json!({ "choices": [{ "finish_reason": "stop" }] })]) {
            sleep(Duration::from_millis(random.u64(..30))).await;
            yield match cuts.has_changed() {
                Ok(false) => Ok(format!("data: {chunk}\n\n")),
                _ => Err(io::Error::other("cut")),
            };
        }
        yield Ok("data: [DONE]\n\n".to_owned());
    };
    ([("content-type", "text/event-stream")], Body::from_stream(events))
}

/// The rules of the strictest providers.
fn check_history(messages: &[Value]) -> std::result::Result<(), String> {
    let (mut last, mut unanswered) = ("system", Vec::new());
    for message in messages.iter().skip_while(|message| message["role"] == "system") {
        let role = message["role"].as_str().unwrap_or_default();
        match (last, role) {
            (_, "tool") if unanswered.pop() == Some(&message["tool_call_id"]) => {}
            ("system" | "assistant", "user") | ("user" | "tool", "assistant")
                if unanswered.is_empty() =>
            {
                let calls = message["tool_calls"].as_array().into_iter().flatten();
                unanswered.extend(calls.rev().map(|call| &call["id"]));
            }
            _ => return Err(format!("a misplaced {role} message: {message}")),
        }
        last = role;
    }
    let is_ready = last != "assistant" && unanswered.is_empty();
    is_ready.then_some(()).ok_or_else(|| "a history that ends in mid step".to_owned())
}
