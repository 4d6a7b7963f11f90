//! One run of an MCP server, from its start to its end.

use std::{process::Stdio, sync::Arc, time::Duration};

use futures::future::pending;
use harness_core::BoxError;
use rmcp::{
    ClientHandler, RoleClient,
    model::{ProtocolVersion, SubscriptionFilter, Tool},
    service::{
        ClientCacheConfig, ClientLifecycleMode, ClientServiceExt, NotificationContext,
        RunningService,
    },
    transport::async_rw::AsyncRwTransport,
};
use tokio::{
    process::Command,
    sync::Notify,
    time::{Instant, sleep, timeout, timeout_at},
};

use super::{call::Link, screen::screened, stderr::Stderr, tools};
use crate::{secrets::Secrets, supervise::Group};

/// How long a server has to start and list its tools, or to list them again.
pub(super) const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);
/// Room for the largest tool result that the pipeline takes by default, sent twice and escaped.
const MAX_MESSAGE_BYTES: usize = 16 << 20;

type Client = RunningService<RoleClient, Listener>;

pub(super) struct Server {
    client: Client,
    link: Link,
    group: Group,
    stderr: Stderr,
}

struct Listener {
    tools_changed: Arc<Notify>,
}

impl ClientHandler for Listener {
    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.tools_changed.notify_one();
    }
}

enum Failure {
    /// The older handshake may yet work.
    Handshake(String),
    Final(String),
}

impl Server {
    /// An error ends with the last things that the server said, which usually hold the cause.
    pub(super) async fn start(
        mut command: Command,
        plugin_id: &str,
        secrets: &Secrets,
        tools_changed: &Arc<Notify>,
    ) -> Result<(Self, Vec<Tool>), BoxError> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let deadline = Instant::now() + ANSWER_TIMEOUT;
        let newest = ClientLifecycleMode::Auto {
            preferred_versions: vec![ProtocolVersion::LATEST],
            legacy_version: Some(ProtocolVersion::LATEST_WITH_INITIALIZE),
        };
        let listener = || Listener { tools_changed: Arc::clone(tools_changed) };
        let mut started =
            Self::attempt(&mut command, plugin_id, secrets, listener(), newest, deadline).await;
        // Some older servers exit if the first request is anything but `initialize`.
        if matches!(started, Err(Failure::Handshake(_))) && Instant::now() < deadline {
            let older = ClientLifecycleMode::Initialize;
            started =
                Self::attempt(&mut command, plugin_id, secrets, listener(), older, deadline).await;
        }
        started.map_err(|(Failure::Handshake(why) | Failure::Final(why))| {
            format!("`{}` {why}", command.as_std().get_program().display()).into()
        })
    }

    async fn attempt(
        command: &mut Command,
        plugin_id: &str,
        secrets: &Secrets,
        listener: Listener,
        lifecycle: ClientLifecycleMode,
        deadline: Instant,
    ) -> Result<(Self, Vec<Tool>), Failure> {
        let spawned = Group::spawn(command).await;
        let mut group = spawned.map_err(|error| Failure::Final(format!("cannot run: {error}")))?;
        let child = &mut group.child;
        let pipes = child.stdout.take().zip(child.stdin.take()).zip(child.stderr.take());
        let ((output, input), stderr) =
            pipes.ok_or_else(|| Failure::Final("has no pipes".to_owned()))?;
        let stderr = Stderr::follow(stderr, plugin_id.to_owned(), secrets.clone());
        let output = screened(output, MAX_MESSAGE_BYTES);
        let transport =
            AsyncRwTransport::new_client(output, input).with_max_line_length(MAX_MESSAGE_BYTES);

        let mut has_shaken_hands = false;
        let connect = async {
            let client = listener.serve_with_lifecycle(transport, lifecycle).await?;
            has_shaken_hands = true;
            // Its cache would answer with a stale list when the server fails.
            client.set_response_cache_config(ClientCacheConfig::disabled()).await;
            let listed = tools::list(client.peer()).await?;
            Ok::<_, BoxError>((client, listed))
        };
        let connected = tokio::select! {
            biased;
            outcome = timeout_at(deadline, connect) => {
                outcome.unwrap_or_else(|_| Err(format!("no answer in {ANSWER_TIMEOUT:?}").into()))
            }
            // A child of its own may be keeping its output open.
            _ = group.child.wait() => Err("it exited".into()),
        };
        match connected {
            Ok((client, listed)) => {
                let link = Link::new(client.peer().clone(), secrets.clone());
                Ok((Self { client, link, group, stderr }, listed))
            }
            Err(cause) => {
                let status = group.end().await.map(|status| format!(" ({status})"));
                let (status, words) = (status.unwrap_or_default(), stderr.last_words().await);
                let why = format!("{}{status}. {words}", secrets.mask(&cause.to_string()));
                Err(match has_shaken_hands {
                    true => Failure::Final(format!("did not list its tools: {why}")),
                    false => Failure::Handshake(format!("did not start as an MCP server: {why}")),
                })
            }
        }
    }

    pub(super) fn link(&self) -> Link {
        self.link.clone()
    }

    /// Runs until the server exits or closes a pipe.
    pub(super) async fn watch(&mut self) {
        tokio::select! {
            _ = self.group.child.wait() => {}
            () = self.link.broken() => {}
            () = subscribe(&self.client) => {}
        }
    }

    /// Ends its processes, and fails the calls in flight.
    pub(super) async fn stop(mut self) {
        if matches!(self.group.child.try_wait(), Ok(Some(_))) {
            // Answers that it wrote before it exited may still be in the pipe.
            self.group.end().await;
            timeout(Duration::from_secs(1), self.client.waiting()).await.ok();
        } else {
            // This closes its input, which is how MCP asks a server to exit.
            let closing = timeout(Duration::from_secs(2), self.client.cancel());
            drop(tokio::join!(closing, self.group.end()));
        }
        self.stderr.last_words().await;
    }
}

/// The newest protocol tells of changes only those who subscribe. This never completes.
async fn subscribe(client: &Client) {
    let is_needed = client.peer_info().is_some_and(|it| !it.protocol_version.has_initialize());
    let filter = SubscriptionFilter::builder().tools_list_changed().build();
    while is_needed && let Ok(mut changes) = client.listen(filter.clone()).await {
        if changes.acknowledged().tools_list_changed != Some(true) {
            break;
        }
        // Also for whatever changed while nobody listened.
        client.service().tools_changed.notify_one();
        while let Ok(Some(_)) = changes.next().await {
            client.service().tools_changed.notify_one();
        }
        // The server may end a subscription, and a burst that overflows its buffer does.
        sleep(Duration::from_secs(1)).await;
    }
    pending().await
}
