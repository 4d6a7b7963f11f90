//! Deferred calls, whose results are read and given by whoever made them.

use axum::Json;
use harness_agent::Envelope;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{
    error::HttpError,
    extract::{Chatter, Id},
    json_body::JsonBody,
};

pub(super) async fn show(
    Chatter(agent, actor): Chatter,
    Id(id): Id,
) -> Result<Json<Envelope>, HttpError> {
    Ok(Json(agent.result(&actor, &id).await?))
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Given {
    Data(Value),
    Error(Failure),
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Failure {
    Text(String),
    Object { message: String },
}

pub(super) async fn complete(
    Chatter(agent, actor): Chatter,
    Id(id): Id,
    JsonBody(body, memory): JsonBody<Map<String, Value>>,
) -> Result<Json<Envelope>, HttpError> {
    let result = match serde_json::from_value(body.into()) {
        Ok(Given::Data(data)) => Ok(data),
        Ok(Given::Error(Failure::Text(message) | Failure::Object { message })) => Err(message),
        Err(_) => {
            let rule =
                "the body must have one field: `data`, or `error` with the failure's message";
            return Err(HttpError::invalid(rule));
        }
    };
    drop(memory);
    agent.complete_as(&actor, &id, result).await?;
    Ok(Json(agent.result(&actor, &id).await?))
}
