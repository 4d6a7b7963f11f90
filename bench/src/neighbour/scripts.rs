//! Rows that go through scripts. The second tenant uses the plugin `p0` too.

use std::time::{Duration, Instant};

use harness_host::prelude::BoxError;
use serde_json::json;

use super::stage::{MB, Stage, many, most_taken};
use crate::binary::User;

pub(super) const BUSY_PLUGINS: usize = 13;
const BUSY_TIME: Duration = Duration::from_millis(240);

/// 2 MB of empty objects, and the most of them that is taken.
pub(super) async fn input(stage: &Stage) -> Result<String, BoxError> {
    let bodies = [many("{}", 2 * MB), most_taken(&stage.loud, "p0.save", "{}", 2 * MB).await?];
    let calls = || bodies.iter().map(|body| stage.loud.call("p0.save", body.clone())).collect();
    Ok(format!("{}; {} KB is taken", stage.press(calls).await, bodies[1].len() / 1000))
}

/// A write that needs 240 ms of CPU, in 13 plugins at once.
pub(super) async fn cpu(stage: &Stage) -> Result<String, BoxError> {
    let spin = |plugin: usize, rounds: f64| {
        let input = json!({ "input": { "rounds": rounds } }).to_string();
        stage.loud.call(&format!("p{plugin}.spin"), input)
    };
    let (trial, start) = (2e6, Instant::now());
    User::success(spin(1, trial)).await?;
    let rounds = trial * BUSY_TIME.div_duration_f64(start.elapsed());
    let calls = || (1..=BUSY_PLUGINS).map(|plugin| spin(plugin, rounds)).collect();
    Ok(stage.press(calls).await.require_all("200")?.to_string())
}

/// Calls that each try to store 300 MB.
pub(super) async fn storage(stage: &Stage) -> Result<String, BoxError> {
    let statuses = stage.press(|| vec![stage.loud.call("p1.store", "{}")]).await;
    Ok(format!("{statuses}; the store has {:.0} MiB", stage.host.stored_mib().await?))
}

/// A call that logs for 5 s.
pub(super) async fn log(stage: &Stage) -> Result<String, BoxError> {
    let statuses = stage.press(|| vec![stage.loud.call("p1.log", "{}")]).await;
    Ok(format!("{statuses}; the log has {:.1} MiB", stage.host.log_mib()?))
}
