//! No role is asked for here: each approval's types say who may read and decide it.

use axum::Json;
use harness_agent::{Approval, ApprovalDecision, ApprovalStatus};
use serde::Deserialize;
use serde_json::Value;

use super::{
    error::ApiError,
    extract::{Caller, Id, Paging, Query, list_body},
    json_body::JsonBody,
};

#[derive(Deserialize)]
pub(super) struct Filter {
    status: Option<ApprovalStatus>,
}

pub(super) async fn list(
    caller: Caller,
    Query(filter): Query<Filter>,
    Query(paging): Query<Paging>,
) -> Result<Json<Value>, ApiError> {
    let (agent, actor) = caller.with_any_role();
    let page = agent
        .approvals(&actor, filter.status, paging.limit(100)?, paging.cursor.as_deref())
        .await?;
    Ok(list_body("approvals", page.items, page.next_cursor))
}

pub(super) async fn show(caller: Caller, Id(id): Id) -> Result<Json<Approval>, ApiError> {
    let (agent, actor) = caller.with_any_role();
    Ok(Json(agent.approval(&actor, &id).await?))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct DecisionBody {
    decision: Verb,
    comment: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Verb {
    Approve,
    Reject,
}

pub(super) async fn decide(
    caller: Caller,
    Id(id): Id,
    JsonBody(body): JsonBody<DecisionBody>,
) -> Result<Json<Approval>, ApiError> {
    let (agent, actor) = caller.with_any_role();
    let decision = match body.decision {
        Verb::Approve => ApprovalDecision::approve(actor),
        Verb::Reject => ApprovalDecision::reject(actor),
    };
    let decision = body.comment.into_iter().fold(decision, ApprovalDecision::comment);
    Ok(Json(agent.decide(&id, decision).await?))
}
