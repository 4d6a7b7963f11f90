use std::time::Duration;

use harness_core::{BoxError, Context, Plugin};

use crate::{
    model::ModelError,
    turn::hooks::{STEP_FAILED, TryAgain},
};

/// The plugin that tries a model request again after a retryable error.
///
/// It waits as long as the provider's `Retry-After` says, or else for a random time between half
/// and all of a delay that doubles with each failure.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Retry {
    retries: u32,
    first_delay: Duration,
    max_delay: Duration,
}

impl Default for Retry {
    fn default() -> Self {
        Self::new(3)
    }
}

impl Retry {
    /// Makes at most `retries` more attempts at each step. The default is 3.
    pub fn new(retries: u32) -> Self {
        Self {
            retries,
            first_delay: Duration::from_millis(500),
            max_delay: Duration::from_secs(60),
        }
    }

    /// The delay after the first failure. 500 ms by default.
    pub fn first_delay(self, first_delay: Duration) -> Self {
        Self { first_delay, ..self }
    }

    /// The longest wait, 60 s by default. If a provider asks for more, the turn fails instead, and
    /// its error says how long.
    pub fn max_delay(self, max_delay: Duration) -> Self {
        Self { max_delay, ..self }
    }

    fn delay(&self, error: &ModelError, failures: u32) -> Option<Duration> {
        if !error.is_retryable() || failures > self.retries {
            return None;
        }
        let backoff = self.first_delay.saturating_mul(2_u32.saturating_pow(failures - 1));
        let backoff = backoff.min(self.max_delay).mul_f64(0.5 + fastrand::f64() / 2.0);
        Some(error.retry_after().map_or(backoff, |asked| asked.max(backoff)))
            .filter(|delay| *delay <= self.max_delay)
    }
}

impl Plugin for Retry {
    async fn load(&self, ctx: Context) -> Result<(), BoxError> {
        let retry = *self;
        ctx.on_serial(&STEP_FAILED, move |failed| async move {
            let delay = retry.delay(&failed.error, failed.failures);
            if let Some(delay) = delay {
                tracing::info!("trying again in {delay:.1?}: {}", failed.error);
            }
            Ok(delay.map(TryAgain::after))
        })?;
        Ok(())
    }

    fn name(&self) -> &str {
        "retry"
    }
}
