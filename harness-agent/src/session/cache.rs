use std::time::Duration;

use lru::LruCache;
use tokio::time::Instant;

use super::history::History;
use crate::store::SessionNo;

const MAX_IDLE: Duration = Duration::from_secs(300);

/// Histories between turns, so that the next turn reads only what is new in the log.
pub(crate) struct HistoryCache {
    histories: LruCache<SessionNo, (History, Instant)>,
    bytes: usize,
    budget: usize,
}

impl HistoryCache {
    pub(crate) fn new(budget: usize) -> Self {
        Self { histories: LruCache::unbounded(), bytes: 0, budget }
    }

    /// The cached history, or an empty one.
    pub(crate) fn take(&mut self, session: SessionNo) -> History {
        let Some((history, _)) = self.histories.pop(&session) else { return History::default() };
        self.bytes -= weight(&history);
        history
    }

    pub(crate) fn put(&mut self, session: SessionNo, history: History) {
        self.take(session);
        // One huge session must not push out everyone else's.
        if weight(&history) > self.budget / 2 {
            return;
        }
        self.bytes += weight(&history);
        self.histories.put(session, (history, Instant::now()));
        self.evict();
    }

    /// Drops what is over the budget or has been idle too long, oldest first.
    pub(crate) fn evict(&mut self) {
        while let Some((&session, (_, since))) = self.histories.peek_lru()
            && (self.bytes > self.budget || since.elapsed() > MAX_IDLE)
        {
            self.take(session);
        }
    }
}

fn weight(history: &History) -> usize {
    size_of::<History>() + history.bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn history(bytes: usize) -> History {
        let mut history = History::default();
        (history.conversation.bytes, history.last_seq) = (bytes, 1);
        history
    }

    #[tokio::test(start_paused = true)]
    async fn histories_leave_when_over_budget_or_idle() {
        let mut cache = HistoryCache::new(25_000);
        (1..=3).for_each(|session| cache.put(session, history(10_000)));
        assert_eq!((cache.take(1).last_seq, cache.take(2).last_seq), (0, 1));

        tokio::time::advance(MAX_IDLE * 2).await;
        cache.evict();
        assert_eq!((cache.take(3).last_seq, cache.bytes), (0, 0));
    }

    #[tokio::test]
    async fn a_huge_history_is_not_kept_and_pushes_out_no_other() {
        let mut cache = HistoryCache::new(25_000);
        cache.put(1, history(10_000));
        cache.put(2, history(20_000));
        assert_eq!((cache.take(1).last_seq, cache.take(2).last_seq), (1, 0));
    }
}
