//! Working an input to an answer: the inbox, the turn loop, and what a caller holds meanwhile.

mod attachments;
mod calls;
mod engine;
mod handle;
pub mod hooks;
mod named_tools;
mod next;
mod note;
mod open;
mod output;
mod prompt;
mod recover;
mod request;
mod room;
mod routing;
mod run;
mod spans;
mod step;
mod stop;
mod stream;
mod summary;
mod takeover;
mod upkeep;
mod window;
mod worker;

pub(crate) use self::engine::Engine;
pub use self::{
    handle::{Reply, Turn},
    prompt::PromptSection,
    request::{TurnInfo, TurnRequest},
};
