use std::{borrow::Cow, collections::HashMap, fmt, marker::PhantomData, sync::Arc};

/// A service's stable name together with its type, which may be a trait object.
///
/// ```
/// # use harness_core::ServiceKey;
/// trait Clock: Send + Sync {}
/// const CLOCK: ServiceKey<dyn Clock> = ServiceKey::new("clock");
/// ```
pub struct ServiceKey<T: ?Sized> {
    name: ServiceName,
    service: PhantomData<fn() -> Arc<T>>,
}

impl<T: ?Sized> ServiceKey<T> {
    /// A key for a constant.
    pub const fn new(name: &'static str) -> Self {
        Self { name: ServiceName(Cow::Borrowed(name)), service: PhantomData }
    }

    /// A key whose name is known only at run time.
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: ServiceName(Cow::Owned(name.into())), service: PhantomData }
    }

    /// The name without the type, for lists that mix keys.
    pub fn name(&self) -> ServiceName {
        self.name.clone()
    }
}

impl<T: ?Sized> Clone for ServiceKey<T> {
    fn clone(&self) -> Self {
        Self { name: self.name(), service: PhantomData }
    }
}

impl<T: ?Sized> fmt::Debug for ServiceKey<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ServiceKey").field(&self.name.0).finish()
    }
}

/// The name of a [`ServiceKey`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ServiceName(Cow<'static, str>);

impl fmt::Display for ServiceName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A service name in one realm. It has at most one provider.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Address {
    pub(crate) name: ServiceName,
    realm: u64,
}

/// The realm in which each isolated name resolves. Any other name resolves in realm 0.
#[derive(Clone, Default)]
pub(crate) struct Realms(Arc<HashMap<ServiceName, u64>>);

impl Realms {
    pub(crate) fn address(&self, name: ServiceName) -> Address {
        Address { realm: self.0.get(&name).copied().unwrap_or(0), name }
    }

    pub(crate) fn isolate(&self, names: impl IntoIterator<Item = ServiceName>, realm: u64) -> Self {
        let mut realms = HashMap::clone(&self.0);
        realms.extend(names.into_iter().map(|name| (name, realm)));
        Self(Arc::new(realms))
    }
}
