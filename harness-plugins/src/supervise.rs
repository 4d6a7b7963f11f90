//! A child process that cannot outlive its handle, or the host.

use std::{
    fs::File,
    io,
    os::fd::AsRawFd,
    process::{ExitStatus, Stdio},
    time::Duration,
};

use tokio::{
    io::AsyncReadExt,
    process::{Child, Command},
    time::{sleep, timeout},
};

/// It reads until the host closes the pipe, which the kernel does even after SIGKILL, and then
/// kills its own process group. It must outlast what that group is sent, since shell scripts end
/// with `kill 0`.
const WATCHDOG: &str =
    "trap '' HUP INT QUIT TERM USR1 USR2 TSTP TTIN TTOU; echo; read -r _; kill -s KILL 0";
/// How long a child has to exit by itself.
const GRACE: Duration = Duration::from_secs(1);

/// A child and all its descendants, in a process group of their own and with no terminal. Dropping
/// it kills them.
pub(crate) struct Group {
    pub(crate) child: Child,
    watchdog: Child,
}

impl Group {
    pub(crate) async fn spawn(command: &mut Command) -> io::Result<Self> {
        let watchdog = start_watchdog().await?;
        let group =
            watchdog.id().and_then(|id| id.try_into().ok()).ok_or(io::ErrorKind::NotFound)?;
        // Also killed directly, in case it leaves the group.
        command.process_group(group).kill_on_drop(true);
        detach_from_terminal(command);
        // A program that was just written is busy while a fork by another thread has it open.
        for _ in 0..20 {
            match command.spawn() {
                Err(error) if error.kind() == io::ErrorKind::ExecutableFileBusy => {}
                spawned => return Ok(Self { child: spawned?, watchdog }),
            }
            sleep(Duration::from_millis(50)).await;
        }
        Ok(Self { child: command.spawn()?, watchdog })
    }

    /// Waits for the child, and then kills whatever is left. `None` if that includes the child.
    #[cfg(feature = "script")]
    pub(crate) async fn wait_within(mut self, limit: Duration) -> Option<io::Result<ExitStatus>> {
        let status = timeout(limit, self.child.wait()).await.ok();
        self.kill().await;
        status
    }

    /// Kills whatever is left after a moment. Gives the child's status if it had exited by then.
    #[cfg(feature = "process")]
    pub(crate) async fn end(mut self) -> Option<ExitStatus> {
        let status = timeout(GRACE, self.child.wait()).await.ok().and_then(Result::ok);
        self.kill().await;
        status
    }

    async fn kill(&mut self) {
        // Waiting closes its standard input, which is its cue.
        timeout(GRACE, self.watchdog.wait()).await.ok();
        self.child.kill().await.ok();
    }
}

/// Makes `/dev/tty` fail to open in the child, so that a program which would ask for a password
/// gives up at once. Otherwise it would be stopped for reading from the background, and never go on.
///
/// A session of its own would do that too, but would take it out of the watchdog's group.
#[expect(unsafe_code, reason = "only the child itself can give up its terminal")]
fn detach_from_terminal(command: &mut Command) {
    let Ok(terminal) = File::open("/dev/tty") else { return };
    // SAFETY: the closure makes one system call on a descriptor that it owns. It neither allocates
    // nor locks, so it is sound between fork and exec.
    unsafe {
        command.pre_exec(move || {
            // This fails only if there is no longer a terminal to give up.
            libc::ioctl(terminal.as_raw_fd(), libc::TIOCNOTTY as _);
            Ok(())
        });
    }
}

/// Returns once its traps are set.
async fn start_watchdog() -> io::Result<Child> {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", WATCHDOG]).env_clear().current_dir("/").process_group(0);
    let mut watchdog =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    watchdog.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?.read_u8().await?;
    Ok(watchdog)
}
