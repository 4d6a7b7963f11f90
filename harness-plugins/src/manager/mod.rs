//! Changes to the plugins, in one queue for each, whoever asks for them.
//!
//! A change first makes this host run the new state, which proves it, and then stores it by
//! compare-and-set. If that fails, the host goes back to what the store has, as all hosts do.

mod catalog;
mod converge;
mod info;
mod intake;
mod mutate;
mod packages;
mod queue;
mod slot;
mod state;
mod trial;

use std::{
    collections::BTreeMap,
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
};

use harness_agent::{AuditKind, AuditRecord, STORE, Store, StoreError};
use harness_bridge::{Bridge, RPC_ENDED, RpcCode, RpcRecord};
use harness_core::{BoxError, Context, KeyedLock, Plugin, ServiceKey, ServiceName};
use parking_lot::Mutex;
use tokio::sync::oneshot;

pub use self::{
    info::{Operation, Outcome, PluginInfo, PluginState, WatcherInfo},
    mutate::{Change, Expected},
};
use self::{queue::QueueHead, slot::Slot};
use crate::{
    diagnostic::Diagnostic, inventory::Inventory, package::Consent, settings::Plugins, watcher,
};

/// The service that [`Plugins`] provides.
pub const MANAGER: ServiceKey<Manager> = ServiceKey::new("harness/plugins");

/// Why a change was not attempted. One that was, and failed, is an [`Operation`].
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// No plugin with this id is installed.
    #[error("there is no plugin `{0}`")]
    NotFound(String),
    /// The plugin is not as the caller expected. This is how it is.
    #[error("plugin `{}` has changed, or is installed already; look at it again", .0.plugin_id)]
    Conflict(Box<PluginInfo>),
    /// The package asks for more than the plugin had.
    #[error("plugin `{plugin_id}` asks for what it has not been given: {}", .asked.join("; "))]
    #[non_exhaustive]
    NeedsConsent {
        /// The plugin.
        plugin_id: String,
        /// One phrase for each thing.
        asked: Vec<String>,
    },
    /// The folder or the package holds no plugin that could be installed.
    #[error(transparent)]
    Invalid(#[from] Diagnostic),
    /// A catalog cannot be read or watched.
    #[error("the catalog {}: {cause}", .folder.display())]
    Catalog {
        /// The catalog.
        folder: PathBuf,
        /// What the system said.
        cause: String,
    },
    /// The manager has been unloaded.
    #[error("the host is shutting down")]
    ShuttingDown,
    /// The store failed. This host goes on with what it had, and then follows the store.
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl Error {
    /// A stable name for the kind of error.
    pub fn code(&self) -> &str {
        match self {
            Self::NotFound(_) => "NOT_FOUND",
            Self::Conflict(_) => "CONFLICT",
            Self::NeedsConsent { .. } => "PERMISSIONS_NOT_ACCEPTED",
            Self::Invalid(diagnostic) => diagnostic.code,
            Self::Catalog { .. } => "CATALOG_UNREADABLE",
            Self::ShuttingDown => "SHUTTING_DOWN",
            Self::Store(error) => error.code(),
        }
    }
}

/// Lists and changes the installed plugins. It is cheap to clone.
///
/// ```
/// use harness_plugins::{Change, Expected, MANAGER, PluginState, Plugins};
///
/// # #[tokio::main] async fn main() -> Result<(), harness_core::BoxError> {
/// # let catalog = tempfile::tempdir()?;
/// # let folder = catalog.path().join("greeter");
/// # std::fs::create_dir(&folder)?;
/// # let manifest = "[plugin]\nid = 'com.example.greeter'\nversion = '1.0.0'\nruntime_api = '1'\n";
/// # std::fs::write(folder.join("plugin.toml"), format!("{manifest}[backend]\nnative = 'greeter'"))?;
/// # let kernel = harness_core::Kernel::new();
/// # kernel.mount(harness_agent::Store::memory())?;
/// let plugins = Plugins::new().catalog(catalog.path()).native("greeter", |_| async { Ok(()) });
/// kernel.mount(plugins)?.ready().await?;
/// let manager = kernel.lookup(&MANAGER)?.ok_or("no manager")?;
/// manager.start_up().await?;
///
/// let greeter = manager.plugin("com.example.greeter")?;
/// assert_eq!(greeter.state, PluginState::Active);
/// // It is refused if anyone, on any host, has changed the plugin since that reading.
/// manager.change(&greeter.plugin_id, Change::Disable, Expected::from(&greeter)).await?;
/// assert_eq!(manager.plugin(&greeter.plugin_id)?.state, PluginState::Disabled);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Manager(Arc<Inner>);

struct Inner {
    ctx: Context,
    store: Store,
    bridge: Bridge,
    inventory: Inventory,
    settings: Plugins,
    queues: KeyedLock<String>,
    /// Each is changed only at the head of its queue, and read at any time.
    slots: Mutex<BTreeMap<String, Slot>>,
    /// Catalog folders that hold no installed plugin, and why they could not become one.
    refused: Mutex<BTreeMap<PathBuf, Diagnostic>>,
}

impl Plugin for Plugins {
    async fn load(&self, ctx: Context) -> Result<(), BoxError> {
        let store = Arc::unwrap_or_clone(ctx.require(&STORE)?);
        let mut settings = self.clone();
        for catalog in settings.catalogs.iter_mut().chain(&mut settings.local_catalogs) {
            *catalog =
                catalog.canonicalize().map_err(|error| catalog::unreadable(catalog, error))?;
        }
        let (bridge, auditor) = (Bridge::with_limits(&ctx, settings.bridge_limits), ctx.clone());
        ctx.on(&RPC_ENDED, move |rpc| audit_record(rpc).send(&auditor))?;
        let closing = bridge.clone();
        ctx.on_unload("bridge", || async move {
            closing.close();
            Ok(())
        })?;
        let manager = Inner {
            bridge,
            ctx: ctx.clone(),
            inventory: Inventory::new(&store),
            store,
            settings,
            queues: KeyedLock::default(),
            slots: Mutex::default(),
            refused: Mutex::default(),
        };
        ctx.provide(&MANAGER, Arc::new(Manager(Arc::new(manager))))?;
        Ok(())
    }

    fn name(&self) -> &str {
        "plugins"
    }

    fn requires(&self) -> Vec<ServiceName> {
        vec![STORE.name()]
    }

    fn provides(&self) -> Vec<ServiceName> {
        vec![MANAGER.name()]
    }
}

impl Manager {
    /// Runs what the store has enabled, then takes in what is new or changed in the catalogs, and
    /// from then on follows both. A plugin that is broken fails only itself.
    ///
    /// Call it once, after the application's own capabilities are registered and before any call.
    pub async fn start_up(&self) -> Result<(), Error> {
        // Before the first reading, so that no change falls between the two.
        let watching = self.0.settings.watch.map(|_| watcher::watch(&self.0.settings.catalogs));
        let changes =
            watching.transpose().map_err(|(folder, cause)| catalog::unreadable(&folder, cause))?;
        let stored = self.0.inventory.watch();
        self.0.converge().await?;
        self.0.read_catalogs().await?;
        self.0.await_dependents().await;

        let manager = Arc::clone(&self.0);
        let follow = async move {
            let folders = manager.follow_folders(changes);
            tokio::join!(folders, manager.follow_store(stored), manager.follow_pages());
        };
        self.0.ctx.spawn("follow", follow).map(drop).map_err(|_| Error::ShuttingDown)
    }

    /// Every installed plugin, in order of id.
    pub fn plugins(&self) -> Vec<PluginInfo> {
        self.0.slots.lock().values().filter_map(|slot| slot.info(&self.0)).collect()
    }

    /// One installed plugin.
    pub fn plugin(&self, id: &str) -> Result<PluginInfo, Error> {
        self.0.info(id)
    }

    /// Serves the plugins' browser halves to pages.
    pub fn bridge(&self) -> &Bridge {
        &self.0.bridge
    }

    /// The catalogs, and the folders in them that were refused.
    pub fn watcher(&self) -> WatcherInfo {
        let Plugins { catalogs, watch, .. } = &self.0.settings;
        let refused = self.0.refused.lock().clone();
        WatcherInfo { enabled: watch.is_some(), catalogs: catalogs.clone(), refused }
    }

    /// Installs a child folder of a catalog, disabled.
    pub async fn install(&self, root: impl AsRef<Path>) -> Result<Operation, Error> {
        let (manager, root) = (Arc::clone(&self.0), root.as_ref().to_owned());
        self.detached(async move { manager.install(&root).await }).await
    }

    /// Installs a [package](crate::pack) from a [trusted](Plugins::trust) key, enabled. If its
    /// plugin is installed, this is an update, and from then on no folder updates it.
    pub async fn install_package(
        &self,
        package: Vec<u8>,
        consent: Consent,
    ) -> Result<Operation, Error> {
        let manager = Arc::clone(&self.0);
        self.detached(async move { manager.install_package(package, consent).await }).await
    }

    /// The largest package that it would install, for a caller that has yet to read one.
    pub fn max_package_bytes(&self) -> usize {
        self.0.settings.max_bytes
    }

    /// Changes a plugin, if it is still as `expected`. Of racing changes, one wins and the others
    /// get [`Error::Conflict`]. Once asked for, it finishes even if this future is dropped.
    pub async fn change(
        &self,
        id: &str,
        change: Change,
        expected: Expected,
    ) -> Result<Operation, Error> {
        let (manager, id) = (Arc::clone(&self.0), id.to_owned());
        self.detached(async move {
            let head = manager.queue_head(&id).await;
            let outcome = head.change_as_expected(change.clone(), &expected).await?;
            match change {
                Change::Update => return head.await_pages(outcome).await,
                Change::Disable | Change::Uninstall => {}
                _ => return Ok(Operation::new(outcome, manager.info(&id).ok())),
            }
            // Outside the queue, so that its slow calls do not hold up its next change.
            let stopping = head.slot(|slot| slot.stopping.clone());
            drop(head);
            if let Some(fiber) = stopping {
                fiber.dispose().await.ok();
            }
            Ok(Operation::new(outcome, manager.info(&id).ok()))
        })
        .await
    }

    async fn detached<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T, Error>> + Send + 'static,
    ) -> Result<T, Error> {
        let (done, outcome) = oneshot::channel();
        self.0
            .ctx
            .spawn("change", async { drop(done.send(work.await)) })
            .map_err(|_| Error::ShuttingDown)?;
        outcome.await.unwrap_or(Err(Error::ShuttingDown))
    }
}

impl Inner {
    fn info(&self, id: &str) -> Result<PluginInfo, Error> {
        let info = self.slots.lock().get(id).and_then(|slot| slot.info(self));
        info.ok_or_else(|| Error::NotFound(id.to_owned()))
    }
}

impl fmt::Debug for Manager {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Manager").finish_non_exhaustive()
    }
}

fn audit_record(
    RpcRecord { page, plugin, method, error, duration, .. }: &RpcRecord,
) -> AuditRecord {
    let mut record = AuditRecord::direct(AuditKind::Rpc, page.actor());
    record.capability_id = Some(format!("{}/{method}", plugin.id()).into());
    record.revision = Some(plugin.revision().into());
    record.reason = error.map(RpcCode::as_str).map(Into::into);
    record.duration_micros = duration.as_micros().try_into().ok();
    record
}
