//! Policies, approvals and audit, around a refund tool.

mod adapters;
mod approval_crashes;
mod approval_rechecks;
mod approval_rights;
mod approval_turns;
mod approvals;
mod audit;
mod context;
mod describe;
mod error_codes;
mod execution;
pub(crate) mod fixtures;
mod fronts;
mod inline_approvers;
mod kit;
mod lapses;
mod nested;
mod policies;
mod previews;
mod promises;
mod safeguards;
mod stores;
