//! A session's log: writing it, and what is projected from it.

mod cache;
mod event;
mod excerpt;
mod feed;
mod history;
mod journal;
mod log;
mod reader;
mod request;
mod tenure;
mod transcript;

pub(crate) use self::{
    cache::HistoryCache,
    feed::{Feed, Feeds},
    history::{Gauge, History, PendingCall},
    journal::{Interrupted, Journal},
    log::Log,
    reader::Reader,
    request::Replay,
    tenure::{Tenure, confirm},
};
pub use self::{
    event::{Event, EventId, EventKind},
    transcript::{Said, TranscriptItem},
};
