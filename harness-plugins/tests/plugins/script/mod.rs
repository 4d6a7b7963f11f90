//! Scripts in the real sandbox.

mod context;
mod fuzz;
mod hooks;
mod invoke;
mod limits;
mod neighbours;
mod policies;
#[cfg(target_os = "linux")]
mod resources;
mod runaways;
mod services;
mod support;
mod updates;
mod values;
