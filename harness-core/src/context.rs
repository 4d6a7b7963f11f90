use std::{
    borrow::{Borrow, Cow},
    collections::BTreeMap,
    fmt,
    sync::Arc,
};

use futures::future::{AbortHandle, Abortable};
use tokio::sync::oneshot;

use crate::{
    effect::Effect,
    error::{BoxError, Cause, Error},
    graph::{Cleanup, Undo},
    identity::PluginIdentity,
    key::{ServiceKey, ServiceName},
    layer::{Provision, Registration},
    lease::Lease,
    registry::{Entry, KeyedEntry, Registry, Snapshot},
    runtime::Scope,
};

/// A plugin's way into the kernel. It is cheap to clone.
///
/// Whatever is registered through it is an [`Effect`] of that plugin. What a plugin registers
/// while it loads becomes visible all at once, when the load succeeds. After the plugin unloads,
/// registering fails with [`Error::Gone`] and leaks nothing.
///
/// ```
/// use harness_core::{Kernel, Registry, plugin};
///
/// const UNITS: Registry<&str, f64> = Registry::new("unit");
///
/// # #[tokio::main] async fn main() -> Result<(), harness_core::BoxError> {
/// let kernel = Kernel::new();
/// let fiber = kernel.mount(plugin("imperial", |ctx| async move {
///     ctx.register(&UNITS, "inch", 0.0254)?;
///     ctx.spawn("refresh", std::future::pending())?;
///     Ok(())
/// }))?;
/// fiber.ready().await?;
/// assert_eq!(kernel.lease(&UNITS, &"inch").as_deref(), Some(&0.0254));
///
/// fiber.dispose().await?; // withdraws the entry and joins the task
/// assert!(kernel.lease(&UNITS, &"inch").is_none());
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Context(pub(crate) Scope);

/// # Services
impl Context {
    /// Provides a service. Fails if the key already has a provider in this realm.
    pub fn provide<T>(&self, key: &ServiceKey<T>, service: Arc<T>) -> Result<Effect, Error>
    where
        T: ?Sized + Send + Sync + 'static,
    {
        let (id, address) = (self.0.runtime.next_id(), self.0.realms.address(key.name()));
        self.add(id, Arc::new(Provision::new(id, address, Arc::clone(&self.0.owner), service)))
    }

    /// A service that the plugin declared in [`Plugin::requires`](crate::Plugin::requires). Its
    /// provider stays loaded until this plugin has unloaded.
    pub fn require<T: ?Sized + 'static>(&self, key: &ServiceKey<T>) -> Result<Arc<T>, Error> {
        let address = self.0.realms.address(key.name());
        match self.0.required.iter().find(|provision| provision.address == address) {
            Some(provision) => provision.value().cloned(),
            None => Err(Error::Undeclared {
                fiber: self.0.owner.name.to_string(),
                service: address.name.to_string(),
            }),
        }
    }

    /// An optional service, leased for one use. A change of provider does not restart the caller.
    pub fn lookup<T: ?Sized + 'static>(
        &self,
        key: &ServiceKey<T>,
    ) -> Result<Option<Lease<T>>, Error> {
        let address = self.0.realms.address(key.name());
        match self.0.runtime.read().lookup(&self.0.owner, &address) {
            Some(provision) => Ok(Lease::acquire(provision.value()?, &provision.owner)),
            None => Ok(None),
        }
    }

    /// A context of the same plugin in which these services resolve in a fresh, empty realm, also
    /// for the plugins mounted through it.
    #[must_use]
    pub fn isolate(&self, services: impl IntoIterator<Item = ServiceName>) -> Self {
        let realms = self.0.realms.isolate(services, self.0.runtime.next_id());
        Self(Scope { realms, ..self.0.clone() })
    }

    /// The identity that this plugin, or the one that it is mounted inside, was given.
    pub fn identity(&self) -> Option<&PluginIdentity> {
        self.0.owner.identity.as_ref()
    }
}

/// # Registries
impl Context {
    /// Adds an entry. Fails if the key is taken.
    ///
    /// Keys are compared, cloned and displayed under the kernel's lock, so keep them plain data.
    pub fn register<K, V>(
        &self,
        registry: &Registry<K, V>,
        key: K,
        value: V,
    ) -> Result<Effect, Error>
    where
        K: Ord + Clone + fmt::Display + Send + Sync + 'static,
        V: Send + Sync + 'static,
    {
        let entry = Entry { value: Arc::new(value), owner: Arc::clone(&self.0.owner) };
        let Registry { name: registry, tracks_vacancies, .. } = *registry;
        self.add(self.0.runtime.next_id(), KeyedEntry { registry, tracks_vacancies, key, entry })
    }

    /// All registries as they are now: never part of one generation and part of the next.
    pub fn snapshot(&self) -> Snapshot {
        Snapshot(Arc::clone(&self.0.runtime.read().live.registries))
    }

    /// Waits until some registry has changed since `snapshot`, and gives a new one.
    pub async fn changed_since(&self, snapshot: &Snapshot) -> Snapshot {
        loop {
            let changed = self.0.runtime.registries_changed.notified();
            let now = self.snapshot();
            if !Arc::ptr_eq(&now.0, &snapshot.0) {
                return now;
            }
            drop(now);
            changed.await;
        }
    }

    /// Finds and leases an entry in one step, so it cannot lose a race with a replacement.
    pub fn lease<K, V, Q>(&self, registry: &Registry<K, V>, key: &Q) -> Option<Lease<V>>
    where
        K: Ord + Borrow<Q> + 'static,
        V: 'static,
        Q: Ord + ?Sized,
    {
        let graph = self.0.runtime.read();
        graph.live.registries.get::<BTreeMap<K, Entry<V>>>(registry.name)?.get(key)?.lease()
    }
}

/// # Resources
impl Context {
    /// Runs `cleanup` exactly once: when the plugin unloads, newest cleanup first, or on
    /// [`Effect::undo`]. If the plugin is gone already this fails, and the cleanup still runs: as
    /// part of the unload if its cleanups have not begun, otherwise now.
    pub fn on_unload<F, Fut>(
        &self,
        label: impl Into<Cow<'static, str>>,
        cleanup: F,
    ) -> Result<Effect, Error>
    where
        F: FnOnce() -> Fut + Send + 'static,
        Fut: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        let cleanup = Cleanup::new(label.into(), Box::new(|| Box::pin(cleanup())));
        self.add_effect(self.0.runtime.next_id(), Undo::Run(cleanup))
    }

    /// Spawns a task that the undo aborts and joins. A panic in it is logged.
    pub fn spawn(
        &self,
        label: impl Into<Cow<'static, str>>,
        task: impl Future<Output = ()> + Send + 'static,
    ) -> Result<Effect, Error> {
        let (abort, abortable) = AbortHandle::new_pair();
        let (running, ended) = oneshot::channel::<()>();
        let stop = Box::pin(async move {
            abort.abort();
            ended.await.ok();
            Ok(())
        });
        let id = self.0.runtime.next_id();
        let effect =
            self.add_effect(id, Undo::Run(Cleanup::new(label.into(), Box::new(|| stop))))?;

        let (runtime, owner) = (Arc::clone(&self.0.runtime), Arc::clone(&self.0.owner));
        self.0.runtime.spawn(async move {
            let outcome = Cause::catch(async { Ok(Abortable::new(task, abortable).await) }).await;
            if let Err(cause) = outcome {
                tracing::error!(plugin = &*owner.name, "a task {cause}");
            }
            drop(runtime.update(|graph| graph.take_effect(&owner, id)));
            drop(running);
        });
        Ok(effect)
    }

    pub(crate) fn add(&self, id: u64, what: impl Registration + 'static) -> Result<Effect, Error> {
        self.add_effect(id, Undo::Withdraw(Arc::new(what)))
    }

    fn add_effect(&self, id: u64, undo: Undo) -> Result<Effect, Error> {
        let (runtime, owner) = (Arc::clone(&self.0.runtime), Arc::clone(&self.0.owner));
        match runtime.update(|graph| graph.add_effect(&owner, id, undo)) {
            Ok(()) => Ok(Effect::new(runtime, owner, id)),
            Err((error, None | Some(Undo::Withdraw(_)))) => Err(error),
            Err((error, Some(Undo::Run(cleanup)))) => {
                let limit = runtime.timeouts.cleanup;
                runtime.spawn(async move { cleanup.run(&owner, limit).await });
                Err(error)
            }
        }
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context").field("plugin", &self.0.owner.name).finish_non_exhaustive()
    }
}
