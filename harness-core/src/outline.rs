//! Refuses JSON text that could exhaust the stack, before a parser sees it.

/// `serde_json` parses the string under such a key as more JSON, out of the depth limit's sight.
pub const RESERVED_KEYS: &str = "$serde_json::private::";

/// Its message completes a sentence about the text.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum OutlineFault {
    /// With the limit.
    #[error("nests deeper than {0}")]
    TooDeep(usize),
    /// See [`RESERVED_KEYS`].
    #[error("has a key that starts with `{RESERVED_KEYS}`")]
    ReservedKey,
}

/// The parser afterwards finds what else is wrong.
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
        && serde_json::from_slice::<String>(quoted_key).is_ok_and(|k| k.starts_with(RESERVED_KEYS))
}
