//! The store, and one host's slow and unreliable way to it.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use futures::FutureExt;
use parking_lot::Mutex;
use tokio::{
    runtime::{Handle, Runtime},
    time::{Instant, sleep},
};

use super::{TICK, host::paused_runtime};
use crate::store::*;

/// A memory store with a clock of its own, which goes on while a host is paused.
pub(super) struct Database {
    clock: Runtime,
    store: Store,
}

impl Database {
    pub(super) fn new() -> Self {
        let clock = paused_runtime();
        Self { store: clock.block_on(async { Store::memory() }), clock }
    }

    pub(super) fn advance(&self, by: Duration) {
        self.clock.block_on(tokio::time::advance(by));
    }

    pub(super) fn read<T>(&self, read: impl AsyncFnOnce(&dyn Backend) -> Stored<T>) -> T {
        self.clock.block_on(read(&*self.store.backend)).unwrap()
    }

    pub(super) fn link(&self) -> Arc<Link> {
        let (clock, store) = (self.clock.handle().clone(), self.store.clone());
        Arc::new(Link { clock, store, faults: Mutex::default() })
    }
}

pub(super) struct Link {
    clock: Handle,
    store: Store,
    faults: Mutex<Faults>,
}

#[derive(Default)]
struct Faults {
    failing_commits: u32,
    they_go_through: bool,
    cut_until: Option<Instant>,
}

impl Link {
    pub(super) fn fail_commits(&self, count: u32, they_go_through: bool) {
        let mut faults = self.faults.lock();
        (faults.failing_commits, faults.they_go_through) = (count, they_go_through);
    }

    pub(super) fn cut_for(&self, time: Duration) {
        self.faults.lock().cut_until = Some(self.at_store(Instant::now) + time);
    }

    pub(super) fn heal(&self) {
        *self.faults.lock() = Faults::default();
    }

    fn at_store<T>(&self, work: impl FnOnce() -> T) -> T {
        let _clock = self.clock.enter();
        work()
    }

    /// Each way takes up to a tick, so a host can be struck before a commit, or before it hears.
    async fn send<T>(&self, writes: bool, request: impl Future<Output = Stored<T>>) -> Stored<T> {
        sleep(TICK.mul_f64(fastrand::f64())).await;
        let (arrives, is_answered) = {
            let mut faults = self.faults.lock();
            if faults.cut_until.is_some_and(|until| until > self.at_store(Instant::now)) {
                (false, false)
            } else if writes && faults.failing_commits > 0 {
                faults.failing_commits -= 1;
                (faults.they_go_through, false)
            } else {
                (true, true)
            }
        };
        let run = || request.now_or_never().expect("the memory store never waits");
        let answer = arrives.then(|| self.at_store(run)).filter(|_| is_answered);
        sleep(TICK.mul_f64(fastrand::f64())).await;
        answer.unwrap_or_else(|| Err(StoreError::Unavailable("the link is down".to_owned())))
    }
}

const READ: bool = false;
const WRITE: bool = true;

macro_rules! over_the_link {
    ($trait:ident { $($writes:ident $name:ident($($argument:ident: $type:ty),*) -> $output:ty;)* $({ $($rest:tt)* })? }) => {
        #[async_trait]
        impl $trait for Link {
            $(async fn $name(&self, $($argument: $type),*) -> Stored<$output> {
                self.send($writes, self.store.backend.$name($($argument),*)).await
            })*
            $($($rest)*)?
        }
    };
}

over_the_link!(Backend {
    WRITE submit(host: &Host, turn: NewTurn, max_queued: usize) -> Submitted;
    READ turn(owner: &Owner, invocation_id: &str) -> Option<TurnRow>;
    WRITE cancel(owner: &Owner, invocation_id: &str, outcome: String) -> Option<TurnRow>;
    READ flagged_turns() -> Vec<(SessionNo, String, Flags)>;
    WRITE take_joiners(session: SessionNo, turn_id: &str) -> Vec<Joiner>;
    WRITE acquire(host: &Host, session: SessionNo) -> Option<SessionLease>;
    WRITE renew(host: &Host, sessions: Vec<SessionNo>) -> Vec<SessionNo>;
    WRITE extend(host: &Host, lease: SessionLease) -> bool;
    WRITE release(lease: SessionLease) -> ();
    WRITE leave(lease: SessionLease) -> ();
    READ orphans(limit: usize) -> Vec<SessionNo>;
    WRITE next(host: &Host, lease: SessionLease) -> Option<Work>;
    WRITE append(host: &Host, append: Append) -> Appended;
    READ read(session: SessionNo, after_seq: u64, limit: usize) -> Option<Vec<String>>;
    READ follow(session: SessionNo, after_seq: u64, after_chunks: usize, limit: usize) -> Option<Ahead>;
    READ log_end(session: SessionNo) -> Option<LogEnd>;
    READ marks(host: &Host, sessions: Vec<SessionNo>) -> Vec<(SessionNo, Mark)>;
    READ session(owner: &Owner, id: &str) -> Option<SessionRow>;
    READ sessions(owner: &Owner, before: SessionNo, limit: usize) -> Vec<SessionRow>;
    WRITE fork(session: SessionNo, prefix: Prefix, new_id: String) -> bool;
    WRITE delete(session: SessionNo) -> ();
    READ log_bytes() -> usize;
    READ get(namespace: &str, key: &str) -> Option<Versioned>;
    WRITE change(change: ValueChange) -> bool;
    READ versions(namespace: &str) -> Vec<(String, i64)>;
    READ counter(namespace: &str, key: &str) -> i64;
    WRITE remove_counter(namespace: &str, key: &str) -> ();
    { async fn close(&self) {} }
});

over_the_link!(Governance {
    WRITE create_execution(execution: NewExecution) -> Created;
    READ execution(by: Lookup<'_>) -> Option<ExecutionRow>;
    READ open_executions(session: SessionNo) -> Vec<ExecutionRow>;
    READ due_executions(limit: usize) -> Vec<ExecutionRow>;
    WRITE move_execution(host: &Host, transition: Transition) -> Moved;
    WRITE extend_execution(host: &Host, no: i64, lease_number: i64) -> bool;
    READ pending_approvals(owner: &Owner) -> usize;
    READ approvals(query: ApprovalFilter<'_>) -> Vec<ExecutionRow>;
    WRITE append_audit(rows: Vec<AuditRow>) -> ();
    READ audit(tenant: Option<&str>, filter: &AuditFilter, after: i64, limit: usize) -> Vec<(i64, AuditLine)>;
});

over_the_link!(Holds {
    WRITE reserve(reservation: Reservation) -> Vec<(String, String)>;
    WRITE redeem(ticket: String, session: Option<SessionNo>) -> bool;
    READ held(session: SessionNo, hash: &str) -> Option<String>;
    READ lapsed(limit: usize) -> Vec<String>;
    WRITE retire(key: String) -> bool;
    WRITE forget(key: String) -> ();
    WRITE put_bytes(key: &str, data: &[u8]) -> ();
    READ bytes(key: &str) -> Option<Vec<u8>>;
    WRITE delete_bytes(key: &str) -> ();
});

over_the_link!(Pruning {
    READ idle_sessions(age: Duration, after: SessionNo, limit: usize) -> Vec<SessionNo>;
    WRITE delete_if_idle(session: SessionNo, age: Duration) -> bool;
    WRITE prune(rows: Prunable, age: Duration, limit: usize) -> usize;
});
