//! How much one plugin may write to the host's log.

use std::time::Duration;

use tokio::time::Instant;

const PERIOD: Duration = Duration::from_secs(60);
const MAX_BYTES: usize = 1 << 20;
/// A line costs its time, its level and the plugin's name too.
const LINE_BYTES: usize = 64;

#[derive(Default)]
pub(crate) struct LogQuota {
    since: Option<Instant>,
    bytes: usize,
}

impl LogQuota {
    /// Counts a line, and warns of the first in each period that is left out.
    pub(crate) fn admits(&mut self, plugin: &str, line: &str) -> bool {
        if self.since.is_none_or(|since| since.elapsed() >= PERIOD) {
            *self = Self { since: Some(Instant::now()), bytes: 0 };
        }
        if self.bytes > MAX_BYTES {
            return false;
        }
        self.bytes += LINE_BYTES + line.len();
        if self.bytes > MAX_BYTES {
            tracing::warn!(plugin, "it has logged 1 MiB this minute, and the rest is left out");
        }
        self.bytes <= MAX_BYTES
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn each_minute_has_a_mebibyte() {
        let (mut quota, line) = (LogQuota::default(), "x".repeat(1024 - LINE_BYTES));
        let mut admitted = || (0..2000).filter(|_| quota.admits("loud", &line)).count();
        assert_eq!(admitted(), 1024);
        tokio::time::advance(Duration::from_secs(59)).await;
        assert_eq!(admitted(), 0);
        tokio::time::advance(Duration::from_secs(1)).await;
        assert_eq!(admitted(), 1024);
    }
}
