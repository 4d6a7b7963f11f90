//! JSON helpers that behave the same whichever `serde_json` features the application switches on.

use std::io::{self, Write};

use harness_core::json::{OutlineFault, is_reserved_key, weigh};
pub(crate) use harness_core::json::{cost, offload, weight};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

/// The deepest nesting that is taken from anyone.
pub(crate) const MAX_DEPTH: usize = 128;

/// For this crate's own types, whose keys are all strings and which therefore always serialise.
pub(crate) fn encode(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("a type with only string keys serialises")
}

/// Gives `take` the pieces of what [`encode`] would write, for as long as it returns true, and says
/// whether it took them all.
fn encode_in_pieces(value: &impl Serialize, take: impl FnMut(&[u8]) -> bool) -> bool {
    struct Pieces<F>(F);

    impl<F: FnMut(&[u8]) -> bool> Write for Pieces<F> {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            (self.0)(bytes).then_some(bytes.len()).ok_or(io::ErrorKind::FileTooLarge.into())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    let written = serde_json::to_writer(Pieces(take), value);
    assert!(
        written.as_ref().err().is_none_or(|it| it.is_io()),
        "a type with only string keys serialises"
    );
    written.is_ok()
}

/// The length of what [`encode`] would give.
pub(crate) fn encoded_len(value: &impl Serialize) -> usize {
    let mut length = 0;
    encode_in_pieces(value, |piece| {
        length += piece.len();
        true
    });
    length
}

/// Like [`encode`], as a value.
pub(crate) fn to_value(value: &impl Serialize) -> Value {
    serde_json::to_value(value).expect("a type with only string keys serialises")
}

/// Text that [`encode`] cannot have written.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub(crate) struct Damaged(pub(crate) serde_json::Error);

/// Reads what [`encode`] wrote. A record wraps values that may each be [`MAX_DEPTH`] deep, so the
/// usual limit would refuse what was once accepted.
pub(crate) fn decode<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T, Damaged> {
    let mut deserializer = serde_json::Deserializer::from_str(text);
    deserializer.disable_recursion_limit();
    T::deserialize(&mut deserializer).map_err(Damaged)
}

/// Reads text from a provider.
#[cfg(any(feature = "provider", test))]
pub(crate) fn parse_foreign<'a, T: Deserialize<'a>>(text: &'a str) -> serde_json::Result<T> {
    harness_core::json::check_outline(text.as_bytes(), MAX_DEPTH).map_err(refuse)?;
    parse_checked(text)
}

/// Reads text from a model or a client, within `json_tree_bytes`.
pub(crate) fn parse_within<'a, T: Deserialize<'a>>(
    text: &'a str,
    tree_bytes: usize,
) -> serde_json::Result<T> {
    weigh(text.as_bytes(), MAX_DEPTH, tree_bytes).map_err(|fault| refuse(with_setting(fault)))?;
    parse_checked(text)
}

fn parse_checked<'a, T: Deserialize<'a>>(text: &'a str) -> serde_json::Result<T> {
    let mut deserializer = serde_json::Deserializer::from_str(text);
    // Its own limit is one less.
    deserializer.disable_recursion_limit();
    T::deserialize(&mut deserializer).and_then(|value| deserializer.end().map(|()| value))
}

/// Not `custom`, which would say that the text is JSON of the wrong shape.
fn refuse(fault: impl std::fmt::Display) -> serde_json::Error {
    serde_json::Error::io(io::Error::other(format!("it {fault}")))
}

pub(crate) fn with_setting(fault: OutlineFault) -> String {
    match fault {
        OutlineFault::TooHeavy(_) => format!("{fault} (`json_tree_bytes`)"),
        _ => fault.to_string(),
    }
}

/// The weight of text that was accepted once, and so is under no limit now.
pub(crate) fn weigh_stored(text: &str) -> usize {
    weigh(text.as_bytes(), usize::MAX, usize::MAX).unwrap_or(text.len())
}

pub(crate) fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// The SHA-256 of a value written with sorted keys and exact integers.
pub(crate) fn digest(value: &Value) -> String {
    digest_in_order(&Sorted(value))
}

/// The same for what holds only arrays, scalars and [`Sorted`] values. No copy of it is made.
pub(crate) fn digest_in_order(value: &impl Serialize) -> String {
    let mut hasher = Sha256::new();
    encode_in_pieces(value, |piece| {
        hasher.update(piece);
        true
    });
    hex::encode(hasher.finalize())
}

pub(crate) struct Sorted<'a>(pub(crate) &'a Value);

impl Serialize for Sorted<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Array(items) => serializer.collect_seq(items.iter().map(Sorted)),
            Value::Object(fields) => {
                let mut fields: Vec<_> = fields.iter().map(|(k, v)| (k, Sorted(v))).collect();
                fields.sort_unstable_by_key(|(key, _)| *key);
                serializer.collect_map(fields)
            }
            scalar => scalar.serialize(serializer),
        }
    }
}

/// Why `value` could not be stored and read back, if it could not.
pub(crate) fn unstorable(value: &Value) -> Option<String> {
    if !nests_within(value, MAX_DEPTH) {
        return Some(format!("is nested more than {MAX_DEPTH} deep"));
    }
    has_reserved_key(value).then(|| "has a key that cannot be stored".to_owned())
}

/// Whether `value` nests at most `depth` arrays and objects.
pub(crate) fn nests_within(value: &Value, depth: usize) -> bool {
    match value {
        Value::Array(items) => depth > 0 && items.iter().all(|v| nests_within(v, depth - 1)),
        Value::Object(fields) => depth > 0 && fields.values().all(|v| nests_within(v, depth - 1)),
        _ => true,
    }
}

/// Whether `value` has a key that `serde_json` takes for one of its own markers when it reads, so
/// that what is written would come back changed, or not at all.
pub(crate) fn has_reserved_key(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_reserved_key),
        Value::Object(fields) => {
            fields.iter().any(|(key, v)| is_reserved_key(key) || has_reserved_key(v))
        }
        _ => false,
    }
}

/// Whether `value` serialises to at most `limit` bytes. It stops counting at the limit.
pub(crate) fn fits_within(value: &Value, limit: usize) -> bool {
    let mut length = 0;
    encode_in_pieces(value, |piece| {
        length += piece.len();
        length <= limit
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn digest_of(text: &str) -> String {
        digest(&serde_json::from_str(text).unwrap())
    }

    #[test]
    fn digest_ignores_key_order_and_spacing() {
        assert_eq!(
            digest_of(r#"{"b": [{"y":1, "x":2}], "a":0}"#),
            sha256(r#"{"a":0,"b":[{"x":2,"y":1}]}"#)
        );
    }

    #[test]
    fn foreign_text_cannot_hide_nesting_in_a_string() {
        let hidden = r#"{"a": {"\u0024serde_json::private::RawValue": "[[1]]"}}"#;
        assert_eq!(serde_json::from_str::<Value>(hidden).unwrap()["a"][0][0], 1);
        assert!(parse_foreign::<Value>(hidden).unwrap_err().to_string().contains("has a key"));
        assert!(parse_foreign::<Value>(r#"{"a": "$serde_json::private::RawValue"}"#).is_ok());
    }

    #[test]
    fn digest_tells_large_integers_apart() {
        assert_ne!(digest_of("9007199254740992"), digest_of("9007199254740993"));
        assert_ne!(digest_of("18446744073709551614"), digest_of("18446744073709551615"));
    }
}
