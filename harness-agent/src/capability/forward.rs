//! A capability that stands for others, as one fixed tool can for many that come and go.
//!
//! A call of the front becomes a call of the one behind, to which the policies of both apply.

use std::{sync::Arc, time::Duration};

use futures::future::BoxFuture;
use serde_json::Value;

use super::handler::HandlerError;

pub(super) type Forwarder =
    Arc<dyn Fn(&Value) -> BoxFuture<'static, Result<Forward, HandlerError>> + Send + Sync>;

/// The call that another is to become.
#[derive(Debug)]
pub struct Forward {
    /// A capability that is [behind](super::behind) the front one.
    pub id: String,
    /// Its input.
    pub input: Value,
    /// In place of its own.
    pub timeout: Option<Duration>,
}
