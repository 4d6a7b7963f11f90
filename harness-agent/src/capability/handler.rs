use std::{any::Any, fmt, sync::Arc};

use futures::future::BoxFuture;
use harness_core::{Actor, BoxError};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::{info::CapabilityInfo, later::Later};
use crate::{
    error::{Error, new_id},
    model::Attachment,
    record::{CallError, ErrorCode, Surface},
    scope::Scope,
    session::TurnLog,
    settings::AttachmentLimits,
};

/// What a handler knows of the call that it serves. It is cheap to clone.
#[derive(Clone, Debug)]
pub struct Call {
    pub(crate) actor: Arc<Actor>,
    pub(crate) surface: Surface,
    pub(crate) session_id: Option<Arc<str>>,
    pub(crate) execution_id: Arc<str>,
    pub(crate) approver: Option<Arc<Actor>>,
    pub(crate) approved_preview: Option<Arc<str>>,
    pub(crate) context: Option<Arc<dyn Any + Send + Sync>>,
    pub(crate) cancel: CancellationToken,
    pub(crate) scope: Scope,
    /// The capability whose handler has it, once one has.
    pub(crate) running: Option<Arc<CapabilityInfo>>,
    /// How many calls it is made within.
    pub(crate) depth: u8,
    pub(crate) is_attended: bool,
    pub(crate) progress: Option<Progress>,
    pub(crate) log: Option<TurnLog>,
    /// Present once its handler runs.
    pub(crate) attached: Option<Arc<Attached>>,
}

/// What a handler has attached to its result so far.
#[derive(Debug)]
pub(crate) struct Attached {
    limits: AttachmentLimits,
    all: Mutex<Vec<Attachment>>,
}

impl Attached {
    pub(super) fn new(limits: AttachmentLimits) -> Self {
        Self { limits, all: Mutex::default() }
    }

    pub(super) fn take(&self) -> Vec<Attachment> {
        std::mem::take(&mut self.all.lock())
    }
}

/// Takes a handler's reports to its session's followers.
#[derive(Clone)]
pub(crate) struct Progress(pub(crate) Arc<dyn Fn(String) + Send + Sync>);

impl fmt::Debug for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Progress")
    }
}

impl Call {
    pub(crate) fn new(actor: Arc<Actor>, surface: Surface, cancel: CancellationToken) -> Self {
        let execution_id = new_id().into();
        Self {
            actor,
            surface,
            session_id: None,
            execution_id,
            approver: None,
            approved_preview: None,
            context: None,
            cancel,
            scope: Scope::default(),
            running: None,
            depth: 0,
            is_attended: false,
            progress: None,
            log: None,
            attached: None,
        }
    }

    /// Who is acting. It comes from authentication, never from the model.
    pub fn actor(&self) -> &Actor {
        &self.actor
    }

    /// How the call arrived.
    pub fn surface(&self) -> Surface {
        self.surface
    }

    /// Whether a model reads the result, rather than a program: the call came from a turn or an
    /// MCP client, and not from within another call.
    pub fn is_for_model(&self) -> bool {
        self.depth == 0 && matches!(self.surface, Surface::Agent | Surface::Mcp)
    }

    /// The session in which it was made, if any.
    pub fn session_id(&self) -> Option<&str> {
        self.session_id.as_deref()
    }

    /// Whether it was made in a conversation that a person can go on with, and so answer in.
    pub fn is_attended(&self) -> bool {
        self.is_attended
    }

    /// Tells whoever follows the session how the call is getting on, as the event `call.progress`.
    /// It is not stored, and a follower that falls behind misses some.
    pub fn progress(&self, message: impl Into<String>) {
        if let Some(Progress(report)) = &self.progress {
            report(message.into());
        }
    }

    /// Adds an image or a PDF to the output that the handler is about to return. It is dropped if
    /// the handler fails or answers later, and the output's schema and redaction do not apply to it.
    /// It is refused past [`attachment_bytes`](crate::Settings::attachment_bytes).
    pub fn attach(&self, attachment: Attachment) -> Result<(), Error> {
        let too_early = || Error::Invalid("only a handler can attach to a result".to_owned());
        let attached = self.attached.as_ref().ok_or_else(too_early)?;
        let mut all = attached.all.lock();
        all.push(attachment);
        attached.limits.check(&all).inspect_err(|_| drop(all.pop()))
    }

    /// The log of the turn that is waiting for this handler. There is none for a direct call, or for
    /// one that runs after its turn has ended to wait for approval.
    pub fn log(&self) -> Option<&TurnLog> {
        self.log.as_ref()
    }

    /// Names this execution. It stays the same across retries, an approval and a crash.
    pub fn execution_id(&self) -> &str {
        &self.execution_id
    }

    /// The key to hand to a service that deduplicates requests. It is the execution id.
    pub fn idempotency_key(&self) -> &str {
        &self.execution_id
    }

    /// Who approved the call, if it needed that.
    pub fn approver(&self) -> Option<&Actor> {
        self.approver.as_deref()
    }

    /// The [binding preview](crate::Preview::binding) that the approver saw. It was still true a
    /// moment ago; a handler that cannot allow even that moment checks it against what it acts on.
    pub fn approved_preview(&self) -> Option<&str> {
        self.approved_preview.as_deref()
    }

    /// What the application's [`ContextHook`](crate::ContextHook) built, if that is a `T`.
    pub fn context<T: Any>(&self) -> Option<&T> {
        self.context.as_deref()?.downcast_ref()
    }

    /// Completes when the call is cancelled or times out. The handler then has 250 ms to wind
    /// down before its future is dropped.
    pub async fn cancelled(&self) {
        self.cancel.cancelled().await;
    }

    /// Whether [`cancelled`](Self::cancelled) would complete now.
    pub fn is_cancelled(&self) -> bool {
        self.cancel.is_cancelled()
    }
}

/// The input of a capability that takes none: `{}`.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[schemars(description = "")]
#[non_exhaustive]
pub struct NoInput {}

/// A handler's failure. Any error converts into one with `?`, and is then private: it goes to the
/// log, and the caller hears only that the capability failed.
pub struct HandlerError(pub(super) Failure);

pub(super) enum Failure {
    Public(CallError),
    Private(BoxError),
    Later(Box<Later>),
}

impl HandlerError {
    /// A failure whose message the caller, and so a model, may read.
    pub fn public(message: impl Into<String>) -> Self {
        Self(Failure::Public(CallError::new(ErrorCode::ExecutionFailed, message)))
    }

    /// A public refusal of an input that fits the schema, with the code `INPUT_INVALID`.
    pub fn invalid_input(message: impl Into<String>) -> Self {
        Self(Failure::Public(CallError::new(ErrorCode::InputInvalid, message)))
    }

    /// A public refusal to act for this actor, with the code `FORBIDDEN`.
    pub fn forbidden(message: impl Into<String>) -> Self {
        Self(Failure::Public(CallError::new(ErrorCode::Forbidden, message)))
    }

    /// A public refusal of an actor that is no longer signed in, with the code `UNAUTHENTICATED`.
    pub fn unauthenticated(message: impl Into<String>) -> Self {
        Self(Failure::Public(CallError::new(ErrorCode::Unauthenticated, message)))
    }

    /// The handler lost touch with what it had set going, and cannot tell whether that took
    /// effect. The caller gets `OUTCOME_UNKNOWN`, as it would after a crash.
    pub fn outcome_unknown() -> Self {
        Self(Failure::Public(CallError::outcome_unknown()))
    }

    /// A public failure after which some of the call's side effects may have happened, as the
    /// caller is told.
    pub fn partway(message: impl Into<String>) -> Self {
        Self(Failure::Public(CallError::new(ErrorCode::ExecutionFailed, message).in_doubt()))
    }

    /// No failure, but the handler's word that the result will be given later. The capability must
    /// be [`deferred`](crate::Capability::deferred).
    pub fn later(later: Later) -> Self {
        Self(Failure::Later(Box::new(later)))
    }

    /// Adds to the `details` of a public failure, for callers that are programs.
    #[must_use]
    pub fn with_detail(mut self, detail: Value) -> Self {
        if let Failure::Public(error) = &mut self.0 {
            error.details.push(detail);
        }
        self
    }

    /// A public failure that may pass. It is [retried](crate::Capability::retry) as private ones
    /// are, and marked retryable if the capability is safe to repeat.
    pub fn transient(message: impl Into<String>) -> Self {
        Self(Failure::Public(
            CallError::new(ErrorCode::ExecutionFailed, message).with_retryable(true),
        ))
    }

    /// For the log, where it is not a public failure.
    pub(super) fn into_cause(self) -> BoxError {
        match self.0 {
            Failure::Public(error) => error.into(),
            Failure::Private(cause) => cause,
            Failure::Later(_) => {
                "only the handler of a `deferred` capability can answer later".into()
            }
        }
    }
}

impl<E: Into<BoxError>> From<E> for HandlerError {
    fn from(error: E) -> Self {
        Self(Failure::Private(error.into()))
    }
}

impl fmt::Debug for HandlerError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Failure::Public(error) => write!(f, "{error}"),
            Failure::Private(error) => error.fmt(f),
            Failure::Later(later) => later.fmt(f),
        }
    }
}

pub(super) type Running = BoxFuture<'static, Result<Value, HandlerError>>;

/// A handler bound to its typed input, and not yet started.
pub(super) type Bound = Box<dyn FnOnce(Call) -> Running + Send + Sync>;

/// Binding is apart from running so that input which its Rust type refuses is refused as input,
/// before the call counts as started.
pub(super) type Handler = Arc<dyn Fn(&Value) -> serde_json::Result<Bound> + Send + Sync>;

pub(super) fn erase<I, O, F, Fut>(handler: F) -> Handler
where
    I: DeserializeOwned + Send + Sync + 'static,
    O: Serialize,
    F: Fn(I, Call) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Result<O, HandlerError>> + Send + 'static,
{
    let handler = Arc::new(handler);
    Arc::new(move |input| {
        let (handler, input) = (Arc::clone(&handler), I::deserialize(input)?);
        Ok(Box::new(move |call| {
            Box::pin(async move { Ok(serde_json::to_value(handler(input, call).await?)?) })
        }))
    })
}
