use harness_core::Exhausted;

use crate::{
    record::{CallError, ErrorCode, TurnError},
    store::StoreError,
};

/// Why the agent refused a request, or could not finish it.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message explains its fields")]
pub enum Error {
    /// An argument breaks a rule, which the message states.
    #[error("{0}")]
    Invalid(String),
    /// An attachment, or all those of one message, are over the limit that the message states.
    #[error("{0}")]
    AttachmentTooLarge(String),
    /// This actor has no such session, invocation, execution or turn.
    #[error("there is no {what} `{id}`")]
    NotFound { what: &'static str, id: String },
    /// The session was deleted while it was in use.
    #[error("the session has been deleted")]
    Deleted,
    /// The model route is not registered, or none was named and there is no default.
    #[error("there is no model route {wanted}; the routes are [{}]", .available.join(", "))]
    NoRoute { wanted: String, available: Vec<String> },
    /// An invocation id or idempotency key was used before, for something else.
    #[error("`{id}` was used before with another input; use a new id for a new request")]
    Conflict { id: String },
    /// A result was given to a call that has another already, or has not been deferred.
    #[error("the execution `{id}` is not waiting for a result")]
    NotWaiting { id: String },
    /// Too many turns wait in this session.
    #[error("the session has {limit} turns waiting (`queued_turns`); wait for one to finish")]
    QueueFull { limit: usize },
    /// The actor has its share of the turns that may run on this host.
    #[error(
        "the host has no room for you in its {limit} turns (`running_turns`); try again shortly"
    )]
    Busy { limit: usize },
    /// The actor has its share of the memory for work in progress.
    #[error(
        "the host has no room for you in its {limit} bytes (`in_flight_bytes`); try again shortly"
    )]
    Overloaded { limit: usize },
    /// The agent is shutting down. A turn that it had accepted is kept for the next host.
    #[error("the host is shutting down; send the same request again once it is back")]
    ShuttingDown,
    /// A decision or a listing was refused, for the reason that the code gives.
    #[error("{}", .0.message)]
    Refused(CallError),
    /// The turn ended without an answer.
    #[error(transparent)]
    Turn(#[from] TurnError),
    /// The store failed. A turn that was accepted goes on from its log once the store is back.
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl Error {
    /// A stable name for the kind of error.
    pub fn code(&self) -> &str {
        match self {
            Self::Invalid(_) => "INVALID_REQUEST",
            Self::AttachmentTooLarge(_) => "ATTACHMENT_TOO_LARGE",
            Self::NotFound { .. } | Self::Deleted => "NOT_FOUND",
            Self::NoRoute { .. } => "NO_ROUTE",
            Self::Conflict { .. } | Self::NotWaiting { .. } => "CONFLICT",
            Self::QueueFull { .. } => "QUEUE_FULL",
            Self::Busy { .. } | Self::Overloaded { .. } => "BUSY",
            Self::ShuttingDown => "SHUTTING_DOWN",
            Self::Refused(error) => error.code.as_str(),
            Self::Turn(error) => error.code(),
            Self::Store(error) => error.code(),
        }
    }

    /// For a refusal by [`Agent::in_flight`](crate::Agent::in_flight).
    pub fn overloaded(Exhausted { limit, .. }: Exhausted) -> Self {
        Self::Overloaded { limit }
    }

    pub(crate) fn not_found(what: &'static str, id: &str) -> Self {
        Self::NotFound { what, id: id.to_owned() }
    }
}

impl From<CallError> for Error {
    fn from(error: CallError) -> Self {
        Self::Refused(error)
    }
}

impl CallError {
    /// The same as [`Error::overloaded`], for a call whose caller can only be given an envelope.
    pub(crate) fn overloaded(Exhausted { limit, .. }: Exhausted) -> Self {
        let message = format!(
            "The call did not run, because the host has no room for you in its {limit} bytes (`in_flight_bytes`). Try again shortly."
        );
        Self::new(ErrorCode::PolicyDenied, message).with_retryable(true)
    }
}

const MAX_ID_BYTES: usize = 200;

/// Ids travel in paths, headers and tables, so they are kept short and printable.
pub(crate) fn check_id(what: &str, id: &str) -> Result<(), Error> {
    let is_dot_segment = id == "." || id == "..";
    if (1..=MAX_ID_BYTES).contains(&id.len()) && !id.contains(char::is_control) && !is_dot_segment {
        return Ok(());
    }
    Err(Error::Invalid(format!(
        "{what} must be 1 to {MAX_ID_BYTES} bytes with no control characters, and not `.` or `..`"
    )))
}

/// Unique across hosts, and roughly in order of creation.
pub(crate) fn new_id() -> String {
    uuid::Uuid::now_v7().to_string()
}
