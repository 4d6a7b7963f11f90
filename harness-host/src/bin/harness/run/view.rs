//! Shows a turn as it streams, with one line for each call.

use std::{
    collections::HashMap,
    fmt::Display,
    io::{self, IsTerminal, Write},
};

use harness_agent::{Approval, EventKind};

use super::{brief, question};
use crate::{
    approvals,
    terminal::{note, print, summary},
};

/// Plain attributes, the usual character set, and long lines wrapped.
const PLAIN_TEXT: &str = "\x1b[0m\x1b(B\x0f\x1b[?7h";

#[derive(Default)]
pub(super) struct TurnView {
    in_line: bool,
    thinking: bool,
    /// The calls that have started, by id: each one's name, and how it is shown.
    calls: HashMap<String, (String, String)>,
    /// A terminal shows the latest call until its result takes that line.
    has_status: bool,
}

impl TurnView {
    pub(super) fn show(&mut self, event: &EventKind) -> io::Result<()> {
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
            EventKind::CallStarted { call_id, name, arguments, .. } => {
                self.end_line()?;
                let call = brief::call(name, arguments);
                if is_styled() {
                    self.status(format_args!("→ {call} …"))?;
                }
                self.calls.insert(call_id.clone(), (name.clone(), call));
            }
            EventKind::CallProgress { call_id, message, .. } => {
                self.end_line()?;
                let call = self.calls.get(call_id).map_or("", |(_, call)| call);
                let line = format!("→ {call} … {}", summary(message));
                if is_styled() { self.status(line)? } else { note(line) }
            }
            EventKind::CallFinished { call_id, result, .. } => {
                self.end_line()?;
                let (name, call) = self.calls.remove(call_id).unwrap_or_default();
                // A question is shown whole, once it is its turn to be answered.
                if name != question::TOOL_NAME || result.execution_id().is_none() {
                    note(format_args!("→ {call} ← {}", brief::result(&name, result)));
                }
            }
            EventKind::Discard { error: Some(error), wait_ms, .. } => {
                self.end_line()?;
                let seconds = wait_ms.unwrap_or_default() as f64 / 1000.0;
                let cause = summary(&error.to_string());
                note(format_args!("· trying again in {seconds:.1} s: {cause}"));
            }
            EventKind::AttachmentsOmitted(omission) => {
                self.end_line()?;
                note(format_args!("· {}", omission.message));
            }
            EventKind::Compacted { .. } => {
                self.end_line()?;
                note("· earlier messages were summarised, to fit the model's context");
            }
            _ => {}
        }
        Ok(())
    }

    /// With wrapping off, so that it stays on the one line that will be erased.
    fn status(&mut self, line: impl Display) -> io::Result<()> {
        self.has_status = true;
        write!(io::stderr(), "\x1b[?7l{line}\x1b[?7h")
    }

    /// A call that was cut off keeps its line, since it may have had an effect.
    pub(super) fn finish(mut self) -> io::Result<()> {
        self.end_line()?;
        self.calls.values().for_each(|(_, call)| note(format_args!("→ {call} ← interrupted")));
        Ok(())
    }

    pub(super) fn end_line(&mut self) -> io::Result<()> {
        if std::mem::take(&mut self.has_status) {
            write!(io::stderr(), "\r\x1b[K")?;
        }
        if std::mem::take(&mut self.in_line) { print("\n") } else { Ok(()) }
    }
}

/// At a terminal, a diff is coloured.
pub(super) fn show_approval(approval: &Approval) {
    let is_diff = approval.preview.as_ref().is_some_and(|it| it.starts_with("--- "));
    let is_coloured =
        is_diff && is_styled() && std::env::var_os("NO_COLOR").is_none_or(|it| it.is_empty());
    // Through a pipe such as `| tee`, the model's own escapes have reached the terminal.
    if is_styled() && !io::stdout().is_terminal() {
        write!(io::stderr(), "{PLAIN_TEXT}").ok();
    }
    let shown = approvals::describe(approval);
    for line in shown.lines() {
        let colour = match line.as_bytes() {
            _ if !is_coloured => None,
            [b'+', ..] => Some(32),
            [b'-', ..] => Some(31),
            [b'@', ..] => Some(36),
            _ => None,
        };
        match colour {
            Some(colour) => drop(writeln!(io::stderr(), "\x1b[{colour}m{line}\x1b[0m")),
            None => note(line),
        }
    }
}

fn is_styled() -> bool {
    io::stderr().is_terminal() && std::env::var_os("TERM").is_some_and(|it| it != "dumb")
}
