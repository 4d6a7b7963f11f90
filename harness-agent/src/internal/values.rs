use std::sync::Arc;

use serde::{Serialize, de::DeserializeOwned};

use crate::{
    Store, StoreError, json,
    store::{Hint, Hints},
};

/// Longer keys would not fit PostgreSQL's index, and every store has the same limits.
const MAX_KEY_BYTES: usize = 1024;

/// One namespace of the store's compare-and-set table, holding JSON.
#[derive(Clone, Debug)]
pub struct Values {
    store: Store,
    namespace: Arc<str>,
}

impl Values {
    /// The keys under `namespace`.
    pub fn new(store: Store, namespace: impl Into<Arc<str>>) -> Self {
        Self { store, namespace: namespace.into() }
    }

    /// The version and the value.
    pub async fn get<T: DeserializeOwned>(
        &self,
        key: &str,
    ) -> Result<Option<(i64, T)>, StoreError> {
        let Some(found) = self.store.backend.get(&self.namespace, key).await? else {
            return Ok(None);
        };
        Ok(Some((found.version, json::decode(&found.value)?)))
    }

    /// Writes if the key is at `version`, where 0 means absent.
    pub async fn set(
        &self,
        key: &str,
        version: i64,
        value: &(impl Serialize + Sync),
    ) -> Result<bool, StoreError> {
        if key.len() > MAX_KEY_BYTES {
            return Err(StoreError::KeyTooLong { limit: MAX_KEY_BYTES });
        }
        let unfit = |error| StoreError::Unreadable(format!("the value has no JSON form: {error}"));
        let value = serde_json::to_string(value).map_err(unfit)?;
        self.store.backend.set(&self.namespace, key, version, value).await
    }

    /// Removes the key, whose versions then start again.
    pub async fn remove(&self, key: &str) -> Result<(), StoreError> {
        self.store.backend.remove(&self.namespace, key).await
    }

    /// Every key with its version, in order.
    pub async fn versions(&self) -> Result<Vec<(String, i64)>, StoreError> {
        let mut versions = self.store.backend.versions(&self.namespace).await?;
        versions.sort_unstable();
        Ok(versions)
    }

    /// Ends every host's [`ValuesWatch::wait`] early, if the store can.
    pub fn announce(&self) {
        self.store.backend.hint(Hint::Values);
    }

    /// For a host that follows these values.
    pub fn watch(&self) -> ValuesWatch {
        ValuesWatch(self.store.hints())
    }
}

/// Says when to read values again.
#[derive(Debug)]
pub struct ValuesWatch(Hints);

impl ValuesWatch {
    /// Waits for an announcement, or until it is time to poll.
    pub async fn wait(&mut self) {
        let poll_interval = self.0.poll_interval();
        let announced =
            async { while !matches!(self.0.next().await, Hint::Values | Hint::Anything) {} };
        tokio::time::timeout(poll_interval, announced).await.ok();
    }
}
