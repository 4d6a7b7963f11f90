//! Cutting text to a size as JSON, which is the form in which a model gets a result. An escape
//! makes a quote twice as long, and a control character six times.

/// For the text of one result. Its other fields fit in what is left of the 64 KiB that a model is
/// shown by default.
pub(super) const RESULT_BYTES: usize = 48 << 10;

pub(super) fn size(text: &str) -> usize {
    text.chars().map(size_of_char).sum()
}

/// The longest start of `text` that fits.
pub(super) fn start(text: &str, bytes: usize) -> &str {
    &text[..fitting(text.chars(), bytes)]
}

/// The longest end of `text` that fits.
pub(super) fn end(text: &str, bytes: usize) -> &str {
    &text[text.len() - fitting(text.chars().rev(), bytes)..]
}

/// Drops the items that do not fit in one result, and says whether there were any.
pub(super) fn truncate(items: &mut Vec<impl serde::Serialize>) -> bool {
    let (count, mut used) = (items.len(), 0);
    items.retain(|item| {
        used += serde_json::json!(item).to_string().len() + ",".len();
        used <= RESULT_BYTES
    });
    items.len() < count
}

/// The length in UTF-8 of as many of `chars` as fit.
fn fitting(chars: impl Iterator<Item = char>, bytes: usize) -> usize {
    let mut used = 0;
    let fits = |c: &char| {
        used += size_of_char(*c);
        used <= bytes
    };
    chars.take_while(fits).map(char::len_utf8).sum()
}

fn size_of_char(c: char) -> usize {
    match c {
        '"' | '\\' | '\n' | '\r' | '\t' | '\u{8}' | '\u{c}' => r"\n".len(),
        ..' ' => r"\u0000".len(),
        _ => c.len_utf8(),
    }
}
