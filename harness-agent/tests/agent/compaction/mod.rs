//! Long conversations with a model that has a small context.

mod approvals;
mod checkpoints;
mod failures;
mod length;
mod small;
mod strategies;
mod tight;
mod unreported;

pub(crate) use small::{Small, check_history, fetch, pay};
