//! Where sessions, inboxes and keyed values are kept.

mod backend;
#[cfg(test)]
mod conformance;
mod governance;
mod memory;
#[cfg(feature = "sqlite")]
mod sql;

use std::{fmt, sync::Arc};

use harness_core::{BoxError, Context, Plugin, ServiceKey, ServiceName};

pub use self::backend::StoreError;
pub(crate) use self::{backend::*, governance::*};

pub(crate) const STORE: ServiceKey<Store> = ServiceKey::new("harness/store");

/// The agent's durable state. Clones share it. As a plugin it provides the store to the agent.
#[derive(Clone)]
pub struct Store {
    pub(crate) backend: Arc<dyn Backend>,
}

impl Store {
    /// A store that lasts as long as the process, for tests and trials.
    pub fn memory() -> Self {
        Self { backend: Arc::new(memory::Memory::default()) }
    }

    /// Opens or creates a SQLite file and brings its tables up to date. Their names start with
    /// `harness_`, so the file may be the application's own. Processes on one machine may share it.
    #[cfg(feature = "sqlite")]
    pub async fn sqlite(path: impl AsRef<std::path::Path>) -> Result<Self, StoreError> {
        Ok(Self { backend: Arc::new(sql::Sql(sql::Sqlite::open(path.as_ref()).await?)) })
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
