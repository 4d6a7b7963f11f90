use std::{fmt, ops::Range, sync::Arc};

use futures::future::BoxFuture;
use harness_core::{BoxError, Context, Plugin, ServiceKey, ServiceName};

use super::summariser::Summariser;
use crate::model::{Message, ModelError, RouteId};

pub(super) const STRATEGY: ServiceKey<Arc<dyn Strategy>> = ServiceKey::new("harness/compaction");

/// Decides when and how a history is shortened. Mount one as a [`plugin`].
pub trait Strategy: Send + Sync + 'static {
    /// What to do about this request, or `None` to leave the history as it is. It is asked before
    /// each step and after a refusal, and its plan may go unused, so it should do no slow work.
    fn plan(&self, outlook: &Outlook<'_>) -> Option<Plan>;

    /// How much of one tool result a model with this window is shown. At the default of a byte for
    /// each token, a result takes about a third of the window.
    fn result_bytes(&self, window_tokens: u64) -> usize {
        usize::try_from(window_tokens).unwrap_or(usize::MAX)
    }
}

/// A request that is about to be sent, or has just been refused. Its sizes are in
/// [`bytes`](super::bytes), since Harness has no tokeniser.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outlook<'a> {
    /// Why the strategy is asked.
    pub reason: Reason,
    /// The history, before any hook.
    pub messages: &'a [Arc<Message>],
    /// Where in it is what the user said in this turn, which is kept whatever the plan.
    pub input: Range<usize>,
    /// The whole request, with the prompt, the tools and what hooks changed.
    pub request_bytes: usize,
    /// What the model can read, if that is known. After a refusal it is less than the request.
    pub window_bytes: Option<usize>,
    /// The last request that was answered, if there was one since the history was last shortened.
    pub answered_bytes: Option<usize>,
}

/// Why a [`Strategy`] is asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reason {
    /// A step is about to be sent.
    BeforeStep,
    /// The provider has refused it, certainly or perhaps for its length.
    Refused,
    /// It has again, after a plan for [`Refused`](Self::Refused). This is the last chance.
    RefusedAgain,
}

/// To put one text in place of the oldest messages.
///
/// If the count ends within a turn or a step, the rest of that goes too.
#[must_use]
pub struct Plan {
    pub(super) count: usize,
    pub(super) replacement: Replacement,
}

pub(crate) enum Replacement {
    Text(String),
    Summary { instructions: String, route: Option<RouteId>, write: Write },
}

pub(crate) type Write =
    Box<dyn Fn(Summariser) -> BoxFuture<'static, Result<String, ModelError>> + Send + Sync>;

impl Plan {
    /// Replaces the first `count` messages with `text`.
    pub fn replace(count: usize, text: impl Into<String>) -> Self {
        Self { count, replacement: Replacement::Text(text.into()) }
    }

    /// Replaces the first `count` messages with what `write` gives. It can put questions to a
    /// model, for which `instructions` is the system text, and between two of them it has the
    /// [hook timeout](crate::Settings::hook_timeout). If it fails, the history stays. If another
    /// route [stands in](crate::hooks::STAND_IN) after a failure, it starts again.
    pub fn summarise<F, Fut>(count: usize, instructions: impl Into<String>, write: F) -> Self
    where
        F: Fn(Summariser) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<String, ModelError>> + Send + 'static,
    {
        let write: Write = Box::new(move |summariser| Box::pin(write(summariser)));
        let instructions = instructions.into();
        Self { count, replacement: Replacement::Summary { instructions, route: None, write } }
    }

    /// Has this model answer the questions, instead of the step's own.
    pub fn route(mut self, other: impl Into<Option<RouteId>>) -> Self {
        if let Replacement::Summary { route, .. } = &mut self.replacement {
            *route = other.into();
        }
        self
    }
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Plan").field("count", &self.count).finish_non_exhaustive()
    }
}

/// The plugin that makes `strategy` the agent's, in place of the default. Only one can be mounted.
pub fn plugin(strategy: impl Strategy) -> impl Plugin {
    Provider(Arc::new(strategy))
}

struct Provider(Arc<dyn Strategy>);

impl Plugin for Provider {
    async fn load(&self, ctx: Context) -> Result<(), BoxError> {
        ctx.provide(&STRATEGY, Arc::new(Arc::clone(&self.0)))?;
        Ok(())
    }

    fn name(&self) -> &str {
        "compaction"
    }

    fn provides(&self) -> Vec<ServiceName> {
        vec![STRATEGY.name()]
    }
}
