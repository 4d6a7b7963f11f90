//! The files of `--attach`.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use harness_agent::model::Attachment;

use crate::Result;

/// No more of a file is read than shows that it has over `limit` bytes.
pub(crate) fn read(paths: &[PathBuf], limit: usize) -> Result<Vec<Attachment>> {
    let read = |path: &PathBuf| {
        read_one(path, limit)
            .map_err(|fault| format!("--attach {}: {fault}", path.display()).into())
    };
    paths.iter().map(read).collect()
}

fn read_one(path: &Path, limit: usize) -> Result<Attachment> {
    let mut data = Vec::new();
    File::open(path)?.take((limit as u64).saturating_add(1)).read_to_end(&mut data)?;
    if data.len() > limit {
        return Err(format!("it is over the limit of {limit} bytes (`attachment_bytes`)").into());
    }
    Ok(Attachment::new(data)?.with_name(path.file_name().unwrap_or_default().to_string_lossy()))
}
