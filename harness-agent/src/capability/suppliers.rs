//! Who has registered what, for whoever manages plugins.

use harness_core::{Context, PluginIdentity, Snapshot};

use super::{catalog::BY_ID, context::HOOK, middleware::MIDDLEWARE, policy::POLICIES};

/// Which plugins supply the capabilities and the guards of a kernel, at one moment. Code that loads
/// and unloads plugins asks this before it does.
#[derive(Debug)]
pub struct Suppliers(Snapshot);

impl Suppliers {
    /// As they are now, in the kernel of `ctx`.
    pub fn of(ctx: &Context) -> Self {
        Self(ctx.snapshot())
    }

    /// Each capability's id, with its plugin's identity unless it is compiled in.
    pub fn capabilities(&self) -> impl Iterator<Item = (&str, Option<&PluginIdentity>)> {
        self.0.iter(&BY_ID).map(|(_, entry)| (&*entry.info.id, entry.identity()))
    }

    /// The identity behind each policy, middleware and context hook that has one. Without such a
    /// plugin, some call would go less checked.
    pub fn guards(&self) -> impl Iterator<Item = &PluginIdentity> {
        let policies = self.0.iter(&POLICIES).map(|(_, entry)| entry.identity());
        let middleware = self.0.iter(&MIDDLEWARE).map(|(_, entry)| entry.identity());
        let hook = self.0.iter(&HOOK).map(|(_, entry)| entry.identity());
        policies.chain(middleware).chain(hook).flatten()
    }
}
