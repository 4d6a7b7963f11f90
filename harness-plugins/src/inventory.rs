//! What is installed, as every host reads it from the store.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use harness_agent::{
    Store, StoreError,
    internal::{Values, ValuesWatch},
};
use serde::{Deserialize, Serialize};

use crate::revision::Revision;

/// All that is stored of one plugin. It is one value, so a change to it is one compare-and-set,
/// and that value's version is the plugin's mutation version.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Record {
    /// `None` if its latest revision came as a package.
    pub(crate) root: Option<PathBuf>,
    /// The revision last taken from `root`. Only a folder that differs from it is news, so a
    /// rollback or an uninstall outlives a restart.
    pub(crate) seen: String,
    /// `None` once it is uninstalled.
    pub(crate) installed: Option<Installed>,
}

impl Record {
    pub(crate) fn is_from(&self, root: &Path) -> bool {
        self.root.as_deref() == Some(root)
    }
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Installed {
    pub(crate) current: Arc<Revision>,
    pub(crate) previous: Option<Arc<Revision>>,
    pub(crate) enabled: bool,
    /// Whether it had policies or other guards when it last ran. `None` if it never has.
    pub(crate) has_guards: Option<bool>,
}

impl Installed {
    /// Makes `revision` current, and keeps the one that was.
    pub(crate) fn switch_to(&mut self, revision: Arc<Revision>) {
        self.previous = Some(std::mem::replace(&mut self.current, revision));
        // That the old code had no guards says nothing of the new.
        self.has_guards = self.has_guards.filter(|had| *had);
    }
}

pub(crate) struct Inventory(Values);

impl Inventory {
    pub(crate) fn new(store: Store) -> Self {
        Self(Values::new(store, "harness/plugins"))
    }

    /// Each plugin's id and version.
    pub(crate) async fn versions(&self) -> Result<Vec<(String, i64)>, StoreError> {
        self.0.versions().await
    }

    pub(crate) async fn get(&self, id: &str) -> Result<Option<(i64, Record)>, StoreError> {
        self.0.get(id).await
    }

    /// Whether a record that cannot be read as a whole says that its plugin guards calls.
    pub(crate) async fn is_guarding(&self, id: &str) -> Result<bool, StoreError> {
        let record = match self.0.get::<serde_json::Value>(id).await {
            Err(StoreError::Unreadable(_)) => None,
            record => record?,
        };
        Ok(record.is_some_and(|(_, record)| {
            record["installed"]["enabled"] == true && record["installed"]["hasGuards"] == true
        }))
    }

    /// False unless it was at `version`, where 0 means that it has never been installed.
    pub(crate) async fn put(
        &self,
        id: &str,
        version: i64,
        record: &Record,
    ) -> Result<bool, StoreError> {
        let is_stored = self.0.set(id, version, record).await?;
        self.0.announce();
        Ok(is_stored)
    }

    pub(crate) fn watch(&self) -> ValuesWatch {
        self.0.watch()
    }
}
