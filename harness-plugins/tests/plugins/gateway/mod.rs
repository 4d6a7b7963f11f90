//! The gateway's capabilities, on a workspace on disk.

#![cfg(unix)]

mod approvals;
mod changes;
mod edits;
mod entries;
mod fuzz;
mod grants;
mod limits;
mod lists;
mod starters;
mod support;
mod trust;
