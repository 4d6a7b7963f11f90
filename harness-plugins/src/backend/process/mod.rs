//! The backend that runs any MCP stdio server, and keeps it running.

mod call;
mod folder;
mod launch;
mod layout;
mod result;
mod screen;
mod server;
mod stderr;
mod tools;

use std::{path::PathBuf, sync::Arc, time::Duration};

use harness_core::{BoxError, Fiber};
use rmcp::{Peer, RoleClient, model::Tool};
use tokio::{
    sync::{Notify, oneshot, watch},
    task::spawn_blocking,
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use self::{
    call::Link,
    folder::Folder,
    server::{ANSWER_TIMEOUT, Server},
};
use super::PluginContext;
use crate::{
    data_dir::DataDir, diagnostic::Diagnostic, manifest::CommandLine, secrets::Secrets,
    settings::Plugins,
};

/// Later than the server's own deadline, whose error gives the cause.
pub(super) const START_TIMEOUT: Duration = ANSWER_TIMEOUT.saturating_add(Duration::from_secs(10));
const FIRST_BACKOFF: Duration = Duration::from_millis(100);
/// A server that has run this long has its backoff reset.
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);

/// A server's command, with the places that the host gives it.
#[derive(Clone)]
pub(super) struct Program {
    command: CommandLine,
    data_dir: Arc<DataDir>,
    workspace: Option<PathBuf>,
}

impl Program {
    pub(super) fn new(command: &CommandLine, settings: &Plugins) -> Self {
        #[cfg(feature = "script")]
        let workspace = settings.workspace.as_ref().map(|it| it.root().to_owned());
        #[cfg(not(feature = "script"))]
        let workspace = None;
        Self { command: command.clone(), data_dir: Arc::clone(&settings.data_dir), workspace }
    }
}

pub(super) async fn load(plugin: PluginContext, program: Program) -> Result<(), BoxError> {
    let (data_dir, revision) =
        (Arc::clone(&program.data_dir), Arc::clone(&plugin.instance.revision));
    let unwritable = |error| {
        format!("its folder cannot be set up in {}: {error}", program.data_dir.path().display())
    };
    let opened = spawn_blocking(move || Folder::open(data_dir, &revision)).await?;
    let mut folder = opened.map_err(unwritable)?;
    let launcher = Launcher {
        plugin: plugin.clone(),
        program: program.clone(),
        folder: folder.path(),
        secrets: Secrets::of_variables(&plugin.instance.permissions.env),
        tools_changed: Arc::default(),
    };
    let (server, listed) = launcher.start().await?;
    let made = spawn_blocking(move || folder.make_current().map(|()| folder)).await?;
    let folder = made.map_err(unwritable)?;

    let current = watch::Sender::new(Some(server.link()));
    let fiber = plugin.mount(tools::as_plugin(&plugin, listed.clone(), current.subscribe()))?;
    fiber.ready().await?;

    let (stop, (running, stopped)) = (CancellationToken::new(), oneshot::channel::<()>());
    let supervisor = Supervisor { launcher, current, fiber, stop: stop.clone() };
    plugin.spawn("supervisor", async move {
        supervisor.run(server, listed).await;
        spawn_blocking(move || drop(folder)).await.ok();
        drop(running);
    })?;
    plugin.on_unload("server", || async move {
        stop.cancel();
        stopped.await.ok();
        Ok(())
    })?;
    Ok(())
}

struct Launcher {
    plugin: PluginContext,
    program: Program,
    folder: PathBuf,
    secrets: Secrets,
    tools_changed: Arc<Notify>,
}

impl Launcher {
    fn plugin_id(&self) -> &str {
        self.plugin.instance.revision.manifest.id()
    }

    async fn start(&self) -> Result<(Server, Vec<Tool>), BoxError> {
        let (Program { command, workspace, .. }, instance) = (&self.program, &self.plugin.instance);
        let command = launch::command(instance, command, &self.folder, workspace.as_deref())?;
        Server::start(command, self.plugin_id(), &self.secrets, &self.tools_changed).await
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
        let cause = self.launcher.secrets.mask(&cause.to_string());
        tracing::warn!(target: harness_agent::CAUSES, plugin = self.launcher.plugin_id(), "{what}: {cause}");
    }
}
