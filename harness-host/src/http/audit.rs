use axum::Json;
use harness_agent::AuditQuery;
use serde::Deserialize;
use serde_json::Value;

use super::{
    error::HttpError,
    extract::{Caller, Paging, Query, list_body},
};
use crate::auth::roles;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Filter {
    actor: Option<String>,
    capability_id: Option<String>,
    execution_id: Option<String>,
    order: Option<Order>,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Order {
    Oldest,
    Newest,
}

pub(super) async fn list(
    caller: Caller,
    Query(filter): Query<Filter>,
    Query(paging): Query<Paging>,
) -> Result<Json<Value>, HttpError> {
    let tenant = caller.with_role(roles::ADMIN)?.tenant();
    let query = filter.actor.into_iter().fold(AuditQuery::default(), AuditQuery::actor);
    let query = filter.capability_id.into_iter().fold(query, AuditQuery::capability);
    let query = filter.execution_id.into_iter().fold(query, AuditQuery::execution);
    let query = if filter.order == Some(Order::Newest) { query.newest_first() } else { query };
    let page = caller.agent.audit(tenant, &query, paging.of_store()).await?;
    Ok(list_body("events", page.items, page.next_cursor))
}
