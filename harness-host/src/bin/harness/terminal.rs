//! Writing for people. Answers go to standard output, and all else to standard error.

use std::{
    fmt::Display,
    io::{self, IsTerminal, Write},
};

use comfy_table::Table;
use harness_agent::model::FinishReason;

const SUMMARY_CHARS: usize = 160;
/// The smallest usual terminal.
const SCREEN_COLUMNS: usize = 80;
const SCREEN_ROWS: usize = 24;
const TAB_COLUMNS: usize = 8;
/// More lines than this that look the same are counted, and not shown.
const MAX_REPEATS: usize = 3;

/// Text from a model or a tool, with nothing that could drive the terminal or reorder a line.
/// Other invisible characters stay, since prose needs its joiners and selectors.
pub(crate) fn inert(text: &str) -> String {
    let reorders = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let controls = |c: char| c.is_control() && !matches!(c, '\n' | '\t');
    text.replace('\r', "").replace(|c| controls(c) || reorders(c), "\u{fffd}")
}

/// Text on which someone must decide, with an escape for each character that would not be seen.
pub(crate) fn spelled_out(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\n' | '\t' | ' '..='~' => shown.push(c),
            '\r' => shown.push('␍'),
            _ if is_unseen(c) => shown.extend(c.escape_unicode()),
            _ => shown.push(c),
        }
    }
    shown
}

fn is_unseen(c: char) -> bool {
    // Letters and marks by their class, but blank.
    let is_filler = matches!(c, '\u{115f}' | '\u{1160}' | '\u{3164}' | '\u{ffa0}' | '\u{2800}');
    let is_selector = matches!(c, '\u{34f}' | '\u{fe00}'..='\u{fe0f}' | '\u{e0100}'..='\u{e01ef}');
    let is_mute_mark = matches!(c, '\u{17b4}' | '\u{17b5}' | '\u{180b}'..='\u{180f}');
    // After a letter, so that an accent is not escaped for standing alone.
    is_filler || is_selector || is_mute_mark || format!("a{c}").escape_debug().count() > 2
}

/// Gives a count in place of each run of lines that look the same, and of each gap as wide as a
/// screen.
pub(crate) fn without_padding(text: &str) -> String {
    let mut shown = Vec::new();
    for run in Vec::from_iter(text.split('\n')).chunk_by(|a, b| a.trim_end() == b.trim_end()) {
        match run {
            [first, rest @ ..] if run.len() > MAX_REPEATS => {
                shown
                    .extend([without_gaps(first), format!("· and {} more such lines", rest.len())]);
            }
            _ => shown.extend(run.iter().map(|line| without_gaps(line))),
        }
    }
    shown.join("\n")
}

fn without_gaps(line: &str) -> String {
    let is_blank = |c: &char| matches!(c, ' ' | '\t');
    let chars = Vec::from_iter(line.chars());
    let runs = chars.chunk_by(|a, b| is_blank(a) && is_blank(b)).map(String::from_iter);
    let count_wide = |run: String| match columns(&run) >= SCREEN_COLUMNS {
        true => format!(" ·{} blanks· ", run.len()),
        false => run,
    };
    runs.map(count_wide).collect()
}

/// With a row to spare for a question or a prompt.
pub(crate) fn fits_a_screen(text: &str) -> bool {
    text.lines().map(|line| 1 + columns(line) / SCREEN_COLUMNS).sum::<usize>() < SCREEN_ROWS
}

/// At most, since no character is wider than its UTF-8 is long.
fn columns(line: &str) -> usize {
    line.len() + line.matches('\t').count() * (TAB_COLUMNS - 1)
}

/// One line with nothing unseen in it, cut if it is long.
pub(crate) fn summary(text: &str) -> String {
    cut(text, SUMMARY_CHARS)
}

pub(crate) fn cut(text: &str, chars: usize) -> String {
    let mut line = spelled_out(&inert(text)).replace(['\n', '\t'], " ");
    if let Some((cut, _)) = line.char_indices().nth(chars) {
        line.replace_range(cut.., "…");
    }
    line
}

/// Writes to standard output. A pipe or a file gets the text exactly.
pub(crate) fn print(text: &str) -> io::Result<()> {
    let mut out = io::stdout().lock();
    match out.is_terminal() {
        true => out.write_all(inert(text).as_bytes())?,
        false => out.write_all(text.as_bytes())?,
    }
    out.flush()
}

pub(crate) fn print_line(line: impl Display) -> io::Result<()> {
    print(&format!("{line}\n"))
}

pub(crate) fn print_table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> io::Result<()> {
    let mut table = Table::new();
    table.load_style(comfy_table::presets::NOTHING).set_header(header);
    table.add_rows(rows.into_iter().map(|row| row.map(|cell| summary(&cell))));
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    print_line(table.trim_fmt())
}

/// There is nowhere to report a failure of standard error, so it is ignored.
pub(crate) fn note(line: impl Display) {
    writeln!(io::stderr(), "{}", inert(&line.to_string())).ok();
}

pub(crate) fn note_if_cut(reason: &FinishReason) {
    if let Some(warning) = reason.warning() {
        note(format_args!("· {warning}"));
    }
}

pub(crate) fn report(error: &impl Display) {
    note(format_args!("harness: {error}"));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_unseen_is_spelled_out_for_a_decider_and_in_a_summary_but_not_in_prose() {
        for c in
            "\u{ad}\u{34f}\u{17b4}\u{180b}\u{180f}\u{200d}\u{2028}\u{2029}\u{2065}\u{fe0f}\u{e0041}"
                .chars()
        {
            let (text, spelled) = (format!("a{c}b"), format!("a{}b", c.escape_unicode()));
            assert_eq!([spelled_out(&text), summary(&text)], [&*spelled; 2]);
            assert_eq!(inert(&text), text);
        }
    }
}
