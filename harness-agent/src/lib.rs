//! A durable, streamed, tool-using agent, as plugins on the [`harness_core`] kernel.
//!
//! Read [`Agent`] first, then [`Capability`]. The crate owns no port, runtime or configuration
//! file; `harness-host` assembles it and serves it over HTTP.
//!
//! ```
//! use harness_agent::{AGENT, AgentPlugin, Offline, Store, TurnRequest};
//! use harness_core::{Actor, Kernel};
//!
//! # #[tokio::main] async fn main() -> Result<(), harness_core::BoxError> {
//! let kernel = Kernel::new();
//! kernel.mount(AgentPlugin::default())?;
//! kernel.mount(Store::memory())?;
//! kernel.mount(Offline::route())?;
//! kernel.settled().await;
//!
//! let agent = kernel.lookup(&AGENT)?.ok_or("no agent")?;
//! let reply = agent.ask(TurnRequest::new(Actor::user("ada"), "Hello?")).await?;
//! assert!(reply.message.content.contains("offline"));
//! # Ok(()) }
//! ```
//!
//! | Feature | Adds |
//! |---|---|
//! | `anthropic` | the adapter for Anthropic's Messages |
//! | `gemini` | the adapter for Gemini |
//! | `known-models` (default) | the context windows of well-known hosted models |
//! | `mcp` | the MCP server |
//! | `openai` (default) | the Chat Completions adapter |
//! | `postgres` | the PostgreSQL store |
//! | `provider` | the parts of an adapter that streams over HTTP |
//! | `responses` | the adapter for OpenAI's Responses |
//! | `sqlite` (default) | the SQLite store |
//! | `testing` | the test kit |

mod agent;
#[cfg(feature = "anthropic")]
pub mod anthropic;
mod ask_user;
mod audit;
mod capability;
pub mod compaction;
mod error;
mod execution;
#[cfg(feature = "gemini")]
pub mod gemini;
mod guards;
mod json;
#[cfg(feature = "mcp")]
pub mod mcp;
pub mod model;
mod offline;
#[cfg(feature = "openai")]
pub mod openai;
#[cfg(feature = "provider")]
pub mod provider;
mod record;
#[cfg(feature = "responses")]
pub mod responses;
mod retention;
mod retry;
mod scope;
mod session;
mod settings;
mod store;
#[cfg(feature = "testing")]
pub mod testing;
mod text;
mod turn;

pub use agent::{
    AGENT, Agent, AgentPlugin, ApprovalQuery, AuditQuery, Paged, Paging, Session, SessionInfo,
    ToolSet,
};
pub use ask_user::AskUser;
pub use audit::AuditSink;
pub use capability::{
    ApprovalDecision, ApprovalType, Attempt, Call, CallContext, Capability, CapabilityInfo,
    ContextHook, Decision, Demand, Filter, Forward, HandlerError, Later, Listing, Middleware,
    NextHandler, NoInput, Policy, Preview, RegisterError, ResultFrom, Schema, Suppliers,
};
pub use compaction::Compaction;
pub use error::Error;
pub use execution::CallRequest;
pub use offline::Offline;
pub use record::{
    ActorRef, Approval, ApprovalStatus, AuditKind, AuditRecord, CallError, DeferredResult,
    Envelope, ErrorCode, Omission, OmissionReason, Phase, PolicyRecord, Resolution, Review, Risk,
    SideEffect, Surface, TurnError, TurnStatus, Wait, WaitKind,
};
pub use retention::Retention;
pub use retry::Retry;
pub use scope::Scope;
pub use session::{
    Event, EventId, EventKind, Said, SessionPart, SessionState, TranscriptItem, TurnLog,
};
pub use settings::Settings;
pub use store::{AttachmentStore, Counters, STORE, Store, StoreError, Values, ValuesWatch};
pub use turn::{PromptSection, Reply, Turn, TurnInfo, TurnRequest, hooks};

/// The `tracing` target under which the errors of the application's own handlers, policies and
/// hooks are logged. They are the only lines that can hold text which Harness did not write.
pub const CAUSES: &str = "harness_agent::causes";
