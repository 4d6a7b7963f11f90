//! Keeps other sites' pages away from the API, and lets the configured ones in.

use axum::response::{IntoResponse, Response};
use http::{HeaderValue, Method, StatusCode, header, request::Parts};

use super::error::HttpError;

#[derive(Default)]
pub(super) struct Origins {
    pub(super) origins: Vec<String>,
    pub(super) hosts: Vec<String>,
}

/// The `Origin` of a page that is not the API's own, and may call it.
pub(super) struct ForeignPage(HeaderValue);

impl Origins {
    pub(super) fn check(&self, head: &Parts) -> Result<Option<ForeignPage>, HttpError> {
        let host = host(head);
        if !self.hosts.is_empty() && !contains(&self.hosts, host) {
            return Err(HttpError::forbidden(
                "this server does not answer to that `Host`; behind a proxy, set `public_url`",
            ));
        }
        let Some(header) = head.headers.get(header::ORIGIN) else { return Ok(None) };
        let origin = header.to_str().unwrap_or_default();
        if origin.split_once("://").is_some_and(|(_, from)| from.eq_ignore_ascii_case(host)) {
            Ok(None)
        } else if contains(&self.origins, origin) {
            Ok(Some(ForeignPage(header.clone())))
        } else {
            Err(HttpError::forbidden("that `Origin` is not in `allowed_origins`"))
        }
    }
}

/// HTTP/2 has it in the URI.
pub(super) fn host(head: &Parts) -> &str {
    let named = head.headers.get(header::HOST).and_then(|host| host.to_str().ok());
    named.or(head.uri.authority().map(|authority| authority.as_str())).unwrap_or_default()
}

fn contains(allowed: &[String], name: &str) -> bool {
    allowed.iter().any(|allowed| allowed.trim_end_matches('/').eq_ignore_ascii_case(name))
}

pub(super) fn is_preflight(head: &Parts) -> bool {
    head.method == Method::OPTIONS
        && head.headers.contains_key(header::ACCESS_CONTROL_REQUEST_METHOD)
}

impl ForeignPage {
    pub(super) fn allow(self, response: Response) -> Response {
        let exposed = "x-harness-session, mcp-session-id, x-should-retry, retry-after";
        let headers = [
            (header::ACCESS_CONTROL_ALLOW_ORIGIN, self.0),
            (header::ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static(exposed)),
            (header::VARY, HeaderValue::from_static("origin")),
        ];
        (headers, response).into_response()
    }

    pub(super) fn preflight(self, head: &Parts) -> Response {
        let methods = [(header::ACCESS_CONTROL_ALLOW_METHODS, "GET, POST, PUT, PATCH, DELETE")];
        let wanted = head.headers.get(header::ACCESS_CONTROL_REQUEST_HEADERS);
        let headers = wanted.map(|names| [(header::ACCESS_CONTROL_ALLOW_HEADERS, names.clone())]);
        self.allow((StatusCode::NO_CONTENT, methods, headers, ()).into_response())
    }
}
