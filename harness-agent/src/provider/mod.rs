//! The parts of an adapter for a provider that streams over HTTP.
//!
//! A [`Protocol`] writes a request's body, and has a [`Decoder`] that reads the events of a response
//! into a [`PartialAnswer`]. An [`Adapter`] does the rest: connections, proxies, server-sent events,
//! the limits on size and silence, the meaning of error responses, keeping keys out of errors, and
//! giving a provider's items back only to it.
//!
//! `docs/providers.md` has a whole protocol.

mod adapter;
mod answer;
mod body;
mod builder;
mod client;
mod connect;
mod connection;
mod endpoint;
mod events;
mod failure;
mod history;
mod known;
mod outgoing;
mod pool;
mod response;
pub mod schema;
mod secrets;
mod window;

use std::{fmt, ops::ControlFlow};

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::{
    adapter::Adapter,
    answer::{PartialAnswer, unknown_ending},
    builder::{AdapterBuilder, InvalidProvider},
    connect::{is_loopback, tls_config},
    history::{Base64, Past, PastCall, WireIds},
    outgoing::{Fields, Outgoing, ToolChoice},
};
use crate::{
    json,
    model::{ModelError, ModelErrorKind},
};

/// How a provider is asked, and how it answers. It does no I/O.
pub trait Protocol: Default + Send + Sync + 'static {
    /// Its name, which is part of the origin that the log keeps of an answer.
    const NAME: &str;
    /// The header whose whole value is the key. With none, the key is a bearer token.
    const KEY_HEADER: Option<&str> = None;
    /// The headers of every request.
    const HEADERS: &[(&str, &str)] = &[];
    /// The fields of a body that neither a body field nor a sampling setting may set.
    const OWN_FIELDS: &[&str] = &[];
    /// Texts in lower case, any of which shows that a request was refused over the
    /// [items](Past::items) in it. It is then sent once more without them.
    const STALE_MARKS: &[&str] = &[];
    /// Whether an answer can be [paused](PartialAnswer::is_paused).
    const PAUSES: bool = false;

    /// Writes a request.
    fn exchange(&self, outgoing: &Outgoing<'_>) -> Exchange;

    /// See [`Model::takes_output_schema`](crate::model::Model::takes_output_schema).
    fn takes_output_schema(&self, outgoing: &Outgoing<'_>, schema: &Value) -> bool {
        let _ = (outgoing, schema);
        false
    }
}

/// One request, and what is to read its response.
pub struct Exchange {
    path: String,
    body: String,
    decoder: Box<dyn Decoder>,
}

impl Exchange {
    /// Posts `body` as JSON to `path`, which is appended to the base URL and may have a query.
    ///
    /// # Panics
    ///
    /// If `body` cannot be written as JSON.
    pub fn new(path: impl Into<String>, body: &impl Serialize, decoder: impl Decoder) -> Self {
        Self { path: path.into(), body: json::encode(body), decoder: Box::new(decoder) }
    }
}

impl fmt::Debug for Exchange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Exchange").field("path", &self.path).finish_non_exhaustive()
    }
}

/// Reads one response in a provider's protocol. It does no I/O.
pub trait Decoder: Send + 'static {
    /// Adds a server-sent event to `answer`, and breaks at the protocol's mark of the end.
    ///
    /// `name` is empty if the event has none. Events that have no data, and those named `error`,
    /// never come here. If the body ends first, the answer stands only if it has a finish reason.
    fn event(
        &mut self,
        name: &str,
        data: &str,
        answer: &mut PartialAnswer,
    ) -> Result<ControlFlow<()>, DecodeError>;

    /// Adds a response that came as one JSON text, from a server that does not stream.
    fn whole(&mut self, json: &str, answer: &mut PartialAnswer) -> Result<(), DecodeError> {
        let _ = (json, answer);
        Err(DecodeError::malformed("it is not an event stream"))
    }

    /// Has the last word on an answer that has come to its end.
    fn end(&mut self, answer: &mut PartialAnswer) -> Result<(), DecodeError> {
        let _ = answer;
        Ok(())
    }
}

/// Why a [`Decoder`] ends the attempt.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum DecodeError {
    /// The provider reports an error in this text, which is read as an error response's body is.
    Reported(String),
    /// What came breaks the protocol, for this reason. If it has the usual shape of an error, that
    /// error is given instead.
    Malformed(String),
    /// The decoder knows what the failure is.
    Failed(ModelError),
}

impl DecodeError {
    /// A [`Malformed`](Self::Malformed) error.
    pub fn malformed(why: impl ToString) -> Self {
        Self::Malformed(why.to_string())
    }

    /// The provider has ended the answer with a word for a failure, and another attempt may succeed.
    pub fn gave_up(word: &str) -> Self {
        let message = format!("the provider gave up on the answer ({word})");
        ModelError::new(ModelErrorKind::Unavailable, message).into()
    }
}

impl From<ModelError> for DecodeError {
    fn from(error: ModelError) -> Self {
        Self::Failed(error)
    }
}

/// Parses a provider's JSON. It refuses what could not be stored and read back, such as values
/// that nest deeper than 128.
pub fn parse_json<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T, DecodeError> {
    json::parse_foreign(text).map_err(DecodeError::malformed)
}
