use std::{
    any::Any,
    fmt::Display,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::Duration,
};

use futures::FutureExt;

/// Any error that plugin code returns.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Why the kernel refused or could not finish something.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message explains its fields")]
pub enum Error {
    /// The fiber has unloaded, so this context or handle is stale.
    #[error("plugin `{fiber}` has been unloaded; use the context of a plugin that is loaded")]
    Gone { fiber: String },
    /// Another fiber holds the service or registry key.
    #[error("{what} is already registered by plugin `{holder}`; remove one or use another name")]
    Conflict { what: String, holder: String },
    /// `require` named a service that the plugin does not declare.
    #[error("plugin `{fiber}` does not declare `{service}`; add it to `requires`, or use `lookup`")]
    Undeclared { fiber: String, service: String },
    /// Two keys have one name and different types.
    #[error("service `{service}` is a `{provided}`, not a `{requested}`; rename one of the keys")]
    WrongType { service: String, provided: &'static str, requested: &'static str },
    /// A load failed, and was undone.
    #[error("plugin `{fiber}` failed to load: {cause}")]
    Load { fiber: String, cause: Cause },
    /// The plugin had loaded, and then [gave up](crate::Context::fail).
    #[error("plugin `{fiber}` has failed: {cause}")]
    Failed { fiber: String, cause: Cause },
    /// The plugin cannot load until these services have a provider.
    #[error("plugin `{fiber}` needs services that nothing provides: {}", list(.services))]
    Unsatisfied { fiber: String, services: Vec<String> },
    /// The fiber belongs to a candidate that is not committed yet.
    #[error("plugin `{fiber}` is part of a replacement in progress; try again after its commit")]
    Staged { fiber: String },
    /// A plugin with an identity tried to give a child another.
    #[error("`{fiber}` is mounted inside plugin `{plugin}` and cannot have another identity")]
    IdentityFixed { fiber: String, plugin: String },
    /// These cleanups failed. All the others ran.
    #[error("cleanup failed: {}", list(.0))]
    Cleanup(Vec<Fault>),
    /// These listeners failed.
    #[error("listener failed: {}", list(.0))]
    Listener(Vec<Fault>),
}

impl Error {
    /// A stable name for the kind of error.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Gone { .. } => "FIBER_GONE",
            Self::Conflict { .. } => "ALREADY_REGISTERED",
            Self::Undeclared { .. } => "SERVICE_UNDECLARED",
            Self::WrongType { .. } => "SERVICE_WRONG_TYPE",
            Self::Load { .. } => "LOAD_FAILED",
            Self::Failed { .. } => "PLUGIN_FAILED",
            Self::Unsatisfied { .. } => "SERVICE_MISSING",
            Self::Staged { .. } => "FIBER_STAGED",
            Self::IdentityFixed { .. } => "IDENTITY_FIXED",
            Self::Cleanup(_) => "CLEANUP_FAILED",
            Self::Listener(_) => "LISTENER_FAILED",
        }
    }

    pub(crate) fn gone(fiber: &str) -> Self {
        Self::Gone { fiber: fiber.to_owned() }
    }
}

/// Drops a plugin's value, whose destructor must not take the kernel's own work down with it.
pub(crate) fn discard<T>(value: T) {
    if let Err(panic) = catch_unwind(AssertUnwindSafe(|| drop(value))) {
        tracing::error!("a plugin's destructor {}", Cause::from_panic(&*panic));
    }
}

fn list(items: &[impl Display]) -> String {
    items.iter().map(ToString::to_string).collect::<Vec<_>>().join("; ")
}

/// One cleanup or listener that failed.
#[derive(Clone, Debug, thiserror::Error)]
#[error("`{label}` of plugin `{fiber}`: {cause}")]
#[non_exhaustive]
pub struct Fault {
    /// The plugin's name.
    pub fiber: String,
    /// The effect's label, or the event's name.
    pub label: String,
    /// What went wrong.
    pub cause: Cause,
}

/// How a piece of plugin code went wrong.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Cause {
    /// It returned this error.
    #[error("{0}")]
    Error(Arc<dyn std::error::Error + Send + Sync>),
    /// It panicked with this message.
    #[error("panicked: {0}")]
    Panic(String),
    /// It was still running after this long.
    #[error("did not finish within {0:?}")]
    Timeout(Duration),
    /// Its plugin stopped waiting for it, and went on to clean up.
    #[error("cancelled, because its plugin is unloading")]
    Cancelled,
}

impl Cause {
    /// Awaits plugin code, turning its error or panic into a cause.
    pub async fn catch<T>(code: impl Future<Output = Result<T, BoxError>>) -> Result<T, Self> {
        match AssertUnwindSafe(code).catch_unwind().await {
            Ok(result) => result.map_err(|error| Self::Error(error.into())),
            Err(panic) => Err(Self::from_panic(&*panic)),
        }
    }

    /// Like [`catch`](Self::catch), and drops the code if it outlives `limit`.
    pub async fn catch_within<T>(
        limit: Duration,
        code: impl Future<Output = Result<T, BoxError>>,
    ) -> Result<T, Self> {
        // The deadline is inside the catch, because dropping the code can panic too.
        let timed = async { tokio::time::timeout(limit, code).await.ok().transpose() };
        Self::catch(timed).await?.ok_or(Self::Timeout(limit))
    }

    pub(crate) fn from_panic(panic: &(dyn Any + Send)) -> Self {
        let message = panic.downcast_ref::<&str>().copied();
        let message = message.or_else(|| panic.downcast_ref::<String>().map(String::as_str));
        Self::Panic(message.unwrap_or("no message").to_owned())
    }
}
