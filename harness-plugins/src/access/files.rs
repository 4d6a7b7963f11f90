//! Reading and writing one file. Both block.

use std::{
    ffi::OsStr,
    io::{self, Read},
    path::{Path, PathBuf},
};

use cap_fs_ext::{FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::fs::{Dir, File, OpenOptions};
use harness_agent::model::Attachment;

use super::{Access, denied, grant::Need, io_error, save::save, workspace::Reach};
use crate::sandbox::Refusal;

const MAX_FILE_BYTES: usize = 8 << 20;

impl Access {
    pub(crate) fn read_text(&self, path: &str) -> Result<String, Refusal> {
        let (reach, real) = self.reach(Need::Read, path)?;
        let text = String::from_utf8(read(&reach, &real, path)?)
            .map_err(|_| Refusal::new("NOT_TEXT", format!("{path}: it is not UTF-8 text")))?;
        Ok(reach.credentials_in(&real).map(|it| it.mask_file(&text)).unwrap_or(text))
    }

    /// An image or a PDF, under its file's name.
    pub(crate) fn read_attachment(&self, path: &str) -> Result<Attachment, Refusal> {
        let (reach, real) = self.reach(Need::Read, path)?;
        if reach.credentials_in(&real).is_some() {
            return Err(denied(format!(
                "`{path}` can hold credentials, and so is read only as text"
            )));
        }
        let attachment = Attachment::new(read(&reach, &real, path)?)
            .map_err(|fault| Refusal::new("NOT_MEDIA", format!("{path}: {fault}")))?;
        Ok(attachment.with_name(real.file_name().unwrap_or_default().to_string_lossy()))
    }

    /// Makes any folders that it needs. Of a file that was there, only the content changes.
    pub(crate) fn write_text(&self, path: &str, text: &str) -> Result<(), Refusal> {
        let (reach, real) = self.reach_to_write(path)?;
        check_size(path, text.len())?;
        if path.ends_with('/') {
            return Err(io_error(path)(not_a_file()));
        }
        let written = split(&real).and_then(|(folder, name)| {
            let folder = reach.workspace.folder(folder, true)?;
            match folder.symlink_metadata(name) {
                Ok(old) if !old.is_file() => Err(not_a_file()),
                _ => save(&folder, name, text.as_bytes()),
            }
        });
        written.map_err(io_error(path))
    }

    /// Refuses a file that is read with masks, which would be written back over its credentials.
    fn reach_to_write(&self, path: &str) -> Result<(Reach<'_>, PathBuf), Refusal> {
        let (reach, real) = self.reach(Need::Write, path)?;
        if let Some(credentials) = reach.credentials_in(&real)
            && let Ok(bytes) = read(&reach, &real, path)
            && let text = String::from_utf8_lossy(&bytes)
            && credentials.mask_file(&text) != text
        {
            return Err(denied(format!("`{path}` holds credentials, and so is not written")));
        }
        Ok((reach, real))
    }
}

/// What a write would replace.
#[cfg(all(feature = "workspace", unix))]
pub(crate) struct Target {
    /// Where it is once links are followed.
    pub(crate) path: String,
    /// `None` if there is no file yet.
    pub(crate) content: Option<Vec<u8>>,
    /// How many other names the file has, as hard links.
    pub(crate) other_names: u64,
}

#[cfg(all(feature = "workspace", unix))]
impl Access {
    pub(crate) fn target(&self, path: &str) -> Result<Target, Refusal> {
        use std::os::unix::fs::MetadataExt;

        let (reach, real) = self.reach_to_write(path)?;
        let content = match read(&reach, &real, path) {
            Err(absent) if absent.code == "NOT_FOUND" => None,
            content => Some(content?),
        };
        let names = reach.workspace.root().join(&real).metadata().map_or(1, |it| it.nlink());
        let path = real.to_string_lossy().into();
        Ok(Target { path, content, other_names: names.saturating_sub(1) })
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

/// The bytes at `real`, unmasked. `path` is how the caller named it.
pub(super) fn read(reach: &Reach<'_>, real: &Path, path: &str) -> Result<Vec<u8>, Refusal> {
    let mut bytes = Vec::new();
    let read = split(real).and_then(|(folder, name)| {
        let file = open(&reach.workspace.folder(folder, false)?, name.as_ref())?;
        file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)
    });
    check_size(path, read.map_err(io_error(path))?)?;
    Ok(bytes)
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
