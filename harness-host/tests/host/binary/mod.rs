//! The `harness` binary, run as real processes.

#![cfg(unix)]

mod approval_crashes;
mod approvals;
mod attachments;
mod authoring;
mod clients;
mod configuration;
mod connections;
mod crashes;
mod failures;
mod fleet;
mod formats;
mod long_life;
mod openai_client;
mod packages;
mod piped;
mod plugins;
mod policies;
mod privacy;
mod providers;
mod run;
mod scripts;
mod serve;
pub(crate) mod support;
mod terminal;
mod traces;
mod waiting;
mod workspace;
