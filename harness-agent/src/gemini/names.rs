//! The names of models and of tools.

use std::borrow::Cow;

/// `None` for a model that is not Gemini. A name with no version is taken for the newest.
pub(super) fn generation(model: &str) -> Option<u8> {
    let version = model.split_once("gemini-")?.1.split(['-', '.']).next()?;
    Some(version.parse().unwrap_or(u8::MAX))
}

/// A tool's name must start with a letter or `_`, so one that does not gets a `_` before it. So does
/// one that could then be mistaken for it.
pub(super) fn to_wire(tool: &str) -> Cow<'_, str> {
    if needs_prefix(tool) { format!("_{tool}").into() } else { tool.into() }
}

pub(super) fn from_wire(tool: &str) -> &str {
    tool.strip_prefix('_').filter(|rest| needs_prefix(rest)).unwrap_or(tool)
}

fn needs_prefix(tool: &str) -> bool {
    tool.trim_start_matches('_').starts_with(|first: char| !first.is_ascii_alphabetic())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_comes_back_as_it_was() {
        for (name, wire) in
            [("a1", "a1"), ("_a", "_a"), ("_", "_"), ("1a", "_1a"), ("_1a", "__1a"), ("-", "_-")]
        {
            assert_eq!((&*to_wire(name), from_wire(wire)), (wire, name));
        }
    }
}
