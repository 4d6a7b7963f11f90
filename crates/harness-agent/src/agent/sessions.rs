use std::{fmt, sync::Arc, time::SystemTime};

use futures::{Stream, TryStreamExt, future::ready};
use harness_core::Actor;
use serde::Serialize;

use super::Agent;
use crate::{
    error::{Error, check_id, new_id},
    model::ModelRequest,
    record::{LogEvent, system_time},
    session::{Event, EventId, Log, Reader, Replay, TranscriptItem},
    store::{Owner, SessionNo, SessionRow},
    turn::Engine,
};

const MAX_PAGE: usize = 1000;

/// Part of a list.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Page<T> {
    /// This part.
    pub items: Vec<T>,
    /// Gives the next part, while there is one.
    pub next_cursor: Option<String>,
}

/// A session in a list. It serialises as the HTTP API lists it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SessionInfo {
    session_id: String,
    created_at: jiff::Timestamp,
    updated_at: jiff::Timestamp,
}

impl SessionInfo {
    /// The session's id.
    pub fn id(&self) -> &str {
        &self.session_id
    }

    /// When it was created.
    pub fn created_at(&self) -> SystemTime {
        system_time(self.created_at)
    }

    /// When it was last written.
    pub fn updated_at(&self) -> SystemTime {
        system_time(self.updated_at)
    }
}

/// # Sessions
///
/// A session belongs to an actor's tenant and id. To anyone else it does not exist, and they may
/// have one of the same id.
impl Agent {
    /// The actor's sessions, newest first, at most 1000 at a time.
    pub async fn sessions(
        &self,
        actor: &Actor,
        limit: usize,
        cursor: Option<&str>,
    ) -> Result<Page<SessionInfo>, Error> {
        if !(1..=MAX_PAGE).contains(&limit) {
            return Err(Error::Invalid(format!("`limit` must be from 1 to {MAX_PAGE}")));
        }
        let before = cursor.map_or(Ok(SessionNo::MAX), str::parse);
        let before = before.map_err(|_| Error::Invalid("that is not a cursor".to_owned()))?;
        let backend = &self.engine.store.backend;
        let mut rows = backend.sessions(&Owner::of(actor), before, limit + 1).await?;
        let next_cursor = (rows.len() > limit).then(|| rows[limit - 1].no.to_string());
        rows.truncate(limit);
        let info = |SessionRow { id, created_at, updated_at, .. }| SessionInfo {
            session_id: id,
            created_at,
            updated_at,
        };
        Ok(Page { items: rows.into_iter().map(info).collect(), next_cursor })
    }

    /// One of the actor's sessions.
    pub async fn session(&self, actor: &Actor, id: &str) -> Result<Session, Error> {
        check_id("a session id", id)?;
        let row = self.engine.store.backend.session(&Owner::of(actor), id).await?;
        let row = row.ok_or_else(|| Error::not_found("session", id))?;
        Ok(Session { engine: Arc::clone(&self.engine), row })
    }
}

/// One conversation. All that it offers is projected from its log.
#[derive(Clone)]
pub struct Session {
    engine: Arc<Engine>,
    row: SessionRow,
}

impl Session {
    /// Its id.
    pub fn id(&self) -> &str {
        &self.row.id
    }

    /// What was said, oldest first. It has no prompts and nothing that a hook added.
    pub async fn transcript(&self) -> Result<Vec<TranscriptItem>, Error> {
        self.log().entries(0).map_ok(TranscriptItem::from_entry).try_concat().await
    }

    /// The events after `after`, then new ones as they happen, until the agent shuts down or the
    /// session is deleted. Following again from the last id seen gives no gap and no repeat.
    pub fn events(&self, after: EventId) -> impl Stream<Item = Result<Event, Error>> + use<> {
        let engine = Arc::clone(&self.engine);
        let feed = engine.feeds.open(self.row.no);
        let mut reader = Reader::new(self.log(), Arc::clone(&feed), after);
        async_stream::try_stream! {
            loop {
                let (changed, closed) = (feed.changed.notified(), engine.closed.is_cancelled());
                match reader.try_next().await {
                    Ok(Some(event)) => yield event,
                    Err(Error::Deleted) => break,
                    _ if closed => break,
                    Ok(None) => engine.await_news(changed).await,
                    Err(error) => Err(error)?,
                }
            }
        }
    }

    /// Fails if `id` lies beyond the log as it was when this handle was made, as an id from
    /// another session may. Following from there would wait in silence.
    pub fn check_event_id(&self, id: EventId) -> Result<(), Error> {
        let unknown = || Error::Invalid(format!("this session has no event `{id}`"));
        (id.seq <= self.row.last_seq).then_some(()).ok_or_else(unknown)
    }

    /// The raw log, as one line of JSON for each event. It holds prompts.
    pub fn export(&self) -> impl Stream<Item = Result<String, Error>> + use<> {
        self.log().lines(0)
    }

    /// Every request that was sent to a model, rebuilt exactly.
    pub fn requests(&self) -> impl Stream<Item = Result<ModelRequest, Error>> + use<> {
        let mut replay = Replay::default();
        self.log()
            .entries(0)
            .try_filter_map(move |entry| ready(replay.apply(entry).map_err(Into::into)))
    }

    /// Copies the session up to the end of a turn, by default the last that has ended, and gives
    /// the copy's id.
    pub async fn fork(&self, turn_id: Option<&str>) -> Result<String, Error> {
        let last_end = self.log().entries(0).try_fold(None, |found, entry| {
            let is_end = matches!(entry.event, LogEvent::TurnEnded { .. });
            let is_wanted = turn_id.is_none_or(|id| *id == *entry.turn_id);
            ready(Ok(if is_end && is_wanted { Some(entry.seq) } else { found }))
        });
        let through = match (last_end.await?, turn_id) {
            (None, Some(turn_id)) => return Err(Error::not_found("finished turn", turn_id)),
            (end, _) => end.unwrap_or(0),
        };
        let id = new_id();
        let forked = self.engine.store.backend.fork(self.row.no, through, id.clone()).await?;
        forked.then_some(id).ok_or(Error::Deleted)
    }

    /// Cancels its turns, and removes its log and its invocations.
    pub async fn delete(self) -> Result<(), Error> {
        self.engine.delete(self.row.no).await
    }

    fn log(&self) -> Log {
        self.engine.log(self.row.no)
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").field("id", &self.row.id).finish_non_exhaustive()
    }
}
