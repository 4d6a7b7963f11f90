//! The application's own sign-in. It asks for no password: put your real one here.

use axum::{
    Form,
    extract::{Request, State},
    http::{
        HeaderMap, HeaderName, StatusCode,
        header::{AUTHORIZATION, COOKIE, SET_COOKIE},
    },
    middleware::Next,
    response::{IntoResponse, Redirect, Response},
};
use serde::Deserialize;

use crate::shop::{Database, Error, SIGN_IN_SECONDS};

const COOKIE_PREFIX: &str = "support_sign_in=";

#[derive(Deserialize)]
pub(super) struct Choice {
    user: String,
}

/// Adds the user's `Desk` to a request that has their token, as programs do, or their cookie.
pub(super) async fn identify(
    State(database): State<Database>,
    mut request: Request,
    next: Next,
) -> Result<Response, Error> {
    let desk = match (token(request.headers()), sign_in_id(request.headers())) {
        (Some(token), _) => database.desk_by_token(token).await?,
        (None, Some(id)) => database.desk_by_sign_in(id).await?,
        (None, None) => None,
    };
    match desk {
        Some(desk) => _ = request.extensions_mut().insert(desk),
        // The chat would show a sign-in of its own.
        None if request.uri().path() == "/agent/" => return Ok(Redirect::to("/").into_response()),
        None => {}
    }
    Ok(next.run(request).await)
}

pub(super) async fn sign_in(
    State(database): State<Database>,
    Form(choice): Form<Choice>,
) -> Result<impl IntoResponse, Error> {
    let desk = database.desk(&choice.user).await?;
    let desk = desk.ok_or_else(|| Error::Refused("There is no such user.".into()))?;
    let id = database.sign_in(&desk.user.id).await?;
    Ok(([(SET_COOKIE, cookie(&id, SIGN_IN_SECONDS))], Redirect::to("/")))
}

pub(super) async fn sign_out(
    State(database): State<Database>,
    headers: HeaderMap,
) -> Result<impl IntoResponse, Error> {
    Ok((end_sign_in(&database, &headers).await?, Redirect::to("/")))
}

pub(super) async fn sign_out_of_chat(
    State(database): State<Database>,
    headers: HeaderMap,
) -> Result<impl IntoResponse, Error> {
    Ok((StatusCode::NO_CONTENT, end_sign_in(&database, &headers).await?))
}

/// Gives the header that clears the cookie.
async fn end_sign_in(
    database: &Database,
    headers: &HeaderMap,
) -> Result<[(HeaderName, String); 1], Error> {
    if let Some(id) = sign_in_id(headers) {
        database.sign_out(id).await?;
    }
    Ok([(SET_COOKIE, cookie("", 0))])
}

fn cookie(id: &str, seconds: i64) -> String {
    format!("{COOKIE_PREFIX}{id}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Strict")
}

fn token(headers: &HeaderMap) -> Option<&str> {
    headers.get(AUTHORIZATION)?.to_str().ok()?.strip_prefix("Bearer ")
}

fn sign_in_id(headers: &HeaderMap) -> Option<&str> {
    let cookies = headers.get_all(COOKIE).iter().filter_map(|header| header.to_str().ok());
    cookies.flat_map(|it| it.split(';')).find_map(|it| it.trim().strip_prefix(COOKIE_PREFIX))
}
