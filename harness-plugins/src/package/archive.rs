//! A revision's files as a gzipped tar archive, with no times, owners or modes.

use std::io::{self, Read};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use tar::{Archive, Builder, EntryType, Header};

use super::invalid;
use crate::{
    diagnostic::Diagnostic,
    manifest::InsidePath,
    revision::{Files, too_large},
};

const MAX_FILES: usize = 10_000;
const MAX_PATH_BYTES: usize = 1024;
/// A file's headers, long name and padding.
const FRAME_BYTES: usize = 2048;

pub(super) fn write(files: &Files) -> Result<Vec<u8>, Diagnostic> {
    if files.len() > MAX_FILES {
        return Err(too_many());
    }
    let mut archive = Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
    for (path, bytes) in files {
        check_path(path)?;
        let mut header = Header::new_gnu();
        header.set_entry_type(EntryType::Regular);
        header.set_size(bytes.len() as u64);
        header.set_mode(0o644);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(0);
        archive.append_data(&mut header, path, &**bytes).map_err(damaged)?;
    }
    archive.into_inner().and_then(GzEncoder::finish).map_err(damaged)
}

pub(super) fn read(archive: &[u8], max_bytes: usize) -> Result<Files, Diagnostic> {
    let over =
        || too_large(format!("the package unpacks to over {max_bytes} bytes (`plugin_bytes`)"));
    // The sizes of files are checked one by one; this bounds the archive's own records too.
    let most = max_bytes.saturating_add(MAX_FILES * FRAME_BYTES);
    let mut archive = Archive::new(GzDecoder::new(archive).take(most as u64));
    let files = read_entries(&mut archive, max_bytes, over);
    if archive.into_inner().limit() == 0 { Err(over()) } else { files }
}

fn read_entries(
    archive: &mut Archive<impl Read>,
    mut room: usize,
    over: impl Fn() -> Diagnostic,
) -> Result<Files, Diagnostic> {
    let mut files = Files::new();
    for entry in archive.entries().map_err(damaged)? {
        let mut entry = entry.map_err(damaged)?;
        let path = String::from_utf8(entry.path_bytes().into_owned());
        let path = path.map_err(|_| invalid("the package has a path that is not UTF-8"))?;
        check_path(&path)?;
        if entry.header().entry_type() != EntryType::Regular {
            return Err(invalid("a package may hold only plain files, and no link").in_file(&path));
        }
        let size = usize::try_from(entry.size()).map_err(|_| over())?;
        room = room.checked_sub(size).ok_or_else(&over)?;
        let mut bytes = vec![0; size];
        entry.read_exact(&mut bytes).map_err(damaged)?;
        if files.insert(path.clone(), bytes).is_some() {
            return Err(invalid("the package has it twice").in_file(&path));
        } else if files.len() > MAX_FILES {
            return Err(too_many());
        }
    }
    Ok(files)
}

/// Only the one spelling, so that what is checked is what is later opened.
fn check_path(path: &str) -> Result<(), Diagnostic> {
    let is_plain = path.len() <= MAX_PATH_BYTES
        && !path.contains(char::is_control)
        && InsidePath::try_from(path.to_owned()).is_ok_and(|inside| inside.0 == path);
    is_plain.then_some(()).ok_or_else(|| {
        let start = &path[..path.floor_char_boundary(200)];
        invalid(format!(
            "{start:?} is not a plain path of up to {MAX_PATH_BYTES} bytes inside the plugin"
        ))
    })
}

fn too_many() -> Diagnostic {
    too_large(format!("a package may have {MAX_FILES} files"))
}

fn damaged(error: io::Error) -> Diagnostic {
    invalid(format!("the package's archive is not valid: {error}"))
}
