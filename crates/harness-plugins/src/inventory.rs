//! What is installed, as every host reads it from the store.

use std::{path::PathBuf, sync::Arc};

use harness_agent::{Store, StoreError, internal::Values};
use serde::{Deserialize, Serialize};

use crate::revision::Revision;

/// All that is stored of one plugin. It is one value, so a change to it is one compare-and-set,
/// and that value's version is the plugin's mutation version.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Record {
    pub(crate) root: PathBuf,
    /// The revision last taken from `root`. Only a folder that differs from it is news, so a
    /// rollback or an uninstall outlives a restart.
    pub(crate) seen: String,
    /// `None` once it is uninstalled.
    pub(crate) installed: Option<Installed>,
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

    /// False unless it was at `version`, where 0 means that it has never been installed.
    pub(crate) async fn put(
        &self,
        id: &str,
        version: i64,
        record: &Record,
    ) -> Result<bool, StoreError> {
        self.0.set(id, version, record).await
    }
}
