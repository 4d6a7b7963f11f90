//! Reading one stream of a program's output.

use std::borrow::Cow;

use tokio::io::{AsyncRead, AsyncReadExt};

use super::credentials::Credentials;

/// A longer line is passed on in pieces.
const MAX_LINE_BYTES: usize = 64 << 10;

/// Decides what is kept of a stream.
pub(crate) trait Excerpt {
    /// Comes before credentials are looked for, so that nothing it takes out can hide one.
    fn clean(text: &str) -> Cow<'_, str> {
        text.into()
    }

    fn push(&mut self, text: &str);

    /// The text, and whether any was left out.
    fn finish(self) -> (String, bool);
}

/// The start of a stream, as it was written.
pub(super) struct Start {
    text: String,
    max_bytes: usize,
    is_truncated: bool,
}

impl Start {
    pub(super) fn new(max_bytes: usize) -> Self {
        Self { text: String::new(), max_bytes, is_truncated: false }
    }
}

impl Excerpt for Start {
    fn push(&mut self, text: &str) {
        if !self.is_truncated {
            let room = self.max_bytes - self.text.len();
            self.text += &text[..text.floor_char_boundary(room)];
            self.is_truncated = text.len() > room;
        }
    }

    fn finish(self) -> (String, bool) {
        (self.text, self.is_truncated)
    }
}

/// Masks whole lines before anything is cut, since half a credential would not be recognised.
pub(super) struct Output<'a, E> {
    excerpt: E,
    credentials: &'a Credentials,
    pending: Vec<u8>,
}

impl<'a, E: Excerpt> Output<'a, E> {
    pub(super) fn new(excerpt: E, credentials: &'a Credentials) -> Self {
        Self { excerpt, credentials, pending: Vec::new() }
    }

    /// Reads on past any limit, so that the program is not held up.
    pub(super) async fn drain(&mut self, pipe: Option<impl AsyncRead + Unpin>) {
        let Some(mut pipe) = pipe else { return };
        let mut buffer = vec![0; 32 << 10];
        while let Ok(length @ 1..) = pipe.read(&mut buffer).await {
            self.pending.extend_from_slice(&buffer[..length]);
            self.pass_on(self.ready_bytes());
        }
    }

    pub(super) fn finish(mut self) -> (String, bool) {
        self.pass_on(self.pending.len());
        self.excerpt.finish()
    }

    /// Up to the last line's end. A line that is too long is split between words if it can be, and
    /// otherwise between characters.
    fn ready_bytes(&self) -> usize {
        let last = |is_wanted: fn(&u8) -> bool| self.pending.iter().rposition(is_wanted);
        match last(|byte| *byte == b'\n') {
            Some(end) => end + 1,
            None if self.pending.len() < MAX_LINE_BYTES => 0,
            None => last(|byte| b" \t\r\0\"".contains(byte))
                .map(|gap| gap + 1)
                .or_else(|| last(|byte| !(0x80..0xc0).contains(byte)).filter(|start| *start > 0))
                .unwrap_or(self.pending.len()),
        }
    }

    fn pass_on(&mut self, bytes: usize) {
        let text = String::from_utf8_lossy(&self.pending[..bytes]);
        self.excerpt.push(&self.credentials.mask_output(&E::clean(&text)));
        self.pending.drain(..bytes);
    }
}
