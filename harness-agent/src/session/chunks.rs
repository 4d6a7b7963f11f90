//! The pieces that an answer arrives in.
//!
//! Followers count them, so the log must be able to give each again. It still has the text only
//! once: an answer's entry has the lengths at which to cut it.

use crate::{
    model::{AssistantMessage, Chunk},
    record::{Entry, LogEvent},
};

/// A borrowed [`Chunk`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Piece<'a> {
    Text(&'a str),
    Reasoning(&'a str),
    /// No follower sees it. Format 1 logged these, and its ids count them.
    Call,
}

impl<'a> From<&'a Chunk> for Piece<'a> {
    fn from(chunk: &'a Chunk) -> Self {
        match chunk {
            Chunk::Text(text) => Self::Text(text),
            Chunk::Reasoning(text) => Self::Reasoning(text),
            Chunk::Call { .. } => Self::Call,
        }
    }
}

/// The text and reasoning of one attempt so far, in one buffer.
#[derive(Default)]
pub(super) struct Chunks {
    text: String,
    /// Where each chunk ends in the text, and whether it is reasoning.
    ends: Vec<(usize, bool)>,
}

impl Chunks {
    pub(super) fn len(&self) -> usize {
        self.ends.len()
    }

    pub(super) fn push(&mut self, piece: Piece<'_>) {
        if let Piece::Text(text) | Piece::Reasoning(text) = piece {
            self.text.push_str(text);
            self.ends.push((self.text.len(), matches!(piece, Piece::Reasoning(_))));
        }
    }

    /// All but the first `seen`.
    pub(super) fn after(&self, seen: usize) -> impl Iterator<Item = Piece<'_>> {
        (seen..self.len()).map(|index| {
            let start = index.checked_sub(1).map_or(0, |before| self.ends[before].0);
            match self.ends[index] {
                (end, true) => Piece::Reasoning(&self.text[start..end]),
                (end, false) => Piece::Text(&self.text[start..end]),
            }
        })
    }

    /// An event that spells out all but the first `seen`.
    pub(super) fn event(&self, seen: usize) -> LogEvent {
        let owned = |piece| match piece {
            Piece::Text(text) => Some(Chunk::Text(text.to_owned())),
            Piece::Reasoning(text) => Some(Chunk::Reasoning(text.to_owned())),
            Piece::Call => None,
        };
        LogEvent::Chunks { chunks: self.after(seen).filter_map(owned).collect() }
    }

    /// The lengths that cut `message` into these chunks. An adapter may have streamed something else.
    pub(super) fn lengths_in(&self, message: &AssistantMessage) -> Option<Vec<isize>> {
        let length = |piece| match piece {
            Piece::Text(text) => text.len().cast_signed(),
            Piece::Reasoning(text) => -text.len().cast_signed(),
            Piece::Call => 0,
        };
        let lengths = Vec::from_iter(self.after(0).map(length));
        cut(message, &lengths).eq(self.after(0)).then_some(lengths)
    }
}

/// A place among the chunks of one entry, from which the next is found at once.
#[derive(Default)]
pub(super) struct Cut {
    /// How many it has passed,
    pub(super) count: usize,
    /// and their bytes of each kind.
    text: usize,
    reasoning: usize,
}

impl Cut {
    /// The entry may hold its chunks in either form.
    pub(super) fn next<'a>(&mut self, entry: &'a Entry) -> Option<Piece<'a>> {
        match &entry.event {
            LogEvent::Chunks { chunks } => {
                chunks.get(self.count).map(Piece::from).inspect(|_| self.count += 1)
            }
            LogEvent::Answer(answer) => self.next_in(&answer.message, &entry.chunk_lengths),
            _ => None,
        }
    }

    /// It ends early at a length that does not fit.
    fn next_in<'a>(
        &mut self,
        message: &'a AssistantMessage,
        lengths: &[isize],
    ) -> Option<Piece<'a>> {
        let length = *lengths.get(self.count)?;
        let (whole, passed) = match length {
            ..0 => (&message.reasoning, &mut self.reasoning),
            0.. => (&message.content, &mut self.text),
        };
        let piece = whole[*passed..].get(..length.unsigned_abs())?;
        *passed += piece.len();
        self.count += 1;
        Some(if length < 0 { Piece::Reasoning(piece) } else { Piece::Text(piece) })
    }
}

fn cut<'a>(message: &'a AssistantMessage, lengths: &'a [isize]) -> impl Iterator<Item = Piece<'a>> {
    let mut cut = Cut::default();
    std::iter::from_fn(move || cut.next_in(message, lengths))
}

/// The chunks that an entry holds.
pub(super) fn pieces(entry: &Entry) -> impl Iterator<Item = Piece<'_>> {
    let mut cut = Cut::default();
    std::iter::from_fn(move || cut.next(entry))
}

#[cfg(test)]
mod tests {
    use super::{Piece::*, *};

    fn message(content: &str, reasoning: &str) -> AssistantMessage {
        let (content, reasoning) = (content.to_owned(), reasoning.to_owned());
        AssistantMessage { content, reasoning, ..AssistantMessage::default() }
    }

    #[test]
    fn only_a_message_that_holds_the_chunks_is_cut_into_them() {
        let mut chunks = Chunks::default();
        for piece in [Reasoning("hm"), Text("é"), Call, Reasoning("m"), Text(""), Text("b")] {
            chunks.push(piece);
        }
        assert_eq!(chunks.lengths_in(&message("éb", "hmm")), Some(vec![-2, 2, -1, 0, 1]));
        for other in [message("é", "hmm"), message("aéb", "hmm"), message("éb", "ahh")] {
            assert_eq!(chunks.lengths_in(&other), None);
        }
        assert_eq!(Vec::from_iter(chunks.after(3)), [Text(""), Text("b")]);
        assert_eq!(chunks.after(9).count(), 0);
    }

    #[test]
    fn damaged_lengths_cut_nothing_that_is_not_there() {
        for lengths in [[1, 1], [9, 1], [isize::MIN, 1]] {
            assert_eq!(cut(&message("éb", ""), &lengths).count(), 0);
        }
    }
}
