use std::fmt;

use harness_agent::{Store, StoreError, Values};
use serde::{Serialize, de::DeserializeOwned};

/// One plugin's durable keys. They outlive its updates and its uninstall, and all hosts share them.
#[derive(Clone)]
pub struct Storage(Values);

impl Storage {
    pub(crate) fn new(store: &Store, plugin_id: &str) -> Self {
        // A native plugin has no limit, but its writes count, since a later revision may be a script.
        Self(store.values(format!("plugin/{plugin_id}")).with_quota(u64::MAX))
    }

    #[cfg(feature = "script")]
    pub(crate) fn with_quota(&self, bytes: usize) -> Self {
        Self(self.0.clone().with_quota(bytes as u64))
    }

    /// The value under `key`.
    pub async fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>, StoreError> {
        Ok(self.0.get(key).await?.map(|(_, value)| value))
    }

    /// Stores `value` as JSON, in place of any other.
    pub async fn set(&self, key: &str, value: &(impl Serialize + Sync)) -> Result<(), StoreError> {
        loop {
            let current = self.0.get::<serde::de::IgnoredAny>(key).await?;
            if self.0.set(key, current.map_or(0, |(version, _)| version), value).await? {
                return Ok(());
            }
        }
    }

    /// Stores `value` only if `key` holds JSON equal to `expected`, and says whether it did. In both,
    /// `None` stands for an absent key.
    pub async fn compare_and_set<T: Serialize + Sync>(
        &self,
        key: &str,
        expected: Option<&T>,
        value: Option<&T>,
    ) -> Result<bool, StoreError> {
        self.0.compare_and_set(key, expected, value).await
    }

    /// Removes `key`, if it is there.
    pub async fn delete(&self, key: &str) -> Result<(), StoreError> {
        self.0.remove(key).await
    }

    /// Every key, in order.
    pub async fn list(&self) -> Result<Vec<String>, StoreError> {
        Ok(self.0.versions().await?.into_iter().map(|(key, _)| key).collect())
    }
}

impl fmt::Debug for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Storage").finish_non_exhaustive()
    }
}
