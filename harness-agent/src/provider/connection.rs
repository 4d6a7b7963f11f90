//! One request's use of a connection, in either version of HTTP.

use std::{
    future::poll_fn,
    pin::{Pin, pin},
    task::{Context, Poll, Waker},
};

use bytes::Bytes;
use futures::FutureExt;
use harness_core::BoxError;
use http::{Request, Response, Uri, header::HOST};
use http_body_util::Full;
use hyper::{
    body::Incoming,
    client::conn::{TrySendError, http1, http2},
};
use hyper_util::rt::TokioExecutor;
use tokio::task::unconstrained;

use super::connect::Socket;

/// The most that one HTTP/2 response is read ahead.
const STREAM_WINDOW_BYTES: u32 = 64 << 10;
/// So wide that responses which are not being read never hold up the others on their connection.
const CONNECTION_WINDOW_BYTES: u32 = 1 << 30;

pub(super) type Outgoing = Request<Full<Bytes>>;

pub(super) enum Connection {
    /// The task that reads the response also reads the socket. On a task of its own, the connection
    /// would hand over each chunk alone, and those wake-ups would cost more than all else in a turn.
    Http1 {
        sender: http1::SendRequest<Full<Bytes>>,
        /// `None` once it has closed.
        driver: Option<Box<http1::Connection<Socket, Full<Bytes>>>>,
        is_proxy: bool,
    },
    /// Requests share the socket, so a task reads it until the last of them has gone.
    Http2(http2::SendRequest<Full<Bytes>>),
}

impl Connection {
    pub(super) async fn open(socket: Socket) -> hyper::Result<Self> {
        if !socket.is_http2 {
            let is_proxy = socket.is_proxy;
            let (sender, driver) = http1::handshake(socket).await?;
            return Ok(Self::Http1 { sender, driver: Some(Box::new(driver)), is_proxy });
        }
        let (sender, driver) = http2::Builder::new(TokioExecutor::new())
            .initial_stream_window_size(STREAM_WINDOW_BYTES)
            .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
            .handshake(socket)
            .await?;
        tokio::spawn(driver);
        Ok(Self::Http2(sender))
    }

    /// The same connection for another request, if it can carry both at once.
    pub(super) fn share(&self) -> Option<Self> {
        match self {
            Self::Http1 { .. } => None,
            Self::Http2(sender) => Some(Self::Http2(sender.clone())),
        }
    }

    /// Whether it can take a request now.
    pub(super) fn is_ready(&mut self) -> bool {
        // Nobody reads an idle socket, so this look finds out whether the server has closed it.
        unconstrained(self.wait_for(async {})).now_or_never();
        match self {
            Self::Http1 { sender, .. } => sender.is_ready(),
            Self::Http2(sender) => sender.is_ready(),
        }
    }

    /// The inner error has the request if none of it was sent.
    pub(super) async fn send(
        &mut self,
        mut request: Outgoing,
    ) -> Result<Result<Response<Incoming>, TrySendError<Outgoing>>, BoxError> {
        match self {
            Self::Http1 { sender, is_proxy, .. } => {
                let uri = request.uri().clone();
                if let Some(authority) = uri.authority() {
                    request.headers_mut().entry(HOST).or_insert(authority.as_str().parse()?);
                }
                if let Some(path) = uri.path_and_query().filter(|_| !*is_proxy) {
                    *request.uri_mut() = Uri::from(path.clone());
                }
                let response = sender.try_send_request(request);
                Ok(self.wait_for(response).await)
            }
            Self::Http2(sender) => Ok(sender.try_send_request(request).await),
        }
    }

    /// Waits for a `part` of the response, which nothing but this connection can bring.
    pub(super) async fn wait_for<T>(&mut self, part: impl Future<Output = T>) -> T {
        if let Self::Http2(_) = self {
            return part.await;
        }
        // The two would wake each other, and a task that wakes itself also wakes a second thread.
        // So `part` never has the task's waker, and the connection only when it needs the socket.
        let mut part = pin!(unconstrained(part));
        poll_fn(|cx| {
            let mut step = |waker: &Waker| {
                self.advance(&mut Context::from_waker(waker));
                part.as_mut().poll(&mut Context::from_waker(Waker::noop()))
            };
            match step(Waker::noop()) {
                Poll::Pending => step(cx.waker()),
                ready => ready,
            }
        })
        .await
    }

    /// A connection that fails gives its error to the request that it carries.
    fn advance(&mut self, cx: &mut Context<'_>) {
        if let Self::Http1 { driver, .. } = self {
            driver.take_if(|driver| Pin::new(driver).poll(cx).is_ready());
        }
    }
}
