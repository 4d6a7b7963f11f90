//! A client of a session's event stream, which keeps its place as a browser does.

use futures::{StreamExt, stream::BoxStream};
use http::Method;
use serde_json::Value;
use sse_stream::{Sse, SseStream};

use super::{Api, patiently};

pub(crate) struct Follower {
    session: String,
    stream: BoxStream<'static, Result<Sse, sse_stream::Error>>,
    last_id: Option<String>,
    pub(crate) events: Vec<Value>,
}

impl Follower {
    pub(crate) async fn start(api: &Api, session: &str) -> Self {
        Self::after(api, session, None).await
    }

    pub(crate) async fn after(api: &Api, session: &str, last_id: Option<&str>) -> Self {
        let (session, stream) = (session.to_owned(), futures::stream::empty().boxed());
        let last_id = last_id.map(str::to_owned);
        let mut follower = Self { session, stream, last_id, events: Vec::new() };
        follower.reconnect(api).await;
        follower
    }

    pub(crate) async fn reconnect(&mut self, api: &Api) {
        let mut request =
            api.request(Method::GET, &format!("/api/v1/sessions/{}/events", self.session));
        if let Some(id) = &self.last_id {
            request = request.header("last-event-id", id);
        }
        let response = patiently("an event stream", request.send()).await.unwrap();
        assert_eq!(response.status(), 200);
        self.stream = SseStream::from_bytes_stream(response.bytes_stream()).boxed();
    }

    /// Reads until `count` events of this type have come, counting from the session's start.
    pub(crate) async fn until(&mut self, kind: &str, count: usize) {
        while self.of_type(kind).len() < count {
            assert!(self.read().await.unwrap(), "the stream ended after {:#?}", self.events);
        }
    }

    /// Reads what is left, and tells whether the stream was ended properly rather than cut.
    pub(crate) async fn drain(&mut self) -> bool {
        loop {
            match self.read().await {
                Ok(true) => {}
                end => return end.is_ok(),
            }
        }
    }

    async fn read(&mut self) -> Result<bool, sse_stream::Error> {
        let Some(event) = patiently("an event", self.stream.next()).await.transpose()? else {
            return Ok(false);
        };
        if let Some(data) = event.data {
            self.events.push(serde_json::from_str(&data).unwrap());
            self.last_id = event.id;
        }
        Ok(true)
    }

    pub(crate) fn of_type(&self, kind: &str) -> Vec<&Value> {
        self.events.iter().filter(|event| event["type"] == kind).collect()
    }

    /// The text on the screen for each turn, with what was discarded taken back.
    pub(crate) fn texts(&self) -> Vec<String> {
        let (mut turns, mut step_start) = (Vec::<String>::new(), 0);
        for event in &self.events {
            match (event["type"].as_str().unwrap(), turns.last_mut()) {
                ("turn.started", _) => {
                    turns.push(String::new());
                    step_start = 0;
                }
                ("text", Some(text)) => text.push_str(event["delta"].as_str().unwrap()),
                ("discard", Some(text)) => text.truncate(step_start),
                ("call.finished", Some(text)) => step_start = text.len(),
                _ => {}
            }
        }
        turns
    }
}
