//! An agent at work in a folder: its file tools, and the gateway through which it writes its own.

mod budget;
mod edit;
mod excerpt;
mod files;
mod gateway;
mod shell;
mod tools;

use harness_agent::{Capability, Decision, HandlerError, Policy};

pub use self::{
    gateway::{Gateway, TrustedModule},
    tools::WorkspaceTools,
};
use crate::sandbox::Refusal;

/// The role without which an actor has none of these capabilities.
const ROLE: &str = "workspace";

fn for_role(capability: Capability) -> Capability {
    capability.policy(Policy::discovery("workspace-role", |call| {
        match call.actor().has_role(ROLE) {
            true => Decision::Allow,
            false => Decision::Hide,
        }
    }))
}

/// A refusal names only what the caller named, so the caller may read it.
fn for_caller(refusal: Refusal) -> HandlerError {
    match &*refusal.code {
        "PERMISSION_DENIED" => HandlerError::forbidden(refusal.message),
        _ => HandlerError::public(refusal.message),
    }
}
