//! Calls that are made outside any turn.

use std::{sync::Arc, time::Duration};

use harness_core::Actor;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::{
    catalog::Target,
    gate::{Held, Origin},
    handler::Call,
    pipeline::{Checked, Pipeline},
    request::Request,
};
use crate::{
    error::{Error, check_id},
    json,
    record::{Envelope, ErrorCode, Execution, Surface},
    scope::Scope,
    store::{Owner, StoreError},
};

/// Where the outcomes of calls with idempotency keys are kept.
pub(crate) const CLAIMS: &str = "harness/calls";
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// Past its timeout by this much, a call with no outcome is taken to have died with its host.
const DEADLINE_MARGIN: Duration = Duration::from_secs(2);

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

    fn into_request(self, cancel: CancellationToken) -> Request {
        Request::new(
            self.target,
            self.scope,
            self.input,
            Call::new(self.actor, self.surface, cancel),
        )
    }
}

/// What is stored under an idempotency key.
#[derive(Serialize, Deserialize)]
struct Claim {
    fingerprint: String,
    #[serde(flatten)]
    state: ClaimState,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum ClaimState {
    /// The key belongs to this call, which has not started.
    Reserved {},
    Running {
        execution: Execution,
        deadline: Timestamp,
    },
    Answered(Envelope),
}

impl Pipeline {
    pub(crate) async fn call(
        &self,
        request: CallRequest,
        cancel: CancellationToken,
    ) -> Result<Envelope, Error> {
        if let Some(key) = &request.idempotency_key {
            check_id("an idempotency key", key)?;
            return Box::pin(self.call_once(&request, key, cancel)).await;
        }
        Ok(match self.admit(request.into_request(cancel), Origin::default).await {
            Ok(admitted) => self.execute(admitted).await,
            Err(held) => held.envelope,
        })
    }

    async fn call_once(
        &self,
        call: &CallRequest,
        key: &str,
        cancel: CancellationToken,
    ) -> Result<Envelope, Error> {
        let slot = json::digest(&json!([Owner::of(&call.actor), key]));
        let fingerprint =
            json::digest(&json!([call.target.name(), call.surface, call.scope, call.input]));
        let claim = async |version: i64, state: ClaimState| {
            let claim = json::encode(&Claim { fingerprint: fingerprint.clone(), state });
            self.store.backend.set(CLAIMS, &slot, version, claim).await
        };
        loop {
            let stored = self.store.backend.get(CLAIMS, &slot).await?;
            let mut version = stored.as_ref().map_or(0, |stored| stored.version);
            let earlier = stored.map(|stored| json::decode::<Claim>(&stored.value)).transpose();
            let mut request = call.clone().into_request(cancel.clone());
            match earlier.map_err(StoreError::from)? {
                Some(earlier) if earlier.fingerprint != fingerprint => {
                    return Err(Error::Conflict { id: key.to_owned() });
                }
                Some(Claim { state: ClaimState::Answered(envelope), .. }) => return Ok(envelope),
                Some(Claim { state: ClaimState::Running { execution, deadline }, .. }) => {
                    if deadline > Timestamp::now() {
                        let wait = cancel.run_until_cancelled(tokio::time::sleep(POLL_INTERVAL));
                        wait.await.ok_or(Error::ShuttingDown)?;
                        continue;
                    }
                    request = request.repeating(execution);
                }
                Some(Claim { state: ClaimState::Reserved {}, .. }) | None => {}
            }

            let is_repeat = request.repeats.is_some();
            let admission = match self.check(request).await {
                Checked::Cleared(admitted) => Ok(admitted),
                Checked::Refused(error) => Err(error.into()),
                Checked::AtGate(gate) => {
                    // Or two inputs that race for the key would each leave an approval behind.
                    if version == 0 {
                        if !claim(0, ClaimState::Reserved {}).await? {
                            continue;
                        }
                        version = 1;
                    }
                    let named = || Some(key.to_owned());
                    let origin =
                        Origin { session: None, call_key: named(), idempotency_key: named() };
                    self.pass(gate, origin).await
                }
            };
            let mut admitted = match admission {
                Ok(admitted) => admitted,
                Err(Held { store_error: Some(error), .. }) => return Err((*error).into()),
                Err(held) if held.approval.is_none() => return Ok(held.envelope),
                Err(held)
                    if claim(version, ClaimState::Answered(held.envelope.clone())).await? =>
                {
                    return Ok(held.envelope);
                }
                Err(_) => continue,
            };
            let patience = self.longest(&admitted).saturating_add(DEADLINE_MARGIN);
            let deadline = Timestamp::now().checked_add(patience).unwrap_or(Timestamp::MAX);
            let execution = admitted.execution();
            if !claim(version, ClaimState::Running { execution: execution.clone(), deadline })
                .await?
            {
                if is_repeat {
                    admitted.yield_to_another();
                }
                continue;
            }

            admitted.only_if(async move { Timestamp::now() < deadline });
            let executed = self.try_execute(admitted).await;
            let has_started = is_repeat || executed.is_ok();
            let envelope = executed.unwrap_or_else(Envelope::from);
            let was_halted = cancel.is_cancelled() && envelope.code() == Some(ErrorCode::Cancelled);
            let state = match was_halted && execution.repeatable {
                // A refusal is not kept, so that the call can be made again once its cause is gone.
                _ if !has_started => ClaimState::Reserved {},
                // Left as a crash would leave it, but with nothing to wait for.
                true => ClaimState::Running { execution, deadline: Timestamp::UNIX_EPOCH },
                false => ClaimState::Answered(envelope.clone()),
            };
            // The call has happened, so its caller is told so even if a repeat cannot be.
            if let Err(error) = claim(version + 1, state).await {
                tracing::error!("the outcome of a call was not stored: {error}");
            }
            return Ok(envelope);
        }
    }
}
