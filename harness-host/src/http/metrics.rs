use std::sync::Arc;

use axum::{
    extract::State,
    response::{IntoResponse, Response},
};
use harness_agent::Error;
use http::header::CONTENT_TYPE;
use prometheus::TextEncoder;

use super::{
    error::HttpError,
    extract::{HostAdmin, Shared},
};
use crate::metrics::METRICS;

pub(super) async fn show(
    _: HostAdmin,
    State(shared): State<Arc<Shared>>,
) -> Result<Response, HttpError> {
    let registry = shared.harness.kernel().lookup(&METRICS).ok().flatten();
    let text =
        registry.and_then(|registry| TextEncoder::new().encode_to_string(&registry.gather()).ok());
    Ok(([(CONTENT_TYPE, prometheus::TEXT_FORMAT)], text.ok_or(Error::ShuttingDown)?)
        .into_response())
}
