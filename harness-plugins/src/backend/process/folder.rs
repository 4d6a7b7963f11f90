//! The folder that a server runs in. Nothing that it writes there is ever deleted.
//!
//! A server with no files of its own always runs in `ID/data`. One that has some needs a folder for
//! each revision, since two revisions run at once during an update. The new folder gets a symlink
//! to each thing that was written in the old one. A copy would miss the old server's last writes,
//! and a move would take a database from under it.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, ErrorKind, Write},
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use crate::{
    data_dir::{DataDir, create_private},
    revision::Revision,
};

const DATA: &str = "data";
/// Holds the [`Layout`] of the folder whose server started last.
const CURRENT: &str = "current.json";

/// One of a plugin's folders, and what the host has put in it.
#[derive(Serialize, Deserialize)]
struct Layout {
    name: String,
    /// The SHA-256 of each of the revision's files.
    files: BTreeMap<PathBuf, String>,
}

/// What becomes of the links that a folder has inherited. Only the current one still needs them.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Links {
    Keep,
    Remove,
}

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
        let replaced = Layout::current(&self.home).filter(|it| it.name != self.layout.name);
        let mut file = NamedTempFile::new_in(&self.home)?;
        file.write_all(&serde_json::to_vec(&self.layout)?)?;
        file.as_file().sync_all()?;
        file.persist(self.home.join(CURRENT))?;
        self.has_served = true;
        if let Some(replaced) = replaced {
            // What is left of it does no harm.
            replaced.sweep_if_unused(&self.home, Links::Remove).ok();
        }
        Ok(())
    }

    fn close(&self) -> io::Result<()> {
        let _lock = self.data_dir.lock()?;
        let current = Layout::current(&self.home).map(|it| it.name);
        let is_current = current.as_ref() == Some(&self.layout.name);
        if let Some(successor) = current.filter(|_| self.has_served && !is_current) {
            // For what the server created after its successor had started.
            self.layout.hand_over(&self.home, &successor, Path::new(""))?;
        }
        self.users.unlock()?;
        self.layout
            .sweep_if_unused(&self.home, if is_current { Links::Keep } else { Links::Remove })?;
        if is_current && !self.path().exists() {
            fs::remove_file(self.home.join(CURRENT))?;
        }
        fs::remove_dir(&self.home).ok();
        Ok(())
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        if let Err(error) = self.close() {
            tracing::warn!("{} is left as it is: {error}", self.path().display());
        }
    }
}

impl Layout {
    fn current(home: &Path) -> Option<Self> {
        let layout: Self = serde_json::from_slice(&fs::read(home.join(CURRENT)).ok()?).ok()?;
        home.join(&layout.name).is_dir().then_some(layout)
    }

    /// Links all that was written under `parent` from the folder `heir`, unless that has its own.
    fn hand_over(&self, home: &Path, heir: &str, parent: &Path) -> io::Result<()> {
        let spelled = Path::new(&self.name).join(parent);
        let real = home.join(&spelled).canonicalize()?;
        for entry in real.read_dir()? {
            let entry = entry?;
            let file = parent.join(entry.file_name());
            let link = home.join(heir).join(&file);
            let is_shared_folder = link.symlink_metadata().is_ok_and(|it| it.is_dir())
                || (self.has_files_under(&file) && !link.is_symlink() && !link.exists());
            if is_shared_folder && entry.path().is_dir() {
                self.hand_over(home, heir, &file)?;
            } else if !self.files.contains_key(&file) || self.is_changed(home, &file) {
                // It points straight at the real file, so the folders between the two can go.
                let place = real.strip_prefix(home).unwrap_or(&spelled).join(entry.file_name());
                let target = inherited_target(&entry.path(), &file)
                    .unwrap_or_else(|| up_to_home(&file).join(place));
                create_private(&home.join(heir).join(parent))?;
                match symlink(target, link) {
                    Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                    linked => linked?,
                }
            }
        }
        Ok(())
    }

    fn sweep_if_unused(&self, home: &Path, links: Links) -> io::Result<()> {
        let is_unused = File::open(home.join(&self.name))?.try_lock().is_ok();
        if is_unused { self.sweep(home, Path::new(""), links) } else { Ok(()) }
    }

    /// Removes what the host has put under `parent`, and then that folder if it is empty.
    fn sweep(&self, home: &Path, parent: &Path, links: Links) -> io::Result<()> {
        let folder = home.join(&self.name).join(parent);
        for entry in folder.read_dir()? {
            let entry = entry?;
            let (file, kind) = (parent.join(entry.file_name()), entry.file_type()?);
            let is_own = self.files.contains_key(&file) && !self.is_changed(home, &file);
            if kind.is_dir() && self.has_files_under(&file) {
                self.sweep(home, &file, links)?;
            } else if is_own
                || (links == Links::Remove && inherited_target(&entry.path(), &file).is_some())
            {
                fs::remove_file(entry.path())?;
            }
        }
        fs::remove_dir(folder).ok();
        Ok(())
    }

    fn has_files_under(&self, folder: &Path) -> bool {
        self.files.keys().any(|file| file != folder && file.starts_with(folder))
    }

    /// Whether the server has written to one of the revision's files, here or in an earlier folder.
    fn is_changed(&self, home: &Path, file: &Path) -> bool {
        let path = home.join(&self.name).join(file);
        let is_same = |bytes: Vec<u8>| self.files.get(file) == Some(&hash(&bytes));
        path.is_symlink() || (path.exists() && !fs::read(path).is_ok_and(is_same))
    }
}

/// Where the link at `path` leads, if it is one to the same `file` in another of the folders.
fn inherited_target(path: &Path, file: &Path) -> Option<PathBuf> {
    let target = path.read_link().ok()?;
    (target.starts_with(up_to_home(file)) && target.ends_with(file)).then_some(target)
}

/// Links are relative, so that the host's state can be moved.
fn up_to_home(file: &Path) -> PathBuf {
    file.components().map(|_| "..").collect()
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

fn hash(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}
