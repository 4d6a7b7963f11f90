//! One run of an MCP server, from its start to its end.

use std::{process::Stdio, sync::Arc};

use futures::future::pending;
use harness_core::BoxError;
use parking_lot::Mutex;
use rmcp::{
    ClientHandler, Peer, RoleClient,
    model::{ProtocolVersion, SubscriptionFilter},
    service::{
        ClientCacheConfig, ClientLifecycleMode, ClientServiceExt, NotificationContext,
        RunningService,
    },
    transport::async_rw::AsyncRwTransport,
};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, BufReader},
    process::{ChildStderr, Command},
    sync::Notify,
    time::{Duration, timeout},
};
use tokio_util::task::AbortOnDropHandle;

use super::child::Group;

/// Room for the largest tool result that the pipeline takes by default, sent twice and escaped.
const MAX_MESSAGE_BYTES: usize = 16 << 20;
const MAX_LOG_LINE_BYTES: u64 = 2048;

pub(super) struct Server {
    client: RunningService<RoleClient, Listener>,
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

impl Server {
    /// An error ends with the last thing that the server said, which is usually the cause.
    pub(super) async fn start(
        mut command: Command,
        plugin_id: &str,
        tools_changed: Arc<Notify>,
    ) -> Result<Self, BoxError> {
        let program = command.as_std().get_program().to_string_lossy().into_owned();
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut group =
            Group::spawn(command).map_err(|error| format!("cannot run `{program}`: {error}"))?;
        let child = &mut group.child;
        let pipes = child.stdout.take().zip(child.stdin.take()).zip(child.stderr.take());
        let ((output, input), stderr) = pipes.ok_or("the child has no pipes")?;
        let stderr = Stderr::follow(stderr, plugin_id.to_owned());

        let transport =
            AsyncRwTransport::new_client(output, input).with_max_line_length(MAX_MESSAGE_BYTES);
        let lifecycle = ClientLifecycleMode::Auto {
            preferred_versions: vec![ProtocolVersion::LATEST],
            legacy_version: Some(ProtocolVersion::LATEST_WITH_INITIALIZE),
        };
        let connected = tokio::select! {
            client = Listener { tools_changed }.serve_with_lifecycle(transport, lifecycle) => client.ok(),
            _ = group.child.wait() => None,
        };
        let Some(client) = connected else {
            let how = group
                .end()
                .await
                .map_or("is no MCP server".to_owned(), |it| format!("ended ({it})"));
            return Err(format!("`{program}` {how}: {}", stderr.last_words().await).into());
        };
        // Its cache would answer with a stale list when the server fails.
        client.set_response_cache_config(ClientCacheConfig::disabled()).await;
        Ok(Self { client, group, stderr })
    }

    pub(super) fn peer(&self) -> Peer<RoleClient> {
        self.client.peer().clone()
    }

    /// Runs until the server exits or closes its output.
    pub(super) async fn watch(&mut self) {
        let Self { client, group, .. } = self;
        let hung_up = async {
            while !client.is_transport_closed() {
                tokio::time::sleep(Duration::from_millis(250)).await;
            }
        };
        // The newest protocol tells of changes only those who subscribe. An older server refuses.
        let subscribed = async {
            let filter = SubscriptionFilter::builder().tools_list_changed().build();
            if let Ok(mut changes) = client.listen(filter).await {
                client.service().tools_changed.notify_one();
                while let Ok(Some(_)) = changes.next().await {
                    client.service().tools_changed.notify_one();
                }
            }
            pending().await
        };
        tokio::select! {
            _ = group.child.wait() => {}
            () = hung_up => {}
            () = subscribed => {}
        }
    }

    /// Closes its input, which is how MCP asks a server to exit, and fails the calls in flight.
    pub(super) async fn stop(self) {
        tokio::join!(timeout(Duration::from_secs(2), self.client.cancel()), self.group.end())
            .0
            .ok();
        self.stderr.last_words().await;
    }
}

/// Copies a server's standard error to the log.
struct Stderr {
    copying: AbortOnDropHandle<()>,
    last_line: Arc<Mutex<String>>,
}

impl Stderr {
    fn follow(stderr: ChildStderr, plugin_id: String) -> Self {
        let last_line = Arc::<Mutex<String>>::default();
        let latest = Arc::clone(&last_line);
        let copying = tokio::spawn(async move {
            let (mut stderr, mut line) = (BufReader::new(stderr), Vec::new());
            while let Ok(1..) =
                (&mut stderr).take(MAX_LOG_LINE_BYTES).read_until(b'\n', &mut line).await
            {
                let text = String::from_utf8_lossy(line.trim_ascii()).into_owned();
                if !text.is_empty() {
                    tracing::info!(target: harness_agent::CAUSES, plugin = plugin_id, "{text}");
                    *latest.lock() = text;
                }
                line.clear();
            }
        });
        Self { copying: AbortOnDropHandle::new(copying), last_line }
    }

    async fn last_words(self) -> String {
        timeout(Duration::from_secs(1), self.copying).await.ok();
        let line = self.last_line.lock();
        if line.is_empty() { "it wrote nothing to standard error".to_owned() } else { line.clone() }
    }
}
