//! Replacing one passage of a text, and showing what that changes.

use std::time::{Duration, Instant};

use similar::{Algorithm, TextDiff, capture_diff_slices_deadline};

/// Past it a diff is still right, though longer than it need be.
const DIFF_TIMEOUT: Duration = Duration::from_secs(1);
const BYTE_ORDER_MARK: &str = "\u{feff}";

/// Line ends do not count in finding the passage, and its replacement gets those of the file.
pub(super) fn replace(text: &str, old: &str, new: &str) -> Result<String, String> {
    // A model may quote the mark, and leave it out of the replacement.
    let mark = if text.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK } else { "" };
    let [text, old, new] = [text, old, new].map(|it| it.strip_prefix(mark).unwrap_or(it));
    let unix = |text: &str| text.replace("\r\n", "\n");
    let (plain, old, new) = (unix(text), unix(old), unix(new));
    let first = old.chars().next().ok_or("`oldText` is empty; to create a file, write it")?;
    let start =
        plain.find(&old).ok_or("the passage is not in the file; read it, and quote it exactly")?;
    // From the next character on, since two places may overlap.
    let after = start + first.len_utf8();
    if let Some(again) = plain[after..].find(&old) {
        let line = |at: usize| 1 + plain[..at].matches('\n').count();
        let (first, second) = (line(start), line(after + again));
        return Err(format!(
            "the passage is at line {first} and again at line {second}; quote more of it"
        ));
    } else if old == new {
        return Err("`newText` is the same as `oldText`".to_owned());
    }

    let in_file = |at: usize| {
        let returns = text.match_indices("\r\n").enumerate();
        at + returns.take_while(|(earlier, (index, _))| index - earlier < at).count()
    };
    let (start, end) = (in_file(start), in_file(start + old.len()));
    let new = with_line_ends(&text[..start], &text[start..], &old, &new);
    Ok([mark, &text[..start], &new, &text[end..]].concat())
}

/// Gives each line of `new` the end of the line that it stands for in `old`, which begins `rest`.
fn with_line_ends(before: &str, rest: &str, old: &str, new: &str) -> String {
    let [old, new] = [old, new].map(|text| Vec::from_iter(text.split_inclusive('\n')));
    let are_crlf = |text: &str, at: usize| text[..at].ends_with('\r');
    let ends = rest.match_indices('\n').take(old.len()).map(|(at, _)| are_crlf(rest, at));
    let ends = Vec::from_iter(ends);
    let earlier = before.rfind('\n').is_some_and(|at| are_crlf(before, at));

    let deadline = Some(Instant::now() + DIFF_TIMEOUT);
    let mut text = String::new();
    for change in capture_diff_slices_deadline(Algorithm::Myers, &old, &new, deadline) {
        let was = change.old_range();
        for (offset, line) in new[change.new_range()].iter().enumerate() {
            let at = was.start + offset.min(was.len().saturating_sub(1));
            let is_crlf = *ends.get(at).or(ends.last()).unwrap_or(&earlier);
            text += &line.replace('\n', if is_crlf { "\r\n" } else { "\n" });
        }
    }
    text
}

/// A unified diff. With no `old`, the file is new.
pub(super) fn diff(path: &str, old: Option<&str>, new: &str) -> String {
    let diff = TextDiff::configure().timeout(DIFF_TIMEOUT).diff_lines(old.unwrap_or(""), new);
    // Quoted if need be, so that a name cannot pose as part of the diff.
    let path = path.escape_debug().to_string();
    format!("--- {}\n+++ {path}\n{}", old.map_or("/dev/null", |_| &path), diff.unified_diff())
}
