//! The backend that runs any MCP stdio server, and keeps it running.

mod call;
mod server;
mod stderr;
mod tools;

use std::{fs, io, os::unix::fs::PermissionsExt, sync::Arc, time::Duration};

use harness_core::{BoxError, Fiber};
use rmcp::{Peer, RoleClient, model::Tool};
use tempfile::TempDir;
use tokio::{
    process::Command,
    sync::{Notify, oneshot, watch},
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use self::{
    call::Link,
    server::{ANSWER_TIMEOUT, Server},
};
use super::PluginContext;
use crate::{diagnostic::Diagnostic, revision::Revision};

/// Later than the server's own deadline, whose error gives the cause.
pub(super) const START_TIMEOUT: Duration = ANSWER_TIMEOUT.saturating_add(Duration::from_secs(10));
const FIRST_BACKOFF: Duration = Duration::from_millis(100);
/// A server that has run this long has its backoff reset.
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);

pub(super) async fn load(plugin: PluginContext, command: Arc<[String]>) -> Result<(), BoxError> {
    let revision = Arc::clone(&plugin.instance.revision);
    let folder = tokio::task::spawn_blocking(move || copy_out(&revision)).await??;
    let launcher =
        Launcher { plugin: plugin.clone(), command, folder, tools_changed: Arc::default() };
    let (server, listed) = launcher.start().await?;

    let current = watch::Sender::new(Some(server.link()));
    let fiber = plugin.mount(tools::as_plugin(&plugin, listed.clone(), current.subscribe()))?;
    fiber.ready().await?;

    let (stop, (running, stopped)) = (CancellationToken::new(), oneshot::channel::<()>());
    let supervisor = Supervisor { launcher, current, fiber, stop: stop.clone() };
    plugin.spawn("supervisor", async move {
        supervisor.run(server, listed).await;
        drop(running);
    })?;
    plugin.on_unload("server", || async move {
        stop.cancel();
        stopped.await.ok();
        Ok(())
    })?;
    Ok(())
}

/// A private copy, so that what runs is the stored revision whatever its folder holds by now.
fn copy_out(revision: &Revision) -> io::Result<TempDir> {
    let private = fs::Permissions::from_mode(0o700);
    let folder = tempfile::Builder::new()
        .prefix("harness-plugin-")
        .permissions(private.clone())
        .tempdir()?;
    for (path, bytes) in &revision.files {
        let path = folder.path().join(path);
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::write(&path, bytes)?;
        // A revision has no modes, so any of its files may be a program.
        fs::set_permissions(path, private.clone())?;
    }
    Ok(folder)
}

struct Launcher {
    plugin: PluginContext,
    command: Arc<[String]>,
    folder: TempDir,
    tools_changed: Arc<Notify>,
}

impl Launcher {
    fn plugin_id(&self) -> &str {
        self.plugin.instance.revision.manifest.id()
    }

    async fn start(&self) -> Result<(Server, Vec<Tool>), BoxError> {
        let (program, arguments) = self.command.split_first().ok_or("`command` is empty")?;
        let mut command = match program.contains('/') {
            true => Command::new(self.folder.path().join(program)),
            false => Command::new(program),
        };
        let granted = self.plugin.instance.permissions.env.iter().map(String::as_str);
        let variables = ["PATH", "HOME"].into_iter().chain(granted);
        command.args(arguments).current_dir(&self.folder).env_clear();
        command.envs(variables.filter_map(|name| Some((name, std::env::var_os(name)?))));
        command.env("HARNESS_PLUGIN_CONFIG", self.plugin.config().to_string());
        Server::start(command, self.plugin_id(), &self.tools_changed).await
    }
}

struct Supervisor {
    launcher: Launcher,
    current: watch::Sender<Option<Link>>,
    /// The plugin that holds the tools.
    fiber: Fiber,
    stop: CancellationToken,
}

impl Supervisor {
    async fn run(self, mut server: Server, mut listed: Vec<Tool>) {
        let mut backoff = FIRST_BACKOFF;
        loop {
            let (peer, started) = (server.link().peer, Instant::now());
            tokio::select! {
                () = self.stop.cancelled() => {}
                () = server.watch() => tracing::warn!(plugin = self.launcher.plugin_id(), "its server ended"),
                () = self.follow_tools(&peer, &mut listed) => {}
            }
            self.current.send_replace(None);
            server.stop().await;
            if started.elapsed() > LONGEST_BACKOFF {
                backoff = FIRST_BACKOFF;
            }
            match self.stop.run_until_cancelled(self.restart(&mut backoff)).await {
                Some(restarted) => server = restarted,
                None => return,
            }
            self.current.send_replace(Some(server.link()));
            self.launcher.tools_changed.notify_one();
        }
    }

    async fn restart(&self, backoff: &mut Duration) -> Server {
        loop {
            sleep(*backoff).await;
            *backoff = LONGEST_BACKOFF.min(*backoff * 2);
            let started = self.launcher.start().await;
            let trouble = |cause: &BoxError| Diagnostic::new("SERVER_DOWN", cause.to_string());
            *self.launcher.plugin.instance.trouble.lock() = started.as_ref().err().map(trouble);
            match started {
                Ok((server, _)) => return server,
                Err(cause) => self.warn("its server did not restart", &cause),
            }
        }
    }

    /// Until a new list is in place, the old one serves.
    async fn follow_tools(&self, server: &Peer<RoleClient>, listed: &mut Vec<Tool>) {
        loop {
            self.launcher.tools_changed.notified().await;
            let mut pause = FIRST_BACKOFF;
            while let Err(cause) = self.refresh_tools(server, listed).await {
                self.warn("its new tools are not in use yet", &cause);
                sleep(pause).await;
                pause = LONGEST_BACKOFF.min(pause * 2);
            }
        }
    }

    async fn refresh_tools(
        &self,
        server: &Peer<RoleClient>,
        listed: &mut Vec<Tool>,
    ) -> Result<(), BoxError> {
        let latest = timeout(ANSWER_TIMEOUT, tools::list(server)).await??;
        if latest != *listed {
            let tools =
                tools::as_plugin(&self.launcher.plugin, latest.clone(), self.current.subscribe());
            self.fiber.replace(tools).await?;
            *listed = latest;
        }
        Ok(())
    }

    fn warn(&self, what: &str, cause: &BoxError) {
        tracing::warn!(target: harness_agent::CAUSES, plugin = self.launcher.plugin_id(), "{what}: {cause}");
    }
}
