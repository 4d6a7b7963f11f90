//! The `files.*` and `shell.run` capabilities, and the folder's instructions in the prompt.

use std::sync::Arc;

use harness_agent::{PromptSection, Surface};
use harness_core::{BoxError, Context, Plugin};

use super::{ROLE, files::Files, for_role, shell::Shell};
use crate::{
    access::{Access, Grants, Need, Workspace},
    permissions::Permissions,
};

const INSTRUCTIONS: &str = "AGENTS.md";
const MAX_INSTRUCTION_BYTES: usize = 64 << 10;

/// Gives actors with the role `workspace` a folder to work in, on the surfaces `agent` and
/// `direct`, and puts its `AGENTS.md` in their prompt.
///
/// | Capability | Class |
/// |---|---|
/// | `files.list`, `files.read`, `files.search` | `read`, `low` |
/// | `files.edit`, `files.write` | `write`, `high`; the preview is a diff |
/// | `shell.run` | `external`, `critical`; the preview is the command |
///
/// Files are confined as a script's are. A command is not confined at all, and nothing here asks
/// for approval: that is for a [`Policy`](harness_agent::Policy) on the risk.
///
/// ```
/// use harness_agent::{CallRequest, testing::TestAgent};
/// use harness_core::Actor;
/// use harness_plugins::{Workspace, WorkspaceTools};
/// use serde_json::json;
///
/// # #[tokio::main] async fn main() -> Result<(), harness_core::BoxError> {
/// # let folder = tempfile::tempdir()?;
/// # std::fs::write(folder.path().join("notes.md"), "")?;
/// let tools = WorkspaceTools::new(Workspace::open(folder.path())?.conceal("secrets"));
/// let agent = TestAgent::builder().plugin(tools).start().await?;
///
/// let ada = Actor::user("ada").with_roles(["workspace"]);
/// let listed = agent.call(CallRequest::new(ada, "files.list", json!({}))).await?.into_result()?;
/// assert_eq!(listed["entries"], json!(["notes.md"]));
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct WorkspaceTools {
    workspace: Workspace,
    variables: Vec<String>,
}

impl WorkspaceTools {
    /// Commands get none of the host's environment variables but `PATH`.
    pub fn new(workspace: Workspace) -> Self {
        Self { workspace, variables: Vec::new() }
    }

    /// Passes these environment variables on to commands.
    pub fn passing(mut self, variables: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.variables.extend(variables.into_iter().map(Into::into));
        self
    }
}

impl Plugin for WorkspaceTools {
    async fn load(&self, ctx: Context) -> Result<(), BoxError> {
        let shell = Shell::find();
        let (all, env, run) =
            (vec![".".to_owned()], self.variables.clone(), vec![shell.program().to_owned()]);
        let permissions =
            Permissions { read: all.clone(), write: all, env, run, ..Permissions::default() };
        let remedy = |_: Need, _: &str| "files named .env* are kept from the agent".to_owned();
        let access =
            Arc::new(Access::new(Grants::new(permissions, remedy), Some(self.workspace.clone())));

        let files = Files::new(Arc::clone(&access));
        for capability in files.capabilities().into_iter().chain([shell.capability(&access)]) {
            for_role(capability).expose([Surface::Agent, Surface::Direct]).register(&ctx)?;
        }
        let root = self.workspace.root().display().to_string();
        let section = move |turn: &harness_agent::TurnInfo| match turn.actor.has_role(ROLE) {
            true => prompt(&access, &root),
            false => String::new(),
        };
        PromptSection::dynamic("workspace", section).order(100).register(&ctx)?;
        Ok(())
    }

    fn name(&self) -> &str {
        "workspace tools"
    }
}

/// The file is read for each step, so that an edit to it counts at once.
fn prompt(access: &Access, root: &str) -> String {
    let place = format!(
        "You work in the folder {root}, and paths are relative to it. Read a file before you change it."
    );
    match access.read_text(INSTRUCTIONS) {
        Ok(text) if text.len() > MAX_INSTRUCTION_BYTES => {
            let start = &text[..text.floor_char_boundary(MAX_INSTRUCTION_BYTES)];
            format!("{place}\n\nIts {INSTRUCTIONS} is long, and begins:\n\n{start}")
        }
        Ok(text) => format!(
            "{place}\n\nIts {INSTRUCTIONS} says:\n\n{}",
            text.trim_start_matches('\u{feff}').trim()
        ),
        Err(refusal) if refusal.code == "NOT_FOUND" => place,
        Err(refusal) => format!("{place}\n\nIts {INSTRUCTIONS} cannot be read: {refusal}"),
    }
}
