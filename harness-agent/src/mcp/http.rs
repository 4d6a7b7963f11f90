//! Streamable HTTP, with no state that outlives a request.
//!
//! rmcp's sessions are not tied to a caller, so they are off. Protocol versions before 2026-07-28
//! rely on them for cancellation and for `list_changed`, and this module stands in for both.

use std::{convert::Infallible, sync::Arc};

use bytes::Bytes;
use futures::{FutureExt, Stream, stream};
use harness_core::{
    Actor,
    json::{OutlineFault, weigh},
};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response, StatusCode, header};
use http_body::Body;
use http_body_util::{BodyExt, Full, combinators::BoxBody};
use rmcp::{
    ErrorData,
    model::{
        CallToolRequestMethod, CancelledNotificationMethod, ConstString, InitializeResultMethod,
        RequestId, ServerJsonRpcMessage, ToolListChangedNotificationMethod,
    },
    transport::{
        StreamableHttpServerConfig, StreamableHttpService,
        streamable_http_server::session::never::NeverSessionManager,
    },
};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::{
    McpServer, caller::protocol_error, cancellations::CallKey, changes::ToolWatch, handler::Handler,
};
use crate::{
    error::{Error, new_id},
    json,
    store::Owner,
};

/// It only tells one actor's clients apart. Nothing is stored under it, and it grants nothing.
const CLIENT_LABEL: HeaderName = HeaderName::from_static("mcp-session-id");

type Answer = Response<BoxBody<Bytes, Infallible>>;

/// What is needed of a message before rmcp, which finds any fault in it, has it.
#[derive(Default, Deserialize)]
struct Outline {
    method: String,
    id: Option<RequestId>,
    params: Option<Params>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Params {
    request_id: Option<RequestId>,
}

/// # Streamable HTTP
///
/// The server in front must authenticate each request, and check its `Origin` and `Host`.
impl McpServer {
    /// Answers a `POST`. Dropping the future or the response cancels the request.
    pub async fn post(
        &self,
        actor: Actor,
        headers: HeaderMap,
        message: Bytes,
    ) -> Response<impl Body<Data = Bytes, Error = Infallible> + Send + use<>> {
        let (tree_bytes, text) = (self.agent.settings().json_tree_bytes, message.clone());
        let outline = json::offload(message.len(), move || {
            // rmcp's parser bounds the nesting that it can see.
            let weight = weigh(&text, usize::MAX, tree_bytes)?;
            Ok((weight, serde_json::from_slice(&text).unwrap_or_default()))
        });
        let (weight, Outline { method, id, params }) = match outline.await {
            Ok(outline) => outline,
            Err(fault) => return unreadable(fault),
        };
        let memory = match self.agent.in_flight().take(&actor, json::cost(weight)) {
            Ok(memory) => memory,
            Err(exhausted) => return busy(Error::overloaded(exhausted), id),
        };
        memory.pace().await;
        let subject = id.or(params.and_then(|params| params.request_id));
        let key = headers.get(CLIENT_LABEL).cloned().zip(subject);
        let key =
            key.map(|(client, request)| CallKey { owner: Owner::of(&actor), client, request });

        let caller = self.caller(actor);
        *caller.memory.lock() = Some(memory);
        let handler = Handler::new(&method, caller, CancellationToken::new()).await;
        let answer = self.answer(handler, headers, message);
        match (&*method, key) {
            (InitializeResultMethod::VALUE, _) => with_new_label(answer.await),
            (CallToolRequestMethod::VALUE, Some(key)) => {
                self.cancellations.run(key, answer).await.unwrap_or_else(no_answer)
            }
            (CancelledNotificationMethod::VALUE, Some(key)) => {
                self.cancellations.cancel(&key);
                answer.await
            }
            _ => answer.await,
        }
    }

    /// The messages with which to answer a `GET`, each as one server-sent event: a `list_changed`
    /// whenever the actor's tools change from now on. It ends when the agent shuts down.
    ///
    /// Clients of protocol 2026-07-28 and later subscribe with a `POST` instead.
    pub async fn notifications(&self, actor: Actor) -> impl Stream<Item = Value> + Send + use<> {
        stream::unfold(ToolWatch::start(self.caller(actor)).await, |mut watch| async move {
            watch.changed().await?;
            let method = ToolListChangedNotificationMethod::VALUE;
            Some((json!({ "jsonrpc": "2.0", "method": method }), watch))
        })
    }

    async fn answer(&self, handler: Handler, mut headers: HeaderMap, message: Bytes) -> Answer {
        let config = StreamableHttpServerConfig::default()
            .with_legacy_session_mode(false)
            .with_json_response(true)
            .with_max_request_body_bytes(self.message_bytes);
        let sessions = Arc::new(NeverSessionManager::default());
        let service = StreamableHttpService::new(move || Ok(handler.clone()), sessions, config);

        // The real one is the front server's to judge, and rmcp insists on one of its own.
        headers.insert(header::HOST, HeaderValue::from_static("localhost"));
        let (length, mut request) = (message.len(), Request::new(Full::new(message)));
        (*request.method_mut(), *request.headers_mut()) = (Method::POST, headers);
        // rmcp parses the message before it first has to wait.
        let mut answering = Box::pin(async move { service.handle(request).await });
        let first_poll = move || (answering.as_mut().now_or_never(), answering);
        match json::offload(length, first_poll).await {
            (Some(answer), _) => answer,
            (None, answering) => answering.await,
        }
    }
}

fn unreadable(fault: OutlineFault) -> Answer {
    let error = ErrorData::parse_error(format!("the message {}", json::with_setting(fault)), None);
    refusal(StatusCode::BAD_REQUEST, error, None)
}

fn busy(error: Error, id: Option<RequestId>) -> Answer {
    let mut answer = refusal(StatusCode::TOO_MANY_REQUESTS, protocol_error(error), id);
    answer.headers_mut().insert(header::RETRY_AFTER, 1.into());
    answer
}

fn refusal(status: StatusCode, error: ErrorData, id: Option<RequestId>) -> Answer {
    let body = json::encode(&ServerJsonRpcMessage::error(error, id));
    let mut answer = Response::new(Full::from(body).boxed());
    *answer.status_mut() = status;
    answer.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    answer
}

fn with_new_label(mut answer: Answer) -> Answer {
    let label = HeaderValue::try_from(new_id()).expect("a UUID is printable");
    answer.headers_mut().insert(CLIENT_LABEL, label);
    answer
}

/// A cancelled request gets no response, which over HTTP is a stream with no event.
fn no_answer() -> Answer {
    let mut answer = Answer::default();
    answer
        .headers_mut()
        .insert(header::CONTENT_TYPE, HeaderValue::from_static("text/event-stream"));
    answer
}
