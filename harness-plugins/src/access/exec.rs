//! Running a program, with no shell, and with nothing of it left afterwards.

use std::{
    env, os::unix::process::ExitStatusExt, path::PathBuf, pin::pin, process::Stdio, time::Duration,
};

use rustix::process::Signal;
use serde::{Deserialize, Serialize};
use tokio::{io::AsyncWriteExt, process::Command, time::timeout};

use super::{Access, grant::Need, io_error, output::Output};
use crate::{sandbox::Refusal, supervise::Group};

const MAX_OUTPUT_BYTES: usize = 4 << 20;
/// A descendant that has left the process group may hold the pipes open for ever.
const LAST_OUTPUT: Duration = Duration::from_secs(1);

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
    /// How much of the end of a longer output to keep as well.
    #[serde(skip)]
    pub(crate) end_bytes: usize,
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
        self.grants.check(Need::Run, &exec.program)?;
        let max_bytes = exec.max_bytes.unwrap_or(1 << 20);
        if max_bytes > MAX_OUTPUT_BYTES {
            return Err(Refusal::invalid(format!("`maxBytes` may be at most {MAX_OUTPUT_BYTES}")));
        }
        let failed = io_error(&exec.program);
        let mut group = Group::spawn(&mut self.command(&exec)?).await.map_err(&failed)?;
        let child = &mut group.child;
        let (stdin, stdout, stderr) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take());

        let [mut out, mut err] = [(); 2].map(|()| Output::new(max_bytes, exec.end_bytes));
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
        Ok(Exited {
            code: status.and_then(|it| it.code()),
            signal: status.map_or(Some(Signal::KILL.as_raw()), |it| it.signal()).map(signal_name),
            truncated: out.is_truncated() || err.is_truncated(),
            stdout: out.into_text(),
            stderr: err.into_text(),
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
        let path = env::var_os("PATH").unwrap_or_default();
        let path = env::join_paths(env::split_paths(&path).filter(|it| it.is_absolute()));
        let path = path.ok().filter(|it| !it.is_empty()).unwrap_or("/usr/bin:/bin".into());
        let granted = self.grants.permissions.env.iter();
        command.env_clear().envs(granted.filter_map(|name| Some((name, env::var_os(name)?))));
        command.env("PATH", path).args(&exec.args).current_dir(folder);
        command.stdin(if exec.input.is_some() { Stdio::piped() } else { Stdio::null() });
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        Ok(command)
    }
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
