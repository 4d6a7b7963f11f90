//! Signing a browser in and out. The secrets of a [`SignIn`] stand for an `Authorization` header,
//! so the authenticator judges the token anew on each request.

use std::{convert::Infallible, sync::Arc, time::Duration};

use axum::{
    Json,
    extract::{Extension, FromRequestParts, State},
    response::{IntoResponse, Response},
};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header, request::Parts};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    error::HttpError,
    extract::{Caller, PublicPath, Shared},
    json_body::JsonBody,
    origin,
    sign_in::{Secrets, SignIn, SignIns},
};
use crate::builder::Harness;

const SECRET_HEADER: HeaderName = HeaderName::from_static("x-harness-sign-in");
/// A page cannot add a header to a WebSocket, so there it offers the secret as a subprotocol.
const SECRET_PROTOCOL: &str = "harness.sign-in.";
const MAX_TOKEN_BYTES: usize = 16 << 10;

/// The request as it came, with its host and what the authenticator may ask of it.
#[derive(Clone)]
pub(super) struct Head(pub(super) Arc<Parts>);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Login {
    token: String,
}

pub(super) async fn login(
    State(shared): State<Arc<Shared>>,
    Extension(Head(head)): Extension<Head>,
    Extension(path): Extension<PublicPath>,
    JsonBody(Login { token }, _memory): JsonBody<Login>,
) -> Result<Response, HttpError> {
    let (token, mut head) = (token.trim(), Arc::unwrap_or_clone(head));
    let credential =
        bearer(token.as_bytes()).filter(|_| (1..=MAX_TOKEN_BYTES).contains(&token.len()));
    let invalid =
        || HttpError::invalid(format!("a token is one line of 1 to {MAX_TOKEN_BYTES} bytes"));
    head.headers.insert(header::AUTHORIZATION, credential.ok_or_else(invalid)?);
    let actor = (shared.authenticate)(&head).await?;

    // The browser is about to forget its old secrets, and could then never end their sign-in.
    end_sign_in(&shared.harness, &head).await?;
    let lifetime = shared.limits.sign_in_lifetime;
    let secrets = Secrets::generate(lifetime);
    SignIn::new(&shared.harness, &secrets)?.begin(token).await?;
    let body = Json(json!({ "actor": actor, "secret": secrets.page }));
    Ok((set_cookie(&head, &path, &secrets.cookie, lifetime), body).into_response())
}

pub(super) async fn logout(
    State(shared): State<Arc<Shared>>,
    Extension(Head(head)): Extension<Head>,
    Extension(path): Extension<PublicPath>,
) -> Result<Response, HttpError> {
    end_sign_in(&shared.harness, &head).await?;
    Ok((StatusCode::NO_CONTENT, set_cookie(&head, &path, "", Duration::ZERO)).into_response())
}

pub(super) async fn me(caller: Caller) -> Json<Value> {
    Json(json!({ "actor": caller.with_any_role().1 }))
}

/// Gives a request that has no `Authorization` the token of its sign-in, if it has one.
pub(super) async fn apply_sign_in(
    harness: &Harness,
    sign_ins: &Arc<SignIns>,
    head: &mut Parts,
) -> Result<Logout, HttpError> {
    if !head.headers.contains_key(header::AUTHORIZATION)
        && let Some(secrets) = secrets(head)
        && let sign_in = SignIn::new(harness, &secrets)?
        && let Some(credential) = sign_in.token().await?.as_deref().and_then(bearer)
    {
        head.headers.insert(header::AUTHORIZATION, credential);
        return Ok(Logout(Some((sign_in, Arc::clone(sign_ins)))));
    }
    Ok(Logout(None))
}

/// The end of the sign-in by which a request came, which must also end what it has left open.
#[derive(Clone, Default)]
pub(super) struct Logout(Option<(SignIn, Arc<SignIns>)>);

impl Logout {
    /// For a request that came by no sign-in, this never returns.
    pub(super) async fn wait(self) {
        match self.0 {
            Some((sign_in, sign_ins)) => sign_ins.end_of(sign_in).await,
            None => std::future::pending().await,
        }
    }
}

impl<S: Send + Sync> FromRequestParts<S> for Logout {
    type Rejection = Infallible;

    async fn from_request_parts(head: &mut Parts, _: &S) -> Result<Self, Infallible> {
        Ok(head.extensions.remove().unwrap_or_default())
    }
}

async fn end_sign_in(harness: &Harness, head: &Parts) -> Result<(), HttpError> {
    let Some(secrets) = secrets(head) else { return Ok(()) };
    Ok(SignIn::new(harness, &secrets)?.end().await?)
}

fn secrets(head: &Parts) -> Option<Secrets> {
    let headers = &head.headers;
    let cookie = item_after(headers, header::COOKIE, b';', &(cookie_name(head) + "="))?;
    let page = item_after(headers, SECRET_HEADER, b',', "")
        .or_else(|| item_after(headers, header::SEC_WEBSOCKET_PROTOCOL, b',', SECRET_PROTOCOL))?;
    Some(Secrets { cookie, page })
}

/// The rest of the first item that starts with `prefix`, in a header that holds a list.
fn item_after(from: &HeaderMap, name: HeaderName, separator: u8, prefix: &str) -> Option<String> {
    let values = from.get_all(name).iter();
    let mut items = values.flat_map(|value| value.as_bytes().split(|byte| *byte == separator));
    let rest = items.find_map(|item| item.trim_ascii().strip_prefix(prefix.as_bytes()))?;
    String::from_utf8(rest.to_vec()).ok()
}

/// Cookies do not tell ports apart, so two hosts on one machine would share one.
fn cookie_name(head: &Parts) -> String {
    let port = origin::host(head).rsplit_once(':').and_then(|(_, port)| port.parse::<u16>().ok());
    port.map_or("harness".to_owned(), |port| format!("harness_{port}"))
}

fn set_cookie(
    request: &Parts,
    PublicPath(path): &PublicPath,
    value: &str,
    lifetime: Duration,
) -> [(HeaderName, String); 2] {
    let is_secure =
        request.headers.get(header::ORIGIN).is_some_and(|it| it.as_bytes().starts_with(b"https:"));
    let cookie = format!(
        "{}={value}; Path={}/; Max-Age={}; HttpOnly; SameSite=Strict{}",
        cookie_name(request),
        path.replace(';', "%3B"),
        lifetime.as_secs(),
        if is_secure { "; Secure" } else { "" },
    );
    [(header::SET_COOKIE, cookie), (header::CACHE_CONTROL, "no-store".to_owned())]
}

fn bearer(token: &[u8]) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_bytes(&[b"Bearer ", token].concat()).ok()?;
    value.set_sensitive(true);
    Some(value)
}
