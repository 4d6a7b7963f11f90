//! Calls that one capability's handler makes to another.

use std::sync::Arc;

use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::{
    catalog::Target,
    handler::Call,
    info::CapabilityInfo,
    pipeline::{Checked, Pipeline},
    request::Request,
    trail::Denial,
};
use crate::{
    json,
    record::{CallError, Envelope, ErrorCode},
};

const MAX_DEPTH: u8 = 8;

impl Pipeline {
    pub(crate) async fn call_within(
        &self,
        outer: &Call,
        id: String,
        input: Value,
        cancel: CancellationToken,
    ) -> Envelope {
        let mut call = Call::new(Arc::clone(&outer.actor), outer.surface, cancel);
        (call.session_id, call.depth) = (outer.session_id.clone(), outer.depth + 1);
        if outer.running.as_ref().is_some_and(|it| it.idempotent) {
            // A repeat of the outer call must hand on the same idempotency key.
            call.execution_id = json::digest(&json!([outer.execution_id, id, input])).into();
        }
        let request = Request::new(Target::Id(id), outer.scope.clone(), Ok(Arc::new(input)), call);

        let Some(caller) = outer.running.as_deref() else {
            let error = denied("Only a handler can call another capability.");
            return self.turn_away(&request, error, "not_in_handler").into();
        };
        if outer.depth >= MAX_DEPTH {
            let error = denied(format!("Calls within calls may go only {MAX_DEPTH} deep."));
            return self.turn_away(&request, error, "nested_too_deep").into();
        }
        match self.check(request).await {
            Checked::Cleared(admitted) => match check_class(caller, admitted.info()) {
                Ok(()) => self.execute(admitted).await,
                Err(denial) => admitted.turn_back(denial).into(),
            },
            Checked::AtGate(gate) => {
                let error = denied("It needs approval, so another capability cannot call it.");
                gate.turn_back(error.because("nested_needs_approval")).into()
            }
            Checked::Refused(error) => error.into(),
        }
    }
}

/// What the outer capability says of itself decides whether it is run again after a crash.
fn check_class(outer: &CapabilityInfo, inner: &CapabilityInfo) -> Result<(), Denial> {
    let fault = if outer.side_effect.is_read_only() && !inner.side_effect.is_read_only() {
        "has side effects, which its caller says it has not"
    } else if outer.is_repeatable() && !inner.is_repeatable() {
        "is not idempotent, which its caller says it is"
    } else {
        return Ok(());
    };
    Err(denied(format!("`{}` {fault}.", inner.id)).because("nested_class"))
}

fn denied(message: impl Into<String>) -> CallError {
    CallError::new(ErrorCode::PolicyDenied, message)
}
