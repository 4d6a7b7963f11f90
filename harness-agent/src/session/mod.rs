//! A session's log: writing it, and what is projected from it.

mod cache;
mod chunks;
mod conversation;
mod event;
mod excerpt;
mod export;
mod feed;
mod history;
mod journal;
mod log;
mod omitted;
mod part;
mod reader;
mod recent;
mod request;
mod state;
mod transcript;
mod turn_log;
mod watch;

pub(crate) use self::{
    cache::HistoryCache,
    conversation::OpenCall,
    feed::{Feed, Feeds},
    history::{Gauge, History},
    journal::{Interrupted, Journal},
    log::Log,
    reader::Reader,
    request::Replay,
    state::entry_of,
};
pub use self::{
    event::{Event, EventId, EventKind},
    part::SessionPart,
    state::SessionState,
    transcript::{Said, TranscriptItem},
    turn_log::TurnLog,
};
