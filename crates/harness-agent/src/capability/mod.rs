//! Tools with their governance metadata, and the one pipeline through which they are called.

mod catalog;
mod definition;
mod direct;
mod handler;
mod pipeline;
mod schema;

pub use self::{
    catalog::{CapabilityInfo, RegisterError},
    definition::Capability,
    direct::CallRequest,
    handler::{Call, HandlerError, NoInput},
};
pub(crate) use self::{
    catalog::{Target, visible},
    pipeline::{Admitted, Pipeline, Request},
};
