//! Sending the bytes of a session's attachment to one of its readers.

use axum::response::{IntoResponse, Response};
use http::header;

use super::{
    error::HttpError,
    extract::{Caller, Id, Query},
    sessions::Whose,
};
use crate::auth::roles;

pub(super) async fn show(
    caller: Caller,
    Id((id, hash)): Id<(String, String)>,
    Query(whose): Query<Whose>,
) -> Result<Response, HttpError> {
    let session = whose.open(&caller, roles::CHAT, &id).await?;
    // Its size is known only once it is read. The response then has a share of its own.
    let _memory = caller.take_memory(caller.agent.settings().attachment_bytes)?;
    let attachment = session.attachment(&hash).await?;

    // A PDF can hold scripts, so a browser only saves it. Nothing runs with this origin's rights.
    let disposition = if attachment.is_image() { "inline" } else { "attachment" };
    let headers = [
        (header::CONTENT_TYPE, attachment.media_type()),
        (header::CONTENT_DISPOSITION, disposition),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CONTENT_SECURITY_POLICY, "sandbox; default-src 'none'"),
        (header::HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    Ok((headers, attachment.data().to_vec()).into_response())
}
