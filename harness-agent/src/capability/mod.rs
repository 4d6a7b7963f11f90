//! Tools with their governance metadata, and the one pipeline through which they are called.
//!
//! The modules here define things, and know nothing of [`pipeline`], which uses them all.

mod catalog;
mod coerce;
mod context;
mod decision;
mod definition;
mod flatten;
mod forward;
mod handler;
mod info;
mod later;
mod middleware;
mod pattern;
mod pipeline;
mod policy;
mod preview;
mod rights;
mod schema;
mod suppliers;

pub use self::{
    catalog::RegisterError,
    context::{CallContext, ContextHook},
    decision::Decision,
    definition::Capability,
    forward::Forward,
    handler::{Call, HandlerError, NoInput},
    info::{CapabilityInfo, Demand},
    later::{Later, ResultFrom},
    middleware::{Middleware, NextHandler},
    pipeline::{Filter, Listing},
    policy::{Attempt, Policy},
    preview::Preview,
    rights::{ApprovalDecision, ApprovalType},
    schema::Schema,
    suppliers::Suppliers,
};
pub(crate) use self::{
    catalog::{Target, all},
    coerce::{coerce, referred},
    flatten::for_model,
    handler::Progress,
    pipeline::{
        Authorized, Denied, Ended, Pipeline, Request, Unapproved, Verdict, audit_record,
        is_inside_handler,
    },
    rights::Rights,
    schema::for_answer,
};
