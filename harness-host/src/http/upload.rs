//! Reads a request's body into memory, within the limits.

use std::time::Duration;

use axum::body::Body;
use futures::TryStreamExt;
use harness_agent::Error;
use harness_core::{Share, json};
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

/// `admit` is asked about the declared length, and then about each that the body comes to. `memory`
/// grows first, so a body that is declared is refused before any of it is read.
pub(super) async fn read(
    body: Body,
    patience: Duration,
    memory: &mut Share,
    admit: impl Fn(u64) -> Result<(), HttpError>,
) -> Result<Vec<u8>, HttpError> {
    let declared = body.size_hint().lower();
    admit(declared)?;
    let declared = usize::try_from(declared).unwrap_or(usize::MAX);
    charge(memory, declared)?;
    let whole = async {
        let broke_off = |error| HttpError::invalid(format!("the body broke off: {error}"));
        let (mut all, mut chunks) = (Vec::new(), body.into_data_stream());
        // Growing would copy it. If this fails it still can, as far as the body really goes.
        all.try_reserve_exact(declared).ok();
        while let Some(chunk) = chunks.try_next().await.map_err(broke_off)? {
            let length = all.len() + chunk.len();
            admit(length as u64)?;
            charge(memory, length.max(declared))?;
            all.extend_from_slice(&chunk);
        }
        Ok(all)
    };
    tokio::time::timeout(patience, whole).await.map_err(|_| {
        let message = format!("the body did not arrive within {patience:?} (`body_seconds`)");
        HttpError::new(StatusCode::REQUEST_TIMEOUT, "BODY_TIMEOUT", message)
    })?
}

/// Makes `memory` enough for a request of this weight.
pub(super) fn charge(memory: &mut Share, weight: usize) -> Result<(), HttpError> {
    Ok(memory.resize(json::cost(weight)).map_err(Error::overloaded)?)
}
