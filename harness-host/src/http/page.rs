//! The page's own files, as `build.rs` has made them.

use std::sync::Arc;

use axum::{
    response::{IntoResponse, Response},
    routing::{MethodRouter, get},
};
use bytes::Bytes;
use http::{HeaderMap, header};
use sha2::{Digest, Sha256};

use super::{asset, extract::Shared};

/// Bundles are imported from blobs, once their digests have been checked.
const POLICY: &str = "default-src 'none'; script-src 'self' blob:; style-src 'self'; \
    img-src 'self' data:; connect-src 'self'; base-uri 'none'; form-action 'none'; \
    frame-ancestors 'none'";

macro_rules! built {
    ($file:literal) => {
        include_bytes!(concat!(env!("OUT_DIR"), "/web/", $file))
    };
}

pub(super) const FILES: [(&str, &str, &[u8]); 4] = [
    ("/", "text/html; charset=utf-8", built!("index.html")),
    ("/app.js", "text/javascript; charset=utf-8", built!("app.js")),
    ("/app.css", "text/css; charset=utf-8", built!("app.css")),
    ("/icon.svg", "image/svg+xml", built!("icon.svg")),
];

pub(super) fn table() -> Vec<(&'static str, MethodRouter<Arc<Shared>>)> {
    let route = |(path, content_type, bytes): (&'static str, &'static str, &'static [u8])| {
        let digest = hex::encode(Sha256::digest(bytes));
        (
            path,
            get(move |request: HeaderMap| {
                std::future::ready(respond(&request, content_type, &digest, bytes))
            }),
        )
    };
    FILES.map(route).into()
}

fn respond(
    request: &HeaderMap,
    content_type: &'static str,
    digest: &str,
    bytes: &'static [u8],
) -> Response {
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::CACHE_CONTROL, "no-cache"),
        (header::REFERRER_POLICY, "no-referrer"),
    ];
    (headers, asset::respond(request, content_type, digest, Bytes::from_static(bytes)))
        .into_response()
}
