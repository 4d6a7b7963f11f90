//! What becomes of a plugin when its folder is new, has changed or has gone.

use std::{path::Path, sync::Arc};

use super::{
    Error, QueueHead,
    catalog::{Candidate, has_manifest},
    info::Outcome,
    mutate::{Change, IfBroken},
};
use crate::{
    diagnostic::Diagnostic,
    inventory::{Installed, Record},
    revision::Revision,
    settings::{OnCreate, OnDelete},
};

impl QueueHead<'_> {
    pub(super) async fn take_in(
        &self,
        root: &Path,
        candidate: Candidate,
        on_create: OnCreate,
    ) -> Result<(), Error> {
        if self.manager.only_seeds(root) && self.slot(|slot| slot.version > 0) {
            return Ok(());
        }
        let enabled = on_create == OnCreate::InstallEnabled;
        let taken = match (self.is_from(root), candidate) {
            (false, Ok(revision)) if on_create != OnCreate::Ignore && self.stands_in(root) => {
                self.add(Some(root), revision, enabled).await
            }
            (_, Ok(revision)) if self.has_seen(root, &revision) => {
                // A broken edit has been undone, unless it is this one that failed on the pages.
                if self.slot(|slot| slot.is_current()) && !self.has_turned_down(&revision) {
                    self.note(None);
                }
                return Ok(());
            }
            // Some other file has changed, and the candidate would only fail again.
            (true, Ok(revision)) if self.has_turned_down(&revision) => return Ok(()),
            (true, candidate) => self.update(Some(root), candidate).await,
            (false, _) if on_create == OnCreate::Ignore => return Ok(()),
            (false, candidate) => self.adopt(root, candidate?, enabled).await,
        };
        taken.map(drop)
    }

    pub(super) async fn let_go(&self, root: &Path, on_delete: OnDelete) -> Result<(), Error> {
        let (_, installed) = self.current().await?;
        match on_delete {
            OnDelete::Ignore => {}
            // A folder is often gone for a moment, as when it is deployed again.
            _ if installed.enabled && self.is_guarding(&installed) => {
                tracing::warn!(
                    plugin = self.id,
                    "its folder is gone, but it guards calls, so it runs on"
                );
            }
            OnDelete::Disable if installed.enabled => {
                self.change(Change::Disable).await?;
            }
            OnDelete::Disable => {}
            OnDelete::Uninstall => {
                // If the folder comes back, it is new, even with the same bytes.
                let record =
                    Record { root: Some(root.to_owned()), seen: String::new(), installed: None };
                self.commit(record, IfBroken::Store).await?;
            }
        }
        Ok(())
    }

    /// A folder from which nothing is installed: a new plugin, or one that has moved here.
    async fn adopt(
        &self,
        root: &Path,
        revision: Arc<Revision>,
        enabled: bool,
    ) -> Result<Outcome, Error> {
        let id = &self.id;
        if let Some(diagnostic) = self.slot(|slot| slot.unreadable.clone()) {
            // It may have been disabled, or be newer than this folder.
            return Err(diagnostic.into());
        }
        if self.slot(|slot| slot.record.as_ref().is_some_and(Record::was_uninstalled)) {
            let message = format!("`{id}` was uninstalled; to run it again, install this folder");
            return Err(Diagnostic::new("UNINSTALLED", message).into());
        }
        let Ok(plugin) = self.manager.info(id) else {
            return self.add(Some(root), revision, enabled).await;
        };
        if plugin.root.as_deref().is_none_or(has_manifest) {
            let source = plugin.root.map_or("a package".to_owned(), |it| it.display().to_string());
            let message = format!("`{id}` is installed from {source} already");
            return Err(Diagnostic::new("ID_TAKEN", message).into());
        }
        match self.slot(|slot| slot.record.clone()) {
            // A move alone is no update, and so undoes no rollback.
            Some(record) if record.seen == revision.id => {
                self.commit(Record { root: Some(root.to_owned()), ..record }, IfBroken::Store).await
            }
            _ => self.update(Some(root), Ok(revision)).await,
        }
    }

    pub(super) async fn add(
        &self,
        root: Option<&Path>,
        current: Arc<Revision>,
        enabled: bool,
    ) -> Result<Outcome, Error> {
        self.claim(&current, root)?;
        if root.is_some_and(|root| root.to_str().is_none()) {
            return Err(Diagnostic::new("FILE_UNREADABLE", "its path is not UTF-8").into());
        }
        self.manager.refused.lock().retain(|refused, _| Some(&**refused) != root);
        let seen = current.id.clone();
        let installed = Some(Installed::new(current, enabled));
        self.commit(Record { root: root.map(Path::to_owned), seen, installed }, IfBroken::Store)
            .await
    }

    pub(super) fn is_from(&self, root: &Path) -> bool {
        self.slot(|slot| slot.is_from(root))
    }

    /// Whether a folder of a local catalog takes the place of whatever else has its id.
    fn stands_in(&self, root: &Path) -> bool {
        let settings = &self.manager.settings;
        let rival = self.manager.info(&self.id).ok().and_then(|it| it.root);
        settings.is_local(root) && !rival.is_some_and(|rival| settings.is_local(&rival))
    }

    fn has_turned_down(&self, revision: &Revision) -> bool {
        let diagnostic = self.slot(|slot| slot.diagnostic.clone());
        // What is lacking in these may have come since.
        let is_own = |it: &Diagnostic| !["SERVICE_MISSING", "PREFIX_TAKEN"].contains(&it.code);
        diagnostic.filter(is_own).is_some_and(|it| it.revision.as_ref() == Some(&revision.id))
    }

    fn has_seen(&self, root: &Path, revision: &Revision) -> bool {
        let is_seen = |record: &Record| record.is_from(root) && record.seen == revision.id;
        self.slot(|slot| slot.record.as_ref().is_some_and(is_seen))
    }
}
