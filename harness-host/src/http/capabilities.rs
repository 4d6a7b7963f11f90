use axum::Json;
use harness_agent::{Agent, CallRequest, Envelope, ErrorCode, Filter, Surface};
use http::{HeaderMap, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    error::HttpError,
    extract::{Chatter, Id, Paging, Query, list_body, text_header},
    json_body::JsonBody,
};

#[derive(Deserialize)]
pub(super) struct Which {
    surface: Option<Surface>,
}

pub(super) async fn list(
    Chatter(agent, actor): Chatter,
    Query(which): Query<Which>,
    Query(paging): Query<Paging>,
) -> Result<Json<Value>, HttpError> {
    let surface = which.surface.unwrap_or(Surface::Direct);
    // No caller can reach what is only for background work, so none is told of it.
    if !matches!(surface, Surface::Agent | Surface::Mcp | Surface::Direct) {
        return Err(HttpError::invalid("`surface` must be `agent`, `mcp` or `direct`"));
    }
    let all = agent.describe(&actor, surface, &Filter::default()).await?;
    let (page, next_cursor) = paging.slice(all, |capability| &capability.tool_name)?;
    Ok(list_body("capabilities", page, next_cursor))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct CallBody {
    input: Option<Value>,
}

pub(super) async fn call(
    Chatter(agent, actor): Chatter,
    Id(id): Id,
    headers: HeaderMap,
    JsonBody(body, memory): JsonBody<CallBody>,
) -> Result<(StatusCode, Json<Envelope>), HttpError> {
    let key = text_header(&headers, "idempotency-key")?;
    let request = CallRequest::new(actor, &id, body.input.unwrap_or_else(|| json!({})));
    drop(memory);
    let envelope = agent.call(key.into_iter().fold(request, CallRequest::idempotency_key)).await?;
    // HTTP clients and proxies retry a 5xx by themselves, and only a key would make that harmless.
    let status = match key.is_none() && may_have_written(&agent, &id, &envelope) {
        true => StatusCode::FAILED_DEPENDENCY,
        false => status(&envelope),
    };
    Ok((status, Json(envelope)))
}

/// Whether the call failed after its handler had begun something that must not happen twice.
fn may_have_written(agent: &Agent, id: &str, envelope: &Envelope) -> bool {
    use ErrorCode::{Cancelled, ExecutionFailed, OutcomeUnknown, OutputInvalid, Timeout};

    let Envelope::Error { error } = envelope else { return false };
    let has_started = matches!(
        error.code,
        Cancelled | ExecutionFailed | OutcomeUnknown | OutputInvalid | Timeout
    );
    let is_repeatable = || {
        let found = agent.catalog().into_iter().find(|capability| capability.id == id);
        found.is_some_and(|it| it.idempotent || it.side_effect.is_read_only())
    };
    has_started && !error.retryable && !is_repeatable()
}

fn status(envelope: &Envelope) -> StatusCode {
    match envelope.code() {
        None if matches!(envelope, Envelope::Ok { .. }) => StatusCode::OK,
        None => StatusCode::ACCEPTED,
        Some(ErrorCode::InputInvalid) => StatusCode::BAD_REQUEST,
        Some(ErrorCode::Unauthenticated) => StatusCode::UNAUTHORIZED,
        Some(ErrorCode::PolicyDenied | ErrorCode::Forbidden) => StatusCode::FORBIDDEN,
        Some(ErrorCode::CapabilityNotFound) => StatusCode::NOT_FOUND,
        Some(ErrorCode::Timeout) => StatusCode::GATEWAY_TIMEOUT,
        Some(_) => StatusCode::INTERNAL_SERVER_ERROR,
    }
}
