//! The backends' handlers. They are entries of kernel registries, so they go, and are replaced,
//! with their plugins.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    time::Duration,
};

use futures::future::BoxFuture;
use harness_core::{Cause, Context, Lease, PluginIdentity, Registry};
use serde_json::Value;

use crate::{
    page::Page,
    rpc_error::{RpcCode, RpcError},
};

/// The `tracing` target of what plugins and pages have said, which may hold any text.
pub(crate) const CAUSES: &str = "harness_bridge::causes";

pub(crate) type Method =
    Box<dyn Fn(Value, Page) -> BoxFuture<'static, Result<Value, RpcError>> + Send + Sync>;
pub(crate) type Listener = Box<dyn Fn(Value, &Page) + Send + Sync>;

pub(crate) const METHODS: Registry<String, Method> = Registry::new("RPC method");
pub(crate) const LISTENERS: Registry<String, Listener> = Registry::new("page event");

pub(crate) fn key(plugin: &PluginIdentity, name: &str) -> String {
    format!("{} {name}", plugin.id())
}

/// A backend is replaced a moment before its browser half is, so the revision is checked here too.
fn find<V: 'static>(
    ctx: &Context,
    registry: &Registry<String, V>,
    plugin: &PluginIdentity,
    name: &str,
) -> Result<Lease<V>, RpcError> {
    match ctx.lease(registry, &key(plugin, name)) {
        Some(handler) if handler.identity() == Some(plugin) => Ok(handler),
        Some(_) => Err(RpcError::stale()),
        None => Err(RpcError::new(RpcCode::MethodUnavailable, "The plugin has no such method.")),
    }
}

/// The handler is found at once, so that a call and an event keep their order with an update.
pub(crate) fn call(
    ctx: &Context,
    plugin: PluginIdentity,
    (name, arguments): (&str, Value),
    page: Page,
    limit: Duration,
) -> impl Future<Output = Result<Value, RpcError>> + use<> {
    let method = find(ctx, &METHODS, &plugin, name);
    async move {
        let method = method?;
        let running = Cause::catch_within(limit, async { Ok(method(arguments, page).await) });
        let outcome = tokio::select! {
            biased;
            outcome = running => outcome,
            () = method.cancelled() => return Err(RpcError::cancelled()),
        };
        let result = outcome.unwrap_or_else(|cause| match cause {
            Cause::Timeout(_) => Err(RpcError::public(format!(
                "The call did not finish within {limit:?} (`bridge_call_seconds`)."
            ))),
            cause => Err(cause.into()),
        });
        if let Err(RpcError { cause: Some(cause), .. }) = &result {
            tracing::warn!(target: CAUSES, plugin = plugin.id(), "an RPC handler failed: {cause}");
        }
        result
    }
}

pub(crate) fn tell(
    ctx: &Context,
    plugin: &PluginIdentity,
    (name, payload): (&str, Value),
    page: &Page,
) {
    if let Ok(listener) = find(ctx, &LISTENERS, plugin, name)
        && catch_unwind(AssertUnwindSafe(|| listener(payload, page))).is_err()
    {
        tracing::error!(plugin = plugin.id(), "a listener to a page's event panicked");
    }
}
