use std::{fmt, sync::Arc, time::SystemTime};

use futures::{Stream, TryStreamExt, future::ready};
use harness_core::{Actor, KeyedLock};
use serde::Serialize;

use super::{
    Agent, fork,
    paging::{Paged, Paging},
};
use crate::{
    error::{Error, check_id, new_id},
    json,
    model::{Attachment, ModelRequest},
    record::system_time,
    session::{Event, EventId, Log, Reader, Replay, SessionPart, TranscriptItem},
    store::{Owner, SessionNo, SessionRow},
    turn::Engine,
};

/// A session in a list. It serialises as the HTTP API lists it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SessionInfo {
    session_id: String,
    title: String,
    created_at: jiff::Timestamp,
    updated_at: jiff::Timestamp,
}

impl SessionInfo {
    /// The session's id.
    pub fn id(&self) -> &str {
        &self.session_id
    }

    /// The first 80 characters of its first message, as one line.
    pub fn title(&self) -> &str {
        &self.title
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
    /// The actor's sessions, newest first.
    pub async fn sessions(
        &self,
        actor: &Actor,
        paging: Paging,
    ) -> Result<Paged<SessionInfo>, Error> {
        let info = |SessionRow { no, id, title, created_at, updated_at, .. }| {
            (no, SessionInfo { session_id: id, title, created_at, updated_at })
        };
        let read = |before: Option<SessionNo>, limit| async move {
            let (backend, before) = (&self.engine.store.backend, before.unwrap_or(SessionNo::MAX));
            Ok(backend
                .sessions(&Owner::of(actor), before, limit)
                .await?
                .into_iter()
                .map(info)
                .collect())
        };
        paging.read(read).await
    }

    /// One of the actor's sessions.
    pub async fn session(&self, actor: &Actor, id: &str) -> Result<Session, Error> {
        check_id("a session id", id)?;
        let row = self.engine.store.backend.session(&Owner::of(actor), id).await?;
        let row = row.ok_or_else(|| Error::not_found("session", id))?;
        let (engine, forks) = (Arc::clone(&self.engine), Arc::clone(&self.forks));
        Ok(Session { engine, forks, actor: Arc::new(actor.clone()), row })
    }
}

/// One conversation. All that it offers is projected from its log.
///
/// ```
/// use harness_agent::TurnRequest;
/// use harness_core::Actor;
///
/// # use harness_agent::testing::{Script, TestAgent};
/// # #[tokio::main] async fn main() -> Result<(), harness_core::BoxError> {
/// # let agent = TestAgent::builder().script([Script::text("Hello.")]).start().await?;
/// let ada = Actor::user("ada");
/// agent.ask(TurnRequest::new(ada.clone(), "Hi!").session("first")).await?;
///
/// let first = agent.session(&ada, "first").await?;
/// let copy = agent.session(&ada, &first.fork(None).await?).await?;
/// first.delete().await?;
/// assert_eq!(copy.transcript().await?.len(), 2);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Session {
    pub(super) engine: Arc<Engine>,
    forks: Arc<KeyedLock<Owner>>,
    pub(super) actor: Arc<Actor>,
    pub(crate) row: SessionRow,
}

impl Session {
    /// Its id.
    pub fn id(&self) -> &str {
        &self.row.id
    }

    /// What was said, oldest first. It has no prompts and nothing that a hook added. To read a
    /// session of any size in little memory, use [`whole`](Self::whole).
    pub async fn transcript(&self) -> Result<Vec<TranscriptItem>, Error> {
        self.whole().transcript().try_collect().await
    }

    /// All of its turns, to read as streams.
    pub fn whole(&self) -> SessionPart {
        SessionPart { log: self.log(), after_seq: 0, last_seq: u64::MAX }
    }

    /// Its last turns, at a cost that does not grow with the session. The limit counts turns, and
    /// the part's cursor leads to the turns before it.
    pub async fn recent(&self, paging: Paging) -> Result<SessionPart, Error> {
        let (turns, cursor) = paging.parse::<u64>()?;
        // The log may have grown since this handle was made.
        let end = self.log().end().await?.last_seq;
        if cursor.is_some_and(|cursor| cursor > end) {
            return Err(Error::Invalid("that is not a cursor of this session".to_owned()));
        }
        let last_seq = cursor.unwrap_or(end);
        let after_seq = self.log().before_last_turns(turns, last_seq).await?;
        Ok(SessionPart { log: self.log(), after_seq, last_seq })
    }

    /// The transcript of the [`recent`](Self::recent) turns, oldest first.
    pub async fn recent_transcript(&self, paging: Paging) -> Result<Paged<TranscriptItem>, Error> {
        let part = self.recent(paging).await?;
        Ok(Paged { items: part.transcript().try_collect().await?, next_cursor: part.next_cursor() })
    }

    /// The stored events of the [`recent`](Self::recent) turns. To go on from the first page, follow
    /// [`events`](Self::events) from the id of its last one.
    pub async fn recent_events(&self, paging: Paging) -> Result<Paged<Event>, Error> {
        let part = self.recent(paging).await?;
        Ok(Paged { items: part.events().try_collect().await?, next_cursor: part.next_cursor() })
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
                    Ok(None) => engine.await_news(&feed, changed).await,
                    Err(error) => Err(error)?,
                }
            }
        }
    }

    /// Fails if `id` lies beyond the log as it was when this session was opened, as an id from
    /// another session may. Check a client's id, since [`events`](Self::events) would wait in silence.
    pub fn check_event_id(&self, id: EventId) -> Result<(), Error> {
        let unknown = || Error::Invalid(format!("this session has no event `{id}`"));
        (id.seq <= self.row.last_seq).then_some(()).ok_or_else(unknown)
    }

    /// An attachment that one of its messages or results refers to, with its bytes and no name.
    pub async fn attachment(&self, hash: &str) -> Result<Attachment, Error> {
        check_id("a hash", hash)?;
        let data = self.engine.store.load(self.row.no, hash).await?.unwrap_or_default();
        let found = json::offload(data.len(), || Attachment::new(data)).await.ok();
        found.filter(|it| it.hash() == hash).ok_or_else(|| Error::not_found("attachment", hash))
    }

    /// The raw log, as one line of JSON for each event. It holds prompts, and the first reference
    /// to each attachment has its bytes.
    pub fn export(&self) -> impl Stream<Item = Result<String, Error>> + use<> {
        self.log().export(self.engine.in_flight.empty_share(&self.actor))
    }

    /// Every request that was sent to a model, those for summaries too, rebuilt exactly. Their
    /// attachments are references.
    pub fn requests(&self) -> impl Stream<Item = Result<ModelRequest, Error>> + use<> {
        let mut replay = Replay::default();
        self.log()
            .entries(0)
            .try_filter_map(move |entry| ready(replay.apply(entry).map_err(Into::into)))
    }

    /// Copies the session up to the end of a turn, by default the last that has ended, and gives
    /// the copy's id. The copy shows how each approval or deferred call stands now, and one that
    /// still waits stays the original's.
    pub async fn fork(&self, turn_id: Option<&str>) -> Result<String, Error> {
        // A fork reads its whole source. So that this takes little of a host, they take turns.
        let _guard = self.forks.lock(Owner::of(&self.actor)).await;
        let prefix = fork::prefix(&self.engine, self.log(), turn_id).await?;
        let id = new_id();
        let forked = self.engine.store.backend.fork(self.row.no, prefix, id.clone()).await?;
        forked.then_some(id).ok_or(Error::Deleted)
    }

    /// Cancels its turns, ends what it waits for, and removes its log and its invocations.
    pub async fn delete(self) -> Result<(), Error> {
        // On a task of its own, since it takes several steps, and its caller may leave.
        let engine = Arc::clone(&self.engine);
        let deleting = self.engine.spawn(async move { engine.delete(self.row.no).await });
        deleting.await.unwrap_or(Err(Error::ShuttingDown))
    }

    pub(super) fn log(&self) -> Log {
        self.engine.log(self.row.no).counted(&self.engine.in_flight, &self.actor)
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").field("id", &self.row.id).finish_non_exhaustive()
    }
}
