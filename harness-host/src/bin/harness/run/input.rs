//! Lines from a person, who can edit them, or from a pipe.

use std::io::{self, IsTerminal, Write};

use rustyline::{Behavior, Config, DefaultEditor, error::ReadlineError};
use tokio::io::{AsyncBufReadExt, BufReader, Lines, Stdin};

use crate::{Result, terminal};

pub(super) enum Input {
    Pipe(Lines<BufReader<Stdin>>),
    Person(Person),
}

pub(super) struct Person {
    /// Absent until the first prompt, and while a thread has it.
    editor: Option<Box<DefaultEditor>>,
    /// The terminal's own, while the editor has it raw.
    #[cfg(unix)]
    mode: Option<rustix::termios::Termios>,
}

impl Input {
    pub(super) fn new() -> Self {
        if !io::stdin().is_terminal() {
            return Self::Pipe(BufReader::new(tokio::io::stdin()).lines());
        }
        Self::Person(Person {
            editor: None,
            #[cfg(unix)]
            mode: None,
        })
    }

    pub(super) fn is_person(&self) -> bool {
        matches!(self, Self::Person(_))
    }

    /// The next message, or `None` at the end. Drop this future only to end the program.
    pub(super) async fn message(&mut self) -> Result<Option<String>> {
        match self {
            Self::Pipe(lines) => Ok(lines.next_line().await.map_err(unreadable)?),
            Self::Person(person) => person.edit_line().await,
        }
    }

    /// The answer to `question`, which is empty if the input has ended. Dropping this future loses
    /// no line.
    pub(super) async fn answer(&mut self, shown: impl FnOnce(), question: &str) -> Result<String> {
        // A line that was entered before the question was shown is no answer to it.
        #[cfg(unix)]
        if self.is_person() {
            rustix::termios::tcflush(io::stdin(), rustix::termios::QueueSelector::IFlush).ok();
        }
        shown();
        write!(io::stderr(), "{question}")?;
        let line = match self {
            Self::Pipe(lines) => lines.next_line().await.map(Option::unwrap_or_default),
            Self::Person(_) => typed_line().await,
        };
        let line = line.map_err(unreadable)?;
        // Only a person's Enter has ended the line on the screen.
        if !line.ends_with('\n') {
            terminal::note("");
        }
        Ok(line)
    }
}

impl Person {
    async fn edit_line(&mut self) -> Result<Option<String>> {
        let config =
            Config::builder().auto_add_history(true).behavior(Behavior::PreferTerm).build();
        let mut editor = self
            .editor
            .take()
            .map_or_else(|| DefaultEditor::with_config(config).map(Box::new), Ok)?;
        #[cfg(unix)]
        {
            self.mode = rustix::termios::tcgetattr(io::stdin()).ok();
        }
        let reading = tokio::task::spawn_blocking(move || {
            loop {
                match editor.readline("> ") {
                    Err(ReadlineError::Interrupted) => terminal::note("· Ctrl-D leaves"),
                    line => return (editor, line),
                }
            }
        });
        let (editor, line) = reading.await?;
        self.editor = Some(editor);
        match line {
            Err(ReadlineError::Eof) => Ok(None),
            line => Ok(Some(line.map_err(unreadable)?)),
        }
    }
}

/// A signal can end the program while the editor has the terminal raw.
#[cfg(unix)]
impl Drop for Person {
    fn drop(&mut self) {
        if let (Some(mode), None) = (&self.mode, &self.editor) {
            rustix::termios::tcsetattr(io::stdin(), rustix::termios::OptionalActions::Now, mode)
                .ok();
            // Bracketed paste goes off too, and the prompt's line ends.
            if let Ok(mut terminal) = std::fs::OpenOptions::new().write(true).open("/dev/tty") {
                writeln!(terminal, "\x1b[?2004l").ok();
            }
        }
    }
}

/// Waits before it reads, since a read that was given up would take the editor's next keys.
#[cfg(unix)]
async fn typed_line() -> io::Result<String> {
    use rustix::event::{PollFd, PollFlags, Timespec, poll};

    let (input, mut line) = (io::stdin(), [0; 4096]);
    while poll(&mut [PollFd::new(&input, PollFlags::IN)], Some(&Timespec::default())).unwrap_or(0)
        == 0
    {
        tokio::time::sleep(std::time::Duration::from_millis(20)).await;
    }
    let length = rustix::io::read(&input, &mut line)?;
    Ok(String::from_utf8_lossy(&line[..length]).into())
}

#[cfg(not(unix))]
async fn typed_line() -> io::Result<String> {
    let mut line = String::new();
    BufReader::new(tokio::io::stdin()).read_line(&mut line).await.map(|_| line)
}

fn unreadable(error: impl std::fmt::Display) -> String {
    format!("standard input: {error}")
}
