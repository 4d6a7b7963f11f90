//! MCP servers as plugins, with real processes.
#![cfg(all(feature = "process", unix))]

mod calls;
mod folders;
mod lifetime;
mod official;
mod results;
mod start;
mod support;
mod tools;
