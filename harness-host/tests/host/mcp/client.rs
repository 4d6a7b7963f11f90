//! A JSON-RPC client that hides nothing of what the server sends.

use futures::{StreamExt, stream, stream::BoxStream};
use harness_agent::mcp::McpServer;
use http::{HeaderValue, Method};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream, duplex},
    task::JoinSet,
};
use tracing::Instrument;

use super::fixture::{Host, actor};
use crate::binary::support::patiently;

/// The last protocol version with `initialize`, and the first without.
pub(super) const LEGACY: &str = "2025-11-25";
pub(super) const MODERN: &str = "2026-07-28";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Way {
    Stdio(&'static str),
    Http(&'static str),
}

pub(super) const WAYS: [Way; 4] =
    [Way::Stdio(LEGACY), Way::Stdio(MODERN), Way::Http(LEGACY), Way::Http(MODERN)];

type Messages = BoxStream<'static, Value>;

pub(super) struct Client<'h> {
    host: &'h Host,
    actor: String,
    way: Way,
    last_id: u64,
    pipe: Option<DuplexStream>,
    label: Option<HeaderValue>,
    incoming: stream::SelectAll<Messages>,
    tasks: JoinSet<()>,
}

impl<'h> Client<'h> {
    pub(super) async fn connect(host: &'h Host, way: Way, id: &str) -> Self {
        let (incoming, tasks) = (stream::SelectAll::new(), JoinSet::new());
        let (pipe, label) = (None, None);
        let mut client =
            Self { host, actor: id.to_owned(), way, last_id: 0, pipe, label, incoming, tasks };
        if let Way::Stdio(_) = way {
            client.open_pipes();
        }
        if client.version() != MODERN {
            client.initialize().await;
        }
        client
    }

    fn open_pipes(&mut self) {
        let ((requests, input), (output, answers)) = (duplex(4096), duplex(4096));
        let (server, actor) =
            (McpServer::new(self.host.harness.agent().clone()), actor(&self.actor));
        let serving = async move { server.serve(actor, input, output).await.unwrap() };
        self.tasks.spawn(serving.in_current_span());
        let answers = stream::unfold(BufReader::new(answers).lines(), |mut lines| async {
            Some((parse(&lines.next_line().await.unwrap()?), lines))
        });
        self.incoming.push(answers.boxed());
        self.pipe = Some(requests);
    }

    async fn initialize(&mut self) {
        let request = initialize(self.version());
        let answer = if self.pipe.is_some() {
            self.send(request).await;
            self.next().await.unwrap()
        } else {
            let response = self.post(&request).send().await.unwrap();
            self.label = response.headers().get("mcp-session-id").cloned();
            response.json().await.unwrap()
        };
        assert_eq!(answer["result"]["protocolVersion"], self.version());
        self.notify("notifications/initialized", json!({})).await;
    }

    fn version(&self) -> &'static str {
        let (Way::Stdio(version) | Way::Http(version)) = self.way;
        version
    }

    /// The same `Mcp-Session-Id`, with another actor's token.
    pub(super) async fn imitated_by(&self, id: &str) -> Self {
        Self { label: self.label.clone(), ..Self::connect(self.host, self.way, id).await }
    }

    /// The server's next message, or `None` once every stream has ended.
    pub(super) async fn next(&mut self) -> Option<Value> {
        patiently("a message", self.incoming.next()).await
    }

    /// Sends a request, and gives its id.
    pub(super) async fn begin(&mut self, method: &str, mut params: Value) -> u64 {
        if self.version() == MODERN {
            params["_meta"] = json!({
                "io.modelcontextprotocol/protocolVersion": MODERN,
                "io.modelcontextprotocol/clientInfo": { "name": "test", "version": "1" },
                "io.modelcontextprotocol/clientCapabilities": {},
            });
        }
        self.last_id += 1;
        let id = self.last_id;
        self.send(json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params })).await;
        id
    }

    /// The response, which must be the very next message.
    pub(super) async fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.begin(method, params).await;
        let response = self.next().await.unwrap();
        assert_eq!(response["id"], id, "{:?}: {response}", self.way);
        response
    }

    pub(super) async fn notify(&mut self, method: &str, params: Value) {
        let message = json!({ "jsonrpc": "2.0", "method": method, "params": params });
        match self.way {
            Way::Stdio(_) => self.send(message).await,
            Way::Http(_) => assert_eq!(self.post(&message).send().await.unwrap().status(), 202),
        }
    }

    pub(super) async fn tools(&mut self) -> Vec<Value> {
        let listed = self.request("tools/list", json!({})).await;
        listed["result"]["tools"].as_array().unwrap().clone()
    }

    pub(super) async fn tool_names(&mut self) -> Vec<String> {
        self.tools().await.iter().map(|tool| tool["name"].as_str().unwrap().to_owned()).collect()
    }

    pub(super) async fn call(&mut self, name: &str, arguments: Value) -> Value {
        let params = json!({ "name": name, "arguments": arguments });
        self.request("tools/call", params).await["result"].take()
    }

    /// Once this returns, a change of tools must be announced.
    pub(super) async fn subscribe(&mut self) {
        if self.version() == MODERN {
            let wanted = json!({ "notifications": { "toolsListChanged": true } });
            self.begin("subscriptions/listen", wanted).await;
            let first = self.next().await.unwrap();
            assert_eq!(first["method"], "notifications/subscriptions/acknowledged", "{first}");
        } else if let Way::Http(_) = self.way {
            let response = self.host.request(Method::GET, &self.actor).send().await.unwrap();
            self.incoming.push(messages_of(response));
        }
    }

    pub(super) fn close_stdin(&mut self) {
        self.pipe = None;
    }

    async fn send(&mut self, message: Value) {
        if let Some(pipe) = &mut self.pipe {
            return pipe.write_all(format!("{message}\n").as_bytes()).await.unwrap();
        }
        let (sending, (deliver, response)) =
            (self.post(&message).send(), tokio::sync::oneshot::channel());
        self.tasks.spawn(async { drop(deliver.send(sending.await.unwrap())) });
        self.incoming.push(stream::once(response).flat_map(|it| messages_of(it.unwrap())).boxed());
    }

    fn post(&self, message: &Value) -> reqwest::RequestBuilder {
        let headers = [
            ("mcp-protocol-version", Some(self.version())),
            ("mcp-method", message["method"].as_str()),
            ("mcp-name", message["params"]["name"].as_str()),
            ("mcp-session-id", self.label.as_ref().map(|label| label.to_str().unwrap())),
        ];
        let request = self.host.request(Method::POST, &self.actor).json(message);
        let present = headers.into_iter().filter_map(|(name, value)| Some((name, value?)));
        present.fold(request, |request, (name, value)| request.header(name, value))
    }
}

pub(super) fn initialize(version: &str) -> Value {
    let me = json!({ "name": "test", "version": "1" });
    let params = json!({ "protocolVersion": version, "capabilities": {}, "clientInfo": me });
    json!({ "jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params })
}

pub(super) fn parse(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|_| panic!("not JSON: {text}"))
}

fn messages_of(response: reqwest::Response) -> Messages {
    if response.headers()["content-type"] != "text/event-stream" {
        return stream::once(async { parse(&response.text().await.unwrap()) }).boxed();
    }
    let events = sse_stream::SseStream::from_bytes_stream(response.bytes_stream());
    events.filter_map(|event| async { Some(parse(&event.unwrap().data?)) }).boxed()
}
