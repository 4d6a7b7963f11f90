//! Numbers that turns add to in their own commits, so that a crash cannot miscount.

use std::sync::Arc;

use super::{Store, StoreError};

/// An amount to add to one counter. A sum beyond the range of `i64` stays at the end of that range.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct CounterUpdate {
    pub(crate) namespace: Arc<str>,
    pub(crate) key: String,
    pub(crate) add: i64,
}

/// The counters of one namespace, which all hosts on a store share. A turn adds to them in the
/// commit of the step that it counts.
///
/// ```
/// # #[tokio::main] async fn main() -> Result<(), harness_core::BoxError> {
/// let spent = harness_agent::Store::memory().counters("spending");
/// assert_eq!(spent.get("ada").await?, 0);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Counters {
    store: Store,
    namespace: Arc<str>,
}

impl Store {
    /// The counters under `namespace`. A namespace and a key may be any text.
    pub fn counters(&self, namespace: impl Into<Arc<str>>) -> Counters {
        Counters { store: self.clone(), namespace: namespace.into() }
    }
}

impl Counters {
    /// The sum of all that has been committed to `key`, which is 0 if nothing has.
    pub async fn get(&self, key: &str) -> Result<i64, StoreError> {
        self.store.backend.counter(&self.namespace, key).await
    }

    /// Forgets `key`, which then counts from 0 again. Nothing else removes a counter.
    pub async fn remove(&self, key: &str) -> Result<(), StoreError> {
        self.store.backend.remove_counter(&self.namespace, key).await
    }
}

/// One update for each counter, in the order in which every transaction locks them.
pub(super) fn merged(updates: &[CounterUpdate]) -> Vec<CounterUpdate> {
    let mut updates = updates.to_vec();
    updates.sort_by(|a, b| (&a.namespace, &a.key).cmp(&(&b.namespace, &b.key)));
    updates.dedup_by(|later, first| {
        let is_same = (&later.namespace, &later.key) == (&first.namespace, &first.key);
        if is_same {
            first.add = first.add.saturating_add(later.add);
        }
        is_same
    });
    updates
}
