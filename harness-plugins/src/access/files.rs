//! Reading and writing one file. Both block.

use std::{
    ffi::OsStr,
    io::{self, Read, Write},
    path::Path,
};

use cap_fs_ext::{FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::fs::{Dir, File, OpenOptions};
use cap_tempfile::TempFile;

use super::{Access, grant::Need, io_error};
use crate::sandbox::Refusal;

const MAX_FILE_BYTES: usize = 8 << 20;

impl Access {
    pub(crate) fn read_text(&self, path: &str) -> Result<String, Refusal> {
        String::from_utf8(self.read(path)?)
            .map_err(|_| Refusal::new("NOT_TEXT", format!("{path}: it is not UTF-8 text")))
    }

    pub(crate) fn read(&self, path: &str) -> Result<Vec<u8>, Refusal> {
        let (reach, real) = self.reach(Need::Read, path)?;
        let mut bytes = Vec::new();
        let read = split(&real).and_then(|(folder, name)| {
            let file = open(&reach.workspace.folder(folder, false)?, name.as_ref())?;
            file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)
        });
        check_size(path, read.map_err(io_error(path))?)?;
        Ok(bytes)
    }

    /// Makes any folders that it needs. A file that was there keeps its mode.
    pub(crate) fn write_text(&self, path: &str, text: &str) -> Result<(), Refusal> {
        let (reach, real) = self.reach(Need::Write, path)?;
        check_size(path, text.len())?;
        if path.ends_with('/') {
            return Err(io_error(path)(not_a_file()));
        }
        let written = split(&real).and_then(|(folder, name)| {
            let folder = reach.workspace.folder(folder, true)?;
            let mut file = TempFile::new(&folder)?;
            if let Ok(old) = folder.symlink_metadata(name) {
                old.is_file().then_some(()).ok_or_else(not_a_file)?;
                file.as_file().set_permissions(old.permissions())?;
            }
            file.write_all(text.as_bytes())?;
            file.as_file().sync_all()?;
            file.replace(name)
        });
        written.map_err(io_error(path))
    }
}

#[cfg(all(feature = "workspace", unix))]
impl Access {
    /// Where a write to `path` would really go.
    pub(crate) fn writable(&self, path: &str) -> Result<String, Refusal> {
        Ok(self.reach(Need::Write, path)?.1.to_string_lossy().into())
    }

    /// One that is not there is no error.
    pub(crate) fn remove_file(&self, path: &str) -> Result<(), Refusal> {
        let (reach, real) = self.reach(Need::Write, path)?;
        match split(&real)
            .and_then(|(folder, name)| reach.workspace.folder(folder, false)?.remove_file(name))
        {
            Err(absent) if absent.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed.map_err(io_error(path)),
        }
    }
}

/// Opens a regular file. A pipe does not make it wait.
pub(super) fn open(folder: &Dir, path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    let file =
        folder.open_with(path, options.read(true).nonblock(true).follow(FollowSymlinks::No))?;
    file.metadata()?.is_file().then_some(file).ok_or_else(not_a_file)
}

fn split(path: &Path) -> io::Result<(&Path, &OsStr)> {
    path.parent().zip(path.file_name()).ok_or_else(not_a_file)
}

fn not_a_file() -> io::Error {
    io::Error::other("it is not a regular file")
}

fn check_size(path: &str, bytes: usize) -> Result<(), Refusal> {
    let message = || format!("{path}: a file may have {MAX_FILE_BYTES} bytes");
    (bytes <= MAX_FILE_BYTES).then_some(()).ok_or_else(|| Refusal::new("TOO_LARGE", message()))
}
