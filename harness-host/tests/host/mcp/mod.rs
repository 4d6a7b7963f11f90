//! MCP over both transports: in this process, from the binary, and with the official tools.

#![cfg(unix)]

mod cancellation;
mod changes;
mod client;
mod command;
mod fixture;
mod node;
mod official_client;
mod official_suite;
mod route;
mod tools;
