//! The one way to a handler.
//!
//! ```text
//! Request --authorize--> Authorized --execute--> Ended
//!              |    \--> Unapproved --inline, or a stored approval--> Request with a Grant
//!              \-------> Denied
//! ```
//!
//! It stores nothing. Between its two halves, the driver in `execution` stores the call's start.

mod authorize;
mod describe;
mod execute;
mod inline;
mod request;
mod run;
mod trail;

use std::sync::Arc;

use harness_core::{Context, Lease, Snapshot};
use serde_json::Value;

pub use self::describe::{Filter, Listing};
use self::trail::Denial;
pub(crate) use self::{
    authorize::{Authorized, Unapproved, Verdict},
    execute::Ended,
    request::Request,
    run::is_inside_handler,
    trail::{Denied, audit_record},
};
use super::policy::{POLICIES, Policy};
use crate::{guards::Guards, json, record::CallError, settings::Settings};

pub(crate) struct Pipeline {
    pub(crate) ctx: Context,
    pub(crate) settings: Settings,
}

type Policies = Vec<Lease<Policy>>;

impl Pipeline {
    /// Reads the arguments that a model wrote.
    pub(crate) fn parse(&self, arguments: &str) -> Result<Arc<Value>, String> {
        let parsed = json::parse_within(arguments, self.settings.json_tree_bytes);
        parsed.map_err(|error| format!("not valid JSON: {error}"))
    }

    /// Every policy, unless one is missing that should be there. `None` asks for a new snapshot.
    fn policies(&self, snapshot: &Snapshot) -> Option<Result<Policies, Denial>> {
        let Guards { present, vacant } = Guards::lease(snapshot, &POLICIES)?;
        let mut required = self.settings.required_policies.iter();
        let absent = required.find(|name| snapshot.get(&POLICIES, *name).is_none());
        Some(match vacant.as_ref().or(absent) {
            None => Ok(present),
            Some(name) => {
                tracing::warn!(policy = name, "calls are refused while a policy is missing");
                Err(CallError::policy_failed().with_retryable(true).because("policy_missing"))
            }
        })
    }
}
