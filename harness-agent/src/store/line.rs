//! A log's entry as a store is given it.
//!
//! A client that keeps no session sends its whole history each time, and every new session logs
//! the same tools. Such text is cut into a chain of parts, each named by the hash of its owner and
//! of all the text up to its end. Texts that start alike then start with the same parts, and an
//! entry need name only its last.

use sha2::{Digest, Sha256};

use super::Owner;
use crate::json;

/// A part and its row fill one of SQLite's pages.
const PART_BYTES: usize = 3900;
/// Shorter text is not worth a row and three index entries.
const MIN_SHARED_BYTES: usize = 512;
const HASH_BYTES: usize = 16;

#[derive(Clone, Debug)]
pub(crate) struct Line {
    /// The text before the parts.
    pub(super) head: String,
    pub(super) parts: Vec<Part>,
}

#[derive(Clone, Debug)]
pub(super) struct Part {
    pub(super) hash: String,
    /// The hash of the part before it.
    pub(super) parent: Option<String>,
    pub(super) text: String,
}

impl Line {
    /// `text`, of which other sessions of `owner` may repeat the bytes from `start` on.
    pub(crate) fn shared(text: String, start: usize, owner: &Owner) -> Self {
        let (head, mut rest) = text.split_at(start);
        if rest.len() < MIN_SHARED_BYTES {
            return text.into();
        }
        let mut so_far = Sha256::new_with_prefix(json::encode(owner));
        let mut parts = Vec::<Part>::new();
        while !rest.is_empty() {
            let length = (0..=PART_BYTES).rfind(|at| rest.is_char_boundary(*at));
            let (text, after) = rest.split_at(length.unwrap_or(rest.len()));
            so_far.update(text);
            parts.push(Part {
                hash: hex::encode(&so_far.clone().finalize()[..HASH_BYTES]),
                parent: parts.last().map(|it| it.hash.clone()),
                text: text.to_owned(),
            });
            rest = after;
        }
        Self { head: head.to_owned(), parts }
    }

    /// The hash of its last part, and the bytes of all of them.
    pub(super) fn tail(&self) -> (Option<String>, usize) {
        let bytes = self.parts.iter().map(|part| part.text.len()).sum();
        (self.parts.last().map(|part| part.hash.clone()), bytes)
    }
}

impl From<String> for Line {
    fn from(head: String) -> Self {
        Self { head, parts: Vec::new() }
    }
}
