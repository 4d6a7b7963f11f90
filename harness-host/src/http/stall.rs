//! Drops a reader that has stopped reading.
//!
//! A server asks a body for more only when its client has taken what came before. So a body that is
//! not asked is one that nobody reads, on whatever server the API is mounted.

use std::{
    io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use axum::{body::Body, response::Response};
use bytes::{Buf, Bytes};
use harness_core::Share;
use http::Method;
use http_body::{Body as _, Frame, SizeHint};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{
    error::HttpError,
    patrol::{Patrol, Patrolled},
};

/// The server gets no more at a time, so its asking shows progress, and it never holds much itself.
const PIECE_BYTES: usize = 8 << 10;
/// A whole body up to this size costs no more than its connection does.
const SMALL_BYTES: u64 = 16 << 10;

pub(super) struct Stalls {
    timeout: Duration,
    patrol: Patrol<Sending>,
}

impl Stalls {
    pub(super) fn new(kernel: &harness_core::Context, timeout: Duration) -> Self {
        let period = (timeout / 4).clamp(Duration::from_millis(1), Duration::from_secs(1));
        Self { timeout, patrol: Patrol::new(kernel, period) }
    }

    /// The same response, but if its reader stalls its body is dropped with all that it holds, and
    /// then fails.
    pub(super) fn watch(&self, mut response: Response) -> Response {
        let _memory = response.extensions_mut().remove();
        response.map(|body| {
            if body.size_hint().upper().is_some_and(|bytes| bytes <= SMALL_BYTES) {
                return body;
            }
            let unasked_since = Some(Instant::now());
            let unsent = Some(Unsent { body, frame: Bytes::new(), unasked_since, _memory });
            let sending = Sending { timeout: self.timeout, unsent: Mutex::new(unsent) };
            Body::new(Watched(self.patrol.add(sending)))
        })
    }
}

/// Counts a response that is whole in memory until it has been sent. Only what can be asked for again
/// is refused for lack of room.
pub(super) fn count(
    mut response: Response,
    method: &Method,
    mut memory: Share,
) -> Result<Response, HttpError> {
    let Some(bytes) = response.body().size_hint().exact().filter(|it| *it > SMALL_BYTES) else {
        return Ok(response);
    };
    match method.is_safe() {
        true => memory.resize(bytes as usize).map_err(harness_agent::Error::overloaded)?,
        false => memory.force(bytes as usize),
    }
    response.extensions_mut().insert(Arc::new(memory));
    Ok(response)
}

struct Sending {
    timeout: Duration,
    /// `None` once the reader has stalled.
    unsent: Mutex<Option<Unsent>>,
}

struct Unsent {
    body: Body,
    /// What is left of the body's last frame.
    frame: Bytes,
    /// `None` while it is the server that waits, for the body.
    unasked_since: Option<Instant>,
    _memory: Option<Arc<Share>>,
}

impl Patrolled for Sending {
    const LABEL: &str = "stalled readers";

    async fn visit(all: Vec<Arc<Self>>) {
        let now = Instant::now();
        for sending in all {
            let has_stalled = |unsent: &mut Unsent| {
                unsent.unasked_since.is_some_and(|since| now - since >= sending.timeout)
            };
            // One that is locked is being asked for more just now.
            let stalled = sending.unsent.try_lock().and_then(|mut it| it.take_if(has_stalled));
            if stalled.is_some() {
                tracing::debug!("a reader has stalled, and is dropped (`stall_seconds`)");
            }
        }
    }
}

type Polled = Poll<Option<Result<Frame<Bytes>, axum::Error>>>;

impl Unsent {
    fn poll_piece(&mut self, cx: &mut Context<'_>) -> Polled {
        if self.frame.is_empty() {
            match ready!(Pin::new(&mut self.body).poll_frame(cx)?) {
                Some(frame) if frame.data_ref().is_some_and(|data| data.len() > PIECE_BYTES) => {
                    self.frame = frame.into_data().unwrap_or_default();
                }
                other => return Poll::Ready(other.map(Ok)),
            }
        }
        // A copy, since a slice in the server's hands would keep the whole frame in memory.
        let piece = Bytes::copy_from_slice(&self.frame[..self.frame.len().min(PIECE_BYTES)]);
        self.frame.advance(piece.len());
        if self.frame.is_empty() {
            self.frame = Bytes::new();
        }
        Poll::Ready(Some(Ok(Frame::data(piece))))
    }
}

struct Watched(Arc<Sending>);

impl http_body::Body for Watched {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled {
        let Some(unsent) = &mut *self.0.unsent.lock() else {
            let message = format!("nothing was read for {:?} (`stall_seconds`)", self.0.timeout);
            let error = io::Error::new(io::ErrorKind::TimedOut, message);
            return Poll::Ready(Some(Err(axum::Error::new(error))));
        };
        let polled = unsent.poll_piece(cx);
        unsent.unasked_since = polled.is_ready().then(Instant::now);
        polled
    }

    fn is_end_stream(&self) -> bool {
        let unsent = self.0.unsent.lock();
        unsent.as_ref().is_some_and(|it| it.frame.is_empty() && it.body.is_end_stream())
    }

    fn size_hint(&self) -> SizeHint {
        let unsent = self.0.unsent.lock();
        let exact = |it: &Unsent| Some(it.body.size_hint().exact()? + it.frame.len() as u64);
        unsent.as_ref().and_then(exact).map(SizeHint::with_exact).unwrap_or_default()
    }
}

impl Drop for Watched {
    /// The patrol may hold on to the rest for a moment, and a client's leaving must show at once.
    fn drop(&mut self) {
        self.0.unsent.lock().take();
    }
}
