//! The handle that applications use, and the plugin that provides it.

mod calls;
mod follow_ups;
mod fork;
mod governance;
mod paging;
mod sessions;
mod state;

use std::{fmt, sync::Arc};

use harness_core::{Actor, BoxError, Budget, Context, KeyedLock, Plugin, ServiceKey, ServiceName};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use tracing::Instrument;

pub use self::{
    calls::ToolSet,
    governance::{ApprovalQuery, AuditQuery},
    paging::{Paged, Paging},
    sessions::{Session, SessionInfo},
};
use crate::{
    error::Error,
    model::{ROUTES, RouteId},
    settings::Settings,
    store::{Owner, STORE, Store},
    turn::{Engine, Reply, Turn, TurnRequest},
};

/// The service that [`AgentPlugin`] provides.
pub const AGENT: ServiceKey<Agent> = ServiceKey::new("harness/agent");

/// Runs turns and calls, and reads sessions. It is cheap to clone.
///
/// ```
/// use harness_agent::{Paging, TurnRequest};
/// use harness_core::Actor;
///
/// # use harness_agent::testing::{Script, TestAgent};
/// # #[tokio::main] async fn main() -> Result<(), harness_core::BoxError> {
/// # let agent = TestAgent::builder().script([Script::text("Hello.")]).start().await?;
/// let ada = Actor::user("ada");
/// let reply = agent.ask(TurnRequest::new(ada.clone(), "Hi!")).await?;
/// assert_eq!(reply.message.content, "Hello.");
///
/// let sessions = agent.sessions(&ada, Paging::default()).await?;
/// assert_eq!(sessions.items[0].id(), reply.session_id);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Agent {
    pub(crate) engine: Arc<Engine>,
    /// Present until the takeover task is started.
    takeover: Arc<Mutex<Option<Context>>>,
    forks: Arc<KeyedLock<Owner>>,
}

impl Agent {
    /// Stores the input and returns; the turn runs in the background, after the session's earlier
    /// ones. After [`StoreError::Unavailable`](crate::StoreError::Unavailable) it may have been
    /// stored all the same, which only an [invocation id](TurnRequest::invocation) makes safe to
    /// repeat. After any other error nothing is stored.
    pub async fn start(&self, request: TurnRequest) -> Result<Turn, Error> {
        let starting =
            self.engine.spawn(Turn::start(Arc::clone(&self.engine), request).in_current_span());
        starting.await.unwrap_or(Err(Error::ShuttingDown))
    }

    /// [`start`](Self::start)s a turn and waits for its answer.
    pub async fn ask(&self, request: TurnRequest) -> Result<Reply, Error> {
        self.start(request).await?.finish().await
    }

    /// Asks for a `T`, and waits for it [through any approval](Turn::finish_job). To have the
    /// whole reply, or to return at a wait, use [`TurnRequest::output_type`].
    ///
    /// ```
    /// #[derive(serde::Deserialize, schemars::JsonSchema)]
    /// struct City {
    ///     name: String,
    /// }
    ///
    /// # use harness_agent::{TurnRequest, testing::{Script, TestAgent}};
    /// # #[tokio::main] async fn main() -> Result<(), harness_core::BoxError> {
    /// # let agent = TestAgent::builder().script([Script::text(r#"{"name": "Lima"}"#)]).start().await?;
    /// # let ada = TestAgent::actor();
    /// let city: City = agent.ask_as(TurnRequest::new(ada, "What is the capital of Peru?")).await?;
    /// assert_eq!(city.name, "Lima");
    /// # Ok(()) }
    /// ```
    pub async fn ask_as<T: DeserializeOwned + JsonSchema>(
        &self,
        request: TurnRequest,
    ) -> Result<T, Error> {
        self.start(request.output_type::<T>()).await?.finish_job().await?.output_as()
    }

    /// The turn of an invocation that any host has accepted, for one that was not started here.
    /// [`Turn::finish_job`] then waits for the end of its job.
    pub async fn turn(&self, actor: &Actor, invocation_id: &str) -> Result<Turn, Error> {
        Turn::find(Arc::clone(&self.engine), Owner::of(actor), invocation_id).await
    }

    /// Stops the invocation's job wherever it stands: it removes a queued turn, stops a running one
    /// on whichever host it runs, and withdraws what it waits for. It does nothing to one that is over.
    pub async fn cancel(&self, actor: &Actor, invocation_id: &str) -> Result<(), Error> {
        self.engine.cancel(&Owner::of(actor), invocation_id).await
    }

    /// The registered model routes, the default first.
    pub fn routes(&self) -> Vec<RouteId> {
        let snapshot = self.engine.pipeline.ctx.snapshot();
        let mut routes: Vec<_> = snapshot.iter(&ROUTES).map(|(id, _)| id.clone()).collect();
        routes.sort_by_key(|route| Some(route) != self.engine.settings().default_route.as_ref());
        routes
    }

    /// Its store, in which an application may keep [values](Store::values) of its own.
    pub fn store(&self) -> &Store {
        &self.engine.store
    }

    /// The settings that it was started with.
    pub fn settings(&self) -> &Settings {
        self.engine.settings()
    }

    /// The host's [memory for work in progress](Settings::in_flight_bytes). Turns and calls take
    /// their own shares. A server in front takes one for each request while it reads that.
    pub fn in_flight(&self) -> &Budget {
        &self.engine.in_flight
    }

    /// From now on, also continues the turns and executions of hosts that have died, and ends
    /// waits that expire. Call it once start-up has settled, so that they find their tools.
    pub fn take_over_work(&self) {
        if let Some(ctx) = self.takeover.lock().take() {
            self.engine.accept_others_turns();
            let engine = Arc::clone(&self.engine);
            // This fails only if the agent has unloaded, and then there is nothing to do.
            ctx.spawn("takeover", async move { engine.take_over().await }).ok();
        }
    }

    /// Refuses new work, gives running work its [grace period](Settings::shutdown_grace), then
    /// suspends what is left for the next host and frees the leases.
    ///
    /// Call it before the kernel's shutdown, which withdraws tools and routes at once.
    pub async fn shutdown(&self) {
        self.engine.shutdown().await;
    }
}

impl fmt::Debug for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Agent").finish_non_exhaustive()
    }
}

/// The plugin that provides [`AGENT`]. It requires a [`Store`] to be mounted.
#[derive(Clone, Debug, Default)]
pub struct AgentPlugin {
    settings: Settings,
}

impl AgentPlugin {
    /// An agent with these settings.
    pub fn new(settings: Settings) -> Self {
        Self { settings }
    }
}

impl Plugin for AgentPlugin {
    async fn load(&self, ctx: Context) -> Result<(), BoxError> {
        self.settings.check()?;
        let store = Arc::unwrap_or_clone(ctx.require(&STORE)?);
        let engine = Engine::new(ctx.clone(), store, self.settings.clone());
        ctx.spawn("upkeep", Arc::clone(&engine).keep_up())?;

        let stopping = Arc::clone(&engine);
        ctx.on_unload("turns", || async move {
            // Tools and routes may be gone already, so a grace period would only fail turns.
            stopping.halt.cancel();
            stopping.shutdown().await;
            Ok(())
        })?;
        let takeover = Arc::new(Mutex::new(Some(ctx.clone())));
        let agent = Agent { engine, takeover, forks: Arc::default() };
        for tool in follow_ups::tools(&agent) {
            tool.register(&ctx)?;
        }
        ctx.provide(&AGENT, Arc::new(agent))?;
        Ok(())
    }

    fn name(&self) -> &str {
        "agent"
    }

    fn requires(&self) -> Vec<ServiceName> {
        vec![STORE.name()]
    }

    fn provides(&self) -> Vec<ServiceName> {
        vec![AGENT.name()]
    }
}
