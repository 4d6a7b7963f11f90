//! Tools with their governance metadata, and the one pipeline through which they are called.

mod catalog;
mod context;
mod decision;
mod definition;
mod describe;
mod direct;
mod flatten;
mod forward;
mod gate;
mod handler;
mod info;
mod middleware;
mod nested;
mod pattern;
mod pipeline;
mod policy;
mod preview;
mod request;
mod resolve;
mod rights;
mod rules;
mod run;
mod schema;
mod suppliers;
mod trail;

pub use self::{
    catalog::RegisterError,
    context::{CallContext, ContextHook},
    decision::Decision,
    definition::Capability,
    describe::{Filter, Listing},
    direct::CallRequest,
    forward::{Forward, behind, front},
    gate::APPROVAL_REQUESTED,
    handler::{Call, HandlerError, NoInput},
    info::{CapabilityInfo, Demand},
    middleware::{Middleware, NextHandler},
    policy::{Attempt, Policy},
    preview::Preview,
    rights::{ApprovalDecision, ApprovalType},
};
pub(crate) use self::{
    catalog::{Target, all},
    direct::CLAIMS,
    gate::{Held, Origin},
    pipeline::{Admitted, Checked, Pipeline},
    request::{Grant, Request},
    rights::Rights,
    run::is_inside_handler,
    suppliers::{compiled_in, guard_suppliers},
    trail::audit_record,
};
