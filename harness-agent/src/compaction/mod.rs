//! Keeping a conversation within its model's context.
//!
//! A [`Strategy`] says which of the oldest messages go, and what stands in their place. The agent
//! does the rest, so no strategy can damage a session: it keeps the turn's input word for word,
//! never parts a call from its result, and logs the new history as a checkpoint. [`Compaction`] is
//! the default strategy.
//!
//! ```
//! use harness_agent::compaction::{self, Outlook, Plan, Strategy};
//!
//! /// Forgets the older half of a conversation that has grown, and asks no model.
//! struct Forgetful;
//!
//! impl Strategy for Forgetful {
//!     fn plan(&self, outlook: &Outlook<'_>) -> Option<Plan> {
//!         let is_full = outlook.request_bytes > outlook.window_bytes? / 4 * 3;
//!         is_full.then(|| Plan::replace(outlook.messages.len() / 2, "[I have forgotten the start.]"))
//!     }
//! }
//!
//! let plugin = compaction::plugin(Forgetful);
//! # let _ = plugin;
//! ```

mod compactor;
mod count;
mod draft;
mod shortening;
mod size;
mod standard;
mod strategy;
mod summariser;

pub(crate) use self::{
    compactor::{Compactor, Planned, Remedy, Step},
    count::Count,
    shortening::Shortening,
    size::{request_bytes, window_bytes},
    strategy::{Replacement, Write},
    summariser::Errand,
};
pub use self::{
    size::bytes,
    standard::Compaction,
    strategy::{Outlook, Plan, Reason, Strategy, plugin},
    summariser::Summariser,
};
