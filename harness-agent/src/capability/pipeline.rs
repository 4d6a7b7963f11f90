//! The one way to a handler. [`Pipeline::screen`] and [`Pipeline::carry_out`] are its steps, in
//! order. Between them stand the approval gate, and the caller's own record that the call starts.

use std::{sync::Arc, time::Duration};

use futures::future::BoxFuture;
use harness_core::{Context, Lease};
use serde_json::Value;
use tracing::Instrument;

use super::{
    catalog::Registered,
    context,
    gate::Gate,
    handler::Bound,
    info::{CapabilityInfo, Demand},
    middleware::MIDDLEWARE,
    policy::{Attempt, POLICIES, Policy},
    preview::Preview,
    request::Request,
    resolve::{changed_since_approval, validate},
    rules::{rule, unmet},
    run,
    trail::{Denial, Trail},
};
use crate::{
    audit,
    guards::{Guards, consistently},
    json,
    record::{CallError, Envelope, ErrorCode, Execution, Phase},
    settings::Settings,
    store::Store,
};

pub(crate) struct Pipeline {
    pub(crate) ctx: Context,
    pub(crate) store: Store,
    pub(crate) settings: Settings,
}

pub(crate) enum Checked {
    Cleared(Box<Admitted>),
    AtGate(Box<Gate>),
    Refused(CallError),
}

/// A call that has passed every check. Only this module makes one, and only one of these reaches
/// a handler.
pub(crate) struct Admitted {
    request: Request,
    screened: Screened,
    trail: Trail,
    is_still_ours: Option<BoxFuture<'static, bool>>,
}

/// The checks and the handler share the one lease, and so one revision of the code.
pub(super) struct Screened {
    pub(super) capability: Lease<Arc<Registered>>,
    pub(super) attempt: Attempt,
    pub(super) input_hash: Arc<str>,
    handler: Bound,
    /// The demands for approval that have not been met.
    pub(super) demands: Vec<Demand>,
    pub(super) preview: Option<Preview>,
}

impl Pipeline {
    pub(crate) async fn check(&self, request: Request) -> Checked {
        // 1. Record the request.
        let trail = Trail::begin(&self.ctx, &request, self.settings.trace_actor_ids);
        self.check_along(request, trail).await
    }

    /// Records a call that its caller has refused already, and gives the error to report.
    pub(crate) fn turn_away(
        &self,
        request: &Request,
        error: CallError,
        reason: &'static str,
    ) -> CallError {
        let trail = Trail::begin(&self.ctx, request, self.settings.trace_actor_ids);
        refuse(request, trail, error.because(reason))
    }

    pub(super) async fn check_along(&self, mut request: Request, mut trail: Trail) -> Checked {
        let (cancel, span) = (request.call.cancel.clone(), trail.span.clone());
        let screening = cancel.run_until_cancelled(self.screen(&mut request, &mut trail));
        let screened = screening.instrument(span).await;
        match screened.unwrap_or_else(|| Err(CallError::not_started().because("cancelled"))) {
            Ok(screened) if screened.demands.is_empty() => Checked::Cleared(Box::new(Admitted {
                request,
                screened,
                trail,
                is_still_ours: None,
            })),
            // 6. The approval gate.
            Ok(screened) => Checked::AtGate(Box::new(Gate::new(request, screened, trail))),
            Err(denial) => Checked::Refused(refuse(&request, trail, denial)),
        }
    }

    async fn screen(&self, request: &mut Request, trail: &mut Trail) -> Result<Screened, Denial> {
        if request.repeats.as_ref().is_some_and(|first| !first.repeatable) {
            return Err(CallError::outcome_unknown().because("interrupted"));
        }

        // 2. Check the actor, and build its context.
        let context = context::build(&self.ctx, &mut request.call, self.settings.hook_timeout);
        context.await.map_err(|error| error.because("actor"))?;

        // 3. Resolve the name, check exposure, and ask the discovery policies.
        let (capability, policies) = self.resolve(request, trail)?;
        let (call, mut info) = (request.call.clone(), Arc::clone(&capability.info));
        if let Some(timeout) = request.forwarded.as_ref().and_then(|it| it.timeout) {
            Arc::make_mut(&mut info).timeout = timeout;
        }
        let mut attempt = Attempt { call, capability: info, input: None, phase: Phase::Discovery };
        let mut demands = rule(&policies, &capability, &attempt, trail).await?;

        // 4. Validate the input. Nothing can change it afterwards.
        let (input, handler) = validate(&capability, &request.input)?;
        let input_hash: Arc<str> = json::digest(&input).into();
        trail.known.input_hash = Some(Arc::clone(&input_hash));

        // 5. Ask the invocation policies.
        (attempt.input, attempt.phase) = (Some(input), Phase::Invocation);
        demands.extend(rule(&policies, &capability, &attempt, trail).await?);
        demands.extend(capability.info.approval.clone());
        if request.doubts.as_ref().is_some_and(|all| all.contains(&capability.id, &input_hash)) {
            demands.push(Demand::new(
                "The same call was interrupted earlier, and may have taken effect.",
            ));
        }
        if capability.is_behind {
            demands.extend(Box::pin(self.front_demands(request, &policies, trail)).await?);
        }
        let demands = unmet(demands, request);

        let mut screened =
            Screened { capability, attempt, input_hash, handler, demands, preview: None };
        if let Some(forward) = screened.capability.forward.clone() {
            Box::pin(self.forward(forward, screened, request, trail)).await?;
            return Box::pin(self.screen(request, trail)).await;
        }
        screened.check_continuation(request)?;
        if request.grant.is_some() || !screened.demands.is_empty() {
            screened.preview = Box::pin(self.preview(request, &screened)).await?;
            let approved = screened.preview.as_ref().filter(|_| request.grant.is_some());
            screened.attempt.call.approved_preview = approved.map(|it| it.text.as_str().into());
        }
        Ok(screened)
    }

    pub(crate) async fn execute(&self, admitted: Box<Admitted>) -> Envelope {
        self.try_execute(admitted).await.unwrap_or_else(Envelope::from)
    }

    /// An error means that the handler was not started.
    pub(super) async fn try_execute(&self, admitted: Box<Admitted>) -> Result<Envelope, CallError> {
        let Admitted { request, screened, mut trail, is_still_ours } = *admitted;
        let span = trail.span.clone();
        match self.carry_out(&request, screened, is_still_ours, &mut trail).instrument(span).await {
            Ok(result) => {
                trail.end(result.as_ref().err().map(|error| error.code));
                Ok(result.into())
            }
            Err(denial) => Err(refuse(&request, trail, denial)),
        }
    }

    async fn carry_out(
        &self,
        request: &Request,
        screened: Screened,
        is_still_ours: Option<BoxFuture<'static, bool>>,
        trail: &mut Trail,
    ) -> Result<Result<Value, CallError>, Denial> {
        let Screened { capability, mut attempt, handler, .. } = screened;

        // 7. Ask the execution policies, as they are now.
        let (policies, middleware) = consistently(&self.ctx, |snapshot| {
            Some((self.policies(snapshot)?, Guards::lease(snapshot, &MIDDLEWARE)?))
        });
        if middleware.vacant.is_some() {
            return Err(CallError::policy_failed().because("middleware_missing"));
        }
        attempt.phase = Phase::Execution;
        let policies = policies?;
        let mut demands = rule(&policies, &capability, &attempt, trail).await?;
        if let Some(front) = &request.forwarded {
            demands.extend(Box::pin(front.ask(Phase::Execution, request, &policies, trail)).await?);
        }
        drop(policies);
        if let Some(demand) = unmet(demands, request).pop() {
            return Err(
                CallError::new(ErrorCode::PolicyDenied, demand.reason).because("late_demand")
            );
        }

        // 8. Record the start, and run the middleware and the handler.
        let cancelled = || CallError::not_started().because("cancelled");
        if attempt.is_cancelled() {
            return Err(cancelled());
        } else if !trail.started(self.settings.strict_audit).await {
            let message = "The call did not run, because it could not be audited.";
            let error = CallError::new(ErrorCode::AuditUnavailable, message).with_retryable(true);
            return Err(error.because("audit_unavailable"));
        } else if let Some(is_still_ours) = is_still_ours
            && !is_still_ours.await
        {
            return Err(CallError::not_started().because("lease_lost"));
        } else if attempt.is_cancelled() {
            return Err(cancelled());
        }
        let output = run::run(&capability, middleware.present, attempt, handler, trail).await;

        // 9. Validate the output and redact it. The caller records the end.
        Ok(output
            .and_then(|output| run::release(&capability, output, self.settings.tool_result_bytes)))
    }

    /// The longest that [`execute`](Self::execute) can take over this call.
    pub(super) fn longest(&self, admitted: &Admitted) -> Duration {
        let (snapshot, capability) = (self.ctx.snapshot(), &admitted.screened.capability);
        let front = admitted.request.forwarded.as_ref().map(|it| &it.front.policies);
        let policies = front
            .into_iter()
            .chain([&capability.policies])
            .flat_map(|own| snapshot.iter(&POLICIES).map(|(_, policy)| &**policy).chain(own));
        let rechecks =
            policies.filter(|policy| policy.runs_in(Phase::Execution)).map(Policy::longest);
        let audit = self.settings.strict_audit.then_some(audit::WRITE_TIMEOUT);
        rechecks
            .chain(audit)
            .fold(admitted.screened.attempt.capability.timeout, Duration::saturating_add)
    }
}

fn refuse(request: &Request, trail: Trail, mut denial: Denial) -> CallError {
    if request.is_in_doubt() {
        denial.error = CallError::outcome_unknown();
    }
    trail.denied(denial)
}

impl Screened {
    /// A call that goes on from an approval, or from an earlier start, must still be that call.
    fn check_continuation(&self, request: &Request) -> Result<(), Denial> {
        if request.grant.is_some() && !self.demands.is_empty() {
            let error = changed_since_approval("it has come to need another approval");
            return Err(error.because("new_demand"));
        }
        let Some(first) = &request.repeats else { return Ok(()) };
        let (info, is_read) = (&self.capability.info, first.side_effect.is_read_only());
        let is_same = first.capability_id == info.id && *first.input_hash == *self.input_hash;
        let is_safe = (is_read && info.side_effect.is_read_only())
            || (is_same && info.is_repeatable() && self.demands.is_empty());
        is_safe.then_some(()).ok_or_else(|| CallError::outcome_unknown().because("interrupted"))
    }
}

impl Admitted {
    pub(crate) fn info(&self) -> &CapabilityInfo {
        &self.screened.capability.info
    }

    pub(crate) fn execution(&self) -> Execution {
        Execution {
            id: self.request.call.execution_id.to_string(),
            capability_id: self.info().id.clone(),
            side_effect: self.info().side_effect,
            repeatable: self.info().is_repeatable(),
            input_hash: self.screened.input_hash.to_string(),
        }
    }

    /// Asked at the last moment before the handler, since a host can be paused at any other, and
    /// wake to find that another has reported the call's outcome as unknown.
    pub(crate) fn only_if(&mut self, is_still_ours: impl Future<Output = bool> + Send + 'static) {
        self.is_still_ours = Some(Box::pin(is_still_ours));
    }

    /// Ends it before it starts, for a reason of its caller's.
    pub(super) fn turn_back(self: Box<Self>, denial: Denial) -> CallError {
        self.trail.denied(denial)
    }

    /// Lets go of a call that another host has claimed, and whose end that host will record.
    pub(crate) fn yield_to_another(mut self: Box<Self>) {
        self.trail.close(None);
    }
}
