//! The `harness` binary: flags, files, signals and a port around the library's public API.

mod actors;
mod approvals;
mod args;
mod attach;
mod authoring;
mod builtin;
mod client;
mod commands;
mod config;
mod connections;
mod invoke;
mod log_queue;
mod mcp;
#[cfg(feature = "otel")]
mod otlp;
mod packages;
mod piped;
mod plugins;
mod policies;
mod providers;
#[cfg(unix)]
mod resources;
mod run;
mod scaffold;
mod scripts;
mod serve;
mod setup;
mod signals;
mod state;
mod telemetry;
mod terminal;
mod workspace;

use std::{io, process::ExitCode};

use clap::Parser;
use harness_core::BoxError;

use self::{
    args::{Cli, Command, SdkAction, WorkspaceAction},
    signals::Interrupted,
};

type Result<T = (), E = BoxError> = std::result::Result<T, E>;

fn main() -> ExitCode {
    // If this process is a script's worker, it goes no further.
    let _ = scripts::isolated();
    let Err(error) = run_to_end(Cli::parse().command) else { return ExitCode::SUCCESS };
    if error.downcast_ref::<io::Error>().is_some_and(|e| e.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::FAILURE;
    }
    terminal::report(&error);
    error.downcast_ref().copied().map_or(1, Interrupted::exit_status).into()
}

fn run_to_end(command: Command) -> Result {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    resources::limit_arenas();
    // Outside the runtime, since the exporter blocks when it starts and when it flushes.
    let _telemetry = telemetry::start(&command)?;
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(dispatch(command));
    // A read of standard input cannot be cancelled, and must not hold up the exit.
    runtime.shutdown_background();
    outcome
}

async fn dispatch(command: Command) -> Result {
    #[cfg(unix)]
    resources::prepare()?;
    match command {
        Command::Serve(args) => serve::serve(args).await,
        Command::Run(args) => run::run(args).await,
        Command::Mcp(args) => mcp::mcp(args).await,
        Command::Workspace(WorkspaceAction::Init(args)) => workspace::init(args).await,
        Command::Workspace(WorkspaceAction::Trust(args)) => workspace::trust(*args).await,
        Command::Sdk(SdkAction::Export { out }) => scaffold::export_sdk(&out),
        Command::Invoke(args) => invoke::invoke(args).await,
        Command::Cancel(args) => invoke::cancel(args).await,
        Command::Plugin(args) => plugins::plugin(args).await,
        Command::Approvals(args) => approvals::approvals(args).await,
        Command::Sessions(args) => commands::sessions(args).await,
        Command::Capabilities(args) => commands::capabilities(args).await,
    }
}
