//! The `shell.run` capability.

use std::{env, future::ready, sync::Arc, time::Duration};

use harness_agent::{Capability, Preview, Risk};
use rustix::fs::{Access as Mode, access};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{excerpt::Ends, for_caller};
use crate::{
    access::{Access, Exec, search_path},
    sandbox::Refusal,
};

const LONGEST_MS: u64 = 600_000;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Command {
    #[schemars(length(min = 1))]
    command: String,
    /// A folder in the workspace. By default, the workspace itself.
    cwd: Option<String>,
    /// 120000 by default.
    #[schemars(range(min = 1, max = LONGEST_MS))]
    timeout_ms: Option<u64>,
}

/// Models write bash, and a POSIX shell takes some of that to mean something else.
#[derive(Clone, Copy)]
pub(super) enum Shell {
    Bash,
    Posix,
}

impl Shell {
    pub(super) fn find() -> Self {
        let has_bash =
            |folder: std::path::PathBuf| access(folder.join("bash"), Mode::EXEC_OK).is_ok();
        if env::split_paths(&search_path()).any(has_bash) {
            return Self::Bash;
        }
        tracing::warn!("there is no bash on PATH, so commands run in /bin/sh");
        Self::Posix
    }

    pub(super) fn program(self) -> &'static str {
        match self {
            Self::Bash => "bash",
            Self::Posix => "/bin/sh",
        }
    }

    fn description(self) -> String {
        let shell = match self {
            Self::Bash => "Run a bash command in the workspace.",
            Self::Posix => {
                "Run a POSIX sh command in the workspace. There is no bash here, so do not use \
                 `&>`, `[[`, `{a,b}`, arrays or `source`."
            }
        };
        format!(
            "{shell} It has no terminal and no input, so nothing can prompt or open an editor. \
             Whatever it leaves running is ended. The middle of a long output is left out, and \
             credentials in it read [redacted]."
        )
    }

    pub(super) fn capability(self, access: &Arc<Access>) -> Capability {
        let (access, viewer) = (Arc::clone(access), Arc::clone(access));
        let run =
            Capability::external("shell.run", self.description(), move |input: Command, _| {
                let (access, Command { command, cwd, timeout_ms }) = (Arc::clone(&access), input);
                let exec = Exec {
                    program: self.program().to_owned(),
                    args: vec!["-c".to_owned(), "--".to_owned(), command],
                    cwd,
                    timeout_ms: timeout_ms.or(Some(120_000)),
                    ..Exec::default()
                };
                async move { access.exec_keeping(exec, Ends::default).await.map_err(for_caller) }
            });
        let run = run.preview(move |input, _| ready(preview(&viewer, input).map_err(for_caller)));
        // After the command's own limit, whose result has its output.
        run.risk(Risk::Critical).timeout(Duration::from_millis(LONGEST_MS + 10_000))
    }
}

/// Each line has a prompt, as in a shell, so that none can pose as something else.
fn preview(access: &Access, Command { command, cwd, .. }: Command) -> Result<Preview, Refusal> {
    // A link on the way to a folder may come to lead elsewhere while the call waits.
    let preview: fn(String) -> Preview =
        if cwd.is_some() { Preview::binding } else { Preview::informative };
    let folder = cwd.map(|cwd| access.workspace()?.real(&cwd)).transpose()?;
    let folder = folder.filter(|it| !it.as_os_str().is_empty());
    let place = folder.map(|it| format!("in {it:?}:\n")).unwrap_or_default();
    Ok(preview(format!("{place}$ {}", command.replace('\n', "\n> "))))
}
