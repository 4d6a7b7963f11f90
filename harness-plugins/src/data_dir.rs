//! The folder in which servers keep what they write.

use std::{
    env, fs, io,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

pub(crate) struct DataDir {
    path: PathBuf,
    is_temporary: bool,
}

impl DataDir {
    pub(crate) fn lasting(path: PathBuf) -> Self {
        Self { path, is_temporary: false }
    }

    /// For a host that has named none. It is removed only if it is empty in the end.
    pub(crate) fn temporary() -> Self {
        let name = format!("harness-plugins-{}", uuid::Uuid::now_v7());
        Self { path: env::temp_dir().join(name), is_temporary: true }
    }

    /// Creates it if need be, and locks it against other hosts until the file is dropped.
    pub(crate) fn lock(&self) -> io::Result<fs::File> {
        create_private(&self.path)?;
        let lock = fs::File::open(&self.path)?;
        lock.lock()?;
        Ok(lock)
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for DataDir {
    fn drop(&mut self) {
        if self.is_temporary && fs::remove_dir(&self.path).is_err() && self.path.exists() {
            tracing::warn!(
                "what the plugins' servers wrote is kept in {}; set `Plugins::data_dir`, \
                 and they will find it again",
                self.path.display()
            );
        }
    }
}

pub(crate) fn create_private(folder: &Path) -> io::Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)
}
