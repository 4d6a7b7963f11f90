//! The one way to a handler.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::Duration,
};

use harness_core::{Cause, Context, Lease};
use serde_json::Value;
use tokio::time::{sleep, timeout};

use super::{
    catalog::{CapabilityInfo, Registered, Target},
    handler::{Bound, Call, Failure, HandlerError},
    schema::detail,
};
use crate::{
    json,
    record::{CallError, Envelope, ErrorCode, Execution},
    scope::Scope,
};

/// How long a handler has between its cancellation signal and being dropped.
const WIND_DOWN: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub(crate) struct Pipeline {
    pub(crate) ctx: Context,
    pub(crate) max_output_bytes: usize,
}

pub(crate) struct Request<'a> {
    pub(crate) target: Target<'a>,
    pub(crate) scope: &'a Scope,
    /// Text that did not parse is carried this far, so that only a visible capability reports it.
    pub(crate) input: serde_json::Result<Value>,
    pub(crate) call: Call,
}

/// A call that has passed every check. Only [`Pipeline::admit`] makes one, and only one of these
/// reaches a handler. The caller records the start between the two.
pub(crate) struct Admitted {
    capability: Lease<Arc<Registered>>,
    input: Value,
    handler: Bound,
    call: Call,
    max_output_bytes: usize,
    /// Whether an earlier start of this execution may have had its effect.
    in_doubt: bool,
}

impl Pipeline {
    pub(crate) fn admit(&self, request: Request<'_>) -> Result<Admitted, CallError> {
        let capability = self.resolve(&request).ok_or_else(not_found)?;
        let (input, handler) = validate(&capability, request.input).map_err(invalid_input)?;
        let max_output_bytes = self.max_output_bytes;
        Ok(Admitted {
            capability,
            input,
            handler,
            call: request.call,
            max_output_bytes,
            in_doubt: false,
        })
    }

    fn resolve(&self, request: &Request<'_>) -> Option<Lease<Arc<Registered>>> {
        loop {
            let snapshot = self.ctx.snapshot();
            let entry = request.target.resolve(&snapshot, request.scope, request.call.surface)?;
            // With no lease, it was replaced after the snapshot, and the next has its successor.
            if let Some(lease) = entry.lease() {
                return Some(lease);
            }
        }
    }
}

fn validate(
    capability: &Registered,
    input: serde_json::Result<Value>,
) -> Result<(Value, Bound), Vec<Value>> {
    let input = input.map_err(|error| vec![detail("", format!("not valid JSON: {error}"))])?;
    capability.input.check(&input)?;
    // Binding runs the application's own `Deserialize`.
    let bound = catch_unwind(AssertUnwindSafe(|| (capability.handler)(&input)));
    let bound = bound.map_err(|_| vec![detail("", "the capability could not read it")])?;
    Ok((input, bound.map_err(|error| vec![detail("", error)])?))
}

impl Admitted {
    pub(crate) fn info(&self) -> &CapabilityInfo {
        &self.capability.info
    }

    pub(crate) fn execution(&self) -> Execution {
        Execution {
            id: self.call.execution_id.to_string(),
            capability_id: self.info().id.clone(),
            side_effect: self.info().side_effect,
            repeatable: self.info().is_repeatable(),
            input_hash: json::digest(&self.input),
        }
    }

    /// Lets this stand in for an execution that started and has no result, if that is safe: both
    /// only read, or both are the same idempotent call.
    pub(crate) fn repeating(self, first: &Execution) -> Result<Self, CallError> {
        let now = self.execution();
        let both_read = first.side_effect.is_read_only() && now.side_effect.is_read_only();
        let same =
            (&first.capability_id, &first.input_hash) == (&now.capability_id, &now.input_hash);
        let is_safe = both_read || (first.repeatable && now.repeatable && same);
        is_safe
            .then_some(Self { in_doubt: !both_read, ..self })
            .ok_or_else(CallError::outcome_unknown)
    }

    pub(crate) async fn execute(self) -> Envelope {
        let Self { capability, handler, call, max_output_bytes, in_doubt, .. } = self;
        if call.is_cancelled() {
            let error =
                if in_doubt { CallError::outcome_unknown() } else { CallError::not_started() };
            return error.into();
        }
        let output = run(&capability, handler, call).await;
        output.and_then(|output| check_output(&capability, output, max_output_bytes)).into()
    }
}

async fn run(
    capability: &Lease<Arc<Registered>>,
    handler: Bound,
    mut call: Call,
) -> Result<Value, CallError> {
    let info = &capability.info;
    let signal = call.cancel.child_token();
    call.cancel = signal.clone();
    let mut running = std::pin::pin!(Cause::catch(async { Ok(handler(call).await) }));

    let code = tokio::select! {
        biased;
        () = signal.cancelled() => ErrorCode::Cancelled,
        () = capability.cancelled() => ErrorCode::Cancelled,
        outcome = &mut running => {
            return outcome.unwrap_or_else(|panic| Err(panic.into())).map_err(|e| failed(info, e));
        }
        () = sleep(info.timeout) => ErrorCode::Timeout,
    };
    signal.cancel();
    match timeout(WIND_DOWN, running).await {
        // A write that is known to have happened must not be reported as one that may have.
        Ok(Ok(Ok(output))) if !info.side_effect.is_read_only() => Ok(output),
        _ => Err(interrupted(info, code)),
    }
}

fn check_output(capability: &Registered, output: Value, limit: usize) -> Result<Value, CallError> {
    let fault = if !json::nests_within(&output, json::MAX_DEPTH) {
        format!("is nested more than {} deep", json::MAX_DEPTH)
    } else if !json::fits_within(&output, limit) {
        format!("is over the limit of {limit} bytes (`tool_result_bytes`)")
    } else if json::has_reserved_key(&output) {
        "has a key that cannot be stored".to_owned()
    } else if capability.output.as_ref().is_some_and(|schema| schema.check(&output).is_err()) {
        "does not fit its schema".to_owned()
    } else {
        return Ok(output);
    };
    tracing::warn!(capability = capability.info.id, "the output {fault}");
    let message = format!("The capability ran, but its output {fault}.");
    Err(CallError::new(ErrorCode::OutputInvalid, message))
}

/// The same for every cause, and without the name, so that it tells nothing of what exists.
fn not_found() -> CallError {
    CallError::new(ErrorCode::CapabilityNotFound, "There is no such capability.")
}

fn invalid_input(details: Vec<Value>) -> CallError {
    CallError { details, ..CallError::new(ErrorCode::InputInvalid, "The input is not valid.") }
}

fn failed(info: &CapabilityInfo, error: HandlerError) -> CallError {
    match error.0 {
        Failure::Public(code, message) => CallError::new(code, message),
        Failure::Private(cause) => {
            tracing::warn!(capability = info.id, "the handler failed: {cause}");
            CallError::new(ErrorCode::ExecutionFailed, "The capability failed.")
        }
    }
}

fn interrupted(info: &CapabilityInfo, code: ErrorCode) -> CallError {
    let what = match code {
        ErrorCode::Timeout => format!("The call did not finish within {:?}.", info.timeout),
        _ => "The call was cancelled.".to_owned(),
    };
    if info.side_effect.is_read_only() {
        return CallError::new(code, what).with_retryable(true);
    }
    CallError::new(code, format!("{what} It had started, so it may still have taken effect."))
}
