//! A result that is given after its handler has returned.

use std::time::Duration;

use serde::Serialize;

use crate::record::Deferral;

pub(super) const LONGEST_WAIT: Duration = Duration::from_secs(366 * 24 * 60 * 60);

/// Who may give the result of a [deferred](crate::Capability::deferred) call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ResultFrom {
    /// Only the application, with [`Agent::complete`](crate::Agent::complete).
    Application,
    /// Also the actor who made the call, with [`Agent::complete_as`](crate::Agent::complete_as)
    /// and so over HTTP.
    Caller,
}

/// A handler's word that its result will be given later. Return it with
/// [`HandlerError::later`](crate::HandlerError::later).
///
/// ```
/// use std::time::Duration;
/// use harness_agent::{Capability, HandlerError, Later, NoInput, ResultFrom};
///
/// let export = Capability::write("reports.export", "Export it.", |_: NoInput, call| async move {
///     // Hand `call.execution_id()` to the job, which gives it to `Agent::complete` when it is done.
///     let later = Later::within(Duration::from_secs(3600)).message("The export is running.");
///     Err::<String, _>(HandlerError::later(later))
/// })
/// .deferred(ResultFrom::Application);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Later {
    pub(crate) within: Duration,
    pub(crate) deferral: Deferral,
}

impl Later {
    /// If no result has come after this time, at most a year, the call ends with `TIMEOUT`.
    pub fn within(time: Duration) -> Self {
        Self { within: time.min(LONGEST_WAIT), deferral: Deferral::default() }
    }

    /// What it waits for, in a sentence that the user is shown.
    pub fn message(mut self, message: impl Into<String>) -> Self {
        self.deferral.message = message.into();
        self
    }

    /// The turn's caller goes on waiting, and gets the reply that follows the result. Without this
    /// it is answered at once, with the finish reason `waiting`.
    pub fn waited_through(mut self) -> Self {
        self.deferral.is_waited_through = true;
        self
    }

    /// The session's next message is the result, as an object with the text in `field`.
    pub fn answered_by_message(mut self, field: impl Into<String>) -> Self {
        self.deferral.message_field = Some(field.into());
        self
    }
}
