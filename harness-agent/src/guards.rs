//! Reading a registry whose entries must not go missing unnoticed.

use harness_core::{Context, Lease, Registry, Snapshot};

/// All the entries of a registry, leased.
pub(crate) struct Guards<V> {
    /// In order of name.
    pub(crate) present: Vec<Lease<V>>,
    /// The name of one whose plugin is restarting or has failed.
    pub(crate) vacant: Option<String>,
}

impl<V: 'static> Guards<V> {
    /// `None` if one has been replaced since the snapshot.
    pub(crate) fn lease(snapshot: &Snapshot, registry: &Registry<String, V>) -> Option<Self> {
        let present =
            snapshot.iter(registry).map(|(_, entry)| entry.lease()).collect::<Option<_>>()?;
        Some(Self { present, vacant: snapshot.vacancies(registry).next().cloned() })
    }
}

pub(crate) fn lease_all<V: 'static>(ctx: &Context, registry: &Registry<String, V>) -> Guards<V> {
    consistently(ctx, |snapshot| Guards::lease(snapshot, registry))
}

/// Reads until all the leases that `read` takes are of one generation.
pub(crate) fn consistently<T>(ctx: &Context, read: impl Fn(&Snapshot) -> Option<T>) -> T {
    loop {
        if let Some(value) = read(&ctx.snapshot()) {
            return value;
        }
    }
}

/// Makes a plugin of a value that has a `name` and a `register` method.
macro_rules! registers_as_plugin {
    ($type:ident) => {
        impl harness_core::Plugin for $type {
            async fn load(&self, ctx: harness_core::Context) -> Result<(), harness_core::BoxError> {
                self.clone().register(&ctx)?;
                Ok(())
            }

            fn name(&self) -> &str {
                &self.name
            }
        }

        impl std::fmt::Debug for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($type)).field("name", &self.name).finish_non_exhaustive()
            }
        }
    };
}
pub(crate) use registers_as_plugin;
