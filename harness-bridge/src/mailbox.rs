//! The frames that wait for one page. Posting never waits, so a slow page holds up no other.

use parking_lot::Mutex;
use tokio::sync::{Notify, SetOnce};

use crate::output::Closed;

#[derive(Default)]
pub(crate) struct Mailbox {
    /// With their total length.
    frames: Mutex<(Vec<String>, usize)>,
    posted: Notify,
    /// A frame may have brought a new deadline, which is kept even while a write is stuck.
    pub(crate) stirred: Notify,
    closed: SetOnce<Closed>,
}

impl Mailbox {
    /// Gives how many bytes were waiting before it.
    pub(crate) fn post(&self, text: String) -> usize {
        let mut frames = self.frames.lock();
        let before = frames.1;
        frames.1 += text.len();
        frames.0.push(text);
        drop(frames);
        self.posted.notify_one();
        self.stirred.notify_one();
        before
    }

    pub(crate) async fn take(&self) -> Vec<String> {
        loop {
            let (frames, _) = std::mem::take(&mut *self.frames.lock());
            if !frames.is_empty() {
                return frames;
            }
            self.posted.notified().await;
        }
    }

    pub(crate) fn close(&self, why: Closed) {
        self.closed.set(why).ok();
    }

    pub(crate) async fn closed(&self) -> Closed {
        *self.closed.wait().await
    }
}
