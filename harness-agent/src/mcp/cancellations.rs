//! Leads a `notifications/cancelled` to its call, which came in another HTTP request.

use std::collections::HashMap;

use http::HeaderValue;
use parking_lot::Mutex;
use rmcp::model::RequestId;
use tokio_util::sync::CancellationToken;

use crate::store::Owner;

/// Request ids are unique only within a client, and an actor may run several clients.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct CallKey {
    pub(super) owner: Owner,
    pub(super) client: HeaderValue,
    pub(super) request: RequestId,
}

/// The calls that are in progress.
#[derive(Default)]
pub(super) struct Cancellations(Mutex<HashMap<CallKey, CancellationToken>>);

impl Cancellations {
    /// Gives `None`, having dropped `call`, if it is cancelled first.
    pub(super) async fn run<T>(&self, key: CallKey, call: impl Future<Output = T>) -> Option<T> {
        let cancelled = self.0.lock().entry(key.clone()).or_default().clone();
        let _listed = Listed { among: self, key };
        cancelled.run_until_cancelled(call).await
    }

    pub(super) fn cancel(&self, key: &CallKey) {
        if let Some(call) = self.0.lock().get(key) {
            call.cancel();
        }
    }
}

struct Listed<'a> {
    among: &'a Cancellations,
    key: CallKey,
}

impl Drop for Listed<'_> {
    fn drop(&mut self) {
        self.among.0.lock().remove(&self.key);
    }
}
