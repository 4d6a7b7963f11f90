use std::{ops::Deref, sync::Arc, time::Duration};

use harness_core::{Actor, BoxError, Kernel, Mount};
use parking_lot::Mutex;
use serde_json::Value;

use super::model::{Script, ScriptedModel};
use crate::{
    agent::{AGENT, Agent, AgentPlugin},
    audit::{AUDITED, AuditSink},
    capability::{ApprovalDecision, Attempt, HandlerError, Middleware},
    error::Error,
    execution::CallRequest,
    model::ModelRoute,
    record::{Approval, ApprovalStatus, AuditRecord, Envelope},
    settings::Settings,
    store::Store,
    turn::{Reply, TurnRequest},
};

/// An [`Agent`], to which it dereferences, with its own kernel and a [`ScriptedModel`] on the
/// route `test/scripted`. It does not retry unless [`Retry`](crate::Retry) is added.
#[derive(Debug)]
pub struct TestAgent {
    agent: Agent,
    model: ScriptedModel,
    audit: Arc<Mutex<Vec<AuditRecord>>>,
    kernel: Kernel,
}

/// Assembles a [`TestAgent`].
#[derive(Debug)]
#[must_use]
pub struct TestAgentBuilder {
    store: Store,
    settings: Settings,
    model: ScriptedModel,
    plugins: Vec<Mount>,
}

impl TestAgent {
    /// The session that [`say`](Self::say) uses.
    pub const SESSION: &str = "test";

    /// Starts from a memory store and the default settings.
    pub fn builder() -> TestAgentBuilder {
        // A summary would take a script that was meant for an answer.
        let (store, settings) =
            (Store::memory(), Settings { compaction: false, ..Settings::default() });
        TestAgentBuilder { store, settings, model: ScriptedModel::default(), plugins: Vec::new() }
    }

    /// The actor that [`say`](Self::say) uses: the user `tester`, with no roles.
    pub fn actor() -> Actor {
        Actor::user("tester")
    }

    /// The user `approver`, who has the role `approve`, and no tenant like the test actor.
    pub fn approver() -> Actor {
        Actor::user("approver").with_roles(["approve"])
    }

    /// A request from the test actor in the test session.
    pub fn request(input: &str) -> TurnRequest {
        TurnRequest::new(Self::actor(), input).session(Self::SESSION)
    }

    /// Runs [`request`](Self::request) to its answer.
    pub async fn say(&self, input: &str) -> Result<Reply, Error> {
        self.ask(Self::request(input)).await
    }

    /// Calls a capability as the test actor, on the surface `direct`.
    pub async fn invoke(&self, id: &str, input: Value) -> Result<Envelope, Error> {
        self.call(CallRequest::new(Self::actor(), id, input)).await
    }

    /// The pending approvals that `approver` asked for or may decide, oldest first.
    pub async fn pending(&self, approver: &Actor) -> Result<Vec<Approval>, Error> {
        let (mut all, mut next) = (Vec::new(), Some(i64::MAX));
        while let Some(before) = next {
            let page;
            (page, next) = self
                .engine
                .approvals(approver, Some(ApprovalStatus::Pending), before, 1000)
                .await?;
            all.extend(page);
        }
        all.reverse();
        Ok(all)
    }

    /// Approves all that are [`pending`](Self::pending), and gives them with their outcomes. A
    /// later call of the same answer asks only once its turn goes on: see [`idle`](Self::idle).
    pub async fn approve_all(&self, approver: &Actor) -> Result<Vec<Approval>, Error> {
        self.decide_all(ApprovalDecision::approve(approver.clone())).await
    }

    /// Rejects all that are [`pending`](Self::pending).
    pub async fn reject_all(&self, approver: &Actor) -> Result<Vec<Approval>, Error> {
        self.decide_all(ApprovalDecision::reject(approver.clone())).await
    }

    async fn decide_all(&self, decision: ApprovalDecision) -> Result<Vec<Approval>, Error> {
        let mut decided = Vec::new();
        for approval in self.pending(&decision.by).await? {
            decided.push(self.decide(&approval.id, decision.clone()).await?);
        }
        Ok(decided)
    }

    /// Waits until this agent is running no turn, such as the one that follows an approval.
    pub async fn idle(&self) {
        self.engine.idle().await;
    }

    /// Moves forward the clock by which approvals and deferred calls expire, and settles those that do.
    ///
    /// # Panics
    /// Unless the store is in memory: a database has its own clock.
    pub async fn advance_clock(&self, by: Duration) -> Result<(), Error> {
        assert!(
            self.engine.store.backend.advance_clock(by),
            "only the memory store has a manual clock"
        );
        self.engine.sweep_executions().await
    }

    /// Every audit record so far, of every tenant.
    pub fn audit_records(&self) -> Vec<AuditRecord> {
        self.audit.lock().clone()
    }

    /// The model, to add scripts or read requests.
    pub fn model(&self) -> &ScriptedModel {
        &self.model
    }

    /// The kernel, to mount, replace or dispose of plugins.
    pub fn kernel(&self) -> &Kernel {
        &self.kernel
    }
}

impl Deref for TestAgent {
    type Target = Agent;

    fn deref(&self) -> &Agent {
        &self.agent
    }
}

impl TestAgentBuilder {
    /// Adds a capability, a prompt section or any other plugin.
    pub fn plugin(mut self, plugin: impl Into<Mount>) -> Self {
        self.plugins.push(plugin.into());
        self
    }

    /// Adds to what the model will answer.
    pub fn script(self, scripts: impl IntoIterator<Item = Script>) -> Self {
        self.model.push(scripts);
        self
    }

    /// Answers in place of the handler of `id`. All else applies as it would: policies, approval,
    /// other middleware, validation, redaction and audit.
    pub fn stub(
        self,
        id: &str,
        answer: impl Fn(&Attempt) -> Result<Value, HandlerError> + Send + Sync + 'static,
    ) -> Self {
        let (name, id) = (format!("stub of {id}"), id.to_owned());
        let stub = Middleware::new(name, move |call, next| {
            let stubbed = (call.capability().id == id).then(|| answer(&call));
            async move {
                match stubbed {
                    Some(answer) => answer,
                    None => next.run().await,
                }
            }
        });
        self.plugin(stub.order(i32::MAX))
    }

    /// Uses this store. Two test agents that share one are two hosts.
    pub fn store(self, store: Store) -> Self {
        Self { store, ..self }
    }

    /// Changes settings.
    pub fn configure(mut self, change: impl FnOnce(&mut Settings)) -> Self {
        change(&mut self.settings);
        self
    }

    /// Loads everything, and fails if any of it fails.
    pub async fn start(self) -> Result<TestAgent, BoxError> {
        let Self { store, mut settings, model, mut plugins } = self;
        let route = ModelRoute::new("test", "scripted", model.clone());
        settings.default_route.get_or_insert_with(|| route.id().clone());
        plugins.extend([
            AuditSink::store(store.clone()).into(),
            store.into(),
            route.into(),
            AgentPlugin::new(settings).into(),
        ]);

        let (kernel, audit) = (Kernel::new(), Arc::<Mutex<Vec<_>>>::default());
        let captured = Arc::clone(&audit);
        kernel.on(&AUDITED, move |record| captured.lock().push(record.clone()))?;
        let fibers: Result<Vec<_>, _> = plugins.into_iter().map(|p| kernel.mount(p)).collect();
        for fiber in fibers? {
            fiber.ready().await?;
        }
        let agent = Agent::clone(&*kernel.lookup(&AGENT)?.ok_or("the agent did not start")?);
        agent.take_over_work();
        Ok(TestAgent { agent, model, audit, kernel })
    }
}
