//! Refuses JSON text that could exhaust the stack, before a parser sees it.
//!
//! Harness switches on `serde_json`'s feature `raw_value`, with which a string under a reserved key
//! is parsed as more JSON, out of the depth limit's sight. So check text from outside first:
//!
//! ```
//! use harness_core::json::check_outline;
//!
//! assert!(check_outline(br#"{"a": [1]}"#, 2).is_ok());
//! assert_eq!(check_outline(b"[[[]]]", 2).unwrap_err().to_string(), "nests deeper than 2");
//! ```

const RESERVED_KEYS: &str = "$serde_json::private::";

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
}

/// Whether `serde_json` takes this key for a marker of its own, so that an object which has it
/// would not be read back as it was written.
pub fn is_reserved_key(key: &str) -> bool {
    key.starts_with(RESERVED_KEYS)
}

/// Checks only the depth and the keys. The parser afterwards finds what else is wrong.
pub fn check_outline(json: &[u8], max_depth: usize) -> Result<(), OutlineFault> {
    if is_plain(json, max_depth) {
        return Ok(());
    }
    let (mut depth, mut in_string, mut escaped, mut string_start) = (0_usize, false, false, None);
    for (at, byte) in json.iter().enumerate() {
        match (in_string, byte) {
            (true, _) if escaped => escaped = false,
            (true, b'\\') => escaped = true,
            (true, b'"') => in_string = false,
            (false, b'"') => (in_string, string_start) = (true, Some(at)),
            (false, b':') if string_start.take().is_some_and(|key| is_reserved(&json[key..at])) => {
                return Err(OutlineFault::ReservedKey);
            }
            (false, b'[' | b'{') if depth == max_depth => {
                return Err(OutlineFault::TooDeep(max_depth));
            }
            (false, b'[' | b'{') => depth += 1,
            (false, b']' | b'}') => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    Ok(())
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
