//! Finding the plugins in the catalogs' folders.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use futures::{StreamExt, stream};

use super::{Error, Inner, QueueHead, info::Operation, slot::Slot};
use crate::{
    diagnostic::Diagnostic,
    manifest::MANIFEST,
    revision::Revision,
    settings::{OnCreate, OnDelete},
    watcher::{Changed, Changes},
};

/// Further changes to the folders wait in the watcher, where they merge.
const CHANGES_AT_ONCE: usize = 64;

/// What a folder holds.
pub(super) type Candidate = Result<Arc<Revision>, Diagnostic>;

pub(super) fn unreadable(folder: &Path, cause: impl ToString) -> Error {
    Error::Catalog { folder: folder.to_owned(), cause: cause.to_string() }
}

pub(super) fn has_manifest(root: &Path) -> bool {
    root.join(MANIFEST).exists()
}

impl Inner {
    pub(super) async fn install(&self, root: &Path) -> Result<Operation, Error> {
        self.converge().await?;
        // The folder itself may be a symlink, as it may be when a catalog is read.
        let parent = root.parent().and_then(|parent| parent.canonicalize().ok());
        let catalog = parent.filter(|parent| self.settings.catalogs.contains(parent));
        let root = catalog.zip(root.file_name()).map(|(catalog, name)| catalog.join(name));
        let root = root.ok_or_else(|| {
            let message = format!(
                "that is not a child folder of a catalog; the host's are {:?}",
                self.settings.catalogs
            );
            Diagnostic::new("NOT_IN_CATALOG", message)
        })?;

        let (head, candidate) = self.read_in_turn(&root).await?;
        let revision = candidate?;
        if let Ok(installed) = self.info(&head.id) {
            return Err(Error::Conflict(Box::new(installed)));
        }
        let outcome = head.add(Some(&root), revision, false).await?;
        Ok(Operation::new(outcome, self.info(&head.id).ok()))
    }

    /// At start-up. A folder that is gone changes nothing, since the store has its plugin.
    pub(super) async fn read_catalogs(&self) -> Result<(), Error> {
        self.take_all_in(self.folders()?, OnCreate::InstallEnabled, OnDelete::Ignore).await
    }

    pub(super) async fn follow_folders(&self, changes: Option<Changes>) {
        let Some(changes) = changes else { return };
        stream::unfold(changes, |mut changes| async { Some((changes.next().await, changes)) })
            .boxed()
            .for_each_concurrent(CHANGES_AT_ONCE, |changed| self.follow(changed))
            .await;
    }

    async fn follow(&self, changed: Changed) {
        let (on_create, on_delete) = self.settings.watch.unwrap_or_default();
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
        let (catalogs, slots) = (&self.settings.catalogs, self.slots.lock());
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
        self.refused.lock().retain(|root, _| !roots.contains(root));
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

    async fn take_in(&self, root: &Path, on_create: OnCreate) -> Result<(), Error> {
        let taken = match self.read_in_turn(root).await {
            Ok((head, candidate)) => head.take_in(root, candidate, on_create).await,
            Err(Error::Invalid(_)) if on_create == OnCreate::Ignore => Ok(()),
            Err(error) => Err(error),
        };
        match taken {
            Err(Error::Invalid(diagnostic)) => {
                tracing::warn!("{} is not installed: {diagnostic}", root.display());
                self.refused.lock().insert(root.to_owned(), diagnostic);
                Ok(())
            }
            taken => taken.map(drop),
        }
    }

    async fn let_go(&self, root: &Path, on_delete: OnDelete) -> Result<(), Error> {
        let Some(id) = self.installed_from(root) else { return Ok(()) };
        let head = self.queue_head(&id).await;
        head.catch_up().await?;
        // The folder may have come back, or moved, while this waited in the queue.
        match has_manifest(root) || !head.is_from(root) {
            true => Ok(()),
            false => head.let_go(root, on_delete).await,
        }
    }

    /// Reads a folder at the head of its plugin's queue, so that old files never follow newer ones.
    async fn read_in_turn(&self, root: &Path) -> Result<(QueueHead<'_>, Candidate), Error> {
        let mut id = match self.installed_from(root) {
            Some(id) => id,
            None => self.read(root).await?.manifest.id().to_owned(),
        };
        loop {
            let head = self.queue_head(&id).await;
            head.catch_up().await?;
            let candidate = self.read(root).await;
            id = match self.installed_from(root) {
                Some(id) => id,
                None => candidate.clone()?.manifest.id().to_owned(),
            };
            if id == head.id {
                return Ok((head, candidate));
            }
        }
    }

    /// Reads a folder, off the runtime's threads.
    pub(super) async fn read(&self, root: &Path) -> Candidate {
        let (root, max_bytes) = (root.to_owned(), self.settings.max_bytes);
        let read = tokio::task::spawn_blocking(move || Revision::read(&root, max_bytes)).await;
        read.map_err(|error| Diagnostic::new("FILE_UNREADABLE", error.to_string()))?.map(Arc::new)
    }

    /// Hosts on several machines each have their own folders, and an old one that restarts must
    /// not take the others back to its own.
    pub(super) fn only_seeds(&self, root: &Path) -> bool {
        self.store.spans_machines() && !self.settings.is_local(root)
    }

    /// This host's folder for a plugin that another, with other catalogs, read from `root`.
    pub(super) fn counterpart(&self, root: PathBuf) -> PathBuf {
        let catalogs = &self.settings.catalogs;
        if !self.only_seeds(&root) || catalogs.iter().any(|catalog| root.parent() == Some(catalog))
        {
            return root;
        }
        let mut own = catalogs.iter().filter_map(|catalog| Some(catalog.join(root.file_name()?)));
        own.find(|folder| has_manifest(folder)).unwrap_or(root)
    }

    /// The plugin that is installed from `root`, or is about to be.
    fn installed_from(&self, root: &Path) -> Option<String> {
        let is_claimed =
            |slot: &Slot| slot.claim.as_ref().is_some_and(|it| it.root.as_deref() == Some(root));
        let slots = self.slots.lock();
        slots
            .iter()
            .find(|(_, slot)| slot.is_from(root) || is_claimed(slot))
            .map(|(id, _)| id.clone())
    }
}
