//! Paths with parameters. axum's router cannot change while it serves, and these come and go.

use std::fmt;

use percent_encoding::percent_decode_str;

use crate::http::error::HttpError;

/// A path without the names of its parameters. Of two that fit a request, the lesser is the closer.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Pattern(Vec<Segment>);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Segment {
    Text(String),
    One,
    Rest,
}

impl Pattern {
    pub(super) fn of(path: &str) -> Self {
        let segment = |text: &str| match parameter(text) {
            Some(_) if text.starts_with("{*") => Segment::Rest,
            Some(_) => Segment::One,
            None => Segment::Text(text.to_owned()),
        };
        Self(path.split('/').map(segment).collect())
    }

    pub(super) fn fits(&self, path: &str) -> bool {
        let mut parts = self.split(path);
        let fits = |segment: &Segment| match (segment, parts.next()) {
            (Segment::Text(text), part) => part == Some(text),
            (Segment::One | Segment::Rest, part) => part.is_some_and(|part| !part.is_empty()),
        };
        self.0.iter().all(fits) && parts.next().is_none()
    }

    /// The name and the value of each parameter, for a `path` that fits the `template`.
    pub(super) fn parameters(
        &self,
        template: &str,
        path: &str,
    ) -> Result<Vec<(String, String)>, HttpError> {
        let pairs = template.split('/').zip(self.split(path));
        let named = pairs.filter_map(|(text, part)| Some((parameter(text)?, part)));
        let decode = |(name, part): (&str, &str)| match percent_decode_str(part).decode_utf8() {
            Ok(value) => Ok((name.to_owned(), value.into_owned())),
            Err(_) => Err(HttpError::invalid(format!("the path's `{name}` is not UTF-8"))),
        };
        named.map(decode).collect()
    }

    fn split<'a>(&self, path: &'a str) -> impl Iterator<Item = &'a str> + use<'a> {
        let takes_rest = self.0.last() == Some(&Segment::Rest);
        path.splitn(if takes_rest { self.0.len() } else { usize::MAX }, '/')
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().skip(1).try_for_each(|segment| match segment {
            Segment::Text(text) => write!(f, "/{text}"),
            Segment::One => f.write_str("/{}"),
            Segment::Rest => f.write_str("/{*}"),
        })
    }
}

/// The fault completes a sentence about the path.
pub(super) fn check(path: &str) -> Result<(), &'static str> {
    let segments: Vec<_> =
        path.strip_prefix('/').ok_or("must start with `/`")?.split('/').collect();
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._~:@".contains(&byte);
    for (index, text) in segments.iter().enumerate() {
        if !parameter(text).unwrap_or(text).bytes().all(is_plain) || text.starts_with(':') {
            return Err("may hold only letters, digits, `-._~:@`, and whole segments like `{id}`");
        } else if text.starts_with("{*") && index + 1 < segments.len() {
            return Err("may have `{*name}` only at its end");
        } else if parameter(text).is_some() && segments[..index].contains(text) {
            return Err("has two parameters of one name");
        }
    }
    Ok(())
}

fn parameter(segment: &str) -> Option<&str> {
    let name = segment.strip_prefix('{')?.strip_suffix('}')?;
    Some(name.strip_prefix('*').unwrap_or(name)).filter(|name| !name.is_empty())
}
