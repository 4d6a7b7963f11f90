use std::{
    ops::Deref,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::Duration,
};

use futures::future::BoxFuture;
use harness_core::{BoxError, Cause, Context, Effect, Registry};
use serde_json::Value;

use super::{
    decision::{Decision, Ruling},
    handler::Call,
    info::CapabilityInfo,
};
use crate::{guards::registers_as_plugin, record::Phase};

pub(super) const POLICIES: Registry<String, Policy> = Registry::new("policy").tracking_vacancies();

/// A call as policies and middleware see it. It dereferences to its [`Call`], and is cheap to
/// clone.
#[derive(Clone, Debug)]
pub struct Attempt {
    pub(super) call: Call,
    pub(super) capability: Arc<CapabilityInfo>,
    pub(super) input: Option<Arc<Value>>,
    pub(super) phase: Phase,
}

impl Attempt {
    /// What is being called.
    pub fn capability(&self) -> &CapabilityInfo {
        &self.capability
    }

    /// The validated input, exactly as the handler will get it. It is null at discovery.
    pub fn input(&self) -> &Value {
        self.input.as_deref().unwrap_or(&Value::Null)
    }

    /// How far the call has come.
    pub fn phase(&self) -> Phase {
        self.phase
    }
}

impl Deref for Attempt {
    type Target = Call;

    fn deref(&self) -> &Call {
        &self.call
    }
}

/// A rule that every call must pass. Mount it as a plugin, [`register`](Self::register) it inside
/// one, or give it to a single [capability](crate::Capability::policy).
///
/// A policy that errs, panics or times out denies. So does one whose plugin is restarting or has
/// failed; only disposing of it removes it.
///
/// ```
/// use harness_agent::{Decision, Demand, Policy};
///
/// let staff_only = Policy::discovery("staff-only", |call| match call.actor().has_role("staff") {
///     true => Decision::Allow,
///     false => Decision::Hide,
/// });
/// let limits = Policy::new("limits", |call| match call.input()["amount"].as_f64() {
///     Some(..=500.0) => Decision::Allow,
///     Some(..5000.0) => Demand::new("Refunds over 500 need a manager.").of_type("manager").into(),
///     _ => Decision::deny("That is too much to refund."),
/// });
/// let refunds = Policy::all("refunds", [staff_only, limits]).only(|it| it.id == "orders.refund");
/// ```
#[derive(Clone)]
#[must_use = "a policy does nothing until it is mounted, registered or given to a capability"]
pub struct Policy {
    pub(super) name: Arc<str>,
    rule: Rule,
    at_discovery: bool,
    recheck: bool,
    only: Option<Selector>,
    timeout: Duration,
}

type Selector = Arc<dyn Fn(&CapabilityInfo) -> bool + Send + Sync>;
type Deciding = BoxFuture<'static, Result<Decision, BoxError>>;

#[derive(Clone)]
enum Rule {
    Immediate(Arc<dyn Fn(&Attempt) -> Decision + Send + Sync>),
    Awaited(Arc<dyn Fn(Attempt) -> Deciding + Send + Sync>),
    All(Arc<[Policy]>),
    Any(Arc<[Policy]>),
}

impl Policy {
    /// A policy that is asked once the input is valid. `decide` must not block.
    pub fn new(
        name: impl Into<Arc<str>>,
        decide: impl Fn(&Attempt) -> Decision + Send + Sync + 'static,
    ) -> Self {
        Self::with_rule(name, Rule::Immediate(Arc::new(decide)))
    }

    /// Like [`new`](Self::new), for a decision that has to be awaited and can fail.
    pub fn new_async<F, Fut>(name: impl Into<Arc<str>>, decide: F) -> Self
    where
        F: Fn(Attempt) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<Decision, BoxError>> + Send + 'static,
    {
        Self::with_rule(name, Rule::Awaited(Arc::new(move |attempt| Box::pin(decide(attempt)))))
    }

    /// A policy that sees no input. It shapes what an actor is offered, and is asked again on each
    /// call before the input is looked at.
    pub fn discovery(
        name: impl Into<Arc<str>>,
        decide: impl Fn(&Attempt) -> Decision + Send + Sync + 'static,
    ) -> Self {
        Self { at_discovery: true, ..Self::new(name, decide) }
    }

    /// Like [`discovery`](Self::discovery), for a decision that has to be awaited and can fail.
    pub fn discovery_async<F, Fut>(name: impl Into<Arc<str>>, decide: F) -> Self
    where
        F: Fn(Attempt) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<Decision, BoxError>> + Send + 'static,
    {
        Self { at_discovery: true, ..Self::new_async(name, decide) }
    }

    /// The strictest of its members, each of which keeps its own phase.
    pub fn all(name: impl Into<Arc<str>>, members: impl IntoIterator<Item = Self>) -> Self {
        Self::with_rule(name, Rule::All(members.into_iter().collect()))
    }

    /// The most lenient of the members that apply, unless one fails. They are all asked together:
    /// at discovery if none needs the input, and otherwise once that is valid, which is too
    /// late to keep a capability out of listings.
    pub fn any(name: impl Into<Arc<str>>, members: impl IntoIterator<Item = Self>) -> Self {
        let members: Arc<[Self]> = members.into_iter().collect();
        Self {
            at_discovery: !members.iter().any(|member| member.runs_in(Phase::Invocation)),
            recheck: members.iter().any(|member| member.runs_in(Phase::Execution)),
            ..Self::with_rule(name, Rule::Any(members))
        }
    }

    fn with_rule(name: impl Into<Arc<str>>, rule: Rule) -> Self {
        let timeout = Duration::from_secs(5);
        Self { name: name.into(), rule, at_discovery: false, recheck: false, only: None, timeout }
    }

    /// Applies it only to the capabilities for which `applies` is true.
    pub fn only(self, applies: impl Fn(&CapabilityInfo) -> bool + Send + Sync + 'static) -> Self {
        let earlier = self.only;
        let both = move |it: &CapabilityInfo| earlier.as_ref().is_none_or(|e| e(it)) && applies(it);
        Self { only: Some(Arc::new(both)), ..self }
    }

    /// Asks it again just before the handler. There, a demand that has not been met denies.
    pub fn recheck(self) -> Self {
        Self { recheck: true, ..self }
    }

    /// How long an awaited decision may take, or each member's. 5 s by default.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        if let Rule::All(members) | Rule::Any(members) = &mut self.rule {
            *members = members.iter().cloned().map(|member| member.timeout(timeout)).collect();
        }
        Self { timeout, ..self }
    }

    /// Adds the policy until the context's plugin is disposed.
    pub fn register(self, ctx: &Context) -> Result<Effect, harness_core::Error> {
        ctx.register(&POLICIES, self.name.to_string(), self)
    }

    pub(super) fn runs_in(&self, phase: Phase) -> bool {
        match (&self.rule, phase) {
            (_, Phase::Execution) if self.recheck => true,
            (Rule::All(members), _) => members.iter().any(|member| member.runs_in(phase)),
            (_, Phase::Discovery) => self.at_discovery,
            (_, Phase::Invocation) => !self.at_discovery,
            (_, Phase::Execution) => false,
        }
    }

    /// `None` if it does not apply. With `whole`, members are asked whatever their phase.
    pub(super) async fn judge(&self, attempt: &Attempt, whole: bool) -> Option<Ruling> {
        let decided = catch_unwind(AssertUnwindSafe(|| {
            let applies = self.only.as_ref().is_none_or(|applies| applies(&attempt.capability));
            match &self.rule {
                Rule::Immediate(decide) if applies => Some(Some(decide(attempt))),
                _ => applies.then_some(None),
            }
        }));
        match decided {
            Ok(Some(Some(decision))) => Some(decision.into()),
            // Boxed, which keeps the common case's future small and lets this one recurse.
            Ok(Some(None)) => self.judge_slowly(attempt, whole).await,
            Ok(None) => None,
            Err(_) => Some(self.failed("panicked")),
        }
    }

    fn judge_slowly<'a>(
        &'a self,
        attempt: &'a Attempt,
        whole: bool,
    ) -> BoxFuture<'a, Option<Ruling>> {
        Box::pin(async move {
            let (members, whole) = match &self.rule {
                Rule::Immediate(decide) => return Some(decide(attempt).into()),
                Rule::Awaited(decide) => {
                    let deciding = async { decide(attempt.clone()).await };
                    let decided = Cause::catch_within(self.timeout, deciding).await;
                    return Some(decided.map_or_else(|cause| self.failed(cause), Ruling::from));
                }
                Rule::All(members) => {
                    let rechecking = self.recheck && attempt.phase == Phase::Execution;
                    (members, whole || rechecking)
                }
                Rule::Any(members) => (members, true),
            };
            let mut rulings = Vec::new();
            for member in members.iter().filter(|member| whole || member.runs_in(attempt.phase)) {
                rulings.extend(member.judge(attempt, whole).await);
            }
            rulings.into_iter().reduce(|so_far, next| match self.rule {
                Rule::Any(_) => so_far.or(next),
                _ => so_far.and(next, attempt.phase),
            })
        })
    }

    fn failed(&self, cause: impl std::fmt::Display) -> Ruling {
        tracing::error!(target: crate::CAUSES, policy = &*self.name, "a policy failed: {cause}");
        Ruling::Failed
    }
}

registers_as_plugin!(Policy);
