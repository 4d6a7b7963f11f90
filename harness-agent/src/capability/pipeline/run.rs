//! Running a handler within its bounds, and releasing its output.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    pin::pin,
    sync::Arc,
    time::Duration,
};

use harness_core::{Cause, Exhausted, Lease, Share};
use serde_json::Value;
use tokio::time::{sleep, timeout};
use tracing::Instrument;

use super::trail::{Denial, Trail};
use crate::{
    capability::{
        catalog::Registered,
        handler::{Bound, Failure, HandlerError},
        info::CapabilityInfo,
        later::Later,
        middleware::{self, Middleware},
        policy::Attempt,
    },
    json,
    record::{CallError, ErrorCode},
};

/// How long a handler has between its cancellation signal and being dropped.
const WIND_DOWN: Duration = Duration::from_millis(250);
/// An output of up to this weight is kept even if there is no room. New work gives way instead.
const ORDINARY_WEIGHT: usize = 4 << 20;

pub(super) enum Output {
    Now(Value),
    Later(Later),
}

tokio::task_local! {
    static INSIDE_HANDLER: ();
}

/// Whether the current task is running a capability's code or middleware.
pub(crate) fn is_inside_handler() -> bool {
    INSIDE_HANDLER.try_with(|()| ()).is_ok()
}

/// Runs code of the capability's that comes before its handler, and has no side effects.
pub(super) async fn consult<T>(
    info: &CapabilityInfo,
    limit: Duration,
    code: impl Future<Output = Result<T, HandlerError>>,
) -> Result<T, Denial> {
    let code = INSIDE_HANDLER.scope((), async { Ok(code.await) });
    let error = match Cause::catch_within(limit, code).await {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(HandlerError(Failure::Public(error)))) => error,
        Ok(Err(other)) => failed(info, other.into_cause()),
        Err(cause) => failed(info, cause),
    };
    Err(error.because("cannot_run"))
}

pub(super) async fn run(
    capability: &Lease<Arc<Registered>>,
    mut middleware: Vec<Lease<Middleware>>,
    mut attempt: Attempt,
    handler: Bound,
    trail: &mut Trail,
) -> Result<Output, CallError> {
    let info = &Arc::clone(&attempt.capability);
    middleware.sort_by_key(|layer| layer.order);
    let signal = attempt.call.cancel.child_token();
    attempt.call.cancel = signal.clone();
    attempt.call.running = Some(Arc::clone(info));
    let tries = try_until_done(capability, &middleware, &attempt, handler, trail);
    let tries = tries.instrument(tracing::info_span!("agent.procedure_execution"));
    let mut running = pin!(INSIDE_HANDLER.scope((), tries));

    let code = tokio::select! {
        biased;
        // What a handler says after its signal is judged below.
        outcome = &mut running => match outcome {
            _ if signal.is_cancelled() => return settle(info, ErrorCode::Cancelled, outcome.ok()),
            outcome => return outcome,
        },
        () = signal.cancelled() => ErrorCode::Cancelled,
        () = capability.cancelled() => ErrorCode::Cancelled,
        () = async { sleep(info.timeout).await } => ErrorCode::Timeout,
    };
    signal.cancel();
    settle(info, code, timeout(WIND_DOWN, running).await.ok().and_then(Result::ok))
}

/// The result of a handler that was told to stop, and may have finished regardless.
fn settle(
    info: &CapabilityInfo,
    code: ErrorCode,
    output: Option<Output>,
) -> Result<Output, CallError> {
    let what = match code {
        ErrorCode::Timeout => format!("The call did not finish within {:?}.", info.timeout),
        _ => "The call was cancelled.".to_owned(),
    };
    if info.side_effect.is_read_only() {
        return Err(CallError::new(code, what).with_retryable(true));
    }
    // A write that is known to have happened must not be reported as one that may have.
    output.ok_or_else(|| CallError::new(code, what).in_doubt())
}

async fn try_until_done(
    capability: &Registered,
    middleware: &[Lease<Middleware>],
    attempt: &Attempt,
    mut handler: Bound,
    trail: &mut Trail,
) -> Result<Output, CallError> {
    let (info, (retries, first_delay)) = (&capability.info, capability.retry);
    let (mut retry, mut in_doubt) = (0, false);
    loop {
        let tried =
            Cause::catch(async { Ok(middleware::start(middleware, attempt, handler).await) });
        let tried = tried.await;
        // Only a public error is the handler's own word that nothing happened.
        in_doubt |= !matches!(tried, Ok(Err(HandlerError(Failure::Public(_)))));
        let (error, is_transient) = match tried {
            Ok(Ok(output)) => return Ok(Output::Now(output)),
            Ok(Err(HandlerError(Failure::Later(later)))) if info.deferred.is_some() => {
                return Ok(Output::Later(*later));
            }
            Ok(Err(later @ HandlerError(Failure::Later(_)))) => {
                (failed(info, later.into_cause()), false)
            }
            Ok(Err(HandlerError(Failure::Public(error)))) => {
                let is_transient = error.retryable;
                (error.with_retryable(is_transient && info.is_repeatable()), is_transient)
            }
            Ok(Err(HandlerError(Failure::Private(cause)))) => (failed(info, cause), true),
            Err(panic) => (failed(info, panic), false),
        };
        let error =
            if in_doubt && !info.side_effect.is_read_only() { error.in_doubt() } else { error };
        if !is_transient || retry == retries {
            return Err(error);
        }
        let delay = first_delay.saturating_mul(2_u32.saturating_pow(retry));
        if attempt.cancel.run_until_cancelled(sleep(delay)).await.is_none() {
            return Err(error);
        }
        retry += 1;
        trail.retried(retry);
        drop(attempt.call.attached.as_ref().map(|of_failed_try| of_failed_try.take()));
        let bound = catch_unwind(AssertUnwindSafe(|| (capability.handler)(attempt.input())));
        handler = bound.ok().and_then(Result::ok).ok_or(error)?;
    }
}

fn failed(info: &CapabilityInfo, cause: impl std::fmt::Display) -> CallError {
    tracing::warn!(target: crate::CAUSES, capability = info.id, "the handler failed: {cause}");
    CallError::new(ErrorCode::ExecutionFailed, "The capability failed.")
}

/// Counts an output. Only a read can be failed for lack of room, since it can be run again.
pub(super) fn hold_output(
    memory: &mut Share,
    weight: usize,
    info: &CapabilityInfo,
) -> Result<(), CallError> {
    if weight <= ORDINARY_WEIGHT || !info.side_effect.is_read_only() {
        memory.force(json::cost(weight));
        return Ok(());
    }
    memory.resize(json::cost(weight)).map_err(|Exhausted { limit, .. }| {
        let message = format!(
            "The output was dropped, because the host has no room for you in its {limit} bytes (`in_flight_bytes`). Try again shortly."
        );
        CallError::new(ErrorCode::ExecutionFailed, message).with_retryable(true)
    })
}

/// The output as its caller may have it, or what is wrong with it.
pub(super) fn release(
    capability: &Registered,
    output: Value,
    limit: usize,
) -> Result<Value, String> {
    let storable = |output: Value| json::unstorable(&output).map_or(Ok(output), Err);
    let mut output = storable(output)?;
    if capability.output.as_ref().is_some_and(|schema| schema.check(&output).is_err()) {
        return Err("does not fit its schema".to_owned());
    }
    if let Some(redact) = &capability.redact_output {
        output = storable(redact.apply(output).ok_or("could not be redacted")?)?;
    }
    let too_large = || format!("is over the limit of {limit} bytes (`tool_result_bytes`)");
    json::fits_within(&output, limit).then_some(output).ok_or_else(too_large)
}

pub(super) fn invalid_output(info: &CapabilityInfo, fault: &str) -> CallError {
    tracing::warn!(capability = info.id, "the output {fault}");
    let message = format!("The capability ran, but its output {fault}.");
    let error = CallError::new(ErrorCode::OutputInvalid, message);
    CallError { in_doubt: !info.side_effect.is_read_only(), ..error }
}
