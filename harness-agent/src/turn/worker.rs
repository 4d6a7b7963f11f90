//! The holder of a session's lease, which works through its inbox.

use std::{
    ops::ControlFlow,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
};

use futures::TryStreamExt;
use harness_core::{Cause, Share};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use tracing::{Instrument, Span};

use super::{
    engine::Engine,
    request::TurnInfo,
    room::{NoRoom, Room},
    run::Run,
    spans,
};
use crate::{
    compaction::Compactor,
    error::Error,
    json,
    record::{Input, Queued, TurnError},
    session::{Feed, History, Interrupted, Journal},
    store::{Flags, Owner, SessionLease, StoreError, Work},
};

/// The turn at the head of the inbox, whose request may be unreadable.
pub(super) type Head = Work<Result<Queued, StoreError>>;

pub(super) struct Worker {
    pub(super) lease: SessionLease,
    halt: CancellationToken,
    /// Fires once it is off the engine's list.
    pub(super) gone: CancellationToken,
    running: Mutex<Option<(Arc<str>, CancellationToken)>>,
    /// Whether it is worth looking for steers and notes.
    steered: AtomicBool,
    /// While a turn runs, the memory for the steers that it will read all at once.
    steers: Mutex<Option<Vec<Share>>>,
}

/// Why a turn cannot begin.
enum Unready {
    NoRoom(NoRoom),
    Failed(Error),
}

impl Worker {
    pub(super) fn new(lease: SessionLease, halt: CancellationToken) -> Self {
        Self {
            lease,
            halt,
            gone: CancellationToken::new(),
            running: Mutex::default(),
            steered: AtomicBool::new(false),
            steers: Mutex::default(),
        }
    }

    /// Stops work on the session, leaving its turns to whoever holds it next.
    pub(super) fn halt(&self) {
        self.halt.cancel();
    }

    /// Passes on what has been asked of the running turn, if that is `turn_id` or none is named.
    pub(super) fn flag(&self, turn_id: Option<&str>, flags: Flags) {
        let running = self.running.lock();
        if let Some((_, cancel)) =
            running.as_ref().filter(|(id, _)| turn_id.is_none_or(|it| **id == *it))
        {
            self.steered.fetch_or(flags.steered || flags.noted, Ordering::Relaxed);
            if flags.cancelled {
                cancel.cancel();
            }
        }
    }

    pub(super) fn keep_for_steer(&self, room: Option<Room>) {
        if let Some(steers) = &mut *self.steers.lock() {
            steers.extend(room.map(Room::into_memory));
        }
    }

    pub(super) async fn serve(
        self: Arc<Self>,
        engine: Arc<Engine>,
        feed: Arc<Feed>,
        claimed: Option<Head>,
        mut room: Option<Room>,
    ) {
        let session = self.lease.session;
        // Boxed, or the task would have room for it twice.
        let drain = Box::pin(self.drain(&engine, &feed, claimed, &mut room));
        // A worker that stayed listed after a panic would have its lease renewed for ever.
        let drained = Cause::catch(async { Ok(drain.await) }).await;
        feed.end(self.lease, None);
        match drained {
            Ok(Ok(()) | Err(Interrupted::Fenced)) => {}
            Ok(Err(Interrupted::Store(error))) => {
                tracing::warn!("a turn stopped, and will go on from its log: {error}");
                feed.fail(error);
            }
            Err(panic) => tracing::error!("a turn will go on from its log after it {panic}"),
        }
        let mut workers = engine.workers.lock();
        if workers.get(&session).is_some_and(|worker| Arc::ptr_eq(worker, &self)) {
            workers.remove(&session);
        }
        self.gone.cancel();
    }

    async fn drain(
        &self,
        engine: &Engine,
        feed: &Arc<Feed>,
        mut claimed: Option<Head>,
        room: &mut Option<Room>,
    ) -> Result<(), Interrupted> {
        let backend = &engine.store.backend;
        while !engine.closing.is_cancelled() && !self.halt.is_cancelled() {
            let head = match claimed.take() {
                None => match backend.next(&engine.host, self.lease).await? {
                    Some(work) => Some(json::offload(work.request.len(), || decoded(work)).await),
                    None => None,
                },
                claimed => claimed,
            };
            let Some(work) = head else { return Ok(()) };
            // Any host may end a turn that is cancelled or unreadable, since that runs nothing.
            let declines = |turn| engine.declines(self.lease.session, &work.turn_id, turn);
            if !work.cancelled && work.request.as_ref().is_ok_and(declines) {
                return Ok(backend.leave(self.lease).await?);
            }
            let flow = Box::pin(self.work(engine, feed, work, room)).await;
            *self.steers.lock() = None;
            if flow?.is_break() {
                return Ok(());
            }
        }
        Ok(backend.release(self.lease).await?)
    }

    /// Breaks if the turn's last commit has freed the lease. If there is no room for the turn, it
    /// leaves it in the inbox and only waits.
    async fn work(
        &self,
        engine: &Engine,
        feed: &Arc<Feed>,
        work: Head,
        room: &mut Option<Room>,
    ) -> Result<ControlFlow<()>, Interrupted> {
        let Work { request: queued, last_seq, summary_seq, .. } = work;
        let (turn_id, cancel): (Arc<str>, _) =
            (work.turn_id.as_str().into(), self.halt.child_token());
        *self.running.lock() = Some((Arc::clone(&turn_id), cancel.clone()));
        if work.cancelled {
            cancel.cancel();
        }
        let journal = |history| {
            let lease = (engine.store.clone(), engine.host.clone(), self.lease);
            Journal::open(lease, Arc::clone(feed), Arc::clone(&turn_id), history)
        };

        let loaded = match queued {
            Err(error) => Err(error.into()),
            Ok(queued) => {
                let room = room.get_or_insert_with(|| Room::empty(engine, &queued.actor));
                let ends = (last_seq, summary_seq);
                let mut history = self.history(engine, ends, &queued.input, room).await;
                if work.cancelled && matches!(history, Err(Unready::NoRoom(_))) {
                    room.overdraw(engine).await;
                    history = self.history(engine, ends, &queued.input, room).await;
                }
                match history {
                    Ok(history) => Ok((queued, history, room)),
                    Err(Unready::Failed(error)) => {
                        room.free_memory();
                        Err(error)
                    }
                    Err(Unready::NoRoom(wanted)) => {
                        drop(queued);
                        let waiting = cancel.run_until_cancelled(room.wait(wanted));
                        engine.closing.run_until_cancelled(waiting).await;
                        return Ok(ControlFlow::Continue(()));
                    }
                }
            }
        };
        let (queued, history, room) = match loaded {
            // Another host has the session. No append would succeed, but on a later history
            // this turn's message could still answer a question that it was not meant for.
            Ok((_, history, _)) if history.last_seq > last_seq => return Err(Interrupted::Fenced),
            Ok(loaded) => loaded,
            // Trying again cannot help, so the turn ends, in the inbox alone.
            Err(Error::Store(StoreError::Unreadable(message))) => {
                let outcome = TurnError::Unreadable { message }.into();
                let mut journal = journal(History::skipping(last_seq));
                journal.commit_outcome(&outcome).await?;
                return Ok(flow(&journal));
            }
            Err(Error::Store(error)) => return Err(error.into()),
            Err(_) => return Err(Interrupted::Fenced),
        };
        let Queued { actor, session_id, route, input: Input { item, options }, .. } = queued;
        *self.steers.lock() = Some(Vec::new());
        let mut journal = journal(history);
        journal.owner = Some(Owner::of(&actor));
        journal.recover_drafts().await?;
        let info = TurnInfo {
            actor: Arc::new(actor),
            session_id: session_id.into(),
            turn_id: Arc::clone(&turn_id),
            route,
            scope: options.scope.clone(),
            log: journal.turn_log().clone(),
        };
        let caller = engine.callers.lock().remove(&*turn_id).unwrap_or_else(Span::none);
        let span = spans::turn(&caller, &info, engine.settings().trace_actor_ids);
        drop(caller);
        let run = Run {
            executor: engine,
            pipeline: &engine.pipeline,
            settings: engine.settings(),
            journal: &mut journal,
            room: &mut *room,
            info: Arc::new(info),
            invocation_id: work.invocation_id,
            options,
            steered: &self.steered,
            cancel,
            halt: &self.halt,
            compactor: Compactor::default(),
            is_output_mode_refused: false,
            stopped: OnceLock::new(),
        };
        run.run(item).instrument(span).await?;
        engine.histories.lock().put(self.lease.session, std::mem::take(&mut journal.history));
        room.free_memory();
        Ok(flow(&journal))
    }

    /// The cached history, advanced over what other hosts have logged since. A summary holds all
    /// that comes before it, so nothing earlier is read. `room` grows with it.
    async fn history(
        &self,
        engine: &Engine,
        (last_seq, summary_seq): (u64, u64),
        input: &Input,
        room: &mut Room,
    ) -> Result<History, Unready> {
        let (session, for_input) = (self.lease.session, json::cost(input.weight()));
        let cost_of = |history: &History| Room::cost_of(history, engine.settings());
        let mut history = engine.histories.lock().take(session);
        if history.last_seq < summary_seq {
            history = History::skipping(summary_seq - 1);
        }
        let mut grown = room.grow(for_input + cost_of(&history));
        if grown.is_ok() && history.last_seq < last_seq {
            let mut entries = std::pin::pin!(engine.log(session).entries(history.last_seq));
            while grown.is_ok()
                && let Some(entry) = entries.try_next().await.map_err(Unready::Failed)?
            {
                history.apply(&entry);
                grown = room.grow(for_input + cost_of(&history));
            }
        }
        let Err(NoRoom(bytes)) = grown else { return Ok(history) };
        // How much is still to come is not known, and asking for double keeps the tries few.
        let unread = if history.last_seq < last_seq { cost_of(&history) } else { 0 };
        engine.histories.lock().put(session, history);
        Err(Unready::NoRoom(NoRoom(bytes + unread)))
    }
}

fn decoded(work: Work) -> Head {
    let Work { turn_id, invocation_id, request, cancelled, last_seq, summary_seq } = work;
    let request = json::decode(&request).map_err(StoreError::from);
    Work { turn_id, invocation_id, request, cancelled, last_seq, summary_seq }
}

fn flow(journal: &Journal) -> ControlFlow<()> {
    if journal.has_freed_lease { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::{
        Capability, HandlerError, Later, ResultFrom, Risk, Surface,
        testing::{Script, TestAgent},
    };

    #[tokio::test(start_paused = true)]
    async fn a_worker_that_starts_after_its_turn_is_over_answers_no_question() {
        let ask = Capability::read("ask", "Asks.", |_: Value, _| async {
            let later = Later::within(std::time::Duration::from_secs(3600));
            Err::<(), _>(HandlerError::later(later.answered_by_message("answer")))
        });
        let ask = ask.input_schema(json!({ "type": "object" }));
        let ask = ask.deferred(ResultFrom::Application).risk(Risk::Low).expose([Surface::Agent]);
        let questions = Script::call("ask", json!({})).then_call("ask", json!({}));
        let agent = TestAgent::builder().script([questions]).plugin(ask).start().await.unwrap();
        let second = agent.say("go").await.unwrap().waiting_for.remove(1);
        agent.idle().await;

        let answer = TestAgent::request("yes").invocation("answer");
        let (_, start_late) = agent.engine.submit(answer.clone()).await.unwrap();
        assert_eq!(agent.ask(answer).await.unwrap().waiting_for, std::slice::from_ref(&second));
        agent.idle().await;
        start_late();
        agent.idle().await;

        let found = agent.engine.find(crate::store::Lookup::Id(&second.id)).await.unwrap();
        assert!(!found.unwrap().is_done());
    }
}
