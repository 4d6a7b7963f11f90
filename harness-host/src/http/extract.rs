//! What handlers take from a request's head, each refusing in the API's own words.

use std::sync::Arc;

use axum::extract::{FromRequestParts, Path};
use futures::Stream;
use harness_agent::{Agent, AuditKind, AuditRecord};
use harness_core::{Actor, ActorKind, Share};
use http::{Extensions, HeaderMap, Uri, request::Parts};
use serde::{Deserialize, de::DeserializeOwned};

use super::{
    Authenticate,
    error::HttpError,
    limits::{HttpLimits, StreamRoom},
    login::Logout,
};
use crate::{auth::roles, builder::Harness};

pub(super) struct Shared {
    pub(super) harness: Harness,
    pub(super) limits: HttpLimits,
    pub(super) streams: StreamRoom,
    pub(super) authenticate: Authenticate,
    #[cfg(feature = "mcp")]
    pub(super) mcp: std::sync::OnceLock<harness_agent::mcp::McpServer>,
}

impl Shared {
    /// An empty share of the host's memory for a request's caller. All who have yet to sign in count
    /// as one.
    pub(super) fn memory_for(&self, request: &Extensions) -> Share {
        let nobody = Actor::new(ActorKind::Anonymous, "");
        self.harness.agent().in_flight().empty_share(request.get().unwrap_or(&nobody))
    }
}

/// The path before every route as a browser sees it, with no `/` at its end.
#[derive(Clone)]
pub(super) struct PublicPath(pub(super) String);

/// The authenticated actor, with no role checked yet.
pub(super) struct Caller {
    pub(super) agent: Agent,
    actor: Actor,
    shared: Arc<Shared>,
}

/// What an admin does with the sessions of another.
#[derive(Clone, Copy)]
pub(super) enum AdminAccess<'a> {
    List,
    Read(&'a str),
    Delete(&'a str),
}

impl Caller {
    /// For a route on which the agent itself checks the actor's rights.
    pub(super) fn with_any_role(self) -> (Agent, Actor) {
        (self.agent, self.actor)
    }

    /// The actor is private, so that no handler can forget to name a role.
    pub(super) fn with_role(&self, role: &str) -> Result<&Actor, HttpError> {
        require_role(&self.actor, role).map(|()| &self.actor)
    }

    /// Counts `stream` as one of the caller's own, whoever's events it has.
    pub(super) fn admit<S: Stream>(
        &self,
        stream: S,
        logout: Logout,
    ) -> Result<impl Stream<Item = S::Item> + use<S>, HttpError> {
        self.shared.streams.admit(&self.actor, stream, logout)
    }

    /// Memory that counts as the caller's own, whoever's data it holds.
    pub(super) fn take_memory(&self, bytes: usize) -> Result<Share, HttpError> {
        Ok(self
            .agent
            .in_flight()
            .take(&self.actor, bytes)
            .map_err(harness_agent::Error::overloaded)?)
    }

    /// Gives an admin the actor by which to open the sessions of `owner_id`, in its own tenant, and
    /// records that it has.
    pub(super) fn as_admin_of(
        &self,
        owner_id: &str,
        access: AdminAccess<'_>,
    ) -> Result<Actor, HttpError> {
        let admin = self.with_role(roles::ADMIN)?;
        let (kind, session_id) = match access {
            AdminAccess::List => (AuditKind::SessionRead, None),
            AdminAccess::Read(id) => (AuditKind::SessionRead, Some(id.into())),
            AdminAccess::Delete(id) => (AuditKind::SessionDeleted, Some(id.into())),
        };
        let mut record = AuditRecord::direct(kind, admin);
        (record.session_id, record.owner) = (session_id, Some(owner_id.into()));
        record.send(self.shared.harness.kernel());
        Ok(admin.tenant().into_iter().fold(Actor::user(owner_id), Actor::with_tenant))
    }
}

pub(super) fn require_role(actor: &Actor, role: &str) -> Result<(), HttpError> {
    let refusal = || HttpError::forbidden(format!("this needs the role `{role}`"));
    actor.has_role(role).then_some(()).ok_or_else(refusal)
}

impl FromRequestParts<Arc<Shared>> for Caller {
    type Rejection = HttpError;

    async fn from_request_parts(head: &mut Parts, shared: &Arc<Shared>) -> Result<Self, HttpError> {
        let actor = head.extensions.get().cloned().ok_or_else(HttpError::no_such_route)?;
        Ok(Self { agent: shared.harness.agent().clone(), actor, shared: Arc::clone(shared) })
    }
}

/// A caller with the role `chat`, checked before any body is read.
pub(super) struct Chatter(pub(super) Agent, pub(super) Actor);

impl FromRequestParts<Arc<Shared>> for Chatter {
    type Rejection = HttpError;

    async fn from_request_parts(head: &mut Parts, shared: &Arc<Shared>) -> Result<Self, HttpError> {
        let caller = Caller::from_request_parts(head, shared).await?;
        caller.with_role(roles::CHAT)?;
        Ok(Self(caller.agent, caller.actor))
    }
}

/// A caller who may read and change what all tenants share. A tenant's own admin may not even
/// read it, since diagnostics and metrics tell of the other tenants.
pub(super) struct HostAdmin;

impl FromRequestParts<Arc<Shared>> for HostAdmin {
    type Rejection = HttpError;

    async fn from_request_parts(head: &mut Parts, shared: &Arc<Shared>) -> Result<Self, HttpError> {
        let Caller { actor, .. } = Caller::from_request_parts(head, shared).await?;
        let is_admin_of_all = actor.has_role(roles::ADMIN) && actor.tenant().is_none();
        (is_admin_of_all || actor.has_role(roles::PLUGINS)).then_some(Self).ok_or_else(|| {
            HttpError::forbidden("this needs the role `plugins`, or `admin` with no tenant")
        })
    }
}

/// The path's one parameter, or a tuple of them.
pub(super) struct Id<T = String>(pub(super) T);

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Id<T> {
    type Rejection = HttpError;

    async fn from_request_parts(head: &mut Parts, state: &S) -> Result<Self, HttpError> {
        let id = Path::from_request_parts(head, state).await;
        id.map(|Path(id)| Self(id)).map_err(|error| HttpError::invalid(error.body_text()))
    }
}

pub(super) struct Query<T>(pub(super) T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequestParts<S> for Query<T> {
    type Rejection = HttpError;

    async fn from_request_parts(head: &mut Parts, _: &S) -> Result<Self, HttpError> {
        query(&head.uri).map(Self)
    }
}

pub(super) fn query<T: DeserializeOwned>(uri: &Uri) -> Result<T, HttpError> {
    let query = axum::extract::Query::try_from_uri(uri);
    query.map(|query| query.0).map_err(|error| HttpError::invalid(error.body_text()))
}

/// The paging parameters of a list.
#[derive(Deserialize)]
pub(super) struct Paging {
    limit: Option<usize>,
    cursor: Option<String>,
}

impl Paging {
    pub(super) fn is_given(&self) -> bool {
        self.limit.is_some() || self.cursor.is_some()
    }

    pub(super) fn of_store(self) -> harness_agent::Paging {
        self.limit.map(harness_agent::Paging::first).unwrap_or_default().after(self.cursor)
    }

    /// A page of a list that is in memory and sorted by `key`, and the cursor after it.
    pub(super) fn slice<T>(
        &self,
        mut all: Vec<T>,
        key: impl Fn(&T) -> &String,
    ) -> Result<(Vec<T>, Option<String>), HttpError> {
        let limit = Some(self.limit.unwrap_or(1000)).filter(|limit| (1..=1000).contains(limit));
        let limit = limit.ok_or_else(|| HttpError::invalid("`limit` must be from 1 to 1000"))?;
        all.retain(|item| self.cursor.as_ref().is_none_or(|last| key(item) > last));
        let next_cursor = (all.len() > limit).then(|| key(&all[limit - 1]).clone());
        all.truncate(limit);
        Ok((all, next_cursor))
    }
}

/// A list's body, with `nextCursor` while there is more.
pub(super) fn list_body(
    name: &str,
    items: impl serde::Serialize,
    next_cursor: Option<String>,
) -> axum::Json<serde_json::Value> {
    let mut body = serde_json::json!({ name: items });
    if let Some(cursor) = next_cursor {
        body["nextCursor"] = cursor.into();
    }
    axum::Json(body)
}

pub(super) fn text_header<'a>(
    from: &'a HeaderMap,
    name: &str,
) -> Result<Option<&'a str>, HttpError> {
    let text = from.get(name).map(|value| str::from_utf8(value.as_bytes())).transpose();
    text.map_err(|_| HttpError::invalid(format!("the header `{name}` is not UTF-8")))
}
