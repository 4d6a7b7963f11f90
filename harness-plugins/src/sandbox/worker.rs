//! A guest in a process of its own: how it is started, and its `main`.

use std::{
    io::{self, BufRead, Write},
    path::{Path, PathBuf},
    process::{Stdio, exit},
    sync::Arc,
};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    io::Errno,
    process::{Resource, Rlimit, setrlimit},
};
use serde::de::IgnoredAny;
use tokio::process::{Child, Command};

use super::{
    guest,
    wire::{Boot, Budget, FromGuest, Thrown, encode},
};

const FLAG: &str = "--harness-script-worker";
const VERSION: &str = env!("CARGO_PKG_VERSION");
/// For what lies outside the script's heap: its sources, messages and the allocator's own needs.
const OVERHEAD_BYTES: usize = 256 << 20;
/// When the cores are busy the host goes first, so that scripts which compute delay no one else's turn.
const NICENESS: i32 = 8;

pub(super) fn own_path() -> PathBuf {
    // Linux keeps this valid even after an upgrade has replaced the file.
    let running = Path::new("/proc/self/exe");
    if running.exists() { running.to_owned() } else { std::env::current_exe().unwrap_or_default() }
}

pub(super) fn spawn(program: &Path) -> io::Result<Child> {
    let mut command = Command::new(std::path::absolute(program)?);
    command.arg0("harness").args([FLAG, VERSION]).env_clear().current_dir("/");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    // In the host's group, Ctrl-C would end it before its calls have had their grace.
    command.process_group(0).kill_on_drop(true).spawn()
}

pub(super) fn serve_if_asked() {
    let mut args = std::env::args_os().skip(1);
    if args.next().is_none_or(|first| first != FLAG) {
        return;
    }
    let served = match args.next() {
        Some(version) if version == VERSION => serve(),
        _ => Err(io::Error::other(format!("it is of Harness {VERSION}, and the host is not"))),
    };
    if let Err(error) = &served {
        let error = Thrown::new(format!("its worker cannot run: {error}"));
        send(encode(&FromGuest::Fatal { overrun: None, error }) + "\n");
    }
    exit(served.is_err().into())
}

fn serve() -> io::Result<()> {
    let mut boot = String::new();
    io::stdin().read_line(&mut boot)?;
    let Boot { budget, .. } = serde_json::from_str::<Boot<IgnoredAny>>(&boot)?;
    guest::thread(budget).spawn(move || {
        confine(budget);
        // Raising it cannot be refused.
        rustix::process::nice(NICENESS).ok();
        let rest = io::stdin().lock().lines().map_while(Result::ok);
        guest::run([boot].into_iter().chain(rest), send, Arc::default());
        exit(0)
    })?;

    // The kernel closes the pipe however the host ends, and the guest may be too busy to see it.
    // macOS stops watching at the first message, so it is asked again and again.
    let (input, period) = (io::stdin(), Timespec { tv_sec: 1, tv_nsec: 0 });
    let hung_up = || poll(&mut [PollFd::new(&input, PollFlags::HUP)], Some(&period));
    while matches!(hung_up(), Ok(0) | Err(Errno::INTR)) {}
    Ok(())
}

/// A limit fails to be set only if it is lower already, or if the system does not have it.
fn confine(Budget { memory, stack, .. }: Budget) {
    let data = memory.saturating_mul(2).saturating_add(2 * stack + OVERHEAD_BYTES);
    let limits = [
        (Resource::Data, data as u64),
        (Resource::Nofile, 3),
        (Resource::Nproc, 0),
        (Resource::Fsize, 0),
        (Resource::Core, 0),
    ];
    for (resource, most) in limits {
        setrlimit(resource, Rlimit { current: Some(most), maximum: Some(most) }).ok();
    }
}

fn send(batch: String) {
    if io::stdout().write_all(batch.as_bytes()).is_err() {
        exit(0);
    }
}
