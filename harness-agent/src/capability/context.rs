use std::{any::Any, fmt, sync::Arc, time::Duration};

use futures::future::BoxFuture;
use harness_core::{Actor, Cause, Context, Effect, Registry};

use super::handler::{Call, Failure, HandlerError};
use crate::{
    guards::{lease_all, registers_as_plugin},
    record::{CallError, ErrorCode},
    store::Owner,
};

pub(super) const HOOK: Registry<String, ContextHook> =
    Registry::new("context hook").tracking_vacancies();

type Building = BoxFuture<'static, Result<CallContext, HandlerError>>;

/// The application's one hook that runs before every call and listing, also when an approval is
/// resumed or a turn is taken over.
///
/// It builds what handlers and policies read with [`Call::context`], and is the place to refresh
/// or refuse an actor: the one that it is given may have been stored hours ago.
///
/// ```
/// use harness_agent::{CallContext, ContextHook, HandlerError};
///
/// struct Account {
///     plan: &'static str,
/// }
///
/// let hook = ContextHook::new(|call| async move {
///     match call.actor().id() {
///         "left-the-company" => Err(HandlerError::forbidden("This account is closed.")),
///         _ => Ok(CallContext::new(Account { plan: "gold" })),
///     }
/// });
/// ```
#[derive(Clone)]
#[must_use = "a hook does nothing until it is mounted or registered"]
pub struct ContextHook {
    name: &'static str,
    build: Arc<dyn Fn(Call) -> Building + Send + Sync>,
}

impl ContextHook {
    /// A public error refuses the call with its own code. Any other gives `INTERNAL_ERROR`.
    pub fn new<F, Fut>(build: F) -> Self
    where
        F: Fn(Call) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<CallContext, HandlerError>> + Send + 'static,
    {
        Self { name: "context", build: Arc::new(move |call| Box::pin(build(call))) }
    }

    /// Sets the hook until the context's plugin is disposed. There can be only one.
    pub fn register(self, ctx: &Context) -> Result<Effect, harness_core::Error> {
        ctx.register(&HOOK, self.name.to_owned(), self)
    }
}

registers_as_plugin!(ContextHook);

/// What a [`ContextHook`] gives.
#[must_use]
pub struct CallContext {
    value: Arc<dyn Any + Send + Sync>,
    actor: Option<Actor>,
}

impl CallContext {
    /// The application's own value, or `()`.
    pub fn new(value: impl Any + Send + Sync) -> Self {
        Self { value: Arc::new(value), actor: None }
    }

    /// Replaces the actor's roles and attributes. Another id or tenant fails the call.
    pub fn with_actor(self, actor: Actor) -> Self {
        Self { actor: Some(actor), ..self }
    }
}

impl fmt::Debug for CallContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CallContext").finish_non_exhaustive()
    }
}

/// Checks the call's actor, and gives the call its context.
pub(super) async fn build(
    ctx: &Context,
    call: &mut Call,
    limit: Duration,
) -> Result<(), CallError> {
    if call.actor.id().is_empty() {
        return Err(CallError::new(ErrorCode::Unauthenticated, "The call has no actor."));
    }
    let hooks = lease_all(ctx, &HOOK);
    if hooks.vacant.is_some() {
        return Err(failed("its plugin is not running"));
    }
    let Some(hook) = hooks.present.first() else { return Ok(()) };
    let built =
        Box::pin(Cause::catch_within(limit, async { Ok((hook.build)(call.clone()).await) }));
    let CallContext { value, actor } = match built.await.map_err(failed)? {
        Ok(context) => context,
        Err(HandlerError(Failure::Public(error))) => return Err(error),
        Err(other) => return Err(failed(other.into_cause())),
    };
    if let Some(actor) = actor {
        if Owner::of(&actor) != Owner::of(&call.actor) {
            return Err(failed("it changed the actor's id or tenant"));
        }
        call.actor = Arc::new(actor);
    }
    call.context = Some(value);
    Ok(())
}

fn failed(cause: impl fmt::Display) -> CallError {
    tracing::error!(target: crate::CAUSES, "the context hook failed: {cause}");
    CallError::internal()
}
