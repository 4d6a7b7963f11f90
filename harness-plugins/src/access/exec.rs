//! Running a program, with no shell, and with nothing of it left afterwards.

use std::{
    env, ffi::OsString, os::unix::process::ExitStatusExt, path::PathBuf, pin::pin, process::Stdio,
    time::Duration,
};

use rustix::process::Signal;
use serde::{Deserialize, Serialize};
use tokio::{io::AsyncWriteExt, process::Command, time::timeout};

use super::{
    Access,
    credentials::Credentials,
    grant::Need,
    io_error,
    output::{Excerpt, Output, Start},
};
use crate::{sandbox::Refusal, supervise::Group};

const MAX_OUTPUT_BYTES: usize = 4 << 20;
/// A descendant that has left the process group may hold the pipes open for ever.
const LAST_OUTPUT: Duration = Duration::from_secs(1);
/// Nobody is there to answer a program. It has no terminal, but could still open a window, or find
/// the host's terminal by name.
const UNATTENDED: [(&str, Option<&str>); 8] = [
    // Git goes on with the text that it proposes, and gives up if that is empty.
    ("GIT_EDITOR", Some("true")),
    ("EDITOR", Some("false")),
    ("VISUAL", Some("false")),
    // With no input, Vim waits for keys on its standard error. This quits it before that.
    ("VIMINIT", Some("set shortmess+=A | autocmd VimEnter * cquit")),
    ("GIT_TERMINAL_PROMPT", Some("0")),
    ("SSH_ASKPASS_REQUIRE", Some("never")),
    ("GPG_TTY", None),
    ("SSH_TTY", None),
];

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Exec {
    pub(crate) program: String,
    #[serde(default)]
    pub(crate) args: Vec<String>,
    pub(crate) cwd: Option<String>,
    pub(crate) input: Option<String>,
    pub(crate) timeout_ms: Option<u64>,
    pub(crate) max_bytes: Option<usize>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Exited {
    code: Option<i32>,
    signal: Option<String>,
    stdout: String,
    stderr: String,
    truncated: bool,
    timed_out: bool,
}

impl Access {
    pub(crate) async fn exec(&self, exec: Exec) -> Result<Exited, Refusal> {
        let max_bytes = exec.max_bytes.unwrap_or(1 << 20);
        if max_bytes > MAX_OUTPUT_BYTES {
            return Err(Refusal::invalid(format!("`maxBytes` may be at most {MAX_OUTPUT_BYTES}")));
        }
        self.exec_keeping(exec, || Start::new(max_bytes)).await
    }

    /// Keeps an `excerpt` of each stream.
    pub(crate) async fn exec_keeping<E: Excerpt>(
        &self,
        exec: Exec,
        excerpt: impl Fn() -> E,
    ) -> Result<Exited, Refusal> {
        self.grants.check(Need::Run, &exec.program)?;
        let (mut command, failed) = (self.command(&exec)?, io_error(&exec.program));
        let credentials = credentials_of(&command).await.map_err(&failed)?;
        let mut group = Group::spawn(&mut command).await.map_err(&failed)?;
        let child = &mut group.child;
        let (stdin, stdout, stderr) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take());

        let [mut out, mut err] = [(); 2].map(|()| Output::new(excerpt(), &credentials));
        let status = {
            let feed = async {
                if let Some((mut stdin, input)) = stdin.zip(exec.input.as_ref()) {
                    // A program need not read it all.
                    stdin.write_all(input.as_bytes()).await.ok();
                }
            };
            let pipes = async { tokio::join!(feed, out.drain(stdout), err.drain(stderr)) };
            let mut pipes = pin!(futures::future::maybe_done(pipes));
            let limit = Duration::from_millis(exec.timeout_ms.unwrap_or(30_000));
            let mut exit = pin!(group.wait_within(limit));
            let status = tokio::select! {
                status = &mut exit => status,
                () = &mut pipes => exit.await,
            };
            timeout(LAST_OUTPUT, pipes).await.ok();
            status.transpose().map_err(failed)?
        };
        let ((stdout, is_out_cut), (stderr, is_err_cut)) = (out.finish(), err.finish());
        Ok(Exited {
            code: status.and_then(|it| it.code()),
            signal: status.map_or(Some(Signal::KILL.as_raw()), |it| it.signal()).map(signal_name),
            truncated: is_out_cut || is_err_cut,
            stdout,
            stderr,
            timed_out: status.is_none(),
        })
    }

    fn command(&self, exec: &Exec) -> Result<Command, Refusal> {
        let root = self.workspace.as_ref().map_or("/".into(), |it| it.root().to_owned());
        let folder: PathBuf = match &exec.cwd {
            Some(cwd) => {
                let (workspace, real) = (self.workspace()?, self.workspace()?.real(cwd)?);
                workspace.folder(&real, false).map_err(io_error(cwd))?;
                root.join(real)
            }
            None => root.clone(),
        };
        // Neither the script's `cwd` nor a relative entry in PATH may choose what a name means.
        let mut command = match exec.program.contains('/') {
            true => Command::new(root.join(&exec.program)),
            false => Command::new(&exec.program),
        };
        let granted = self.grants.permissions.env.iter();
        command.env_clear().envs(granted.filter_map(|name| Some((name, env::var_os(name)?))));
        for (name, value) in UNATTENDED {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command.env("PATH", search_path()).args(&exec.args).current_dir(folder);
        command.stdin(if exec.input.is_some() { Stdio::piped() } else { Stdio::null() });
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        Ok(command)
    }
}

/// The `PATH` of every program: the host's, without its relative entries.
pub(crate) fn search_path() -> OsString {
    let path = env::var_os("PATH").unwrap_or_default();
    let path = env::join_paths(env::split_paths(&path).filter(|it| it.is_absolute()));
    path.ok().filter(|it| !it.is_empty()).unwrap_or("/usr/bin:/bin".into())
}

/// Those that Git would find if `command` ran it.
async fn credentials_of(command: &Command) -> std::io::Result<Credentials> {
    let command = command.as_std();
    let folder = command.get_current_dir().map(PathBuf::from).unwrap_or_default();
    let home = command.get_envs().find(|(name, _)| *name == "HOME");
    let home = home.and_then(|(_, value)| value).map(PathBuf::from);
    Ok(tokio::task::spawn_blocking(move || Credentials::find(&folder, home.as_deref())).await?)
}

fn signal_name(number: i32) -> String {
    let names = [
        (Signal::HUP, "HUP"),
        (Signal::INT, "INT"),
        (Signal::QUIT, "QUIT"),
        (Signal::ILL, "ILL"),
        (Signal::ABORT, "ABRT"),
        (Signal::BUS, "BUS"),
        (Signal::FPE, "FPE"),
        (Signal::KILL, "KILL"),
        (Signal::SEGV, "SEGV"),
        (Signal::PIPE, "PIPE"),
        (Signal::TERM, "TERM"),
    ];
    let known = names.iter().find(|(signal, _)| signal.as_raw() == number);
    known.map_or(format!("SIG{number}"), |(_, name)| format!("SIG{name}"))
}
