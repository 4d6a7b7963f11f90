//! Working an input to an answer: the inbox, the turn loop, and what a caller holds meanwhile.

mod calls;
mod engine;
mod follow_up;
mod handle;
pub mod hooks;
mod prompt;
mod recover;
mod remit;
mod request;
mod run;
mod spans;
mod step;
mod summarise;
mod upkeep;
mod window;
mod worker;

pub(crate) use self::{engine::Engine, follow_up::follow_up};
pub use self::{
    handle::{Reply, Turn},
    prompt::PromptSection,
    request::{TurnInfo, TurnRequest},
};
