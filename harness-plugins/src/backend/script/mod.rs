//! The backend that runs an ES module in the sandbox, and starts it again when it overruns.

mod channel;
mod hooks;
mod ops;
mod policy;
mod registrations;
mod run;
mod services;
mod supervisor;
mod tool;

use std::{sync::Arc, time::Duration};

use futures::future::BoxFuture;
use harness_bridge::Bridge;
use harness_core::{BoxError, Context, Plugin, ServiceName};
use parking_lot::Mutex;
use serde_json::Value;

pub(crate) use self::tool::Class;
use self::{
    run::{About, Evaluated, Running},
    supervisor::Supervisor,
};
use super::Instance;
use crate::{
    access::{Access, Grants, Workspace},
    diagnostic::Diagnostic,
    sandbox::{Refusal, Sandbox, Sources},
    settings::Plugins,
    storage::Storage,
};

pub(crate) type StorageGuard =
    Box<dyn Fn() -> BoxFuture<'static, Result<(), Refusal>> + Send + Sync>;

/// A script with all that the host gives it.
pub(crate) struct Script {
    pub(crate) name: String,
    /// What the ids of its tools and the names of its policies start with.
    pub(crate) prefix: String,
    pub(crate) entry: String,
    pub(crate) sources: Sources,
    pub(crate) config: Value,
    /// Services that it needs besides those that it names itself.
    pub(crate) inject: Vec<String>,
    /// It shares services and events with the scripts of this realm alone.
    pub(crate) realm: String,
    pub(crate) access: Arc<Access>,
    pub(crate) storage: Storage,
    /// Asked before each use of `storage`.
    pub(crate) storage_guard: Option<StorageGuard>,
    /// Absent where a script can have no browser half.
    pub(crate) bridge: Option<Bridge>,
    pub(crate) sandbox: Sandbox,
    pub(crate) audience: Audience,
    /// Whether what it leaves behind fails its unload, rather than just ending with it.
    pub(crate) must_be_tidy: bool,
    /// In place of what its tools say of themselves.
    pub(crate) class: Option<Class>,
}

impl Script {
    pub(super) fn of(instance: &Instance, entry: &str, settings: &Plugins) -> Self {
        let manifest = &instance.revision.manifest;
        let grants = match instance.permissions == manifest.permissions {
            true => Grants::of_manifest(instance.permissions.clone()),
            false => Grants::of_operator(instance.permissions.clone()),
        };
        let workspace = settings.workspace.clone();
        let workspace = workspace.map(|it| settings.catalogs.iter().fold(it, Workspace::protect));
        Self {
            name: manifest.id().to_owned(),
            prefix: manifest.prefix().to_owned(),
            entry: entry.to_owned(),
            sources: instance.revision.sources(),
            config: instance.config.clone(),
            inject: Vec::new(),
            realm: "script".to_owned(),
            must_be_tidy: instance.is_on_trial,
            class: None,
            access: Arc::new(Access::new(grants, workspace)),
            storage: instance.storage.clone(),
            storage_guard: None,
            bridge: Some(instance.bridge.clone()),
            sandbox: settings.sandbox.clone(),
            audience: if instance.is_on_trial { Audience::Author } else { Audience::Operator },
        }
    }
}

/// Who hears of a script's faults.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Audience {
    /// The log alone.
    Operator,
    /// Also the caller, who wrote it.
    Author,
}

/// A script whose modules have been evaluated, since only they can say what it requires.
pub(crate) struct ScriptPlugin {
    script: Arc<Script>,
    requires: Vec<ServiceName>,
    #[cfg_attr(not(all(feature = "workspace", unix)), expect(dead_code))]
    pub(crate) description: String,
    /// Spares the first load a second evaluation.
    first: Mutex<Option<Evaluated>>,
}

impl ScriptPlugin {
    pub(crate) async fn prepare(script: Script) -> Result<Self, Diagnostic> {
        let evaluated = Evaluated::new(&script).await?;
        let About { inject, description } = evaluated.about.clone();
        let requires = inject.iter().map(|name| services::key(&script, name).name()).collect();
        Ok(Self {
            script: Arc::new(script),
            requires,
            description,
            first: Mutex::new(Some(evaluated)),
        })
    }

    /// Later than the script's own deadlines, whose errors give the cause.
    pub(crate) fn longest_load(&self) -> Duration {
        self.script.sandbox.load_timeout.saturating_mul(2).saturating_add(Duration::from_secs(5))
    }
}

impl Plugin for ScriptPlugin {
    async fn load(&self, ctx: Context) -> Result<(), BoxError> {
        let first = self.first.lock().take().filter(Evaluated::is_alive);
        let evaluated = match first {
            Some(evaluated) => evaluated,
            None => Evaluated::new(&self.script).await?,
        };
        let running = Running::new(ctx, Arc::clone(&self.script));
        let runtime = running.apply(evaluated).await?;
        Ok(Supervisor::start(running, runtime)?)
    }

    fn name(&self) -> &str {
        &self.script.name
    }

    fn requires(&self) -> Vec<ServiceName> {
        self.requires.clone()
    }
}
