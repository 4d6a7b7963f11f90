//! JSON by key, which hosts change by compare-and-set.

use std::sync::Arc;

use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::{Edit, Hint, Hints, Store, StoreError, Stored, ValueChange};
use crate::json;

/// Longer keys would not fit PostgreSQL's index, and every store has the same limits.
const MAX_KEY_BYTES: usize = 1024;
/// What a key weighs beside its text, so that a quota also bounds the number of keys.
pub(super) const ROW_BYTES: u64 = 128;

/// The JSON values of one namespace, which all hosts on a store share. A key may have 1,024 bytes.
///
/// ```
/// # #[tokio::main] async fn main() -> Result<(), harness_core::BoxError> {
/// let seats = harness_agent::Store::memory().values("shop/seats");
/// // Of all who try at once, on any host, one gets the seat.
/// assert!(seats.set("12A", 0, &"ada").await?);
/// assert!(!seats.set("12A", 0, &"bob").await?);
/// assert_eq!(seats.get("12A").await?, Some((1, "ada".to_owned())));
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Values {
    store: Store,
    namespace: Arc<str>,
    quota: Option<u64>,
}

impl Store {
    /// The values under `namespace`, which is a short name such as your plugin's. `sign-ins` and
    /// those that start with `harness/` or `plugin/` are Harness's own.
    pub fn values(&self, namespace: impl Into<Arc<str>>) -> Values {
        Values { store: self.clone(), namespace: namespace.into(), quota: None }
    }
}

impl Values {
    /// Refuses a write that would take the namespace past `bytes`, with
    /// [`OverQuota`](StoreError::OverQuota). A key counts as its JSON, its value's and 128 bytes.
    /// Removing or shrinking a value always works.
    ///
    /// The store keeps the sum only through writes that have a quota. So from the first such write
    /// on, give one to all who write the namespace, if only `u64::MAX`.
    #[must_use]
    pub fn with_quota(self, bytes: u64) -> Self {
        Self { quota: Some(bytes), ..self }
    }

    /// The key's version, which counts its writes, and its value.
    pub async fn get<T: DeserializeOwned>(
        &self,
        key: &str,
    ) -> Result<Option<(i64, T)>, StoreError> {
        let Some(found) = self.store.backend.get(&self.namespace, key).await? else {
            return Ok(None);
        };
        Ok(Some((found.version, json::decode(&found.value)?)))
    }

    /// Writes if the key is at `version`, where 0 means absent, and says whether it did.
    ///
    /// A removed key's versions start again, so where keys are removed, use
    /// [`compare_and_set`](Self::compare_and_set).
    pub async fn set(
        &self,
        key: &str,
        version: i64,
        value: &(impl Serialize + Sync),
    ) -> Result<bool, StoreError> {
        if key.len() > MAX_KEY_BYTES {
            return Err(StoreError::KeyTooLong { limit: MAX_KEY_BYTES });
        }
        self.change(key, Edit::Set { version, value: encode(value)? }).await
    }

    /// Writes `value` if the key holds JSON equal to `expected`, and says whether it did. In both,
    /// `None` stands for an absent key.
    pub async fn compare_and_set<T: Serialize + Sync>(
        &self,
        key: &str,
        expected: Option<&T>,
        value: Option<&T>,
    ) -> Result<bool, StoreError> {
        let (backend, namespace) = (&self.store.backend, &self.namespace);
        let expected: Value = match (expected, value) {
            (Some(expected), _) => json::decode(&encode(expected)?)?,
            (None, Some(value)) => return self.set(key, 0, value).await,
            (None, None) => return Ok(backend.get(namespace, key).await?.is_none()),
        };
        let value = value.map(encode).transpose()?;
        // The store compares text, and equal JSON can be spelled in many ways.
        while let Some(found) = backend.get(namespace, key).await?
            && json::decode::<Value>(&found.value)? == expected
        {
            if self.change(key, Edit::Replace { old: found.value, new: value.clone() }).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Removes the key, if it is there.
    pub async fn remove(&self, key: &str) -> Result<(), StoreError> {
        self.change(key, Edit::Remove).await.map(drop)
    }

    /// Every key with its version, in order.
    pub async fn versions(&self) -> Result<Vec<(String, i64)>, StoreError> {
        let mut versions = self.store.backend.versions(&self.namespace).await?;
        versions.sort_unstable();
        Ok(versions)
    }

    /// Tells those who [`watch`](Self::watch), on every host, that something has changed.
    pub fn announce(&self) {
        self.store.backend.hint(Hint::Values);
    }

    /// Follows these values. Start it before the first read, so that no announcement is missed.
    pub fn watch(&self) -> ValuesWatch {
        ValuesWatch(self.store.hints())
    }

    async fn change(&self, key: &str, edit: Edit) -> Stored<bool> {
        let (namespace, key) = (Arc::clone(&self.namespace), key.to_owned());
        self.store.backend.change(ValueChange { namespace, key, edit, quota: self.quota }).await
    }
}

/// Says when to read [`Values`] again.
#[derive(Debug)]
pub struct ValuesWatch(Hints);

impl ValuesWatch {
    /// Waits for an announcement in any namespace, or until it is time to poll, since one may be lost.
    pub async fn wait(&mut self) {
        let poll_interval = self.0.poll_interval();
        let announced =
            async { while !matches!(self.0.next().await, Hint::Values | Hint::Anything) {} };
        tokio::time::timeout(poll_interval, announced).await.ok();
    }
}

/// What a key and its value count towards a quota.
pub(super) fn weight(key: &str, value: Option<&str>) -> u64 {
    value.map_or(0, |value| (json::encode(&key).len() + value.len()) as u64 + ROW_BYTES)
}

/// What a namespace that weighs `total` does once a key has gone from one weight to another.
pub(super) fn reweigh(total: u64, (old, new): (u64, u64), limit: u64) -> Stored<u64> {
    let total = total.saturating_sub(old) + new;
    if new > old && total > limit { Err(StoreError::OverQuota { limit }) } else { Ok(total) }
}

fn encode(value: &impl Serialize) -> Result<String, StoreError> {
    let unfit = |error| StoreError::Unreadable(format!("the value has no JSON form: {error}"));
    serde_json::to_string(value).map_err(unfit)
}
