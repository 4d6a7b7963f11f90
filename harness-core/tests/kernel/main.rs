//! The kernel's behaviour, through its public API.
//!
//! Most tests run on a paused clock. It jumps to the next deadline whenever every task waits, so a
//! deadline costs no time, and `is_stuck` can tell that something waits without guessing how long.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod draining;
mod effects;
mod events;
mod fibers;
mod fuzz;
#[path = "../fuzzing/mod.rs"]
mod fuzzing;
mod giving_up;
mod hot_swap;
mod identity;
mod inspection;
mod model;
mod reentrancy;
mod registry;
mod replacement;
mod restart;
mod services;
mod shutdown;
mod support;
mod vacancies;
