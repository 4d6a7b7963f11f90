//! The parts of an adapter for a provider that streams over HTTP.
//!
//! An adapter writes a request's body, and has a [`Decoder`] that reads its protocol's events into a
//! [`PartialAnswer`]. An [`Endpoint`] does the rest: connections, proxies, server-sent events, the
//! limits on size and silence, the meaning of error responses, and keeping keys out of errors.
//!
//! `docs/providers.md` has a whole adapter.

mod answer;
mod body;
mod client;
mod connect;
mod connection;
mod endpoint;
mod events;
mod failure;
mod known;
mod pool;
mod response;
mod secrets;

use std::ops::ControlFlow;

use serde::Deserialize;

pub use self::{
    answer::PartialAnswer,
    connect::{is_loopback, tls_config},
    endpoint::{Endpoint, EndpointBuilder, InvalidProvider},
};
use crate::{json, model::ModelError};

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
