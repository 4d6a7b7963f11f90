//! The limits that the operating system puts on this process.

use std::io;

use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

pub(crate) fn prepare() -> io::Result<()> {
    // A turn holds two sockets, so the usual 1024 files would run out long before `running_turns`.
    let files = getrlimit(Resource::Nofile);
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }) {
        tracing::debug!("the limit on open files stays as it is: {error}");
    }
    // Once this is caught, a write past `ulimit -f` fails as on a full disk instead of killing us.
    signal(SignalKind::from_raw(Signal::XFSZ.as_raw())).map(drop)
}

/// glibc keeps up to eight arenas for each core, and each stays as large as the largest JSON that a
/// thread has parsed in it. Call this before any thread starts.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[expect(unsafe_code, reason = "the allocator's settings have no safe interface")]
pub(crate) fn limit_arenas() {
    if std::env::var_os("MALLOC_ARENA_MAX").is_none() {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        // SAFETY: it only changes a number in the allocator, under the allocator's own lock.
        unsafe { libc::mallopt(libc::M_ARENA_MAX, (cores / 4).clamp(2, 16) as libc::c_int) };
    }
}
