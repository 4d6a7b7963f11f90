//! Which turns this host should run. Hosts that share a store need not share their policies,
//! prompts or models, so one that is only passing through leaves the others' turns alone.

use std::{
    collections::{HashMap, HashSet},
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::Instant;

use super::engine::Engine;
use crate::{
    model::ROUTES,
    record::{Item, Queued},
    store::SessionNo,
};

/// A host this young that lacks a turn's route has more likely been started wrongly than changed.
const TIME_TO_NOTICE: Duration = Duration::from_secs(300);

pub(super) struct TakeoverPolicy {
    started: Instant,
    takes_over: AtomicBool,
    /// The turns that a caller here is waiting for.
    pub(super) awaited: Mutex<HashSet<String>>,
    /// Sessions that it has left to others, and until when.
    declined: Mutex<HashMap<SessionNo, Instant>>,
}

impl TakeoverPolicy {
    pub(super) fn new() -> Self {
        let (awaited, declined) = Default::default();
        Self { started: Instant::now(), takes_over: AtomicBool::new(false), awaited, declined }
    }

    pub(super) fn has_declined(&self, session: SessionNo) -> bool {
        let mut declined = self.declined.lock();
        declined.retain(|_, until| *until > Instant::now());
        declined.contains_key(&session)
    }
}

impl Engine {
    pub(crate) fn accept_others_turns(&self) {
        self.takeover.takes_over.store(true, Ordering::Relaxed);
    }

    /// Whether to leave this turn, and so its session, in the inbox for another host.
    pub(super) fn declines(&self, session: SessionNo, turn_id: &str, turn: &Queued) -> bool {
        let (policy, item) = (&self.takeover, &turn.input.item);
        if turn.accepted_by == self.host.id || !item.starts_turn() {
            return false;
        }
        if policy.takes_over.load(Ordering::Relaxed) || policy.awaited.lock().contains(turn_id) {
            let has_route = self.pipeline.ctx.snapshot().get(&ROUTES, &turn.route).is_some();
            // A wait's outcome reaches the log whether or not a model can answer it.
            if has_route
                || matches!(item, Item::Resolution { .. })
                || policy.started.elapsed() > TIME_TO_NOTICE
            {
                return false;
            }
            tracing::warn!(
                turn = turn_id,
                "a turn is waiting for a host that has `{}`",
                turn.route
            );
        }
        policy.declined.lock().insert(session, Instant::now() + self.host.lease / 2);
        true
    }
}
