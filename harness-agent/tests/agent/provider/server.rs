//! A provider that plays set responses over real TCP, and keeps the requests.

use std::{collections::BTreeMap, io, sync::Arc, time::Duration};

use harness_agent::openai::{ChatCompletions, ChatCompletionsBuilder};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    sync::watch,
    task::JoinSet,
    time::sleep,
};
use tokio_util::task::AbortOnDropHandle;

pub(super) const DONE: &str = "data: [DONE]\n\n";
pub(super) const SHORT_IDLE_TIMEOUT: Duration = Duration::from_millis(400);

#[derive(Clone, Deserialize)]
pub(super) struct Response {
    status: u16,
    headers: BTreeMap<String, String>,
    body: Vec<Piece>,
    #[serde(default)]
    pub(super) then: Then,
    #[serde(skip)]
    is_hurried: bool,
}

#[derive(Clone, Deserialize)]
#[serde(untagged)]
enum Piece {
    Text(String),
    Raw { hex: String },
}

impl Piece {
    fn bytes(&self) -> Vec<u8> {
        match self {
            Self::Text(text) => text.clone().into_bytes(),
            Self::Raw { hex } => hex::decode(hex).unwrap(),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Then {
    #[default]
    Close,
    Reset,
    Hang,
    /// Ends the body, and then the connection, without having said that it would.
    HangUp,
}

impl Response {
    pub(super) fn stream(pieces: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let body = pieces.into_iter().map(|piece| Piece::Text(piece.into())).collect();
        Self { status: 200, headers: BTreeMap::new(), body, then: Then::Close, is_hurried: false }
            .header("content-type", "text/event-stream")
    }

    pub(super) fn json(status: u16, body: impl ToString) -> Self {
        Self { status, ..Self::stream([body.to_string()]) }
            .header("content-type", "application/json")
    }

    /// A complete answer of text alone.
    pub(super) fn saying(content: &str) -> Self {
        Self::stream([text(content), finish("stop"), DONE.to_owned()])
    }

    pub(super) fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.insert(name.to_owned(), value.to_owned());
        self
    }

    pub(super) fn then(self, then: Then) -> Self {
        Self { then, ..self }
    }

    pub(super) fn bytes(&self) -> Vec<u8> {
        self.body.iter().flat_map(Piece::bytes).collect()
    }

    /// Replaces the body. It needs no pauses: each HTTP chunk reaches the adapter as its own read.
    pub(super) fn with_reads<'a>(&self, reads: impl IntoIterator<Item = &'a [u8]>) -> Self {
        let body = reads.into_iter().map(|read| Piece::Raw { hex: hex::encode(read) }).collect();
        Self { body, is_hurried: true, ..self.clone() }
    }

    pub(super) fn in_reads_of(&self, size: usize) -> Self {
        self.with_reads(self.bytes().chunks(size))
    }

    async fn write_to(&self, socket: &mut TcpStream) -> io::Result<()> {
        let mut head = format!("HTTP/1.1 {} Test\r\ntransfer-encoding: chunked\r\n", self.status);
        head.extend(self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")));
        socket.write_all((head + "\r\n").as_bytes()).await?;
        for piece in self.body.iter().map(Piece::bytes).filter(|piece| !piece.is_empty()) {
            let size = format!("{:x}\r\n", piece.len());
            socket.write_all(&[size.as_bytes(), &piece, b"\r\n"].concat()).await?;
            if !self.is_hurried {
                sleep(Duration::from_millis(2)).await;
            }
        }
        match self.then {
            Then::Close => socket.write_all(b"0\r\n\r\n").await,
            Then::Hang => Ok(()),
            Then::HangUp => {
                socket.write_all(b"0\r\n\r\n").await?;
                Err(io::ErrorKind::ConnectionAborted.into())
            }
            Then::Reset => {
                // A reset discards whatever the client has not read yet.
                sleep(Duration::from_millis(100)).await;
                socket.set_zero_linger()?;
                Err(io::ErrorKind::ConnectionReset.into())
            }
        }
    }
}

pub(super) fn event(data: Value) -> String {
    format!("data: {data}\n\n")
}

/// Events that each have their `type` as their name too.
pub(super) fn named(events: impl IntoIterator<Item = Value>) -> Response {
    let name = |data: &Value| data["type"].as_str().unwrap().to_owned();
    Response::stream(
        events.into_iter().map(|data| format!("event: {}\n", name(&data)) + &event(data)),
    )
}

pub(super) fn delta(delta: Value) -> String {
    event(json!({"choices": [{"index": 0, "delta": delta}]}))
}

pub(super) fn text(content: &str) -> String {
    delta(json!({"content": content}))
}

pub(super) fn fragment(fragment: Value) -> String {
    delta(json!({"tool_calls": [fragment]}))
}

pub(super) fn finish(reason: &str) -> String {
    event(json!({"choices": [{"index": 0, "finish_reason": reason}]}))
}

#[derive(Clone)]
pub(super) struct Request {
    /// The request line and the headers, whose names are in lower case.
    pub(super) head: String,
    pub(super) body: Value,
    /// The body as it was sent.
    pub(super) text: String,
}

struct Shared {
    responses: Vec<Response>,
    requests: Mutex<Vec<Request>>,
    pages: Mutex<BTreeMap<String, Value>>,
    connections: watch::Sender<Connections>,
}

#[derive(Default)]
struct Connections {
    opened: usize,
    closed: usize,
}

pub(super) struct Server {
    pub(super) url: String,
    shared: Arc<Shared>,
    _task: AbortOnDropHandle<()>,
}

impl Server {
    /// Plays `responses` in order, and then the last one for good.
    pub(super) async fn start(responses: impl IntoIterator<Item = Response>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let shared = Arc::new(Shared {
            responses: responses.into_iter().collect(),
            requests: Mutex::default(),
            pages: Mutex::default(),
            connections: watch::Sender::default(),
        });
        let task = tokio::spawn(accept(listener, Arc::clone(&shared)));
        Self { url, shared, _task: AbortOnDropHandle::new(task) }
    }

    /// Its idle timeout is short only if a response hangs, so a busy machine fails no other test.
    pub(super) fn adapter(&self) -> ChatCompletionsBuilder {
        let hangs = self.shared.responses.iter().any(|response| response.then == Then::Hang);
        let timeout = if hangs { SHORT_IDLE_TIMEOUT } else { Duration::from_secs(30) };
        ChatCompletions::builder(&self.url).idle_timeout(timeout)
    }

    /// Answers each GET of `path` with `page`.
    pub(super) fn serve(&self, path: &str, page: Value) {
        self.shared.pages.lock().insert(path.to_owned(), page);
    }

    pub(super) fn requests(&self) -> Vec<Request> {
        self.shared.requests.lock().clone()
    }

    pub(super) fn last_body(&self) -> Value {
        self.requests().pop().unwrap().body
    }

    pub(super) fn connections_opened(&self) -> usize {
        self.shared.connections.borrow().opened
    }

    pub(super) async fn all_connections_closed(&self) {
        let mut connections = self.shared.connections.subscribe();
        connections.wait_for(|count| count.closed == count.opened).await.unwrap();
    }
}

async fn accept(listener: TcpListener, shared: Arc<Shared>) {
    let mut tasks = JoinSet::new();
    loop {
        let (socket, _) = listener.accept().await.unwrap();
        let shared = Arc::clone(&shared);
        shared.connections.send_modify(|count| count.opened += 1);
        tasks.spawn(async move {
            serve(socket, &shared).await.ok();
            shared.connections.send_modify(|count| count.closed += 1);
        });
    }
}

async fn serve(socket: TcpStream, shared: &Shared) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let mut socket = BufReader::new(socket);
    loop {
        let request = read_request(&mut socket).await?;
        if let Some((path, _)) = request.head.strip_prefix("GET ").and_then(|it| it.split_once(' '))
        {
            let page = shared.pages.lock().get(path).map(|page| Response::json(200, page));
            page.unwrap_or(Response::json(404, "{}")).write_to(socket.get_mut()).await?;
            continue;
        }
        let response = {
            let mut requests = shared.requests.lock();
            requests.push(request);
            &shared.responses[requests.len().min(shared.responses.len()) - 1]
        };
        response.write_to(socket.get_mut()).await?;
    }
}

async fn read_request(socket: &mut BufReader<TcpStream>) -> io::Result<Request> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        if socket.read_line(&mut head).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    let Some(length) = head.lines().find_map(|line| line.strip_prefix("content-length: ")) else {
        return Ok(Request { head, body: Value::Null, text: String::new() });
    };
    let mut body = vec![0; length.parse().unwrap()];
    socket.read_exact(&mut body).await?;
    let text = String::from_utf8(body).unwrap();
    Ok(Request { head, body: serde_json::from_str(&text).unwrap(), text })
}
