use std::sync::Arc;

use harness_agent::{
    AGENT, Agent, AgentPlugin, AuditSink, Retry, Settings, Store,
    model::{ModelRoute, RouteId},
};
use harness_core::{Error, Kernel, Mount, Timeouts};

#[cfg(feature = "plugins")]
use harness_plugins::{MANAGER, Manager};

use crate::metrics::Metrics;

/// A running agent and the kernel under it. It is cheap to clone, and two share nothing.
///
/// End it with [`shutdown`](Self::shutdown). Dropping the last clone stops it too, but gives
/// running turns no grace and waits for nothing.
///
/// ```
/// use harness_host::prelude::*;
///
/// # #[tokio::main] async fn main() -> Result<(), BoxError> {
/// let harness = Harness::builder()
///     .store(Store::memory())
///     .model(Offline::route())
///     .configure(|settings| settings.max_steps = 8)
///     .start()
///     .await?;
///
/// // A tool can come and go while it runs.
/// let roll = Capability::pure("dice.roll", "Roll a die.", |_: NoInput, _| async { Ok(4) });
/// harness.kernel().mount(roll.risk(Risk::Low).expose([Surface::Agent]))?.ready().await?;
/// let request = TurnRequest::new(Actor::user("ada"), "/call dice.roll {}");
/// assert!(harness.agent().ask(request).await?.message.content.contains('4'));
/// harness.shutdown().await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Harness {
    agent: Agent,
    #[cfg(feature = "plugins")]
    plugins: Option<Manager>,
    kernel: Arc<Kernel>,
}

/// Why a [`Harness`] did not start. All that had started has been undone.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    /// A plugin that was given to the builder failed, or lacks a service.
    #[error(transparent)]
    Plugin(#[from] Error),
    /// The plugin manager could not read its catalogs or its inventory.
    #[cfg(feature = "plugins")]
    #[error(transparent)]
    Manager(#[from] harness_plugins::Error),
}

impl StartError {
    /// A stable name for the kind of error.
    pub fn code(&self) -> &str {
        match self {
            Self::Plugin(error) => error.code(),
            #[cfg(feature = "plugins")]
            Self::Manager(error) => error.code(),
        }
    }
}

impl Harness {
    /// Starts from a memory store, [`Retry::default`], and no models or capabilities.
    pub fn builder() -> HarnessBuilder {
        HarnessBuilder {
            store: Store::memory(),
            retry: Retry::default(),
            plugins: Vec::new(),
            first_route: None,
            settings: Settings::default(),
            timeouts: Timeouts::default(),
            take_over_work: true,
            audit_to_store: true,
        }
    }

    /// Runs turns and calls, and reads sessions.
    pub fn agent(&self) -> &Agent {
        &self.agent
    }

    /// Installs and changes managed plugins, if the builder was given
    /// [`Plugins`](harness_plugins::Plugins).
    #[cfg(feature = "plugins")]
    pub fn plugins(&self) -> Option<&Manager> {
        self.plugins.as_ref()
    }

    /// Mounts, replaces and inspects plugins while the agent runs.
    pub fn kernel(&self) -> &Kernel {
        &self.kernel
    }

    /// Refuses new work and closes pages' sockets, gives running turns their
    /// [grace period](Settings::shutdown_grace), then unloads every plugin.
    /// It may be called again. The store stays open, since it is yours.
    pub async fn shutdown(&self) -> Result<(), Error> {
        #[cfg(feature = "plugins")]
        if let Some(plugins) = &self.plugins {
            // A page's socket would bring new calls all through the grace period.
            plugins.bridge().close();
        }
        self.agent.shutdown().await;
        self.kernel.shutdown().await
    }
}

/// Assembles a [`Harness`]. The order of the calls does not matter, except among models.
#[derive(Debug)]
#[must_use]
pub struct HarnessBuilder {
    store: Store,
    retry: Retry,
    plugins: Vec<Mount>,
    first_route: Option<RouteId>,
    settings: Settings,
    timeouts: Timeouts,
    take_over_work: bool,
    audit_to_store: bool,
}

impl HarnessBuilder {
    /// Keeps sessions here rather than in memory.
    pub fn store(self, store: Store) -> Self {
        Self { store, ..self }
    }

    /// Adds a model. The first is the default, unless the settings name another.
    pub fn model(mut self, route: ModelRoute) -> Self {
        self.first_route.get_or_insert_with(|| route.id().clone());
        self.plugin(route)
    }

    /// Adds a [`Capability`](harness_agent::Capability), a [`Policy`](harness_agent::Policy), a
    /// [`PromptSection`](harness_agent::PromptSection), the plugin manager's settings or any other
    /// plugin.
    pub fn plugin(mut self, plugin: impl Into<Mount>) -> Self {
        self.plugins.push(plugin.into());
        self
    }

    /// Replaces the default retry plugin. `Retry::new(0)` never retries.
    pub fn retry(self, retry: Retry) -> Self {
        Self { retry, ..self }
    }

    /// Whether the store is one of the [audit sinks](AuditSink), as it is by default. Without that,
    /// [`Agent::audit`] and its route have nothing to show.
    pub fn audit_to_store(self, audit_to_store: bool) -> Self {
        Self { audit_to_store, ..self }
    }

    /// Changes the agent's limits and timings.
    pub fn configure(mut self, change: impl FnOnce(&mut Settings)) -> Self {
        change(&mut self.settings);
        self
    }

    /// Changes how long the kernel waits for plugins.
    pub fn kernel_timeouts(self, timeouts: Timeouts) -> Self {
        Self { timeouts, ..self }
    }

    /// Whether to continue the turns and approvals of hosts that have died, as it does by default.
    /// Turn it off for a short-lived process that shares a store with a server: it then runs only
    /// the turns that were started or joined through it, and leaves expiring approvals alone.
    pub fn take_over_work(self, take_over_work: bool) -> Self {
        Self { take_over_work, ..self }
    }

    /// Loads every plugin. If one fails, or lacks a service, all that had started is undone.
    pub async fn start(self) -> Result<Harness, StartError> {
        let Self { store, retry, mut plugins, first_route, mut settings, .. } = self;
        settings.default_route = settings.default_route.or(first_route);
        plugins.extend(self.audit_to_store.then(|| AuditSink::store(store.clone()).into()));
        plugins.push(Metrics.into());
        // After the application's plugins, so that its own listeners are asked before `retry`.
        plugins.extend([store.into(), AgentPlugin::new(settings).into(), retry.into()]);

        let kernel = Arc::new(Kernel::with_timeouts(self.timeouts));
        let started = load(&kernel, plugins).await;
        match &started {
            Ok(harness) if self.take_over_work => harness.agent.take_over_work(),
            Ok(_) => {}
            // The kernel has logged any cleanup that failed; the cause is the better error.
            Err(_) => drop(kernel.shutdown().await),
        }
        started
    }
}

async fn load(kernel: &Arc<Kernel>, plugins: Vec<Mount>) -> Result<Harness, StartError> {
    let fibers = plugins.into_iter().map(|plugin| kernel.mount(plugin));
    let fibers = fibers.collect::<Result<Vec<_>, _>>()?;
    kernel.settled().await;
    let outcomes = futures::future::join_all(fibers.iter().map(|fiber| fiber.ready())).await;
    // A plugin that only lacks a service is most likely waiting for the one that failed.
    let errors = outcomes.into_iter().filter_map(Result::err);
    if let Some(error) = errors.min_by_key(|error| matches!(error, Error::Unsatisfied { .. })) {
        return Err(error.into());
    }
    let agent = kernel.lookup(&AGENT)?.ok_or_else(|| Error::Gone { fiber: "agent".to_owned() })?;
    #[cfg(feature = "plugins")]
    let plugins = kernel.lookup(&MANAGER)?.map(|manager| Manager::clone(&manager));
    #[cfg(feature = "plugins")]
    if let Some(manager) = &plugins {
        manager.start_up().await?;
    }
    Ok(Harness {
        agent: Agent::clone(&agent),
        #[cfg(feature = "plugins")]
        plugins,
        kernel: Arc::clone(kernel),
    })
}
