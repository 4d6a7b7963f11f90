//! What the machine asks of whoever drives it.

use std::{sync::Arc, time::Duration};

use harness_core::PluginIdentity;
use serde_json::Value;

use crate::{page::Page, rpc_error::RpcCode};

/// Names one connection. No other ever has the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ConnectionId(pub(crate) u64);

/// Names one call. A page may use its own id again, but this is never repeated.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct CallKey {
    pub(crate) connection: ConnectionId,
    pub(crate) call_id: Arc<str>,
    pub(crate) number: u64,
}

/// One thing to do, in the order in which it is given.
#[derive(Debug)]
pub(crate) enum Output {
    /// Send `text` on the connection.
    Send { to: ConnectionId, text: String },
    /// Close the connection, which the machine has forgotten, and drop its calls.
    Close { connection: ConnectionId, why: Closed },
    /// Run the plugin's `method`, and give its result to
    /// [`handle_result`](crate::machine::Machine::handle_result).
    Call { key: CallKey, plugin: PluginIdentity, method: Arc<str>, arguments: Value, page: Page },
    /// Drop that call. A result for it would be ignored.
    Abort(CallKey),
    /// Tell the plugin of the page's event.
    Event { plugin: PluginIdentity, name: Arc<str>, payload: Value, page: Page },
    /// A call has ended, or was refused.
    Ended(RpcRecord),
}

/// Why a connection ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the messages say it")]
pub enum Closed {
    #[error("the page has left")]
    Left,
    #[error("the page has connected again")]
    Replaced,
    #[error("the frame is of an unknown version")]
    UnknownVersion,
    #[error("frames must be text")]
    BinaryFrame,
    #[error("`hello` must come first")]
    NoHello,
    #[error("that `pageId` is not this page's")]
    FalsePageId,
    #[error("the page did not keep up")]
    TooSlow,
    #[error("the host has too many pages (`bridge_connections`)")]
    TooManyPages,
    #[error("the host is shutting down")]
    ShuttingDown,
}

impl Closed {
    /// The code to close a WebSocket with.
    pub fn code(self) -> u16 {
        match self {
            Self::Left => 1000,
            Self::ShuttingDown => 1001,
            Self::UnknownVersion | Self::NoHello => 1002,
            Self::BinaryFrame => 1003,
            Self::FalsePageId | Self::TooSlow => 1008,
            Self::TooManyPages => 1013,
            Self::Replaced => 4000,
        }
    }
}

/// A call that has ended, without its arguments or its result.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RpcRecord {
    /// Who made it.
    pub page: Page,
    /// The plugin and revision that the page named.
    pub plugin: PluginIdentity,
    /// The method that it named.
    pub method: Arc<str>,
    /// Absent if it succeeded.
    pub error: Option<RpcCode>,
    /// How long it took.
    pub duration: Duration,
}

/// The pages that an event is for, among those that run the plugin.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Audience<'a> {
    /// Every one, whoever views it.
    All,
    /// The one with this id.
    Page(&'a str),
    /// Those of the actor with this id and tenant.
    Actor(&'a harness_core::Actor),
}

/// An event was too large, had no proper name, or could not be written as JSON.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unsendable(pub(crate) String);
