//! The `harness` binary, run as real processes.

#![cfg(unix)]

mod clients;
mod configuration;
mod crashes;
mod failures;
mod openai_client;
mod providers;
mod run;
mod serve;
mod support;
