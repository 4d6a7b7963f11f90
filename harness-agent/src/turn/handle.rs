use std::{fmt, sync::Arc};

use serde::{Serialize, Serializer};
use tokio::sync::futures::Notified;

use tracing::Span;

use super::{
    engine::{Accepted, Engine},
    request::TurnRequest,
};
use crate::{
    error::Error,
    json,
    model::{AssistantMessage, FinishReason, Message, Usage},
    record::{Outcome, TurnStatus},
    session::{Event, EventId, EventKind, Feed, Reader, Said},
    store::StoreError,
};

/// A turn that is safely in its session's inbox.
///
/// Read its events with [`next_event`](Self::next_event), at any pace, or go straight to
/// [`finish`](Self::finish). Dropping it does not stop the turn, unless that is
/// [attached](TurnRequest::attached).
///
/// ```
/// use harness_agent::{EventKind, TurnRequest};
/// use harness_core::Actor;
///
/// # use harness_agent::testing::{Script, TestAgent};
/// # #[tokio::main] async fn main() -> Result<(), harness_core::BoxError> {
/// # let agent = TestAgent::builder().script([Script::text("Hel").then_text("lo.")]).start().await?;
/// let mut turn = agent.start(TurnRequest::new(Actor::user("ada"), "Hi!")).await?;
/// let mut shown = String::new();
/// while let Some(event) = turn.next_event().await? {
///     if let EventKind::Text { delta, .. } = event.kind {
///         shown += &delta;
///     }
/// }
/// assert_eq!(turn.finish().await?.message.content, shown);
/// # Ok(()) }
/// ```
pub struct Turn {
    engine: Arc<Engine>,
    turn: Accepted,
    feed: Arc<Feed>,
    reader: Reader,
    failures_before: u64,
    attached: bool,
    saw_end: bool,
}

/// A turn's answer. It serialises as the HTTP API sends it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Reply {
    /// The id under which the answer can be had again.
    pub invocation_id: String,
    /// The session.
    pub session_id: String,
    /// The turn.
    pub turn_id: String,
    /// How many answers the model gave.
    pub steps: u32,
    /// Why the last one ended.
    pub finish_reason: FinishReason,
    /// Summed over the steps.
    pub usage: Usage,
    /// The last one.
    #[serde(serialize_with = "as_said")]
    pub message: AssistantMessage,
}

fn as_said<S: Serializer>(message: &AssistantMessage, serializer: S) -> Result<S::Ok, S::Error> {
    Said::from_message(Message::Assistant(message.clone())).serialize(serializer)
}

impl Turn {
    /// Runs as a task of the engine's, so a caller that leaves cannot strand an accepted turn.
    pub(crate) async fn start(engine: Arc<Engine>, request: TurnRequest) -> Result<Self, Error> {
        let attached = request.input.attached;
        let (turn, start_worker) = engine.submit(request).await?;
        let session = turn.row.session;
        let feed = engine.feeds.open(session);
        let after = EventId::after(turn.row.after_seq);
        let handle = Self {
            reader: Reader::new(engine.log(session), Arc::clone(&feed), after),
            failures_before: feed.failures(),
            attached,
            saw_end: false,
            engine,
            turn,
            feed,
        };
        if !Span::current().is_disabled() {
            handle.engine.callers.lock().insert(handle.turn_id().to_owned(), Span::current());
        }
        start_worker();
        Ok(handle)
    }

    /// The session, which was created if the request named none.
    pub fn session_id(&self) -> &str {
        &self.turn.row.session_id
    }

    /// The id that its events carry.
    pub fn turn_id(&self) -> &str {
        &self.turn.row.turn_id
    }

    /// The id that joins or cancels it.
    pub fn invocation_id(&self) -> &str {
        &self.turn.invocation_id
    }

    /// The next event, from the turn's start however late this is first called. `None` follows
    /// [`TurnFinished`](EventKind::TurnFinished). It is safe to cancel.
    pub async fn next_event(&mut self) -> Result<Option<Event>, Error> {
        let feed = Arc::clone(&self.feed);
        while !self.saw_end {
            let (changed, settled) = (feed.changed.notified(), feed.turn_settled.notified());
            if self.turn.row.outcome.is_some() {
                self.reader.confirm_with_store();
            }
            while let Some(event) = self.reader.try_next().await? {
                if *event.turn_id == *self.turn_id() {
                    self.saw_end = matches!(event.kind, EventKind::TurnFinished { .. });
                    return Ok(Some(event));
                }
            }
            // It had ended before that read, so it never reached the log.
            if let Some(outcome) = self.outcome()? {
                self.saw_end = true;
                let (status, error) = (TurnStatus::of(outcome.error()), outcome.error().cloned());
                let finish_reason = outcome.finish_reason();
                let kind = EventKind::TurnFinished { status, finish_reason, error };
                let (id, turn_id) = (self.reader.cursor(), self.turn_id().into());
                return Ok(Some(Event { id, kind, turn_id }));
            }
            // Each wake-up costs a query, so a queued turn sleeps through the chunks of another.
            let is_queued = feed.writing().is_some_and(|other| *other != *self.turn_id());
            self.watch(if is_queued { settled } else { changed }).await?;
        }
        Ok(None)
    }

    /// Waits for the answer, which is stored before this returns.
    pub async fn finish(mut self) -> Result<Reply, Error> {
        let feed = Arc::clone(&self.feed);
        let outcome = loop {
            let settled = feed.turn_settled.notified();
            match self.outcome()? {
                Some(outcome) => break outcome,
                None => self.watch(settled).await?,
            }
        };
        match outcome {
            Outcome::Unanswered { error } => Err(error.into()),
            Outcome::Completed { steps, answer } => Ok(Reply {
                invocation_id: self.invocation_id().to_owned(),
                session_id: self.session_id().to_owned(),
                turn_id: self.turn_id().to_owned(),
                steps,
                finish_reason: answer.finish_reason,
                usage: answer.usage,
                message: answer.message,
            }),
        }
    }

    /// Asks for the turn to stop. It then finishes as cancelled, unless it has an answer by then.
    pub async fn cancel(&self) -> Result<(), Error> {
        self.engine.cancel_owned(&self.turn.owner, self.invocation_id()).await
    }

    fn outcome(&self) -> Result<Option<Outcome>, StoreError> {
        Ok(self.turn.row.outcome.as_deref().map(json::decode).transpose()?)
    }

    /// Waits until there may be more to read, or finds the outcome in the store.
    async fn watch(&mut self, news: Notified<'_>) -> Result<(), Error> {
        let Self { engine, turn, feed, .. } = self;
        // This host's own worker tells of all that it does. Anyone else's must be polled for.
        if feed.writing().as_deref() == Some(&turn.row.turn_id) {
            news.await;
            return Ok(());
        }
        let closed = engine.closed.is_cancelled();
        let row = engine.store.backend.turn(&turn.owner, &turn.invocation_id).await;
        let row = row.map_err(|error| if closed { Error::ShuttingDown } else { error.into() })?;
        turn.row = row.filter(|row| row.turn_id == turn.row.turn_id).ok_or(Error::Deleted)?;
        if turn.row.outcome.is_some() {
            return Ok(());
        } else if closed {
            return Err(Error::ShuttingDown);
        }
        // In this order, or a worker that has just failed would be started again at once.
        let is_idle = engine.worker(turn.row.session).is_none();
        feed.failure_after(self.failures_before).map_or(Ok(()), Err)?;
        if is_idle {
            engine.remit.awaited.lock().insert(turn.row.turn_id.clone());
            engine.adopt(turn.row.session).await?;
        }
        engine.await_news(news).await;
        Ok(())
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.engine.callers.lock().remove(self.turn_id());
        self.engine.remit.awaited.lock().remove(self.turn_id());
        if self.attached && !self.saw_end && self.turn.row.outcome.is_none() {
            let engine = Arc::clone(&self.engine);
            let (owner, invocation_id) = (self.turn.owner.clone(), self.invocation_id().to_owned());
            self.engine.spawn(async move { engine.cancel_owned(&owner, &invocation_id).await });
        }
    }
}

impl fmt::Debug for Turn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Turn").field("turn_id", &self.turn_id()).finish_non_exhaustive()
    }
}
