//! Finds the [`HttpRoute`] for a request, and runs it.

use std::sync::Arc;

use axum::{
    body::Body,
    extract::Request,
    response::{IntoResponse, Response},
};
use futures::StreamExt;
use harness_agent::CAUSES;
use harness_core::{Actor, Cause, Context, Entry, Lease, Snapshot};
use http::{Method, StatusCode, header::ALLOW};
use http_body::Body as _;

use super::{HttpRequest, HttpResponse, HttpRoute, ROUTES, own_path};
use crate::http::{
    error::{ErrorBody, HttpError},
    extract::{Shared, require_role},
    upload::{Limit, read},
};

/// The routes of one API that are not in its router.
pub(in crate::http) struct Table {
    pub(in crate::http) bundled: Vec<HttpRoute>,
    pub(in crate::http) serves_plugins: bool,
    pub(in crate::http) shared: Arc<Shared>,
}

/// A route, and its entry if a plugin has registered it.
type Candidate<'a> = (&'a HttpRoute, Option<&'a Entry<HttpRoute>>);

impl Table {
    /// How errors are written on this path.
    pub(in crate::http) fn error_body(&self, method: &Method, path: &str) -> ErrorBody {
        let snapshot = self.kernel().snapshot();
        let candidates = self.candidates(&snapshot, path);
        let route = for_method(&candidates, method).or(candidates.first().copied());
        route.map_or(HttpError::body, |(route, _)| route.error_body)
    }

    pub(in crate::http) async fn respond(&self, request: Request) -> Result<Response, HttpError> {
        let (snapshot, lease) = loop {
            let snapshot = self.kernel().snapshot();
            let candidates = self.candidates(&snapshot, request.uri().path());
            match for_method(&candidates, request.method()) {
                None if candidates.is_empty() => return Err(HttpError::no_such_route()),
                None => return Ok(wrong_method(&candidates)),
                Some((route, None)) => {
                    return self.run(route, request, std::future::pending()).await;
                }
                Some((_, Some(entry))) => {
                    // Without a lease it has just been replaced, and the next snapshot has the news.
                    if let Some(lease) = entry.lease() {
                        break (snapshot, lease);
                    }
                }
            }
        };
        let withdrawn = withdrawn(self.kernel().clone(), snapshot, HttpRoute::clone(&lease));
        let response = tokio::select! {
            response = self.run(&lease, request, withdrawn) => response?,
            () = lease.cancelled() => {
                let message = "the route's plugin was unloaded before it had answered";
                // Not a 503, which clients retry: the handler may have done part of its work.
                return Err(HttpError::new(StatusCode::FAILED_DEPENDENCY, "ROUTE_UNLOADED", message));
            }
        };
        Ok(response.map(|body| leased(body, lease)))
    }

    async fn run(
        &self,
        route: &HttpRoute,
        request: Request,
        withdrawn: impl Future<Output = ()> + Send + 'static,
    ) -> Result<Response, HttpError> {
        let Shared { harness, limits, streams, .. } = &*self.shared;
        let (mut head, body) = request.into_parts();
        let actor: Actor = head.extensions.remove().ok_or_else(HttpError::no_such_route)?;
        route.role.as_deref().map_or(Ok(()), |role| require_role(&actor, role))?;
        let logout = head.extensions.remove().unwrap_or_default();
        let parameters = route.key.pattern.parameters(&route.path, head.uri.path())?;
        let limit = Limit(limits.request_body_bytes, "request_body_bytes");
        let mut memory = harness.agent().in_flight().empty_share(&actor);
        let body = read(body, limits.body_timeout, &mut memory, |it| limit.admit(it)).await?;
        memory.pace().await;

        let (agent, json_depth) = (harness.agent().clone(), limits.json_depth);
        let (caller, memory) = (actor.clone(), memory.into());
        let request = HttpRequest { agent, actor, head, parameters, body, json_depth, memory };
        let answer = Cause::catch(async { Ok((route.handler)(request).await) }).await;
        let HttpResponse { response, is_subscription } = answer.map_err(|cause| {
            tracing::error!(target: CAUSES, route = route.path, "an HTTP route {cause}");
            let message = "the route failed; the host's log has the cause";
            HttpError::new(StatusCode::INTERNAL_SERVER_ERROR, "INTERNAL_ERROR", message)
        })??;
        if !is_subscription {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        let events =
            streams.admit(&caller, body.into_data_stream().take_until(withdrawn), logout)?;
        Ok(Response::from_parts(head, Body::from_stream(events)))
    }

    /// The routes of the closest pattern that fits, those of plugins first.
    fn candidates<'a>(&'a self, snapshot: &'a Snapshot, path: &str) -> Vec<Candidate<'a>> {
        let registered = snapshot.iter(&ROUTES).filter(|_| self.serves_plugins);
        let registered = registered.map(|(_, entry)| (&**entry, Some(entry)));
        let all = registered.chain(self.bundled.iter().map(|route| (route, None)));
        let mut fitting: Vec<_> = all.filter(|(route, _)| route.key.pattern.fits(path)).collect();
        // A parameter must not let a plugin answer for a group of the API's that is not served.
        if own_path(path).is_some() {
            fitting.clear();
        }
        let closest = fitting.iter().map(|&(route, _)| &route.key.pattern).min();
        fitting.retain(|(route, _)| Some(&route.key.pattern) == closest);
        fitting
    }

    fn kernel(&self) -> &Context {
        self.shared.harness.kernel()
    }
}

fn for_method<'a>(candidates: &[Candidate<'a>], method: &Method) -> Option<Candidate<'a>> {
    let find = |name| candidates.iter().copied().find(|(route, _)| route.key.method == name);
    find(method.as_str()).or_else(|| find("GET").filter(|_| method == Method::HEAD))
}

fn wrong_method(candidates: &[Candidate<'_>]) -> Response {
    let mut allowed: Vec<_> = candidates.iter().map(|(route, _)| &*route.key.method).collect();
    allowed.extend(allowed.contains(&"GET").then_some("HEAD"));
    ([(ALLOW, allowed.join(","))], HttpError::wrong_method()).into_response()
}

async fn withdrawn(kernel: Context, mut snapshot: Snapshot, route: HttpRoute) {
    let is_same = |now: &Entry<HttpRoute>| Arc::ptr_eq(&now.handler, &route.handler);
    while snapshot.get(&ROUTES, &route.key).is_some_and(is_same) {
        snapshot = kernel.changed_since(&snapshot).await;
    }
}

/// A streamed body still runs the plugin's code, so the plugin's cleanups must wait for it.
fn leased(body: Body, lease: Lease<HttpRoute>) -> Body {
    if body.size_hint().exact().is_some() {
        return body;
    }
    Body::from_stream(body.into_data_stream().take_until(async move { lease.cancelled().await }))
}
