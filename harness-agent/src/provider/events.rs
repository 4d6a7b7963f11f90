//! Cuts a body into server-sent events of a bounded size.

use std::{
    error::Error as _,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use async_stream::try_stream;
use bytes::Bytes;
use futures::{Stream, StreamExt};
use sse_stream::{Sse, SseByteStream};

use super::{
    body::Body,
    failure::{malformed, too_large},
};
use crate::model::ModelError;

/// The events of `body`. One with more than `limit` bytes of data is an error.
pub(super) fn parse(body: Body, limit: usize) -> impl Stream<Item = Result<Sse, ModelError>> {
    let saw_event = Arc::new(AtomicBool::new(false));
    SseByteStream::new(bounded_reads(body, limit, Arc::clone(&saw_event))).map(move |event| {
        saw_event.store(true, Relaxed);
        let event = event.map_err(unwrap_error)?;
        match &event.data {
            Some(data) if data.len() > limit => Err(too_large("an event", limit)),
            _ => Ok(event),
        }
    })
}

/// The parser would buffer an event that never ends, so its supply is cut off.
fn bounded_reads(
    mut body: Body,
    limit: usize,
    saw_event: Arc<AtomicBool>,
) -> impl Stream<Item = Result<Bytes, ModelError>> {
    // Field names and line ends need room too, or an event that fits could fail by how it is split.
    let max_backlog = limit.saturating_mul(2).saturating_add(1024);
    let mut backlog = Backlog::default();
    try_stream! {
        while let Some(bytes) = body.read().await? {
            yield bytes.clone();
            // The parser asks for more only once it has used up the last read.
            if saw_event.swap(false, Relaxed) {
                backlog = Backlog::default();
            } else if backlog.add(&bytes) > max_backlog {
                Err(too_large("an event", limit))?;
            }
        }
    }
}

/// Counts the bytes that the parser holds. Keep-alives, however many, are not among them.
#[derive(Default)]
struct Backlog {
    whole_lines: usize,
    open_line: usize,
    is_keep_alive: bool,
}

impl Backlog {
    /// Returns the new total.
    fn add(&mut self, bytes: &[u8]) -> usize {
        for piece in bytes.split_inclusive(|byte| matches!(byte, b'\r' | b'\n')) {
            if self.open_line == 0 {
                self.is_keep_alive = matches!(piece, [b':' | b'\r' | b'\n', ..]);
            }
            self.open_line += piece.len();
            if let [.., b'\r' | b'\n'] = piece {
                let line = std::mem::take(&mut self.open_line);
                self.whole_lines += if self.is_keep_alive { 0 } else { line };
            }
        }
        self.whole_lines + self.open_line
    }
}

fn unwrap_error(error: sse_stream::Error) -> ModelError {
    let ours = error.source().and_then(|source| source.downcast_ref::<ModelError>());
    ours.cloned().unwrap_or_else(|| malformed(error))
}
