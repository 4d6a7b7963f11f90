//! Room that is set aside on the disk, so that deleting works when the disk is full.
//!
//! Even a delete is first written to the write-ahead log. That can be used again only once all of
//! it is in the database's file, which must grow for the pages that are new. So a file beside the
//! database holds room for both, and the database grows only while that file can grow with it.

use std::{
    fs::{self, OpenOptions},
    io::{self, ErrorKind, Write},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use super::connection::File;
use crate::store::{StoreError, Stored};

const MIB: u64 = 1 << 20;
/// Enough to overwrite the largest entry that the default limits allow, and a step's other rows.
const LOG_ROOM: u64 = 16 * MIB;
/// A reserve that a burst of writes has left this much too large is cut.
const MAX_EXCESS: u64 = 64 * MIB;
const RETRY_INTERVAL: Duration = Duration::from_secs(60);

pub(super) struct Reserve {
    database: PathBuf,
    path: PathBuf,
    /// While the disk is short of room, when that was last found.
    short_at: Option<Instant>,
}

impl Reserve {
    pub(super) fn beside(database: &Path) -> Self {
        // SQLite too keeps its side files beside the file that a link leads to.
        let database = database.canonicalize().unwrap_or_else(|_| database.to_owned());
        let mut path = database.clone().into_os_string();
        path.push("-reserve");
        Self { database, path: path.into(), short_at: None }
    }

    /// Makes sure of the room that a database of `bytes` needs, before a commit gives it that size.
    pub(super) fn cover(&mut self, bytes: u64) -> Stored<()> {
        let (unwritten, log_room) = self.needs(bytes);
        let (needed, held) = ((unwritten + log_room).next_multiple_of(MIB), length(&self.path));
        if held > needed + MAX_EXCESS {
            self.cut(needed);
        } else if held < needed && !self.grow(needed) {
            self.cut(held);
            return Err(StoreError::Full);
        }
        self.short_at = None;
        Ok(())
    }

    /// Gives all the room back to the disk, and says whether there was any.
    pub(super) fn release(&self) -> bool {
        let held = length(&self.path);
        self.cut(0);
        held > 0
    }

    /// Empties the log, and sets room aside anew. If that is short it leaves half to the log, so
    /// that new work can use the pages that a delete has freed.
    pub(super) fn rebuild(&mut self, file: &File) {
        self.release();
        file.empty_log().ok();
        let (unwritten, held) = self.seek_room(file);
        self.cut(held - held.saturating_sub(unwritten) / 2);
    }

    /// Follows each commit. While room is short, it keeps the log to one transaction.
    pub(super) fn settle(&mut self, file: &File, commit: &Stored<()>) {
        let Some(short_at) = self.short_at else {
            if *commit == Err(StoreError::Full) {
                self.rebuild(file);
            }
            return;
        };
        file.reuse_log().ok();
        if short_at.elapsed() > RETRY_INTERVAL {
            let held = length(&self.path);
            self.seek_room(file);
            self.cut(held);
            if self.short_at.is_none() {
                self.rebuild(file);
            }
        }
    }

    /// Takes room for the log twice over, and notes whether there is that much. Gives what the
    /// database's file lacks, and what is now held.
    fn seek_room(&mut self, file: &File) -> (u64, u64) {
        let (unwritten, log_room) = self.needs(file.size().unwrap_or(0));
        self.short_at = (!self.grow(unwritten + 2 * log_room)).then(Instant::now);
        (unwritten, length(&self.path))
    }

    /// The room for what the file lacks of `bytes`, and for the log. A small database needs little.
    fn needs(&self, bytes: u64) -> (u64, u64) {
        (bytes.saturating_sub(length(&self.database)), bytes.min(LOG_ROOM) + MIB / 2)
    }

    /// False if the disk has no room. Any other failure is no reason to refuse a write.
    fn grow(&self, bytes: u64) -> bool {
        let lacks_room = |error: io::Error| {
            tracing::debug!("no room is set aside in {}: {error}", self.path.display());
            matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
        };
        !self.fill(bytes).is_err_and(lacks_room)
    }

    fn fill(&self, bytes: u64) -> io::Result<()> {
        let mut file = OpenOptions::new().create(true).append(true).open(&self.path)?;
        file.set_permissions(fs::metadata(&self.database)?.permissions()).ok();
        // Zeros would take no room on a file system that compresses.
        let mut block = vec![0; 128 << 10];
        fastrand::Rng::with_seed(0).fill(&mut block);
        for start in (file.metadata()?.len()..bytes).step_by(block.len()) {
            file.write_all(&block[..block.len().min((bytes - start) as usize)])?;
        }
        Ok(())
    }

    fn cut(&self, bytes: u64) {
        OpenOptions::new().write(true).open(&self.path).and_then(|file| file.set_len(bytes)).ok();
    }
}

/// It must not open the file: closing the database's would drop this process's locks on it.
fn length(path: &Path) -> u64 {
    fs::metadata(path).map_or(0, |about| about.len())
}
