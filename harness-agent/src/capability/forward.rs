//! A capability that stands for others, as one fixed tool can for many that come and go.
//!
//! A call of the front becomes a call of the one behind, to which the policies of both apply.

use std::{sync::Arc, time::Duration};

use futures::future::BoxFuture;
use serde_json::Value;

use super::handler::HandlerError;

pub(super) type Forwarder =
    Arc<dyn Fn(&Value) -> BoxFuture<'static, Result<Forward, HandlerError>> + Send + Sync>;

/// The call that a call of a [front](super::Capability::forward) is to become. The policies of both
/// capabilities apply to it.
///
/// ```
/// use harness_agent::{Capability, Forward, NoInput};
/// use serde_json::{Value, json};
///
/// let sales = Capability::read("reports.sales", "Sum the sales.", |_: NoInput, _| async { Ok(7) });
/// let sales = sales.behind("report");
///
/// let report = Capability::read("report", "Run a report by its name.", |_: Value, _| async { Ok(()) });
/// let report = report.forward(|input| {
///     let id = format!("reports.{}", input["name"].as_str().unwrap_or_default());
///     async move { Ok(Forward::new(id, json!({}))) }
/// });
/// ```
#[derive(Debug)]
#[must_use]
pub struct Forward {
    pub(super) id: String,
    pub(super) input: Value,
    pub(super) timeout: Option<Duration>,
}

impl Forward {
    /// A call of `id`, which is found only if it is [behind](super::Capability::behind) that front.
    pub fn new(id: impl Into<String>, input: Value) -> Self {
        Self { id: id.into(), input, timeout: None }
    }

    /// Gives the call this timeout, in place of its capability's.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }
}
