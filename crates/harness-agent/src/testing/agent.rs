use std::ops::Deref;

use harness_core::{Actor, BoxError, Kernel, Mount};

use super::model::{Script, ScriptedModel};
use crate::{
    agent::{AGENT, Agent, AgentPlugin},
    error::Error,
    model::ModelRoute,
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
        let (store, settings) = (Store::memory(), Settings::default());
        TestAgentBuilder { store, settings, model: ScriptedModel::default(), plugins: Vec::new() }
    }

    /// The actor that [`say`](Self::say) uses: the user `tester`, with no roles.
    pub fn actor() -> Actor {
        Actor::user("tester")
    }

    /// A request from the test actor in the test session.
    pub fn request(input: &str) -> TurnRequest {
        TurnRequest::new(Self::actor(), input).session(Self::SESSION)
    }

    /// Runs [`request`](Self::request) to its answer.
    pub async fn say(&self, input: &str) -> Result<Reply, Error> {
        self.ask(Self::request(input)).await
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
        plugins.extend([store.into(), route.into(), AgentPlugin::new(settings).into()]);

        let kernel = Kernel::new();
        let fibers: Result<Vec<_>, _> = plugins.into_iter().map(|p| kernel.mount(p)).collect();
        for fiber in fibers? {
            fiber.ready().await?;
        }
        let agent = Agent::clone(&*kernel.lookup(&AGENT)?.ok_or("the agent did not start")?);
        agent.take_over_turns();
        Ok(TestAgent { agent, model, kernel })
    }
}
