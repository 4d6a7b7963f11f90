//! Clients that keep asking, and repeat each request under its id until a host answers it.

use std::{sync::Arc, time::Duration};

use fastrand::Rng;
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use tokio::{task::JoinSet, time::sleep};
use tokio_util::sync::CancellationToken;

use crate::{
    Result,
    fleet::{Client, HOSTS, answer},
    host::USER,
};

const CLIENTS: usize = 8;
/// Fewer than the clients, so that turns queue, and a session's lease moves between hosts.
const SESSIONS: usize = 5;
const WORTH_REPEATING: [&str; 2] = ["STORE_UNAVAILABLE", "SHUTTING_DOWN"];

pub(crate) struct Load {
    clients: JoinSet<()>,
    ending: CancellationToken,
}

impl Load {
    pub(crate) fn start(client: &Arc<Client>, random: &mut Rng) -> Self {
        let ending = CancellationToken::new();
        let clients = (0..CLIENTS).map(|_| {
            let (mut user, ending) =
                (User { client: Arc::clone(client), random: random.fork() }, ending.clone());
            async move {
                while !ending.is_cancelled() {
                    user.act().await;
                }
            }
        });
        Self { clients: clients.collect(), ending }
    }

    /// Waits until every request that was begun has its answer.
    pub(crate) async fn finish(mut self) -> Result {
        self.ending.cancel();
        while self.clients.join_next().await.transpose()?.is_some() {}
        Ok(())
    }
}

struct User {
    client: Arc<Client>,
    random: Rng,
}

impl User {
    async fn act(&mut self) {
        let id = format!("u{:016x}", self.random.u64(..));
        if self.random.u8(..5) == 0 {
            let tool = ["write", "put", "pay", "job"][self.random.usize(..4)];
            let path = format!("/api/v1/capabilities/{tool}");
            let body = json!({ "input": { "nonce": id } });
            let envelope =
                self.insist(&path, |it| it.header("Idempotency-Key", &id).json(&body)).await;
            if envelope["status"] == "deferred" {
                self.give_result(&envelope["executionId"]).await;
            }
            return self.client.told.lock().direct_calls.push((id, envelope));
        }
        let path = format!("/api/v1/agent/invocations/{id}");
        let session = format!("s{}", self.random.usize(..SESSIONS));
        let body = json!({ "input": id, "sessionId": session, "steer": self.random.u8(..5) == 0 });
        let (host, delay) =
            (self.random.usize(..HOSTS), Duration::from_millis(self.random.u64(..300)));
        let cancel = self.client.request(host, USER, Method::DELETE, &path);
        let gives_up = self.random.u8(..10) == 0;
        let cancel = async {
            if gives_up {
                sleep(delay).await;
                answer(cancel).await;
            }
        };
        let (reply, ()) = tokio::join!(self.insist(&path, |it| it.json(&body)), cancel);
        for wait in reply["waitingFor"].as_array().into_iter().flatten() {
            if wait["kind"] == "result" {
                self.give_result(&wait["id"]).await;
            }
        }
        if reply["error"].is_null() {
            self.client.told.lock().replies.push(reply);
        }
    }

    /// It gives none, so that the call expires, or one, or two that differ.
    async fn give_result(&mut self, execution: &Value) {
        let id = execution.as_str().unwrap_or_default();
        let path = format!("/api/v1/executions/{id}/result");
        for _ in 0..self.random.u8(..3) {
            let body = json!({ "data": format!("r{:016x}", self.random.u64(..)) });
            if self.insist(&path, |it| it.json(&body)).await["status"] == "ok" {
                self.client.told.lock().results.push((id.to_owned(), body["data"].clone()));
            }
        }
    }

    async fn insist(
        &mut self,
        path: &str,
        fill: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Value {
        loop {
            let request = self.client.request(self.random.usize(..HOSTS), USER, Method::POST, path);
            let is_final =
                |body: &Value| WORTH_REPEATING.iter().all(|it| body["error"]["code"] != *it);
            match answer(fill(request)).await.filter(is_final) {
                Some(body) => return body,
                None => sleep(Duration::from_millis(20)).await,
            }
        }
    }
}
