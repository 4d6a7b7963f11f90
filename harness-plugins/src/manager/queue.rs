//! Each plugin has a queue of its own, so a load that hangs holds up no other plugin's changes.

use tokio::sync::OwnedMutexGuard;

use super::Inner;

/// The head of one plugin's queue. Whatever changes that plugin is a method of this.
pub(super) struct QueueHead<'a> {
    pub(super) manager: &'a Inner,
    pub(super) id: String,
    _guard: OwnedMutexGuard<()>,
}

impl Inner {
    pub(super) async fn queue_head(&self, id: &str) -> QueueHead<'_> {
        let _guard = self.queues.lock(id.to_owned()).await;
        QueueHead { manager: self, id: id.to_owned(), _guard }
    }

    /// `None` if the plugin is being changed.
    pub(super) fn try_queue_head(&self, id: &str) -> Option<QueueHead<'_>> {
        let _guard = self.queues.try_lock(id.to_owned())?;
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
