//! Asking the policies about one phase of a call.

use std::sync::Arc;

use harness_core::{Lease, Snapshot};
use tracing::Instrument;

use super::{
    catalog::Registered,
    decision::Ruling,
    info::Demand,
    pipeline::Pipeline,
    policy::{Attempt, POLICIES, Policy},
    request::Request,
    trail::{Denial, Trail},
};
use crate::{
    guards::Guards,
    record::{CallError, ErrorCode, PolicyRecord},
};

pub(super) type Policies = Vec<Lease<Policy>>;

impl Pipeline {
    /// Every policy, unless one is missing that should be there. `None` asks for a new snapshot.
    pub(super) fn policies(&self, snapshot: &Snapshot) -> Option<Result<Policies, Denial>> {
        let Guards { present, vacant } = Guards::lease(snapshot, &POLICIES)?;
        let mut required = self.settings.required_policies.iter();
        let absent = required.find(|name| snapshot.get(&POLICIES, *name).is_none());
        Some(match vacant.as_ref().or(absent) {
            None => Ok(present),
            Some(name) => {
                tracing::warn!(policy = name, "calls are refused while a policy is missing");
                Err(CallError::policy_failed().with_retryable(true).because("policy_missing"))
            }
        })
    }
}

/// Asks every policy of the attempt's phase, so that the audit log has each one's decision.
pub(super) async fn rule(
    policies: &[Lease<Policy>],
    capability: &Registered,
    attempt: &Attempt,
    trail: &mut Trail,
) -> Result<Vec<Demand>, Denial> {
    let phase = attempt.phase;
    let (mut ruling, mut span) = (Ruling::Allow, None);
    for at in 0..policies.len() + capability.policies.len() {
        let policy: &Policy = match policies.get(at) {
            Some(global) => global,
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
            trail.known.policies.push(PolicyRecord { name, phase, decision });
            ruling = ruling.and(decided, phase);
        }
    }
    match ruling {
        Ruling::Allow => Ok(Vec::new()),
        Ruling::Approval(_) if capability.ignores_demands => Ok(Vec::new()),
        Ruling::Approval(demands) => Ok(demands),
        Ruling::Hide => Err(not_found("hidden")),
        Ruling::Failed => Err(CallError::policy_failed().because("policy_failed")),
        Ruling::Deny(why) => {
            Err(CallError::new(ErrorCode::PolicyDenied, why).because("policy_denied"))
        }
    }
}

pub(super) fn unmet(mut demands: Vec<Demand>, request: &Request) -> Vec<Demand> {
    if let Some(grant) = &request.grant {
        demands.retain(|demand| !grant.types.contains(&demand.approval_type));
    }
    demands
}

/// The same for every cause, and without the name, so that it tells nothing of what exists.
pub(super) fn not_found(reason: &'static str) -> Denial {
    CallError::new(ErrorCode::CapabilityNotFound, "There is no such capability.").because(reason)
}
