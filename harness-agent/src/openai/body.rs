//! Reads a response's body within the idle limit.

use std::time::Duration;

use bytes::Bytes;
use reqwest::Response;
use tokio::time::timeout;

use super::failure::{silent, too_large, truncated};
use crate::{internal::root_cause, model::ModelError};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub(super) struct Body {
    response: Response,
    idle_timeout: Duration,
    peeked: Option<Bytes>,
}

impl Body {
    pub(super) fn new(response: Response, idle_timeout: Duration) -> Self {
        Self { response, idle_timeout, peeked: None }
    }

    /// The next bytes, or `None` at a clean end.
    pub(super) async fn read(&mut self) -> Result<Option<Bytes>, ModelError> {
        if let Some(bytes) = self.peeked.take() {
            return Ok(Some(bytes));
        }
        let read = timeout(self.idle_timeout, self.response.chunk()).await;
        read.map_err(|_| silent(self.idle_timeout))?
            .map_err(|error| truncated(&format!("the connection broke ({})", root_cause(error))))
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
