//! Where scripts run, and which files are kept from them.

use std::path::{Path, PathBuf};

use harness_plugins::{Sandbox, Workspace};

use crate::{
    Result,
    args::HostArgs,
    config::{Config, Isolation},
    state::{StateFolder, sqlite_path},
};

/// The strongest isolation that this system has.
pub(crate) fn isolated() -> Sandbox {
    #[cfg(unix)]
    return Sandbox::this_program();
    #[cfg(not(unix))]
    return Sandbox::thread();
}

pub(crate) fn sandbox(Config { plugins, limits, .. }: &Config) -> Sandbox {
    let mut sandbox = match plugins.isolation {
        Isolation::Process => isolated(),
        Isolation::Thread => Sandbox::thread(),
    };
    sandbox =
        limits.script_memory_bytes.map(Into::into).into_iter().fold(sandbox, Sandbox::memory_bytes);
    sandbox =
        limits.script_stack_bytes.map(Into::into).into_iter().fold(sandbox, Sandbox::stack_bytes);
    sandbox = limits
        .script_storage_bytes
        .map(Into::into)
        .into_iter()
        .fold(sandbox, Sandbox::storage_bytes);
    sandbox =
        limits.script_slice_seconds.map(Into::into).into_iter().fold(sandbox, Sandbox::time_slice);
    limits.script_load_seconds.map(Into::into).into_iter().fold(sandbox, Sandbox::load_timeout)
}

pub(crate) fn workspace(args: &HostArgs, config: &Config) -> Result<Option<Workspace>> {
    let Some(root) = &args.workspace else { return Ok(None) };
    let database = args.database.as_deref().and_then(|url| sqlite_path(url).ok());
    // SQLite keeps its side files beside the file that a link leads to.
    let database = database.map(|path| path.canonicalize().unwrap_or(path));
    let database_files = database.into_iter().flat_map(|path| {
        ["", "-wal", "-shm", "-journal", "-reserve"].map(|ending| {
            let mut name = path.clone().into_os_string();
            name.push(ending);
            PathBuf::from(name)
        })
    });
    let own = args.state.iter().chain(&args.config).cloned().chain(database_files);
    let scopes = args.modules.project_dir.iter().chain(&args.modules.scratch_dir);
    let code = scopes.chain(&args.plugins).chain(&config.plugins.catalogs);
    Ok(Some(code.fold(own.fold(open_workspace(root)?, Workspace::conceal), Workspace::protect)))
}

/// The user's default state and configuration are concealed even from a host that uses others.
pub(crate) fn open_workspace(root: &Path) -> Result<Workspace> {
    let opened = Workspace::open(root)
        .map_err(|error| format!("--workspace {}: {error}", root.display()))?;
    let state = StateFolder::locate(None).ok().map(StateFolder::into_path);
    let config = Config::users_folder().into_iter().flat_map(|it| [it.join("harness.toml"), it]);
    Ok(state.into_iter().chain(config).fold(opened, Workspace::conceal))
}
