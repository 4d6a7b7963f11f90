use std::{fmt, sync::Arc, time::Duration};

use crate::{
    context::Context,
    error::BoxError,
    graph::Blueprint,
    identity::PluginIdentity,
    key::{ServiceKey, ServiceName},
    runtime::Loader,
};

/// Something that can be mounted. For a closure, use [`plugin`].
///
/// Once every service that it requires has a provider, the kernel calls [`load`](Self::load). When
/// one of those providers changes, the kernel undoes all that the load registered and calls it
/// again.
///
/// ```
/// use harness_core::{BoxError, Context, Kernel, Plugin, ServiceKey, ServiceName};
///
/// const HOST: ServiceKey<str> = ServiceKey::new("host");
/// const URL: ServiceKey<str> = ServiceKey::new("url");
///
/// struct Url {
///     port: u16,
/// }
///
/// impl Plugin for Url {
///     async fn load(&self, ctx: Context) -> Result<(), BoxError> {
///         ctx.provide(&URL, format!("http://{}:{}", ctx.require(&HOST)?, self.port).into())?;
///         Ok(())
///     }
///
///     fn requires(&self) -> Vec<ServiceName> {
///         vec![HOST.name()]
///     }
/// }
///
/// # #[tokio::main] async fn main() -> Result<(), harness_core::BoxError> {
/// let kernel = Kernel::new();
/// kernel.provide(&HOST, "localhost".into())?;
/// kernel.mount(Url { port: 80 })?.ready().await?;
/// assert_eq!(kernel.lookup(&URL)?.as_deref(), Some("http://localhost:80"));
/// # Ok(()) }
/// ```
pub trait Plugin: Send + Sync + 'static {
    /// Registers the plugin's effects. An error, a panic or a missed deadline undoes them all.
    ///
    /// The future is dropped if the plugin is disposed meanwhile, so register each resource's
    /// cleanup as soon as the resource exists.
    fn load(&self, ctx: Context) -> impl Future<Output = Result<(), BoxError>> + Send;

    /// The name in errors and in inspections. It need not be unique.
    fn name(&self) -> &str {
        std::any::type_name::<Self>()
    }

    /// The services that it cannot load without.
    fn requires(&self) -> Vec<ServiceName> {
        Vec::new()
    }

    /// The services that it will provide. This only lets an inspection name a dependency cycle
    /// among plugins that have never loaded.
    fn provides(&self) -> Vec<ServiceName> {
        Vec::new()
    }
}

/// A plugin made of one async closure.
pub fn plugin<F, Fut>(name: impl Into<String>, load: F) -> FnPlugin<F>
where
    F: Fn(Context) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Result<(), BoxError>> + Send,
{
    FnPlugin { name: name.into(), requires: Vec::new(), provides: Vec::new(), load }
}

/// What [`plugin`] returns.
#[derive(Clone)]
pub struct FnPlugin<F> {
    name: String,
    requires: Vec<ServiceName>,
    provides: Vec<ServiceName>,
    load: F,
}

impl<F> FnPlugin<F> {
    /// Adds to [`Plugin::requires`].
    #[must_use]
    pub fn requiring<T: ?Sized>(mut self, key: &ServiceKey<T>) -> Self {
        self.requires.push(key.name());
        self
    }

    /// Adds to [`Plugin::provides`].
    #[must_use]
    pub fn providing<T: ?Sized>(mut self, key: &ServiceKey<T>) -> Self {
        self.provides.push(key.name());
        self
    }
}

impl<F, Fut> Plugin for FnPlugin<F>
where
    F: Fn(Context) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Result<(), BoxError>> + Send,
{
    fn load(&self, ctx: Context) -> impl Future<Output = Result<(), BoxError>> + Send {
        (self.load)(ctx)
    }

    fn name(&self) -> &str {
        &self.name
    }

    fn requires(&self) -> Vec<ServiceName> {
        self.requires.clone()
    }

    fn provides(&self) -> Vec<ServiceName> {
        self.provides.clone()
    }
}

impl<F> fmt::Debug for FnPlugin<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FnPlugin").field("name", &self.name).finish_non_exhaustive()
    }
}

/// A plugin of any type, with the settings that belong to whoever mounts it.
#[derive(Clone)]
pub struct Mount(pub(crate) Blueprint<Loader>);

impl Mount {
    /// Erases the plugin's type.
    pub fn new(plugin: impl Plugin) -> Self {
        let plugin = Arc::new(plugin);
        Self(Blueprint {
            name: plugin.name().into(),
            requires: plugin.requires(),
            provides: plugin.provides(),
            identity: None,
            load_timeout: None,
            loader: Arc::new(move |scope| {
                let plugin = Arc::clone(&plugin);
                Box::pin(async move { plugin.load(Context(scope)).await })
            }),
        })
    }

    /// Assigns an identity. Only a context that has none itself can mount the result.
    #[must_use]
    pub fn identity(mut self, identity: PluginIdentity) -> Self {
        self.0.identity = Some(identity);
        self
    }

    /// Overrides [`Timeouts::load`](crate::Timeouts::load) for this plugin.
    #[must_use]
    pub fn load_timeout(mut self, timeout: Duration) -> Self {
        self.0.load_timeout = Some(timeout);
        self
    }
}

impl<P: Plugin> From<P> for Mount {
    fn from(plugin: P) -> Self {
        Self::new(plugin)
    }
}

impl fmt::Debug for Mount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Mount").field("name", &self.0.name).finish_non_exhaustive()
    }
}
