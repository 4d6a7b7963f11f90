//! The routes that can stand in for one, and which of them are down.

use std::{collections::HashMap, time::Duration};

use harness_core::Snapshot;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::model::{ModelError, ModelErrorKind, ROUTES, RouteId};

/// However long a provider asks to be left alone, it is tried again after this.
const LONGEST_ASKED: Duration = Duration::from_secs(600);

/// `first`, the registered routes that it names, those that they name, and so on. Each comes once.
pub(super) fn chain(snapshot: &Snapshot, first: &RouteId) -> Vec<RouteId> {
    let (mut chain, mut followed) = (vec![first.clone()], 0);
    while let Some(route) = chain.get(followed).and_then(|id| snapshot.get(&ROUTES, id)) {
        for other in route.fallback() {
            if snapshot.get(&ROUTES, other).is_none() {
                tracing::warn!("`{}` falls back on `{other}`, which is not registered", route.id());
            } else if !chain.contains(other) {
                chain.push(other.clone());
            }
        }
        followed += 1;
    }
    chain
}

/// Whether the provider objects to the request itself.
pub(super) fn is_refusal(error: &ModelError) -> bool {
    use ModelErrorKind::{BadRequest, ContextOverflow};
    matches!(error.kind(), BadRequest | ContextOverflow) && !error.is_retryable()
}

/// The routes that this host has seen fail, and not answer since.
pub(super) struct Outages {
    skip_for: Duration,
    /// When each was last found or tried, and for how long it is skipped from then.
    down: Mutex<HashMap<RouteId, (Instant, Duration)>>,
}

impl Outages {
    pub(super) fn new(skip_for: Duration) -> Self {
        Self { skip_for, down: Mutex::default() }
    }

    pub(super) fn is_down(&self, route: &RouteId) -> bool {
        self.down.lock().get(route).is_some_and(|(since, lasts)| since.elapsed() < *lasts)
    }

    /// One broken answer says little of the next, and must not move everyone else's turns.
    pub(super) fn failed(&self, route: &RouteId, error: &ModelError) {
        use ModelErrorKind::{Auth, RateLimit, Timeout, Unavailable};
        if matches!(error.kind(), Auth | RateLimit | Timeout | Unavailable) {
            let asked = error.retry_after().unwrap_or_default().min(LONGEST_ASKED);
            self.down.lock().insert(route.clone(), (Instant::now(), self.skip_for.max(asked)));
        }
    }

    /// When a route's time is up, one step tries it, and the others skip it until that is answered.
    pub(super) fn trying(&self, route: &RouteId) {
        if let Some((since, lasts)) = self.down.lock().get_mut(route)
            && since.elapsed() >= *lasts
        {
            (*since, *lasts) = (Instant::now(), self.skip_for);
        }
    }

    pub(super) fn answered(&self, route: &RouteId) {
        self.down.lock().remove(route);
    }
}
