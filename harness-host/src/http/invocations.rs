use axum::Json;
use harness_agent::{Reply, TurnRequest, model::RouteId};
use http::StatusCode;
use serde::Deserialize;

use super::{
    error::ApiError,
    extract::{Chatter, Id},
    json_body::JsonBody,
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Invocation {
    input: String,
    session_id: Option<String>,
    route: Option<RouteId>,
}

pub(super) async fn invoke(
    Chatter(agent, actor): Chatter,
    Id(id): Id,
    JsonBody(invocation): JsonBody<Invocation>,
) -> Result<Json<Reply>, ApiError> {
    let mut request = TurnRequest::new(actor, invocation.input).invocation(id);
    if let Some(session_id) = invocation.session_id {
        request = request.session(session_id);
    }
    if let Some(route) = invocation.route {
        request = request.route(route);
    }
    Ok(Json(agent.ask(request).await?))
}

pub(super) async fn cancel(
    Chatter(agent, actor): Chatter,
    Id(id): Id,
) -> Result<StatusCode, ApiError> {
    agent.cancel(&actor, &id).await?;
    Ok(StatusCode::NO_CONTENT)
}
