//! Capabilities as the tools of a Model Context Protocol server, on the surface `mcp`.
//!
//! Read [`McpServer`]. It owns no port or pipe, and authenticates nobody.

mod caller;
mod cancellations;
mod changes;
mod face;
mod handler;
mod http;
mod lines;
mod stdio;

use std::{fmt, sync::Arc};

use harness_core::Actor;

pub use self::face::Face;
use self::{caller::Caller, cancellations::Cancellations, face::Envelopes};
use crate::Agent;

/// Serves an agent's capabilities to MCP clients, over a pair of byte streams or over HTTP. It is
/// cheap to clone.
///
/// `tools/list` is [`Agent::describe`] for the caller. `tools/call` goes through the pipeline, and
/// gives the [`Envelope`](crate::Envelope) as structured content and as text.
///
/// ```
/// use harness_agent::mcp::McpServer;
/// use harness_core::Actor;
///
/// # #[tokio::main] async fn main() -> Result<(), harness_core::BoxError> {
/// # let kit = harness_agent::testing::TestAgent::builder().start().await?;
/// # let (agent, stdin, stdout) = (harness_agent::Agent::clone(&kit), tokio::io::empty(), tokio::io::sink());
/// // It returns when the input ends.
/// McpServer::new(agent).serve(Actor::user("ada"), stdin, stdout).await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct McpServer {
    agent: Agent,
    face: Arc<dyn Face>,
    message_bytes: usize,
    cancellations: Arc<Cancellations>,
}

impl McpServer {
    /// A server for all that `agent` exposes on the surface `mcp`.
    pub fn new(agent: Agent) -> Self {
        Self {
            agent,
            face: Arc::new(Envelopes),
            message_bytes: 8 << 20,
            cancellations: Arc::default(),
        }
    }

    /// Refuses a larger message from a client. 8 MiB by default.
    #[must_use]
    pub fn max_message_bytes(self, message_bytes: usize) -> Self {
        Self { message_bytes, ..self }
    }

    /// Serves other instructions, fewer tools, or results in another shape than an envelope.
    #[must_use]
    pub fn with_face(self, face: impl Face + 'static) -> Self {
        Self { face: Arc::new(face), ..self }
    }

    fn caller(&self, actor: Actor) -> Caller {
        Caller::new(self.agent.clone(), Arc::clone(&self.face), actor)
    }
}

impl fmt::Debug for McpServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("McpServer").finish_non_exhaustive()
    }
}
