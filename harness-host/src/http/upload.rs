//! Reads a request's body into memory, within the limits.

use std::time::Duration;

use axum::body::Body;
use futures::TryStreamExt;
use http::StatusCode;
use http_body::Body as _;

use super::error::HttpError;

/// The most bytes, and the setting that says so.
pub(super) struct Limit(pub(super) usize, pub(super) &'static str);

impl Limit {
    pub(super) fn admit(&self, length: u64) -> Result<(), HttpError> {
        let Self(limit, setting) = *self;
        (length <= limit as u64).then_some(()).ok_or_else(|| {
            let message = format!("the body is over the limit of {limit} bytes (`{setting}`)");
            HttpError::new(StatusCode::PAYLOAD_TOO_LARGE, "BODY_TOO_LARGE", message)
        })
    }
}

/// `admit` is asked about the declared length, and then about each that the body comes to.
pub(super) async fn read(
    body: Body,
    patience: Duration,
    admit: impl Fn(u64) -> Result<(), HttpError>,
) -> Result<Vec<u8>, HttpError> {
    admit(body.size_hint().lower())?;
    let whole = async {
        let broke_off = |error| HttpError::invalid(format!("the body broke off: {error}"));
        let (mut all, mut chunks) = (Vec::new(), body.into_data_stream());
        while let Some(chunk) = chunks.try_next().await.map_err(broke_off)? {
            admit((all.len() + chunk.len()) as u64)?;
            all.extend_from_slice(&chunk);
        }
        Ok(all)
    };
    tokio::time::timeout(patience, whole).await.map_err(|_| {
        let message = format!("the body did not arrive within {patience:?} (`body_seconds`)");
        HttpError::new(StatusCode::REQUEST_TIMEOUT, "BODY_TIMEOUT", message)
    })?
}
