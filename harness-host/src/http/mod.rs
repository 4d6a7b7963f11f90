//! The HTTP API as one tower `Service`. axum routes inside it, and appears in no signature.

mod approvals;
#[cfg(any(feature = "plugins", feature = "web"))]
mod asset;
mod attachments;
mod audit;
mod body;
#[cfg(feature = "plugins")]
mod bridge;
mod capabilities;
mod chat;
#[cfg(feature = "plugins")]
mod control;
mod custom;
mod error;
mod executions;
mod extract;
mod invocations;
mod json_body;
mod limits;
mod linger;
mod list;
mod login;
#[cfg(feature = "mcp")]
mod mcp;
mod metrics;
mod origin;
#[cfg(feature = "web")]
mod page;
mod patrol;
mod routes;
mod sessions;
mod sign_in;
mod stall;
mod upload;
#[cfg(feature = "plugins")]
mod websocket;

use std::{
    convert::Infallible,
    fmt,
    sync::Arc,
    task::{Context, Poll},
};

use axum::{
    Router,
    body::Body,
    extract::OriginalUri,
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use futures::future::BoxFuture;
use harness_core::{Actor, BoxError};
use http::{Extensions, Method, Request, Uri, request::Parts};
use tower_service::Service;

pub use self::{
    body::ResponseBody,
    custom::{HttpRequest, HttpResponse, HttpRoute},
    error::HttpError,
    limits::HttpLimits,
    routes::Routes,
};
use self::{
    custom::Table,
    extract::{PublicPath, Shared},
    linger::Lingering,
    origin::Origins,
    sign_in::SignIns,
    stall::Stalls,
};
use crate::{
    auth::{Authenticator, Refusal},
    builder::Harness,
};

type Authenticate =
    Box<dyn for<'a> Fn(&'a Parts) -> BoxFuture<'a, Result<Actor, Refusal>> + Send + Sync>;

/// Harness over HTTP, to mount in hyper, axum or anything else that takes a tower `Service`.
/// It is cheap to clone, and always ready.
///
/// ```
/// use harness_host::{Tokens, prelude::*};
///
/// # #[tokio::main] async fn main() -> Result<(), BoxError> {
/// let harness = Harness::builder().model(Offline::route()).start().await?;
/// let tokens = Tokens::new().with("s3cret", Actor::user("ada").with_roles([roles::CHAT]));
/// let api = HttpApi::builder(harness, tokens)
///     .routes([Routes::Invocations, Routes::Sessions])
///     .build();
///
/// let app: axum::Router = axum::Router::new().nest_service("/agent", api);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct HttpApi(Arc<Inner>);

struct Inner {
    shared: Arc<Shared>,
    router: Router,
    custom: Arc<Table>,
    routes: Vec<Routes>,
    prefix: String,
    proxy_prefix: String,
    origins: Origins,
    sign_ins: Arc<SignIns>,
    stalls: Stalls,
}

/// Assembles an [`HttpApi`].
#[must_use]
pub struct HttpApiBuilder {
    shared: Shared,
    routes: Vec<Routes>,
    prefix: String,
    proxy_prefix: String,
    origins: Origins,
}

impl HttpApi {
    /// An API with no [`routes`](HttpApiBuilder::routes) yet. There is none without an
    /// authenticator.
    pub fn builder(harness: Harness, authenticator: impl Authenticator) -> HttpApiBuilder {
        let authenticator = Arc::new(authenticator);
        let authenticate: Authenticate = Box::new(move |head| {
            let authenticator = Arc::clone(&authenticator);
            Box::pin(async move { authenticator.authenticate(head).await })
        });
        let limits = HttpLimits::default();
        HttpApiBuilder {
            shared: Shared {
                harness,
                limits,
                streams: limits::StreamRoom::new(limits),
                authenticate,
                #[cfg(feature = "mcp")]
                mcp: std::sync::OnceLock::new(),
            },
            proxy_prefix: String::new(),
            routes: Vec::new(),
            prefix: String::new(),
            origins: Origins::default(),
        }
    }
}

impl HttpApiBuilder {
    /// Serves these groups of routes too.
    pub fn routes(mut self, groups: impl IntoIterator<Item = Routes>) -> Self {
        self.routes.extend(groups);
        self
    }

    /// The path before every route, such as `/agent`. Leave it out where the router in front
    /// strips it, as axum's `nest_service` does.
    pub fn prefix(self, prefix: &str) -> Self {
        Self { prefix: tidy(prefix), ..self }
    }

    /// The path that a proxy, or a router other than axum's, strips before the request comes here.
    /// Cookies and the bridge's URLs need it.
    pub fn stripped_prefix(self, prefix: &str) -> Self {
        Self { proxy_prefix: tidy(prefix), ..self }
    }

    /// Lets pages of these origins, such as `https://app.example.com`, call the API. Any other
    /// `Origin` but the API's own gets 403.
    pub fn allowed_origins(mut self, origins: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.origins.origins.extend(origins.into_iter().map(Into::into));
        self
    }

    /// Refuses a request whose `Host` is none of these, such as `localhost:8765`. That stops DNS
    /// rebinding against a server on loopback. By default any is accepted.
    pub fn allowed_hosts(mut self, hosts: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.origins.hosts.extend(hosts.into_iter().map(Into::into));
        self
    }

    /// Changes the limits on requests.
    pub fn limits(mut self, limits: HttpLimits) -> Self {
        (self.shared.limits, self.shared.streams) = (limits, limits::StreamRoom::new(limits));
        self
    }

    /// The service.
    pub fn build(self) -> HttpApi {
        let Self { shared, routes, prefix, proxy_prefix, origins } = self;
        let shared = Arc::new(shared);
        let custom = Arc::new(routes::custom(&routes, &shared));
        let router = routes::router(&routes, &shared, Arc::clone(&custom));
        let sign_ins = Arc::new(SignIns::new(shared.harness.kernel()));
        let stalls = Stalls::new(shared.harness.kernel(), shared.limits.stall_timeout);
        HttpApi(Arc::new(Inner {
            shared,
            router,
            custom,
            routes,
            prefix,
            proxy_prefix,
            origins,
            sign_ins,
            stalls,
        }))
    }
}

fn tidy(prefix: &str) -> String {
    prefix.split('/').filter(|part| !part.is_empty()).flat_map(|part| ["/", part]).collect()
}

impl Inner {
    async fn respond(&self, head: Parts, body: Body) -> Response {
        let (method, uri) = (head.method.clone(), head.uri.clone());
        let response = match self.origins.check(&head) {
            Ok(Some(page)) if origin::is_preflight(&head) => page.preflight(&head),
            Ok(Some(page)) => page.allow(self.route(head, body).await.into_response()),
            Ok(None) => self.route(head, body).await.into_response(),
            Err(refusal) => refusal.into_response(),
        };
        let error_body = || match self.local_uri(&uri) {
            Ok(uri) => self.custom.error_body(&method, uri.path()),
            Err(_) => HttpError::body,
        };
        let response = error::render(response, error_body);
        self.stalls
            .watch(response.map(|body| if method == Method::HEAD { Body::empty() } else { body }))
    }

    async fn route(&self, mut head: Parts, body: Body) -> Result<Response, HttpError> {
        let uri = self.local_uri(&head.uri)?;
        // Fresh, so that the path parameters of a router in front do not mix with this one's.
        let mut extensions = Extensions::new();
        if [routes::LOGIN, routes::LOGOUT].contains(&uri.path()) {
            extensions.insert(login::Head(Arc::new(head.clone())));
        }
        if !routes::needs_no_actor(&self.routes, uri.path()) {
            if self.routes.contains(&Routes::Login) {
                let logout = login::apply_sign_in(&self.shared.harness, &self.sign_ins, &mut head);
                extensions.insert(logout.await?);
            }
            extensions.insert((self.shared.authenticate)(&head).await?);
        }
        let public_path = self.public_path(&head, &uri);
        // The page's URLs are relative, so they need the `/` that a router in front lets go missing.
        #[cfg(feature = "web")]
        if uri.path() == "/"
            && self.routes.contains(&Routes::Page)
            && !original_path(&head).ends_with('/')
        {
            let whole = format!("{}{uri}", public_path.0);
            return Ok(axum::response::Redirect::temporary(&whole).into_response());
        }
        extensions.insert(public_path);
        #[cfg(feature = "plugins")]
        head.extensions.remove::<hyper::upgrade::OnUpgrade>().map(|it| extensions.insert(it));
        // What needs no actor is a file of the page, which is in memory anyway, or else small.
        let memory = extensions.get::<Actor>().map(|_| self.shared.memory_for(&extensions));
        let method = head.method.clone();
        (head.uri, head.extensions) = (uri, extensions);
        let Ok(response) = self.router.clone().call(Request::from_parts(head, body)).await;
        match memory {
            Some(memory) => stall::count(response, &method, memory),
            None => Ok(response),
        }
    }

    fn public_path(&self, head: &Parts, local: &Uri) -> PublicPath {
        let whole = original_path(head);
        PublicPath(
            self.proxy_prefix.clone() + &tidy(whole.strip_suffix(local.path()).unwrap_or(whole)),
        )
    }

    fn local_uri(&self, uri: &Uri) -> Result<Uri, HttpError> {
        let rest = uri.path_and_query().and_then(|all| all.as_str().strip_prefix(&self.prefix));
        let local = rest.and_then(|rest| match rest.bytes().next() {
            Some(b'/') => rest.parse().ok(),
            Some(b'?') | None => format!("/{rest}").parse().ok(),
            Some(_) => None,
        });
        local.ok_or_else(HttpError::no_such_route)
    }
}

/// Before axum's `nest_service`, if that is in front, took its part.
fn original_path(head: &Parts) -> &str {
    head.extensions.get::<OriginalUri>().map_or(&head.uri, |original| &original.0).path()
}

impl<B> Service<Request<B>> for HttpApi
where
    B: http_body::Body<Data = Bytes> + Send + 'static,
    B::Error: Into<BoxError>,
{
    type Response = http::Response<ResponseBody>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let (api, (head, body)) = (Arc::clone(&self.0), request.into_parts());
        let body = Lingering::wrap(Body::new(body), &head, &api.shared.harness);
        Box::pin(async move { Ok(api.respond(head, body).await.map(ResponseBody)) })
    }
}

impl fmt::Debug for HttpApi {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpApi").field("prefix", &self.0.prefix).finish_non_exhaustive()
    }
}

impl fmt::Debug for HttpApiBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpApiBuilder").field("routes", &self.routes).finish_non_exhaustive()
    }
}
