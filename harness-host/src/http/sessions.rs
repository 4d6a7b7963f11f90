use axum::{
    Json,
    body::Body,
    response::{IntoResponse, Response},
};
use futures::{StreamExt, TryStreamExt, future::ready, stream};
use harness_agent::{Event, EventId, Session};
use harness_core::Actor;
use http::{HeaderMap, StatusCode, header::CONTENT_TYPE};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    body::{sse_data, sse_response},
    error::HttpError,
    extract::{AdminAccess, Caller, Chatter, Id, Paging, Query, list_body, text_header},
    json_body::JsonBody,
    list::streamed_list,
    login::Logout,
};
use crate::auth::roles;

/// Whose session is meant: the caller's own, or for an admin that of `actor` in the same tenant.
#[derive(Deserialize)]
pub(super) struct Whose {
    actor: Option<String>,
}

impl Whose {
    /// `role` is what the caller needs for a session of its own.
    fn owner(
        self,
        caller: &Caller,
        role: &str,
        access: AdminAccess<'_>,
    ) -> Result<Actor, HttpError> {
        match self.actor {
            Some(id) => caller.as_admin_of(&id, access),
            None => caller.with_role(role).cloned(),
        }
    }

    pub(super) async fn open(
        self,
        caller: &Caller,
        role: &str,
        id: &str,
    ) -> Result<Session, HttpError> {
        Ok(caller.agent.session(&self.owner(caller, role, AdminAccess::Read(id))?, id).await?)
    }
}

pub(super) async fn list(
    caller: Caller,
    Query(whose): Query<Whose>,
    Query(paging): Query<Paging>,
) -> Result<Json<Value>, HttpError> {
    let owner = whose.owner(&caller, roles::CHAT, AdminAccess::List)?;
    let page = caller.agent.sessions(&owner, paging.of_store()).await?;
    Ok(list_body("sessions", page.items, page.next_cursor))
}

pub(super) async fn show(
    caller: Caller,
    Id(id): Id,
    Query(whose): Query<Whose>,
    Query(paging): Query<Paging>,
) -> Result<Response, HttpError> {
    let session = whose.open(&caller, roles::CHAT, &id).await?;
    let part = match paging.is_given() {
        true => session.recent(paging.of_store()).await?,
        false => session.whole(),
    };
    let fields = [("sessionId", Some(id)), ("nextCursor", part.next_cursor())];
    streamed_list("transcript", part.transcript(), &fields).await
}

pub(super) async fn recent_events(
    caller: Caller,
    Id(id): Id,
    Query(whose): Query<Whose>,
    Query(paging): Query<Paging>,
) -> Result<Response, HttpError> {
    #[derive(Serialize)]
    struct Listed {
        id: String,
        data: Event,
    }

    let part = whose.open(&caller, roles::CHAT, &id).await?.recent(paging.of_store()).await?;
    let events = part.events().map_ok(|event| Listed { id: event.id.to_string(), data: event });
    streamed_list("events", events, &[("nextCursor", part.next_cursor())]).await
}

pub(super) async fn delete(
    caller: Caller,
    Id(id): Id,
    Query(whose): Query<Whose>,
) -> Result<StatusCode, HttpError> {
    let owner = whose.owner(&caller, roles::CHAT, AdminAccess::Delete(&id))?;
    caller.agent.session(&owner, &id).await?.delete().await?;
    Ok(StatusCode::NO_CONTENT)
}

pub(super) async fn log(
    caller: Caller,
    Id(id): Id,
    Query(whose): Query<Whose>,
) -> Result<Response, HttpError> {
    let lines = whose.open(&caller, roles::ADMIN, &id).await?.export().map_ok(|line| line + "\n");
    Ok(([(CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(lines)).into_response())
}

pub(super) async fn events(
    caller: Caller,
    Id(id): Id,
    Query(whose): Query<Whose>,
    logout: Logout,
    headers: HeaderMap,
) -> Result<Response, HttpError> {
    let session = whose.open(&caller, roles::CHAT, &id).await?;
    let last_seen = text_header(&headers, "last-event-id")?.filter(|id| !id.is_empty());
    let after = last_seen.map_or(Ok(EventId::default()), str::parse)?;
    session.check_event_id(after)?;

    // After a failure the stream ends, and the client comes back with its last id.
    let events = caller.admit(session.events(after), logout)?.filter_map(|event| {
        let event = event.inspect_err(|error| tracing::warn!("an event stream ended: {error}"));
        ready(event.ok().map(|event| format!("id: {}\n{}", event.id, sse_data(&event))))
    });
    // Some clients and proxies hold the head back until the body has begun.
    Ok(sse_response(stream::iter([":\n\n".to_owned()]).chain(events)))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Fork {
    turn_id: Option<String>,
}

pub(super) async fn fork(
    Chatter(agent, actor): Chatter,
    Id(id): Id,
    JsonBody(fork, _memory): JsonBody<Fork>,
) -> Result<Json<Value>, HttpError> {
    let session_id = agent.session(&actor, &id).await?.fork(fork.turn_id.as_deref()).await?;
    Ok(Json(json!({ "sessionId": session_id })))
}
