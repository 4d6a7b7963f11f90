use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;
use tokio::sync::futures::Notified;

use tracing::Span;

use super::{
    engine::{Accepted, Engine},
    request::TurnRequest,
};
use crate::{
    error::{Error, check_id},
    execution::Execution,
    json,
    model::{AssistantMessage, FinishReason, Message, RouteId, Usage},
    record::{Omission, Outcome, TurnError, TurnStatus, Wait},
    session::{Event, EventId, EventKind, Feed, Reader, Said},
    store::{Lookup, Owner, StoreError},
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
    /// The one that was asked for.
    invocation_id: String,
    /// The turn that it is following now: that one, one that it has joined, or a later one of its job.
    turn: Accepted,
    /// The tokens of the turns that it has followed before.
    usage: Usage,
    /// What those turns left out.
    omissions: Vec<Omission>,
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
    /// What the job waits for, if that is why the turn ended.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub waiting_for: Vec<Wait>,
    /// The attachments that the model was first not shown in this turn, which the user should be told.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub omissions: Vec<Omission>,
    /// Summed over the steps.
    pub usage: Usage,
    /// The model that gave the last answer, which may be a fallback.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub route: Option<RouteId>,
    /// The last answer.
    #[serde(serialize_with = "as_said")]
    pub message: AssistantMessage,
    /// The same as a value that fits the [output schema](TurnRequest::output_schema), if the job has
    /// one and is not waiting.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<Value>,
}

impl Reply {
    /// The [`output`](Self::output) as a `T`. If there is none, or `T` demands more than its schema
    /// says, the error is [`TurnError::OutputInvalid`].
    pub fn output_as<'a, T: Deserialize<'a>>(&'a self) -> Result<T, Error> {
        let invalid = |fault: String| TurnError::OutputInvalid { faults: vec![fault] };
        let missing = || invalid("there is none, since its job waits or has no schema".to_owned());
        let output = self.output.as_ref().ok_or_else(missing)?;
        Ok(T::deserialize(output).map_err(|error| invalid(error.to_string()))?)
    }
}

fn as_said<S: Serializer>(message: &AssistantMessage, serializer: S) -> Result<S::Ok, S::Error> {
    Said::from_message(Message::Assistant(message.clone())).serialize(serializer)
}

impl Turn {
    /// Runs as a task of the engine's, so a caller that leaves cannot strand an accepted turn.
    pub(crate) async fn start(engine: Arc<Engine>, request: TurnRequest) -> Result<Self, Error> {
        let attached = request.input.options.attached;
        let (turn, start_worker) = engine.submit(request).await?;
        let mut handle = Self::following(engine, turn);
        handle.attached = attached;
        if !Span::current().is_disabled() {
            handle.engine.callers.lock().insert(handle.turn_id().to_owned(), Span::current());
        }
        start_worker();
        Ok(handle)
    }

    /// The turn of an invocation that has been accepted before.
    pub(crate) async fn find(engine: Arc<Engine>, owner: Owner, id: &str) -> Result<Self, Error> {
        check_id("an invocation id", id)?;
        let row = engine.store.backend.turn(&owner, id).await?;
        let row = row.ok_or_else(|| Error::not_found("invocation", id))?;
        Ok(Self::following(engine, Accepted { owner, invocation_id: id.to_owned(), row }))
    }

    fn following(engine: Arc<Engine>, turn: Accepted) -> Self {
        let (session, after) = (turn.row.session, EventId::after(turn.row.after_seq));
        let feed = engine.feeds.open(session);
        feed.watch.doubt();
        Self {
            reader: Reader::new(engine.log(session), Arc::clone(&feed), after),
            failures_before: feed.failures(),
            invocation_id: turn.invocation_id.clone(),
            usage: Usage::default(),
            omissions: Vec::new(),
            attached: false,
            saw_end: false,
            engine,
            turn,
            feed,
        }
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
        &self.invocation_id
    }

    /// The next event, from the turn's start however late this is first called. `None` follows
    /// [`TurnFinished`](EventKind::TurnFinished). It is safe to cancel.
    pub async fn next_event(&mut self) -> Result<Option<Event>, Error> {
        let feed = Arc::clone(&self.feed);
        while !self.saw_end {
            let (changed, settled) = (feed.changed.notified(), feed.turn_settled.notified());
            let outcome = self.outcome()?;
            if let Some(Outcome::Joined { invocation }) = &outcome {
                self.move_to(invocation).await?;
                continue;
            } else if outcome.is_some() {
                self.reader.confirm_with_store();
            }
            let mut event = self.reader.try_next().await?;
            while let Some(other) = event.take_if(|it| *it.turn_id != *self.turn_id()) {
                if matches!(&other.kind, EventKind::TurnSteered { invocation_id, .. } if *invocation_id == self.invocation_id)
                {
                    self.move_on().await?;
                    return Ok(Some(other));
                }
                event = self.reader.try_next().await?;
            }
            // If it had ended before that read, it never reached the log.
            match event.or_else(|| outcome.map(|outcome| self.end_event(&outcome))) {
                Some(Event { kind: EventKind::TurnFinished { waiting_for, .. }, .. })
                    if is_waited_through(&waiting_for) =>
                {
                    self.move_on().await?;
                }
                Some(event) => {
                    self.saw_end = matches!(event.kind, EventKind::TurnFinished { .. });
                    return Ok(Some(event));
                }
                None => {
                    // Each wake-up costs a query, so a queued turn sleeps through the chunks of another.
                    let is_queued = feed.writing().is_some_and(|other| *other != *self.turn_id());
                    self.watch(if is_queued { settled } else { changed }).await?;
                }
            }
        }
        Ok(None)
    }

    /// Waits for the answer, which is stored before this returns.
    pub async fn finish(self) -> Result<Reply, Error> {
        self.finish_beyond(is_waited_through).await
    }

    /// Waits for the end of the whole job, through every approval and deferred result and on
    /// whichever hosts its turns run. The reply has the tokens of all those turns. If a wait expires,
    /// the error is [`TurnError::Expired`](crate::TurnError::Expired).
    pub async fn finish_job(self) -> Result<Reply, Error> {
        self.finish_beyond(|waits| !waits.is_empty()).await
    }

    async fn finish_beyond(mut self, is_followed: fn(&[Wait]) -> bool) -> Result<Reply, Error> {
        loop {
            match self.end().await? {
                Outcome::Unanswered { error } => return Err(error.into()),
                Outcome::Completed {
                    steps,
                    answer,
                    message_seq,
                    output_seq,
                    waiting_for,
                    route,
                    omissions,
                } if !is_followed(&waiting_for) => {
                    let message = match message_seq {
                        Some(seq) => self.reader.message(seq).await?,
                        None => answer.message,
                    };
                    let output = match output_seq {
                        Some(seq) => Some(self.reader.output(seq).await?),
                        None => None,
                    };
                    self.usage += answer.usage;
                    self.omissions.extend(omissions);
                    return Ok(Reply {
                        invocation_id: self.invocation_id().to_owned(),
                        session_id: self.session_id().to_owned(),
                        turn_id: self.turn_id().to_owned(),
                        steps,
                        finish_reason: answer.finish_reason,
                        waiting_for,
                        omissions: std::mem::take(&mut self.omissions),
                        usage: self.usage,
                        route,
                        message,
                        output,
                    });
                }
                _ => self.move_on().await?,
            }
        }
    }

    /// Asks for the turn to stop. It then finishes as cancelled, unless it has an answer by then.
    pub async fn cancel(&self) -> Result<(), Error> {
        self.engine.cancel(&self.turn.owner, self.invocation_id()).await
    }

    /// The outcome of the turn that it is following, once that has one.
    async fn end(&mut self) -> Result<Outcome, Error> {
        let feed = Arc::clone(&self.feed);
        loop {
            let settled = feed.turn_settled.notified();
            match self.outcome()? {
                Some(outcome) => return Ok(outcome),
                None => self.watch(settled).await?,
            }
        }
    }

    /// Follows the turn that this one has joined, or the one in which its job goes on.
    async fn move_on(&mut self) -> Result<(), Error> {
        let (answer, waiting_for, omissions) = match self.end().await? {
            Outcome::Joined { invocation } => return self.move_to(&invocation).await,
            Outcome::Completed { answer, waiting_for, omissions, .. } => {
                (answer, waiting_for, omissions)
            }
            Outcome::Unanswered { error } => return Err(error.into()),
        };
        let (engine, feed) = (Arc::clone(&self.engine), Arc::clone(&self.feed));
        // Of several waits, whichever ends last leads on to the model.
        while let Some(wait) = waiting_for.first() {
            let (settled, is_closed) = (feed.turn_settled.notified(), engine.closed.is_cancelled());
            let found = engine.find(Lookup::Id(&wait.id)).await;
            let execution = found
                .map_err(|error| if is_closed { Error::ShuttingDown } else { error.into() })?;
            match execution.as_ref().map(|it| (it.is_done(), it.continuation())) {
                Some((_, Some(invocation))) => {
                    self.move_to(invocation).await?;
                    break;
                }
                Some((false, _)) if is_closed => return Err(Error::ShuttingDown),
                Some((false, _)) => {
                    // No host may be sweeping, and whoever awaits the job must still hear the end.
                    let due = execution.filter(Execution::is_overdue);
                    if let Some(mut wait) = due
                        && wait.expire().await?
                    {
                        continue;
                    }
                    engine.await_news(&feed, settled).await;
                }
                _ => return Err(Error::Deleted),
            }
        }
        self.usage += answer.usage;
        self.omissions.extend(omissions);
        Ok(())
    }

    async fn move_to(&mut self, invocation_id: &str) -> Result<(), Error> {
        let row = self.engine.store.backend.turn(&self.turn.owner, invocation_id).await?;
        self.let_go();
        self.feed.watch.doubt();
        (self.turn.row, self.turn.invocation_id) =
            (row.ok_or(Error::Deleted)?, invocation_id.to_owned());
        Ok(())
    }

    fn let_go(&self) {
        self.engine.callers.lock().remove(self.turn_id());
        self.engine.takeover.awaited.lock().remove(self.turn_id());
    }

    fn end_event(&self, outcome: &Outcome) -> Event {
        let kind = EventKind::TurnFinished {
            status: TurnStatus::of(outcome.error()),
            finish_reason: outcome.finish_reason(),
            waiting_for: outcome.waiting_for().to_vec(),
            usage: None,
            route: None,
            error: outcome.error().cloned(),
        };
        Event { id: self.reader.cursor(), kind, turn_id: self.turn_id().into() }
    }

    fn outcome(&self) -> Result<Option<Outcome>, StoreError> {
        Ok(self.turn.row.outcome.as_deref().map(json::decode).transpose()?)
    }

    /// Waits until there may be more to read, or finds the outcome.
    async fn watch(&mut self, news: Notified<'_>) -> Result<(), Error> {
        let Self { engine, turn, feed, .. } = self;
        // This host's own worker tells of all that it does. Anyone else's is only in the store.
        if feed.writing().as_deref() == Some(&turn.row.turn_id) {
            news.await;
            return Ok(());
        }
        if let Some(outcome) = feed.outcome(&turn.row.turn_id) {
            turn.row.outcome = Some(outcome);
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
            engine.takeover.awaited.lock().insert(turn.row.turn_id.clone());
            engine.adopt(turn.row.session).await?;
        }
        engine.await_news(feed, news).await;
        Ok(())
    }
}

fn is_waited_through(waits: &[Wait]) -> bool {
    !waits.is_empty() && waits.iter().all(|wait| wait.waited_through)
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.let_go();
        let has_ended =
            self.outcome().ok().flatten().is_some_and(|it| !is_waited_through(it.waiting_for()));
        if self.attached && !self.saw_end && !has_ended {
            let engine = Arc::clone(&self.engine);
            let (owner, invocation_id) = (self.turn.owner.clone(), self.invocation_id().to_owned());
            self.engine.spawn(async move { engine.cancel(&owner, &invocation_id).await });
        }
    }
}

impl fmt::Debug for Turn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Turn").field("turn_id", &self.turn_id()).finish_non_exhaustive()
    }
}
