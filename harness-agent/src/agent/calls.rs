use std::{sync::Arc, task::Poll};

use harness_core::Actor;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::Agent;
use crate::{
    capability::{self, Call, CapabilityInfo, Filter, Listing, Target},
    error::Error,
    execution::CallRequest,
    model::Attachment,
    record::{CallError, Envelope, Surface},
};

/// # Capabilities
impl Agent {
    /// Calls a capability through the pipeline. A refused or failed call is an [`Envelope`] too.
    /// Once started, the call runs to its end even if this future is dropped.
    pub async fn call(&self, request: CallRequest) -> Result<Envelope, Error> {
        self.call_until(request, self.engine.halt.clone()).await
    }

    /// `cancel` must be the engine's `halt`, or a child of it.
    pub(crate) async fn call_until(
        &self,
        request: CallRequest,
        cancel: CancellationToken,
    ) -> Result<Envelope, Error> {
        tokio::task::coop::consume_budget().await;
        let (engine, running) = (Arc::clone(&self.engine), self.engine.work.token());
        engine.check_open()?;
        let mut call = Box::pin(async move {
            let _running = running;
            engine.call(request, cancel).await
        });
        // A task would cost more than all the rest of a call that never has to wait.
        match futures::poll!(&mut call) {
            Poll::Ready(envelope) => envelope,
            Poll::Pending => {
                self.engine.spawn(call.in_current_span()).await.unwrap_or(Err(Error::ShuttingDown))
            }
        }
    }

    /// Calls a capability from the handler that was given `outer`: through the pipeline, as the
    /// same actor, on the same surface, and at most 8 deep. It is cancelled with `outer`, or when
    /// this future is dropped.
    ///
    /// It is refused if it needs approval or may be deferred, if it has side effects and the outer capability claims
    /// none, or if only the outer one is idempotent, since a repeat of that would repeat this.
    pub async fn call_within(&self, outer: &Call, id: &str, input: Value) -> Envelope {
        let (engine, cancel) = (Arc::clone(&self.engine), outer.cancel.child_token());
        let _cancel_on_drop = cancel.clone().drop_guard();
        let (outer, id) = (outer.clone(), id.to_owned());
        let call = async move { engine.call_within(&outer, id, input, cancel).await };
        let ended = self.engine.spawn(call.in_current_span()).await;
        ended.unwrap_or_else(|_| CallError::outcome_unknown().into())
    }

    /// Gives a [deferred](crate::Capability::deferred) call its result: an output, which is validated like
    /// any other, or the message of a failure. It works on any host, and from the call's start on.
    ///
    /// The same result again succeeds. Another one, or one that comes after the call has ended, is
    /// [`Error::NotWaiting`].
    pub async fn complete(
        &self,
        execution_id: &str,
        result: Result<Value, String>,
    ) -> Result<(), Error> {
        self.complete_by(None, execution_id, result, Vec::new()).await
    }

    /// [`complete`](Self::complete) by the actor who made the call, if its capability
    /// [allows that](crate::ResultFrom::Caller). To anyone else the execution does not exist.
    pub async fn complete_as(
        &self,
        actor: &Actor,
        execution_id: &str,
        result: Result<Value, String>,
    ) -> Result<(), Error> {
        self.complete_by(Some(actor.clone()), execution_id, result, Vec::new()).await
    }

    /// Gives a deferred call an output with images or PDFs: as [`complete_as`](Self::complete_as)
    /// does if there is an `actor`, and else as [`complete`](Self::complete) does.
    pub async fn complete_with(
        &self,
        actor: Option<&Actor>,
        execution_id: &str,
        output: Value,
        attachments: Vec<Attachment>,
    ) -> Result<(), Error> {
        self.complete_by(actor.cloned(), execution_id, Ok(output), attachments).await
    }

    async fn complete_by(
        &self,
        actor: Option<Actor>,
        id: &str,
        result: Result<Value, String>,
        attachments: Vec<Attachment>,
    ) -> Result<(), Error> {
        self.engine.check_open()?;
        let (executor, id) = (Arc::clone(&self.engine.executor), id.to_owned());
        let completing =
            async move { executor.complete(actor.as_ref(), &id, result, attachments).await };
        self.engine.spawn(completing.in_current_span()).await.unwrap_or(Err(Error::ShuttingDown))
    }

    /// The result of a deferred call that `actor` made, or [`Envelope::Deferred`] until it has one.
    pub async fn result(&self, actor: &Actor, execution_id: &str) -> Result<Envelope, Error> {
        Ok(self.engine.execution(Some(actor), execution_id).await?.result())
    }

    /// What `actor` may call on `surface`, in order of tool name: the capabilities that are
    /// exposed there, that `filter` selects, and that no discovery policy withholds.
    pub async fn describe(
        &self,
        actor: &Actor,
        surface: Surface,
        filter: &Filter,
    ) -> Result<Vec<Listing>, Error> {
        let call = Call::new(Arc::new(actor.clone()), surface, self.engine.halt.clone());
        Ok(self.engine.pipeline.describe(call, filter).await?)
    }

    /// Every registered capability, with no policy applied: the application's own view, which is
    /// not for showing to an actor.
    pub fn catalog(&self) -> Vec<Arc<CapabilityInfo>> {
        capability::all(&self.engine.pipeline.ctx.snapshot())
    }

    /// The actor's tools, for a model loop that is not Harness's own.
    pub fn tool_set(&self, actor: Actor, filter: Filter) -> ToolSet {
        ToolSet { agent: self.clone(), actor: Arc::new(actor), filter }
    }
}

/// One actor's capabilities in the shapes of Chat Completions. Its surface is `agent`.
///
/// ```
/// # use harness_agent::testing::TestAgent;
/// # #[tokio::main] async fn main() -> Result<(), harness_core::BoxError> {
/// # let get = harness_agent::Capability::read("orders.get", "Get an order.", |it: serde_json::Value, _| async { Ok(it) });
/// # let get = get.input_schema(serde_json::json!({ "type": "object" })).risk(harness_agent::Risk::Low);
/// # let get = get.expose([harness_agent::Surface::Agent, harness_agent::Surface::Direct]);
/// # let agent = TestAgent::builder().plugin(get).start().await?;
/// let tools = agent.tool_set(harness_core::Actor::user("ada"), Default::default());
/// let request = serde_json::json!({ "model": "any", "tools": tools.definitions().await? });
/// assert_eq!(request["tools"][0]["function"]["name"], "orders_get");
///
/// // For each of the model's calls, the envelope's JSON is the tool message.
/// let envelope = tools.call("orders_get", r#"{"id": 7}"#).await?;
/// assert_eq!(serde_json::to_string(&envelope)?, r#"{"status":"ok","data":{"id":7}}"#);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct ToolSet {
    agent: Agent,
    actor: Arc<Actor>,
    filter: Filter,
}

impl ToolSet {
    /// The `tools` of a request.
    pub async fn definitions(&self) -> Result<Vec<Value>, Error> {
        let listings = self.agent.describe(&self.actor, Surface::Agent, &self.filter).await?;
        Ok(listings
            .iter()
            .map(|it| json!({ "type": "function", "function": it.definition }))
            .collect())
    }

    /// Runs a call as the model wrote it. The filter only shapes the list; to keep a capability
    /// from being called, use a policy.
    ///
    /// The envelope's [attachments](Envelope::attachments) have their bytes, but its JSON does not,
    /// since a model would read them as text.
    pub async fn call(&self, name: &str, arguments: &str) -> Result<Envelope, Error> {
        let input = self.agent.engine.pipeline.parse(arguments);
        let target = Target::ToolName(name.to_owned());
        let request = CallRequest::on(Surface::Agent, Arc::clone(&self.actor), target, input);
        let mut envelope = self.agent.call(request.scope(self.filter.seen_from().clone())).await?;
        envelope.attachments_mut().iter_mut().for_each(Attachment::keep_data_out_of_json);
        Ok(envelope)
    }
}
