//! A strict Chat Completions provider on loopback.
//!
//! Unless it is [scripted](Mock::script), it answers from the request's last line, so a request
//! that is repeated after a crash gets the same answer:
//!
//! | Last line | Answer |
//! |---|---|
//! | `call A B` | calls the tools `A` and `B` with `{}` |
//! | a tool's result | `Got RESULT` |
//! | any other `TEXT` | `You said TEXT` |

use std::{
    collections::{HashMap, VecDeque},
    convert::Infallible,
    sync::{Arc, Mutex},
};

use axum::{body::Body, response::IntoResponse};
use http::{HeaderMap, StatusCode, header::CONTENT_TYPE};
use http_body_util::BodyExt;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::{net::TcpListener, sync::oneshot, task::JoinSet};

use super::{eventually, patiently, strict};

pub(crate) struct Mock {
    url: String,
    state: Arc<Mutex<State>>,
    _server: JoinSet<()>,
}

#[derive(Default)]
struct State {
    requests: Vec<Request>,
    script: VecDeque<Answer>,
    gates: HashMap<usize, (Point, oneshot::Receiver<()>)>,
}

#[derive(Clone, Debug)]
pub(crate) struct Request {
    pub(crate) path: String,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Value,
}

impl Request {
    /// The content of each message with this role.
    pub(crate) fn said_by(&self, role: &str) -> Vec<&str> {
        let messages = self.body["messages"].as_array().unwrap().iter();
        messages.filter(|it| it["role"] == role).filter_map(|it| it["content"].as_str()).collect()
    }

    /// The names of the tools that it offers.
    pub(crate) fn tools(&self) -> Vec<&str> {
        let tools = self.body["tools"].as_array().into_iter().flatten();
        tools.filter_map(|it| it["function"]["name"].as_str()).collect()
    }
}

/// Each one reports 10 tokens of input and 5 of output.
pub(crate) enum Answer {
    /// Streamed a word at a time.
    Text(String),
    /// Text that ends at the output limit.
    Cut(String),
    /// Names and arguments.
    Calls(Vec<(String, Value)>),
    /// Text, and then calls.
    TextAndCalls(String, Vec<(String, Value)>),
    /// A status and a message.
    Error(u16, String),
}

impl Answer {
    pub(crate) fn call(name: &str, arguments: Value) -> Self {
        Self::Calls(vec![(name.to_owned(), arguments)])
    }
}

/// Where a response can be held.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Point {
    BeforeHead,
    AfterFirstWord,
}

/// Holds one response until it is released or dropped.
pub(crate) struct Hold {
    gate: oneshot::Sender<()>,
    request: usize,
    state: Arc<Mutex<State>>,
}

impl Hold {
    /// Waits for the request to arrive.
    pub(crate) async fn reached(&self) {
        let has_arrived = async || self.state.lock().unwrap().requests.get(self.request).map(drop);
        eventually("the request that is to be held", has_arrived).await;
    }

    /// Waits for the host to hang up.
    pub(crate) async fn abandoned(mut self) {
        patiently("the host to drop its request", self.gate.closed()).await;
    }

    pub(crate) fn release(self) {
        assert!(self.gate.send(()).is_ok(), "the host had hung up");
    }
}

impl Mock {
    pub(crate) async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/v1", listener.local_addr().unwrap());
        let (state, mut server) = (Arc::default(), JoinSet::new());
        server.spawn(serve(listener, Arc::clone(&state)));
        Self { url, state, _server: server }
    }

    /// The base URL.
    pub(crate) fn url(&self) -> &str {
        &self.url
    }

    /// Answers the next valid requests with these.
    pub(crate) fn script(&self, answers: impl IntoIterator<Item = Answer>) {
        self.state.lock().unwrap().script.extend(answers);
    }

    pub(crate) fn hold_next(&self, point: Point) -> Hold {
        self.hold_after(0, point)
    }

    /// Lets `skipped` requests pass, and holds the response to the one after them.
    pub(crate) fn hold_after(&self, skipped: usize, point: Point) -> Hold {
        let (mut state, (gate, opened)) = (self.state.lock().unwrap(), oneshot::channel());
        let request = state.requests.len() + skipped;
        state.gates.insert(request, (point, opened));
        Hold { gate, request, state: Arc::clone(&self.state) }
    }

    pub(crate) fn requests(&self) -> Vec<Request> {
        self.state.lock().unwrap().requests.clone()
    }

    pub(crate) fn last_request(&self) -> Request {
        self.requests().pop().expect("no request has come")
    }
}

async fn serve(listener: TcpListener, state: Arc<Mutex<State>>) {
    let mut connections = JoinSet::new();
    loop {
        let (socket, _) = listener.accept().await.unwrap();
        socket.set_nodelay(true).unwrap();
        let state = Arc::clone(&state);
        let service = service_fn(move |request| respond(request, Arc::clone(&state)));
        connections.spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
    }
}

async fn respond(
    request: http::Request<Incoming>,
    state: Arc<Mutex<State>>,
) -> hyper::Result<http::Response<Body>> {
    let (head, body) = request.into_parts();
    let body: Value = serde_json::from_slice(&body.collect().await?.to_bytes()).unwrap_or_default();
    let (number, answer, mut gate) = {
        let mut state = state.lock().unwrap();
        let messages = body["messages"].as_array().map_or(&[][..], Vec::as_slice);
        let answer = match strict::check(messages) {
            Ok(()) => state.script.pop_front().unwrap_or_else(|| usual_answer(messages)),
            Err(fault) => Answer::Error(400, fault),
        };
        let number = state.requests.len();
        state.requests.push(Request { path: head.uri.to_string(), headers: head.headers, body });
        (number, answer, state.gates.remove(&number))
    };
    if let Some((_, opened)) = gate.take_if(|(point, _)| *point == Point::BeforeHead) {
        opened.await.ok();
    }

    let (deltas, finish) = match answer {
        Answer::Text(text) => (words(&text), "stop"),
        Answer::Cut(text) => (words(&text), "length"),
        Answer::Calls(calls) => (call_deltas(calls, number), "tool_calls"),
        Answer::TextAndCalls(text, calls) => {
            ([words(&text), call_deltas(calls, number)].concat(), "tool_calls")
        }
        Answer::Error(status, message) => {
            let body = axum::Json(json!({ "error": { "message": message } }));
            return Ok((StatusCode::from_u16(status).unwrap(), body).into_response());
        }
    };
    let events = async_stream::stream! {
        for delta in deltas {
            yield event(json!({ "choices": [{ "index": 0, "delta": delta }] }));
            if let Some((_, opened)) = gate.take() {
                opened.await.ok();
            }
        }
        yield event(json!({ "choices": [{ "index": 0, "delta": {}, "finish_reason": finish }] }));
        let usage = json!({ "prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15 });
        yield event(json!({ "choices": [], "usage": usage }));
        yield event("[DONE]");
    };
    Ok(([(CONTENT_TYPE, "text/event-stream")], Body::from_stream(events)).into_response())
}

fn event(data: impl std::fmt::Display) -> Result<String, Infallible> {
    Ok(format!("data: {data}\n\n"))
}

fn usual_answer(messages: &[Value]) -> Answer {
    let last = messages.last().unwrap();
    let line = last["content"].as_str().and_then(|text| text.lines().last()).unwrap_or_default();
    match line.strip_prefix("call ") {
        _ if last["role"] == "tool" => Answer::Text(format!("Got {line}")),
        Some(names) => Answer::Calls(names.split(' ').map(|it| (it.into(), json!({}))).collect()),
        None => Answer::Text(format!("You said {line}")),
    }
}

fn words(text: &str) -> Vec<Value> {
    text.split_inclusive(' ').map(|word| json!({ "content": word })).collect()
}

fn call_deltas(calls: Vec<(String, Value)>, request: usize) -> Vec<Value> {
    let deltas = calls.into_iter().enumerate().flat_map(|(index, (name, arguments))| {
        let id = format!("call_{request}_{index}");
        [
            json!({ "index": index, "id": id, "type": "function", "function": { "name": name } }),
            json!({ "index": index, "function": { "arguments": arguments.to_string() } }),
        ]
    });
    deltas.map(|call| json!({ "tool_calls": [call] })).collect()
}
