//! MCP servers as plugins, with real processes.
#![cfg(all(feature = "process", unix))]

mod calls;
mod lifetime;
mod official;
mod start;
mod support;
mod tools;
