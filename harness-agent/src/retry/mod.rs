//! What follows a failed attempt at a model request: another route, or the same one later.

mod fallback;

use std::{future::ready, sync::Arc, time::Duration};

use harness_core::{BoxError, Context, Plugin};

use self::fallback::{Outages, chain, is_refusal};
use crate::{
    model::{ModelError, RouteId},
    turn::hooks::{POST_STEP, STAND_IN, STEP_FAILED, StandIn, StepFailed, TryAgain},
};

/// The plugin that tries a model request again: at once on a route's
/// [fallback](crate::model::ModelRoute::with_fallback), and later on a route whose error is retryable.
///
/// It waits as long as the provider's `Retry-After` says, or else for a random time between half
/// and all of a delay that doubles with each failure of the route.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Retry {
    retries: u32,
    first_delay: Duration,
    max_delay: Duration,
    skip_for: Duration,
}

impl Default for Retry {
    fn default() -> Self {
        Self::new(3)
    }
}

impl Retry {
    /// Makes at most `retries` more attempts at each step, on each route. The default is 3.
    pub fn new(retries: u32) -> Self {
        Self {
            retries,
            first_delay: Duration::from_millis(500),
            max_delay: Duration::from_secs(60),
            skip_for: Duration::from_secs(30),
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

    /// How long steps go straight to a fallback once a route is down, unless its provider asks for
    /// longer. 30 s by default.
    pub fn skip_for(self, skip_for: Duration) -> Self {
        Self { skip_for, ..self }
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

struct Planner {
    retry: Retry,
    ctx: Context,
    outages: Outages,
}

impl Planner {
    /// The route to ask next, and the wait before that. The routes take turns, and each drops out
    /// when it has no retry left.
    fn next<'a>(
        &self,
        chain: &'a [RouteId],
        failed: &[(RouteId, ModelError)],
    ) -> Option<(&'a RouteId, Duration)> {
        let rank = |route: &'a RouteId| {
            let errors = failed.iter().filter(|(it, _)| it == route).map(|(_, error)| error);
            let (count, last) = (1..).zip(errors).last().unzip();
            let delay = |(error, count)| self.retry.delay(error, count);
            let wait = last.zip(count).map_or(Some(Duration::ZERO), delay)?;
            let asked = last.and_then(ModelError::retry_after);
            Some(((count, asked, self.outages.is_down(route)), (route, wait)))
        };
        chain.iter().filter_map(rank).min_by_key(|(rank, _)| *rank).map(|(_, next)| next)
    }

    fn stand_in(&self, attempt: &StandIn) -> Option<RouteId> {
        let chain = chain(&self.ctx.snapshot(), &attempt.chosen);
        let (route, _) = self.next(&chain, &attempt.retried)?;
        self.outages.trying(route);
        (*route != attempt.chosen).then(|| route.clone())
    }

    fn after(&self, failed: &StepFailed) -> Option<TryAgain> {
        let StepFailed { route, chosen, error, .. } = failed;
        self.outages.failed(route, error);
        let mut chain = chain(&self.ctx.snapshot(), chosen);
        if !chain.contains(route) {
            chain = vec![route.clone()];
        }
        // Other hooks can keep a step from the route that is due, so the sum has a bound too.
        let most = (u64::from(self.retry.retries) + 1) * chain.len() as u64;
        // What only a fallback refuses may still suit the route that it was meant for.
        if u64::from(failed.failures) >= most || (is_refusal(error) && route == chosen) {
            return None;
        }
        let all = [&*failed.retried, &[(route.clone(), error.clone())]].concat();
        let (next, wait) = self.next(&chain, &all)?;
        if next == route {
            tracing::info!("trying again in {wait:.1?}: {error}");
        } else {
            tracing::info!("`{route}` failed, so `{next}` is tried in {wait:.1?}: {error}");
        }
        Some(TryAgain::after(wait))
    }
}

impl Plugin for Retry {
    async fn load(&self, ctx: Context) -> Result<(), BoxError> {
        let outages = Outages::new(self.skip_for);
        let planner = Arc::new(Planner { retry: *self, ctx: ctx.clone(), outages });
        let (before, after) = (Arc::clone(&planner), Arc::clone(&planner));
        ctx.on_serial(&STAND_IN, move |attempt| ready(Ok(before.stand_in(&attempt))))?;
        ctx.on_serial(&STEP_FAILED, move |failed| ready(Ok(after.after(&failed))))?;
        ctx.on_parallel(&POST_STEP, move |step| {
            planner.outages.answered(&step.route);
            ready(Ok(()))
        })?;
        Ok(())
    }

    fn name(&self) -> &str {
        "retry"
    }
}
