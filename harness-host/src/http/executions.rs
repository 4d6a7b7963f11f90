//! Deferred calls, whose results are read and given by whoever made them.

use axum::Json;
use harness_agent::{Envelope, model::Attachment};
use harness_core::json::{offload, weight};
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
    JsonBody(mut body, memory): JsonBody<Map<String, Value>>,
) -> Result<Json<Envelope>, HttpError> {
    let attachments = body.remove("attachments").unwrap_or_default();
    let attachments: Option<Vec<Attachment>> =
        offload(weight(&attachments), || serde_json::from_value(attachments))
            .await
            .map_err(|error| HttpError::invalid(format!("the body is not valid: {error}")))?;
    let given = serde_json::from_value(body.into());
    drop(memory);
    match (given, attachments) {
        (Ok(Given::Data(data)), attachments) => {
            agent.complete_with(Some(&actor), &id, data, attachments.unwrap_or_default()).await?;
        }
        (Ok(Given::Error(Failure::Text(message) | Failure::Object { message })), None) => {
            agent.complete_as(&actor, &id, Err(message)).await?;
        }
        _ => {
            let rule = "the body must have one field: `data`, or `error` with the failure's \
                message; `data` may have `attachments` beside it";
            return Err(HttpError::invalid(rule));
        }
    }
    Ok(Json(agent.result(&actor, &id).await?))
}
