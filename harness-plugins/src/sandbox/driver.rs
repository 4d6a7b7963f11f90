//! Reads what a guest says, performs its requests, and notices when it no longer answers.

use std::{
    collections::HashMap,
    pin::pin,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use futures::{
    StreamExt,
    future::{AbortHandle, Abortable, BoxFuture, OptionFuture},
    stream::{BoxStream, FuturesUnordered},
};
use harness_agent::CAUSES;
use serde_json::{Value, value::RawValue};
use tokio::time::{Instant, sleep, sleep_until};

use super::{
    link::{Failure, Link},
    runtime::Death,
    wire::{Budget, FromGuest, Level, Overrun, Refusal, Thrown, ToGuest},
};
use crate::{log_quota::LogQuota, secrets::Secrets};

const MAX_REQUESTS: usize = 1024;
/// Silent for this much more than its time slice, a guest has ignored the interrupt.
const GRACE: Duration = Duration::from_secs(1);
/// Starting a process on a busy machine is not the script's doing.
const BOOT_TIMEOUT: Duration = Duration::from_secs(10);
const CHECK_INTERVAL: Duration = Duration::from_millis(100);

type Performed = (u64, Result<Value, Refusal>);

pub(super) struct Driver {
    link: Arc<Link>,
    name: String,
    secrets: Secrets,
    log_quota: LogQuota,
    budget: Budget,
    requests: FuturesUnordered<Abortable<BoxFuture<'static, Performed>>>,
    cancels: HashMap<u64, AbortHandle>,
    wake_at: Option<Instant>,
}

impl Driver {
    pub(super) fn new(link: Arc<Link>, name: &str, secrets: Secrets, budget: Budget) -> Self {
        let (log_quota, requests, cancels, wake_at) = Default::default();
        Self { link, name: name.to_owned(), secrets, log_quota, budget, requests, cancels, wake_at }
    }

    pub(super) async fn run(mut self, lines: &mut BoxStream<'static, String>) -> Death {
        let mut stall = pin!(stall(Arc::clone(&self.link), self.budget.slice + GRACE));
        loop {
            let wake = OptionFuture::from(self.wake_at.map(sleep_until));
            tokio::select! {
                batch = lines.next() => {
                    let Some(batch) = batch else { return Death::crashed("its worker ended") };
                    if let Err(death) = batch.lines().try_for_each(|line| self.hear(line)) {
                        return death;
                    }
                }
                Some(performed) = self.requests.next() => {
                    performed.into_iter().for_each(|(id, outcome)| self.reply(id, outcome));
                }
                Some(()) = wake => self.wake_in(Some(0)),
                () = &mut stall => return Death::overran(Overrun::Time, self.budget, String::new()),
            }
        }
    }

    fn hear(&mut self, line: &str) -> Result<(), Death> {
        let garbled = |error| Death::crashed(format!("its worker is not understood: {error}"));
        match serde_json::from_str(line).map_err(garbled)? {
            FromGuest::Idle => {
                self.link.handled.fetch_add(1, Relaxed);
                if self.cancels.is_empty() && self.wake_at.is_none() {
                    self.link.fail_if_stuck();
                }
            }
            FromGuest::Heartbeat => {
                self.link.heartbeats.fetch_add(1, Relaxed);
            }
            FromGuest::Return { id, value } => self.link.answer(id, Ok(value)),
            FromGuest::Throw { id, error } => {
                self.link.answer(id, Err(Failure::Threw(self.mask(error))))
            }
            FromGuest::Request { id, op, args } => {
                if let Err(refusal) = self.begin(id, &op, &args) {
                    self.reply(id, Err(refusal));
                }
            }
            FromGuest::Cancel { id } => {
                self.cancels.remove(&id).iter().for_each(AbortHandle::abort)
            }
            FromGuest::Wake { ms } => self.wake_in(ms),
            FromGuest::Log { level, text } => {
                if self.log_quota.admits(&self.name, &text) {
                    log(&self.name, level, &self.secrets.mask(&text));
                }
            }
            FromGuest::Fatal { overrun: Some(overrun), error } => {
                return Err(Death::overran(overrun, self.budget, self.mask(error).stack));
            }
            FromGuest::Fatal { overrun: None, error } => {
                return Err(Death::crashed(self.mask(error).message));
            }
        }
        Ok(())
    }

    fn mask(&self, thrown: Thrown) -> Thrown {
        let [message, stack] = [&thrown.message, &thrown.stack].map(|it| self.secrets.mask(it));
        Thrown { message, stack, ..thrown }
    }

    fn begin(&mut self, id: u64, op: &str, args: &RawValue) -> Result<(), Refusal> {
        let host = self.link.host().ok_or_else(|| Refusal::invalid("`apply` has not begun"))?;
        if let Some(outcome) = host.perform_at_once(op, args) {
            return outcome.map(|()| self.reply(id, Ok(Value::Null)));
        }
        if self.cancels.len() >= MAX_REQUESTS || self.cancels.contains_key(&id) {
            let message = format!("a script may have {MAX_REQUESTS} requests under way");
            return Err(Refusal::new("TOO_MANY_REQUESTS", message));
        }
        let performing = host.perform(op, args).map_err(|refusal| match &*refusal.code {
            "INVALID_ARGUMENT" => Refusal::invalid(format!("{op}: {refusal}")),
            _ => refusal,
        })?;
        let (cancel, cancelled) = AbortHandle::new_pair();
        self.cancels.insert(id, cancel);
        self.requests
            .push(Abortable::new(Box::pin(async move { (id, performing.await) }), cancelled));
        Ok(())
    }

    fn reply(&mut self, id: u64, outcome: Result<Value, Refusal>) {
        self.cancels.remove(&id);
        self.link.send(&match outcome {
            Ok(value) => ToGuest::Resolve { id, value },
            Err(error) => ToGuest::Reject { id, error },
        });
    }

    fn wake_in(&mut self, ms: Option<u64>) {
        let later = ms.filter(|ms| *ms > 0).map(Duration::from_millis);
        self.wake_at = later.and_then(|wait| Instant::now().checked_add(wait));
        if ms == Some(0) {
            self.link.send(&ToGuest::Wake);
        }
    }
}

/// Completes when the guest has had work and been silent for `patience`. It counts its own checks
/// rather than read a clock, so that a host which is itself held up blames nobody.
async fn stall(link: Arc<Link>, patience: Duration) {
    loop {
        link.stirred.notified().await;
        let (mut seen, mut waited) = (None, Duration::ZERO);
        loop {
            sleep(CHECK_INTERVAL).await;
            let handled = link.handled.load(Relaxed);
            if link.backlog() == 0 {
                break;
            }
            let signs = handled + link.heartbeats.load(Relaxed);
            let is_same = seen.replace(signs) == Some(signs);
            waited = if is_same { waited + CHECK_INTERVAL } else { Duration::ZERO };
            if waited >= if handled == 0 { BOOT_TIMEOUT } else { patience } {
                return;
            }
        }
    }
}

fn log(plugin: &str, level: Level, text: &str) {
    match level {
        Level::Debug => tracing::debug!(target: CAUSES, plugin, "{text}"),
        Level::Info => tracing::info!(target: CAUSES, plugin, "{text}"),
        Level::Warn => tracing::warn!(target: CAUSES, plugin, "{text}"),
        Level::Error => tracing::error!(target: CAUSES, plugin, "{text}"),
    }
}
