//! What an approver is shown of a call, beyond its input.

use std::sync::Arc;

use futures::future::BoxFuture;
use serde_json::Value;

use super::handler::{Call, HandlerError};
use crate::json;

pub(super) type Previewer =
    Arc<dyn Fn(&Value, Call) -> BoxFuture<'static, Result<Preview, HandlerError>> + Send + Sync>;

/// What a call would do, as plain text for its approver: a diff, a command, a message.
/// See [`Capability::preview`](crate::Capability::preview).
#[derive(Clone, Debug)]
#[must_use]
pub struct Preview {
    pub(super) text: String,
    is_binding: bool,
}

impl Preview {
    /// The approval covers this very text. It is made again before the call runs, and if it then
    /// differs the outcome is `APPROVAL_RESUME_MISMATCH`.
    pub fn binding(text: impl Into<String>) -> Self {
        Self { text: text.into(), is_binding: true }
    }

    /// For a call whose input alone says what it does. The text may have changed by the time it
    /// runs.
    pub fn informative(text: impl Into<String>) -> Self {
        Self { text: text.into(), is_binding: false }
    }

    pub(super) fn hash(&self) -> Option<Arc<str>> {
        self.is_binding.then(|| json::sha256(&self.text).into())
    }
}
