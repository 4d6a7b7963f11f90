//! Sends the request, and turns what comes back into chunks and the rest of an answer.

use std::{ops::ControlFlow, time::Duration};

use async_stream::try_stream;
use futures::Stream;
use http::{Method, header::CONTENT_TYPE};
use serde::de::IgnoredAny;
use tokio::time::timeout;

use super::{
    DecodeError, Decoder, Exchange, PartialAnswer,
    body::Body,
    endpoint::{Endpoint, Options},
    events::{Event, Parser},
    failure::{Failure, classify, holds_error, malformed, too_large, truncated},
};
use crate::model::{Chunk, ModelError};

/// An answer may be as large as this many events.
const EVENTS_PER_ANSWER: usize = 8;
/// How long to wait, after the last event, for the body to end. Only then can its connection be reused.
const END_OF_BODY_GRACE: Duration = Duration::from_millis(50);

pub(super) fn stream<'a>(
    endpoint: &'a Endpoint,
    Exchange { path, body: request, mut decoder }: Exchange,
    answer: &'a mut PartialAnswer,
) -> impl Stream<Item = Result<Chunk, Failure>> {
    try_stream! {
        let options = &endpoint.options;
        let limit = options.max_event_bytes;
        let (is_labelled_stream, mut body) = {
            // The head shares the connection's buffer, so it must not outlive this block.
            let (head, body) = endpoint.send(Method::POST, &path, request).await?.into_parts();
            let label = head.headers.get(CONTENT_TYPE);
            (label.is_some_and(|it| it.as_bytes().starts_with(b"text/event-stream")), body)
        };

        // Servers mislabel their bodies, so the first character has the last word.
        match body.peek_content().await? {
            b'<' => Err(malformed("the body is a web page; check the base URL"))?,
            b'{' | b'[' => {
                let json = read_json(body, limit).await?;
                decoder.whole(&json, answer).map_err(|error| explain(error, &json, options))?;
            }
            first => {
                let is_stream = is_labelled_stream || matches!(first, b':' | b'd');
                let mut parser = Parser::new(limit);
                loop {
                    let before = answer.bytes;
                    // The bytes are dropped at once, so the connection can use its buffer again.
                    let flow = match body.read().await {
                        Ok(Some(bytes)) => {
                            add_events(&mut parser, &bytes, &mut *decoder, answer, options)
                        }
                        // Anthropic has been seen to end a body one line feed short.
                        Ok(None) if parser.lacks_only_blank_line() => {
                            add_events(&mut parser, b"\n\n", &mut *decoder, answer, options)
                        }
                        end => break check_end(answer, end.err(), is_stream)?,
                    };
                    if answer.bytes > before {
                        body.note_output();
                    }
                    for chunk in answer.chunks.drain(..) {
                        yield chunk;
                    }
                    if flow?.is_break() {
                        timeout(END_OF_BODY_GRACE, body.skip_rest()).await.ok();
                        break;
                    }
                }
            }
        }
        decoder.end(answer).map_err(|error| explain(error, "", options))?;
        for chunk in answer.chunks.drain(..) {
            yield chunk;
        }
    }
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

/// Adds the events that end in `bytes`. The chunks of one that fails are not passed on.
fn add_events(
    parser: &mut Parser,
    mut bytes: &[u8],
    decoder: &mut dyn Decoder,
    answer: &mut PartialAnswer,
    options: &Options,
) -> Result<ControlFlow<()>, Failure> {
    while let Some(event) = parser.next(&mut bytes)? {
        let sound = answer.chunks.len();
        let flow = add_event(decoder, event, answer, options);
        if flow.inspect_err(|_| answer.chunks.truncate(sound))?.is_break() {
            return Ok(ControlFlow::Break(()));
        }
    }
    Ok(ControlFlow::Continue(()))
}

fn add_event(
    decoder: &mut dyn Decoder,
    (name, data): Event<'_>,
    answer: &mut PartialAnswer,
    options: &Options,
) -> Result<ControlFlow<()>, Failure> {
    let data = data.trim();
    let flow = match name {
        "error" => Err(DecodeError::Reported(data.to_owned())),
        _ if data.is_empty() => Ok(ControlFlow::Continue(())),
        name => decoder.event(name, data, answer),
    };
    let limit = options.max_event_bytes.saturating_mul(EVENTS_PER_ANSWER);
    match flow.map_err(|error| explain(error, data, options))? {
        _ if answer.bytes > limit => Err(too_large("an answer", limit).into()),
        ControlFlow::Break(()) if answer.is_blank() => {
            Err(truncated("the stream was closed").into())
        }
        flow => Ok(flow),
    }
}

/// What a decoder's `error` over `text` means to the turn.
fn explain(error: DecodeError, text: &str, options: &Options) -> Failure {
    let reported = |report: &str| classify(None, None, report, options);
    match error {
        DecodeError::Reported(report) => reported(&report),
        DecodeError::Malformed(_) if holds_error(text) => reported(text),
        DecodeError::Malformed(why) => malformed(why).into(),
        DecodeError::Failed(error) => error.into(),
    }
}

/// Whether the answer stands, now that the events have ended without the mark of their end.
fn check_end(
    answer: &PartialAnswer,
    error: Option<ModelError>,
    is_stream: bool,
) -> Result<(), ModelError> {
    match error {
        // At worst, the usage is lost.
        _ if answer.finish_reason.is_some() => Ok(()),
        Some(error) => Err(error),
        None if is_stream || !answer.is_blank() => Err(truncated("the stream ended")),
        None => Err(malformed("the body is neither JSON nor an event stream")),
    }
}
