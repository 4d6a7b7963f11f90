//! The agent's own file tools and shell.

#![cfg(unix)]

mod confinement;
mod edits;
mod fuzz;
mod support;
mod tools;
