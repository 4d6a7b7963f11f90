//! Where sessions, inboxes and keyed values are kept.

mod attachments;
mod backend;
#[cfg(test)]
mod conformance;
mod counters;
mod governance;
mod hints;
mod holds;
mod lease;
mod line;
mod memory;
mod pruning;
#[cfg(any(feature = "postgres", feature = "sqlite"))]
mod sql;
mod values;

use std::{fmt, sync::Arc};

use harness_core::{BoxError, Context, Plugin, ServiceKey, ServiceName};

pub use self::{
    attachments::AttachmentStore,
    backend::StoreError,
    counters::Counters,
    values::{Values, ValuesWatch},
};
pub(crate) use self::{
    backend::*, counters::CounterUpdate, governance::*, hints::Hints, holds::*, lease::*,
    line::Line, pruning::*,
};

/// The service that a mounted [`Store`] provides, for a plugin that keeps [`Values`] or reads
/// [`Counters`].
pub const STORE: ServiceKey<Store> = ServiceKey::new("harness/store");

/// The agent's durable state. Clones share it. As a plugin it provides the store to the agent.
///
/// ```
/// use harness_agent::{Store, testing::{Script, TestAgent}};
///
/// # #[tokio::main] async fn main() -> Result<(), harness_core::BoxError> {
/// # let folder = tempfile::tempdir()?;
/// let store = Store::sqlite(folder.path().join("agent.db")).await?;
/// let agent = TestAgent::builder().store(store.clone()).script([Script::text("Hello.")]);
/// let agent = agent.start().await?;
/// agent.say("Hi!").await?;
///
/// agent.shutdown().await;
/// store.close().await;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Store {
    pub(crate) backend: Arc<dyn Backend>,
    spans_machines: bool,
    /// Where the bytes of attachments are, if not in the database.
    bucket: Option<Arc<dyn attachments::Bucket>>,
}

impl Store {
    pub(crate) fn new(backend: Arc<dyn Backend>, spans_machines: bool) -> Self {
        Self { backend, spans_machines, bucket: None }
    }

    /// A store that lasts as long as the process, for tests and trials.
    pub fn memory() -> Self {
        Self::new(Arc::new(memory::Memory::default()), false)
    }

    /// Opens or creates a SQLite file and brings its tables up to date. Their names start with
    /// `harness_`, so the file may be the application's own. Processes on one machine may share it.
    #[cfg(feature = "sqlite")]
    pub async fn sqlite(path: impl AsRef<std::path::Path>) -> Result<Self, StoreError> {
        let database = sql::Sqlite::open(path.as_ref()).await?;
        Ok(Self::new(Arc::new(sql::Sql::open(database).await), false))
    }

    /// Connects to PostgreSQL, which any number of hosts may share, and brings its tables up to
    /// date. Their names start with `harness_`, so the database may be the application's own.
    ///
    /// The pool has 10 connections, unless the URL sets `pool_max_conns`. As with `psql`, what the
    /// URL leaves out comes from `PGHOST`, `PGPASSWORD` and the like, or from `~/.pgpass`.
    #[cfg(feature = "postgres")]
    pub async fn postgres(url: &str) -> Result<Self, StoreError> {
        let database = sql::Postgres::connect(url).await?;
        Ok(Self::new(Arc::new(sql::Sql::open(database).await), true))
    }

    /// Like [`postgres`](Self::postgres), on the application's own pool, which
    /// [`close`](Self::close) leaves open. A connection is borrowed for 25 ms, or until the
    /// transaction that it is then in has ended. The host hears from the others on one outside the pool.
    #[cfg(feature = "postgres")]
    pub async fn postgres_pool(pool: sqlx::PgPool) -> Result<Self, StoreError> {
        let database = sql::Postgres::borrow(pool).await?;
        Ok(Self::new(Arc::new(sql::Sql::open(database).await), true))
    }

    /// Whether hosts on other machines, with other files, may be using it.
    pub fn spans_machines(&self) -> bool {
        self.spans_machines
    }

    /// Finishes the writes in progress and closes the connections, for every clone.
    pub async fn close(&self) {
        self.backend.close().await;
    }
}

impl Plugin for Store {
    async fn load(&self, ctx: Context) -> Result<(), BoxError> {
        ctx.provide(&STORE, Arc::new(self.clone()))?;
        Ok(())
    }

    fn name(&self) -> &str {
        "store"
    }

    fn provides(&self) -> Vec<ServiceName> {
        vec![STORE.name()]
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store").finish_non_exhaustive()
    }
}
