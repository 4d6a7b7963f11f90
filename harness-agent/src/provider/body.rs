//! Reads a response's body within the limits on waiting.

use std::{pin::Pin, time::Duration};

use bytes::Bytes;
use tokio::time::{Instant, Sleep, sleep};

use super::{
    client::Download,
    failure::{root_cause, silent, stalled, too_large, truncated},
};
use crate::model::ModelError;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Dropping it before its end aborts the request.
pub(super) struct Body {
    download: Download,
    idle_timeout: Duration,
    output_timeout: Duration,
    /// When the first read since the last output began.
    without_output_since: Option<Instant>,
    /// One timer serves every read. It is put off only when it fires too soon.
    silence: Pin<Box<Sleep>>,
    peeked: Option<Bytes>,
}

impl Body {
    pub(super) fn new(
        download: Download,
        idle_timeout: Duration,
        output_timeout: Duration,
    ) -> Self {
        Self {
            download,
            idle_timeout,
            output_timeout: output_timeout.max(idle_timeout),
            without_output_since: None,
            silence: Box::pin(sleep(idle_timeout)),
            peeked: None,
        }
    }

    /// The last bytes were more than a keep-alive.
    pub(super) fn note_output(&mut self) {
        self.without_output_since = None;
    }

    /// The next bytes, or `None` at a clean end.
    pub(super) async fn read(&mut self) -> Result<Option<Bytes>, ModelError> {
        if let Some(bytes) = self.peeked.take() {
            return Ok(Some(bytes));
        }
        let broke = |error| truncated(&format!("the connection broke ({})", root_cause(&error)));
        let start = Instant::now();
        if start - *self.without_output_since.get_or_insert(start) > self.output_timeout {
            return Err(stalled(self.output_timeout));
        }
        loop {
            tokio::select! {
                biased;
                bytes = self.download.next() => return bytes.map_err(broke),
                () = &mut self.silence => match self.idle_timeout.saturating_sub(start.elapsed()) {
                    Duration::ZERO => return Err(silent(self.idle_timeout)),
                    left => self.silence.set(sleep(left)),
                },
            }
        }
    }

    pub(super) async fn skip_rest(&mut self) {
        while let Ok(Some(_)) = self.read().await {}
    }

    /// Drops leading blanks and a byte order mark, and shows the byte that is now first.
    pub(super) async fn peek_content(&mut self) -> Result<u8, ModelError> {
        // Byte by byte, since a read can end inside the mark.
        let is_padding = |byte: &u8| byte.is_ascii_whitespace() || BYTE_ORDER_MARK.contains(byte);
        while let Some(bytes) = self.read().await? {
            if let Some(start) = bytes.iter().position(|byte| !is_padding(byte)) {
                self.peeked = Some(bytes.slice(start..));
                return Ok(bytes[start]);
            }
        }
        Err(truncated("the response ended"))
    }

    /// Reads the rest into `buffer`, up to `limit` bytes. After an error, it holds what did arrive.
    pub(super) async fn read_into(
        mut self,
        buffer: &mut Vec<u8>,
        limit: usize,
    ) -> Result<(), ModelError> {
        self.peek_content().await?;
        while let Some(bytes) = self.read().await? {
            buffer.extend_from_slice(&bytes);
            if buffer.len() > limit {
                buffer.truncate(limit);
                return Err(too_large("a body", limit));
            }
        }
        Ok(())
    }
}
