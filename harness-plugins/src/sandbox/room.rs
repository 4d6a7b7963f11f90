//! Keeps what callers send from filling a guest's heap, which would end every call in flight.

use std::collections::HashSet;

use tokio::sync::{Semaphore, SemaphorePermit};

/// A message below this never waits, so that large ones hold up only each other.
const SMALL_BYTES: usize = 16 << 10;

// What QuickJS allocates, rounded up.
const CONTAINER_BYTES: usize = 144;
const SLOT_BYTES: usize = 24;
const STRING_BYTES: usize = 32;
/// A key is stored once, however many objects have it, but each new one can make a new shape.
const NEW_KEY_BYTES: usize = 128;

/// The half of a guest's heap that the inputs of its calls may take together.
pub(super) struct Room {
    bytes: usize,
    /// In units of [`SMALL_BYTES`].
    free: Semaphore,
}

/// A message that no wait would make room for.
#[derive(Debug, thiserror::Error)]
#[error(
    "the input would take about {needed} bytes of the script's memory, and may take {limit}, \
     which is half of `script_memory_bytes`"
)]
pub(crate) struct TooLarge {
    needed: usize,
    limit: usize,
}

impl Room {
    pub(super) fn new(heap_bytes: usize) -> Self {
        let bytes = heap_bytes / 2;
        Self { bytes, free: Semaphore::new(units(bytes) as usize) }
    }

    /// What the message will take once the guest has parsed it.
    pub(super) fn measure(&self, json: &str) -> Result<usize, TooLarge> {
        let (needed, limit) = (footprint(json), self.bytes);
        if needed > limit { Err(TooLarge { needed, limit }) } else { Ok(needed) }
    }

    /// Waits until the calls in flight leave room for a message that [`measure`](Self::measure)
    /// has passed.
    pub(super) async fn reserve(&self, bytes: usize) -> Option<SemaphorePermit<'_>> {
        if bytes < SMALL_BYTES {
            return None;
        }
        self.free.acquire_many(units(bytes)).await.ok()
    }
}

fn units(bytes: usize) -> u32 {
    (bytes / SMALL_BYTES).try_into().unwrap_or(u32::MAX)
}

/// The text is the host's own, so it is valid and has no space between its tokens.
fn footprint(json: &str) -> usize {
    let (mut rest, mut keys, mut bytes) = (json.as_bytes(), HashSet::new(), 0);
    while let Some((first, after)) = rest.split_first() {
        rest = after;
        bytes += match first {
            b'{' | b'[' => CONTAINER_BYTES + SLOT_BYTES,
            b',' => SLOT_BYTES,
            b'"' => {
                let text;
                (text, rest) = split_string(rest);
                // One character beyond Latin-1 doubles the width of all the others.
                let size = STRING_BYTES + text.len() * if text.is_ascii() { 1 } else { 2 };
                match rest.first() {
                    Some(b':') if keys.insert(text) => NEW_KEY_BYTES + size,
                    Some(b':') => 0,
                    _ => size,
                }
            }
            _ => 0,
        };
    }
    bytes
}

/// What is before the closing quote, and what is after it.
fn split_string(json: &[u8]) -> (&[u8], &[u8]) {
    let mut is_escaped = false;
    let end = json.iter().position(|byte| {
        let is_end = !is_escaped && *byte == b'"';
        is_escaped = !is_escaped && *byte == b'\\';
        is_end
    });
    end.map_or((json, &[]), |end| (&json[..end], &json[end + 1..]))
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn punctuation_within_a_string_is_only_text() {
        assert_eq!(footprint(r#"["\"{[,\\",1]"#), footprint(r#"["1234567",1]"#));
    }

    #[test]
    fn a_large_message_waits_for_room_and_a_small_one_does_not() {
        let room = Room::new(2 << 20);
        let all = room.reserve(1 << 20).now_or_never().unwrap();
        assert!(room.reserve(SMALL_BYTES).now_or_never().is_none());
        assert!(room.reserve(SMALL_BYTES - 1).now_or_never().is_some());
        drop(all);
        assert!(room.reserve(1 << 20).now_or_never().is_some());
    }
}
