//! The folder in which servers keep what they write.

use std::{
    env,
    fs::{self, File},
    io,
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::{Path, PathBuf},
    sync::Once,
};

use parking_lot::Mutex;

const TEMPORARY_PREFIX: &str = "harness-plugins-";
/// A file in a temporary folder. Its host keeps it locked, and removes it in the end.
const OWNER: &str = ".owner";

pub(crate) struct DataDir {
    path: PathBuf,
    is_temporary: bool,
    owner: Mutex<Option<File>>,
    swept: Once,
}

impl DataDir {
    pub(crate) fn lasting(path: PathBuf) -> Self {
        Self { path, is_temporary: false, owner: Mutex::default(), swept: Once::new() }
    }

    /// For a host that has named none. It is removed only if it is empty in the end.
    pub(crate) fn temporary() -> Self {
        let path = env::temp_dir().join(format!("{TEMPORARY_PREFIX}{}", uuid::Uuid::now_v7()));
        Self { path, is_temporary: true, owner: Mutex::default(), swept: Once::new() }
    }

    /// Creates it if need be, and locks it against other hosts until the file is dropped.
    pub(crate) fn lock(&self) -> io::Result<File> {
        create_private(&self.path)?;
        let lock = lock(&self.path)?;
        let mut owner = self.owner.lock();
        if self.is_temporary && owner.is_none() {
            owner.insert(File::create(self.path.join(OWNER))?).lock()?;
        }
        Ok(lock)
    }

    /// Calls `sweep` on this folder, or on each temporary one whose host was killed. It blocks.
    pub(crate) fn sweep_once(&self, sweep: impl Fn(&Path)) {
        self.swept.call_once(|| {
            if !self.is_temporary {
                return self.lock().map_or((), |_lock| sweep(&self.path));
            }
            for folder in other_temporary_folders() {
                // Under this lock, a live host is not between making its file and locking it.
                let Some(_lock) = try_lock(&folder) else { continue };
                if try_lock(&folder.join(OWNER)).is_some() {
                    sweep(&folder);
                    give_up(&folder);
                }
            }
        });
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for DataDir {
    fn drop(&mut self) {
        if self.is_temporary {
            give_up(&self.path);
        }
    }
}

/// Only this user's own, since anyone can make a folder there and fill it with links.
fn other_temporary_folders() -> impl Iterator<Item = PathBuf> {
    let user = rustix::process::geteuid().as_raw();
    let entries = env::temp_dir().read_dir().into_iter().flatten().flatten();
    entries
        .filter(|entry| entry.file_name().to_string_lossy().starts_with(TEMPORARY_PREFIX))
        .filter(move |entry| entry.metadata().is_ok_and(|it| it.is_dir() && it.uid() == user))
        .map(|entry| entry.path())
}

fn give_up(temporary: &Path) {
    fs::remove_file(temporary.join(OWNER)).ok();
    if fs::remove_dir(temporary).is_err() && temporary.exists() {
        tracing::warn!(
            "what the plugins' servers wrote is kept in {}; set `Plugins::data_dir`, \
             and they will find it again",
            temporary.display()
        );
    }
}

fn lock(path: &Path) -> io::Result<File> {
    File::open(path).and_then(|file| file.lock().map(|()| file))
}

fn try_lock(path: &Path) -> Option<File> {
    File::open(path).ok().filter(|file| file.try_lock().is_ok())
}

pub(crate) fn create_private(folder: &Path) -> io::Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)
}
