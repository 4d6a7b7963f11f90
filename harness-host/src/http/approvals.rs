//! No role is asked for here: each approval's types say who may read and decide it.

use axum::Json;
use harness_agent::{Agent, Approval, ApprovalDecision, ApprovalQuery, ApprovalStatus};
use harness_core::Actor;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    error::HttpError,
    extract::{Caller, Id, Paging, Query},
    json_body::JsonBody,
};

/// An approval as one caller sees it.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Seen {
    #[serde(flatten)]
    approval: Approval,
    may_decide: bool,
    may_edit: bool,
}

impl Seen {
    fn by(actor: &Actor, agent: &Agent, approval: Approval) -> Self {
        let may_decide = agent.may_decide(actor, &approval);
        Self { may_decide, may_edit: may_decide && agent.may_edit(&approval), approval }
    }
}

#[derive(Deserialize)]
pub(super) struct Filter {
    status: Option<ApprovalStatus>,
}

/// Not a `Value`, which would be a second tree of every input.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Listed {
    approvals: Vec<Seen>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_cursor: Option<String>,
}

pub(super) async fn list(
    caller: Caller,
    Query(filter): Query<Filter>,
    Query(paging): Query<Paging>,
) -> Result<Json<Listed>, HttpError> {
    let (agent, actor) = caller.with_any_role();
    let query = filter.status.into_iter().fold(ApprovalQuery::default(), ApprovalQuery::status);
    let page = agent.approvals(&actor, &query, paging.of_store()).await?;
    let approvals = Vec::from_iter(page.items.into_iter().map(|it| Seen::by(&actor, &agent, it)));
    Ok(Json(Listed { approvals, next_cursor: page.next_cursor }))
}

pub(super) async fn show(caller: Caller, Id(id): Id) -> Result<Json<Seen>, HttpError> {
    let (agent, actor) = caller.with_any_role();
    Ok(Json(Seen::by(&actor, &agent, agent.approval(&actor, &id).await?)))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct DecisionBody {
    decision: Verb,
    comment: Option<String>,
    input: Option<Value>,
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
    JsonBody(body, memory): JsonBody<DecisionBody>,
) -> Result<Json<Seen>, HttpError> {
    let (agent, actor) = caller.with_any_role();
    let decision = match body.decision {
        Verb::Approve => ApprovalDecision::approve(actor),
        Verb::Reject => ApprovalDecision::reject(actor),
    };
    let decision = body.comment.into_iter().fold(decision, ApprovalDecision::comment);
    let decision = body.input.into_iter().fold(decision, ApprovalDecision::input);
    drop(memory);
    let approval = agent.decide(&id, decision).await?;
    Ok(Json(Seen { approval, may_decide: false, may_edit: false }))
}
