//! A plugin kernel: typed services, undoable effects, events and hot replacement.
//!
//! Start with [`Kernel`], then [`Context`]. The crate knows nothing of agents, HTTP or SQL, keeps
//! no global state, and runs on the Tokio runtime in which the kernel was made.
//!
//! ```
//! use std::sync::Arc;
//! use harness_core::{Kernel, Plugin, ServiceKey, plugin};
//!
//! const GREETING: ServiceKey<str> = ServiceKey::new("greeting");
//!
//! fn greeting(text: &'static str) -> impl Plugin {
//!     plugin("greeting", move |ctx| async move {
//!         ctx.provide(&GREETING, Arc::from(text))?;
//!         Ok(())
//!     })
//! }
//!
//! # #[tokio::main] async fn main() -> Result<(), harness_core::Error> {
//! let kernel = Kernel::new();
//! let fiber = kernel.mount(greeting("hello"))?;
//! fiber.ready().await?;
//!
//! fiber.replace(greeting("bonjour")).await?;
//! assert_eq!(kernel.lookup(&GREETING)?.as_deref(), Some("bonjour"));
//! kernel.shutdown().await
//! # }
//! ```

mod actor;
mod budget;
mod context;
mod dispatch;
mod dispatch_leases;
mod effect;
mod error;
mod event;
mod fiber;
mod graph;
mod identity;
mod inspect;
pub mod json;
mod kernel;
mod key;
mod keyed_lock;
mod layer;
mod lease;
mod plugin;
mod registry;
mod runtime;

pub use actor::{Actor, ActorKind};
pub use budget::{Budget, Exhausted, Share};
pub use context::Context;
pub use effect::{Effect, Undoing};
pub use error::{BoxError, Cause, Error, Fault};
pub use event::{Emit, Next, Parallel, Serial, Waterfall};
pub use fiber::Fiber;
pub use graph::{FiberState, Timeouts};
pub use identity::PluginIdentity;
pub use inspect::{FiberInfo, Inspection};
pub use kernel::Kernel;
pub use key::{ServiceKey, ServiceName};
pub use keyed_lock::KeyedLock;
pub use lease::Lease;
pub use plugin::{FnPlugin, Mount, Plugin, plugin};
pub use registry::{Entry, Registry, Snapshot};
