//! Shared with the other Harness crates. It is not part of the API, and may change in any release.

#[cfg(feature = "openai")]
mod http;
mod values;

use harness_core::{Context, ServiceKey};

#[cfg(feature = "openai")]
pub use self::http::*;
pub use self::values::Values;
pub use crate::outline::check_outline;
use crate::{Capability, Store, capability};

/// The service that a mounted [`Store`] provides.
pub const STORE: ServiceKey<Store> = crate::store::STORE;

/// Puts `prefix` before the capability's id, and before its tool name if it has its own.
pub fn prefixed(capability: Capability, prefix: &str) -> Capability {
    capability.prefixed(prefix)
}

/// Whether a capability that belongs to no managed plugin has this id, or one below it.
pub fn is_prefix_compiled_in(ctx: &Context, prefix: &str) -> bool {
    capability::compiled_in(&ctx.snapshot()).any(|id| id.split('.').next() == Some(prefix))
}

/// Whether this plugin has registered a policy, middleware or the context hook.
pub fn supplies_guards(ctx: &Context, plugin_id: &str) -> bool {
    capability::guard_suppliers(&ctx.snapshot()).any(|supplier| supplier.id() == plugin_id)
}
