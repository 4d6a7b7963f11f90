//! What an approver is shown of a call, beyond its input.

use std::sync::Arc;

use futures::future::BoxFuture;
use serde_json::Value;

use super::{
    handler::{Call, HandlerError},
    pipeline::{Pipeline, Screened},
    request::Request,
    resolve::changed_since_approval,
    run::consult,
    trail::Denial,
};
use crate::{
    json,
    record::{CallError, ErrorCode},
};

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

impl Pipeline {
    /// Made for an approver, and again to see that it is still what the approver saw.
    pub(super) async fn preview(
        &self,
        request: &Request,
        Screened { capability, attempt, demands, .. }: &Screened,
    ) -> Result<Option<Preview>, Denial> {
        let approved = request.grant.as_ref().and_then(|grant| grant.preview_hash.as_ref());
        if approved.is_none() && demands.is_empty() {
            return Ok(None);
        }
        let mut preview = None;
        if let Some(make) = &capability.preview {
            // Or it could show an approver what the redaction keeps from them.
            let mut input = attempt.input().clone();
            if let Some(redact) = &capability.redact_input {
                let failed = || CallError::internal().because("redaction_failed");
                input = redact.apply(input).ok_or_else(failed)?;
            }
            let making = async { make(&input, attempt.call.clone()).await };
            preview = Some(consult(&capability.info, self.settings.hook_timeout, making).await?);
        }

        let limit = self.settings.tool_result_bytes;
        if approved.is_some() && approved != preview.as_ref().and_then(Preview::hash).as_ref() {
            let error = changed_since_approval("what it would do has changed");
            return Err(error.because("preview_changed"));
        } else if preview.as_ref().is_some_and(|it| it.text.len() > limit) {
            // Cut short, it would hide part of what is approved.
            let message = format!(
                "The call did not run, because its preview is over the limit of {limit} bytes (`tool_result_bytes`)."
            );
            return Err(CallError::new(ErrorCode::ExecutionFailed, message).because("cannot_run"));
        }
        Ok(preview)
    }
}
