//! Installs, updates and rolls back plugins while they serve.
//!
//! A plugin is a folder with a `plugin.toml`, or a signed [package](pack) of one. Start with
//! [`Plugins`], which says where they may come from, then [`Manager`].
//! Every update is the kernel's `replace`; this crate adds what
//! must be read from disk, stored, and agreed between hosts. It knows nothing of HTTP.
//!
//! | Feature | Adds |
//! |---|---|
//! | `process` (default) | the backend that runs an MCP stdio server, on Unix |
//! | `script` (default) | the backend that runs JavaScript in a sandbox |
//! | `testing` | loading one plugin with no host, for its tests |
//! | `workspace` | file tools, a shell, and the gateway through which an agent writes tools, on Unix |

#[cfg(feature = "script")]
mod access;
mod backend;
#[cfg(all(feature = "process", unix))]
mod data_dir;
mod diagnostic;
mod instance;
mod inventory;
mod key;
#[cfg(any(feature = "script", all(feature = "process", unix)))]
mod log_quota;
mod manager;
mod manifest;
mod package;
mod permissions;
mod revision;
#[cfg(feature = "script")]
mod sandbox;
#[cfg(any(all(feature = "process", unix), feature = "script"))]
mod secrets;
mod settings;
mod storage;
#[cfg(all(any(feature = "process", feature = "script"), unix))]
mod supervise;
#[cfg(feature = "testing")]
pub mod testing;
mod watcher;
#[cfg(all(feature = "workspace", unix))]
mod workspace;

#[cfg(feature = "script")]
pub use access::Workspace;
pub use diagnostic::Diagnostic;
pub use harness_bridge as bridge;
pub use instance::PluginContext;
pub use key::{InvalidKey, PrivateKey, PublicKey};
pub use manager::{
    Change, Error, Expected, MANAGER, Manager, Operation, Outcome, PluginInfo, PluginState,
    WatcherInfo,
};
pub use manifest::check_plugin_id;
pub use package::{Consent, pack};
pub use permissions::Permissions;
#[cfg(feature = "script")]
pub use sandbox::Sandbox;
pub use settings::{OnCreate, OnDelete, Override, Plugins};
pub use storage::Storage;
#[cfg(all(feature = "workspace", unix))]
pub use workspace::{Gateway, TrustedModule, WorkspaceTools};

/// TypeScript declarations of all that a script and its tests can use.
#[cfg(feature = "script")]
pub static SCRIPT_TYPES: &str = include_str!("../types/harness.d.ts");
