//! What a model is shown of a command's output: its two ends, with no escape sequences.

use std::borrow::Cow;

use super::budget::{self, RESULT_BYTES};
use crate::access::Excerpt;

/// A result has two streams.
const STREAM_BYTES: usize = RESULT_BYTES / 2;
const START_BYTES: usize = STREAM_BYTES / 3;
/// A build or a test run says last what matters most.
const END_BYTES: usize = STREAM_BYTES - START_BYTES;

#[derive(Default)]
pub(super) struct Ends {
    start: String,
    /// What came after `start`, without the first `left_out` bytes.
    rest: String,
    left_out: usize,
}

impl Excerpt for Ends {
    fn clean(text: &str) -> Cow<'_, str> {
        if !text.contains('\x1b') {
            return text.into();
        }
        let mut plain = Plain(String::new());
        // A parser for each line, so that a sequence which never ends takes only its line with it.
        for line in text.split_inclusive('\n') {
            let content = line.trim_end_matches('\n');
            vte::Parser::new().advance(&mut plain, content.as_bytes());
            plain.0 += &line[content.len()..];
        }
        plain.0.into()
    }

    fn push(&mut self, mut text: &str) {
        if self.rest.is_empty() {
            let start = budget::start(text, START_BYTES - budget::size(&self.start));
            self.start += start;
            text = &text[start.len()..];
        }
        self.rest += text;
        let excess = self.rest.floor_char_boundary(self.rest.len().saturating_sub(END_BYTES));
        self.rest.drain(..excess);
        self.left_out += excess;
    }

    fn finish(self) -> (String, bool) {
        let end = budget::end(&self.rest, END_BYTES);
        match self.left_out + self.rest.len() - end.len() {
            0 => (self.start + end, false),
            left_out => (format!("{}\n[{left_out} bytes left out]\n{end}", self.start), true),
        }
    }
}

/// Collects all that is not part of an escape sequence.
struct Plain(String);

impl vte::Perform for Plain {
    fn print(&mut self, c: char) {
        self.0.push(c);
    }

    fn execute(&mut self, control: u8) {
        self.0.push(control.into());
    }
}
