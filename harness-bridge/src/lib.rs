//! Keeps each browser page's plugins equal to what is published, and carries calls and events
//! between a plugin's two halves.
//!
//! Start with [`Bridge`], which runs over any stream and sink of text, then [`Channel`]. The crate
//! owns no socket, knows nothing of HTTP or of agents, and authenticates nobody.
//!
//! ```
//! use harness_bridge::{Bridge, Publication, Rpc};
//! use harness_core::{Kernel, Mount, PluginIdentity, plugin};
//!
//! const ROLL: Rpc<serde_json::Value, u8> = Rpc::new("roll");
//!
//! # #[tokio::main] async fn main() -> Result<(), harness_core::BoxError> {
//! let kernel = Kernel::new();
//! let (bridge, dice) = (Bridge::new(&kernel), PluginIdentity::new("com.example.dice", "1"));
//! let backend = plugin("dice", {
//!     let bridge = bridge.clone();
//!     move |ctx| {
//!         let channel = bridge.channel(&ctx);
//!         async move { Ok(channel?.rpc(&ROLL, |_, _page| async { Ok(4) }).map(drop)?) }
//!     }
//! });
//! kernel.mount(Mount::new(backend).identity(dice.clone()))?.ready().await?;
//! bridge.publish(Publication::new(dice, "export const createPlugin = () => () => {}"));
//! // For each WebSocket: bridge.serve(actor, "/prefix", incoming, outgoing).await
//! # Ok(()) }
//! ```

mod bridge;
mod channel;
mod connection;
mod descriptor;
mod frame;
mod handlers;
mod limits;
mod machine;
mod mailbox;
mod output;
mod page;
mod publication;
mod readiness;
mod rpc_error;
#[cfg(feature = "testing")]
pub mod testing;
#[cfg(test)]
mod tests;

pub use bridge::{Bridge, RPC_ENDED};
pub use channel::{Channel, NoIdentity};
pub use connection::Incoming;
pub use descriptor::{FromPage, Rpc, ToPage};
pub use frame::PluginReport;
pub use limits::Limits;
pub use output::{Audience, Closed, RpcRecord, Unsendable};
pub use page::Page;
pub use publication::{Asset, Publication, Quorum};
pub use readiness::{Activation, ClientState, PageCounts, PageDiagnostic, Verdict};
pub use rpc_error::{RpcCode, RpcError};
