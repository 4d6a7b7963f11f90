//! Keeps the variables that a plugin is granted out of logs, diagnostics and errors.

use std::{cmp::Reverse, sync::Arc};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

/// A shorter value is a setting such as `1` or `UTC`, and masking it would garble every line.
const MIN_VALUE_BYTES: usize = 5;
/// Of a piece of a value, such as one line of a key.
const MIN_PIECE_BYTES: usize = 8;
/// They are no secret, and are a part of most paths.
const PUBLIC: [&str; 2] = ["HOME", "PATH"];
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Each text to mask with the name of its variable, longest first. It is cheap to clone.
#[derive(Clone, Default)]
pub(crate) struct Secrets(Arc<[(String, String)]>);

impl Secrets {
    /// The values that these variables of the host have now.
    pub(crate) fn of_variables(names: &[String]) -> Self {
        let names = names.iter().map(String::as_str).filter(|name| !PUBLIC.contains(name));
        Self::new(names.filter_map(|name| Some((name, std::env::var(name).ok()?))))
    }

    fn new<'a>(variables: impl Iterator<Item = (&'a str, String)>) -> Self {
        let mut secrets = Vec::new();
        for (name, value) in variables {
            secrets.extend(spellings(value.trim()).map(|text| (text, name.to_owned())));
        }
        secrets.sort_by_key(|(text, _)| Reverse(text.len()));
        Self(secrets.into())
    }

    /// Puts the variable's name in place of each secret, so that the text still makes sense.
    pub(crate) fn mask(&self, text: &str) -> String {
        let (mut masked, mut rest) = (String::with_capacity(text.len()), text);
        while let Some(next) = rest.chars().next() {
            // A line that was cut may end in the middle of a secret.
            let is_here = |secret: &str| {
                rest.starts_with(secret)
                    || (rest.len() >= MIN_PIECE_BYTES && secret.starts_with(rest))
            };
            match self.0.iter().find(|(secret, _)| is_here(secret)) {
                Some((secret, name)) => {
                    masked.extend(["[redacted ", name, "]"]);
                    rest = &rest[secret.len().min(rest.len())..];
                }
                None => {
                    masked.push(next);
                    rest = &rest[next.len_utf8()..];
                }
            }
        }
        masked
    }
}

/// The value and the pieces of it that get printed alone: as they are, in JSON, and in a URL.
fn spellings(value: &str) -> impl Iterator<Item = String> {
    let user_info = value.split_once("://").and_then(|(_, rest)| Some(rest.rsplit_once('@')?.0));
    let password = user_info.and_then(|it| Some(it.split_once(':')?.1));
    let whole = password.into_iter().chain([value]).filter(|it| it.len() >= MIN_VALUE_BYTES);
    let words = value.split_whitespace().filter(|it| it.len() >= MIN_PIECE_BYTES);
    whole.chain(words).flat_map(|text| {
        let json = serde_json::Value::from(text).to_string();
        let in_url = utf8_percent_encode(text, RESERVED).to_string();
        [text.to_owned(), json[1..json.len() - 1].to_owned(), in_url]
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_masked_however_it_is_printed() {
        for (value, printed, masked) in [
            ("sk-12345678", "key sk-12345678, sk-12345678.", "key [redacted X], [redacted X]."),
            ("sk-12345678\n", "«sk-12345678»", "«[redacted X]»"),
            ("sk-12345678", "cut at sk-12345", "cut at [redacted X]"),
            ("Bearer abcd1234", "token abcd1234 is bad", "token [redacted X] is bad"),
            ("BEGIN\nAAAABBBB\nCCCCDDDD", "CCCCDDDD", "[redacted X]"),
            ("a\"b\\c/d", r#"{"key":"a\"b\\c/d"}"#, r#"{"key":"[redacted X]"}"#),
            ("ab-c+d/e=", "GET /?key=ab-c%2Bd%2Fe%3D", "GET /?key=[redacted X]"),
            ("postgres://ada:hunter2@db/shop", "password=hunter2", "password=[redacted X]"),
            ("true", "it is true", "it is true"),
            ("", "anything", "anything"),
        ] {
            let secrets = Secrets::new([("X", value.to_owned())].into_iter());
            assert_eq!(secrets.mask(printed), masked);
        }
    }
}
