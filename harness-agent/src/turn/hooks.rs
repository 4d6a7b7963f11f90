//! The kernel events through which plugins take part in a turn.
//!
//! Each dispatch must end within [`Settings::hook_timeout`](crate::Settings::hook_timeout).
//! Once a turn is cancelled or suspended, the dispatch in progress is dropped and no other is made.
//! A hook that fails with a [`Stop`] ends the turn.
//!
//! ```
//! use harness_agent::hooks::PRE_STEP;
//!
//! let cautious = harness_core::plugin("cautious", |ctx| async move {
//!     ctx.on_waterfall(&PRE_STEP, |mut step, next| async move {
//!         step.request.sampling.insert("temperature".into(), 0.into());
//!         Ok(next.run(step).await?)
//!     })?;
//!     Ok(())
//! });
//! ```

use std::{sync::Arc, time::Duration};

use harness_core::{Emit, Parallel, Serial, Waterfall};

use super::request::TurnInfo;
pub use super::stop::Stop;
pub use crate::{
    audit::{AUDIT_LOST, AUDITED},
    execution::APPROVAL_REQUESTED,
};
use crate::{
    model::{Answer, Message, ModelError, ModelRequest, RouteId, ToolCall},
    record::{Envelope, TurnStatus},
};

/// Before each attempt at a model request, and before the history is fitted to a window. It gives
/// the route that is asked. A failure fails the turn.
pub const CHOOSE_ROUTE: Waterfall<ChooseRoute, RouteId> = Waterfall::new("agent/choose-route");

/// After [`CHOOSE_ROUTE`]. The first listener to answer names a route to ask in place of the chosen
/// one, as [`Retry`](crate::Retry) does for one that has failed. A failure fails the turn.
pub const STAND_IN: Serial<StandIn, RouteId> = Serial::new("agent/stand-in");

/// Before each attempt at a model request, which it may rewrite. The log keeps what it changed,
/// but later steps start from the history again. A failure fails the turn.
pub const PRE_STEP: Waterfall<PreStep, ModelRequest> = Waterfall::new("agent/pre-step");

/// After each answer, before its calls run. A failure is only logged.
pub const POST_STEP: Parallel<PostStep> = Parallel::new("agent/post-step");

/// After a failed attempt. The first listener to answer gets the step tried again; with no answer
/// the turn fails.
pub const STEP_FAILED: Serial<StepFailed, TryAgain> = Serial::new("agent/step-failed");

/// Before each call, and before the pipeline, which checks whatever comes out. A failure refuses
/// the call.
pub const PRE_EXECUTE: Waterfall<PreExecute, Verdict> = Waterfall::new("tools/pre-execute");

/// After each call has its result. A failure is only logged.
pub const POST_EXECUTE: Parallel<PostExecute> = Parallel::new("tools/post-execute");

/// After a turn's end is stored, on the host that ended it.
pub const TURN_ENDED: Emit<TurnEnded> = Emit::new("agent/turn-ended");

/// The payload of [`TURN_ENDED`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TurnEnded {
    /// The turn.
    pub turn: Arc<TurnInfo>,
    /// How it ended.
    pub status: TurnStatus,
    /// How long this host worked on it.
    pub duration: Duration,
}

/// The payload of [`CHOOSE_ROUTE`].
///
/// ```
/// use harness_agent::{hooks::CHOOSE_ROUTE, model::RouteId};
///
/// let escalation = harness_core::plugin("escalation", |ctx| async move {
///     ctx.on_waterfall(&CHOOSE_ROUTE, |mut choice, next| async move {
///         if choice.step > 8 {
///             choice.route = RouteId::new("acme", "large");
///         }
///         Ok(next.run(choice).await?)
///     })?;
///     Ok(())
/// });
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ChooseRoute {
    /// The turn.
    pub turn: Arc<TurnInfo>,
    /// The step's number in the turn, from 1.
    pub step: u32,
    /// How many attempts at this step have failed.
    pub failures: u32,
    /// Whether the request is for a summary of the history.
    pub is_for_summary: bool,
    /// What the user has said in this turn. It is empty in a turn that goes on after a wait.
    pub input: Vec<Arc<Message>>,
    /// The route that is asked unless a hook changes it. Each step starts from the turn's again.
    pub route: RouteId,
}

/// The payload of [`STAND_IN`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StandIn {
    /// The turn.
    pub turn: Arc<TurnInfo>,
    /// The route that [`CHOOSE_ROUTE`] gave.
    pub chosen: RouteId,
    /// The failures of this step that a [`STEP_FAILED`] hook has had tried again, oldest first.
    pub retried: Vec<(RouteId, ModelError)>,
}

/// The payload of [`PRE_STEP`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PreStep {
    /// The turn.
    pub turn: Arc<TurnInfo>,
    /// The step's number in the turn, from 1.
    pub step: u32,
    /// Whether [`Compaction`](crate::Compaction) asks, with the messages that it wants summarised.
    /// What the hooks leave of those is sent as one text, with no tools.
    pub is_for_summary: bool,
    /// The route that is asked.
    pub route: RouteId,
    /// What is about to be sent.
    pub request: ModelRequest,
}

/// The payload of [`POST_STEP`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PostStep {
    /// The turn.
    pub turn: Arc<TurnInfo>,
    /// The step's number in the turn, from 1.
    pub step: u32,
    /// The route that was asked.
    pub route: RouteId,
    /// What the model answered.
    pub answer: Answer,
}

/// The payload of [`STEP_FAILED`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StepFailed {
    /// The turn.
    pub turn: Arc<TurnInfo>,
    /// How many attempts at this step have failed, this one included.
    pub failures: u32,
    /// The route that was asked.
    pub route: RouteId,
    /// The route that [`CHOOSE_ROUTE`] gave, for which that one may have [stood in](STAND_IN).
    pub chosen: RouteId,
    /// Why this one failed.
    pub error: ModelError,
    /// The earlier failures of this step that a hook has had tried again, oldest first.
    pub retried: Vec<(RouteId, ModelError)>,
}

/// The answer to [`STEP_FAILED`].
#[derive(Clone, Copy, Debug)]
pub struct TryAgain(pub(super) Duration);

impl TryAgain {
    /// Tries the step again after `wait`.
    pub fn after(wait: Duration) -> Self {
        Self(wait)
    }
}

/// The payload of [`PRE_EXECUTE`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PreExecute {
    /// The turn.
    pub turn: Arc<TurnInfo>,
    /// The call, with its arguments as the pipeline will read them. Changes to its name and
    /// arguments are honoured.
    pub call: ToolCall,
}

/// The result of [`PRE_EXECUTE`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Verdict {
    /// Pass this call to the pipeline.
    Proceed(ToolCall),
    /// Give the model `POLICY_DENIED` with this message.
    Refuse(String),
}

/// The payload of [`POST_EXECUTE`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PostExecute {
    /// The turn.
    pub turn: Arc<TurnInfo>,
    /// The call, as the model made it.
    pub call: ToolCall,
    /// Its result.
    pub result: Envelope,
}
