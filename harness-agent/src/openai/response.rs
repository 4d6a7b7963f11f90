//! Sends the request, and turns what comes back into chunks and an answer.

use std::{ops::ControlFlow, pin::pin, sync::Arc, time::Duration};

use async_stream::try_stream;
use futures::{Stream, StreamExt};
use http::header::{CONTENT_TYPE, HeaderName, RETRY_AFTER};
use reqwest::Response;
use serde::de::IgnoredAny;
use sse_stream::Sse;
use tokio::time::timeout;

use super::{
    Provider,
    assemble::Assembler,
    body::Body,
    events,
    failure::{self, malformed, silent, too_large, truncated},
};
use crate::{
    internal::root_cause,
    model::{ModelError, ModelErrorKind, ModelEvent},
};

const MAX_ERROR_BODY_BYTES: usize = 64 << 10;
/// An answer may be as large as this many events.
const EVENTS_PER_ANSWER: usize = 8;
/// How long to wait, after `[DONE]`, for the body to end. Only then can its connection be reused.
const END_OF_BODY_GRACE: Duration = Duration::from_millis(50);

pub(super) fn stream(
    provider: Arc<Provider>,
    request: String,
) -> impl Stream<Item = Result<ModelEvent, ModelError>> {
    try_stream! {
        let options = &provider.options;
        let limit = options.max_event_bytes;
        let response = send(&provider, request).await?;
        let is_labelled_stream = header(&response, CONTENT_TYPE).starts_with("text/event-stream");
        let mut body = Body::new(response, options.idle_timeout);
        let mut answer = Assembler::new(&options.overflow_marks);

        // Servers mislabel their bodies, so the first character has the last word.
        match body.peek_content().await? {
            b'<' => Err(malformed("the body is a web page; check the base URL"))?,
            b'{' | b'[' => {
                answer.add_whole(&read_json(body, limit).await?)?;
                for chunk in answer.chunks.drain(..) {
                    yield ModelEvent::Chunk(chunk);
                }
            }
            first => {
                let is_stream = is_labelled_stream || matches!(first, b':' | b'd');
                let mut events = pin!(events::parse(body, limit));
                loop {
                    let event = match events.next().await {
                        Some(Ok(event)) => event,
                        Some(Err(error)) => break check_end(&answer, Some(error), is_stream)?,
                        None => break check_end(&answer, None, is_stream)?,
                    };
                    if add_event(&mut answer, &event, limit)?.is_break() {
                        timeout(END_OF_BODY_GRACE, events.next()).await.ok();
                        break;
                    }
                    for chunk in answer.chunks.drain(..) {
                        yield ModelEvent::Chunk(chunk);
                    }
                }
            }
        }
        yield ModelEvent::Answer(answer.into_answer());
    }
}

/// Gives a response whose status is a success.
async fn send(provider: &Provider, body: String) -> Result<Response, ModelError> {
    let Provider { client, url, headers, options, .. } = provider;
    let request = client.post(url.clone()).headers(headers.clone()).body(body);
    let response = timeout(options.idle_timeout, request.send()).await;
    let response = response.map_err(|_| silent(options.idle_timeout))?.map_err(|error| {
        let (address, cause) = (provider.address(), root_cause(error));
        let message = format!("cannot reach the provider at {address}: {cause}");
        ModelError::new(ModelErrorKind::Unavailable, message)
    })?;
    if response.status().is_success() {
        return Ok(response);
    }
    let status = response.status().as_u16();
    let retry_after = failure::parse_retry_after(header(&response, RETRY_AFTER));
    let mut report = Vec::new();
    // The status says enough even if the body breaks off.
    let body = Body::new(response, options.idle_timeout);
    body.read_into(&mut report, MAX_ERROR_BODY_BYTES).await.ok();
    let report = String::from_utf8_lossy(&report);
    Err(failure::classify(Some(status), retry_after, &report, &options.overflow_marks))
}

/// JSON shows its own end, so once that has come it does not matter how the body ends.
async fn read_json(body: Body, limit: usize) -> Result<String, ModelError> {
    let mut json = Vec::new();
    let end = body.read_into(&mut json, limit).await;
    match serde_json::from_slice::<IgnoredAny>(&json) {
        Ok(_) => String::from_utf8(json).map_err(malformed),
        Err(error) if error.is_eof() => Err(end.err().unwrap_or(truncated("the response ended"))),
        Err(error) => Err(malformed(error)),
    }
}

/// Breaks at `[DONE]`.
fn add_event(
    answer: &mut Assembler<'_>,
    event: &Sse,
    event_limit: usize,
) -> Result<ControlFlow<()>, ModelError> {
    match event.data.as_deref().unwrap_or_default().trim() {
        data if event.event.as_deref() == Some("error") => return Err(answer.failure(data)),
        "[DONE]" if answer.is_blank() => return Err(truncated("the stream was closed")),
        "[DONE]" => return Ok(ControlFlow::Break(())),
        "" | "null" => {}
        data if data.starts_with(':') => {}
        data => answer.add_chunk(data)?,
    }
    let limit = event_limit.saturating_mul(EVENTS_PER_ANSWER);
    if answer.bytes > limit {
        return Err(too_large("an answer", limit));
    }
    Ok(ControlFlow::Continue(()))
}

/// Whether the answer stands, now that the events have ended without `[DONE]`.
fn check_end(
    answer: &Assembler<'_>,
    error: Option<ModelError>,
    is_stream: bool,
) -> Result<(), ModelError> {
    match error {
        Some(error) if error.kind() == ModelErrorKind::Malformed => Err(error),
        // At worst, the usage is lost.
        _ if answer.has_finish_reason() => Ok(()),
        Some(error) => Err(error),
        None if is_stream || !answer.is_blank() => Err(truncated("the stream ended")),
        None => Err(malformed("the body is neither JSON nor an event stream")),
    }
}

fn header(response: &Response, name: HeaderName) -> &str {
    response.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}
