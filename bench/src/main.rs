//! `cargo run --release -p harness-bench -- NAME`. Each benchmark checks its results and prints
//! a Markdown table.

mod agent;
mod binary;
mod bridge;
mod child;
mod compare;
mod crowd;
mod echo;
mod fleet;
mod governance;
mod long_session;
mod neighbour;
mod opening;
mod provider;
mod replay;
mod scripts;
mod search;
mod soak;
mod task;
mod usage;

use futures::future::BoxFuture;
use harness_host::{plugins::Sandbox, prelude::BoxError};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use self::task::{cpu_time, median};

const NAMES: &str = "bridge, compare, crowd, fleet, governance, long-session, neighbour, opening, replay, scripts, search, soak";

fn main() -> Result<(), BoxError> {
    let (sandbox, mut args) = (Sandbox::this_program(), std::env::args().skip(1));
    let benchmark: BoxFuture<'static, _> = match args.next().as_deref() {
        Some("bridge") => Box::pin(bridge::run()),
        Some("compare") => Box::pin(compare::run(args.collect())),
        Some("crowd") => Box::pin(crowd::run()),
        Some("fleet") => Box::pin(fleet::run()),
        Some("governance") => Box::pin(governance::run()),
        Some("long-session") => Box::pin(long_session::run()),
        Some("neighbour") => Box::pin(neighbour::run(args.collect())),
        Some("opening") => Box::pin(opening::run()),
        Some("replay") => Box::pin(replay::run(args.collect())),
        Some("scripts") => Box::pin(scripts::run(sandbox)),
        Some("search") => Box::pin(search::run(sandbox)),
        Some("soak") => Box::pin(soak::run()),
        Some(compare::CONTEND) => Box::pin(compare::contend(args.collect())),
        Some(crowd::HOST) => Box::pin(crowd::host(args.collect())),
        Some(provider::COMMAND) => Box::pin(provider::serve()),
        Some(echo::COMMAND) => return echo::serve(),
        _ => return Err(format!("name a benchmark: {NAMES}").into()),
    };
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files })?;
    let runtime = tokio::runtime::Runtime::new()?;
    // Spawned, because work done directly in `block_on` pays a thread hand-off at every wake-up.
    runtime.block_on(runtime.spawn(benchmark))?
}
