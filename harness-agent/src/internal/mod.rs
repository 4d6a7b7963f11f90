//! Shared with the other Harness crates. It is not part of the API, and may change in any release.

#[cfg(all(feature = "postgres", feature = "testing"))]
mod scratch;
mod sessions;
mod values;

use std::time::Duration;

use harness_core::{Actor, Context, PluginIdentity, ServiceKey};
use serde_json::Value;

#[cfg(all(feature = "postgres", feature = "testing"))]
pub use self::scratch::ScratchSchema;
pub use self::{
    sessions::{AdminAccess, as_admin, check_event_id},
    values::{Values, ValuesWatch},
};
pub use crate::capability::{Forward, behind, front, validator};
use crate::{
    AuditKind, AuditRecord, CallRequest, Capability, Filter, Store, Surface, audit,
    capability::{self, Target},
    error::new_id,
};

/// The service that a mounted [`Store`] provides.
pub const STORE: ServiceKey<Store> = crate::store::STORE;

/// Whether hosts on other machines, with other files, may be using this store.
pub fn spans_machines(store: &Store) -> bool {
    store.spans_machines
}

/// Puts `prefix` before the capability's id, and before its tool name if it has its own.
pub fn prefixed(capability: Capability, prefix: &str) -> Capability {
    capability.prefixed(prefix)
}

/// Selects among the capabilities that are [`behind`] a front, instead of the others.
pub fn looking_behind(mut filter: Filter) -> Filter {
    filter.looks_behind = true;
    filter
}

/// Records a page's call of `method` in a plugin's backend. `failure` is the code on the wire.
pub fn audit_rpc(
    ctx: &Context,
    (actor, plugin): (&Actor, &PluginIdentity),
    method: &str,
    failure: Option<&'static str>,
    duration: Duration,
) {
    let record = AuditRecord {
        capability_id: Some(format!("{}/{method}", plugin.id()).into()),
        revision: Some(plugin.revision().into()),
        reason: failure.map(Into::into),
        duration_micros: duration.as_micros().try_into().ok(),
        ..AuditRecord::new(AuditKind::Rpc, new_id().into(), actor, Surface::Direct)
    };
    audit::record(ctx, record);
}

/// A call on any surface, for a test that stands in for that surface's adapter.
pub fn call_on(surface: Surface, actor: Actor, id: String, input: Value) -> CallRequest {
    CallRequest::on(surface, actor.into(), Target::Id(id), Ok(input.into()))
}

/// Whether a capability that belongs to no managed plugin has this id, or one below it.
pub fn is_prefix_compiled_in(ctx: &Context, prefix: &str) -> bool {
    capability::compiled_in(&ctx.snapshot()).any(|id| id.split('.').next() == Some(prefix))
}

/// Whether this plugin has registered a policy, middleware or the context hook.
pub fn supplies_guards(ctx: &Context, plugin_id: &str) -> bool {
    capability::guard_suppliers(&ctx.snapshot()).any(|supplier| supplier.id() == plugin_id)
}
