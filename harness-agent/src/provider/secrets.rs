//! Keeps credentials out of error messages, for providers that quote what they were sent.

use std::cmp::Reverse;

use secrecy::{ExposeSecret, SecretString};
use url::Url;

use crate::json;

/// Anything shorter could be part of an ordinary word.
const DISTINCTIVE_BYTES: usize = 8;
const MASK: &str = "[redacted]";

/// Longest first, so that masking one does not break up another that contains it.
pub(super) struct Secrets(Vec<SecretString>);

impl Secrets {
    /// The key always counts. Headers and the URL also carry plain settings such as `1` or `true`,
    /// so their short values do not.
    pub(super) fn new<'a>(
        key: Option<&'a str>,
        header_values: impl Iterator<Item = &'a str>,
        url: &'a Url,
    ) -> Self {
        // The credential in `Bearer abc` may be quoted without its scheme.
        let in_headers = header_values.flat_map(|value| value.split(' ').chain([value]));
        let query = url.query().unwrap_or_default().split('&');
        let in_query = query.filter_map(|pair| Some(pair.split_once('=')?.1));
        let as_sent = in_headers.chain(in_query).chain(url.password()).map(str::to_owned);
        let decoded = url.query_pairs().map(|(_, value)| value.into_owned());
        let others = as_sent.chain(decoded).filter(|value| value.len() >= DISTINCTIVE_BYTES);

        let mut all: Vec<_> = others.chain(key.map(str::to_owned)).flat_map(spellings).collect();
        all.sort_by_key(|secret| Reverse(secret.len()));
        all.dedup();
        Self(all.into_iter().map(SecretString::from).collect())
    }

    pub(super) fn redact(&self, message: String) -> String {
        self.0.iter().fold(message, |message, secret| match secret.expose_secret() {
            secret if secret.len() >= DISTINCTIVE_BYTES => message.replace(secret, MASK),
            secret => mask_whole_word(&message, secret),
        })
    }
}

/// Plain, and as JSON writers escape it: part of an error body may be shown as it came.
fn spellings(secret: String) -> [String; 3] {
    let quoted = json::encode(&secret);
    let escaped = &quoted[1..quoted.len() - 1];
    [escaped.replace('/', "\\/"), escaped.to_owned(), secret]
}

fn mask_whole_word(message: &str, word: &str) -> String {
    let (mut masked, mut copied) = (String::new(), 0);
    for (start, _) in message.match_indices(word) {
        let (before, after) = (&message[..start], &message[start + word.len()..]);
        if !before.ends_with(char::is_alphanumeric) && !after.starts_with(char::is_alphanumeric) {
            masked.extend([&message[copied..start], MASK]);
            copied = start + word.len();
        }
    }
    masked + &message[copied..]
}
