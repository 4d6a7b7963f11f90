//! The changes that can be asked for, each as the record that it would store.

use std::{path::Path, sync::Arc};

use super::{
    Error, QueueHead,
    info::{Outcome, PluginInfo},
    slot::{Claim, Slot},
};
use crate::{
    diagnostic::Diagnostic,
    inventory::{Installed, Record},
    revision::Revision,
};

/// What can be done to an installed plugin.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Change {
    /// Runs it, or tries again if it has failed.
    Enable,
    /// Stops it, once its calls in flight have ended.
    Disable,
    /// Reads its folder again, and replaces what runs with no gap.
    Update,
    /// Returns to the last revision that worked before this one, which must be the one named.
    Rollback(String),
    /// Stops it until it is installed again. Its folder and its storage stay.
    Uninstall,
}

/// The state of a plugin on which a caller has based a change.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Expected {
    revision: String,
    mutation_version: i64,
}

impl Expected {
    /// As in a [`PluginInfo`], from which one can also be made.
    pub fn new(revision: impl Into<String>, mutation_version: i64) -> Self {
        Self { revision: revision.into(), mutation_version }
    }
}

impl From<&PluginInfo> for Expected {
    fn from(plugin: &PluginInfo) -> Self {
        Self::new(&plugin.revision, plugin.mutation_version)
    }
}

/// What becomes of a change whose plugin does not load.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum IfBroken {
    /// It is stored all the same: the plugin is enabled, and failed.
    Store,
    /// It is dropped, and the old revision goes on.
    Drop,
}

impl QueueHead<'_> {
    pub(super) async fn change_as_expected(
        &self,
        change: Change,
        expected: &Expected,
    ) -> Result<Outcome, Error> {
        // What is to load may need a service, or clash with a prefix, that another host has added.
        if !matches!(change, Change::Disable | Change::Uninstall) {
            self.manager.converge().await?;
        }
        self.catch_up().await?;
        let plugin = self.manager.info(&self.id)?;
        let is_other_target = matches!(&change, Change::Rollback(target) if Some(target) != plugin.previous_revision.as_ref());
        if Expected::from(&plugin) != *expected || is_other_target {
            return Err(Error::Conflict(Box::new(plugin)));
        }
        self.change(change).await
    }

    pub(super) async fn change(&self, change: Change) -> Result<Outcome, Error> {
        let (mut record, mut installed) = self.current().await?;
        let if_broken = match change {
            Change::Update => {
                let packaged = "it came as a package, so install its new package to update it";
                let root = record.root.ok_or_else(|| Diagnostic::new("NO_FOLDER", packaged))?;
                let root = self.manager.counterpart(root);
                return self.update(Some(&root), self.manager.read(&root).await).await;
            }
            Change::Uninstall => return self.commit(record, IfBroken::Store).await,
            Change::Enable | Change::Disable => {
                installed.enabled = change == Change::Enable;
                IfBroken::Store
            }
            Change::Rollback(_) => {
                installed.roll_back();
                // Otherwise an edit from before the rollback would undo it at the next start.
                if let Some(root) = &record.root
                    && let Ok(folder) = self.manager.read(root).await
                {
                    record.seen = folder.id.clone();
                }
                if let Err(diagnostic) = self.claim(&installed.current, None) {
                    return Ok(self.turn_down(diagnostic));
                }
                IfBroken::Drop
            }
        };
        record.installed = Some(installed);
        self.commit(record, if_broken).await
    }

    pub(super) async fn update(
        &self,
        root: Option<&Path>,
        candidate: Result<Arc<Revision>, Diagnostic>,
    ) -> Result<Outcome, Error> {
        let id = &self.id;
        let candidate = candidate.and_then(|candidate| match candidate.manifest.id() {
            same if same == id => self.claim(&candidate, root).map(|()| candidate),
            other => {
                let message =
                    format!("its folder now holds `{other}`; uninstall `{id}` to change the id");
                Err(Diagnostic::new("ID_CHANGED", message).of_revision(&candidate.id))
            }
        });
        let candidate = match candidate {
            Ok(candidate) => candidate,
            Err(diagnostic) => return Ok(self.turn_down(diagnostic)),
        };
        let ((_, mut installed), seen) = (self.current().await?, candidate.id.clone());
        installed.update_to(candidate);
        let record = Record { root: root.map(Path::to_owned), seen, installed: Some(installed) };
        self.commit(record, IfBroken::Drop).await
    }

    /// Runs `record` here, and stores it.
    pub(super) async fn commit(
        &self,
        mut record: Record,
        if_broken: IfBroken,
    ) -> Result<Outcome, Error> {
        let id = &self.id;
        let (version, before) = self.slot(|slot| (slot.version, slot.installed().cloned()));
        // Stopping needs no proof, so it waits for the store: a disable that is refused must not
        // have dropped a call, or a guard, meanwhile.
        let wanted = record.installed.as_ref().filter(|it| it.enabled);
        let is_wanted = wanted.is_some();
        let ran = if is_wanted { self.run(wanted).await } else { Ok(()) };
        if let (Err(diagnostic), IfBroken::Drop) = (&ran, if_broken) {
            return Ok(self.turn_down(diagnostic.clone()));
        }
        if let Some(installed) = &mut record.installed {
            installed.has_guards = self.has_guards().or(installed.has_guards);
            if is_wanted && ran.is_ok() && !installed.awaits_pages() {
                installed.trial = None;
            }
        }
        let settings = &self.manager.settings;
        let is_local = record.root.as_ref().is_some_and(|root| settings.is_local(root));
        // A change that is not stored keeps the store's version, so the store's next one is seen.
        let (stored, version) = match settings.stores_changes && !is_local {
            true => (self.manager.inventory.put(id, version, &record).await, version + 1),
            false => (Ok(true), version),
        };
        match stored {
            Ok(true) => {
                if !is_wanted {
                    self.stop();
                }
                log(id, before.as_ref(), record.installed.as_ref());
                self.slot(|slot| slot.stored(version, Some(record)));
                let outcome = if ran.is_ok() { Outcome::Succeeded } else { Outcome::Failed };
                self.note(ran.err());
                Ok(outcome)
            }
            Ok(false) => {
                self.restore().await?;
                Err(Error::Conflict(Box::new(self.manager.info(id)?)))
            }
            Err(error) if !is_wanted => Err(error.into()),
            Err(error) => {
                // From memory, since the store may not be readable either.
                self.note(self.run(before.as_ref()).await.err());
                Err(error.into())
            }
        }
    }

    /// Reserves the revision's prefix and folder until this change ends. A plugin keeps its prefix
    /// while it is disabled, so nothing else can pose as it.
    pub(super) fn claim(
        &self,
        revision: &Arc<Revision>,
        root: Option<&Path>,
    ) -> Result<(), Diagnostic> {
        let prefix = revision.manifest.prefix();
        let has_prefix = |slot: &Slot| {
            let installed = slot.installed().map(|it| &it.current);
            let claimed = slot.claim.as_ref().map(|it| &it.revision);
            installed.into_iter().chain(claimed).any(|it| it.manifest.prefix() == prefix)
        };
        let mut slots = self.manager.slots.lock();
        if let Some((owner, _)) =
            slots.iter().find(|(id, slot)| **id != self.id && has_prefix(slot))
        {
            let message =
                format!("plugin `{owner}` has the prefix `{prefix}`; set another [tools] prefix");
            return Err(Diagnostic::new("PREFIX_TAKEN", message).of_revision(&revision.id));
        }
        let claim = Claim { revision: Arc::clone(revision), root: root.map(Path::to_owned) };
        slots.entry(self.id.clone()).or_default().claim = Some(claim);
        Ok(())
    }

    /// The record, with what is installed taken out of it.
    pub(super) async fn current(&self) -> Result<(Record, Installed), Error> {
        let mut record = self.slot(|slot| slot.record.clone());
        let installed = record.as_mut().and_then(|record| record.installed.take());
        let (record, mut installed) =
            record.zip(installed).ok_or_else(|| Error::NotFound(self.id.clone()))?;
        if installed.awaits_pages() && self.has_run(&installed.current).await? {
            installed.trial = None;
        }
        Ok((record, installed))
    }

    fn turn_down(&self, diagnostic: Diagnostic) -> Outcome {
        self.note(Some(diagnostic));
        Outcome::Failed
    }
}

fn log(plugin: &str, before: Option<&Installed>, after: Option<&Installed>) {
    let what = match (before, after) {
        (None, Some(after)) if after.enabled => "installed and enabled",
        (None, Some(_)) => "installed",
        (Some(_), None) => "uninstalled",
        (Some(before), Some(after)) if before.current.id != after.current.id => "switched",
        (Some(before), Some(after)) if before.enabled != after.enabled => {
            if after.enabled {
                "enabled"
            } else {
                "disabled"
            }
        }
        _ => return,
    };
    tracing::info!(plugin, revision = after.map(|it| &it.current.id[..12]), "a plugin was {what}");
}
