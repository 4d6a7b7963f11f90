use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, Weak},
};

use tokio::sync::{Mutex, OwnedMutexGuard};

/// A lock for each key, so that slow work on one key holds up no other. Those who wait for a key get
/// it in order, and a key that nobody wants takes no memory.
pub struct KeyedLock<K>(parking_lot::Mutex<BTreeMap<K, Weak<Mutex<()>>>>);

impl<K: Ord> KeyedLock<K> {
    /// Waits for `key`, which is then held until the guard is dropped.
    pub fn lock(&self, key: K) -> impl Future<Output = OwnedMutexGuard<()>> + use<K> {
        self.of(key).lock_owned()
    }

    /// `None` if `key` is held.
    pub fn try_lock(&self, key: K) -> Option<OwnedMutexGuard<()>> {
        self.of(key).try_lock_owned().ok()
    }

    fn of(&self, key: K) -> Arc<Mutex<()>> {
        let mut locks = self.0.lock();
        locks.retain(|_, lock| lock.strong_count() > 0);
        let lock = locks.get(&key).and_then(Weak::upgrade).unwrap_or_default();
        locks.insert(key, Arc::downgrade(&lock));
        lock
    }
}

impl<K> Default for KeyedLock<K> {
    fn default() -> Self {
        Self(parking_lot::Mutex::default())
    }
}

impl<K> fmt::Debug for KeyedLock<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyedLock").finish_non_exhaustive()
    }
}
