//! Taking plugins in from the catalogs' folders.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    Error, QueueHead,
    info::{Operation, Outcome},
    mutate::{Change, IfBroken},
};
use crate::{
    diagnostic::Diagnostic,
    inventory::{Installed, Record},
    manifest::MANIFEST,
    revision::Revision,
    settings::{OnCreate, OnDelete},
    watcher::Changed,
};

pub(super) fn unreadable(folder: &Path, cause: impl ToString) -> Error {
    Error::Catalog { folder: folder.to_owned(), cause: cause.to_string() }
}

fn has_manifest(root: &Path) -> bool {
    root.join(MANIFEST).exists()
}

impl QueueHead<'_> {
    pub(super) async fn install(&self, root: &Path) -> Result<Operation, Error> {
        self.converge().await?;
        // The folder itself may be a symlink, as it may be when a catalog is read.
        let parent = root.parent().and_then(|parent| parent.canonicalize().ok());
        let catalog = parent.filter(|parent| self.manager.settings.catalogs.contains(parent));
        let root = catalog.zip(root.file_name()).map(|(catalog, name)| catalog.join(name));
        let root = root.ok_or_else(|| {
            let message = format!(
                "that is not a child folder of a catalog; the host's are {:?}",
                self.manager.settings.catalogs
            );
            Diagnostic::new("NOT_IN_CATALOG", message)
        })?;

        let revision = self.read(&root).await?;
        let id = revision.manifest.id().to_owned();
        if let Ok(installed) = self.manager.info(&self.installed_from(&root).unwrap_or(id.clone()))
        {
            return Err(Error::Conflict(Box::new(installed)));
        }
        let outcome = self.add(Some(&root), revision, false).await?;
        Ok(Operation::new(outcome, self.manager.info(&id).ok()))
    }

    /// At start-up. A folder that is gone changes nothing, since the store has its plugin.
    pub(super) async fn read_catalogs(&self) -> Result<(), Error> {
        self.take_all_in(self.folders()?, OnCreate::InstallEnabled, OnDelete::Ignore).await
    }

    pub(super) async fn follow_folders(&self, changed: Changed) {
        let (on_create, on_delete) = self.manager.settings.watch.unwrap_or_default();
        let followed = async {
            self.converge().await?;
            let roots = match changed {
                Changed::These(roots) => roots,
                Changed::Unknown => self.folders()?,
            };
            self.take_all_in(roots, on_create, on_delete).await
        };
        if let Err(error) = followed.await {
            tracing::warn!("a change to a catalog was not taken in: {error}");
        }
    }

    /// Every child of every catalog, and those that were children when a plugin was installed.
    fn folders(&self) -> Result<BTreeSet<PathBuf>, Error> {
        let (catalogs, slots) = (&self.manager.settings.catalogs, self.manager.slots.lock());
        let known = slots.values().filter_map(|slot| slot.record.as_ref()?.root.clone());
        let in_catalog =
            |root: &PathBuf| catalogs.iter().any(|catalog| root.parent() == Some(catalog));
        let mut roots: BTreeSet<PathBuf> = known.filter(in_catalog).collect();
        drop(slots);
        for catalog in catalogs {
            for entry in catalog.read_dir().map_err(|error| unreadable(catalog, error))? {
                roots.insert(entry.map_err(|error| unreadable(catalog, error))?.path());
            }
        }
        Ok(roots)
    }

    async fn take_all_in(
        &self,
        roots: BTreeSet<PathBuf>,
        on_create: OnCreate,
        on_delete: OnDelete,
    ) -> Result<(), Error> {
        // Another host, which has seen the same folder, was first.
        let unless_beaten = |taken| match taken {
            Err(Error::Conflict(_) | Error::NotFound(_)) => Ok(()),
            taken => taken,
        };
        self.manager.refused.lock().retain(|root, _| !roots.contains(root));
        // Those that are gone come last, so that a renamed folder has moved and is not deleted.
        let (present, gone): (Vec<_>, Vec<_>) = roots.iter().partition(|it| has_manifest(it));
        // One folder's error does not cost the others their turn.
        let mut outcome = Ok(());
        for root in present {
            outcome = outcome.and(unless_beaten(self.take_in(root, on_create).await));
        }
        for root in gone.into_iter().filter(|root| !self.only_seeds(root)) {
            outcome = outcome.and(unless_beaten(self.let_go(root, on_delete).await));
        }
        outcome
    }

    async fn let_go(&self, root: &Path, on_delete: OnDelete) -> Result<(), Error> {
        let Some(id) = self.installed_from(root) else { return Ok(()) };
        let (_, installed) = self.current(&id).await?;
        match on_delete {
            OnDelete::Ignore => {}
            // A folder is often gone for a moment, as when it is deployed again.
            _ if installed.enabled && self.is_guarding(&installed) => {
                tracing::warn!(
                    plugin = id,
                    "its folder is gone, but it guards calls, so it runs on"
                );
            }
            OnDelete::Disable if installed.enabled => {
                self.change(&id, Change::Disable).await?;
            }
            OnDelete::Disable => {}
            OnDelete::Uninstall => {
                // If the folder comes back, it is new, even with the same bytes.
                let record =
                    Record { root: Some(root.to_owned()), seen: String::new(), installed: None };
                self.commit(&id, record, IfBroken::Store).await?;
            }
        }
        Ok(())
    }

    async fn take_in(&self, root: &Path, on_create: OnCreate) -> Result<(), Error> {
        let installed = self.installed_from(root);
        let candidate = self.read(root).await;
        let is_stored = |it: &Revision| self.slot(it.manifest.id(), |slot| slot.version > 0);
        if self.only_seeds(root)
            && (installed.is_some() || candidate.as_deref().is_ok_and(is_stored))
        {
            return Ok(());
        }
        let taken = match (installed, candidate) {
            (None, Ok(revision))
                if on_create != OnCreate::Ignore && self.stands_in(root, &revision) =>
            {
                self.add(Some(root), revision, on_create == OnCreate::InstallEnabled).await
            }
            (_, Ok(revision)) if self.has_seen(root, &revision) => {
                // A broken edit has been undone, unless it is this one that failed on the pages.
                let id = revision.manifest.id();
                if self.slot(id, |slot| slot.is_current()) && !self.has_turned_down(id, &revision) {
                    self.note(id, None);
                }
                return Ok(());
            }
            // Some other file has changed, and the candidate would only fail again.
            (Some(id), Ok(revision)) if self.has_turned_down(&id, &revision) => return Ok(()),
            (Some(id), candidate) => self.update(&id, Some(root), candidate).await,
            (None, _) if on_create == OnCreate::Ignore => return Ok(()),
            (None, Ok(revision)) => {
                self.adopt(root, revision, on_create == OnCreate::InstallEnabled).await
            }
            (None, Err(diagnostic)) => Err(diagnostic.into()),
        };
        match taken {
            Err(Error::Invalid(diagnostic)) => {
                tracing::warn!("{} is not installed: {diagnostic}", root.display());
                self.manager.refused.lock().insert(root.to_owned(), diagnostic);
                Ok(())
            }
            taken => taken.map(drop),
        }
    }

    /// A folder from which nothing is installed: a new plugin, or one that has moved here.
    async fn adopt(
        &self,
        root: &Path,
        revision: Arc<Revision>,
        enabled: bool,
    ) -> Result<Outcome, Error> {
        let id = revision.manifest.id().to_owned();
        if let Some(diagnostic) = self.slot(&id, |slot| slot.unreadable.clone()) {
            // It may have been disabled, or be newer than this folder.
            return Err(diagnostic.into());
        }
        if self.slot(&id, |slot| slot.record.as_ref().is_some_and(Record::was_uninstalled)) {
            let message = format!("`{id}` was uninstalled; to run it again, install this folder");
            return Err(Diagnostic::new("UNINSTALLED", message).into());
        }
        let Ok(plugin) = self.manager.info(&id) else {
            return self.add(Some(root), revision, enabled).await;
        };
        if plugin.root.as_deref().is_none_or(has_manifest) {
            let source = plugin.root.map_or("a package".to_owned(), |it| it.display().to_string());
            let message = format!("`{id}` is installed from {source} already");
            return Err(Diagnostic::new("ID_TAKEN", message).into());
        }
        match self.slot(&id, |slot| slot.record.clone()) {
            // A move alone is no update, and so undoes no rollback.
            Some(record) if record.seen == revision.id => {
                self.commit(&id, Record { root: Some(root.to_owned()), ..record }, IfBroken::Store)
                    .await
            }
            _ => self.update(&id, Some(root), Ok(revision)).await,
        }
    }

    pub(super) async fn add(
        &self,
        root: Option<&Path>,
        current: Arc<Revision>,
        enabled: bool,
    ) -> Result<Outcome, Error> {
        self.check_prefix(&current)?;
        if root.is_some_and(|root| root.to_str().is_none()) {
            return Err(Diagnostic::new("FILE_UNREADABLE", "its path is not UTF-8").into());
        }
        self.manager.refused.lock().retain(|refused, _| Some(&**refused) != root);
        let (id, seen) = (current.manifest.id().to_owned(), current.id.clone());
        let installed = Some(Installed::new(current, enabled));
        self.commit(
            &id,
            Record { root: root.map(Path::to_owned), seen, installed },
            IfBroken::Store,
        )
        .await
    }

    /// Hosts on several machines each have their own folders, and an old one that restarts must
    /// not take the others back to its own.
    fn only_seeds(&self, root: &Path) -> bool {
        self.manager.store.spans_machines() && !self.manager.settings.is_local(root)
    }

    /// This host's folder for a plugin that another, with other catalogs, read from `root`.
    pub(super) fn counterpart(&self, root: PathBuf) -> PathBuf {
        let catalogs = &self.manager.settings.catalogs;
        if !self.only_seeds(&root) || catalogs.iter().any(|catalog| root.parent() == Some(catalog))
        {
            return root;
        }
        let mut own = catalogs.iter().filter_map(|catalog| Some(catalog.join(root.file_name()?)));
        own.find(|folder| has_manifest(folder)).unwrap_or(root)
    }

    /// Whether a folder of a local catalog takes the place of whatever else has its id.
    fn stands_in(&self, root: &Path, revision: &Revision) -> bool {
        let settings = &self.manager.settings;
        let rival = self.manager.info(revision.manifest.id()).ok().and_then(|it| it.root);
        settings.is_local(root) && !rival.is_some_and(|rival| settings.is_local(&rival))
    }

    fn installed_from(&self, root: &Path) -> Option<String> {
        let is_sought = |record: &Record| record.is_from(root) && record.installed.is_some();
        let slots = self.manager.slots.lock();
        let found = slots.iter().find(|(_, slot)| slot.record.as_ref().is_some_and(is_sought));
        found.map(|(id, _)| id.clone())
    }

    fn has_turned_down(&self, id: &str, revision: &Revision) -> bool {
        let diagnostic = self.slot(id, |slot| slot.diagnostic.clone());
        // What is lacking in these may have come since.
        let is_own = |it: &Diagnostic| !["SERVICE_MISSING", "PREFIX_TAKEN"].contains(&it.code);
        diagnostic.filter(is_own).is_some_and(|it| it.revision.as_ref() == Some(&revision.id))
    }

    fn has_seen(&self, root: &Path, revision: &Revision) -> bool {
        let slots = self.manager.slots.lock();
        let record = slots.get(revision.manifest.id()).and_then(|slot| slot.record.as_ref());
        record.is_some_and(|record| record.is_from(root) && record.seen == revision.id)
    }
}
