//! An HTTP client for one origin. It follows no redirect, which would carry a key elsewhere.

use std::{error::Error, iter::successors};

use bytes::Bytes;
use harness_core::BoxError;
use http::Response;
use http_body_util::BodyExt;
use hyper::body::Incoming;

use super::{
    connect::Connector,
    connection::{Connection, Outgoing},
    pool::Pool,
};

/// How often a request is sent again after an HTTP/2 server has said that it did not begin it.
const MAX_REFUSALS: usize = 2;

pub(super) struct Client {
    connector: Connector,
    pool: Pool,
}

/// A response's body. At its end, the connection goes back to the pool.
pub(super) struct Download {
    incoming: Incoming,
    connection: Option<Connection>,
    pool: Pool,
}

impl Client {
    pub(super) fn new(connector: Connector) -> Self {
        Self { connector, pool: Pool::default() }
    }

    /// The request is sent again only if the server cannot have begun it.
    pub(super) async fn send(&self, request: Outgoing) -> Result<Response<Download>, BoxError> {
        let mut refusals = 0;
        loop {
            let (mut connection, is_reused) = match self.pool.take() {
                Some(connection) => (connection, true),
                // Boxed, or each request would hold the room for a handshake until its end.
                None => (Box::pin(self.connect(&request)).await?, false),
            };
            match connection.send(request.clone()).await? {
                Ok(response) => {
                    let (connection, pool) = (Some(connection), self.pool.clone());
                    return Ok(response.map(|incoming| Download { incoming, connection, pool }));
                }
                Err(failure) if is_reused && failure.message().is_some() => {}
                Err(failure) if refusals < MAX_REFUSALS && is_refusal(failure.error()) => {
                    refusals += 1;
                }
                Err(failure) => return Err(failure.into_error().into()),
            }
        }
    }

    async fn connect(&self, request: &Outgoing) -> Result<Connection, BoxError> {
        let connection = Connection::open(self.connector.connect(request.uri()).await?).await?;
        self.pool.share(&connection);
        Ok(connection)
    }
}

impl Download {
    /// The next bytes, or `None` at the end. It is safe to cancel.
    pub(super) async fn next(&mut self) -> hyper::Result<Option<Bytes>> {
        let Some(connection) = &mut self.connection else { return Ok(None) };
        let frame = connection.wait_for(self.incoming.frame()).await.transpose()?;
        if let Some(connection) = self.connection.take_if(|_| frame.is_none()) {
            self.pool.put(connection);
        }
        // Trailers hold nothing of an answer.
        Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
    }
}

/// Whether an HTTP/2 server turned the request away unread, as one does that is restarting.
fn is_refusal(error: &hyper::Error) -> bool {
    let mut causes = successors(error.source(), |cause| (*cause).source());
    let error = causes.find_map(|cause| cause.downcast_ref::<h2::Error>());
    error.filter(|error| error.is_remote()).is_some_and(|error| match error.reason() {
        Some(h2::Reason::NO_ERROR) => error.is_go_away(),
        reason => reason == Some(h2::Reason::REFUSED_STREAM),
    })
}
