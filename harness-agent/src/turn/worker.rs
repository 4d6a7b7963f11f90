//! The holder of a session's lease, which works through its inbox.

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicBool, Ordering},
};

use futures::TryStreamExt;
use harness_core::Cause;
use parking_lot::Mutex;
use tokio::sync::OwnedSemaphorePermit;
use tokio_util::sync::CancellationToken;

use tracing::{Instrument, Span};

use super::{engine::Engine, request::TurnInfo, run::Run, spans};
use crate::{
    compaction::Compactor,
    error::Error,
    json,
    record::{Input, Queued, TurnError},
    session::{Feed, History, Interrupted, Journal},
    store::{Flags, SessionLease, StoreError, Work},
};

pub(super) struct Worker {
    pub(super) lease: SessionLease,
    halt: CancellationToken,
    /// Fires once it is off the engine's list.
    pub(super) gone: CancellationToken,
    running: Mutex<Option<(Arc<str>, CancellationToken)>>,
    /// Whether it is worth looking for steers and notes.
    steered: AtomicBool,
}

impl Worker {
    pub(super) fn new(lease: SessionLease, halt: CancellationToken) -> Self {
        Self {
            lease,
            halt,
            gone: CancellationToken::new(),
            running: Mutex::default(),
            steered: AtomicBool::new(false),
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

    pub(super) async fn serve(self: Arc<Self>, engine: Arc<Engine>, _room: OwnedSemaphorePermit) {
        let session = self.lease.session;
        let feed = engine.feeds.open(session);
        // A worker that stayed listed after a panic would have its lease renewed for ever.
        match Cause::catch(async { Ok(self.drain(&engine, &feed).await) }).await {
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

    async fn drain(&self, engine: &Engine, feed: &Arc<Feed>) -> Result<(), Interrupted> {
        let backend = &engine.store.backend;
        while !engine.closing.is_cancelled() && !self.halt.is_cancelled() {
            let Some(work) = backend.next(&engine.host, self.lease).await? else { return Ok(()) };
            let queued = json::decode(&work.request).map_err(StoreError::from);
            // Any host may end a turn that is cancelled or unreadable, since that runs nothing.
            let declines = |turn| engine.declines(self.lease.session, &work.turn_id, turn);
            if !work.cancelled && queued.as_ref().is_ok_and(declines) {
                return Ok(backend.leave(self.lease).await?);
            }
            Box::pin(self.work(engine, feed, work, queued)).await?;
        }
        Ok(backend.release(self.lease).await?)
    }

    async fn work(
        &self,
        engine: &Engine,
        feed: &Arc<Feed>,
        work: Work,
        queued: Result<Queued, StoreError>,
    ) -> Result<(), Interrupted> {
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

        let (Queued { actor, session_id, route, input: Input { item, options }, .. }, history) =
            match async { Ok((queued?, self.history(engine, &work).await?)) }.await {
                // Another host has the session. No append would succeed, but on a later history
                // this turn's message could still answer a question that it was not meant for.
                Ok((_, history)) if history.last_seq > work.last_seq => {
                    return Err(Interrupted::Fenced);
                }
                Ok(loaded) => loaded,
                // Trying again cannot help, so the turn ends, in the inbox alone.
                Err(Error::Store(StoreError::Unreadable(message))) => {
                    let outcome = TurnError::Unreadable { message }.into();
                    return journal(History::skipping(work.last_seq))
                        .commit_outcome(&outcome)
                        .await;
                }
                Err(Error::Store(error)) => return Err(error.into()),
                Err(_) => return Err(Interrupted::Fenced),
            };
        let mut journal = journal(history);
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
            info: Arc::new(info),
            invocation_id: work.invocation_id,
            options,
            steered: &self.steered,
            cancel,
            halt: &self.halt,
            compactor: Compactor::default(),
            stopped: OnceLock::new(),
        };
        run.run(item).instrument(span).await?;
        engine.histories.lock().put(self.lease.session, std::mem::take(&mut journal.history));
        Ok(())
    }

    /// The cached history, advanced over what other hosts have logged since. A summary holds all
    /// that comes before it, so nothing earlier is read.
    async fn history(&self, engine: &Engine, work: &Work) -> Result<History, Error> {
        let mut history = engine.histories.lock().take(self.lease.session);
        if history.last_seq < work.summary_seq {
            history = History::skipping(work.summary_seq - 1);
        }
        if history.last_seq < work.last_seq {
            let mut entries =
                std::pin::pin!(engine.log(self.lease.session).entries(history.last_seq));
            while let Some(entry) = entries.try_next().await? {
                history.apply(&entry);
            }
        }
        Ok(history)
    }
}
