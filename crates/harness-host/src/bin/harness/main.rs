//! The `harness` binary: flags, files, signals and a port around the library's public API.

mod args;
mod builtin;
mod client;
mod commands;
mod config;
mod providers;
#[cfg(unix)]
mod resources;
mod run;
mod serve;
mod setup;
mod signals;
mod state;
mod terminal;

use std::{io, process::ExitCode};

use clap::Parser;
use harness_core::BoxError;
use tracing_subscriber::EnvFilter;

use self::{
    args::{Cli, Command},
    signals::Interrupted,
};

type Result<T = (), E = BoxError> = std::result::Result<T, E>;

fn main() -> ExitCode {
    let command = Cli::parse().command;
    start_logging(&command);
    let outcome = tokio::runtime::Runtime::new().map_err(BoxError::from).and_then(|runtime| {
        let outcome = runtime.block_on(dispatch(command));
        // A read of standard input cannot be cancelled, and must not hold up the exit.
        runtime.shutdown_background();
        outcome
    });
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    if error.downcast_ref::<io::Error>().is_some_and(|e| e.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::FAILURE;
    }
    terminal::report(&error);
    error.downcast_ref().copied().map_or(1, Interrupted::exit_status).into()
}

async fn dispatch(command: Command) -> Result {
    #[cfg(unix)]
    resources::prepare()?;
    match command {
        Command::Serve(args) => serve::serve(args).await,
        Command::Run(args) => run::run(args).await,
        Command::Invoke(args) => commands::invoke(args).await,
        Command::Sessions(args) => commands::sessions(args).await,
        Command::Capabilities(args) => commands::capabilities(args).await,
    }
}

fn start_logging(command: &Command) {
    // In the terminal a failure is reported once, as the command's own error.
    let default = if matches!(command, Command::Serve(_)) { "warn,harness=info" } else { "error" };
    let filter = EnvFilter::try_from_env("HARNESS_LOG").unwrap_or_else(|_| default.into());
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_target(false)
        .with_writer(io::stderr)
        // Otherwise a log on a full disk would panic whichever task wrote to it.
        .log_internal_errors(false)
        .init();
}
