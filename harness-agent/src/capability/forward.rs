//! A capability that stands for others, as one fixed tool can for many that come and go.
//!
//! The call is checked as a call of the front capability, and then becomes a call of the one
//! behind: that one's policies, approval, audit and rules for crashes all apply.

use std::{sync::Arc, time::Duration};

use futures::future::BoxFuture;
use serde_json::Value;

use super::{
    catalog::{self, Registered, Target},
    definition::Capability,
    handler::HandlerError,
    info::Demand,
    pipeline::{Pipeline, Screened},
    policy::Attempt,
    request::Request,
    rules::{Policies, not_found, rule},
    run::consult,
    trail::{Denial, Trail},
};
use crate::record::Phase;

pub(super) type Forwarder =
    Arc<dyn Fn(&Value) -> BoxFuture<'static, Result<Forward, HandlerError>> + Send + Sync>;

/// The call that another is to become.
#[derive(Debug)]
pub struct Forward {
    /// A capability that is [`behind`] the front one.
    pub id: String,
    /// Its input.
    pub input: Value,
    /// In place of its own, unless it has to wait for a stored approval.
    pub timeout: Option<Duration>,
}

/// Makes `capability` a front, whose own handler is never run.
pub fn front<F, Fut>(mut capability: Capability, forward: F) -> Capability
where
    F: Fn(&Value) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Result<Forward, HandlerError>> + Send + 'static,
{
    capability.forward = Some(Arc::new(move |input| Box::pin(forward(input))));
    capability
}

/// Leaves `capability` out of listings, and out of reach except through a [`front`].
pub fn behind(mut capability: Capability) -> Capability {
    capability.is_behind = true;
    capability
}

/// What a call keeps from the front through which it came. A stored approval keeps none of it.
pub(crate) struct Forwarded {
    pub(super) front: Arc<Registered>,
    input: Option<Arc<Value>>,
    demands: Vec<Demand>,
    pub(super) timeout: Option<Duration>,
}

impl Forwarded {
    /// Asks the policies about the call as it was made, to the front.
    pub(super) async fn ask(
        &self,
        phase: Phase,
        request: &Request,
        policies: &Policies,
        trail: &mut Trail,
    ) -> Result<Vec<Demand>, Denial> {
        let (call, capability) = (request.call.clone(), Arc::clone(&self.front.info));
        let input = self.input.clone().filter(|_| phase != Phase::Discovery);
        rule(policies, &self.front, &Attempt { call, capability, input, phase }, trail).await
    }
}

impl Pipeline {
    /// Turns a request that has passed as a call of a front into the one behind.
    pub(super) async fn forward(
        &self,
        forward: Forwarder,
        Screened { capability, attempt, demands, .. }: Screened,
        request: &mut Request,
        trail: &mut Trail,
    ) -> Result<(), Denial> {
        let finding = async { forward(attempt.input()).await };
        let Forward { id, input, timeout } =
            consult(&capability.info, self.settings.hook_timeout, finding).await?;
        (request.target, request.input) = (Target::Id(id), Ok(Arc::new(input)));
        let front = Arc::clone(&*capability);
        request.forwarded = Some(Forwarded { front, input: attempt.input, demands, timeout });
        trail.known.input_hash = None;
        Ok(())
    }

    /// After an approval the front's policies are asked again, so that a new denial stops the call.
    pub(super) async fn front_demands(
        &self,
        request: &Request,
        policies: &Policies,
        trail: &mut Trail,
    ) -> Result<Vec<Demand>, Denial> {
        match &request.forwarded {
            Some(front) if request.grant.is_none() => Ok(front.demands.clone()),
            Some(front) => {
                let mut demands = front.ask(Phase::Discovery, request, policies, trail).await?;
                demands.extend(front.ask(Phase::Invocation, request, policies, trail).await?);
                Ok(demands)
            }
            None => self.find_open_front(request, policies, trail).await,
        }
    }

    /// A stored approval has neither its front nor the front's input, so any that is open will do.
    async fn find_open_front(
        &self,
        request: &Request,
        policies: &Policies,
        trail: &mut Trail,
    ) -> Result<Vec<Demand>, Denial> {
        let snapshot = self.ctx.snapshot();
        let exposed = catalog::visible(&snapshot, &request.scope, request.call.surface);
        let fronts = Vec::from_iter(exposed.filter(|it| it.forward.is_some() && !it.is_behind));
        let mut ruled = Err(not_found("not_exposed"));
        for front in fronts {
            let (call, capability) = (request.call.clone(), Arc::clone(&front.info));
            let attempt = Attempt { call, capability, input: None, phase: Phase::Discovery };
            ruled = rule(policies, front, &attempt, trail).await;
            if ruled.is_ok() {
                break;
            }
        }
        ruled
    }
}
