//! The command that starts a server: its words, its folder and its environment.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

use tokio::process::Command;

use crate::{
    diagnostic::Diagnostic,
    instance::Instance,
    manifest::{CommandLine, InsidePath, WORKSPACE_FOLDER},
};

/// `folder` is the server's own, which holds the revision's files.
pub(super) fn command(
    instance: &Instance,
    CommandLine { words, cwd }: &CommandLine,
    folder: &Path,
    workspace: Option<&Path>,
) -> Result<Command, Diagnostic> {
    let cwd = cwd.as_deref().map(|cwd| working_folder(cwd, workspace)).transpose()?;
    let word = |word: &String| match word.clone().try_into() {
        // From another folder, that name would be some other file.
        Ok(InsidePath(file)) if cwd.is_some() && instance.revision.is_own_file(&file) => {
            Ok(folder.join(file).into())
        }
        _ => expand(word, workspace),
    };
    let mut words = words.iter().map(word).collect::<Result<Vec<OsString>, _>>()?.into_iter();
    let (program, cwd) = (words.next().unwrap_or_default(), cwd.as_deref().unwrap_or(folder));
    let mut command = match program.as_encoded_bytes().contains(&b'/') {
        true => Command::new(cwd.join(program)),
        false => Command::new(program),
    };
    let granted = instance.permissions.env.iter().map(String::as_str);
    let variables = ["PATH", "HOME"].into_iter().chain(granted);
    command.args(words).current_dir(cwd).env_clear();
    command.envs(variables.filter_map(|name| Some((name, std::env::var_os(name)?))));
    command.env("HARNESS_PLUGIN_CONFIG", instance.config.to_string());
    Ok(command)
}

/// A relative one starts at the workspace.
fn working_folder(cwd: &str, workspace: Option<&Path>) -> Result<PathBuf, Diagnostic> {
    let mut folder = PathBuf::from(expand(cwd, workspace)?);
    if folder.is_relative() {
        folder = workspace.ok_or_else(no_workspace)?.join(folder);
    }
    if !folder.is_dir() {
        let message = format!("`cwd` is {}, which is not a folder", folder.display());
        return Err(Diagnostic::new("LOAD_FAILED", message));
    }
    Ok(folder)
}

fn expand(word: &str, workspace: Option<&Path>) -> Result<OsString, Diagnostic> {
    let mut parts = word.split(WORKSPACE_FOLDER);
    let mut expanded = OsString::from(parts.next().unwrap_or_default());
    for part in parts {
        expanded.push(workspace.ok_or_else(no_workspace)?);
        expanded.push(part);
    }
    Ok(expanded)
}

fn no_workspace() -> Diagnostic {
    let message = "it works in the workspace, and this host has none; start it with --workspace";
    Diagnostic::new("BACKEND_UNAVAILABLE", message)
}
