//! Writing for people. Answers go to standard output, and all else to standard error.

use std::{
    fmt::Display,
    io::{self, IsTerminal, Write},
};

use comfy_table::Table;
use harness_agent::{EventKind, model::FinishReason};

const SUMMARY_CHARS: usize = 160;

/// Text from a model or a tool, with nothing that could drive the terminal or reorder a line.
fn inert(text: &str) -> String {
    let reorders = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let controls = |c: char| c.is_control() && !matches!(c, '\n' | '\t');
    text.replace('\r', "").replace(|c| controls(c) || reorders(c), "\u{fffd}")
}

/// One line, cut if it is long.
pub(crate) fn summary(text: &str) -> String {
    let mut line = inert(text).replace(['\n', '\t'], " ");
    if let Some((cut, _)) = line.char_indices().nth(SUMMARY_CHARS) {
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
    match reason {
        FinishReason::Length => note("· the answer was cut at the model's output limit"),
        FinishReason::ContentFilter => note("· the answer was cut by the provider's filter"),
        _ => {}
    }
}

pub(crate) fn report(error: &impl Display) {
    note(format_args!("harness: {error}"));
}

/// Shows a turn as it streams.
#[derive(Default)]
pub(crate) struct TurnView {
    in_line: bool,
    thinking: bool,
}

impl TurnView {
    pub(crate) fn show(&mut self, event: &EventKind) -> io::Result<()> {
        let was_thinking = std::mem::take(&mut self.thinking);
        match event {
            EventKind::Text { delta, .. } => {
                self.in_line = !delta.ends_with('\n');
                print(delta)?;
            }
            EventKind::Reasoning { .. } => {
                self.thinking = true;
                if !was_thinking && !self.in_line {
                    note("· thinking");
                }
            }
            EventKind::CallStarted { name, arguments, .. } => {
                self.aside(&format!("→ {name} {arguments}"))?;
            }
            EventKind::CallFinished { result, .. } => match result.clone().into_result() {
                Ok(data) => self.aside(&format!("← {data}"))?,
                Err(error) => self.aside(&format!("← {error}"))?,
            },
            _ => {}
        }
        Ok(())
    }

    pub(crate) fn end_line(&mut self) -> io::Result<()> {
        if std::mem::take(&mut self.in_line) { print("\n") } else { Ok(()) }
    }

    fn aside(&mut self, text: &str) -> io::Result<()> {
        self.end_line()?;
        note(summary(text));
        Ok(())
    }
}
