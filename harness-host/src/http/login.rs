//! Signing a browser in. The cookie holds the bearer token, where no script can read it, and
//! stands for the `Authorization` header. So the host keeps nothing, and a restart signs nobody out.

use std::sync::Arc;

use axum::{
    Json,
    extract::{Extension, State},
    response::{IntoResponse, Response},
};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use http::{HeaderValue, StatusCode, header, request::Parts};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    error::ApiError,
    extract::{Caller, PublicPath, Shared},
    json_body::JsonBody,
    origin,
};

const LIFETIME_SECONDS: u32 = 30 * 24 * 60 * 60;
/// Browsers keep no longer cookie.
const MAX_TOKEN_BYTES: usize = 2900;

/// The request as it came, with its host and what the authenticator may ask of it.
#[derive(Clone)]
pub(super) struct Head(pub(super) Arc<Parts>);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Login {
    token: String,
}

/// Cookies do not tell ports apart, so two hosts on one machine would share one.
fn cookie_name(head: &Parts) -> String {
    let port = origin::host(head).rsplit_once(':').and_then(|(_, port)| port.parse::<u16>().ok());
    port.map_or("harness".to_owned(), |port| format!("harness_{port}"))
}

fn bearer(token: &[u8]) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_bytes(&[b"Bearer ", token].concat()).ok()?;
    value.set_sensitive(true);
    Some(value)
}

/// Gives a request that has no `Authorization` the one in its cookie.
pub(super) fn apply_cookie(head: &mut Parts) {
    let (name, headers) = (cookie_name(head) + "=", &mut head.headers);
    let pairs =
        headers.get_all(header::COOKIE).iter().flat_map(|it| it.as_bytes().split(|b| *b == b';'));
    let own = pairs.filter_map(|pair| pair.trim_ascii().strip_prefix(name.as_bytes())).next();
    if let Some(value) = own.and_then(|it| bearer(&BASE64_URL_SAFE_NO_PAD.decode(it).ok()?)) {
        headers.entry(header::AUTHORIZATION).or_insert(value);
    }
}

fn set_cookie(
    request: &Parts,
    PublicPath(path): &PublicPath,
    token: &str,
) -> [(header::HeaderName, String); 2] {
    let is_secure =
        request.headers.get(header::ORIGIN).is_some_and(|it| it.as_bytes().starts_with(b"https:"));
    let cookie = format!(
        "{}={}; Path={}/; Max-Age={}; HttpOnly; SameSite=Strict{}",
        cookie_name(request),
        BASE64_URL_SAFE_NO_PAD.encode(token),
        path.replace(';', "%3B"),
        if token.is_empty() { 0 } else { LIFETIME_SECONDS },
        if is_secure { "; Secure" } else { "" },
    );
    [(header::SET_COOKIE, cookie), (header::CACHE_CONTROL, "no-store".to_owned())]
}

pub(super) async fn login(
    State(shared): State<Arc<Shared>>,
    Extension(Head(head)): Extension<Head>,
    Extension(path): Extension<PublicPath>,
    JsonBody(Login { token }): JsonBody<Login>,
) -> Result<Response, ApiError> {
    let (token, mut head) = (token.trim(), Arc::unwrap_or_clone(head));
    let credential =
        bearer(token.as_bytes()).filter(|_| (1..=MAX_TOKEN_BYTES).contains(&token.len()));
    let invalid =
        || ApiError::invalid(format!("a token is one line of 1 to {MAX_TOKEN_BYTES} bytes"));
    head.headers.insert(header::AUTHORIZATION, credential.ok_or_else(invalid)?);
    let actor = (shared.authenticate)(&head).await?;
    Ok((set_cookie(&head, &path, token), Json(json!({ "actor": actor }))).into_response())
}

pub(super) async fn logout(
    Extension(Head(head)): Extension<Head>,
    Extension(path): Extension<PublicPath>,
) -> Response {
    (StatusCode::NO_CONTENT, set_cookie(&head, &path, "")).into_response()
}

pub(super) async fn me(caller: Caller) -> Json<Value> {
    Json(json!({ "actor": caller.with_any_role().1 }))
}
