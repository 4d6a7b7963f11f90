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
