//! What the host does on a script's behalf, each thing within its grant.

mod credentials;
#[cfg(unix)]
mod exec;
mod files;
mod grant;
mod net;
#[cfg(unix)]
mod output;
mod requests;
mod save;
mod walk;
mod workspace;

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

pub(crate) use self::grant::{Grants, Need};
pub use self::workspace::Workspace;
#[cfg(all(feature = "workspace", unix))]
pub(crate) use self::{
    exec::{Exec, search_path},
    files::Target,
    output::Excerpt,
    walk::{List, Search},
};
use crate::sandbox::Refusal;

/// One script's reach.
pub(crate) struct Access {
    pub(crate) grants: Grants,
    workspace: Option<Workspace>,
    clients: net::Clients,
}

impl Access {
    pub(crate) fn new(grants: Grants, workspace: Option<Workspace>) -> Self {
        Self { grants, workspace, clients: net::Clients::default() }
    }

    pub(crate) fn workspace(&self) -> Result<&Workspace, Refusal> {
        let none = "this host has no workspace, and so no files; start it with --workspace";
        self.workspace.as_ref().ok_or_else(|| Refusal::new("NO_WORKSPACE", none))
    }

    /// Runs `work` off the runtime's threads. Its token says when nobody waits for it any more.
    pub(crate) async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self, &CancellationToken) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        let (access, unwanted) = (Arc::clone(self), CancellationToken::new());
        let _on_drop = unwanted.clone().drop_guard();
        let done = tokio::task::spawn_blocking(move || work(&access, &unwanted)).await;
        done.map_err(|panic| Refusal::new("IO_ERROR", panic))?
    }
}

pub(crate) fn denied(message: impl ToString) -> Refusal {
    Refusal::new("PERMISSION_DENIED", message)
}

/// `what` is the path, program or address that the script named.
fn io_error(what: impl std::fmt::Display) -> impl Fn(std::io::Error) -> Refusal {
    move |error| {
        let is_absent = error.kind() == std::io::ErrorKind::NotFound;
        Refusal::new(if is_absent { "NOT_FOUND" } else { "IO_ERROR" }, format!("{what}: {error}"))
    }
}
