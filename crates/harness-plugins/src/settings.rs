use std::{collections::HashMap, fmt, path::PathBuf, sync::Arc};

use harness_core::BoxError;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::{
    backend::{Native, PluginContext},
    manifest::Permissions,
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
    pub(crate) natives: HashMap<String, Native>,
    pub(crate) overrides: HashMap<String, Override>,
    pub(crate) watch: Option<(OnCreate, OnDelete)>,
    pub(crate) max_bytes: usize,
}

impl Default for Plugins {
    fn default() -> Self {
        Self::new()
    }
}

impl Plugins {
    /// No catalogs, and so only what the store has already.
    pub fn new() -> Self {
        let (natives, overrides) = (HashMap::new(), HashMap::new());
        Self { catalogs: Vec::new(), natives, overrides, watch: None, max_bytes: 32 << 20 }
    }

    /// Adds a folder whose child folders are plugins. Whoever can write there can run code.
    pub fn catalog(mut self, folder: impl Into<PathBuf>) -> Self {
        self.catalogs.push(folder.into());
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

    /// The most that one revision's files may add up to. 32 MiB by default.
    pub fn max_bytes(self, max_bytes: usize) -> Self {
        Self { max_bytes, ..self }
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
    pub config: Map<String, Value>,
    /// Replaces the manifest's `[permissions]` as a whole.
    pub permissions: Option<Permissions>,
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
