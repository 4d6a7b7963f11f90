//! How a server presents itself and its results.

use serde_json::{Value, json};

use crate::{Envelope, Filter};

/// How an [`McpServer`](super::McpServer) presents itself and its results.
pub trait Face: Send + Sync {
    /// What a client's model is told of the server.
    fn instructions(&self) -> &str;

    /// The tools to list. To keep one from being called, use a policy.
    fn filter(&self) -> Filter;

    /// A call's structured content, which is an error or is not.
    fn present(&self, envelope: Envelope) -> Result<Value, Value>;
}

pub(super) struct Envelopes;

impl Face for Envelopes {
    fn instructions(&self) -> &str {
        "Each result has a `status`: `ok`, `error`, `deferred` or `approval-required`. A deferred \
         call has started; pass its `executionId` to `deferred_result` later. The last means that \
         the call has not run, and will run by itself if a person approves it. Tell the user, and \
         pass its `approvalId` to `approval_status` later to get the outcome."
    }

    fn filter(&self) -> Filter {
        Filter::default()
    }

    fn present(&self, envelope: Envelope) -> Result<Value, Value> {
        if envelope.code().is_some() { Err(json!(envelope)) } else { Ok(json!(envelope)) }
    }
}
