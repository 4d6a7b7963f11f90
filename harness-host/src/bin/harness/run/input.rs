//! Messages and answers, from a person or from a pipe.

use std::{
    fs::File,
    io::{self, IsTerminal, Write},
};

use rustyline::{Behavior, Config, DefaultEditor, error::ReadlineError};
use tokio::io::{AsyncBufReadExt, BufReader, Lines, Stdin};

use super::keyboard;
use crate::{Result, terminal};

pub(super) enum Input {
    /// Standard input is a terminal.
    Person(Person),
    /// Standard input has a line for each message or answer.
    Pipe(Pipe),
    /// Standard input was part of the one message. Answers come from the terminal, if there is one.
    Spent(Option<File>),
}

pub(super) struct Person {
    /// Absent until the first prompt, and while a thread has it.
    editor: Option<Box<DefaultEditor>>,
    /// The terminal's own, while the editor has it raw.
    #[cfg(unix)]
    mode: Option<rustix::termios::Termios>,
}

pub(super) struct Pipe {
    lines: Lines<BufReader<Stdin>>,
    /// A line that was read as an answer, and turned out to be the next message.
    unread: Option<String>,
}

pub(super) enum Answer {
    Yes,
    No,
    /// Any other words, which the model gets as the reason for a no.
    Reason(String),
}

impl Answer {
    fn of(line: &str) -> Self {
        match line.trim().to_lowercase().as_str() {
            "y" | "yes" => Self::Yes,
            "" | "n" | "no" => Self::No,
            _ => Self::Reason(line.trim().to_owned()),
        }
    }
}

impl Input {
    pub(super) fn standard() -> Self {
        if !io::stdin().is_terminal() {
            let lines = BufReader::new(tokio::io::stdin()).lines();
            return Self::Pipe(Pipe { lines, unread: None });
        }
        Self::Person(Person {
            editor: None,
            #[cfg(unix)]
            mode: None,
        })
    }

    /// For a run whose one message has been given already.
    pub(super) fn for_answers() -> Self {
        if io::stdin().is_terminal() {
            return Self::standard();
        }
        // A question that goes to a log must not wait for someone who cannot see it.
        Self::Spent(io::stderr().is_terminal().then(keyboard::open_terminal).flatten())
    }

    pub(super) fn is_person(&self) -> bool {
        matches!(self, Self::Person(_))
    }

    /// Whether someone could answer a question. A pipe's lines were written without knowing it.
    pub(super) fn is_attended(&self) -> bool {
        matches!(self, Self::Person(_) | Self::Spent(Some(_)))
    }

    /// Asks until the line is not blank. `None` if the input ends first.
    pub(super) async fn words(&self, prompt: &str) -> Result<Option<String>> {
        loop {
            let typed = match self {
                Self::Person(_) => keyboard::ask(&io::stdin(), prompt).await,
                Self::Spent(Some(terminal)) => keyboard::ask(terminal, prompt).await,
                Self::Pipe(_) | Self::Spent(None) => return Ok(None),
            };
            match typed.map_err(unreadable)? {
                end if end.is_empty() => return Ok(None),
                blank if blank.trim().is_empty() => {}
                line => return Ok(Some(line.trim().to_owned())),
            }
        }
    }

    /// The next message, or `None` at the end. Drop this future only to end the program.
    pub(super) async fn message(&mut self) -> Result<Option<String>> {
        match self {
            Self::Person(person) => person.edit_line().await,
            Self::Pipe(pipe) => Ok(pipe.next_line().await.map_err(unreadable)?),
            Self::Spent(_) => Ok(None),
        }
    }

    /// Dropping this future loses no line.
    pub(super) async fn answer(&mut self, question: &str) -> Result<Answer> {
        let typed = match self {
            Self::Person(_) => keyboard::ask(&io::stdin(), question).await,
            Self::Spent(Some(terminal)) => keyboard::ask(terminal, question).await,
            Self::Pipe(pipe) => return Ok(pipe.answer(question).await.map_err(unreadable)?),
            Self::Spent(None) => {
                terminal::note(format_args!(
                    "{question}\n· rejected, since there is no terminal to ask at"
                ));
                return Ok(Answer::Reason("Nobody is at a terminal to approve it.".to_owned()));
            }
        };
        Ok(Answer::of(&typed.map_err(unreadable)?))
    }
}

impl Pipe {
    async fn next_line(&mut self) -> io::Result<Option<String>> {
        match self.unread.take() {
            Some(line) => Ok(Some(line)),
            None => self.lines.next_line().await,
        }
    }

    /// A script may give its yes or no in advance. Other words that come before the question cannot
    /// be about it, so they stay the next message.
    async fn answer(&mut self, question: &str) -> io::Result<Answer> {
        let is_ahead = self.unread.is_some()
            || !self.lines.get_ref().buffer().is_empty()
            || keyboard::has_input(&io::stdin());
        write!(io::stderr(), "{question}")?;
        let line = self.next_line().await?.unwrap_or_default();
        terminal::note("");
        Ok(match Answer::of(&line) {
            Answer::Reason(_) if is_ahead => {
                self.unread = Some(line);
                Answer::No
            }
            answer => answer,
        })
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

fn unreadable(error: impl std::fmt::Display) -> String {
    format!("standard input: {error}")
}
