//! Whole turns of a session, as streams.

use std::{fmt, ops::ControlFlow, pin::pin};

use futures::{Stream, TryStreamExt};

use super::{
    event::{Event, EventId, Unread},
    log::{Log, PAGE_BYTES, PAGE_ENTRIES, Page, decode},
    transcript::TranscriptItem,
};
use crate::{
    error::Error,
    model::RouteId,
    record::{Entry, LogEvent},
};

/// Some turns of a session, or all of them. Its streams read the store as they are polled, so their
/// memory does not grow with the session.
#[derive(Clone)]
pub struct SessionPart {
    pub(crate) log: Log,
    pub(crate) after_seq: u64,
    pub(crate) last_seq: u64,
}

impl SessionPart {
    /// If there are turns before these, what to read [`after`](crate::Paging::after) to get them.
    pub fn next_cursor(&self) -> Option<String> {
        (self.after_seq > 0).then(|| self.after_seq.to_string())
    }

    /// What was said, oldest first. It has no prompts and nothing that a hook added.
    pub fn transcript(&self) -> impl Stream<Item = Result<TranscriptItem, Error>> + use<> {
        let Self { log, after_seq, last_seq } = self.clone();
        async_stream::try_stream! {
            let mut pages = pin!(log.pages(after_seq, last_seq));
            while let Some(mut page) = pages.try_next().await? {
                while let Some(entry) = page.next_entry().await? {
                    let route = route_of(&entry, &page, &log).await?;
                    for item in TranscriptItem::from_entry(entry, route) {
                        yield item;
                    }
                }
            }
        }
    }

    /// The stored events, oldest first.
    pub fn events(&self) -> impl Stream<Item = Result<Event, Error>> + use<> {
        let Self { log, after_seq, last_seq } = self.clone();
        async_stream::try_stream! {
            let (mut cursor, mut ready) = (EventId::after(after_seq), Vec::new());
            let mut pages = pin!(log.pages(after_seq, last_seq));
            while let Some(mut page) = pages.try_next().await? {
                while let Some(entry) = page.next_entry().await? {
                    let mut unread = Some(Unread::entry(entry));
                    while let Some(rest) = unread {
                        unread = rest.step(&mut cursor, &mut ready);
                        if let Some(event) = ready.pop() {
                            yield event;
                        }
                    }
                }
            }
        }
    }
}

/// If the entry is a message, the route of the next request in its turn. `rest` is what follows it
/// in its page. Looking ahead spares a transcript from holding items back until that request.
async fn route_of(said: &Entry, rest: &Page, log: &Log) -> Result<Option<RouteId>, Error> {
    if !matches!(said.event, LogEvent::Input { .. } | LogEvent::TurnSteered { .. }) {
        return Ok(None);
    }
    let look_at = |later: Entry| match later.event {
        LogEvent::Ignorable => ControlFlow::Continue(()),
        _ if later.turn_id != said.turn_id => ControlFlow::Break(None),
        // A client goes on with this route, so one outage must not move it to the fallback for good.
        LogEvent::ModelRequest(it) => ControlFlow::Break(it.in_place_of.or(Some(it.route))),
        _ => ControlFlow::Continue(()),
    };
    for line in &rest.lines {
        if let ControlFlow::Break(route) = look_at(decode(line)?) {
            return Ok(route);
        }
    }
    let seen = said.seq + rest.lines.len() as u64;
    for (seq, size) in (seen + 1..).zip(log.sizes(seen, PAGE_ENTRIES).await?) {
        // A request only refers to its messages, so a large entry is something else.
        if size <= PAGE_BYTES
            && let ControlFlow::Break(route) = look_at(log.entry(seq).await?)
        {
            return Ok(route);
        }
    }
    Ok(None)
}

impl fmt::Debug for SessionPart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SessionPart").finish_non_exhaustive()
    }
}
