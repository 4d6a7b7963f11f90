//! Routes that plugins add to the API.

mod dispatch;
mod path;
mod request;
mod response;

use std::{
    fmt,
    sync::{Arc, LazyLock},
};

use futures::future::BoxFuture;
use harness_core::{BoxError, Context, Effect, Plugin, Registry};
use http::Method;
use serde_json::Value;

pub(super) use self::dispatch::Table;
use self::path::Pattern;
pub use self::{request::HttpRequest, response::HttpResponse};
use super::{
    error::{ErrorBody, HttpError},
    routes::Routes,
};
use crate::auth::roles;

const ROUTES: Registry<Key, HttpRoute> = Registry::new("HTTP route");

type Handler =
    dyn Fn(HttpRequest) -> BoxFuture<'static, Result<HttpResponse, HttpError>> + Send + Sync;

/// A route of your own. Mount it as a plugin, or [`register`](Self::register) it from one; each
/// [`HttpApi`](crate::HttpApi) that serves [`Routes::Custom`] has it until that plugin unloads.
///
/// The handler runs only after the API has checked the request's origin, authenticated the caller,
/// checked its [role](Self::role), and read the body within the [limits](crate::HttpLimits).
///
/// ```
/// use harness_host::{Tokens, prelude::*};
/// # use tower_service::Service;
///
/// # #[tokio::main] async fn main() -> Result<(), BoxError> {
/// let greet = HttpRoute::get("/greetings/{word}", |request| async move {
///     let greeting = format!("{}, {}!", request.param("word")?, request.actor().id());
///     Ok(HttpResponse::json(&greeting))
/// });
/// let harness = Harness::builder().plugin(greet).start().await?;
/// let tokens = Tokens::new().with("s3cret", Actor::user("ada").with_roles([roles::CHAT]));
/// let mut api = HttpApi::builder(harness, tokens).routes([Routes::Custom]).build();
///
/// let request = http::Request::get("/greetings/Hello").header("authorization", "Bearer s3cret");
/// assert_eq!(api.call(request.body(String::new())?).await?.status(), 200);
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use = "a route does nothing until it is mounted or registered"]
pub struct HttpRoute {
    key: Key,
    path: String,
    role: Option<String>,
    error_body: ErrorBody,
    handler: Arc<Handler>,
}

impl HttpRoute {
    /// A route for callers with the role `chat`.
    ///
    /// In `path`, `{name}` stands for one segment, and a last `{*name}` for all that is left. Where
    /// two paths fit a request, plain text wins over `{name}`, and that over `{*name}`.
    pub fn new<F, Fut>(method: Method, path: &str, handler: F) -> Self
    where
        F: Fn(HttpRequest) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<HttpResponse, HttpError>> + Send + 'static,
    {
        Self {
            key: Key { pattern: Pattern::of(path), method: method.to_string() },
            path: path.to_owned(),
            role: Some(roles::CHAT.to_owned()),
            error_body: HttpError::body,
            handler: Arc::new(move |request| Box::pin(handler(request))),
        }
    }

    /// A [`new`](Self::new) route for `GET`, which also answers `HEAD`.
    pub fn get<F, Fut>(path: &str, handler: F) -> Self
    where
        F: Fn(HttpRequest) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<HttpResponse, HttpError>> + Send + 'static,
    {
        Self::new(Method::GET, path, handler)
    }

    /// A [`new`](Self::new) route for `POST`.
    pub fn post<F, Fut>(path: &str, handler: F) -> Self
    where
        F: Fn(HttpRequest) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<HttpResponse, HttpError>> + Send + 'static,
    {
        Self::new(Method::POST, path, handler)
    }

    /// Asks for this role instead of `chat`.
    pub fn role(self, role: impl Into<String>) -> Self {
        Self { role: Some(role.into()), ..self }
    }

    /// Admits every authenticated caller, whatever its roles.
    pub fn any_role(self) -> Self {
        Self { role: None, ..self }
    }

    /// Writes errors in another protocol's shape than [`HttpError::body`]. That includes the API's
    /// own refusals on this path, such as a 401.
    pub fn error_body(self, error_body: fn(&HttpError) -> Value) -> Self {
        Self { error_body, ..self }
    }

    /// Adds the route until the context's plugin unloads. Fails if its path is malformed or one of
    /// the API's own, or if another plugin has the same method and path.
    pub fn register(self, ctx: &Context) -> Result<Effect, BoxError> {
        let path = &self.path;
        path::check(path).map_err(|fault| format!("the HTTP path `{path}` {fault}"))?;
        if let Some(own) = own_path(path) {
            return Err(format!("the HTTP path `{path}` is taken by the API's own `{own}`").into());
        }
        Ok(ctx.register(&ROUTES, self.key.clone(), self)?)
    }
}

impl Plugin for HttpRoute {
    async fn load(&self, ctx: Context) -> Result<(), BoxError> {
        self.clone().register(&ctx).map(drop)
    }

    fn name(&self) -> &str {
        &self.path
    }
}

impl fmt::Debug for HttpRoute {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut route = f.debug_struct("HttpRoute");
        route.field("method", &self.key.method).field("path", &self.path).finish_non_exhaustive()
    }
}

/// The path in the API's own router that `path` fits, whether or not its group is served.
fn own_path(path: &str) -> Option<&'static str> {
    static OWN: LazyLock<Vec<(&str, Pattern)>> = LazyLock::new(|| {
        Routes::all().flat_map(Routes::table).map(|(own, _)| (own, Pattern::of(own))).collect()
    });
    OWN.iter().find(|(_, pattern)| pattern.fits(path)).map(|(own, _)| *own)
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    pattern: Pattern,
    method: String,
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.method, self.pattern)
    }
}
