//! Lets a client that is still sending read its refusal.
//!
//! Closing a socket that has unread data resets it, and the reset overtakes the response.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use axum::body::Body;
use bytes::Bytes;
use http::{header::EXPECT, request::Parts};
use http_body::{Body as _, Frame, SizeHint};
use http_body_util::BodyExt;
use tokio::{task::yield_now, time::timeout};

use crate::builder::Harness;

const LINGER: Duration = Duration::from_secs(5);

/// A request's body. If it is dropped before its end, the rest is read and thrown away.
pub(super) struct Lingering {
    body: Body,
    harness: Harness,
    /// Whether the client is sending. One that expects `100 Continue` waits for the first read.
    is_arriving: bool,
}

impl Lingering {
    pub(super) fn wrap(body: Body, head: &Parts, harness: &Harness) -> Body {
        if body.is_end_stream() {
            return body;
        }
        let is_arriving = !head.headers.contains_key(EXPECT);
        Body::new(Self { body, harness: harness.clone(), is_arriving })
    }
}

impl http_body::Body for Lingering {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        self.is_arriving = true;
        let frame = ready!(Pin::new(&mut self.body).poll_frame(cx));
        self.is_arriving = matches!(frame, Some(Ok(_)));
        Poll::Ready(frame)
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Drop for Lingering {
    fn drop(&mut self) {
        if !self.is_arriving {
            return;
        }
        let mut body = std::mem::take(&mut self.body);
        let discard = async move {
            while let Some(Ok(_)) = body.frame().await {
                // A body that is always ready would never let the timeout fire.
                yield_now().await;
            }
        };
        let bounded = async { timeout(LINGER, discard).await.unwrap_or(()) };
        // This fails only after shutdown, when the connection is about to go anyway.
        self.harness.kernel().spawn("refused body", bounded).ok();
    }
}
