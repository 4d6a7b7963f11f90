//! What shows only over a real connection.

use harness_host::{
    HttpApi,
    agent::testing::{Gate, Script},
};
use hyper::server::conn::http1;
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use serde_json::json;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    task::JoinHandle,
};

use super::{
    client::soon,
    fixture::{Host, held},
    limits::padded,
};

const COUNT: &str = "/api/v1/capabilities/count";
const LIMIT: usize = 8 << 20;

struct Connection {
    socket: BufReader<TcpStream>,
    server: JoinHandle<hyper::Result<()>>,
}

impl Connection {
    async fn to(api: &HttpApi) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let socket = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        let accepted = TokioIo::new(listener.accept().await.unwrap().0);
        let service = TowerToHyperService::new(api.clone());
        let server = tokio::spawn(http1::Builder::new().serve_connection(accepted, service));
        Self { socket: BufReader::new(socket), server }
    }

    /// Writes all of the request before reading anything, as simple clients do.
    async fn send(&mut self, token: &str, path: &str, framing: &str, body: &str) {
        let request = format!(
            "POST {path} HTTP/1.1\r\nhost: test\r\nauthorization: Bearer {token}\r\n\
             content-type: application/json\r\n{framing}\r\n\r\n{body}"
        );
        soon(self.socket.write_all(request.as_bytes())).await.unwrap();
    }

    async fn post(&mut self, token: &str, path: &str, body: &str) {
        self.send(token, path, &format!("content-length: {}", body.len()), body).await;
    }

    async fn status(&mut self) -> u16 {
        let mut line = String::new();
        soon(self.socket.read_line(&mut line)).await.unwrap();
        line.split(' ').nth(1).unwrap().parse().unwrap()
    }

    /// Returns once the server has noticed.
    async fn hang_up(self) {
        drop(self.socket);
        soon(self.server).await.unwrap().ok();
    }
}

#[tokio::test]
async fn the_default_body_limit_holds_for_declared_and_chunked_bodies() {
    let host = Host::playing([]).await;
    for (length, status) in [(LIMIT, 200), (LIMIT + 1, 413), (3 * LIMIT, 413)] {
        let body = padded(length);
        let mut declared = Connection::to(&host.ada.api).await;
        declared.post("ada", COUNT, &body).await;
        assert_eq!(declared.status().await, status);

        let mut chunked = Connection::to(&host.ada.api).await;
        let chunks = format!("{length:x}\r\n{body}\r\n0\r\n\r\n");
        chunked.send("ada", COUNT, "transfer-encoding: chunked", &chunks).await;
        assert_eq!(chunked.status().await, status);
    }
}

#[tokio::test]
async fn a_client_that_is_still_sending_gets_to_read_any_refusal() {
    let (host, body) = (Host::playing([]).await, padded(LIMIT));
    for (token, path, status) in [
        ("wrong", COUNT, 401),
        ("roleless", COUNT, 403),
        ("ada", "/nothing", 404),
        ("ada", "/health", 405),
    ] {
        let mut connection = Connection::to(&host.ada.api).await;
        connection.post(token, path, &body).await;
        assert_eq!(connection.status().await, status);
    }
}

#[tokio::test]
async fn a_client_that_asks_first_is_invited_to_send_only_what_may_be_accepted() {
    let host = Host::playing([]).await;
    for (token, length, status) in [("ada", LIMIT, 100), ("ada", LIMIT + 1, 413), ("wrong", 2, 401)]
    {
        let mut connection = Connection::to(&host.ada.api).await;
        let framing = format!("expect: 100-continue\r\ncontent-length: {length}");
        connection.send(token, COUNT, &framing, "").await;
        assert_eq!(connection.status().await, status);
    }
}

#[tokio::test]
async fn an_invocation_outlives_its_connection() {
    let gate = Gate::new();
    let host = Host::playing([held(&gate)]).await;
    let mut connection = Connection::to(&host.ada.api).await;
    let body = json!({ "input": "hi", "sessionId": "s" }).to_string();
    connection.post("ada", "/api/v1/agent/invocations/hi", &body).await;
    soon(gate.reached()).await;
    connection.hang_up().await;

    gate.open();
    let events = host.ada.get("/api/v1/sessions/s/events").open().await.turn().await;
    assert_eq!(events.last().unwrap()["status"], "completed");
    assert_eq!(host.ada.say("s", "hi").await.ok()["message"]["content"], "one two");
}

#[tokio::test]
async fn hanging_up_cancels_a_chat_completion_at_any_stage() {
    for (stream, has_text) in [(false, true), (true, false), (true, true)] {
        let gate = Gate::new();
        let script = if has_text { held(&gate) } else { Script::default().then_wait(&gate) };
        let host = Host::playing([script]).await;
        let mut connection = Connection::to(&host.ada.api).await;
        let body = json!({ "stream": stream, "messages": [{ "role": "user", "content": "Hi" }] });
        let body = body.to_string();
        let framing = format!("x-harness-session: s\r\ncontent-length: {}", body.len());
        connection.send("ada", "/v1/chat/completions", &framing, &body).await;
        soon(gate.reached()).await;
        if stream && has_text {
            assert_eq!(connection.status().await, 200);
        }
        connection.hang_up().await;

        let events = host.ada.get("/api/v1/sessions/s/events").open().await.turn().await;
        assert_eq!(events.last().unwrap()["status"], "cancelled");
    }
}
