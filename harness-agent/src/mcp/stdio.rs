//! The stdio transport: one actor on one pair of byte streams.

use std::{io, sync::Arc};

use harness_core::Actor;
use rmcp::{
    ErrorData, RoleServer, Service, ServiceExt,
    model::{ClientNotification, ClientRequest, ServerConfig, ServerResult},
    service::{NotificationContext, RequestContext, ServerInitializeError},
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::Semaphore,
};
use tokio_util::sync::CancellationToken;

use super::{
    McpServer,
    caller::Caller,
    changes::ToolWatch,
    handler::{Handler, server_info},
    lines::Lines,
};

const MAX_REQUESTS_IN_PROGRESS: usize = 1024;

/// # Stdio
impl McpServer {
    /// Serves one client as `actor`, until `input` ends or the agent has shut down.
    ///
    /// When `input` ends, calls in progress have five seconds to finish, and are then cancelled.
    /// Dropping the future cancels them at once.
    pub async fn serve(
        &self,
        actor: Actor,
        input: impl AsyncRead + Send + 'static,
        output: impl AsyncWrite + Send + 'static,
    ) -> io::Result<()> {
        let tree_bytes = self.agent.settings().json_tree_bytes;
        let lines = Lines::new(input, output, self.message_bytes, tree_bytes);
        let link = Arc::clone(&lines.link);
        let connection = Connection {
            caller: self.caller(actor),
            hung_up: link.hung_up.clone(),
            room: Semaphore::new(MAX_REQUESTS_IN_PROGRESS),
        };
        let served = connection.run(lines).await;
        link.outcome().and(served)
    }
}

struct Connection {
    caller: Caller,
    hung_up: CancellationToken,
    room: Semaphore,
}

impl Connection {
    async fn run(self, lines: Lines) -> io::Result<()> {
        let mut watch = ToolWatch::start(self.caller.clone()).await;
        let closed = self.caller.agent.engine.closed.child_token();
        let running = match self.serve_with_ct(lines, closed).await {
            Ok(running) => running,
            Err(ServerInitializeError::ConnectionClosed(_) | ServerInitializeError::Cancelled) => {
                return Ok(());
            }
            // Its own words would quote the message, which may hold anything.
            Err(ServerInitializeError::ExpectedInitializeRequest(_)) => {
                return Err(io::Error::other("the MCP client began with a response"));
            }
            Err(error) => return Err(io::Error::other(error)),
        };

        let client = running.peer().clone();
        let announce = async move {
            // A client that began with `initialize` is told unasked. Later ones subscribe.
            if client.peer_info().is_some() {
                while watch.changed().await.is_some()
                    && client.notify_tool_list_changed().await.is_ok()
                {}
            }
            drop(watch);
            std::future::pending().await
        };
        tokio::select! {
            ended = running.waiting() => ended.map(drop).map_err(io::Error::other),
            never = announce => never,
        }
    }
}

impl Service<RoleServer> for Connection {
    async fn handle_request(
        &self,
        request: ClientRequest,
        context: RequestContext<RoleServer>,
    ) -> Result<ServerResult, ErrorData> {
        let _place = self.room.try_acquire().map_err(|_| {
            let message = format!("{MAX_REQUESTS_IN_PROGRESS} requests are in progress already");
            ErrorData::internal_error(message, Some(serde_json::json!({ "code": "BUSY" })))
        })?;
        let handler = Handler::new(request.method(), self.caller.clone(), self.hung_up.clone());
        handler.await.handle_request(request, context).await
    }

    /// The only one that matters is a cancellation, on which rmcp has acted by now.
    async fn handle_notification(
        &self,
        _: ClientNotification,
        _: NotificationContext<RoleServer>,
    ) -> Result<(), ErrorData> {
        Ok(())
    }

    fn get_info(&self) -> ServerConfig {
        server_info(&self.caller)
    }
}
