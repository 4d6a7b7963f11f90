//! Replaces a script's runtime when it dies, and ends it when its plugin unloads.

use std::{sync::Arc, time::Duration};

use harness_agent::CAUSES;
use harness_core::{BoxError, Error};
use tokio::{
    sync::oneshot,
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::run::{Current, Evaluated, Running, diagnose};
use crate::{
    diagnostic::Diagnostic,
    sandbox::{Runtime, Thrown},
};

/// How often in a row a script may die with no call to blame, or fail to start again.
const MAX_STRIKES: u32 = 4;
/// A runtime that has lived this long wipes the count.
const LONG_LIFE: Duration = Duration::from_secs(60);
const FIRST_BACKOFF: Duration = Duration::from_millis(50);
const CLEANUP_TIMEOUT: Duration = Duration::from_secs(3);

pub(super) struct Supervisor {
    running: Arc<Running>,
    stop: CancellationToken,
    strikes: u32,
}

impl Supervisor {
    pub(super) fn start(running: Arc<Running>, runtime: Runtime) -> Result<(), Error> {
        let (ctx, stop, (done, outcome)) =
            (running.ctx.clone(), CancellationToken::new(), oneshot::channel());
        let mut supervisor = Self { running, stop: stop.clone(), strikes: 0 };
        ctx.spawn("supervisor", async move { drop(done.send(supervisor.run(runtime).await)) })?;
        ctx.on_unload("script", || async move {
            stop.cancel();
            outcome.await.unwrap_or(Ok(()))
        })?;
        Ok(())
    }

    async fn run(&mut self, mut runtime: Runtime) -> Result<(), BoxError> {
        let stop = self.stop.clone();
        loop {
            let born = Instant::now();
            let Some(ending) = stop.run_until_cancelled(runtime.ended()).await else {
                return self.unload(runtime).await;
            };
            let mut cause = diagnose(&self.running.script, ending.death.code, &ending.death.thrown);
            self.warn("the script was stopped", &cause);
            let is_forgiven = ending.had_calls || born.elapsed() > LONG_LIFE;
            self.strikes = if is_forgiven { 0 } else { self.strikes + 1 };
            let restarted = match ending.is_abandoned {
                true => {
                    cause.message += ", and its thread would not stop";
                    Some(Err(cause))
                }
                false => stop.run_until_cancelled(self.restart(cause)).await,
            };
            match restarted {
                Some(Ok(next)) => runtime = next,
                Some(Err(cause)) => {
                    self.warn("the script is not started again", &cause);
                    self.running.ctx.fail(cause);
                    return Ok(());
                }
                None => return Ok(()),
            }
        }
    }

    async fn restart(&mut self, mut cause: Diagnostic) -> Result<Runtime, Diagnostic> {
        while self.strikes < MAX_STRIKES {
            sleep(FIRST_BACKOFF * ((1 << self.strikes) - 1)).await;
            let running = &self.running;
            match async { running.apply(Evaluated::new(&running.script).await?).await }.await {
                Ok(runtime) => return Ok(runtime),
                Err(next) => (cause, self.strikes) = (next, self.strikes + 1),
            }
        }
        Err(cause)
    }

    async fn unload(&self, runtime: Runtime) -> Result<(), BoxError> {
        self.running.registrations.close();
        let cleaning =
            timeout(CLEANUP_TIMEOUT, runtime.link.call_alone::<Vec<Thrown>>("unload", &()));
        let faults = match cleaning.await {
            Ok(Ok(faults)) => faults.iter().map(Thrown::to_string).collect(),
            Ok(Err(failure)) => vec![format!("a cleanup failed: {failure}")],
            Err(_) => vec![format!("its cleanups took over {CLEANUP_TIMEOUT:?}")],
        };
        runtime.stop().await;
        if self.running.script.must_be_tidy && !faults.is_empty() {
            return Err(faults.join("\n").into());
        }
        for fault in faults {
            tracing::info!(target: CAUSES, plugin = self.running.script.name, "at unload: {fault}");
        }
        Ok(())
    }

    fn warn(&self, what: &str, cause: &Diagnostic) {
        tracing::warn!(target: CAUSES, plugin = self.running.script.name, code = cause.code, "{what}: {cause}");
    }
}

/// Calls that wait for the next runtime must learn that there will be none.
impl Drop for Supervisor {
    fn drop(&mut self) {
        self.running.current.send_replace(Current::Over);
    }
}
