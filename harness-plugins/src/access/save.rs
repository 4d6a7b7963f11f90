//! Giving a file new content, and changing nothing else about it.

use std::{
    ffi::OsStr,
    io::{self, ErrorKind, Seek, SeekFrom, Write},
};

use cap_fs_ext::{FollowSymlinks, MetadataExt, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::fs::{Dir, OpenOptions};
use cap_tempfile::TempFile;

/// `name` is a regular file, or absent.
///
/// A crash leaves the old content or the new, unless no new file can stand in for the old one: it
/// has other names or is a mount point, or this user cannot give a file its owner or attributes.
pub(super) fn save(folder: &Dir, name: &OsStr, content: &[u8]) -> io::Result<()> {
    let old = match folder.symlink_metadata(name) {
        Err(absent) if absent.kind() == ErrorKind::NotFound => {
            return replace(folder, name, content, |_| Ok(()));
        }
        old => old?,
    };
    if old.nlink() > 1 {
        return overwrite(folder, name, content);
    }
    let imitate = |new: &TempFile<'_>| {
        #[cfg(unix)]
        copy_owner_and_attributes(
            &super::files::open(folder, name.as_ref())?.into_std(),
            &new.as_file().try_clone()?.into_std(),
        )?;
        // Last, since a change of owner clears the set-id bits.
        new.as_file().set_permissions(old.permissions())
    };
    match replace(folder, name, content, imitate) {
        Err(error) if rules_out_a_new_file(&error) => overwrite(folder, name, content),
        replaced => replaced,
    }
}

/// Other errors, such as a full disk, would also stop a write in place, and halfway.
fn rules_out_a_new_file(error: &io::Error) -> bool {
    use ErrorKind::{
        InvalidInput, PermissionDenied, ReadOnlyFilesystem, ResourceBusy, Unsupported,
    };
    matches!(
        error.kind(),
        PermissionDenied | ResourceBusy | ReadOnlyFilesystem | Unsupported | InvalidInput
    )
}

fn replace(
    folder: &Dir,
    name: &OsStr,
    content: &[u8],
    finish: impl FnOnce(&TempFile<'_>) -> io::Result<()>,
) -> io::Result<()> {
    let mut new = TempFile::new(folder)?;
    // Where it has a name from the start, it must be no more readable than the old file.
    if let Ok(old) = folder.symlink_metadata(name) {
        new.as_file().set_permissions(old.permissions())?;
    }
    new.write_all(content)?;
    finish(&new)?;
    new.as_file().sync_all()?;
    new.replace(name)
}

/// The file grows first, so that a full disk is met while the old content is still whole.
fn overwrite(folder: &Dir, name: &OsStr, content: &[u8]) -> io::Result<()> {
    let mut options = OpenOptions::new();
    let mut file =
        folder.open_with(name, options.write(true).nonblock(true).follow(FollowSymlinks::No))?;
    let old_length = file.seek(SeekFrom::End(0))?;
    let (start, growth) = content.split_at(old_length.min(content.len() as u64) as usize);
    file.write_all(growth).inspect_err(|_| drop(file.set_len(old_length)))?;
    file.rewind()?;
    file.write_all(start)?;
    file.set_len(content.len() as u64)?;
    file.sync_all()
}

/// On Linux the extended attributes include the access control list, of which a new file may have
/// inherited another from its folder.
#[cfg(unix)]
fn copy_owner_and_attributes(old: &std::fs::File, new: &std::fs::File) -> io::Result<()> {
    use std::os::unix::fs::{MetadataExt, fchown};

    use xattr::FileExt;

    let owner = |file: &std::fs::File| file.metadata().map(|it| (it.uid(), it.gid()));
    let (user, group) = owner(old)?;
    if owner(new)? != (user, group) {
        fchown(new, Some(user), Some(group))?;
    }
    let names = match old.list_xattr() {
        Err(error) if error.kind() == ErrorKind::Unsupported => return Ok(()),
        names => names?,
    };
    for name in names.chain(new.list_xattr()?) {
        match old.get_xattr(&name)? {
            same if same == new.get_xattr(&name)? => {}
            Some(value) => new.set_xattr(&name, &value)?,
            None => new.remove_xattr(&name)?,
        }
    }
    Ok(())
}
