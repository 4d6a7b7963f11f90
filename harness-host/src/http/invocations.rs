use axum::Json;
use harness_agent::{
    Reply, Turn, TurnRequest,
    model::{Attachment, RouteId},
};
use http::StatusCode;
use serde::Deserialize;
use serde_json::Value;

use super::{
    error::HttpError,
    extract::{Chatter, Id, Query},
    json_body::JsonBody,
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Invocation {
    input: String,
    attachments: Option<Vec<Attachment>>,
    session_id: Option<String>,
    route: Option<RouteId>,
    steer: Option<bool>,
    tools: Option<Vec<String>>,
    output_schema: Option<Value>,
}

/// How long the response is held.
#[derive(Deserialize)]
pub(super) struct Patience {
    #[serde(default)]
    wait: Until,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Until {
    #[default]
    Turn,
    Job,
}

impl Patience {
    async fn reply(self, turn: Turn) -> Result<Json<Reply>, HttpError> {
        Ok(Json(match self.wait {
            Until::Turn => turn.finish().await?,
            Until::Job => turn.finish_job().await?,
        }))
    }
}

pub(super) async fn invoke(
    Chatter(agent, actor): Chatter,
    Id(id): Id,
    Query(patience): Query<Patience>,
    JsonBody(invocation, memory): JsonBody<Invocation>,
) -> Result<Json<Reply>, HttpError> {
    let mut request = TurnRequest::new(actor, invocation.input).invocation(id);
    request = invocation.attachments.into_iter().flatten().fold(request, TurnRequest::attach);
    if let Some(session_id) = invocation.session_id {
        request = request.session(session_id);
    }
    if let Some(route) = invocation.route {
        request = request.route(route);
    }
    if let Some(names) = invocation.tools {
        request = request.tools(names);
    }
    if let Some(schema) = invocation.output_schema {
        request = request.output_schema(schema);
    }
    if invocation.steer == Some(true) {
        request = request.steer();
    }
    drop(memory);
    patience.reply(agent.start(request).await?).await
}

/// What a repeat would give, for a client that no longer has the input.
pub(super) async fn show(
    Chatter(agent, actor): Chatter,
    Id(id): Id,
    Query(patience): Query<Patience>,
) -> Result<Json<Reply>, HttpError> {
    patience.reply(agent.turn(&actor, &id).await?).await
}

pub(super) async fn cancel(
    Chatter(agent, actor): Chatter,
    Id(id): Id,
) -> Result<StatusCode, HttpError> {
    agent.cancel(&actor, &id).await?;
    Ok(StatusCode::NO_CONTENT)
}
