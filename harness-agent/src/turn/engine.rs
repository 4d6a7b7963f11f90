//! What one host's turns share, and how they are accepted and cancelled.

use std::{
    collections::{BTreeMap, HashMap},
    ops::Deref,
    sync::{Arc, Weak},
    time::Duration,
};

use harness_core::{Budget, Context};
use parking_lot::Mutex;
use tokio::{runtime::Handle, sync::futures::Notified, task::JoinHandle, time::timeout};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use tracing::Span;

use super::{
    request::TurnRequest,
    room::Room,
    takeover::TakeoverPolicy,
    worker::{Head, Worker},
};
use crate::{
    audit::Records,
    capability::Pipeline,
    error::{Error, check_id, new_id},
    execution::{Execution, Executor},
    json,
    model::{ROUTES, RouteId},
    record::{Item, Outcome, Queued, TurnError},
    session::{Feed, HistoryCache, Log},
    settings::Settings,
    store::{
        Flags, Host, NewTurn, Owner, SessionLease, SessionNo, Store, StoreError, Submitted,
        TurnKind, TurnRow, Work,
    },
};

pub(crate) struct Engine {
    pub(crate) executor: Arc<Executor>,
    pub(super) poll_interval: Duration,
    /// The span in which each turn was asked for, until its worker or its handle takes it.
    pub(super) callers: Mutex<HashMap<String, Span>>,
    pub(super) takeover: TakeoverPolicy,
    pub(super) histories: Mutex<HistoryCache>,
    pub(super) workers: Mutex<BTreeMap<SessionNo, Arc<Worker>>>,
    /// One for each worker that runs turns.
    pub(super) places: Budget,
    /// Held by the one cancelled turn that may go beyond the limits in order to end.
    pub(super) overdraft: Arc<tokio::sync::Mutex<()>>,
    tokio: Handle,
    /// Workers and direct calls: what shutdown gives a grace period.
    pub(crate) work: TaskTracker,
    /// The first and last stages of shutdown: no new work, and all has stopped. Between them comes
    /// the executor's `halt`.
    pub(crate) closing: CancellationToken,
    pub(crate) closed: CancellationToken,
}

/// A turn that is in the inbox, or was once.
pub(super) struct Accepted {
    pub(super) owner: Owner,
    pub(super) invocation_id: String,
    pub(super) row: TurnRow,
}

/// The turns use all that the calls do: the pipeline, the store, the host and the feeds.
impl Deref for Engine {
    type Target = Arc<Executor>;

    fn deref(&self) -> &Arc<Executor> {
        &self.executor
    }
}

impl Engine {
    pub(crate) fn new(ctx: Context, store: Store, settings: Settings) -> Arc<Self> {
        Arc::new_cyclic(|engine: &Weak<Self>| {
            let engine = engine.clone();
            let work_on = move |lease| engine.upgrade().iter().for_each(|it| it.work_on(lease));
            Self {
                poll_interval: store.hints().poll_interval(),
                callers: Mutex::default(),
                takeover: TakeoverPolicy::new(),
                histories: Mutex::new(HistoryCache::new(settings.history_cache_bytes)),
                workers: Mutex::default(),
                places: Budget::of_places(settings.running_turns),
                overdraft: Arc::default(),
                tokio: Handle::current(),
                work: TaskTracker::new(),
                closing: CancellationToken::new(),
                closed: CancellationToken::new(),
                executor: Arc::new(Executor {
                    host: Host { id: new_id().into(), lease: settings.lease },
                    in_flight: Budget::of_bytes(settings.in_flight_bytes),
                    pipeline: Pipeline { ctx, settings },
                    store,
                    feeds: Default::default(),
                    halt: CancellationToken::new(),
                    work_on: Box::new(work_on),
                    running: Arc::default(),
                }),
            }
        })
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.pipeline.settings
    }

    pub(crate) fn log(&self, session: SessionNo) -> Log {
        Log::new(self.store.clone(), session)
    }

    pub(crate) fn spawn<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<T> {
        self.work.spawn_on(work, &self.tokio)
    }

    /// Waits for news from `feed`, which the host's look at the store also brings, or for shutdown.
    pub(crate) async fn await_news(&self, feed: &Feed, news: Notified<'_>) {
        let _waiter = feed.watch.wait();
        self.closed.run_until_cancelled(news).await;
    }

    /// Puts a turn in its inbox, and gives what starts it if this host got the lease.
    pub(super) async fn submit(
        self: &Arc<Self>,
        mut request: TurnRequest,
    ) -> Result<(Accepted, impl FnOnce() + use<>), Error> {
        request.check(self.settings())?;
        let attachments = request.take_attachments();
        let room = Room::take(self, &request.actor, &request.input);
        self.check_named_tools(&request).await?;
        let room = match room {
            Ok(room) => self.check_output_schema(&request).await.map(|()| room),
            refused => refused,
        };
        let (owner, title) = (Owner::of(&request.actor), request.title());
        let weight = request.input.weight();
        let (fingerprint, request) =
            json::offload(weight, || (request.fingerprint(), request)).await;
        let TurnRequest { actor, session_id, invocation_id, route, input } = request;
        let invocation_id = invocation_id.unwrap_or_else(new_id);
        let kind =
            if matches!(input.item, Item::Steer(_)) { TurnKind::Steer } else { TurnKind::Prompt };

        let room = self.resolve_route(route).and_then(|route| Ok((route, room?)));
        let (submitted, room) = match room {
            Ok((route, room)) => {
                let (accepted_by, session_id) =
                    (Arc::clone(&self.host.id), session_id.unwrap_or_else(new_id));
                let queued = Queued { accepted_by, actor, session_id, route, input };
                let (request, queued) =
                    json::offload(weight, || (json::encode(&queued), queued)).await;
                let ticket = match &*attachments {
                    [] => None,
                    all => Some(Box::pin(self.store.upload(queued.actor.tenant(), all)).await?),
                };
                let turn = NewTurn {
                    owner: owner.clone(),
                    session_id: queued.session_id.clone(),
                    title,
                    invocation_id: invocation_id.clone(),
                    turn_id: new_id(),
                    fingerprint: fingerprint.clone(),
                    attached: queued.input.options.attached,
                    kind,
                    ticket: ticket.clone(),
                    request,
                };
                let max_queued = self.settings().queued_turns;
                let submitted = self.store.backend.submit(&self.host, turn, max_queued).await?;
                if let (Some(ticket), Submitted::Known(_) | Submitted::QueueFull) =
                    (ticket, &submitted)
                {
                    Box::pin(self.store.give_up(ticket)).await;
                }
                (submitted, Some((room, queued)))
            }
            // What would refuse a new turn is no reason to withhold a known one.
            Err(refusal) => {
                let known = self.store.backend.turn(&owner, &invocation_id).await?;
                (Submitted::Known(known.ok_or(refusal)?), None)
            }
        };

        let (mut room, queued) = room.unzip();
        let (row, lease, claimed) = match submitted {
            Submitted::Claimed { row, lease, summary_seq } => {
                let work = queued.map(|queued| Work {
                    turn_id: row.turn_id.clone(),
                    invocation_id: invocation_id.clone(),
                    request: Ok(queued),
                    cancelled: false,
                    last_seq: row.after_seq,
                    summary_seq,
                });
                (row, Some(lease), work)
            }
            Submitted::Accepted(row, lease) => (row, lease, None),
            Submitted::Known(row) if row.fingerprint == fingerprint => (row, None, None),
            Submitted::Known(_) => return Err(Error::Conflict { id: invocation_id }),
            Submitted::QueueFull => {
                return Err(Error::QueueFull { limit: self.settings().queued_turns });
            }
        };
        if kind == TurnKind::Steer
            && let Some(worker) = self.worker(row.session)
        {
            if claimed.is_none() {
                worker.keep_for_steer(room.take());
            }
            worker.flag(None, Flags { steered: true, ..Flags::default() });
        }
        let engine = Arc::clone(self);
        let start = move || {
            if let Some(lease) = lease {
                engine.start_worker(lease, room, claimed);
            }
        };
        Ok((Accepted { owner, invocation_id, row }, start))
    }

    fn resolve_route(&self, wanted: Option<RouteId>) -> Result<RouteId, Error> {
        let snapshot = self.pipeline.ctx.snapshot();
        let routes = || snapshot.iter(&ROUTES).map(|(id, _)| id);
        let wanted = wanted.or_else(|| self.settings().default_route.clone());
        let found = match &wanted {
            Some(wanted) => snapshot.get(&ROUTES, wanted).map(|route| route.id()),
            None => routes().next().filter(|_| routes().nth(1).is_none()),
        };
        found.cloned().ok_or_else(|| Error::NoRoute {
            wanted: wanted.map_or("by default".to_owned(), |route| format!("`{route}`")),
            available: routes().map(ToString::to_string).collect(),
        })
    }

    pub(crate) fn check_open(&self) -> Result<(), Error> {
        if self.closing.is_cancelled() { Err(Error::ShuttingDown) } else { Ok(()) }
    }

    /// Deals with a notice or a note that has just entered the session's inbox. If there is no
    /// room, the lease lapses and a sweep finds the session.
    pub(crate) fn work_on(self: &Arc<Self>, lease: SessionLease) {
        if let Some(worker) = self.worker(lease.session) {
            worker.flag(None, Flags { noted: true, ..Flags::default() });
        }
        if self.has_room() {
            self.start_worker(lease, None, None);
        }
    }

    /// Whose work it is shows only in the inbox, so it is the worker that waits for a fair share.
    fn has_room(&self) -> bool {
        self.check_open().is_ok() && self.places.held() < self.settings().running_turns
    }

    /// Works on a session if nobody else does and there is room.
    pub(super) async fn adopt(self: &Arc<Self>, session: SessionNo) -> Result<(), Error> {
        if self.worker(session).is_none()
            && !self.takeover.has_declined(session)
            && self.has_room()
            && let Some(lease) = self.store.backend.acquire(&self.host, session).await?
        {
            self.start_worker(lease, None, None);
        }
        Ok(())
    }

    /// It begins with the turn that has been `claimed` along with the lease, if there is one.
    fn start_worker(
        self: &Arc<Self>,
        lease: SessionLease,
        room: Option<Room>,
        claimed: Option<Head>,
    ) {
        let feed = self.feeds.open(lease.session);
        let mut workers = self.workers.lock();
        match workers.get(&lease.session) {
            // It takes the next turn or frees the lease in one transaction, so it will see this one.
            Some(running) if running.lease.number >= lease.number => return,
            Some(superseded) => superseded.halt(),
            None => {}
        }
        let worker = Arc::new(Worker::new(lease, self.halt.child_token()));
        workers.insert(lease.session, Arc::clone(&worker));
        // From now on, so that the turn's caller has no cause to ask the store about it.
        claimed.iter().for_each(|it| feed.begin(lease, &it.turn_id.as_str().into(), it.last_seq));
        drop(workers);
        self.spawn(worker.serve(Arc::clone(self), feed, claimed, room));
    }

    pub(super) fn worker(&self, session: SessionNo) -> Option<Arc<Worker>> {
        self.workers.lock().get(&session).cloned()
    }

    pub(crate) async fn cancel(&self, owner: &Owner, invocation_id: &str) -> Result<(), Error> {
        check_id("an invocation id", invocation_id)?;
        // The job may have gone on in other turns, or wait for more than one thing.
        let mut invocations = vec![invocation_id.to_owned()];
        while let Some(invocation) = invocations.pop() {
            let (session, outcome) = self.cancel_turn(owner, &invocation).await?;
            for wait in outcome.iter().flat_map(Outcome::waiting_for) {
                invocations.extend(
                    self.withdraw(session, &wait.id).await?.filter(|next| *next != invocation),
                );
            }
            if let Some(Outcome::Joined { invocation }) = outcome {
                invocations.push(invocation);
            }
        }
        Ok(())
    }

    /// Gives the turn's session, and its outcome if it has one now.
    pub(super) async fn cancel_turn(
        &self,
        owner: &Owner,
        invocation: &str,
    ) -> Result<(SessionNo, Option<Outcome>), Error> {
        let outcome = json::encode(&Outcome::from(TurnError::Cancelled));
        let row = self.store.backend.cancel(owner, invocation, outcome).await?;
        let row = row.ok_or_else(|| Error::not_found("invocation", invocation))?;
        if let Some(worker) = self.worker(row.session) {
            worker.flag(Some(&row.turn_id), Flags { cancelled: true, ..Flags::default() });
        }
        self.feeds.open(row.session).wake();
        let outcome = row.outcome.as_deref().map(json::decode).transpose();
        Ok((row.session, outcome.map_err(StoreError::from)?))
    }

    pub(crate) async fn delete(&self, session: SessionNo) -> Result<(), Error> {
        let mut endings = Vec::new();
        for row in self.store.backend.open_executions(session).await? {
            let open = self.with_payload(row).await?.and_then(|row| self.open(row).ok());
            endings.extend(open.map(Execution::deletion_record));
        }
        self.store.backend.delete(session).await?;
        for record in endings {
            Records::new(&self.pipeline.ctx).push(record);
        }
        if let Some(worker) = self.worker(session) {
            worker.halt();
        }
        self.histories.lock().take(session);
        self.feeds.open(session).wake();
        self.store.free_attachments().await;
        Ok(())
    }

    #[cfg(feature = "testing")]
    pub(crate) async fn idle(&self) {
        while let Some(worker) = { self.workers.lock().values().next().cloned() } {
            worker.gone.cancelled().await;
        }
    }

    pub(crate) async fn shutdown(&self) {
        self.closing.cancel();
        self.work.close();
        if timeout(self.settings().shutdown_grace, self.work.wait()).await.is_err() {
            self.halt.cancel();
            self.work.wait().await;
        }
        self.closed.cancel();
    }
}
