//! A host's HTTP API.

use http::{HeaderMap, Method};
use reqwest::RequestBuilder;
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use super::{TOKEN, assert_has, eventually, patiently};

#[derive(Clone)]
pub(crate) struct Api {
    http: reqwest::Client,
    url: String,
    token: String,
}

impl Api {
    pub(crate) fn new(url: &str) -> Self {
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]);
        let http = http.redirect(reqwest::redirect::Policy::none()).build().unwrap();
        Self { http, url: url.to_owned(), token: TOKEN.to_owned() }
    }

    pub(crate) fn with_token(&self, token: &str) -> Self {
        Self { token: token.to_owned(), ..self.clone() }
    }

    pub(crate) fn url(&self) -> &str {
        &self.url
    }

    pub(crate) fn address(&self) -> &str {
        self.url.strip_prefix("http://").unwrap()
    }

    pub(crate) fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.http.request(method, format!("{}{path}", self.url));
        // A kept connection could be closed as idle just when it is used again.
        request.bearer_auth(&self.token).header("connection", "close")
    }

    pub(crate) async fn get(&self, path: &str) -> Response {
        Response::to(self.request(Method::GET, path)).await
    }

    pub(crate) async fn post(&self, path: &str, body: Value) -> Response {
        Response::to(self.request(Method::POST, path).json(&body)).await
    }

    pub(crate) async fn invoke(&self, session: &str, id: &str, input: &str) -> Response {
        self.begin(session, id, input).await.unwrap().expect("the connection broke")
    }

    /// Invokes in the background. It gives `None` if the connection breaks.
    pub(crate) fn begin(
        &self,
        session: &str,
        id: &str,
        input: &str,
    ) -> JoinHandle<Option<Response>> {
        let request = self.request(Method::POST, &format!("/api/v1/agent/invocations/{id}"));
        let request = request.json(&json!({ "input": input, "sessionId": session }));
        tokio::spawn(async { Response::try_to(request).await.ok() })
    }

    /// Waits for the end of an invocation's job.
    pub(crate) async fn job(&self, id: &str) -> Response {
        self.get(&format!("/api/v1/agent/invocations/{id}?wait=job")).await
    }

    /// A call with no input, and this idempotency key.
    pub(crate) async fn call_once(&self, id: &str, key: &str) -> Response {
        let request = self.request(Method::POST, &format!("/api/v1/capabilities/{id}"));
        Response::to(request.header("idempotency-key", key).json(&json!({}))).await
    }

    pub(crate) async fn call(&self, id: &str, input: Value) -> Response {
        self.post(&format!("/api/v1/capabilities/{id}"), json!({ "input": input })).await
    }

    pub(crate) async fn echo(&self, text: &str) -> Response {
        self.call("echo", json!({ "text": text })).await
    }

    pub(crate) async fn approval(&self, id: &str) -> Value {
        self.get(&format!("/api/v1/approvals/{id}")).await.ok()
    }

    pub(crate) async fn approve(&self, id: &str) -> Response {
        let path = format!("/api/v1/approvals/{id}/decision");
        self.post(&path, json!({ "decision": "approve" })).await
    }

    /// The types of a capability's audit records, without their `capability.`.
    pub(crate) async fn audited(&self, id: &str) -> Vec<String> {
        let page = self.get(&format!("/api/v1/audit?capabilityId={id}")).await.ok();
        let kinds =
            page["events"].as_array().unwrap().iter().map(|it| it["type"].as_str().unwrap());
        kinds.map(|kind| kind.replace("capability.", "")).collect()
    }

    /// The names of the models, the default first, each as `PROVIDER/NAME`.
    pub(crate) async fn models(&self) -> Vec<String> {
        let name = |model: &Value| {
            format!("{}/{}", model["owned_by"].as_str().unwrap(), model["id"].as_str().unwrap())
        };
        self.get("/v1/models").await.ok()["data"].as_array().unwrap().iter().map(name).collect()
    }

    /// The exported log, once it is checked to have no gap.
    pub(crate) async fn log(&self, session: &str) -> Vec<Value> {
        let response = self.get(&format!("/api/v1/sessions/{session}/log")).await;
        assert_eq!(response.status, 200, "{response:?}");
        let entries = response.text.lines().map(|line| serde_json::from_str(line).unwrap());
        let entries: Vec<Value> = entries.collect();
        assert!(entries.iter().zip(1..).all(|(entry, seq)| entry["seq"] == seq), "{entries:#?}");
        entries
    }

    /// The entries of one type, once the log has `count` of them.
    pub(crate) async fn logged(&self, session: &str, kind: &str, count: usize) -> Vec<Value> {
        eventually(&format!("{count} of `{kind}` in the log"), async || {
            let mut entries = self.log(session).await;
            entries.retain(|entry| entry["type"] == kind);
            (entries.len() >= count).then_some(entries)
        })
        .await
    }

    /// What the user has said in a session.
    pub(crate) async fn inputs(&self, session: &str) -> Vec<String> {
        let shown = self.get(&format!("/api/v1/sessions/{session}")).await.ok();
        let said = shown["transcript"].as_array().unwrap().iter().filter(|it| it["role"] == "user");
        said.map(|it| it["content"].as_str().unwrap().to_owned()).collect()
    }
}

#[derive(Debug)]
pub(crate) struct Response {
    pub(crate) status: u16,
    pub(crate) headers: HeaderMap,
    pub(crate) text: String,
}

impl Response {
    pub(crate) async fn to(request: RequestBuilder) -> Self {
        Self::try_to(request).await.unwrap()
    }

    async fn try_to(request: RequestBuilder) -> reqwest::Result<Self> {
        patiently("a response", async {
            let response = request.send().await?;
            let (status, headers) = (response.status().as_u16(), response.headers().clone());
            Ok(Self { status, headers, text: response.text().await? })
        })
        .await
    }

    /// The JSON of a 200.
    #[track_caller]
    pub(crate) fn ok(&self) -> Value {
        assert_eq!(self.status, 200, "{self:?}");
        serde_json::from_str(&self.text).unwrap()
    }

    /// The id of the approval that a call waits for.
    #[track_caller]
    pub(crate) fn held(&self) -> String {
        assert_eq!(self.status, 202, "{self:?}");
        let envelope: Value = serde_json::from_str(&self.text).unwrap();
        envelope["approvalId"].as_str().unwrap().to_owned()
    }

    /// The id of what an invocation waits for.
    #[track_caller]
    pub(crate) fn waits_for(&self) -> String {
        let id = self.ok()["waitingFor"][0]["id"].as_str().map(str::to_owned);
        id.unwrap_or_else(|| panic!("it does not wait: {}", self.text))
    }

    /// The text of an invocation's answer.
    #[track_caller]
    pub(crate) fn answer(&self) -> String {
        self.ok()["message"]["content"].as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub(crate) fn assert_error(&self, status: u16, part_of_message: &str) {
        assert_eq!(self.status, status, "{self:?}");
        let body: Value = serde_json::from_str(&self.text).unwrap();
        assert_has(body["error"]["message"].as_str().unwrap(), part_of_message);
    }
}
