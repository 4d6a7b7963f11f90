use std::{
    convert::Infallible,
    pin::{Pin, pin},
    task::{Context, Poll},
    time::Duration,
};

use axum::{
    body::Body,
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use futures::{Stream, StreamExt};
use harness_core::BoxError;
use http::header::{CACHE_CONTROL, CONTENT_TYPE, HeaderName};
use http_body::{Frame, SizeHint};
use tokio::time::{Instant, sleep};

/// Proxies close a quiet connection, and only a write finds out that a client has vanished.
const KEEP_ALIVE: Duration = Duration::from_secs(15);

/// The body of a response from [`HttpApi`](crate::HttpApi).
#[derive(Debug)]
pub struct ResponseBody(pub(super) Body);

/// For the application's own responses on the same server.
impl From<String> for ResponseBody {
    fn from(text: String) -> Self {
        Self(text.into())
    }
}

impl http_body::Body for ResponseBody {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        Pin::new(&mut self.0).poll_frame(cx).map_err(axum::Error::into_inner)
    }

    fn is_end_stream(&self) -> bool {
        self.0.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.0.size_hint()
    }
}

/// One server-sent event. JSON has no raw line breaks, so no text can end it early.
pub(super) fn sse_data(data: &impl serde::Serialize) -> String {
    let json = serde_json::to_string(data).expect("a type with only string keys serialises");
    format!("data: {json}\n\n")
}

/// One server-sent event of any text. Each line is a field, so no text can end it early.
pub(super) fn sse_text(data: &str) -> String {
    if !data.contains(['\r', '\n']) {
        return ["data: ", data, "\n\n"].concat();
    }
    let data = data.replace("\r\n", "\n");
    data.split(['\r', '\n']).flat_map(|line| ["data: ", line, "\n"]).chain(["\n"]).collect()
}

/// Sends each of `events`, already in SSE form, as soon as it is there.
pub(super) fn sse_response(events: impl Stream<Item = String> + Send + 'static) -> Response {
    // Boxed here, or the body would have room for it both before and after it is pinned.
    let mut events = events.boxed();
    let body = async_stream::stream! {
        let mut silence = pin!(sleep(KEEP_ALIVE));
        loop {
            let event = tokio::select! {
                biased;
                event = events.next() => event,
                () = &mut silence => Some(": keep-alive\n\n".to_owned()),
            };
            let Some(event) = event else { break };
            yield event;
            silence.as_mut().reset(Instant::now() + KEEP_ALIVE);
        }
    };
    let headers = [
        (CONTENT_TYPE, "text/event-stream"),
        (CACHE_CONTROL, "no-store"),
        (HeaderName::from_static("x-accel-buffering"), "no"),
    ];
    (headers, Body::from_stream(body.map(Ok::<_, Infallible>))).into_response()
}
