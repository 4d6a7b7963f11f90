//! The model routes, under the names that OpenAI's clients use for them.

use harness_agent::{Error, model::RouteId};
use http::StatusCode;
use serde_json::{Value, json};

use crate::{HttpError, HttpRequest, HttpResponse};

pub(super) async fn list(request: HttpRequest) -> Result<HttpResponse, HttpError> {
    let routes = request.agent().routes();
    let models: Vec<_> = routes.iter().map(|route| describe(route, &routes)).collect();
    Ok(HttpResponse::json(&json!({ "object": "list", "data": models })))
}

pub(super) async fn show(request: HttpRequest) -> Result<HttpResponse, HttpError> {
    let routes = request.agent().routes();
    Ok(HttpResponse::json(&describe(find(request.param("id")?, &routes)?, &routes)))
}

/// `routes` has the default first, which therefore wins a bare name that two providers have.
pub(super) fn find<'a>(name: &str, routes: &'a [RouteId]) -> Result<&'a RouteId, HttpError> {
    let qualified = routes.iter().find(|route| route.to_string() == name);
    qualified.or_else(|| routes.iter().find(|route| route.model() == name)).ok_or_else(|| {
        let available = routes.iter().map(ToString::to_string).collect();
        let unknown = Error::NoRoute { wanted: format!("`{name}`"), available };
        // OpenAI's clients would retry a 503.
        HttpError::new(StatusCode::NOT_FOUND, unknown.code(), unknown.to_string())
    })
}

fn describe(route: &RouteId, routes: &[RouteId]) -> Value {
    let mut others = routes.iter().filter(|other| *other != route);
    let is_shared =
        others.any(|other| other.model() == route.model() || other.to_string() == route.model());
    let id = if is_shared { route.to_string() } else { route.model().to_owned() };
    json!({ "id": id, "object": "model", "created": 0, "owned_by": route.provider() })
}
