//! Installs, updates and rolls back plugins while they serve.
//!
//! A plugin is a folder with a `plugin.toml`. Start with [`Plugins`], which says where such
//! folders are, then [`Manager`]. Every update is the kernel's `replace`; this crate adds what
//! must be read from disk, stored, and agreed between hosts. It knows nothing of HTTP.
//!
//! | Feature | Adds |
//! |---|---|
//! | `process` (default) | the backend that runs an MCP stdio server, on Unix |

mod backend;
mod diagnostic;
mod inventory;
mod manager;
mod manifest;
mod revision;
mod settings;
mod storage;
mod watcher;

pub use backend::PluginContext;
pub use diagnostic::Diagnostic;
pub use manager::{
    Change, ClientActivation, Error, Expected, MANAGER, Manager, Operation, Outcome, PluginInfo,
    PluginState, WatcherInfo,
};
pub use manifest::Permissions;
pub use settings::{OnCreate, OnDelete, Override, Plugins};
pub use storage::Storage;
