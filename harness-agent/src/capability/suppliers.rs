//! Who has registered what, for whoever manages plugins.

use harness_core::{PluginIdentity, Snapshot};

use super::{catalog::BY_ID, context::HOOK, middleware::MIDDLEWARE, policy::POLICIES};

/// The ids of the capabilities that belong to no plugin with an identity.
pub(crate) fn compiled_in(snapshot: &Snapshot) -> impl Iterator<Item = &str> {
    let unowned = snapshot.iter(&BY_ID).filter(|(_, entry)| entry.identity().is_none());
    unowned.map(|(_, entry)| &*entry.info.id)
}

/// The plugins without which some call would go less checked.
pub(crate) fn guard_suppliers(snapshot: &Snapshot) -> impl Iterator<Item = &PluginIdentity> {
    let policies = snapshot.iter(&POLICIES).map(|(_, entry)| entry.identity());
    let middleware = snapshot.iter(&MIDDLEWARE).map(|(_, entry)| entry.identity());
    let hook = snapshot.iter(&HOOK).map(|(_, entry)| entry.identity());
    policies.chain(middleware).chain(hook).flatten()
}
