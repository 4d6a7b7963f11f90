//! From a request to a verdict. [`Authorization::run`] is the steps, in order.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::Duration,
};

use harness_core::Lease;
use serde_json::Value;
use tracing::Instrument;

use super::{
    Pipeline, Policies,
    request::Request,
    run::consult,
    trail::{Denial, Denied, Trail},
};
use crate::{
    capability::{
        catalog::{Registered, Target},
        context,
        decision::Ruling,
        forward::Forward,
        handler::Bound,
        info::Demand,
        middleware::{MIDDLEWARE, Middleware},
        policy::Attempt,
        preview::Preview,
        schema::detail,
    },
    guards::{Guards, consistently},
    json,
    record::{CallError, ErrorCode, Hop, Payload, Phase, PolicyRecord, State, Terms},
};

pub(crate) enum Verdict {
    Authorized(Box<Authorized>),
    Unapproved(Box<Unapproved>),
    Denied(Denied),
}

/// A call that has passed every check. Only this module makes one, and only one of these reaches
/// a handler.
pub(crate) struct Authorized {
    pub(super) request: Request,
    pub(super) trail: Trail,
    pub(super) call: Validated,
    pub(super) middleware: Vec<Lease<Middleware>>,
}

/// A call that is valid and allowed, but for an approval. It holds no lease on the code.
pub(crate) struct Unapproved {
    pub(super) request: Request,
    pub(super) trail: Trail,
    pub(crate) terms: Terms,
    pub(crate) payload: Payload,
    pub(crate) expires_in: Duration,
}

/// The checks and the handler share the one lease, and so one revision of the code.
pub(super) struct Validated {
    pub(super) capability: Lease<Arc<Registered>>,
    pub(super) attempt: Attempt,
    pub(super) input_hash: Arc<str>,
    pub(super) handler: Bound,
}

#[expect(clippy::large_enum_variant, reason = "a box would cost each call an allocation")]
enum Passed {
    Fully(Validated, Vec<Lease<Middleware>>),
    ButForApproval(Box<(Terms, Payload)>, Duration),
}

struct Authorization<'a> {
    pipeline: &'a Pipeline,
    request: &'a mut Request,
    trail: &'a mut Trail,
    /// The capabilities that the call has come through, each as its own policies see the call.
    fronts: Vec<(Arc<Registered>, Attempt)>,
    /// The demands for approval that no grant meets.
    demands: Vec<Demand>,
}

impl Pipeline {
    pub(crate) async fn authorize(&self, request: Request) -> Verdict {
        // 1. Record the request.
        let trail = Trail::begin(&self.ctx, &request, self.settings.trace_actor_ids);
        self.authorize_along(request, trail).await
    }

    /// Records a call that its caller has refused already.
    pub(crate) fn deny(&self, request: &Request, error: CallError, reason: &'static str) -> Denied {
        Trail::begin(&self.ctx, request, self.settings.trace_actor_ids).deny(error.because(reason))
    }

    pub(super) async fn authorize_along(&self, mut request: Request, mut trail: Trail) -> Verdict {
        let (cancel, span) = (request.call.cancel.clone(), trail.span.clone());
        let (fronts, demands) = (Vec::new(), Vec::new());
        let steps = Authorization {
            pipeline: self,
            request: &mut request,
            trail: &mut trail,
            fronts,
            demands,
        };
        let passed = cancel.run_until_cancelled(steps.run()).instrument(span).await;
        match passed.unwrap_or_else(|| Err(CallError::not_started().because("cancelled"))) {
            Ok(Passed::Fully(call, middleware)) => {
                Verdict::Authorized(Box::new(Authorized { request, trail, call, middleware }))
            }
            Ok(Passed::ButForApproval(asked, expires_in)) => {
                let (terms, payload) = *asked;
                Verdict::Unapproved(Box::new(Unapproved {
                    request,
                    trail,
                    terms,
                    payload,
                    expires_in,
                }))
            }
            Err(denial) => Verdict::Denied(trail.deny(denial)),
        }
    }
}

impl Authorization<'_> {
    async fn run(mut self) -> Result<Passed, Denial> {
        if self.request.repeats.as_ref().is_some_and(|first| !first.repeatable) {
            return Err(CallError::outcome_unknown().because("interrupted"));
        }

        // 2. Check the actor, and build its context.
        let Pipeline { ctx, settings } = self.pipeline;
        let context = context::build(ctx, &mut self.request.call, settings.hook_timeout);
        context.await.map_err(|error| error.because("actor"))?;

        let mut call = loop {
            // 3. Resolve the name, check exposure, and ask the discovery policies.
            let (capability, policies) = self.resolve()?;
            if capability.front.is_some() && self.fronts.is_empty() {
                Box::pin(self.ask_fronts_again(&capability, &policies)).await?;
            }
            let mut attempt = self.attempt(&capability);
            self.ask(&policies, &capability, &attempt).await?;

            // 4. Validate the input. Nothing can change it afterwards.
            let (registered, input) = (Arc::clone(&*capability), self.request.input.clone());
            // What an approver has seen is read no further.
            let surface = self.request.grant.is_none().then_some(self.request.call.surface);
            let tree_bytes = settings.json_tree_bytes;
            let validated = json::offload(self.request.weight(), move || {
                let read = |input: Arc<Value>| {
                    let coerced = surface.and_then(|it| registered.coerce(&input, it, tree_bytes));
                    coerced.map_or(input, Arc::new)
                };
                validate(&registered, input.map(read))
            });
            let (input, input_hash, handler) = validated.await?;
            self.request.input = Ok(Arc::clone(&input));
            self.trail.known.input_hash = Some(Arc::clone(&input_hash));

            // 5. Ask the invocation policies.
            (attempt.input, attempt.phase) = (Some(input), Phase::Invocation);
            self.ask(&policies, &capability, &attempt).await?;
            self.demand(capability.info.approval.clone());
            let call = Validated { capability, attempt, input_hash, handler };
            if call.capability.forward.is_none() {
                break call;
            }
            Box::pin(self.forward(call)).await?;
        };
        let doubts = self.request.doubts.as_ref();
        if doubts.is_some_and(|all| all.contains(&call.capability.id, &call.input_hash)) {
            let reason = "The same call was interrupted earlier, and may have taken effect.";
            self.demand([Demand::new(reason)]);
        }
        self.check_continuation(&call)?;

        // 6. Stop here if an approval is missing, or no longer shows what the call would do.
        if self.request.grant.is_some() || !self.demands.is_empty() {
            let preview = Box::pin(self.preview(&call)).await?;
            if !self.demands.is_empty() {
                return self.ask_for_approval(&call, preview);
            }
            call.attempt.call.approved_preview = preview.map(|it| it.text.into());
        }

        // 7. Ask the execution policies, as they are now.
        let middleware = self.recheck(&mut call).await?;
        Ok(Passed::Fully(call, middleware))
    }

    /// The capability and the policies, leased from one generation.
    fn resolve(&mut self) -> Result<(Lease<Arc<Registered>>, Policies), Denial> {
        let Request { target, call, forwarding, grant, .. } = &*self.request;
        let (policies, found) = consistently(&self.pipeline.ctx, |snapshot| {
            let found = target.find(snapshot, &call.scope).map(|entry| entry.lease());
            let found = found.map_or(Some(None), |lease| lease.map(Some))?;
            Some((self.pipeline.policies(snapshot)?, found))
        });
        // First, so that this answer too is the same whether or not the capability exists.
        let policies = policies?;
        let capability = found.ok_or_else(|| not_found("unknown"))?;
        let known = &mut self.trail.known;
        known.capability_id = Some(Arc::clone(&capability.id));
        known.revision = capability.identity().map(|identity| identity.revision().into());

        let came_through = forwarding.via.last().map(|hop| &hop.capability_id);
        let is_first = came_through.is_none() && grant.is_none();
        let is_reachable = match (came_through, &capability.front) {
            // An approval of format 1 does not say how it came.
            (None, Some(_)) => grant.is_some(),
            (came_through, front) => came_through == front.as_ref(),
        };
        if !is_reachable
            || (capability.forward.is_some() && !is_first)
            || !capability.info.expose.contains(&call.surface)
        {
            return Err(not_found("not_exposed"));
        } else if grant.as_ref().is_some_and(|it| it.revision != known.revision) {
            return Err(changed_since_approval("its code has changed").because("revision_changed"));
        }
        Ok((capability, policies))
    }

    fn attempt(&self, capability: &Registered) -> Attempt {
        let (call, mut info) = (self.request.call.clone(), Arc::clone(&capability.info));
        if let Some(timeout) =
            self.request.forwarding.timeout.filter(|_| capability.front.is_some())
        {
            Arc::make_mut(&mut info).timeout = timeout;
        }
        Attempt { call, capability: info, input: None, phase: Phase::Discovery }
    }

    /// Asks every policy of the attempt's phase, so that the audit log has each one's decision.
    async fn ask(
        &mut self,
        policies: &Policies,
        capability: &Registered,
        attempt: &Attempt,
    ) -> Result<(), Denial> {
        let phase = attempt.phase;
        let (mut ruling, mut span) = (Ruling::Allow, None);
        for at in 0..policies.len() + capability.policies.len() {
            let policy = match policies.get(at) {
                Some(global) => &**global,
                None => &capability.policies[at - policies.len()],
            };
            if !policy.runs_in(phase) {
                continue;
            }
            let span = span.get_or_insert_with(
                || tracing::info_span!("agent.policy_evaluation", harness.policy.phase = %phase),
            );
            if let Some(decided) = policy.judge(attempt, false).instrument(span.clone()).await {
                let (name, decision) = (Arc::clone(&policy.name), decided.name().into());
                self.trail.known.policies.push(PolicyRecord { name, phase, decision });
                ruling = ruling.and(decided, phase);
            }
        }
        match ruling {
            Ruling::Approval(demands) if !capability.ignores_demands => self.demand(demands),
            Ruling::Allow | Ruling::Approval(_) => {}
            Ruling::Hide => return Err(not_found("hidden")),
            Ruling::Failed => return Err(CallError::policy_failed().because("policy_failed")),
            Ruling::Deny(why) => {
                return Err(CallError::new(ErrorCode::PolicyDenied, why).because("policy_denied"));
            }
        }
        Ok(())
    }

    fn demand(&mut self, demands: impl IntoIterator<Item = Demand>) {
        let grant = self.request.grant.as_ref();
        let is_unmet =
            |it: &Demand| grant.is_none_or(|grant| !grant.types.contains(&it.approval_type));
        self.demands.extend(demands.into_iter().filter(is_unmet));
    }

    /// Turns a request that has passed as a call of a front into the call behind it.
    async fn forward(
        &mut self,
        Validated { capability, attempt, .. }: Validated,
    ) -> Result<(), Denial> {
        let Some(forward) = &capability.forward else { return Ok(()) };
        let finding = async { forward(attempt.input()).await };
        let limit = self.pipeline.settings.hook_timeout;
        let Forward { id, input, timeout } = consult(&capability.info, limit, finding).await?;
        let Request { target, input: own_input, forwarding, .. } = self.request;
        (*target, *own_input, forwarding.timeout) = (Target::Id(id), Ok(Arc::new(input)), timeout);
        let capability_id = capability.info.id.clone();
        forwarding.via.push(Hop { capability_id, input: attempt.input.clone() });
        self.fronts.push((Arc::clone(&*capability), attempt));
        self.trail.known.input_hash = None;
        Ok(())
    }

    /// A call that goes on after a wait was forwarded long ago, so a new denial must still stop it.
    async fn ask_fronts_again(
        &mut self,
        behind: &Registered,
        policies: &Policies,
    ) -> Result<(), Denial> {
        let mut via = self.request.forwarding.via.clone();
        if via.is_empty() {
            via.extend(
                behind.front.clone().map(|capability_id| Hop { capability_id, input: None }),
            );
        }
        for Hop { capability_id, input } in via {
            let (snapshot, call) = (self.pipeline.ctx.snapshot(), &self.request.call);
            let front =
                Target::Id(capability_id).find(&snapshot, &call.scope).map(|it| Arc::clone(it));
            let front = front.filter(|front| front.info.expose.contains(&call.surface));
            let front = front.ok_or_else(|| not_found("not_exposed"))?;
            let mut attempt = self.attempt(&front);
            self.ask(policies, &front, &attempt).await?;
            self.demand(front.info.approval.clone());
            if input.is_some() {
                (attempt.input, attempt.phase) = (input, Phase::Invocation);
                self.ask(policies, &front, &attempt).await?;
                self.fronts.push((front, attempt));
            }
        }
        Ok(())
    }

    /// A call that goes on from an approval, or from an earlier start, must still be that call.
    fn check_continuation(&self, call: &Validated) -> Result<(), Denial> {
        if self.request.grant.is_some() && !self.demands.is_empty() {
            let error = changed_since_approval("it has come to need another approval");
            return Err(error.because("new_demand"));
        }
        let Some(first) = &self.request.repeats else { return Ok(()) };
        let (info, is_read) = (&call.capability.info, first.side_effect.is_read_only());
        let is_same = first.capability_id == info.id && *first.input_hash == *call.input_hash;
        let is_safe = (is_read && info.side_effect.is_read_only())
            || (is_same && info.is_repeatable() && self.demands.is_empty());
        is_safe.then_some(()).ok_or_else(|| CallError::outcome_unknown().because("interrupted"))
    }

    /// Made for an approver, and again to see that it is still what the approver saw.
    async fn preview(&self, call: &Validated) -> Result<Option<Preview>, Denial> {
        let (capability, settings) = (&call.capability, &self.pipeline.settings);
        let approved = self.request.grant.as_ref().and_then(|grant| grant.preview_hash.as_ref());
        if approved.is_none() && self.demands.is_empty() {
            return Ok(None);
        }
        let mut preview = None;
        if let Some(make) = &capability.preview {
            // Or it could show an approver what the redaction keeps from them.
            let input = redacted(call)?.unwrap_or_else(|| call.attempt.input().clone());
            let making = async { make(&input, call.attempt.call.clone()).await };
            preview = Some(consult(&capability.info, settings.hook_timeout, making).await?);
        }

        let limit = settings.tool_result_bytes;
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

    fn ask_for_approval(
        self,
        call: &Validated,
        preview: Option<Preview>,
    ) -> Result<Passed, Denial> {
        let (mut terms, mut payload) = call.to_store(self.request, self.trail);
        terms.preview_hash = preview.as_ref().and_then(Preview::hash);
        (payload.state, payload.preview) = (State::Pending, preview.map(|preview| preview.text));
        payload.redacted_input = redacted(call)?.map(|shown| [shown]);
        let expires_in = self.demands.iter().map(|it| it.expires_in).min().unwrap_or_default();
        for Demand { reason, approval_type, .. } in self.demands {
            terms.types.insert(approval_type);
            if !payload.reasons.contains(&reason) {
                payload.reasons.push(reason);
            }
        }
        Ok(Passed::ButForApproval(Box::new((terms, payload)), expires_in))
    }

    async fn recheck(mut self, call: &mut Validated) -> Result<Vec<Lease<Middleware>>, Denial> {
        let (policies, middleware) = consistently(&self.pipeline.ctx, |snapshot| {
            Some((self.pipeline.policies(snapshot)?, Guards::lease(snapshot, &MIDDLEWARE)?))
        });
        if middleware.vacant.is_some() {
            return Err(CallError::policy_failed().because("middleware_missing"));
        }
        let policies = policies?;
        call.attempt.phase = Phase::Execution;
        self.ask(&policies, &call.capability, &call.attempt).await?;
        for (front, attempt) in std::mem::take(&mut self.fronts) {
            let attempt = Attempt { phase: Phase::Execution, ..attempt };
            Box::pin(self.ask(&policies, &front, &attempt)).await?;
        }
        match self.demands.pop() {
            None => Ok(middleware.present),
            Some(late) => {
                Err(CallError::new(ErrorCode::PolicyDenied, late.reason).because("late_demand"))
            }
        }
    }
}

impl Validated {
    /// The call as the store keeps it.
    pub(super) fn to_store(&self, request: &Request, trail: &Trail) -> (Terms, Payload) {
        let Self { capability, attempt, input_hash, .. } = self;
        let terms = Terms {
            execution_id: Arc::clone(&attempt.execution_id),
            capability_id: Arc::clone(&capability.id),
            actor: Arc::clone(&attempt.actor),
            surface: attempt.surface,
            scope: attempt.scope.clone(),
            session_id: attempt.session_id.clone(),
            idempotency_key: None,
            request_hash: None,
            input_hash: Arc::clone(input_hash),
            revision: trail.known.revision.clone(),
            preview_hash: None,
            types: Default::default(),
        };
        let (input, forwarding) =
            (attempt.input.clone().unwrap_or_default(), request.forwarding.clone());
        (terms, Payload { input, forwarding, ..Payload::default() })
    }
}

/// Gives the input, its hash, and the handler that is bound to it.
fn validate(
    capability: &Registered,
    input: Result<Arc<Value>, String>,
) -> Result<(Arc<Value>, Arc<str>, Bound), Denial> {
    let invalid = |details| {
        let error = CallError::new(ErrorCode::InputInvalid, "The input is not valid.");
        CallError { details, ..error }.because("input_invalid")
    };
    let whole = |fault: &dyn std::fmt::Display| invalid(vec![detail("", fault)]);
    let input = input.as_ref().map_err(|fault| whole(fault))?;
    if let Some(fault) = json::unstorable(input) {
        return Err(whole(&fault));
    }
    capability.input.check(input).map_err(invalid)?;
    // Binding runs the application's own `Deserialize`.
    let bound = catch_unwind(AssertUnwindSafe(|| (capability.handler)(input)));
    let bound = bound.map_err(|_| whole(&"the capability could not read it"))?;
    let bound = bound.map_err(|error| whole(&error))?;
    Ok((Arc::clone(input), json::digest(input).into(), bound))
}

/// The input as approvers may see it, if that is not the input itself.
fn redacted(Validated { capability, attempt, .. }: &Validated) -> Result<Option<Value>, Denial> {
    let failed = || CallError::internal().because("redaction_failed");
    let redact = capability.redact_input.as_ref();
    redact.map(|redact| redact.apply(attempt.input().clone()).ok_or_else(failed)).transpose()
}

fn changed_since_approval(what: &str) -> CallError {
    let message = format!("The call did not run, because {what} since it was approved. Ask again.");
    CallError::new(ErrorCode::ApprovalResumeMismatch, message)
}

fn not_found(reason: &'static str) -> Denial {
    CallError::not_found().because(reason)
}
