//! Refuses JSON text that could exhaust the stack or the memory, before a parser sees it.
//!
//! Once parsed, `{"a":1}` takes a hundred times its length. And Harness switches on `serde_json`'s
//! feature `raw_value`, with which a string under a reserved key is parsed as more JSON, out of any
//! limit's sight. So check text from outside first:
//!
//! ```
//! use harness_core::json::{check_outline, weigh};
//!
//! assert!(check_outline(br#"{"a": [1]}"#, 2).is_ok());
//! assert_eq!(check_outline(b"[[[]]]", 2).unwrap_err().to_string(), "nests deeper than 2");
//! assert!(weigh(br#"[{"a": 1}, {"a": 2}]"#, 2, 1000).is_err());
//! ```

use serde_json::Value;
use tokio::task::{JoinError, spawn_blocking};

/// How much memory the arrays, objects and keys of one text may take once parsed, unless a setting
/// says otherwise. It is room for 100,000 small objects, or two million numbers.
pub const TREE_BYTES: usize = 80 << 20;

const RESERVED_KEYS: &str = "$serde_json::private::";

// What `serde_json` and a common allocator spend on each part of a tree.
const ITEM: usize = size_of::<Value>();
const STRING: usize = 32;
const FIELD: usize = 72;
/// The first item brings room for four, and the first field a node with room for eleven.
const FILLED_ARRAY: usize = 144;
const FILLED_OBJECT: usize = 568;

/// Why a text was refused. Its message completes a sentence about the text.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum OutlineFault {
    /// It nests deeper than this limit.
    #[error("nests deeper than {0}")]
    TooDeep(usize),
    /// It has a [reserved key](is_reserved_key).
    #[error("has a key that starts with `{RESERVED_KEYS}`")]
    ReservedKey,
    /// Its arrays, objects and keys would take more memory than this limit.
    #[error("has so many small values that it would take over {0} bytes once parsed")]
    TooHeavy(usize),
}

/// Whether `serde_json` takes this key for a marker of its own, so that an object which has it
/// would not be read back as it was written.
pub fn is_reserved_key(key: &str) -> bool {
    key.starts_with(RESERVED_KEYS)
}

/// Checks only the depth, the keys and [`TREE_BYTES`]. The parser afterwards finds what else is wrong.
pub fn check_outline(json: &[u8], max_depth: usize) -> Result<(), OutlineFault> {
    if json.len() <= TREE_BYTES / FILLED_OBJECT && is_plain(json, max_depth) {
        return Ok(());
    }
    weigh(json, max_depth, TREE_BYTES).map(drop)
}

/// Like [`check_outline`] with another limit on the tree. It gives the text's weight, which is about
/// the memory that it will take as a [`Value`].
pub fn weigh(json: &[u8], max_depth: usize, max_tree_bytes: usize) -> Result<usize, OutlineFault> {
    let (mut depth, mut tree, mut rest) = (0_usize, 0_usize, json);
    while let [byte, after @ ..] = rest {
        let from_byte = std::mem::replace(&mut rest, after);
        let part = match byte {
            b'"' => {
                let string;
                (string, rest) = from_byte.split_at(string_length(from_byte));
                if is_reserved(string) && rest.trim_ascii_start().starts_with(b":") {
                    return Err(OutlineFault::ReservedKey);
                }
                STRING
            }
            b'[' | b'{' if depth == max_depth => return Err(OutlineFault::TooDeep(max_depth)),
            b'[' | b'{' => {
                depth += 1;
                match rest.trim_ascii_start() {
                    [b']' | b'}', ..] => 0,
                    _ if *byte == b'[' => FILLED_ARRAY,
                    _ => FILLED_OBJECT,
                }
            }
            b']' | b'}' => {
                depth = depth.saturating_sub(1);
                0
            }
            b',' => ITEM,
            b':' => FIELD,
            _ => 0,
        };
        tree = tree.saturating_add(part);
        if tree > max_tree_bytes {
            return Err(OutlineFault::TooHeavy(max_tree_bytes));
        }
    }
    Ok(tree.saturating_add(json.len()))
}

/// About the memory that `value` takes. It is no more than [`weigh`] gives for its text.
pub fn weight(value: &Value) -> usize {
    fn within(depth: u8, value: &Value) -> usize {
        // Anything deeper is refused later, and must not overflow the stack here.
        let inner = |value| depth.checked_sub(1).map_or(0, |depth| within(depth, value));
        match value {
            Value::String(text) => STRING + text.len(),
            Value::Array(items) if !items.is_empty() => {
                FILLED_ARRAY - ITEM + items.iter().map(|item| ITEM + inner(item)).sum::<usize>()
            }
            Value::Object(fields) if !fields.is_empty() => {
                let field = |(key, value): (&String, _)| STRING + key.len() + FIELD + inner(value);
                FILLED_OBJECT + fields.iter().map(field).sum::<usize>()
            }
            _ => 0,
        }
    }
    within(u8::MAX, value)
}

/// What an input of this weight costs while it is worked on. There is the input itself, the copy
/// that a handler or a model is given, and the one that is stored or sent back.
pub fn cost(weight: usize) -> usize {
    weight.saturating_mul(3)
}

/// Runs `work` on so many bytes of JSON. If that could hold up other tasks, it does so on one of
/// Tokio's blocking threads.
pub async fn offload<T: Send + 'static>(
    bytes: usize,
    work: impl FnOnce() -> T + Send + 'static,
) -> T {
    if bytes < 128 << 10 {
        return work();
    }
    match spawn_blocking(work).await.map_err(JoinError::try_into_panic) {
        Ok(output) => output,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop this task too.
        Err(Err(_)) => std::future::pending().await,
    }
}

/// The length of the string that `text` starts with, counting its quotes.
fn string_length(text: &[u8]) -> usize {
    let mut at = 1;
    while let Some(found) = text.get(at..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        if text[at + found] == b'"' {
            return at + found + 1;
        }
        at += found + 2;
    }
    text.len()
}

/// Most texts have too few brackets to be deep, and nothing that could spell `$`. Counting is many
/// times quicker than following strings, since the compiler does it for many bytes at once.
fn is_plain(json: &[u8], max_depth: usize) -> bool {
    let count = |either: u8, or: u8| -> usize {
        let block = |it: &[u8]| it.iter().map(|&b| u8::from(b == either || b == or)).sum::<u8>();
        json.chunks(128).map(|it| usize::from(block(it))).sum()
    };
    count(b'[', b'{') <= max_depth && count(b'$', b'\\') == 0
}

fn is_reserved(quoted_key: &[u8]) -> bool {
    matches!(quoted_key.get(1), Some(b'$' | b'\\'))
        && serde_json::from_slice::<String>(quoted_key).is_ok_and(|key| is_reserved_key(&key))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn repeated(item: &str, times: usize) -> Vec<u8> {
        format!("[{}]", vec![item; times].join(",")).into_bytes()
    }

    #[test]
    fn the_default_has_the_room_that_it_promises() {
        assert!(check_outline(&repeated(r#"{"a":1}"#, 100_000), 2).is_ok());
        assert!(check_outline(&repeated("1", 2_000_000), 2).is_ok());
        for (item, times) in [(r#"{"a":1}"#, 200_000), ("[1]", 1_000_000), ("1", 3_000_000)] {
            let refused = check_outline(&repeated(item, times), 2);
            assert!(matches!(refused, Err(OutlineFault::TooHeavy(TREE_BYTES))), "{item}");
        }
    }

    #[test]
    fn text_weighs_its_length_whatever_it_holds() {
        let text = serde_json::to_vec(&r#"{"a":[1,2]},\"#.repeat(1000)).unwrap();
        assert_eq!(weigh(&text, 0, STRING).unwrap(), text.len() + STRING);
    }

    #[test]
    fn a_value_weighs_about_what_its_text_does() {
        for item in [r#"{"a":1}"#, "{ }", "[[]]", "1", r#""text""#, r#"{"a":[1,2],"b":{"c":"d"}}"#]
        {
            let text = repeated(item, 100);
            let (of_text, value) = (weigh(&text, 9, usize::MAX), serde_json::from_slice(&text));
            let (of_text, of_value) = (of_text.unwrap(), weight(&value.unwrap()));
            assert!(
                (of_text * 4 / 5..=of_text).contains(&of_value),
                "{item}: {of_text} {of_value}"
            );
        }
    }

    #[tokio::test]
    async fn only_large_work_leaves_the_thread() {
        let thread = || std::thread::current().id();
        assert_eq!(offload(1000, thread).await, thread());
        assert_ne!(offload(1 << 20, thread).await, thread());
    }
}
