//! The host as its users meet it: the library's HTTP service, and the binary.

#![allow(clippy::unwrap_used, reason = "a failed unwrap fails the test")]

mod api;
mod binary;
#[path = "../../../harness-core/tests/fuzzing/mod.rs"]
mod fuzzing;
mod gateway;
mod mcp;

// The source of the Chat Completions routes, which `api::custom` compiles here, takes these from
// the root of its crate.
use harness_host::{HttpError, HttpRequest, HttpResponse, HttpRoute};
