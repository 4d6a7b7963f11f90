use std::{
    collections::HashMap,
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
};

use harness_bridge::{Limits, Publication, Quorum};
use harness_core::BoxError;
use serde::Deserialize;
use serde_json::{Map, Value};

#[cfg(all(feature = "process", unix))]
use crate::data_dir::DataDir;
#[cfg(feature = "script")]
use crate::{access::Workspace, sandbox::Sandbox};
use crate::{
    instance::{Native, PluginContext},
    key::PublicKey,
    permissions::Permissions,
    revision::Revision,
};

/// Where plugins come from. As a kernel plugin it provides the [`MANAGER`](crate::MANAGER), which
/// runs nothing until its [`start_up`](crate::Manager::start_up).
///
/// ```
/// use harness_agent::{Capability, NoInput, Risk, Surface};
/// use harness_plugins::Plugins;
///
/// // Runs for a folder in `plugins` whose manifest says `native = "greeter"`.
/// let plugins = Plugins::new().catalog("plugins").native("greeter", |plugin| async move {
///     let greeting = plugin.config()["greeting"].clone();
///     let greet = Capability::pure("greet", "Say hello.", move |_: NoInput, _| {
///         std::future::ready(Ok(greeting.clone()))
///     });
///     plugin.tool(greet.risk(Risk::Low).expose([Surface::Agent]))?;
///     Ok(())
/// });
/// ```
#[derive(Clone)]
#[must_use]
pub struct Plugins {
    pub(crate) catalogs: Vec<PathBuf>,
    /// Those of `catalogs` that hold for this host alone.
    pub(crate) local_catalogs: Vec<PathBuf>,
    pub(crate) stores_changes: bool,
    pub(crate) natives: HashMap<String, Native>,
    pub(crate) overrides: HashMap<String, Override>,
    pub(crate) watch: Option<(OnCreate, OnDelete)>,
    pub(crate) trusted_keys: Vec<PublicKey>,
    pub(crate) max_bytes: usize,
    pub(crate) bridge_limits: Limits,
    #[cfg(all(feature = "process", unix))]
    pub(crate) data_dir: Arc<DataDir>,
    #[cfg(feature = "script")]
    pub(crate) sandbox: Sandbox,
    #[cfg(feature = "script")]
    pub(crate) workspace: Option<Workspace>,
}

impl Default for Plugins {
    fn default() -> Self {
        Self::new()
    }
}

impl Plugins {
    /// No catalogs, and so only what the store has already.
    pub fn new() -> Self {
        Self {
            catalogs: Vec::new(),
            local_catalogs: Vec::new(),
            stores_changes: true,
            natives: HashMap::new(),
            overrides: HashMap::new(),
            watch: None,
            trusted_keys: Vec::new(),
            max_bytes: 32 << 20,
            bridge_limits: Limits::default(),
            #[cfg(all(feature = "process", unix))]
            data_dir: Arc::new(DataDir::temporary()),
            #[cfg(feature = "script")]
            sandbox: Sandbox::default(),
            #[cfg(feature = "script")]
            workspace: None,
        }
    }

    /// Adds a folder whose child folders are plugins. Whoever can write there can run code.
    pub fn catalog(mut self, folder: impl Into<PathBuf>) -> Self {
        self.catalogs.push(folder.into());
        self
    }

    /// Adds a catalog for this host alone. Its plugins run here, in place of any with their ids
    /// that were installed from elsewhere, and the store never hears of them.
    pub fn local_catalog(mut self, folder: impl Into<PathBuf>) -> Self {
        let folder = folder.into();
        self.local_catalogs.push(folder.clone());
        self.catalog(folder)
    }

    /// Whether changes to plugins are stored, as they are by default. Without that, the host still
    /// follows the store, but what it takes from any catalog ends with it.
    pub fn store_changes(self, stores_changes: bool) -> Self {
        Self { stores_changes, ..self }
    }

    /// Where MCP servers run and keep what they write, in a folder for each plugin. Without it they
    /// get a new temporary folder, which is kept unless it is empty.
    #[cfg(all(feature = "process", unix))]
    pub fn data_dir(self, folder: impl Into<PathBuf>) -> Self {
        Self { data_dir: Arc::new(DataDir::lasting(folder.into())), ..self }
    }

    /// Accepts [packages](crate::Manager::install_package) that this key has signed. One that is
    /// installed runs only on hosts that still trust its key.
    pub fn trust(mut self, key: PublicKey) -> Self {
        self.trusted_keys.push(key);
        self
    }

    /// Makes Rust code available to manifests that say `native = "NAME"`.
    pub fn native<F, Fut>(mut self, name: impl Into<String>, load: F) -> Self
    where
        F: Fn(PluginContext) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        self.natives.insert(name.into(), Arc::new(move |plugin| Box::pin(load(plugin))));
        self
    }

    /// Overrules the manifest of the plugin with this id.
    pub fn overriding(mut self, id: impl Into<String>, with: Override) -> Self {
        self.overrides.insert(id.into(), with);
        self
    }

    /// Updates a plugin whenever its folder changes, and treats new and deleted folders as said.
    pub fn watch(self, on_create: OnCreate, on_delete: OnDelete) -> Self {
        Self { watch: Some((on_create, on_delete)), ..self }
    }

    /// The most that one revision's files may add up to, and the largest package. 32 MiB by default.
    pub fn max_bytes(self, max_bytes: usize) -> Self {
        Self { max_bytes, ..self }
    }

    /// Changes what a page may ask of the [bridge](crate::Manager::bridge).
    pub fn bridge_limits(self, bridge_limits: Limits) -> Self {
        Self { bridge_limits, ..self }
    }

    /// Runs scripts in this sandbox, rather than on threads with the default limits.
    #[cfg(feature = "script")]
    pub fn sandbox(self, sandbox: Sandbox) -> Self {
        Self { sandbox, ..self }
    }

    /// Gives scripts files, as far as their permissions go. Without it they have none.
    /// It is also the `${workspaceFolder}` of a `command`.
    #[cfg(feature = "script")]
    pub fn workspace(self, workspace: Workspace) -> Self {
        Self { workspace: Some(workspace), ..self }
    }

    /// Whether the folder of a plugin is in a local catalog.
    pub(crate) fn is_local(&self, root: &Path) -> bool {
        self.local_catalogs.iter().any(|catalog| root.parent() == Some(catalog))
    }

    pub(crate) fn publication_of(&self, revision: &Revision) -> Option<Publication> {
        let quorum = self.overrides.get(revision.manifest.id()).map(|it| it.quorum);
        Some(revision.publication()?.quorum(quorum.unwrap_or_default()))
    }

    /// What the operator grants this revision, or else what it asks for.
    pub(crate) fn permissions_of<'a>(&'a self, revision: &'a Revision) -> &'a Permissions {
        let overridden = self.overrides.get(revision.manifest.id());
        overridden.and_then(|it| it.permissions.as_ref()).unwrap_or(&revision.manifest.permissions)
    }
}

impl fmt::Debug for Plugins {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Plugins").field("catalogs", &self.catalogs).finish_non_exhaustive()
    }
}

/// The operator's word on one plugin.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Override {
    /// Each key replaces that key of the manifest's `[config]`.
    #[serde(deserialize_with = "crate::manifest::config")]
    pub config: Map<String, Value>,
    /// Replaces the manifest's `[permissions]` as a whole.
    pub permissions: Option<Permissions>,
    /// How many pages must run its browser half.
    pub quorum: Quorum,
}

/// What the watcher does with a new folder.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[expect(missing_docs, reason = "the names say it")]
pub enum OnCreate {
    Ignore,
    InstallDisabled,
    #[default]
    InstallEnabled,
}

/// What the watcher does when a plugin's folder, or its manifest, is gone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[expect(missing_docs, reason = "the names say it")]
pub enum OnDelete {
    Ignore,
    #[default]
    Disable,
    Uninstall,
}
