use std::{fmt, sync::Arc};

use harness_core::{Context, Effect, Lease, Registry};
use serde_json::Value;

use super::{
    handler::{Bound, HandlerError, Running},
    policy::Attempt,
};
use crate::guards::registers_as_plugin;

pub(super) const MIDDLEWARE: Registry<String, Middleware> =
    Registry::new("middleware").tracking_vacancies();

/// The application's code around every handler, such as a rate limit or a transaction.
///
/// It runs after all the checks, once for each try, and within the capability's timeout. It cannot
/// change the input, and what it returns is validated and redacted as the handler's output is.
///
/// ```
/// let timing = harness_agent::Middleware::new("timing", |call, next| async move {
///     let start = std::time::Instant::now();
///     let output = next.run().await;
///     println!("{} took {:?}", call.capability().id, start.elapsed());
///     output
/// });
/// ```
#[derive(Clone)]
#[must_use = "middleware does nothing until it is mounted or registered"]
pub struct Middleware {
    name: String,
    pub(super) order: i32,
    wrap: Arc<dyn Fn(Attempt, NextHandler) -> Running + Send + Sync>,
}

impl Middleware {
    /// Not calling `next` answers in the handler's place.
    pub fn new<F, Fut>(name: impl Into<String>, wrap: F) -> Self
    where
        F: Fn(Attempt, NextHandler) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<Value, HandlerError>> + Send + 'static,
    {
        let wrap = Arc::new(move |attempt, next| Box::pin(wrap(attempt, next)) as Running);
        Self { name: name.into(), order: 0, wrap }
    }

    /// Lower is further out; equals go by name. The default is 0.
    pub fn order(self, order: i32) -> Self {
        Self { order, ..self }
    }

    /// Adds the middleware until the context's plugin is disposed.
    pub fn register(self, ctx: &Context) -> Result<Effect, harness_core::Error> {
        ctx.register(&MIDDLEWARE, self.name.clone(), self)
    }
}

registers_as_plugin!(Middleware);

/// The rest of the middleware, and then the handler.
pub struct NextHandler(Box<dyn FnOnce() -> Running + Send>);

impl NextHandler {
    /// Runs them.
    pub async fn run(self) -> Result<Value, HandlerError> {
        self.0().await
    }
}

impl fmt::Debug for NextHandler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NextHandler").finish_non_exhaustive()
    }
}

/// Starts `handler` inside `middleware`, whose first is the outermost.
pub(super) fn start(
    middleware: &[Lease<Middleware>],
    attempt: &Attempt,
    handler: Bound,
) -> Running {
    let call = attempt.call.clone();
    let innermost = NextHandler(Box::new(move || handler(call)));
    let outermost = middleware.iter().rev().fold(innermost, |next, layer| {
        let (wrap, attempt) = (Arc::clone(&layer.wrap), attempt.clone());
        NextHandler(Box::new(move || wrap(attempt, next)))
    });
    outermost.0()
}
