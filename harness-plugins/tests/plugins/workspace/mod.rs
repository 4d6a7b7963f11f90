//! The agent's own file tools and shell.

#![cfg(unix)]

mod confinement;
mod credentials;
mod edits;
mod fuzz;
mod results;
mod support;
mod tools;
