//! Assembles an agent from plugins, and serves it as a tower `Service`.
//!
//! Start with [`Harness::builder`], then [`HttpApi`]. The library owns no `main`, runtime, port,
//! signal handler or global, and reads no file; the `harness` binary adds those on this same API.
//!
//! ```
//! use harness_host::prelude::*;
//!
//! # #[tokio::main] async fn main() -> Result<(), BoxError> {
//! let greet = Capability::pure("greet", "Greet the user.", |_: NoInput, call| async move {
//!     Ok(format!("Hello, {}!", call.actor().id()))
//! });
//! let harness = Harness::builder()
//!     .model(Offline::route())
//!     .plugin(greet.risk(Risk::Low).expose([Surface::Agent]))
//!     .start()
//!     .await?;
//!
//! let reply = harness.agent().ask(TurnRequest::new(Actor::user("ada"), "/call greet")).await?;
//! assert!(reply.message.content.contains("Hello, ada!"));
//! harness.shutdown().await?;
//! # Ok(()) }
//! ```
//!
//! | Feature | Adds |
//! |---|---|
//! | `cli` (default) | the `harness` binary, with all below but `web` |
//! | `mcp` | the route `/mcp`, and the MCP server as `agent::mcp` |
//! | `anthropic`, `gemini`, `responses` | the adapters for those protocols |
//! | `openai` | the Chat Completions adapter |
//! | `plugins` | the plugin manager and its routes |
//! | `postgres` | the PostgreSQL store |
//! | `process`, `script` | its backends for MCP servers and for JavaScript |
//! | `sqlite` | the SQLite store |
//! | `testing` | the test kit, as `agent::testing` and `plugins::testing` |
//! | `web` (default) | the page, which the build makes with Node |
//! | `workspace` | file tools, a shell and the gateway, on Unix |

mod auth;
mod builder;
mod http;
mod metrics;

pub use auth::{Authenticator, Refusal, Tokens, roles};
pub use builder::{Harness, HarnessBuilder, StartError};
pub use harness_agent as agent;
pub use harness_core as kernel;
#[cfg(feature = "plugins")]
pub use harness_plugins as plugins;
pub use http::{
    HttpApi, HttpApiBuilder, HttpError, HttpLimits, HttpRequest, HttpResponse, HttpRoute,
    ResponseBody, Routes,
};

/// What most applications need, for a glob import.
pub mod prelude {
    pub use harness_agent::{
        ApprovalDecision, ApprovalQuery, ApprovalType, Call, CallContext, CallRequest, Capability,
        ContextHook, Decision, Demand, HandlerError, NoInput, Offline, Paging, Policy,
        PromptSection, Risk, Store, Surface, TurnRequest, model::ModelRoute,
    };
    pub use harness_core::{Actor, BoxError};

    pub use crate::{
        Harness, HttpApi, HttpError, HttpRequest, HttpResponse, HttpRoute, Refusal, Routes, roles,
    };
}
