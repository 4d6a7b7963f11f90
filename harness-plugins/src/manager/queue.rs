//! Each plugin has a queue of its own, so a load that hangs holds up no other plugin's changes.

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;

use super::Inner;

type Queue = tokio::sync::Mutex<()>;

/// A queue lasts only while someone is in it.
#[derive(Default)]
pub(super) struct Queues(Mutex<BTreeMap<String, Weak<Queue>>>);

/// The head of one plugin's queue. Whatever changes that plugin is a method of this.
pub(super) struct QueueHead<'a> {
    pub(super) manager: &'a Inner,
    pub(super) id: String,
    _guard: OwnedMutexGuard<()>,
}

impl Queues {
    fn of(&self, id: &str) -> Arc<Queue> {
        let mut queues = self.0.lock();
        queues.get(id).and_then(Weak::upgrade).unwrap_or_else(|| {
            let queue = Arc::default();
            queues.retain(|_, queue| queue.strong_count() > 0);
            queues.insert(id.to_owned(), Arc::downgrade(&queue));
            queue
        })
    }
}

impl Inner {
    pub(super) async fn queue_head(&self, id: &str) -> QueueHead<'_> {
        let _guard = self.queues.of(id).lock_owned().await;
        QueueHead { manager: self, id: id.to_owned(), _guard }
    }

    /// `None` if the plugin is being changed.
    pub(super) fn try_queue_head(&self, id: &str) -> Option<QueueHead<'_>> {
        let _guard = self.queues.of(id).try_lock_owned().ok()?;
        Some(QueueHead { manager: self, id: id.to_owned(), _guard })
    }
}

impl Drop for QueueHead<'_> {
    fn drop(&mut self) {
        if let Some(slot) = self.manager.slots.lock().get_mut(&self.id) {
            slot.claim = None;
        }
    }
}
