//! Calls that are made outside any turn, or from another call's handler.

use std::{convert::Infallible, sync::Arc, time::Duration};

use harness_core::Actor;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::{
    Executor,
    driver::{Finished, Ledger, drive},
    stored::{Execution, Origin},
};
use crate::{
    audit::Records,
    capability::{Authorized, Call, CapabilityInfo, Request, Target, Verdict},
    error::{Error, check_id},
    json,
    record::{CallError, Envelope, ErrorCode, Start, State, Surface},
    scope::Scope,
    store::{LeaseGuard, Lookup, Owner, SessionNo, Store},
};

const POLL_INTERVAL: Duration = Duration::from_millis(100);
const MAX_DEPTH: u8 = 8;

/// A call by id, for [`Agent::call`](crate::Agent::call).
///
/// ```
/// use harness_agent::CallRequest;
/// use harness_core::Actor;
/// use serde_json::json;
///
/// # use harness_agent::testing::TestAgent;
/// # #[tokio::main] async fn main() -> Result<(), harness_core::BoxError> {
/// # let get = harness_agent::Capability::read("orders.get", "Get an order.", |it: serde_json::Value, _| async { Ok(it) });
/// # let get = get.input_schema(serde_json::json!({ "type": "object" })).risk(harness_agent::Risk::Low);
/// # let get = get.expose([harness_agent::Surface::Agent, harness_agent::Surface::Direct]);
/// # let agent = TestAgent::builder().plugin(get).start().await?;
/// let request = CallRequest::new(Actor::user("ada"), "orders.get", json!({ "id": 7 }));
/// let order = agent.call(request).await?.into_result()?;
/// assert_eq!(order["id"], 7);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct CallRequest {
    actor: Arc<Actor>,
    target: Target,
    input: Result<Arc<Value>, String>,
    surface: Surface,
    scope: Scope,
    idempotency_key: Option<String>,
}

impl CallRequest {
    /// A call on the surface `direct`, in the global scope.
    pub fn new(actor: Actor, id: impl Into<String>, input: Value) -> Self {
        Self::on(Surface::Direct, Arc::new(actor), Target::Id(id.into()), Ok(Arc::new(input)))
    }

    /// For an adapter, which fixes its own surface.
    pub(crate) fn on(
        surface: Surface,
        actor: Arc<Actor>,
        target: Target,
        input: Result<Arc<Value>, String>,
    ) -> Self {
        Self { actor, target, input, surface, scope: Scope::default(), idempotency_key: None }
    }

    /// Makes it a call from background work, on the surface `workflow`.
    pub fn workflow(self) -> Self {
        Self { surface: Surface::Workflow, ..self }
    }

    /// Makes it a call on any surface, for a test that stands in for that surface's adapter.
    #[cfg(feature = "testing")]
    pub fn surface(self, surface: Surface) -> Self {
        Self { surface, ..self }
    }

    /// Resolves the id from `scope`.
    pub fn scope(self, scope: impl Into<Scope>) -> Self {
        Self { scope: scope.into(), ..self }
    }

    /// Once a call with this key has started or asked for approval, the actor's later ones get its
    /// envelope instead, on any host and after any crash. With another id, input, scope or surface
    /// they are a conflict. A read or an idempotent call that lost its host is run again, and so
    /// is any call that was refused before its handler.
    pub fn idempotency_key(self, key: impl Into<String>) -> Self {
        Self { idempotency_key: Some(key.into()), ..self }
    }

    /// Equal for two calls exactly if one idempotency key may stand for both.
    fn hash(&self) -> String {
        let input = self.input.as_deref().map(json::Sorted);
        json::digest_in_order(&(self.target.name(), self.surface, &self.scope, input))
    }

    fn to_request(&self, cancel: CancellationToken) -> Request {
        let call = Call::new(Arc::clone(&self.actor), self.surface, cancel);
        Request::new(self.target.clone(), self.scope.clone(), self.input.clone(), call)
    }
}

impl Executor {
    pub(crate) async fn call(
        self: &Arc<Self>,
        call: CallRequest,
        cancel: CancellationToken,
    ) -> Result<Envelope, Error> {
        let weight = call.input.as_deref().map_or(0, json::weight);
        let memory = self.in_flight.take(&call.actor, json::cost(weight));
        let _memory = memory.map_err(Error::overloaded)?;
        let Some(key) = &call.idempotency_key else {
            let envelope = self.call_anew(call.to_request(cancel), Origin::Direct).await?;
            return Ok(envelope.unwrap_or_else(|| CallError::outcome_unknown().into()));
        };
        check_id("an idempotency key", key)?;
        let hashed = call.clone();
        let request_hash = json::offload(weight, move || hashed.hash()).await;
        let stored_key = Origin::key(&Owner::of(&call.actor), key);
        loop {
            let request = call.to_request(cancel.clone());
            let envelope = match self.find(Lookup::Key(&stored_key)).await? {
                Some(first) if first.terms.request_hash.as_ref() != Some(&request_hash) => {
                    return Err(Error::Conflict { id: key.clone() });
                }
                Some(first) => Box::pin(first.repeat(request)).await?,
                None => {
                    let origin =
                        Origin::Keyed { key: key.clone(), request_hash: request_hash.clone() };
                    Box::pin(self.call_anew(request, origin)).await?
                }
            };
            if let Some(envelope) = envelope {
                return Ok(envelope);
            }
        }
    }

    /// `None` if another call with its key was first, or it has passed to another host.
    async fn call_anew(
        self: &Arc<Self>,
        request: Request,
        origin: Origin,
    ) -> Result<Option<Envelope>, Error> {
        let verdict = match self.pipeline.authorize(request).await {
            Verdict::Unapproved(call) => Box::pin(self.pipeline.ask_inline(call)).await,
            verdict => verdict,
        };
        let request_hash = match &origin {
            Origin::Keyed { request_hash, .. } => Some(request_hash.clone()),
            _ => None,
        };
        let execution = match verdict {
            Verdict::Denied(denied) => return Ok(Some(denied.error.into())),
            Verdict::Authorized(call)
                if request_hash.is_none() && call.info().deferred.is_none() =>
            {
                return Ok(Some(self.run_unstored(call).await));
            }
            Verdict::Authorized(call) => Box::pin(self.run_stored(call, origin)).await?,
            Verdict::Unapproved(call) => {
                match Box::pin(self.request_approval(call, origin)).await {
                    Ok(Ok(execution)) => Some(execution),
                    Ok(Err(denied)) => return Ok(Some(denied.error.into())),
                    // Only with a key is it safe for the caller to ask again.
                    Err(_) if request_hash.is_none() => {
                        return Ok(Some(CallError::internal().into()));
                    }
                    Err(error) => return Err(error.into()),
                }
            }
        };
        let is_this_call = |it: &Execution| it.terms.request_hash == request_hash;
        Ok(execution.filter(is_this_call).and_then(|it| it.told(request_hash.is_some())))
    }

    pub(crate) async fn call_within(
        &self,
        outer: &Call,
        id: String,
        input: Value,
        cancel: CancellationToken,
    ) -> Envelope {
        let mut call = Call::new(Arc::clone(&outer.actor), outer.surface, cancel);
        (call.session_id, call.depth) = (outer.session_id.clone(), outer.depth + 1);
        call.progress.clone_from(&outer.progress);
        if outer.running.as_ref().is_some_and(|it| it.idempotent) {
            // A repeat of the outer call must hand on the same idempotency key.
            let same_call = (&outer.execution_id, &id, json::Sorted(&input));
            call.execution_id = json::digest_in_order(&same_call).into();
        }
        let request = Request::new(Target::Id(id), outer.scope.clone(), Ok(Arc::new(input)), call);
        let denied = match outer.running.as_deref() {
            None => {
                let error = denied("Only a handler can call another capability.");
                self.pipeline.deny(&request, error, "not_in_handler")
            }
            Some(_) if outer.depth >= MAX_DEPTH => {
                let error = denied(format!("Calls within calls may go only {MAX_DEPTH} deep."));
                self.pipeline.deny(&request, error, "nested_too_deep")
            }
            Some(caller) => match self.admit(request).await {
                Verdict::Authorized(call) => match check_class(caller, call.info()) {
                    Ok(()) => return self.run_unstored(call).await,
                    Err((error, reason)) => call.deny(error, reason),
                },
                Verdict::Unapproved(call) => {
                    let error = denied("It needs approval, so another capability cannot call it.");
                    call.deny(error, "nested_needs_approval")
                }
                Verdict::Denied(denied) => denied,
            },
        };
        denied.error.into()
    }

    async fn run_unstored(&self, call: Box<Authorized>) -> Envelope {
        let store = Some(&self.store).filter(|_| !call.info().side_effect.is_read_only());
        let mut ledger = AuditOnly { store, result: None };
        let Ok(()) = drive(self, &mut ledger, [call]).await;
        ledger.result.unwrap_or_else(|| CallError::internal().into())
    }
}

impl Execution {
    /// What a repeat with its key gets. `None` asks for another look.
    async fn repeat(mut self, request: Request) -> Result<Option<Envelope>, Error> {
        if let Some(envelope) = self.told(true) {
            return Ok(Some(envelope));
        }
        let is_own = self.executor.running.lock().contains(&self.row.no);
        let is_abandoned = self.payload.state == State::Interrupted || (self.row.is_due && !is_own);
        if request.call.is_cancelled() || !is_abandoned {
            let wait = request.call.cancel.run_until_cancelled(tokio::time::sleep(POLL_INTERVAL));
            return wait.await.map(|()| None).ok_or(Error::ShuttingDown);
        }
        let has_ended = match self.take_over().await? {
            true if self.is_only_keyed() => {
                self.resume_as(request.repeating(self.payload.start.clone())).await?
            }
            true => self.resume().await?,
            false => false,
        };
        Ok(self.told(true).filter(|_| has_ended))
    }

    /// Its envelope, unless it is running and its caller `can_wait` for the end.
    fn told(&self, can_wait: bool) -> Option<Envelope> {
        let is_running = matches!(self.payload.state, State::Running | State::Interrupted);
        (!(can_wait && is_running && self.terms.types.is_empty())).then(|| self.envelope())
    }
}

/// The ledger of a call that nobody will go on with. A write's records are stored before it starts
/// and before it is answered. If that fails they are queued, and only strict audit stops the call.
struct AuditOnly<'a> {
    store: Option<&'a Store>,
    result: Option<Envelope>,
}

impl AuditOnly<'_> {
    async fn commit(&self, audit: &mut Records) {
        if let Some(store) = self.store
            && let rows = audit.rows(store)
            && !rows.is_empty()
            && store.backend.append_audit(rows).await.is_ok()
        {
            audit.committed_to(store);
        }
    }
}

impl Ledger for AuditOnly<'_> {
    type Error = Infallible;

    async fn store_starts(
        &mut self,
        _: Vec<Start>,
        audit: &mut Records,
    ) -> Result<Result<(), CallError>, Infallible> {
        self.commit(audit).await;
        Ok(Ok(()))
    }

    fn lease(&self) -> Option<LeaseGuard> {
        None
    }

    fn session(&self) -> Option<SessionNo> {
        None
    }

    async fn store_ends(
        &mut self,
        mut ends: Vec<Finished>,
        mut audit: Records,
    ) -> Result<(), Infallible> {
        self.commit(&mut audit).await;
        self.result = ends.pop().map(Finished::into_result);
        Ok(())
    }
}

/// What the outer capability says of itself decides whether it is run again after a crash.
fn check_class(
    outer: &CapabilityInfo,
    inner: &CapabilityInfo,
) -> Result<(), (CallError, &'static str)> {
    let (fault, reason) = if inner.deferred.is_some() {
        ("may give its result later, and a handler cannot wait for that", "nested_deferred")
    } else if outer.side_effect.is_read_only() && !inner.side_effect.is_read_only() {
        ("has side effects, which its caller says it has not", "nested_class")
    } else if outer.is_repeatable() && !inner.is_repeatable() {
        ("is not idempotent, which its caller says it is", "nested_class")
    } else {
        return Ok(());
    };
    Err((denied(format!("`{}` {fault}.", inner.id)), reason))
}

fn denied(message: impl Into<String>) -> CallError {
    CallError::new(ErrorCode::PolicyDenied, message)
}
