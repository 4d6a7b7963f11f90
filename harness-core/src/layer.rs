//! What fibers have published, and so what readers can see.

use std::{
    any::{Any, TypeId, type_name},
    collections::BTreeMap,
    sync::Arc,
};

use foldhash::HashMap;
use tokio_util::task::TaskTracker;

use crate::{error::Error, key::Address, lease::Owner};

/// The kernel has one live layer, and each replacement in progress has one that no reader sees.
#[derive(Default)]
pub(crate) struct Layer {
    pub(crate) services: HashMap<Address, Arc<Provision>>,
    pub(crate) registries: Arc<Tables>,
    pub(crate) listeners: Tables,
}

/// Something that a fiber puts in a layer: a service, a listener or a registry entry.
pub(crate) trait Registration: Send + Sync {
    fn label(&self) -> String;

    /// Who has this registration's place in `layer`.
    fn holder<'a>(&self, layer: &'a Layer) -> Option<&'a Arc<Owner>>;

    fn publish(&self, layer: &mut Layer);

    fn withdraw(&self, layer: &mut Layer);

    fn as_provision(&self) -> Option<&Arc<Provision>> {
        None
    }

    /// What to leave in its place while its plugin is away against its owner's will.
    fn vacancy(&self) -> Option<Arc<dyn Registration>> {
        None
    }

    /// Ends the vacancy in its place. It is apart from `publish`, which may yet be rolled back.
    fn fill_vacancy(&self, _: &mut Layer) {}

    fn conflict_with(&self, holder: &Owner) -> Error {
        Error::Conflict { what: self.label(), holder: holder.name.to_string() }
    }
}

impl Layer {
    /// Publishes all of `registrations`, or none.
    pub(crate) fn publish(&mut self, registrations: &[Arc<dyn Registration>]) -> Result<(), Error> {
        for (index, registration) in registrations.iter().enumerate() {
            if let Some(holder) = registration.holder(self) {
                let conflict = registration.conflict_with(holder);
                self.withdraw(&registrations[..index]);
                return Err(conflict);
            }
            registration.publish(self);
        }
        registrations.iter().for_each(|registration| registration.fill_vacancy(self));
        Ok(())
    }

    pub(crate) fn withdraw(&mut self, registrations: &[Arc<dyn Registration>]) {
        for registration in registrations {
            registration.withdraw(self);
        }
    }
}

/// Ordered maps of any type, by name. A map is copied only if it changes while a reader holds it.
#[derive(Clone, Default)]
pub(crate) struct Tables(HashMap<(&'static str, TypeId), Arc<dyn Any + Send + Sync>>);

impl Tables {
    pub(crate) fn get<T: Any>(&self, name: &'static str) -> Option<&T> {
        self.0.get(&(name, TypeId::of::<T>()))?.downcast_ref()
    }

    pub(crate) fn share<T: Any + Send + Sync>(&self, name: &'static str) -> Option<Arc<T>> {
        Arc::clone(self.0.get(&(name, TypeId::of::<T>()))?).downcast().ok()
    }

    pub(crate) fn edit<K, V>(&mut self, name: &'static str, edit: impl FnOnce(&mut BTreeMap<K, V>))
    where
        K: Clone + Send + Sync + 'static,
        V: Clone + Send + Sync + 'static,
    {
        let id = (name, TypeId::of::<BTreeMap<K, V>>());
        let mut table: Arc<BTreeMap<K, V>> =
            self.0.remove(&id).and_then(|table| table.downcast().ok()).unwrap_or_default();
        edit(Arc::make_mut(&mut table));
        if !table.is_empty() {
            self.0.insert(id, table);
        }
    }
}

/// One act of providing a service. Dependents restart when their address gets another.
pub(crate) struct Provision {
    pub(crate) id: u64,
    pub(crate) address: Address,
    pub(crate) owner: Arc<Owner>,
    pub(crate) dependents: TaskTracker,
    /// An `Arc<T>`, boxed again because `T` may be unsized.
    value: Box<dyn Any + Send + Sync>,
    type_name: &'static str,
}

impl Provision {
    pub(crate) fn new<T>(id: u64, address: Address, owner: Arc<Owner>, value: Arc<T>) -> Self
    where
        T: ?Sized + Send + Sync + 'static,
    {
        let (value, dependents) = (Box::new(value), TaskTracker::new());
        Self { id, address, owner, dependents, value, type_name: type_name::<T>() }
    }

    pub(crate) fn value<T: ?Sized + 'static>(&self) -> Result<&Arc<T>, Error> {
        self.value.downcast_ref().ok_or_else(|| Error::WrongType {
            service: self.address.name.to_string(),
            provided: self.type_name,
            requested: type_name::<T>(),
        })
    }
}

impl Registration for Arc<Provision> {
    fn label(&self) -> String {
        format!("service `{}`", self.address.name)
    }

    fn holder<'a>(&self, layer: &'a Layer) -> Option<&'a Arc<Owner>> {
        layer.services.get(&self.address).map(|provision| &provision.owner)
    }

    fn publish(&self, layer: &mut Layer) {
        layer.services.insert(self.address.clone(), Arc::clone(self));
    }

    fn withdraw(&self, layer: &mut Layer) {
        layer.services.remove(&self.address);
    }

    fn as_provision(&self) -> Option<&Arc<Provision>> {
        Some(self)
    }
}
