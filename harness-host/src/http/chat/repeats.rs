//! Keeps a client's retry from repeating a write when no status could tell it not to.
//!
//! A client that times out or loses its connection sends the same request again, and so may one
//! whose stream ends in an error. Chat Completions has no id by which to know a retry, so the host
//! goes by the actor and the request, for a short while.

use std::{
    collections::VecDeque,
    hash::{BuildHasher, Hash, RandomState},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use http::StatusCode;
use tokio::time::Instant;

use crate::HttpError;

/// Clients send their first retry within a few seconds.
const RETRY_WINDOW: Duration = Duration::from_secs(30);
const MAX_REMEMBERED: usize = 1024;

/// The requests that lately broke off after a write, oldest first.
#[derive(Default)]
pub(super) struct Repeats {
    hasher: RandomState,
    broken_off: Mutex<VecDeque<(u64, Instant)>>,
}

impl Repeats {
    /// Refuses a repeat once. No client retries that refusal, so the next repeat is meant.
    pub(super) fn admit(self: &Arc<Self>, request: impl Hash) -> Result<Attempt, HttpError> {
        let request = self.hasher.hash_one(request);
        let mut broken_off = self.broken_off();
        broken_off.retain(|(_, at)| at.elapsed() < RETRY_WINDOW);
        if let Some(index) = broken_off.iter().position(|(earlier, _)| *earlier == request) {
            broken_off.remove(index);
            let message = "the same request has just broken off after a call with side effects \
                had begun; check what it did, and send it once more to run it anyway";
            return Err(HttpError::new(StatusCode::FAILED_DEPENDENCY, "UNSAFE_RETRY", message));
        }
        Ok(Attempt { repeats: Arc::clone(self), request, wrote: false, may_be_retried: true })
    }

    fn broken_off(&self) -> MutexGuard<'_, VecDeque<(u64, Instant)>> {
        self.broken_off.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// One run of a request. Dropped while both of its flags are set, it bars the next.
pub(super) struct Attempt {
    repeats: Arc<Repeats>,
    request: u64,
    /// Whether a call with side effects has started, or waits for approval.
    pub(super) wrote: bool,
    /// Whether the client would take the request for failed, with no status to hold it back.
    pub(super) may_be_retried: bool,
}

impl Drop for Attempt {
    fn drop(&mut self) {
        if self.wrote && self.may_be_retried {
            let mut broken_off = self.repeats.broken_off();
            if broken_off.len() == MAX_REMEMBERED {
                broken_off.pop_front();
            }
            broken_off.push_back((self.request, Instant::now()));
        }
    }
}
