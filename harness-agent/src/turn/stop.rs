//! A hook's way to end a turn on purpose.

use harness_core::{Cause, Error};

use crate::{record::TurnError, text::clip};

const MAX_CODE_BYTES: usize = 64;
const MAX_MESSAGE_BYTES: usize = 4096;

/// The error with which any hook ends its turn, as [`TurnError::Stopped`]. Unlike that of another
/// error, its message is for the user.
///
/// A call that is running ends first, no other starts, and what the turn waits for is withdrawn.
///
/// ```
/// use harness_agent::hooks::{PRE_STEP, Stop};
///
/// let brief = harness_core::plugin("brief", |ctx| async move {
///     ctx.on_waterfall(&PRE_STEP, |step, next| async move {
///         if step.step > 3 && !step.turn.actor.has_role("paying") {
///             return Err(Stop::new("UPGRADE_NEEDED", "Longer jobs need a paid plan.").into());
///         }
///         Ok(next.run(step).await?)
///     })?;
///     Ok(())
/// });
/// ```
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", self.describe())]
pub struct Stop {
    code: String,
    message: String,
}

impl Stop {
    /// The code is 1 to 64 capital letters, digits and underscores, since it goes into headers and
    /// labels. With any other, the hook has simply failed. The message is cut at 4 KiB.
    pub fn new(code: impl Into<String>, message: impl AsRef<str>) -> Self {
        Self { code: code.into(), message: clip(message.as_ref(), MAX_MESSAGE_BYTES, "…") }
    }

    /// The end that a listener has asked for, if that is why a dispatch failed.
    pub(super) fn behind(cause: &Cause) -> Option<TurnError> {
        let Cause::Error(error) = cause else { return None };
        if let Some(Error::Listener(faults)) = error.downcast_ref() {
            return faults.iter().find_map(|fault| Self::behind(&fault.cause));
        }
        let Self { code, message } =
            error.downcast_ref::<Self>().filter(|it| it.is_valid())?.clone();
        Some(TurnError::Stopped { code, message })
    }

    fn is_valid(&self) -> bool {
        let is_allowed = |byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_');
        (1..=MAX_CODE_BYTES).contains(&self.code.len()) && self.code.bytes().all(is_allowed)
    }

    fn describe(&self) -> String {
        let Self { code, message } = self;
        if self.is_valid() {
            return format!("{code}: {message}");
        }
        format!(
            "the code {code:?} cannot stop a turn; use 1 to {MAX_CODE_BYTES} capital letters, \
             digits and underscores"
        )
    }
}
