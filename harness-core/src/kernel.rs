use std::{ops::Deref, sync::Arc};

use crate::{
    context::Context,
    dispatch_leases::DispatchLeases,
    effect::Undoing,
    graph::{Graph, ROOT, Timeouts, until_idle},
    inspect::Inspection,
    key::Realms,
    plugin::{Mount, plugin},
    runtime::{Runtime, Scope},
};

const ROOT_NAME: &str = "root";

/// The root of a tree of plugins. It dereferences to the root's [`Context`].
///
/// Two kernels share nothing. Dropping one starts its [`shutdown`](Self::shutdown) without waiting.
///
/// ```
/// use harness_core::{FiberState, Kernel, ServiceKey, plugin};
///
/// const PORT: ServiceKey<u16> = ServiceKey::new("port");
///
/// # #[tokio::main] async fn main() -> Result<(), harness_core::BoxError> {
/// let kernel = Kernel::new();
/// let server = kernel.mount(plugin("server", |_| async { Ok(()) }).requiring(&PORT))?;
/// assert_eq!(server.state(), FiberState::Pending);
///
/// kernel.provide(&PORT, 8080.into())?;
/// kernel.settled().await;
/// assert_eq!(server.state(), FiberState::Active);
/// kernel.shutdown().await?;
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Kernel {
    root: Context,
}

impl Kernel {
    /// A kernel with the default [`Timeouts`].
    ///
    /// # Panics
    /// Outside a Tokio runtime. The runtime needs its timer enabled.
    #[expect(clippy::new_without_default, reason = "a default should not need a runtime")]
    pub fn new() -> Self {
        Self::with_timeouts(Timeouts::default())
    }

    /// Like [`new`](Self::new), with other timeouts.
    pub fn with_timeouts(timeouts: Timeouts) -> Self {
        let Mount(root) = plugin(ROOT_NAME, |_| async { Ok(()) }).into();
        let (graph, owner) = Graph::new(root);
        let runtime = Arc::new(Runtime::new(graph, timeouts));
        let scope = Scope { runtime, owner, realms: Realms::default(), required: Arc::default() };
        Self { root: Context(scope) }
    }

    /// Waits until no plugin is loading, unloading or being replaced.
    pub async fn settled(&self) {
        let _suspension = DispatchLeases::suspend();
        let busy = self.root.0.runtime.read().busy.clone();
        until_idle(&busy).await;
    }

    /// The whole tree, with each fiber's state, effects and missing services.
    pub fn inspect(&self) -> Inspection {
        Inspection::of(&self.root.0.runtime)
            .unwrap_or_else(|| Inspection::after_shutdown(ROOT_NAME))
    }

    /// Disposes of everything, dependents before their providers and children before their
    /// parents, and joins every task. A second call waits for the first.
    pub fn shutdown(&self) -> Undoing {
        let runtime = &self.root.0.runtime;
        let ending = runtime.update(|graph| graph.dispose(ROOT));
        let tasks = runtime.tasks.clone();
        tasks.close();
        Undoing::after_drain(async move {
            let faults = match ending {
                Some(ending) => ending.wait().await.clone(),
                None => Vec::new(),
            };
            until_idle(&tasks).await;
            faults
        })
    }
}

impl Deref for Kernel {
    type Target = Context;

    fn deref(&self) -> &Context {
        &self.root
    }
}

impl Drop for Kernel {
    fn drop(&mut self) {
        self.shutdown();
    }
}
