//! The plain values that are stored. Changing how one serialises changes the stored format.

mod approval;
mod audit;
mod call;
mod doubts;
mod entry;
mod execution;
mod inbox;
mod omission;
mod outcome;
mod summary;
mod wait;

pub use self::{
    approval::{Approval, ApprovalStatus, Resolution, Review},
    audit::{ActorRef, AuditKind, AuditRecord, Phase, PolicyRecord},
    call::{CallError, Envelope, ErrorCode, Risk, SideEffect, Surface},
    omission::{Omission, OmissionReason},
    outcome::{TurnError, TurnStatus},
    wait::{DeferredResult, Wait, WaitKind},
};
pub(crate) use self::{
    doubts::Doubts,
    entry::{Entry, LogEvent, RequestRecord, ResultLimit, Span},
    execution::{Correction, Deferral, Forwarding, Hop, Payload, Start, State, Terms},
    inbox::{Input, Item, Job, Options, Queued},
    outcome::Outcome,
    summary::{Folded, PendingApproval, SavedState, SeenWindow, Summary, SummaryCause, TurnSoFar},
    wait::{Halt, Settlement, Shown},
};

/// Keeps `jiff` out of the public API.
pub(crate) fn system_time(time: jiff::Timestamp) -> std::time::SystemTime {
    time.try_into().unwrap_or(std::time::UNIX_EPOCH)
}
