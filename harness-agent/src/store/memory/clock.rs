use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

/// Calendar time that follows Tokio's clock, so that a test which pauses that can make leases
/// lapse and approvals expire.
pub(super) struct Clock {
    started_at: Timestamp,
    started: Instant,
    pub(super) ahead: Duration,
}

impl Default for Clock {
    fn default() -> Self {
        Self { started_at: Timestamp::now(), started: Instant::now(), ahead: Duration::ZERO }
    }
}

impl Clock {
    pub(super) fn now(&self) -> Timestamp {
        let elapsed = self.started.elapsed().saturating_add(self.ahead);
        self.started_at.checked_add(elapsed).unwrap_or(Timestamp::MAX)
    }
}
