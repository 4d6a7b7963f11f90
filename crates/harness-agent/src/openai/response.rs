//! Sends the request and reads what comes back, within the idle and size limits.

use std::{
    error::Error as _,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use async_stream::try_stream;
use bytes::Bytes;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::Response;
use sse_stream::SseByteStream;
use tokio::time::timeout;

use super::{
    Provider,
    assemble::{Assembler, malformed},
    failure,
};
use crate::model::{ModelError, ModelErrorKind, ModelEvent};

const MAX_ERROR_BODY_BYTES: usize = 64 << 10;
/// An answer may be as large as this many events.
const EVENTS_PER_ANSWER: usize = 8;

pub(super) fn stream(
    provider: Arc<Provider>,
    request: String,
) -> impl Stream<Item = Result<ModelEvent, ModelError>> {
    try_stream! {
        let limit = provider.options.max_event_bytes;
        let response = provider.send(request).await?;
        let claims_stream = header(&response, CONTENT_TYPE).starts_with("text/event-stream");
        let mut answer = Assembler::new(&provider.options.overflow_marks);

        // Servers mislabel their bodies, so the first character decides: no event starts with it.
        let mut body = pin!(provider.body(response));
        let first = first_content(&mut body).await?;
        let is_json = matches!(first.first(), Some(b'{' | b'['));
        let body = stream::iter([Ok(first)]).chain(body);

        if is_json {
            add_whole(&mut answer, body, limit).await?;
            for chunk in std::mem::take(&mut answer.chunks) {
                yield ModelEvent::Chunk(chunk);
            }
        } else {
            let unparsed = AtomicUsize::new(0);
            let mut events = pin!(SseByteStream::new(capped(body, &unparsed, limit)));
            let mut is_event_stream = claims_stream;
            loop {
                let event = match events.next().await.map(|event| event.map_err(unwrap_error)) {
                    Some(Ok(event)) => event,
                    Some(Err(error)) if error.kind() == ModelErrorKind::Malformed => Err(error)?,
                    // Only usage can follow a finish reason, and the answer stands without it.
                    _ if answer.has_finish_reason() => break,
                    Some(Err(error)) => Err(error)?,
                    None if is_event_stream => Err(truncated("the stream ended"))?,
                    None => Err(malformed("the body is neither JSON nor an event stream"))?,
                };
                unparsed.store(0, Relaxed);
                is_event_stream = true;
                match event.data.as_deref().unwrap_or_default().trim() {
                    data if data.len() > limit => Err(too_large("an event", limit))?,
                    data if event.event.as_deref() == Some("error") => Err(answer.failure(data))?,
                    "[DONE]" if answer.has_finish_reason() || answer.has_output() => break,
                    "[DONE]" => Err(truncated("the stream was closed"))?,
                    data if data.is_empty() || data.starts_with(':') => {}
                    data => answer.add(data)?,
                }
                let answer_limit = limit.saturating_mul(EVENTS_PER_ANSWER);
                if answer.bytes > answer_limit {
                    Err(too_large("an answer", answer_limit))?;
                }
                for chunk in answer.chunks.drain(..) {
                    yield ModelEvent::Chunk(chunk);
                }
            }
        }
        yield ModelEvent::Answer(answer.into_answer());
    }
}

impl Provider {
    async fn send(&self, body: String) -> Result<Response, ModelError> {
        let request = self.client.post(self.url.clone()).headers(self.headers.clone()).body(body);
        let response = timeout(self.options.idle_timeout, request.send()).await;
        let response = response.map_err(|_| self.silent())?.map_err(|error| {
            let (address, cause) = (self.address(), root_cause(error));
            let message = format!("cannot reach the provider at {address}: {cause}");
            ModelError::new(ModelErrorKind::Unavailable, message)
        })?;
        if response.status().is_success() {
            return Ok(response);
        }
        let status = response.status().as_u16();
        let retry_after = failure::parse_retry_after(header(&response, RETRY_AFTER));
        // The status says enough even if the body breaks off.
        let (body, _) = read_up_to(self.body(response), MAX_ERROR_BODY_BYTES).await;
        let body = String::from_utf8_lossy(&body);
        Err(failure::classify(Some(status), retry_after, &body, &self.options.overflow_marks))
    }

    fn body(&self, mut response: Response) -> impl Stream<Item = Result<Bytes, ModelError>> {
        try_stream! {
            loop {
                let read = timeout(self.options.idle_timeout, response.chunk()).await;
                let broke = |error| truncated(&format!("the connection broke ({})", root_cause(error)));
                match read.map_err(|_| self.silent())?.map_err(broke)? {
                    Some(bytes) => yield bytes,
                    None => break,
                }
            }
        }
    }

    fn silent(&self) -> ModelError {
        let limit = self.options.idle_timeout;
        let message = format!("the provider sent nothing for {limit:?} (`idle_timeout_seconds`)");
        ModelError::new(ModelErrorKind::Timeout, message)
    }
}

/// Skips blank padding, and gives the bytes that follow it.
async fn first_content(
    body: &mut (impl Stream<Item = Result<Bytes, ModelError>> + Unpin),
) -> Result<Bytes, ModelError> {
    while let Some(bytes) = body.try_next().await? {
        let content = bytes.trim_ascii_start();
        if !content.is_empty() {
            return Ok(bytes.slice_ref(content));
        }
    }
    Err(truncated("the response ended"))
}

async fn add_whole(
    answer: &mut Assembler<'_>,
    body: impl Stream<Item = Result<Bytes, ModelError>>,
    limit: usize,
) -> Result<(), ModelError> {
    let (body, end) = read_up_to(body, limit).await;
    if let Err(error) = serde_json::from_slice::<serde::de::IgnoredAny>(&body) {
        end?;
        return Err(if error.is_eof() {
            truncated("the response ended")
        } else {
            malformed(error)
        });
    }
    answer.add(str::from_utf8(&body).map_err(malformed)?)?;
    let is_completion = answer.has_finish_reason() || answer.has_output();
    is_completion.then_some(()).ok_or_else(|| malformed("the body has no choices"))
}

/// What could be read, and why reading stopped.
async fn read_up_to(
    body: impl Stream<Item = Result<Bytes, ModelError>>,
    limit: usize,
) -> (Vec<u8>, Result<(), ModelError>) {
    let mut read = Vec::new();
    let end = body.try_for_each(|bytes| {
        let room = limit - read.len();
        read.extend_from_slice(&bytes[..bytes.len().min(room)]);
        std::future::ready(if bytes.len() > room {
            Err(too_large("a body", limit))
        } else {
            Ok(())
        })
    });
    let end = end.await;
    (read, end)
}

/// The parser buffers an event of any size, so it is refused more once it holds `limit` bytes.
/// The reader sets `unparsed` to zero at each event.
fn capped(
    body: impl Stream<Item = Result<Bytes, ModelError>>,
    unparsed: &AtomicUsize,
    limit: usize,
) -> impl Stream<Item = Result<Bytes, ModelError>> {
    try_stream! {
        for await bytes in body {
            let bytes = bytes?;
            unparsed.fetch_add(bytes.len(), Relaxed);
            yield bytes;
            if unparsed.load(Relaxed) > limit {
                Err(too_large("an event", limit))?;
            }
        }
    }
}

fn unwrap_error(error: sse_stream::Error) -> ModelError {
    let ours = error.source().and_then(|source| source.downcast_ref::<ModelError>());
    ours.cloned().unwrap_or_else(|| malformed(error))
}

fn header(response: &Response, name: http::HeaderName) -> &str {
    response.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

/// The innermost cause, since the outer ones only say that a request failed.
fn root_cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(error.source(), |cause| (*cause).source());
    causes.last().map_or_else(|| error.to_string(), ToString::to_string)
}

fn truncated(how: &str) -> ModelError {
    ModelError::new(ModelErrorKind::Truncated, format!("{how} before the answer was complete"))
}

fn too_large(what: &str, limit: usize) -> ModelError {
    let message = format!("the provider sent {what} over {limit} bytes (`provider_event_bytes`)");
    ModelError::new(ModelErrorKind::Malformed, message)
}
