//! One line from a terminal, read in a way that can be given up.

use std::{
    fs::File,
    io::{self, Write},
};

pub(super) use self::system::{has_input, open_terminal};
use crate::terminal;

/// What was typed or pasted before `question` was shown is no answer to it, and is dropped.
pub(super) async fn ask(keys: &impl system::Keys, question: &str) -> io::Result<String> {
    system::drop_input(keys);
    write!(io::stderr(), "{question}")?;
    let line = system::read_line(keys).await?;
    // The other lines of a paste would become messages, or commands of the user's shell.
    system::drop_input(keys);
    if !line.ends_with('\n') {
        terminal::note("");
    }
    Ok(line)
}

#[cfg(unix)]
mod system {
    pub(crate) use std::os::fd::AsFd as Keys;
    use std::time::Duration;

    use rustix::{
        event::{PollFd, PollFlags, Timespec, poll},
        fs::{Mode, OFlags},
        io::Errno,
        termios::{QueueSelector, tcflush},
    };

    use super::{File, io};

    /// It never blocks, since on macOS `poll` calls this device ready at all times.
    pub(crate) fn open_terminal() -> Option<File> {
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        rustix::fs::open("/dev/tty", flags, Mode::empty()).ok().map(File::from)
    }

    pub(crate) fn has_input(keys: &impl Keys) -> bool {
        let ready = poll(&mut [PollFd::new(keys, PollFlags::IN)], Some(&Timespec::default()));
        ready.is_ok_and(|count| count > 0)
    }

    pub(super) fn drop_input(keys: &impl Keys) {
        tcflush(keys, QueueSelector::IFlush).ok();
    }

    /// Waits before it reads, since a read that was given up would take the editor's next keys.
    pub(super) async fn read_line(keys: &impl Keys) -> io::Result<String> {
        let mut line = [0; 4096];
        loop {
            match has_input(keys).then(|| rustix::io::read(keys, &mut line)) {
                None | Some(Err(Errno::AGAIN)) => {
                    tokio::time::sleep(Duration::from_millis(20)).await
                }
                Some(length) => return Ok(String::from_utf8_lossy(&line[..length?]).into()),
            }
        }
    }
}

#[cfg(not(unix))]
mod system {
    pub(crate) use std::io::Read as Keys;

    use tokio::io::{AsyncBufReadExt, BufReader};

    use super::{File, io};

    pub(crate) fn open_terminal() -> Option<File> {
        None
    }

    pub(crate) fn has_input(_: &impl Keys) -> bool {
        false
    }

    pub(super) fn drop_input(_: &impl Keys) {}

    pub(super) async fn read_line(_: &impl Keys) -> io::Result<String> {
        let mut line = String::new();
        BufReader::new(tokio::io::stdin()).read_line(&mut line).await.map(|_| line)
    }
}
