//! The `shell.run` capability.

use std::{future::ready, sync::Arc, time::Duration};

use harness_agent::{Capability, Preview, Risk};
use schemars::JsonSchema;
use serde::Deserialize;

use super::for_caller;
use crate::{
    access::{Access, Exec},
    sandbox::Refusal,
};

pub(super) const SHELL: &str = "/bin/sh";
const LONGEST_MS: u64 = 600_000;
/// Of each stream, so that both fit in what a model is shown of a result. A build or a test run
/// says last what matters most.
const START_BYTES: usize = 8 << 10;
const END_BYTES: usize = 16 << 10;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Command {
    /// For `sh -c`, with no terminal and no input.
    #[schemars(length(min = 1))]
    command: String,
    /// A folder in the workspace. By default, the workspace itself.
    cwd: Option<String>,
    /// 120000 by default.
    #[schemars(range(min = 1, max = LONGEST_MS))]
    timeout_ms: Option<u64>,
}

pub(super) fn capability(access: &Arc<Access>) -> Capability {
    let description = "Run a shell command in the workspace. Whatever it leaves running is ended. \
        The middle of a long output is left out.";
    let (access, viewer) = (Arc::clone(access), Arc::clone(access));
    let run = Capability::external("shell.run", description, move |input: Command, _| {
        let (access, Command { command, cwd, timeout_ms }) = (Arc::clone(&access), input);
        let exec = Exec {
            program: SHELL.to_owned(),
            args: vec!["-c".to_owned(), command],
            cwd,
            input: None,
            timeout_ms: timeout_ms.or(Some(120_000)),
            max_bytes: Some(START_BYTES),
            end_bytes: END_BYTES,
        };
        async move { access.exec(exec).await.map_err(for_caller) }
    });
    let run = run.preview(move |input, _| ready(preview(&viewer, input).map_err(for_caller)));
    // After the command's own limit, whose result has its output.
    run.risk(Risk::Critical).timeout(Duration::from_millis(LONGEST_MS + 10_000))
}

/// Each line has a prompt, as in a shell, so that none can pose as something else.
fn preview(access: &Access, Command { command, cwd, .. }: Command) -> Result<Preview, Refusal> {
    let folder = cwd.map(|cwd| access.workspace()?.real(&cwd)).transpose()?;
    let folder = folder.filter(|it| !it.as_os_str().is_empty());
    let place = folder.map(|it| format!("in {it:?}:\n")).unwrap_or_default();
    Ok(Preview::informative(format!("{place}$ {}", command.replace('\n', "\n> "))))
}
