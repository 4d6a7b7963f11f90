//! Calls the API as a tower `Service`, and checks every exchange against the OpenAPI document.

use std::time::Duration;

use axum::body::Body;
use futures::future::BoxFuture;
use harness_host::{HttpApi, ResponseBody};
use http::{HeaderMap, HeaderName, Method, Request};
use http_body_util::BodyExt;
use serde_json::{Value, json};
use tower_service::Service;

use super::contract::{self, Schema};

/// Turns a hang into a failure.
pub(super) async fn soon<T>(future: impl IntoFuture<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(60), future).await.expect("it never happened")
}

#[derive(Clone)]
pub(super) struct Client {
    pub(super) api: HttpApi,
    pub(super) token: Option<&'static str>,
}

impl Client {
    pub(super) fn request(&self, method: &str, uri: &str) -> Pending {
        let request = Request::builder().method(method).uri(uri).body(Body::empty()).unwrap();
        let pending = Pending { api: self.api.clone(), request, json: None };
        match self.token {
            Some(token) => pending.header("authorization", &format!("Bearer {token}")),
            None => pending,
        }
    }

    pub(super) fn get(&self, uri: &str) -> Pending {
        self.request("GET", uri)
    }

    pub(super) fn delete(&self, uri: &str) -> Pending {
        self.request("DELETE", uri)
    }

    pub(super) fn post(&self, uri: &str, json: Value) -> Pending {
        let pending = self.post_raw(uri, json.to_string());
        Pending { json: Some(json), ..pending }
    }

    pub(super) fn post_raw(&self, uri: &str, body: impl Into<Body>) -> Pending {
        self.request("POST", uri).header("content-type", "application/json").body(body)
    }

    pub(super) fn invoke(&self, id: &str, json: Value) -> Pending {
        self.post(&format!("/api/v1/agent/invocations/{id}"), json)
    }

    /// An invocation whose id is its input.
    pub(super) fn say(&self, session: &str, input: &str) -> Pending {
        self.invoke(input, json!({ "input": input, "sessionId": session }))
    }

    pub(super) fn call(&self, id: &str, input: Value) -> Pending {
        self.post(&format!("/api/v1/capabilities/{id}"), json!({ "input": input }))
    }

    pub(super) fn decide(&self, id: &str, decision: &str) -> Pending {
        self.post(&format!("/api/v1/approvals/{id}/decision"), json!({ "decision": decision }))
    }

    pub(super) fn correct(&self, id: &str, input: Value) -> Pending {
        let decision = json!({ "decision": "approve", "input": input });
        self.post(&format!("/api/v1/approvals/{id}/decision"), decision)
    }

    pub(super) fn complete(&self, id: &str, result: Value) -> Pending {
        self.post(&format!("/api/v1/executions/{id}/result"), result)
    }

    pub(super) fn chat(&self, mut json: Value) -> Pending {
        let hello = json!([{ "role": "user", "content": "Hello" }]);
        json.as_object_mut().unwrap().entry("messages").or_insert(hello);
        self.post("/v1/chat/completions", json)
    }
}

/// A request. Await it for the whole answer, or [`open`](Self::open) it for a stream.
pub(super) struct Pending {
    api: HttpApi,
    request: Request<Body>,
    json: Option<Value>,
}

impl Pending {
    pub(super) fn header(mut self, name: &'static str, value: &str) -> Self {
        let value = http::HeaderValue::from_bytes(value.as_bytes()).unwrap();
        self.request.headers_mut().insert(HeaderName::from_static(name), value);
        self
    }

    pub(super) fn body(mut self, body: impl Into<Body>) -> Self {
        *self.request.body_mut() = body.into();
        self
    }

    pub(super) fn spawn(self) -> tokio::task::JoinHandle<Answer> {
        tokio::spawn(self.into_future())
    }

    pub(super) async fn open(self) -> Events {
        let (head, body, schema) = self.send().await;
        assert_eq!((head.status, head.header("content-type")), (200, Some("text/event-stream")));
        Events { head, body, schema: schema.unwrap(), unread: String::new(), last_id: None }
    }

    /// The body of a 200, of which nothing has been read.
    pub(super) async fn unread(mut self) -> ResponseBody {
        let Ok(response) = self.api.call(self.request).await;
        assert_eq!(response.status(), 200);
        response.into_body()
    }

    /// For what the document does not have: a path with a prefix, or a file. The body is a string.
    pub(super) async fn unchecked(mut self) -> Answer {
        let Ok(response) = soon(self.api.call(self.request)).await;
        let (head, body) = response.into_parts();
        let json = String::from_utf8_lossy(&soon(body.collect()).await.unwrap().to_bytes()).into();
        Answer { status: head.status.as_u16(), headers: head.headers, json }
    }

    /// For a plugin's route, which the document does not have. The body is JSON.
    pub(super) async fn custom(self) -> Answer {
        let answer = self.unchecked().await;
        Answer { json: parse(answer.json.as_str().unwrap()), ..answer }
    }

    /// Opens a stream of a plugin's route, whose events may be any text.
    pub(super) async fn open_custom(mut self) -> Events {
        let Ok(response) = soon(self.api.call(self.request)).await;
        let (head, body) = response.into_parts();
        let head =
            Answer { status: head.status.as_u16(), headers: head.headers, json: Value::Null };
        assert_eq!((head.status, head.header("content-type")), (200, Some("text/event-stream")));
        Events { head, body, schema: Schema::new(&json!({})), unread: String::new(), last_id: None }
    }

    async fn send(mut self) -> (Answer, ResponseBody, Option<Schema>) {
        let (method, uri) = (self.request.method().clone(), self.request.uri().clone());
        let Ok(response) = soon(self.api.call(self.request)).await;
        let (head, body) = response.into_parts();
        let head =
            Answer { status: head.status.as_u16(), headers: head.headers, json: Value::Null };
        if let (200 | 202, Some(sent)) = (head.status, &self.json) {
            let documented = &contract::operation("post", uri.path()).unwrap()["requestBody"];
            Schema::new(&documented["content"]["application/json"]["schema"]).check(sent);
        }
        let media_type = head.header("content-type");
        let schema =
            contract::response_schema(method.as_str(), uri.path(), head.status, media_type);
        (head, body, schema.filter(|_| method != Method::HEAD))
    }
}

impl IntoFuture for Pending {
    type Output = Answer;
    type IntoFuture = BoxFuture<'static, Answer>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async {
            let (head, body, schema) = self.send().await;
            let bytes = soon(body.collect()).await.unwrap().to_bytes();
            let Some(schema) = schema else {
                assert_eq!(bytes, "");
                return head;
            };
            let read = |text: &str| Some(parse(text)).inspect(|json| schema.check(json)).unwrap();
            let text = str::from_utf8(&bytes).unwrap();
            let json = match head.header("content-type") {
                Some("application/x-ndjson") => text.lines().map(read).collect(),
                Some(media_type) if media_type.starts_with("text/") => text.into(),
                _ => read(text),
            };
            Answer { json, ..head }
        })
    }
}

fn parse(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|error| panic!("{error}: {text}"))
}

#[derive(Debug)]
pub(super) struct Answer {
    pub(super) status: u16,
    pub(super) headers: HeaderMap,
    /// JSON Lines become an array, and plain text a string.
    pub(super) json: Value,
}

impl Answer {
    pub(super) fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    #[track_caller]
    pub(super) fn ok(self) -> Value {
        assert_eq!(self.status, 200, "{}", self.json);
        self.json
    }

    /// The id of the approval that a call waits for.
    #[track_caller]
    pub(super) fn held(self) -> String {
        assert_eq!(self.status, 202, "{}", self.json);
        self.json["approvalId"].as_str().unwrap().to_owned()
    }

    /// The id of the one thing that an invocation waits for, which is of this kind.
    #[track_caller]
    pub(super) fn waits_for(self, kind: &str) -> String {
        let reply = self.ok();
        assert_eq!(reply["finishReason"], "waiting", "{reply}");
        let [wait] = &reply["waitingFor"].as_array().unwrap()[..] else { panic!("{reply}") };
        assert_eq!(wait["kind"], kind);
        wait["id"].as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub(super) fn fails(self, status: u16, code: &str) -> Self {
        let found = (self.status, self.json["error"]["code"].as_str());
        assert_eq!(found, (status, Some(code)), "{}", self.json);
        self
    }

    #[track_caller]
    pub(super) fn naming(self, culprit: &str) -> Self {
        assert!(self.json["error"]["message"].as_str().unwrap().contains(culprit), "{}", self.json);
        self
    }
}

pub(super) struct Events {
    pub(super) head: Answer,
    pub(super) last_id: Option<String>,
    body: ResponseBody,
    schema: Schema,
    unread: String,
}

impl Events {
    /// The next event or comment, as it was sent.
    pub(super) async fn next_block(&mut self) -> Option<String> {
        loop {
            if let Some(end) = self.unread.find("\n\n") {
                return Some(self.unread.drain(..end + 2).collect());
            }
            let bytes = self.body.frame().await?.unwrap().into_data().unwrap();
            self.unread += str::from_utf8(&bytes).unwrap();
        }
    }

    pub(super) async fn next(&mut self) -> Option<Value> {
        soon(async {
            loop {
                let block = self.next_block().await?;
                let field = |name| block.lines().find_map(|line| line.strip_prefix(name));
                if let Some(data) = field("data: ") {
                    self.last_id = field("id: ").map(str::to_owned);
                    let data = if data == "[DONE]" { data.into() } else { parse(data) };
                    self.schema.check(&data);
                    return Some(data);
                }
            }
        })
        .await
    }

    pub(super) async fn rest(&mut self) -> Vec<Value> {
        self.through(|_| false).await
    }

    pub(super) async fn turn(&mut self) -> Vec<Value> {
        self.through(|event| event["type"] == "turn.finished").await
    }

    /// Skips to the next event of this type.
    pub(super) async fn first(&mut self, kind: &str) -> Value {
        self.through(|event| event["type"] == kind).await.pop().unwrap()
    }

    async fn through(&mut self, is_last: impl Fn(&Value) -> bool) -> Vec<Value> {
        let mut events = Vec::new();
        while !events.last().is_some_and(&is_last)
            && let Some(event) = self.next().await
        {
            events.push(event);
        }
        events
    }
}
