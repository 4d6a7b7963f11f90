//! A host in this process, whose tools a test can change.

use std::{net::SocketAddr, sync::Arc};

use harness_agent::{mcp::McpServer, model::Attachment, testing::Conformance};
use harness_core::{Fiber, Mount};
use harness_host::{HttpLimits, prelude::*};
use http::{Method, header::AUTHORIZATION, request::Parts};
use hyper::server::conn::http1;
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use reqwest::RequestBuilder;
use serde_json::{Value, json};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::watch,
    task::JoinSet,
};

use crate::binary::support::patiently;

pub(super) const MESSAGE_BYTES: usize = 4096;

/// The token of each actor is its id. A request without one is the guest's.
pub(super) fn actor(id: &str) -> Actor {
    Conformance::actors().into_iter().find(|it| it.id() == id).unwrap_or(Actor::user(id))
}

pub(super) struct Host {
    pub(super) harness: Harness,
    pub(super) address: SocketAddr,
    /// Each connection to it is the guest's stdio.
    pub(super) stdio_address: SocketAddr,
    _listeners: JoinSet<()>,
}

impl Host {
    pub(super) async fn with(plugins: impl IntoIterator<Item = impl Into<Mount>>) -> Self {
        let builder = plugins.into_iter().fold(Harness::builder(), |all, one| all.plugin(one));
        let harness = builder.start().await.unwrap();
        let bind = async || TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (http, stdio) = (bind().await, bind().await);
        let (address, stdio_address) = (http.local_addr().unwrap(), stdio.local_addr().unwrap());

        let authenticate = |head: &Parts| {
            let header = head.headers.get(AUTHORIZATION).map(|it| it.to_str().unwrap());
            Ok(actor(header.map_or("guest", |it| it.trim_start_matches("Bearer "))))
        };
        let mut limits = HttpLimits::default();
        (limits.request_body_bytes, limits.json_depth) = (MESSAGE_BYTES, 16);
        let api = HttpApi::builder(harness.clone(), authenticate).routes([Routes::Mcp]);
        let api = api.limits(limits).allowed_hosts([address.to_string()]).build();
        let server = McpServer::new(harness.agent().clone());

        let mut listeners = JoinSet::new();
        listeners.spawn(accept(http, move |socket| {
            let service = TowerToHyperService::new(api.clone());
            http1::Builder::new().serve_connection(TokioIo::new(socket), service)
        }));
        listeners.spawn(accept(stdio, move |socket| {
            let (server, (input, output)) = (server.clone(), socket.into_split());
            async move { server.serve(actor("guest"), input, output).await }
        }));
        Self { harness, address, stdio_address, _listeners: listeners }
    }

    pub(super) fn url(&self) -> String {
        format!("http://{}/mcp", self.address)
    }

    pub(super) fn request(&self, method: Method, token: &str) -> RequestBuilder {
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        let request = http.request(method, self.url()).bearer_auth(token);
        request.header("accept", "application/json, text/event-stream")
    }

    pub(super) async fn mount(&self, plugin: impl Into<Mount>) -> Fiber {
        let fiber = self.harness.kernel().mount(plugin).unwrap();
        fiber.ready().await.unwrap();
        fiber
    }
}

async fn accept<F>(listener: TcpListener, serve: impl Fn(TcpStream) -> F)
where
    F: Future<Output: Send> + Send + 'static,
{
    let mut connections = JoinSet::new();
    loop {
        connections.spawn(serve(listener.accept().await.unwrap().0));
    }
}

pub(super) fn exposed(capability: Capability) -> Capability {
    capability.risk(Risk::Low).expose([Surface::Mcp])
}

pub(super) fn tool(name: &str) -> Capability {
    exposed(Capability::read(name, "Say hello.", |_: NoInput, _| async { Ok("hello") }))
}

/// A tool that attaches an image and a PDF.
pub(super) fn attaching(name: &str) -> Capability {
    exposed(Capability::read(name, "Attach files.", |_: NoInput, call| async move {
        call.attach(Attachment::new("GIF89a~~~~~~")?)?;
        call.attach(Attachment::new("%PDF-1")?)?;
        Ok("attached")
    }))
}

/// The tool `wait`, whose one call runs until it is cancelled or released.
#[derive(Clone, Default)]
pub(super) struct Waiter(Arc<watch::Sender<Progress>>);

#[derive(Default)]
struct Progress {
    has_started: bool,
    is_cancelled: bool,
    is_released: bool,
}

impl Waiter {
    pub(super) fn tool(&self) -> Capability {
        let waiter = self.clone();
        let wait = Capability::read("wait", "Wait.", move |_: NoInput, call: Call| {
            let waiter = waiter.clone();
            async move {
                waiter.0.send_modify(|it| it.has_started = true);
                tokio::select! {
                    biased;
                    () = call.cancelled() => waiter.0.send_modify(|it| it.is_cancelled = true),
                    () = waiter.until("a release", |it| it.is_released) => {}
                }
                Ok("released")
            }
        });
        // A timeout would look like a cancellation to the handler.
        exposed(wait).timeout(std::time::Duration::from_secs(3600))
    }

    pub(super) fn call() -> Value {
        json!({ "name": "wait" })
    }

    pub(super) async fn assert_starts(&self) {
        self.until("the handler to start", |it| it.has_started).await;
    }

    pub(super) async fn assert_is_cancelled(&self) {
        self.until("the handler to be cancelled", |it| it.is_cancelled).await;
    }

    pub(super) fn release(&self) {
        self.0.send_modify(|it| it.is_released = true);
    }

    async fn until(&self, what: &str, holds: impl FnMut(&Progress) -> bool) {
        patiently(what, self.0.subscribe().wait_for(holds)).await.unwrap();
    }
}
