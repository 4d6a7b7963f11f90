//! Turns a revision into something that the kernel can mount.

#[cfg(all(feature = "process", unix))]
mod process;
#[cfg(feature = "script")]
pub(crate) mod script;

use std::{sync::Arc, time::Duration};

use harness_agent::{Store, Suppliers};
use harness_bridge::Bridge;
use harness_core::{BoxError, Context, Mount, Plugin, ServiceName};
use parking_lot::Mutex;

use crate::{
    diagnostic::Diagnostic,
    instance::{Instance, Native, PluginContext},
    manifest::Code,
    revision::Revision,
    settings::Plugins,
    storage::Storage,
};

pub(crate) fn instance(
    revision: &Arc<Revision>,
    settings: &Plugins,
    store: &Store,
    bridge: &Bridge,
) -> Instance {
    let (id, mut config) = (revision.manifest.id(), revision.manifest.config.clone());
    config.extend(settings.overrides.get(id).into_iter().flat_map(|it| it.config.clone()));
    Instance {
        revision: Arc::clone(revision),
        config: config.into(),
        permissions: settings.permissions_of(revision).clone(),
        storage: Storage::new(store, id),
        bridge: bridge.clone(),
        trouble: Mutex::default(),
        is_on_trial: false,
    }
}

/// Whatever is wrong with it shows when it loads, so that all faults take one path.
pub(crate) async fn mount(instance: Arc<Instance>, settings: &Plugins) -> Mount {
    let identity = instance.revision.identity();
    let loader = Loader::new(&instance, settings).await;
    let Loader { load, requires, timeout } = loader.unwrap_or_else(|diagnostic| {
        Loader::of(move |_| std::future::ready(Err(diagnostic.clone().into())))
    });
    let mount = Mount::new(Managed { instance, load, requires }).identity(identity);
    timeout.into_iter().fold(mount, Mount::load_timeout)
}

struct Managed {
    instance: Arc<Instance>,
    load: Native,
    requires: Vec<ServiceName>,
}

impl Plugin for Managed {
    async fn load(&self, ctx: Context) -> Result<(), BoxError> {
        let plugin = PluginContext { ctx, instance: Arc::clone(&self.instance) };
        check_prefix(&plugin)?;
        (self.load)(plugin).await
    }

    fn name(&self) -> &str {
        self.instance.revision.manifest.id()
    }

    fn requires(&self) -> Vec<ServiceName> {
        self.requires.clone()
    }
}

struct Loader {
    load: Native,
    requires: Vec<ServiceName>,
    timeout: Option<Duration>,
}

impl Loader {
    fn of<Fut>(load: impl Fn(PluginContext) -> Fut + Send + Sync + 'static) -> Self
    where
        Fut: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        let load: Native = Arc::new(move |plugin| Box::pin(load(plugin)));
        Self { load, requires: Vec::new(), timeout: None }
    }

    async fn new(instance: &Instance, settings: &Plugins) -> Result<Self, Diagnostic> {
        let lacks =
            |what: &str| Diagnostic::new("BACKEND_UNAVAILABLE", format!("this host has {what}"));
        match instance.revision.manifest.backend.as_ref().map(|backend| &backend.code) {
            None => Ok(Self::of(|_| async { Ok(()) })),
            Some(Code::Native(name)) => {
                let load = settings.natives.get(name).cloned();
                let load = load.ok_or_else(|| lacks(&format!("no native plugin `{name}`")))?;
                Ok(Self::of(move |plugin| load(plugin)))
            }
            #[cfg(all(feature = "process", unix))]
            Some(Code::Command(command)) => {
                let program = process::Program::new(command, settings);
                let loader = Self::of(move |plugin| process::load(plugin, program.clone()));
                Ok(Self { timeout: Some(process::START_TIMEOUT), ..loader })
            }
            #[cfg(not(all(feature = "process", unix)))]
            Some(Code::Command(_)) => Err(lacks("no backend for commands")),
            #[cfg(feature = "script")]
            Some(Code::Script(entry)) => {
                let script = script::Script::of(instance, &entry.0, settings);
                let script = Arc::new(script::ScriptPlugin::prepare(script).await?);
                let (requires, timeout) = (script.requires(), Some(script.longest_load()));
                let loader = Self::of(move |plugin| {
                    let script = Arc::clone(&script);
                    async move { script.load(plugin.ctx).await }
                });
                Ok(Self { requires, timeout, ..loader })
            }
            #[cfg(not(feature = "script"))]
            Some(Code::Script(_)) => Err(lacks("no backend for scripts")),
        }
    }
}

/// A policy written for the application's `orders.*` must never come to cover a stranger's tools.
fn check_prefix(plugin: &PluginContext) -> Result<(), Diagnostic> {
    let prefix = plugin.instance.revision.manifest.prefix();
    let has_prefix = |id: &str| id.split('.').next() == Some(prefix);
    if Suppliers::of(plugin).capabilities().any(|(id, owner)| owner.is_none() && has_prefix(id)) {
        let message =
            format!("the host's own capabilities use `{prefix}`; set another [tools] prefix");
        return Err(Diagnostic::new("PREFIX_TAKEN", message));
    }
    Ok(())
}
