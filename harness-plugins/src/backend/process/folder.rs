//! The folder that a server runs in. Nothing that it writes there is ever deleted.
//!
//! A server with no files of its own always runs in `ID/data`. One that has some needs a folder for
//! each revision, since two revisions run at once during an update. The new folder gets a symlink
//! to each thing that was written in the old one. A copy would miss the old server's last writes,
//! and a move would take a database from under it.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use tempfile::NamedTempFile;

use super::layout::{Layout, hash};
use crate::{
    data_dir::{DataDir, create_private},
    revision::Revision,
};

const DATA: &str = "data";

pub(super) struct Folder {
    data_dir: Arc<DataDir>,
    /// Holds all the plugin's folders.
    home: PathBuf,
    layout: Layout,
    /// Locked by every host that runs a server in it.
    users: File,
    has_served: bool,
}

impl Folder {
    /// It blocks.
    pub(super) fn open(data_dir: Arc<DataDir>, revision: &Revision) -> io::Result<Self> {
        data_dir.sweep_once(sweep);
        let _lock = data_dir.lock()?;
        let home = data_dir.path().canonicalize()?.join(revision.manifest.id());
        let files = revision.files.iter().filter(|_| revision.has_own_files());
        let hashes = files.clone().map(|(path, bytes)| (path.into(), hash(bytes))).collect();
        let current = Layout::current(&home);
        let name = match &current {
            _ if !revision.has_own_files() => DATA.to_owned(),
            Some(current) if current.files == hashes => current.name.clone(),
            _ => uuid::Uuid::now_v7().to_string(),
        };
        let layout = Layout { name, files: hashes };
        let path = home.join(&layout.name);
        create_private(&path)?;
        let users = File::open(&path)?;
        users.lock_shared()?;
        layout.save(&home)?;

        // A file that the server has changed stays so, unless the update changes it too.
        let inherited = current.filter(|current| current.name != layout.name);
        let is_inherited = |file: &Path| {
            inherited.as_ref().is_some_and(|old| {
                old.files.get(file) == layout.files.get(file) && old.is_changed(&home, file)
            })
        };
        for (file, bytes) in files.filter(|(file, _)| !is_inherited(file.as_ref())) {
            write_if_absent(&path.join(file), bytes)?;
        }
        if let Some(old) = &inherited {
            old.hand_over(&home, &layout.name, Path::new(""))?;
        }
        Ok(Self { data_dir, home, layout, users, has_served: false })
    }

    pub(super) fn path(&self) -> PathBuf {
        self.home.join(&self.layout.name)
    }

    /// Its server has started, so the next revision inherits from this folder. It blocks.
    pub(super) fn make_current(&mut self) -> io::Result<()> {
        let _lock = self.data_dir.lock()?;
        self.layout.make_current(&self.home)?;
        self.has_served = true;
        Ok(())
    }

    fn close(&self) -> io::Result<()> {
        let _lock = self.data_dir.lock()?;
        let successor = Layout::current(&self.home).map(|it| it.name);
        if let Some(successor) = successor.filter(|it| self.has_served && *it != self.layout.name) {
            // For what the server created after its successor had started.
            self.layout.hand_over(&self.home, &successor, Path::new(""))?;
        }
        self.users.unlock()?;
        self.layout.sweep_if_unused(&self.home)
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        if let Err(error) = self.close() {
            tracing::warn!("{} is left as it is: {error}", self.path().display());
        }
    }
}

/// Clears up in a data folder after hosts that were killed. What it cannot remove does no harm.
fn sweep(data_dir: &Path) {
    for home in data_dir.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()) {
        for layout in Layout::all_in(&home).unwrap_or_default() {
            layout.sweep_if_unused(&home).ok();
        }
    }
}

/// Whole or not at all, since a part of a file would pass for one that the server has changed.
fn write_if_absent(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let Some(parent) = path.parent().filter(|_| !path.exists()) else { return Ok(()) };
    create_private(parent)?;
    let mut file = NamedTempFile::new_in(parent)?;
    file.write_all(bytes)?;
    // A revision has no modes, so any of its files may be a program.
    file.as_file().set_permissions(fs::Permissions::from_mode(0o700))?;
    file.persist(path)?;
    Ok(())
}
