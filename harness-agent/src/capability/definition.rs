use std::{
    fmt,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::Duration,
};

use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::{
    forward::{Forward, Forwarder},
    handler::{self, Call, Handler, HandlerError},
    info::Demand,
    later::ResultFrom,
    policy::Policy,
    preview::{Preview, Previewer},
    schema,
};
use crate::{
    record::{Risk, SideEffect, Surface},
    scope::Scope,
};

/// A tool, with what is needed to govern it. There is no other kind.
///
/// The constructor states the side effect. [`risk`](Self::risk) and [`expose`](Self::expose) are
/// required too. Mount the result as a plugin, or [`register`](Self::register) it inside one.
///
/// ```
/// use harness_agent::{Capability, HandlerError, Risk, Surface};
///
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Lookup {
///     /// The number on the receipt.
///     order: u32,
/// }
///
/// let status = Capability::read("orders.status", "Say where an order is.", |input: Lookup, call| {
///     async move {
///         match input.order {
///             1 => Ok(format!("On its way to {}.", call.actor().id())),
///             _ => Err(HandlerError::public("There is no such order.")),
///         }
///     }
/// })
/// .risk(Risk::Low)
/// .expose([Surface::Agent, Surface::Direct]);
/// ```
#[derive(Clone)]
#[must_use = "a capability does nothing until it is mounted or registered"]
pub struct Capability {
    pub(super) id: String,
    pub(super) tool_name: Option<String>,
    pub(super) description: String,
    pub(super) input_schema: Value,
    pub(super) output_schema: Option<Value>,
    pub(super) expose: Option<Vec<Surface>>,
    pub(super) side_effect: SideEffect,
    pub(super) risk: Option<Risk>,
    pub(super) tags: Vec<String>,
    pub(super) timeout: Duration,
    pub(super) idempotent: bool,
    pub(super) scope: Scope,
    pub(super) retry: (u32, Duration),
    pub(super) approval: Option<Demand>,
    /// Only for the tool that reports on approvals, which could otherwise never answer.
    pub(crate) ignores_demands: bool,
    pub(super) policies: Vec<Policy>,
    pub(super) redact_input: Option<Redactor>,
    pub(super) redact_output: Option<Redactor>,
    pub(super) preview: Option<Previewer>,
    pub(super) forward: Option<Forwarder>,
    pub(super) front: Option<String>,
    pub(super) deferred: Option<ResultFrom>,
    pub(super) handler: Handler,
}

#[derive(Clone)]
pub(super) struct Redactor(Arc<dyn Fn(&mut Value) + Send + Sync>);

impl Redactor {
    /// `None` if it panicked, and so may have left something in.
    pub(super) fn apply(&self, mut value: Value) -> Option<Value> {
        catch_unwind(AssertUnwindSafe(|| self.0(&mut value))).ok().map(|()| value)
    }
}

macro_rules! constructors {
    ($($name:ident => $side_effect:ident,)+) => {$(
        #[doc = concat!("[`new`](Self::new) with [`SideEffect::", stringify!($side_effect), "`].")]
        pub fn $name<I, O, F, Fut>(
            id: impl Into<String>,
            description: impl Into<String>,
            handler: F,
        ) -> Self
        where
            I: DeserializeOwned + JsonSchema + Send + Sync + 'static,
            O: Serialize,
            F: Fn(I, Call) -> Fut + Send + Sync + 'static,
            Fut: Future<Output = Result<O, HandlerError>> + Send + 'static,
        {
            Self::new(SideEffect::$side_effect, id, description, handler)
        }
    )+};
}

impl Capability {
    /// `id` is a dot path such as `orders.refund`. The input's schema is derived from `I`; with
    /// side effects, it refuses any field that `I` does not have.
    pub fn new<I, O, F, Fut>(
        side_effect: SideEffect,
        id: impl Into<String>,
        description: impl Into<String>,
        handler: F,
    ) -> Self
    where
        I: DeserializeOwned + JsonSchema + Send + Sync + 'static,
        O: Serialize,
        F: Fn(I, Call) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<O, HandlerError>> + Send + 'static,
    {
        Self {
            id: id.into(),
            tool_name: None,
            description: description.into(),
            input_schema: schema::for_input::<I>(side_effect),
            output_schema: None,
            expose: None,
            side_effect,
            risk: None,
            tags: Vec::new(),
            timeout: Duration::from_secs(30),
            idempotent: false,
            scope: Scope::default(),
            retry: (0, Duration::ZERO),
            approval: None,
            ignores_demands: false,
            policies: Vec::new(),
            redact_input: None,
            redact_output: None,
            preview: None,
            forward: None,
            front: None,
            deferred: None,
            handler: handler::erase(handler),
        }
    }

    constructors! {
        pure => None,
        read => Read,
        write => Write,
        destructive => Destructive,
        external => External,
    }

    /// The only surfaces that can call it.
    pub fn expose(self, surfaces: impl IntoIterator<Item = Surface>) -> Self {
        Self { expose: Some(surfaces.into_iter().collect()), ..self }
    }

    /// How much harm a wrong call could do.
    pub fn risk(self, risk: Risk) -> Self {
        Self { risk: Some(risk), ..self }
    }

    /// The name that models see. The default is the id with `_` for each `.`.
    pub fn tool_name(self, name: impl Into<String>) -> Self {
        Self { tool_name: Some(name.into()), ..self }
    }

    /// Replaces the derived input schema, as a handler that takes a `serde_json::Value` must.
    pub fn input_schema(self, schema: Value) -> Self {
        Self { input_schema: schema, ..self }
    }

    /// Checks each output against this schema.
    pub fn output_schema(self, schema: Value) -> Self {
        Self { output_schema: Some(schema), ..self }
    }

    /// Checks each output against the schema of `T`.
    pub fn output<T: JsonSchema>(self) -> Self {
        self.output_schema(schema::for_output::<T>())
    }

    /// Labels for selecting capabilities.
    pub fn tags(self, tags: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { tags: tags.into_iter().map(Into::into).collect(), ..self }
    }

    /// How long the handler may run, with all its retries. 30 s by default.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Promises that running it twice with one [idempotency key](Call::idempotency_key) has the
    /// effect of running it once. After a crash it is then run again, not reported as unknown.
    pub fn idempotent(self) -> Self {
        Self { idempotent: true, ..self }
    }

    /// Lets its handler leave the result for [later](crate::Later). Each call is then stored before
    /// it starts, so the result may come at any time after that, also before the handler returns.
    pub fn deferred(self, from: ResultFrom) -> Self {
        Self { deferred: Some(from), ..self }
    }

    /// Runs the handler up to `retries` more times after a private or
    /// [transient](HandlerError::transient) failure, doubling the delay each time. A capability
    /// that has side effects must be [`idempotent`](Self::idempotent) for this.
    pub fn retry(self, retries: u32, first_delay: Duration) -> Self {
        Self { retry: (retries, first_delay), ..self }
    }

    /// Makes every call wait for approval. For only some inputs, use a [`policy`](Self::policy).
    pub fn approval(self, demand: Demand) -> Self {
        Self { approval: Some(demand), ..self }
    }

    /// Adds a policy of its own, which is asked after the global ones.
    pub fn policy(mut self, policy: Policy) -> Self {
        self.policies.push(policy);
        self
    }

    /// Shows approvers what a call would do. `preview` runs only for a call that needs approval,
    /// before anyone has given it, so it must change nothing. Its error ends the call, and spares
    /// the approver one that could not work. It gets the input as
    /// [`redact_input`](Self::redact_input) leaves it.
    pub fn preview<I, F, Fut>(self, preview: F) -> Self
    where
        I: DeserializeOwned,
        F: Fn(I, Call) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<Preview, HandlerError>> + Send + 'static,
    {
        let preview: Previewer = Arc::new(move |input, call| {
            let making = I::deserialize(input).map(|input| preview(input, call));
            Box::pin(async { making?.await })
        });
        Self { preview: Some(preview), ..self }
    }

    /// Edits the copy of the input that approvers see, and that the preview gets. The handler gets it whole.
    pub fn redact_input(self, redact: impl Fn(&mut Value) + Send + Sync + 'static) -> Self {
        Self { redact_input: Some(Redactor(Arc::new(redact))), ..self }
    }

    /// Edits each output after it is validated, and before anyone sees or stores it.
    pub fn redact_output(self, redact: impl Fn(&mut Value) + Send + Sync + 'static) -> Self {
        Self { redact_output: Some(Redactor(Arc::new(redact))), ..self }
    }

    /// Puts `prefix` and a dot before its id, and `prefix` and `_` before a tool name of its own.
    pub fn prefixed(self, prefix: &str) -> Self {
        let tool_name = self.tool_name.map(|name| format!("{prefix}_{name}"));
        Self { id: format!("{prefix}.{}", self.id), tool_name, ..self }
    }

    /// Offers it only within `scope`, where it shadows a farther one of the same name.
    pub fn scope(self, scope: impl Into<Scope>) -> Self {
        Self { scope: scope.into(), ..self }
    }

    /// Makes it a front, which stands for the capabilities [`behind`](Self::behind) it. `choose`
    /// turns a call's valid input into a call of one of those, and its own handler never runs.
    pub fn forward<F, Fut>(self, choose: F) -> Self
    where
        F: Fn(&Value) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<Forward, HandlerError>> + Send + 'static,
    {
        Self { forward: Some(Arc::new(move |input| Box::pin(choose(input)))), ..self }
    }

    /// Leaves it out of listings, and out of reach except through the [front](Self::forward) with
    /// this id.
    pub fn behind(self, front: impl Into<String>) -> Self {
        Self { front: Some(front.into()), ..self }
    }
}

impl fmt::Debug for Capability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Capability").field("id", &self.id).finish_non_exhaustive()
    }
}
