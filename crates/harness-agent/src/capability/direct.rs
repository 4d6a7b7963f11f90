//! Calls that the application makes itself, outside any turn.

use std::{sync::Arc, time::Duration};

use harness_core::Actor;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::{
    catalog::Target,
    handler::Call,
    pipeline::{Admitted, Pipeline, Request},
};
use crate::{
    error::{Error, check_id, new_id},
    json,
    record::{CallError, Envelope, ErrorCode, Execution, Surface},
    scope::Scope,
    store::{Owner, Store, StoreError},
};

const NAMESPACE: &str = "harness/calls";
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// Past its timeout by this much, a call with no outcome is taken to have died with its host.
const DEADLINE_MARGIN: Duration = Duration::from_secs(2);

/// A call by id, for [`Agent::call`](crate::Agent::call).
#[derive(Clone, Debug)]
#[must_use]
pub struct CallRequest {
    actor: Arc<Actor>,
    id: String,
    input: Value,
    surface: Surface,
    scope: Scope,
    idempotency_key: Option<String>,
}

impl CallRequest {
    /// A call on the surface `direct`, in the global scope.
    pub fn new(actor: Actor, id: impl Into<String>, input: Value) -> Self {
        let (actor, id, scope) = (Arc::new(actor), id.into(), Scope::default());
        Self { actor, id, input, surface: Surface::Direct, scope, idempotency_key: None }
    }

    /// Makes it a call from background work, on the surface `workflow`.
    pub fn workflow(self) -> Self {
        Self { surface: Surface::Workflow, ..self }
    }

    /// Resolves the id from `scope`.
    pub fn scope(self, scope: impl Into<Scope>) -> Self {
        Self { scope: scope.into(), ..self }
    }

    /// Once a call with this key has started, the actor's later ones get its outcome instead of
    /// running, on any host and after any crash. With another id, input, scope or surface they
    /// are a conflict. A read or an idempotent call that lost its host is run again instead.
    pub fn idempotency_key(self, key: impl Into<String>) -> Self {
        Self { idempotency_key: Some(key.into()), ..self }
    }
}

/// What is stored under an idempotency key, from before the handler starts.
#[derive(Serialize, Deserialize)]
struct Claim {
    fingerprint: String,
    execution: Execution,
    deadline: Timestamp,
    outcome: Option<Envelope>,
}

impl Pipeline {
    pub(crate) async fn call(
        &self,
        store: &Store,
        request: CallRequest,
        cancel: CancellationToken,
    ) -> Result<Envelope, Error> {
        if let Some(key) = &request.idempotency_key {
            check_id("an idempotency key", key)?;
            return self.call_once(store, &request, key, cancel).await;
        }
        Ok(match self.admit_direct(&request, &new_id(), cancel) {
            Ok(admitted) => admitted.execute().await,
            Err(refusal) => refusal.into(),
        })
    }

    async fn call_once(
        &self,
        store: &Store,
        request: &CallRequest,
        key: &str,
        cancel: CancellationToken,
    ) -> Result<Envelope, Error> {
        let slot = json::encode(&(Owner::of(&request.actor), key));
        let fingerprint =
            json::digest(&json!([request.id, request.surface, request.scope, request.input]));
        loop {
            let stored = store.backend.get(NAMESPACE, &slot).await?;
            let version = stored.as_ref().map_or(0, |stored| stored.version);
            let earlier = stored.map(|stored| json::decode::<Claim>(&stored.value)).transpose();
            let interrupted = match earlier.map_err(StoreError::from)? {
                Some(claim) if claim.fingerprint != fingerprint => {
                    return Err(Error::Conflict { id: key.to_owned() });
                }
                Some(Claim { outcome: Some(outcome), .. }) => return Ok(outcome),
                Some(claim) if claim.deadline > Timestamp::now() => {
                    let wait = cancel.run_until_cancelled(tokio::time::sleep(POLL_INTERVAL));
                    wait.await.ok_or(Error::ShuttingDown)?;
                    continue;
                }
                claim => claim.map(|claim| claim.execution),
            };

            let execution_id = interrupted.as_ref().map_or_else(new_id, |first| first.id.clone());
            let admitted = self.admit_direct(request, &execution_id, cancel.clone());
            let admitted = match &interrupted {
                Some(first) => admitted.and_then(|admitted| admitted.repeating(first)),
                None => admitted,
            };
            let admitted = match admitted {
                Ok(admitted) => admitted,
                Err(_) if interrupted.is_some() => return Ok(CallError::outcome_unknown().into()),
                Err(refusal) => return Ok(refusal.into()),
            };

            let patience = admitted.info().timeout.saturating_add(DEADLINE_MARGIN);
            let mut claim = Claim {
                fingerprint: fingerprint.clone(),
                execution: admitted.execution(),
                deadline: Timestamp::now().checked_add(patience).unwrap_or(Timestamp::MAX),
                outcome: None,
            };
            if store.backend.set(NAMESPACE, &slot, version, json::encode(&claim)).await? {
                let outcome = admitted.execute().await;
                let was_halted =
                    cancel.is_cancelled() && outcome.code() == Some(ErrorCode::Cancelled);
                if was_halted && claim.execution.repeatable {
                    // Left as a crash would leave it, but with nothing to wait for.
                    claim.deadline = Timestamp::UNIX_EPOCH;
                } else {
                    claim.outcome = Some(outcome.clone());
                }
                let saved = store.backend.set(NAMESPACE, &slot, version + 1, json::encode(&claim));
                // The call has happened, so its caller is told so even if a repeat cannot be.
                if let Err(error) = saved.await {
                    tracing::error!("the outcome of a call was not stored: {error}");
                }
                return Ok(outcome);
            }
        }
    }

    fn admit_direct(
        &self,
        request: &CallRequest,
        execution_id: &str,
        cancel: CancellationToken,
    ) -> Result<Admitted, CallError> {
        let CallRequest { actor, id, input, surface, scope, .. } = request;
        let (actor, execution_id) = (Arc::clone(actor), execution_id.into());
        let call = Call { actor, surface: *surface, session_id: None, execution_id, cancel };
        self.admit(Request { target: Target::Id(id), scope, input: Ok(input.clone()), call })
    }
}
