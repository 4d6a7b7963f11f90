//! From a name and an input to a capability and its handler, bound to that input.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use harness_core::Lease;
use serde_json::Value;

use super::{
    catalog::Registered,
    handler::Bound,
    pipeline::Pipeline,
    request::Request,
    rules::{Policies, not_found},
    schema::detail,
    trail::{Denial, Trail},
};
use crate::{
    guards::consistently,
    json,
    record::{CallError, ErrorCode},
};

impl Pipeline {
    /// The capability and the policies, leased from one generation.
    pub(super) fn resolve(
        &self,
        request: &Request,
        trail: &mut Trail,
    ) -> Result<(Lease<Arc<Registered>>, Policies), Denial> {
        let (policies, found) = consistently(&self.ctx, |snapshot| {
            let found = request.target.find(snapshot, &request.scope).map(|entry| entry.lease());
            Some((self.policies(snapshot)?, found.map_or(Some(None), |lease| lease.map(Some))?))
        });
        // First, so that this answer too is the same whether or not the capability exists.
        let policies = policies?;
        let capability = found.ok_or_else(|| not_found("unknown"))?;
        trail.known.capability_id = Some(Arc::clone(&capability.id));
        trail.known.revision = capability.identity().map(|identity| identity.revision().into());
        // An approval names what is behind a front, and a front leads to nothing else.
        let is_reachable = match request.forwarded {
            None if request.grant.is_none() => !capability.is_behind,
            None => capability.forward.is_none(),
            Some(_) => capability.is_behind && capability.forward.is_none(),
        };
        if !is_reachable || !capability.info.expose.contains(&request.call.surface) {
            return Err(not_found("not_exposed"));
        } else if request.grant.as_ref().is_some_and(|it| it.revision != trail.known.revision) {
            return Err(changed_since_approval("its code has changed").because("revision_changed"));
        }
        Ok((capability, policies))
    }
}

pub(super) fn validate(
    capability: &Registered,
    input: &Result<Arc<Value>, String>,
) -> Result<(Arc<Value>, Bound), Denial> {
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
    Ok((Arc::clone(input), bound.map_err(|error| whole(&error))?))
}

pub(super) fn changed_since_approval(what: &str) -> CallError {
    let message = format!("The call did not run, because {what} since it was approved. Ask again.");
    CallError::new(ErrorCode::ApprovalResumeMismatch, message)
}
