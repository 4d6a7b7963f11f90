//! What handlers take from a request, each refusing in the API's own words.

use std::{sync::Arc, time::Duration};

use axum::{
    body::BodyDataStream,
    extract::{FromRequest, FromRequestParts, Path, Request},
};
use futures::{StreamExt, TryStreamExt};
use harness_agent::Agent;
use harness_core::Actor;
use http::{HeaderMap, StatusCode, header::CONTENT_TYPE, request::Parts};
use http_body::Body as _;
use serde::{Deserialize, de::DeserializeOwned};
use tokio::time::timeout;

use super::error::ApiError;
use crate::{auth::roles, builder::Harness};

/// Deeper input could overflow the stack of whatever walks it.
const MAX_JSON_DEPTH: usize = 128;
/// How long the rest of a refused body is thrown away, so that its sender can read the refusal.
const LINGER: Duration = Duration::from_secs(5);

/// Limits on one request. Start from the default and change fields.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct HttpLimits {
    /// A larger body gets 413. 8 MiB by default.
    pub request_body_bytes: usize,
    /// JSON that nests deeper gets 400. 128 by default, which is also the most.
    pub json_depth: usize,
    /// A body that takes longer to arrive gets 408. 60 s by default.
    pub body_timeout: Duration,
}

impl Default for HttpLimits {
    fn default() -> Self {
        let body_timeout = Duration::from_secs(60);
        Self { request_body_bytes: 8 << 20, json_depth: MAX_JSON_DEPTH, body_timeout }
    }
}

pub(super) struct Shared {
    pub(super) harness: Harness,
    pub(super) limits: HttpLimits,
}

/// The authenticated actor, with no role checked yet.
pub(super) struct Caller {
    pub(super) agent: Agent,
    actor: Actor,
}

impl Caller {
    /// The only way to the actor, so no handler can forget to name a role.
    pub(super) fn with_role(&self, role: &str) -> Result<&Actor, ApiError> {
        let refusal = || ApiError::forbidden(format!("this needs the role `{role}`"));
        Some(&self.actor).filter(|actor| actor.has_role(role)).ok_or_else(refusal)
    }
}

impl FromRequestParts<Arc<Shared>> for Caller {
    type Rejection = ApiError;

    async fn from_request_parts(head: &mut Parts, shared: &Arc<Shared>) -> Result<Self, ApiError> {
        let actor = head.extensions.remove().ok_or_else(ApiError::no_such_route)?;
        Ok(Self { agent: shared.harness.agent().clone(), actor })
    }
}

/// A caller with the role `chat`, checked before any body is read.
pub(super) struct Chatter(pub(super) Agent, pub(super) Actor);

impl FromRequestParts<Arc<Shared>> for Chatter {
    type Rejection = ApiError;

    async fn from_request_parts(head: &mut Parts, shared: &Arc<Shared>) -> Result<Self, ApiError> {
        let caller = Caller::from_request_parts(head, shared).await?;
        caller.with_role(roles::CHAT)?;
        Ok(Self(caller.agent, caller.actor))
    }
}

/// The path's one parameter.
pub(super) struct Id(pub(super) String);

impl<S: Send + Sync> FromRequestParts<S> for Id {
    type Rejection = ApiError;

    async fn from_request_parts(head: &mut Parts, state: &S) -> Result<Self, ApiError> {
        let id = Path::from_request_parts(head, state).await;
        id.map(|Path(id)| Self(id)).map_err(|error| ApiError::invalid(error.body_text()))
    }
}

pub(super) struct Query<T>(pub(super) T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequestParts<S> for Query<T> {
    type Rejection = ApiError;

    async fn from_request_parts(head: &mut Parts, _: &S) -> Result<Self, ApiError> {
        let query = axum::extract::Query::try_from_uri(&head.uri);
        query.map(|query| Self(query.0)).map_err(|error| ApiError::invalid(error.body_text()))
    }
}

/// The paging parameters of a list.
#[derive(Deserialize)]
pub(super) struct Paging {
    limit: Option<usize>,
    pub(super) cursor: Option<String>,
}

impl Paging {
    pub(super) fn limit(&self, default: usize) -> Result<usize, ApiError> {
        Some(self.limit.unwrap_or(default))
            .filter(|limit| (1..=1000).contains(limit))
            .ok_or_else(|| ApiError::invalid("`limit` must be from 1 to 1000"))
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
) -> Result<Option<&'a str>, ApiError> {
    let text = from.get(name).map(|value| str::from_utf8(value.as_bytes())).transpose();
    text.map_err(|_| ApiError::invalid(format!("the header `{name}` is not UTF-8")))
}

/// A JSON body within the limits. No body at all counts as `{}`.
pub(super) struct JsonBody<T>(pub(super) T);

impl<T: DeserializeOwned> FromRequest<Arc<Shared>> for JsonBody<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, shared: &Arc<Shared>) -> Result<Self, ApiError> {
        let (head, body) = request.into_parts();
        let bytes = if body.size_hint().exact() == Some(0) {
            b"{}".to_vec()
        } else {
            let declared = body.size_hint().lower();
            let mut body = body.into_data_stream();
            let read = async {
                check_media_type(&head.headers)?;
                read(&mut body, declared, &shared.limits).await
            };
            read.await.inspect_err(|_| linger(&shared.harness, body))?
        };

        let depth = shared.limits.json_depth.min(MAX_JSON_DEPTH);
        if !nests_within(&bytes, depth) {
            let message = format!("the body nests deeper than {depth} (`json_depth`)");
            return Err(ApiError::invalid(message));
        }
        let mut json = serde_json::Deserializer::from_slice(&bytes);
        json.disable_recursion_limit();
        let value = T::deserialize(&mut json).and_then(|value| json.end().map(|()| Self(value)));
        value.map_err(|error| ApiError::invalid(format!("the body is not valid: {error}")))
    }
}

fn check_media_type(headers: &HeaderMap) -> Result<(), ApiError> {
    let media_type = headers.get(CONTENT_TYPE).and_then(|v| v.to_str().ok()?.split(';').next());
    if media_type.is_some_and(|name| name.trim().eq_ignore_ascii_case("application/json")) {
        return Ok(());
    }
    let message = "send the body with `Content-Type: application/json`";
    Err(ApiError::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "UNSUPPORTED_MEDIA_TYPE", message))
}

async fn read(
    body: &mut BodyDataStream,
    declared: u64,
    limits: &HttpLimits,
) -> Result<Vec<u8>, ApiError> {
    let HttpLimits { request_body_bytes: limit, body_timeout, .. } = *limits;
    let too_large = || {
        let message = format!("the body is over the limit of {limit} bytes (`request_body_bytes`)");
        ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "BODY_TOO_LARGE", message)
    };
    if declared > limit as u64 {
        return Err(too_large());
    }
    let all = body.map_err(|error| ApiError::invalid(format!("the body broke off: {error}")));
    let all = all.try_fold(Vec::new(), |mut all, bytes| {
        all.extend_from_slice(&bytes);
        std::future::ready(if all.len() > limit { Err(too_large()) } else { Ok(all) })
    });
    timeout(body_timeout, all).await.map_err(|_| {
        let message = format!("the body did not arrive within {body_timeout:?} (`body_seconds`)");
        ApiError::new(StatusCode::REQUEST_TIMEOUT, "BODY_TIMEOUT", message)
    })?
}

/// Closing a socket that has unread data resets it, and the client would never see the refusal.
fn linger(harness: &Harness, mut body: BodyDataStream) {
    let discard = async move { while let Some(Ok(_)) = body.next().await {} };
    harness
        .kernel()
        .spawn("refused body", async { timeout(LINGER, discard).await.unwrap_or(()) })
        .ok();
}

/// Counts brackets outside strings. The parser afterwards finds what else is wrong.
fn nests_within(json: &[u8], limit: usize) -> bool {
    let (mut depth, mut in_string, mut escaped) = (0_usize, false, false);
    json.iter().all(|byte| {
        match (in_string, byte) {
            (true, _) if escaped => escaped = false,
            (true, b'\\') => escaped = true,
            (_, b'"') => in_string = !in_string,
            (false, b'[' | b'{') => depth += 1,
            (false, b']' | b'}') => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth <= limit
    })
}
