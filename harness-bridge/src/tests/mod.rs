//! The bridge: its machine on a clock of our own, and its driver over channels.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod calls;
mod driver;
mod fuzz;
#[path = "../../../harness-core/tests/fuzzing/mod.rs"]
mod fuzzing;
mod readiness;
mod reconciling;
mod simulation;
mod support;
