//! The plain values that are stored. Changing how one serialises changes the stored format.

mod approval;
mod audit;
mod call;
mod doubts;
mod entry;
mod outcome;
mod summary;

pub use self::{
    approval::{Approval, ApprovalStatus, Resolution},
    audit::{ActorRef, AuditKind, AuditRecord, Phase, PolicyRecord},
    call::{CallError, Envelope, ErrorCode, Risk, SideEffect, Surface},
    outcome::{TurnError, TurnStatus},
};
pub(crate) use self::{
    approval::{Notice, Payload, Terms},
    doubts::Doubts,
    entry::{Entry, Execution, LogEvent, RequestRecord, ResultLimit, Span},
    outcome::Outcome,
    summary::{SeenWindow, Summary, SummaryCause, TurnSoFar, Waiting},
};

/// Keeps `jiff` out of the public API.
pub(crate) fn system_time(time: jiff::Timestamp) -> std::time::SystemTime {
    time.try_into().unwrap_or(std::time::UNIX_EPOCH)
}
