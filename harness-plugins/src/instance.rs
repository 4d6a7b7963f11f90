//! A revision as it runs, and what its code sees of that.

use std::{fmt, ops::Deref, sync::Arc};

use futures::future::BoxFuture;
use harness_agent::{Capability, RegisterError};
use harness_bridge::{Bridge, Channel};
use harness_core::{BoxError, Context, Effect};
use parking_lot::Mutex;
use serde_json::Value;

use crate::{
    diagnostic::Diagnostic, permissions::Permissions, revision::Revision, storage::Storage,
};

pub(crate) type Native =
    Arc<dyn Fn(PluginContext) -> BoxFuture<'static, Result<(), BoxError>> + Send + Sync>;

/// One revision with all that the host gives it.
pub(crate) struct Instance {
    pub(crate) revision: Arc<Revision>,
    pub(crate) config: Value,
    #[cfg_attr(not(any(all(feature = "process", unix), feature = "script")), expect(dead_code))]
    pub(crate) permissions: Permissions,
    pub(crate) storage: Storage,
    pub(crate) bridge: Bridge,
    /// Why its backend cannot serve for now, though it is loaded and keeps trying.
    pub(crate) trouble: Mutex<Option<Diagnostic>>,
    /// Its author is the one who calls it, and is told all that goes wrong.
    #[cfg_attr(not(feature = "script"), allow(dead_code))]
    pub(crate) is_on_trial: bool,
}

/// A plugin's way into the host. It dereferences to the kernel's [`Context`], on which hooks,
/// policies, prompt sections and services are registered. It is cheap to clone.
#[derive(Clone)]
pub struct PluginContext {
    pub(crate) ctx: Context,
    pub(crate) instance: Arc<Instance>,
}

impl PluginContext {
    /// Registers a capability, with the plugin's prefix put before its id.
    pub fn tool(&self, capability: Capability) -> Result<Effect, RegisterError> {
        capability.prefixed(self.instance.revision.manifest.prefix()).register(&self.ctx)
    }

    /// The manifest's `[config]` with the operator's overrides. It is always an object.
    pub fn config(&self) -> &Value {
        &self.instance.config
    }

    /// The plugin's own durable keys.
    pub fn storage(&self) -> &Storage {
        &self.instance.storage
    }

    /// The way to the plugin's browser half.
    pub fn channel(&self) -> Channel {
        self.instance.bridge.channel(&self.ctx).expect("a managed plugin has an identity")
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
