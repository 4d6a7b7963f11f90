//! What a script can and cannot reach, through a real script.

#![cfg(unix)]

mod exec;
mod files;
mod fuzz;
mod grants;
mod net;
mod support;
mod walk;
