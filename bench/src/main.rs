//! `cargo run --release -p harness-bench -- NAME`. Each benchmark checks its results and prints
//! a Markdown table. Times are this process's CPU time, on all threads.

mod governance;
mod long_session;
mod provider;

use std::time::Duration;

use harness_host::prelude::BoxError;
use rustix::time::{ClockId, clock_gettime};

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    // Spawned, because work done directly in `block_on` pays a thread hand-off at every wake-up.
    match std::env::args().nth(1).as_deref() {
        Some("governance") => tokio::spawn(governance::run()).await?,
        Some("long-session") => tokio::spawn(long_session::run()).await?,
        Some(provider::COMMAND) => provider::serve().await,
        _ => Err("name a benchmark: governance or long-session".into()),
    }
}

fn cpu_time() -> Duration {
    Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap_or_default()
}

fn median(mut samples: Vec<Duration>) -> Duration {
    samples.sort_unstable();
    samples[samples.len() / 2]
}
