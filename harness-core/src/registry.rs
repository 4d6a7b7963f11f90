use std::{borrow::Borrow, collections::BTreeMap, fmt, marker::PhantomData, ops::Deref, sync::Arc};

use crate::{
    identity::PluginIdentity,
    layer::{Layer, Registration, Tables},
    lease::{Lease, Owner},
};

/// Names an ordered map whose entries are effects: each goes with the plugin that registered it,
/// and is switched with it in a replacement.
///
/// ```
/// use harness_core::{Kernel, Registry};
///
/// const UNITS: Registry<String, f64> = Registry::new("unit");
///
/// # #[tokio::main] async fn main() -> Result<(), harness_core::Error> {
/// let kernel = Kernel::new();
/// let mile = kernel.register(&UNITS, "mile".to_owned(), 1609.344)?;
/// assert_eq!(kernel.lease(&UNITS, "mile").as_deref(), Some(&1609.344));
///
/// mile.undo().await?;
/// assert_eq!(kernel.snapshot().iter(&UNITS).count(), 0);
/// # Ok(()) }
/// ```
pub struct Registry<K, V> {
    pub(crate) name: &'static str,
    pub(crate) tracks_vacancies: bool,
    types: PhantomData<fn() -> (K, V)>,
}

impl<K, V> Registry<K, V> {
    /// The name and both types together identify the registry. Errors use the name as a noun.
    pub const fn new(name: &'static str) -> Self {
        Self { name, tracks_vacancies: false, types: PhantomData }
    }

    /// For a registry of guards, where an entry that is missing by accident must not pass for one
    /// that was removed on purpose. See [`Snapshot::vacancies`].
    #[must_use]
    pub const fn tracking_vacancies(self) -> Self {
        Self { tracks_vacancies: true, ..self }
    }
}

impl<K, V> fmt::Debug for Registry<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Registry").field(&self.name).finish()
    }
}

/// A value in a [`Snapshot`]. Read it freely, but [`lease`](Self::lease) it before running it.
pub struct Entry<V> {
    pub(crate) value: Arc<V>,
    pub(crate) owner: Arc<Owner>,
}

impl<V> Entry<V> {
    /// `None` if the entry's plugin has been replaced or unloaded since: take a new snapshot.
    pub fn lease(&self) -> Option<Lease<V>> {
        Lease::acquire(&self.value, &self.owner)
    }

    /// The identity of the plugin that registered the value, if it has one.
    pub fn identity(&self) -> Option<&PluginIdentity> {
        self.owner.identity.as_ref()
    }
}

impl<V> Clone for Entry<V> {
    fn clone(&self) -> Self {
        Self { value: Arc::clone(&self.value), owner: Arc::clone(&self.owner) }
    }
}

impl<V> Deref for Entry<V> {
    type Target = V;

    fn deref(&self) -> &V {
        &self.value
    }
}

impl<V> fmt::Debug for Entry<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Entry").field("plugin", &self.owner.name).finish_non_exhaustive()
    }
}

/// Every registry as it was at one instant. It costs one reference count, and delays no unload.
#[derive(Clone)]
pub struct Snapshot(pub(crate) Arc<Tables>);

impl Snapshot {
    /// One entry.
    pub fn get<K, V, Q>(&self, registry: &Registry<K, V>, key: &Q) -> Option<&Entry<V>>
    where
        K: Ord + Borrow<Q> + 'static,
        V: 'static,
        Q: Ord + ?Sized,
    {
        self.0.get::<BTreeMap<K, Entry<V>>>(registry.name)?.get(key)
    }

    /// The entries of one registry, in key order.
    pub fn iter<'a, K: 'static, V: 'static>(
        &'a self,
        registry: &Registry<K, V>,
    ) -> impl Iterator<Item = (&'a K, &'a Entry<V>)> + use<'a, K, V> {
        self.0.get::<BTreeMap<K, Entry<V>>>(registry.name).into_iter().flatten()
    }

    /// The keys whose plugins are restarting, waiting for a service or failed, in a registry that
    /// [tracks them](Registry::tracking_vacancies). A vacancy ends when the key is registered
    /// again, or its plugin is disposed, or replaced by one that has loaded whole.
    pub fn vacancies<'a, K: 'static, V>(
        &'a self,
        registry: &Registry<K, V>,
    ) -> impl Iterator<Item = &'a K> + use<'a, K, V> {
        self.0.get::<Vacancies<K>>(registry.name).into_iter().flat_map(BTreeMap::keys)
    }
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Snapshot").finish_non_exhaustive()
    }
}

pub(crate) struct KeyedEntry<K, V> {
    pub(crate) registry: &'static str,
    pub(crate) tracks_vacancies: bool,
    pub(crate) key: K,
    pub(crate) entry: Entry<V>,
}

impl<K, V> Registration for KeyedEntry<K, V>
where
    K: Ord + Clone + fmt::Display + Send + Sync + 'static,
    V: Send + Sync + 'static,
{
    fn label(&self) -> String {
        format!("{} `{}`", self.registry, self.key)
    }

    fn holder<'a>(&self, layer: &'a Layer) -> Option<&'a Arc<Owner>> {
        let table = layer.registries.get::<BTreeMap<K, Entry<V>>>(self.registry)?;
        Some(&table.get(&self.key)?.owner)
    }

    fn publish(&self, layer: &mut Layer) {
        Arc::make_mut(&mut layer.registries).edit(self.registry, |table| {
            table.insert(self.key.clone(), self.entry.clone());
        });
    }

    fn fill_vacancy(&self, layer: &mut Layer) {
        if self.tracks_vacancies {
            Arc::make_mut(&mut layer.registries).edit(self.registry, |table: &mut Vacancies<K>| {
                table.remove(&self.key);
            });
        }
    }

    fn vacancy(&self) -> Option<Arc<dyn Registration>> {
        self.tracks_vacancies.then(|| {
            let (key, owner) = (self.key.clone(), Arc::clone(&self.entry.owner));
            Arc::new(Vacancy { registry: self.registry, key, owner }) as _
        })
    }

    fn withdraw(&self, layer: &mut Layer) {
        Arc::make_mut(&mut layer.registries).edit::<K, Entry<V>>(self.registry, |table| {
            table.remove(&self.key);
        });
    }
}

type Vacancies<K> = BTreeMap<K, Arc<Owner>>;

struct Vacancy<K> {
    registry: &'static str,
    key: K,
    owner: Arc<Owner>,
}

impl<K: Ord + Clone + fmt::Display + Send + Sync + 'static> Registration for Vacancy<K> {
    fn label(&self) -> String {
        format!("vacant {} `{}`", self.registry, self.key)
    }

    /// Its own owner, for as long as this very vacancy is open.
    fn holder<'a>(&self, layer: &'a Layer) -> Option<&'a Arc<Owner>> {
        let owner = layer.registries.get::<Vacancies<K>>(self.registry)?.get(&self.key);
        owner.filter(|owner| Arc::ptr_eq(owner, &self.owner))
    }

    fn publish(&self, layer: &mut Layer) {
        Arc::make_mut(&mut layer.registries).edit(self.registry, |table| {
            table.entry(self.key.clone()).or_insert_with(|| Arc::clone(&self.owner));
        });
    }

    fn withdraw(&self, layer: &mut Layer) {
        if self.holder(layer).is_some() {
            Arc::make_mut(&mut layer.registries).edit(self.registry, |table: &mut Vacancies<K>| {
                table.remove(&self.key);
            });
        }
    }
}
