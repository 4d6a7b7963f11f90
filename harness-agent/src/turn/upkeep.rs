//! What a host does on a timer, or at a hint from another.

use std::{collections::HashMap, sync::Arc, time::Duration};

use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};

use super::engine::Engine;
use crate::{error::Error, session::Feed, store::Hint};

const TAKEOVERS_PER_SWEEP: usize = 256;
/// A reader that keeps up has long had what is older than this.
const TAIL_LIFETIME: Duration = Duration::from_secs(10);
/// A delete frees its own, so this finds only what a crash or a failure has left.
const BETWEEN_ATTACHMENT_SWEEPS: Duration = Duration::from_secs(600);
const LEAST_BETWEEN_POLLS: Duration = Duration::from_millis(10);

impl Engine {
    /// Keeps this host's leases, and hears of what is done through other hosts.
    pub(crate) async fn keep_up(self: Arc<Self>) {
        let flagged = Notify::new();
        let poll = || async {
            timeout(self.poll_interval, flagged.notified()).await.ok();
            self.poll().await
        };
        let tidy = || async {
            self.histories.lock().evict();
            self.feeds.all().iter().for_each(|feed| feed.shed());
            Ok(())
        };
        tokio::join!(
            self.every(TAIL_LIFETIME, "freeing memory", tidy),
            self.every(self.poll_interval, "looking at followed sessions", || self.look()),
            self.every(self.settings().lease / 3, "renewing leases", || self.renew()),
            self.every(LEAST_BETWEEN_POLLS, "looking for cancellations", poll),
            self.closed.run_until_cancelled(self.take_hints(&flagged)),
        );
    }

    async fn take_hints(&self, flagged: &Notify) {
        let mut hints = self.store.hints();
        loop {
            match hints.next().await {
                Hint::Logged(session) => {
                    self.feeds.get(session).inspect(|feed| feed.changed.notify_waiters());
                }
                Hint::Settled(session) => {
                    self.feeds.get(session).inspect(|feed| feed.wake());
                }
                Hint::Flagged => flagged.notify_one(),
                Hint::Anything => {
                    flagged.notify_one();
                    self.feeds.all().iter().for_each(|feed| feed.wake());
                }
                Hint::Values => {}
            }
        }
    }

    /// Asks the store once for everyone who waits here, since a hint can be lost, and SQLite has none.
    async fn look(&self) -> Result<(), Error> {
        let mut feeds = self.feeds.all();
        feeds.retain(|feed| feed.watch.has_waiters());
        // Each waiter then meets the failure itself, and can report it.
        self.look_at(&feeds).await.inspect_err(|_| feeds.iter().for_each(|feed| feed.wake()))
    }

    async fn look_at(&self, feeds: &[Arc<Feed>]) -> Result<(), Error> {
        if feeds.is_empty() {
            return Ok(());
        }
        let version = self.store.backend.version().await?;
        let feeds = Vec::from_iter(feeds.iter().filter(|feed| feed.watch.needs_mark(version)));
        if feeds.is_empty() {
            return Ok(());
        }
        let sessions = feeds.iter().map(|feed| feed.session).collect();
        let marks: HashMap<_, _> =
            self.store.backend.marks(&self.host, sessions).await?.into_iter().collect();
        for feed in feeds {
            let mark = marks.get(&feed.session).copied();
            if feed.watch.is_news(mark, version, feed.writing().is_some()) {
                feed.wake();
            }
        }
        Ok(())
    }

    /// Takes over the turns and executions of hosts that have gone, and ends waits that expire.
    pub(crate) async fn take_over(self: &Arc<Self>) {
        let period = (self.settings().lease / 4).min(Duration::from_secs(1));
        tokio::join!(
            self.every(period, "looking for interrupted turns", || self.sweep_turns()),
            self.every(period, "looking for due executions", || self.sweep_executions()),
            self.every(BETWEEN_ATTACHMENT_SWEEPS, "freeing attachments", || async {
                self.store.free_attachments().await;
                Ok(())
            }),
        );
    }

    pub(crate) async fn sweep_executions(&self) -> Result<(), Error> {
        if self.closing.is_cancelled() {
            return Ok(());
        }
        for mut execution in self.sweep().await? {
            self.spawn(async move {
                if let Err(error) = execution.resume().await {
                    tracing::warn!("an execution will be tried again: {error}");
                }
            });
        }
        Ok(())
    }

    /// Logs the first failure of each spell, so a store that is down does not flood the log.
    async fn every<Chore>(&self, period: Duration, what: &str, chore: impl Fn() -> Chore)
    where
        Chore: Future<Output = Result<(), Error>>,
    {
        let mut failing = false;
        let chores = async {
            loop {
                let outcome = chore().await;
                if let (Err(error), false) = (&outcome, failing) {
                    tracing::warn!("{what} failed: {error}");
                }
                failing = outcome.is_err();
                sleep(period).await;
            }
        };
        self.closed.run_until_cancelled(chores).await;
    }

    async fn renew(&self) -> Result<(), Error> {
        let mut workers = self.workers.lock().clone();
        if !workers.is_empty() {
            let sessions = workers.keys().copied().collect();
            for kept in self.store.backend.renew(&self.host, sessions).await? {
                workers.remove(&kept);
            }
            workers.values().for_each(|lost| lost.halt());
        }
        Ok(())
    }

    async fn poll(&self) -> Result<(), Error> {
        if !self.workers.lock().is_empty() {
            for (session, turn_id, flags) in self.store.backend.flagged_turns().await? {
                if let Some(worker) = self.worker(session) {
                    worker.flag(Some(&turn_id), flags);
                }
            }
        }
        Ok(())
    }

    async fn sweep_turns(self: &Arc<Self>) -> Result<(), Error> {
        let orphans = self.store.backend.orphans(TAKEOVERS_PER_SWEEP).await?;
        futures::future::try_join_all(orphans.into_iter().map(|session| self.adopt(session)))
            .await?;
        Ok(())
    }
}
