//! Cuts a body into server-sent events of a bounded size.
//!
//! A general parser would buffer an event that never ends, and would allocate for each event.

use std::mem::take;

use memchr::memchr2;

use super::failure::{malformed, too_large};
use crate::model::ModelError;

/// The room that a line has beyond the limit, for the name of its field.
const FIELD_NAME_BYTES: usize = 1024;

/// An event's name and its data. Either is empty if the event has none.
pub(super) type Event<'a> = (&'a str, &'a str);

/// It does no I/O, and gives the same events however the body is split.
#[derive(Default)]
pub(super) struct Parser {
    /// The most data that an event may have.
    limit: usize,
    /// The start of a line that the last read ended in.
    open_line: Vec<u8>,
    /// A line feed that comes next belongs to the last line's end.
    is_after_return: bool,
    name: Vec<u8>,
    /// Each line of it ends in a line feed.
    data: Vec<u8>,
    /// Whether `name` and `data` are those of an event that has been given out.
    is_spent: bool,
}

impl Parser {
    pub(super) fn new(limit: usize) -> Self {
        Self { limit, ..Self::default() }
    }

    /// Takes from `bytes` up to the end of the next event, or all of them if none ends there.
    pub(super) fn next(&mut self, bytes: &mut &[u8]) -> Result<Option<Event<'_>>, ModelError> {
        if take(&mut self.is_spent) {
            self.name.clear();
            self.data.clear();
        }
        while let Some(first) = bytes.first() {
            if take(&mut self.is_after_return) && *first == b'\n' {
                *bytes = &bytes[1..];
            }
            let end = memchr2(b'\n', b'\r', bytes).unwrap_or(bytes.len());
            if self.open_line.len() + end > self.limit.saturating_add(FIELD_NAME_BYTES) {
                return Err(too_large("an event", self.limit));
            }
            let line;
            (line, *bytes) = bytes.split_at(end);
            let Some(ending) = bytes.split_off_first() else {
                self.open_line.extend_from_slice(line);
                break;
            };
            self.is_after_return = *ending == b'\r';
            match take(&mut self.open_line) {
                start if !start.is_empty() => self.add_line(&[&start, line].concat())?,
                _ if !line.is_empty() => self.add_line(line)?,
                _ => return self.finish().map(Some),
            }
        }
        Ok(None)
    }

    /// Whether an event has begun, and all its lines so far are whole.
    pub(super) fn lacks_only_blank_line(&self) -> bool {
        !self.is_spent && !self.data.is_empty() && self.open_line.is_empty()
    }

    fn add_line(&mut self, line: &[u8]) -> Result<(), ModelError> {
        let mut parts = line.splitn(2, |byte| *byte == b':');
        let (field, value) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
        let value = value.strip_prefix(b" ").unwrap_or(value);
        match field {
            b"event" => value.clone_into(&mut self.name),
            b"data" if self.data.len() + value.len() > self.limit => {
                return Err(too_large("an event", self.limit));
            }
            b"data" => {
                self.data.extend_from_slice(value);
                self.data.push(b'\n');
            }
            _ => {}
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<Event<'_>, ModelError> {
        self.is_spent = true;
        self.data.pop();
        let text = |bytes| str::from_utf8(bytes).map_err(malformed);
        Ok((text(&self.name)?, text(&self.data)?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each event that has data, as `name=data`.
    fn parse(body: &[u8], read: usize) -> Result<Vec<String>, ModelError> {
        let (mut parser, mut events) = (Parser::new(100), Vec::new());
        for mut bytes in body.chunks(read) {
            while let Some((name, data)) = parser.next(&mut bytes)? {
                events.extend((!data.is_empty()).then(|| format!("{name}={data}")));
            }
        }
        Ok(events)
    }

    #[test]
    fn events_are_the_same_for_every_line_ending_and_every_split() {
        let body = ": ping\n\nevent: a\nid: 1\nevent:b\ndata:  é:\ndata\n: ping\ndata:x\n\n\
                    event: lost\n\n\ndata : no\ndata: y\n\ndata: cut\n";
        for ending in ["\n", "\r", "\r\n"] {
            let body = body.replace('\n', ending);
            for read in 1..=body.len() {
                assert_eq!(parse(body.as_bytes(), read).unwrap(), ["b= é:\n\nx", "=y"]);
            }
        }
    }

    #[test]
    fn only_what_is_kept_must_be_utf_8() {
        assert_eq!(parse(b": \xff\ndata: a\n\n", 1).unwrap(), ["=a"]);
        assert!(parse(b"data: \xff\n\n", 1).is_err());
        assert!(parse(b"event: \xff\n\n", 1).is_err());
    }
}
