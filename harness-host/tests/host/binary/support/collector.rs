//! An OTLP/HTTP receiver on loopback.

use std::sync::{Arc, Mutex};

use bytes::Bytes;
use http::request::Parts;
use http_body_util::BodyExt;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use opentelemetry_proto::tonic::{
    collector::trace::v1::ExportTraceServiceRequest,
    common::v1::{KeyValue, any_value},
    trace::v1::{ResourceSpans, Span},
};
use prost::Message;
use tokio::{net::TcpListener, task::JoinSet};

use super::Home;

type Received = Arc<Mutex<Vec<(Parts, Bytes)>>>;

/// A host sends the last of its spans when it is stopped.
pub(crate) struct Collector {
    url: String,
    received: Received,
    _server: JoinSet<()>,
}

impl Collector {
    pub(crate) async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (received, mut server) = (Received::default(), JoinSet::new());
        server.spawn(serve(listener, Arc::clone(&received)));
        Self { url, received, _server: server }
    }

    /// `home`, with its programs exporting here.
    pub(crate) fn watch(&self, home: &Home) -> Home {
        home.with("OTEL_EXPORTER_OTLP_ENDPOINT", &self.url)
    }

    pub(crate) fn requests(&self) -> Vec<(Parts, Bytes)> {
        self.received.lock().unwrap().clone()
    }

    pub(crate) fn batches(&self) -> Vec<ResourceSpans> {
        let decode = |(_, body)| ExportTraceServiceRequest::decode(body).unwrap().resource_spans;
        self.requests().into_iter().flat_map(decode).collect()
    }

    /// In the order in which they started.
    pub(crate) fn spans(&self) -> Vec<Span> {
        let scopes = self.batches().into_iter().flat_map(|batch| batch.scope_spans);
        let mut spans: Vec<_> = scopes.flat_map(|scope| scope.spans).collect();
        spans.sort_by_key(|span| span.start_time_unix_nano);
        spans
    }

    /// Every body as it was sent. Protobuf keeps strings as they are.
    pub(crate) fn text(&self) -> String {
        self.requests().iter().map(|(_, body)| String::from_utf8_lossy(body)).collect()
    }
}

pub(crate) fn attribute(attributes: &[KeyValue], key: &str) -> Option<String> {
    match attributes.iter().find(|it| it.key == key)?.value.clone()?.value? {
        any_value::Value::StringValue(text) => Some(text),
        any_value::Value::IntValue(number) => Some(number.to_string()),
        other => panic!("`{key}` is {other:?}"),
    }
}

async fn serve(listener: TcpListener, received: Received) {
    let mut connections = JoinSet::new();
    loop {
        let (socket, _) = listener.accept().await.unwrap();
        let received = Arc::clone(&received);
        let service = service_fn(move |request| keep(request, Arc::clone(&received)));
        connections.spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
    }
}

async fn keep(
    request: http::Request<Incoming>,
    received: Received,
) -> hyper::Result<http::Response<String>> {
    let (head, body) = request.into_parts();
    let body = body.collect().await?.to_bytes();
    received.lock().unwrap().push((head, body));
    Ok(http::Response::default())
}
