//! What is installed, as every host reads it from the store.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use harness_agent::{Store, StoreError, Values, ValuesWatch};
use serde::{Deserialize, Serialize};

use crate::revision::Revision;

/// All that is stored of one plugin. It is one value, so a change to it is one compare-and-set,
/// and that value's version is the plugin's mutation version.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Record {
    /// `None` if its latest revision came as a package.
    pub(crate) root: Option<PathBuf>,
    /// The revision that `root` held at the last update or rollback. Only a folder that differs
    /// from it is news. It is empty if the plugin was uninstalled because its folder had gone.
    pub(crate) seen: String,
    /// `None` once it is uninstalled.
    pub(crate) installed: Option<Installed>,
}

impl Record {
    pub(crate) fn is_from(&self, root: &Path) -> bool {
        self.root.as_deref() == Some(root)
    }

    /// Whether someone has uninstalled it, which no folder undoes.
    pub(crate) fn was_uninstalled(&self) -> bool {
        self.installed.is_none() && !self.seen.is_empty()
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
    /// Present until `current` has been seen to work.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) trial: Option<Trial>,
}

/// What it takes to undo an update as if it had never been made.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Trial {
    /// What `previous` was before.
    previous: Option<Arc<Revision>>,
}

impl Installed {
    pub(crate) fn new(current: Arc<Revision>, enabled: bool) -> Self {
        Self { current, previous: None, enabled, has_guards: None, trial: None }
    }

    /// Makes `revision` current, on trial. One that is still on trial is dropped, so `previous` is
    /// always the last that worked.
    pub(crate) fn update_to(&mut self, revision: Arc<Revision>) {
        if self.trial.is_some() && revision.id != self.current.id {
            self.roll_back();
        }
        if revision.id == self.current.id {
            // The same files, perhaps under another key.
            self.current = revision;
        } else {
            let replaced = self.switch_to(revision);
            self.trial = Some(Trial { previous: self.previous.replace(replaced) });
        }
    }

    pub(crate) fn roll_back(&mut self) {
        let Some(previous) = self.previous.take() else { return };
        let replaced = self.switch_to(previous);
        self.previous = self.trial.take().map_or(Some(replaced), |trial| trial.previous);
    }

    /// Whether it is on trial with a new browser half, which only a page can try.
    pub(crate) fn awaits_pages(&self) -> bool {
        let before = self.previous.as_ref().and_then(|previous| previous.bundle());
        self.trial.is_some() && self.current.bundle().is_some_and(|it| Some(it) != before)
    }

    fn switch_to(&mut self, revision: Arc<Revision>) -> Arc<Revision> {
        // That the old code had no guards says nothing of the new.
        self.has_guards = self.has_guards.filter(|had| *had);
        std::mem::replace(&mut self.current, revision)
    }
}

pub(crate) struct Inventory {
    records: Values,
    /// By plugin, the last revision on trial that a page has run. It is not in the record, since
    /// opening a page must not move the version that a change expects.
    proofs: Values,
}

impl Inventory {
    pub(crate) fn new(store: &Store) -> Self {
        Self {
            records: store.values("harness/plugins"),
            proofs: store.values("harness/plugin-proofs"),
        }
    }

    /// Each plugin's id and version.
    pub(crate) async fn versions(&self) -> Result<Vec<(String, i64)>, StoreError> {
        self.records.versions().await
    }

    pub(crate) async fn get(&self, id: &str) -> Result<Option<(i64, Record)>, StoreError> {
        self.records.get(id).await
    }

    /// Whether a record that cannot be read as a whole says that its plugin guards calls.
    pub(crate) async fn is_guarding(&self, id: &str) -> Result<bool, StoreError> {
        let record = match self.records.get::<serde_json::Value>(id).await {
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
        let is_stored = self.records.set(id, version, record).await?;
        self.records.announce();
        Ok(is_stored)
    }

    pub(crate) async fn is_proven(&self, revision: &Revision) -> Result<bool, StoreError> {
        let proven = self.proofs.get::<String>(revision.manifest.id()).await?;
        Ok(proven.is_some_and(|(_, id)| id == revision.id))
    }

    /// Records that a page has run `revision`. If another host is first, that one's word stands.
    pub(crate) async fn prove(&self, revision: &Revision) -> Result<(), StoreError> {
        let id = revision.manifest.id();
        let version = self.proofs.get::<String>(id).await?.map_or(0, |(version, _)| version);
        self.proofs.set(id, version, &revision.id).await.map(drop)
    }

    pub(crate) fn watch(&self) -> ValuesWatch {
        self.records.watch()
    }
}
