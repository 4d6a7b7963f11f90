use axum::{
    Json,
    body::Body,
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use futures::{Stream, StreamExt};
use harness_core::BoxError;
use http::{HeaderValue, StatusCode, header::IntoHeaderName};
use serde::Serialize;

use crate::http::{
    body::{sse_response, sse_text},
    error::HttpError,
};

/// What an [`HttpRoute`](super::HttpRoute)'s handler returns. Any [`http::Response`] converts into
/// one, and so does an [`HttpError`] that needs more headers.
#[derive(Debug)]
#[must_use]
pub struct HttpResponse {
    pub(super) response: Response,
    pub(super) is_subscription: bool,
}

impl HttpResponse {
    /// A 200 with this body.
    pub fn json(body: &impl Serialize) -> Self {
        Json(body).into_response().into()
    }

    /// Server-sent events that come to an end by themselves, such as the parts of an answer. Each
    /// item is one event's data. The stream is dropped when the client leaves.
    pub fn events(data: impl Stream<Item = String> + Send + 'static) -> Self {
        sse_response(data.map(|data| sse_text(&data))).into()
    }

    /// [`events`](Self::events) for as long as the client likes. The stream counts towards
    /// `event_streams`, and ends when the caller signs out or the route's plugin unloads.
    pub fn subscription(data: impl Stream<Item = String> + Send + 'static) -> Self {
        Self { is_subscription: true, ..Self::events(data) }
    }

    /// Changes the status.
    pub fn status(mut self, status: StatusCode) -> Self {
        *self.response.status_mut() = status;
        self
    }

    /// Sets a header.
    pub fn header(mut self, name: impl IntoHeaderName, value: HeaderValue) -> Self {
        self.response.headers_mut().insert(name, value);
        self
    }
}

impl<B> From<http::Response<B>> for HttpResponse
where
    B: http_body::Body<Data = Bytes> + Send + 'static,
    B::Error: Into<BoxError>,
{
    fn from(response: http::Response<B>) -> Self {
        Self { response: response.map(Body::new), is_subscription: false }
    }
}

impl From<HttpError> for HttpResponse {
    fn from(error: HttpError) -> Self {
        error.into_response().into()
    }
}
