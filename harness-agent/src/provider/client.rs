//! An HTTP client with small buffers. It follows no redirect, which would carry a key elsewhere.

use std::{error::Error, iter::successors};

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper_util::{
    client::legacy,
    rt::{TokioExecutor, TokioTimer},
};

use super::connect::Connector;

/// The most that one HTTP/2 response is read ahead.
const STREAM_WINDOW_BYTES: u32 = 64 << 10;
/// So wide that responses which are not being read never hold up the others on their connection.
const CONNECTION_WINDOW_BYTES: u32 = 1 << 30;
/// How often a request is sent again after an HTTP/2 server has said that it did not begin it.
const MAX_REFUSALS: usize = 2;

pub(super) struct Client(legacy::Client<Connector, Full<Bytes>>);

impl Client {
    pub(super) fn new(connector: Connector) -> Self {
        let mut builder = legacy::Client::builder(TokioExecutor::new());
        builder
            .pool_timer(TokioTimer::new())
            .http2_initial_stream_window_size(STREAM_WINDOW_BYTES)
            .http2_initial_connection_window_size(CONNECTION_WINDOW_BYTES);
        Self(builder.build(connector))
    }

    /// The request is sent again only if the server cannot have begun it.
    pub(super) async fn send(
        &self,
        request: Request<Full<Bytes>>,
    ) -> Result<Response<Incoming>, legacy::Error> {
        for _ in 0..MAX_REFUSALS {
            match self.0.request(request.clone()).await {
                Err(error) if is_refusal(&error) => {}
                sent => return sent,
            }
        }
        self.0.request(request).await
    }
}

/// Whether an HTTP/2 server turned the request away unread, as one does that is restarting.
fn is_refusal(error: &legacy::Error) -> bool {
    let mut causes = successors(error.source(), |cause| (*cause).source());
    let error = causes.find_map(|cause| cause.downcast_ref::<h2::Error>());
    error.filter(|error| error.is_remote()).is_some_and(|error| match error.reason() {
        Some(h2::Reason::NO_ERROR) => error.is_go_away(),
        reason => reason == Some(h2::Reason::REFUSED_STREAM),
    })
}
