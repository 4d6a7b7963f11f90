//! The agent as its users see it, one module per behaviour.

#![allow(clippy::unwrap_used, reason = "a failed unwrap fails the test")]

mod adapters;
mod attachments;
mod call_results;
mod catalog;
mod coercion;
mod compaction;
mod costs;
mod direct_calls;
mod dropped_connections;
#[cfg(feature = "sqlite")]
mod erasure;
mod events;
mod fallback;
#[cfg(feature = "sqlite")]
mod fuzz;
#[path = "../../../harness-core/tests/fuzzing/mod.rs"]
mod fuzzing;
mod governance;
mod hooks;
mod inbox;
mod invocations;
mod log_schema;
mod plugin_state;
mod provider;
mod recent;
mod replay;
mod retention;
mod retry;
mod routing;
mod sessions;
mod shutdown;
mod stopping;
#[cfg(feature = "sqlite")]
mod stored_file;
mod support;
mod takeover;
mod turn_loop;
mod typed_answers;
mod waiting;
