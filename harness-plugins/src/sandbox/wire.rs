//! The messages between host and guest, each one line of JSON. `js/channel.js` is the other end.

use std::{collections::BTreeMap, fmt, time::Duration};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, value::RawValue};

/// The longest line that a guest may send.
pub(super) const MAX_MESSAGE_BYTES: usize = 16 << 20;

/// What a guest can import, by path.
pub(crate) type Sources = BTreeMap<String, String>;

/// The first message, and the only one that Rust reads in the guest.
#[derive(Serialize, Deserialize)]
pub(super) struct Boot<S> {
    pub(super) budget: Budget,
    pub(super) sources: S,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Budget {
    pub(super) memory: usize,
    pub(super) stack: usize,
    pub(super) slice: Duration,
}

/// With no id, it wants no answer.
#[derive(Serialize)]
#[serde(tag = "type", rename = "call")]
pub(super) struct CallGuest<'a, A> {
    pub(super) id: Option<u64>,
    pub(super) to: &'a str,
    pub(super) args: A,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub(super) enum ToGuest {
    Abort { id: u64 },
    Resolve { id: u64, value: Value },
    Reject { id: u64, error: Refusal },
    Wake,
}

/// A script's own values stay raw, so that one which cannot be read fails only its own call.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum FromGuest {
    /// The oldest unanswered message has been handled, and the job queue is empty.
    Idle,
    /// It is still computing, and its meter is watching it.
    Heartbeat,
    Return {
        id: u64,
        value: Box<RawValue>,
    },
    Throw {
        id: u64,
        error: Thrown,
    },
    Request {
        id: u64,
        op: String,
        args: Box<RawValue>,
    },
    Cancel {
        id: u64,
    },
    /// Replaces any earlier wish to be woken.
    Wake {
        ms: Option<u64>,
    },
    Log {
        level: Level,
        text: String,
    },
    /// Its last message.
    Fatal {
        overrun: Option<Overrun>,
        error: Thrown,
    },
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Level {
    Debug,
    Info,
    Warn,
    Error,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Overrun {
    Time,
    Memory,
}

/// What a script threw.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Thrown {
    pub(crate) message: String,
    pub(crate) stack: String,
    /// It was made by `ctx.error`.
    pub(crate) public: bool,
}

impl Thrown {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), ..Self::default() }
    }

    /// The innermost file and line that are the script's own.
    pub(crate) fn place(&self) -> Option<(&str, usize)> {
        self.stack.lines().find_map(|frame| {
            // `at name (file:line:column)`, or `at file:line:column`.
            let frame = frame.trim().strip_prefix("at ")?;
            let named = frame.strip_suffix(')').and_then(|it| Some(it.split_once(" (")?.1));
            let (file, rest) = named.unwrap_or(frame).split_once(':')?;
            let line = rest.split(':').next()?.parse().ok()?;
            // The text of an `eval` or of a `JSON.parse` is `<input>`.
            (!file.starts_with('<')).then_some((file, line))
        })
    }
}

impl fmt::Display for Thrown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.place() {
            Some((file, line)) => write!(f, "{file}, line {line}: {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

/// Why the host did not do what a script asked. The script gets it as an `Error` with a `code`.
#[derive(Clone, Debug, Serialize, thiserror::Error)]
#[error("{message}")]
pub(crate) struct Refusal {
    pub(crate) code: String,
    pub(crate) message: String,
}

impl Refusal {
    pub(crate) fn new(code: &str, message: impl ToString) -> Self {
        Self { code: code.to_owned(), message: message.to_string() }
    }

    pub(crate) fn invalid(message: impl ToString) -> Self {
        Self::new("INVALID_ARGUMENT", message)
    }
}

/// Reads one of a script's own values.
pub(crate) fn decode<T: DeserializeOwned>(value: &RawValue) -> Result<T, Refusal> {
    harness_core::json::check_outline(value.get().as_bytes(), 127)
        .map_err(|fault| Refusal::invalid(format!("the value {fault}")))?;
    serde_json::from_str(value.get()).map_err(|error| {
        // A position in a message that the author never sees would only mislead.
        let position = format!(" at line {} column {}", error.line(), error.column());
        Refusal::invalid(error.to_string().trim_end_matches(&position))
    })
}

pub(super) fn encode(message: &impl Serialize) -> String {
    serde_json::to_string(message).expect("a message has only string keys")
}
