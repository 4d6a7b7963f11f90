//! How those who wait for a session hear of what other hosts do to it, with no read of their own.

use parking_lot::Mutex;

use crate::store::Mark;

/// What this host last saw of a session in the store.
#[derive(Default)]
pub(crate) struct Watch(Mutex<Seen>);

#[derive(Default)]
struct Seen {
    waiters: usize,
    mark: Option<Mark>,
    /// The store's version, for as long as which the mark holds.
    version: Option<i64>,
    is_doubted: bool,
}

/// Keeps a session among those that the host looks at.
pub(crate) struct Waiter<'a>(&'a Watch);

impl Watch {
    pub(crate) fn wait(&self) -> Waiter<'_> {
        self.0.lock().waiters += 1;
        Waiter(self)
    }

    /// Makes the next look wake the waiters whatever it finds. A turn can enter and leave an inbox
    /// between two looks, so whoever starts to wait for one cannot rely on the last mark.
    pub(crate) fn doubt(&self) {
        self.0.lock().is_doubted = true;
    }

    pub(crate) fn has_waiters(&self) -> bool {
        self.0.lock().waiters > 0
    }

    /// Begins a look, and says whether it must ask for this session's mark.
    pub(crate) fn needs_mark(&self, version: Option<i64>) -> bool {
        let mut seen = self.0.lock();
        if std::mem::take(&mut seen.is_doubted) {
            seen.mark = None;
        }
        seen.mark.is_none() || version.is_none() || version != seen.version
    }

    /// Ends a look, and says whether the waiters should ask the store. With no mark, the session is
    /// gone. `is_written` tells whether a turn of it is running here.
    pub(crate) fn is_news(
        &self,
        mark: Option<Mark>,
        version: Option<i64>,
        is_written: bool,
    ) -> bool {
        let mut seen = self.0.lock();
        let before = std::mem::replace(&mut seen.mark, mark);
        let Some(mark) = mark else { return true };
        // This host's worker can stop without a write, and a waiter must then start another.
        seen.version = version.filter(|_| !mark.is_held);
        before != Some(mark) || mark.is_due || (mark.is_held && !is_written)
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        self.0.0.lock().waiters -= 1;
    }
}
