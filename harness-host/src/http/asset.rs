//! Sending a file that a browser may have already.

use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::{HeaderMap, StatusCode, header};

pub(super) fn respond(
    request: &HeaderMap,
    content_type: &'static str,
    digest: &str,
    body: Bytes,
) -> Response {
    let tag = format!("\"{digest}\"");
    let mut known = request.get_all(header::IF_NONE_MATCH).iter().filter_map(|it| it.to_str().ok());
    if known.any(|tags| tags.contains(&tag)) {
        return (StatusCode::NOT_MODIFIED, [(header::ETAG, tag)]).into_response();
    }
    let headers = [
        (header::CONTENT_TYPE, content_type),
        (header::ETAG, &tag),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
    ];
    (headers, body).into_response()
}
