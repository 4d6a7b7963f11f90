//! The plugin manager, through its public API.
#![allow(clippy::unwrap_used, reason = "a failed unwrap fails the test")]

mod access;
mod fuzz;
#[path = "../../../harness-core/tests/fuzzing/mod.rs"]
mod fuzzing;
mod gateway;
mod globals;
mod guards;
mod inventory;
mod lifecycle;
mod manifests;
mod packages;
mod pages;
mod process;
mod revisions;
mod script;
mod support;
mod testing;
mod updates;
mod watcher;
mod workspace;
