//! Turns a revision into something that the kernel can mount.

#[cfg(all(feature = "process", unix))]
mod process;

use std::{collections::HashMap, fmt, ops::Deref, sync::Arc};

use futures::future::BoxFuture;
use harness_agent::{Capability, RegisterError, internal};
use harness_core::{BoxError, Context, Effect, Mount, PluginIdentity, plugin};
use serde_json::Value;

use crate::{
    diagnostic::Diagnostic,
    manifest::{Code, Permissions},
    revision::Revision,
    storage::Storage,
};

pub(crate) type Native =
    Arc<dyn Fn(PluginContext) -> BoxFuture<'static, Result<(), BoxError>> + Send + Sync>;

/// One revision with all that the host gives it.
pub(crate) struct Instance {
    pub(crate) revision: Arc<Revision>,
    pub(crate) config: Value,
    #[cfg_attr(not(all(feature = "process", unix)), expect(dead_code))]
    pub(crate) permissions: Permissions,
    pub(crate) storage: Storage,
}

/// A plugin's way into the host. It dereferences to the kernel's [`Context`], on which hooks,
/// policies, prompt sections and services are registered. It is cheap to clone.
#[derive(Clone)]
pub struct PluginContext {
    ctx: Context,
    instance: Arc<Instance>,
}

impl PluginContext {
    /// Registers a capability, with the plugin's prefix put before its id.
    pub fn tool(&self, capability: Capability) -> Result<Effect, RegisterError> {
        internal::prefixed(capability, self.instance.revision.manifest.prefix()).register(&self.ctx)
    }

    /// The manifest's `[config]` with the operator's overrides. It is always an object.
    pub fn config(&self) -> &Value {
        &self.instance.config
    }

    /// The plugin's own durable keys.
    pub fn storage(&self) -> &Storage {
        &self.instance.storage
    }

    /// One of the revision's declared files, by its path in the plugin's folder.
    pub fn file(&self, path: &str) -> Option<&[u8]> {
        self.instance.revision.files.get(path).map(Vec::as_slice)
    }
}

impl Deref for PluginContext {
    type Target = Context;

    fn deref(&self) -> &Context {
        &self.ctx
    }
}

impl fmt::Debug for PluginContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PluginContext").field(&self.ctx).finish()
    }
}

/// Whatever is wrong with it shows when it loads, so that all faults take one path.
pub(crate) fn mount(instance: Instance, natives: &HashMap<String, Native>) -> Mount {
    let (revision, instance) = (Arc::clone(&instance.revision), Arc::new(instance));
    let code = revision.manifest.backend.as_ref().map(|backend| &backend.code);
    let load = loader(code, natives);
    let mount = Mount::new(plugin(revision.manifest.id(), move |ctx| {
        let (load, plugin) = (load.clone(), PluginContext { ctx, instance: Arc::clone(&instance) });
        async move {
            check_prefix(&plugin)?;
            load?(plugin).await
        }
    }));
    let mount = mount.identity(PluginIdentity::new(revision.manifest.id(), &*revision.id));
    match code {
        #[cfg(all(feature = "process", unix))]
        Some(Code::Command(_)) => mount.load_timeout(process::START_TIMEOUT),
        _ => mount,
    }
}

fn loader(code: Option<&Code>, natives: &HashMap<String, Native>) -> Result<Native, Diagnostic> {
    let lacks =
        |what: String| Diagnostic::new("BACKEND_UNAVAILABLE", format!("this host has {what}"));
    match code {
        None => Ok(Arc::new(|_| Box::pin(async { Ok(()) }))),
        Some(Code::Native(name)) => {
            natives.get(name).cloned().ok_or_else(|| lacks(format!("no native plugin `{name}`")))
        }
        #[cfg(all(feature = "process", unix))]
        Some(Code::Command(command)) => {
            let command: Arc<[String]> = command.as_slice().into();
            Ok(Arc::new(move |plugin| Box::pin(process::load(plugin, Arc::clone(&command)))))
        }
        #[cfg(not(all(feature = "process", unix)))]
        Some(Code::Command(_)) => Err(lacks("no backend for commands".to_owned())),
        Some(Code::Script(_)) => Err(lacks("no backend for scripts".to_owned())),
    }
}

/// A policy written for the application's `orders.*` must never come to cover a stranger's tools.
fn check_prefix(plugin: &PluginContext) -> Result<(), Diagnostic> {
    let prefix = plugin.instance.revision.manifest.prefix();
    if internal::is_prefix_compiled_in(plugin, prefix) {
        let message =
            format!("the host's own capabilities use `{prefix}`; set another [tools] prefix");
        return Err(Diagnostic::new("PREFIX_TAKEN", message));
    }
    Ok(())
}
