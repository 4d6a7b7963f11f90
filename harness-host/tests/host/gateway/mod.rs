//! `harness mcp --workspace` and `harness workspace init`, as processes.

#![cfg(unix)]

mod init;
mod official_client;
#[cfg(target_os = "linux")]
mod processes;
mod protocol;
mod server;
mod trust;
