//! What the host has put in a server's folder. All else there is the server's, and is kept.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, ErrorKind, Write},
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use crate::data_dir::create_private;

/// Holds the [`Layout`] of the folder whose server started last.
const CURRENT: &str = "current.json";

/// One of a plugin's folders, and what the host has put in it.
#[derive(Serialize, Deserialize)]
pub(super) struct Layout {
    pub(super) name: String,
    /// The SHA-256 of each of the revision's files.
    pub(super) files: BTreeMap<PathBuf, String>,
}

/// What becomes of the links that a folder has inherited. Only the current one still needs them.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Links {
    Keep,
    Remove,
}

impl Layout {
    pub(super) fn current(home: &Path) -> Option<Self> {
        Self::read(&home.join(CURRENT)).filter(|layout| home.join(&layout.name).is_dir())
    }

    /// Those of the folders in `home` that are in use, or were when their host was killed.
    pub(super) fn all_in(home: &Path) -> io::Result<Vec<Self>> {
        let files = home.read_dir()?.flatten().map(|entry| entry.path());
        Ok(files.filter_map(|file| Self::read(&file).filter(|it| it.file(home) == file)).collect())
    }

    /// Records it, so that its folder can be swept even if this host is killed.
    pub(super) fn save(&self, home: &Path) -> io::Result<()> {
        self.write(home, &self.file(home))
    }

    pub(super) fn make_current(&self, home: &Path) -> io::Result<()> {
        let replaced = Self::current(home).filter(|it| it.name != self.name);
        self.write(home, &home.join(CURRENT))?;
        if let Some(replaced) = replaced {
            // What is left of it does no harm.
            replaced.sweep_if_unused(home).ok();
        }
        Ok(())
    }

    /// Links all that was written under `parent` from the folder `heir`, unless that has its own.
    pub(super) fn hand_over(&self, home: &Path, heir: &str, parent: &Path) -> io::Result<()> {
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

    /// Removes what the host has put in the folder, unless a server of any host runs there.
    pub(super) fn sweep_if_unused(&self, home: &Path) -> io::Result<()> {
        let folder = home.join(&self.name);
        if File::open(&folder)?.try_lock().is_err() {
            return Ok(());
        }
        let is_current = Self::current(home).is_some_and(|it| it.name == self.name);
        self.sweep(home, Path::new(""), if is_current { Links::Keep } else { Links::Remove })?;
        fs::remove_file(self.file(home)).ok();
        if is_current && !folder.exists() {
            fs::remove_file(home.join(CURRENT))?;
        }
        fs::remove_dir(home).ok();
        Ok(())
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

    fn file(&self, home: &Path) -> PathBuf {
        home.join(format!("{}.json", self.name))
    }

    fn read(file: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(file).ok()?).ok()
    }

    fn write(&self, home: &Path, to: &Path) -> io::Result<()> {
        let mut file = NamedTempFile::new_in(home)?;
        file.write_all(&serde_json::to_vec(self)?)?;
        file.as_file().sync_all()?;
        file.persist(to)?;
        Ok(())
    }

    fn has_files_under(&self, folder: &Path) -> bool {
        self.files.keys().any(|file| file != folder && file.starts_with(folder))
    }

    /// Whether the server has written to one of the revision's files, here or in an earlier folder.
    pub(super) fn is_changed(&self, home: &Path, file: &Path) -> bool {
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

pub(super) fn hash(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}
