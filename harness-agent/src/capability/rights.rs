//! Who may decide an approval.

use std::{collections::BTreeSet, sync::Arc};

use futures::future::BoxFuture;
use harness_core::{Actor, BoxError, Context, Effect, Lease, Registry};
use serde_json::Value;

use crate::{
    guards::{Guards, lease_all, registers_as_plugin},
    json,
    record::{Approval, CallError, Correction, ErrorCode},
};

const TYPES: Registry<String, ApprovalType> = Registry::new("approval type").tracking_vacancies();
const FALLBACK: &str = "*";
const DEFAULT_ROLE: &str = "approve";

pub(super) type Inline =
    Arc<dyn Fn(Approval) -> BoxFuture<'static, Result<ApprovalDecision, BoxError>> + Send + Sync>;

/// Who may decide the approvals of one type. Mount it as a plugin, or
/// [`register`](Self::register) it inside one.
///
/// For a type that nobody has described, it is anyone in the requester's tenant who has the role
/// `approve`, other than the requester.
///
/// ```
/// use harness_agent::ApprovalType;
///
/// let manager = ApprovalType::new("manager").roles(["team-lead"]);
/// let confirm = ApprovalType::new("confirm").requester_only();
/// ```
#[derive(Clone)]
#[must_use = "a type does nothing until it is mounted or registered"]
pub struct ApprovalType {
    name: String,
    roles: Vec<String>,
    allow_requester: bool,
    allow_edits: bool,
    inline: Option<Inline>,
}

impl ApprovalType {
    /// Describes the type that [`Demand::of_type`](crate::Demand::of_type) names.
    pub fn new(name: impl Into<String>) -> Self {
        let roles = vec![DEFAULT_ROLE.to_owned()];
        Self { name: name.into(), roles, allow_requester: false, allow_edits: false, inline: None }
    }

    /// Describes every type that has no description of its own.
    pub fn fallback() -> Self {
        Self::new(FALLBACK)
    }

    /// Anyone but the requester who has one of these roles may decide.
    pub fn roles(self, roles: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { roles: roles.into_iter().map(Into::into).collect(), ..self }
    }

    /// Whether the requester may decide, whatever its roles.
    pub fn allow_requester(self, allow_requester: bool) -> Self {
        Self { allow_requester, ..self }
    }

    /// Whether an approver may [correct the input](ApprovalDecision::input). Off by default.
    pub fn allow_edits(self, allow_edits: bool) -> Self {
        Self { allow_edits, ..self }
    }

    /// The requester confirms its own calls, and nobody else may.
    pub fn requester_only(self) -> Self {
        Self { roles: Vec::new(), allow_requester: true, ..self }
    }

    /// Asks `approver` while the call waits, instead of storing the request. The actor in its
    /// answer still needs the right. A call that also needs a type without one is stored.
    pub fn inline<F, Fut>(self, approver: F) -> Self
    where
        F: Fn(Approval) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<ApprovalDecision, BoxError>> + Send + 'static,
    {
        Self { inline: Some(Arc::new(move |approval| Box::pin(approver(approval)))), ..self }
    }

    /// Adds the description until the context's plugin is disposed.
    pub fn register(self, ctx: &Context) -> Result<Effect, harness_core::Error> {
        ctx.register(&TYPES, self.name.clone(), self)
    }

    fn admits(&self, actor: &Actor) -> bool {
        self.roles.iter().any(|role| actor.has_role(role))
    }
}

registers_as_plugin!(ApprovalType);

/// Someone's answer to an approval.
#[derive(Clone, Debug)]
#[must_use]
pub struct ApprovalDecision {
    pub(crate) approves: bool,
    pub(crate) by: Arc<Actor>,
    pub(crate) comment: Option<String>,
    pub(crate) input: Option<Arc<Value>>,
}

impl ApprovalDecision {
    /// `by` lets the call run.
    pub fn approve(by: Actor) -> Self {
        Self { approves: true, by: Arc::new(by), comment: None, input: None }
    }

    /// `by` refuses the call.
    pub fn reject(by: Actor) -> Self {
        Self { approves: false, ..Self::approve(by) }
    }

    /// Adds words that the requester and its model will read.
    pub fn comment(self, comment: impl Into<String>) -> Self {
        Self { comment: Some(comment.into()), ..self }
    }

    /// Approves this input in place of the requester's, where the approval's types
    /// [allow that](ApprovalType::allow_edits). It is validated, and every policy is asked again.
    pub fn input(self, input: Value) -> Self {
        Self { input: Some(Arc::new(input)), ..self }
    }

    /// The input to run, if that is not the one in `approval`.
    pub(crate) fn correction(
        &self,
        approval: &Approval,
        rights: &Rights,
    ) -> Result<Option<Correction>, CallError> {
        match self.input.clone().filter(|input| self.approves && **input != approval.input) {
            None => Ok(None),
            Some(input) if rights.allow_edits(approval) => {
                Ok(Some(Correction { input_hash: json::digest(&input).into(), input }))
            }
            Some(_) => {
                let message = "This approval allows no edits. Approve it as it is, or reject it.";
                Err(CallError::new(ErrorCode::Forbidden, message))
            }
        }
    }
}

/// Every type's description at one instant.
pub(crate) struct Rights(Guards<ApprovalType>);

impl Rights {
    pub(crate) fn current(ctx: &Context) -> Self {
        Self(lease_all(ctx, &TYPES))
    }

    fn of(&self, name: &str) -> Option<&Lease<ApprovalType>> {
        let named = |name: &str| self.0.present.iter().find(|described| described.name == name);
        named(name).or_else(|| named(FALLBACK))
    }

    /// Fails while a description is missing, since the fallback may be more lenient.
    pub(crate) fn check_complete(&self) -> Result<(), CallError> {
        if self.0.vacant.is_none() {
            return Ok(());
        }
        let message = "Who may decide cannot be checked at present.";
        Err(CallError::new(ErrorCode::PolicyFailed, message).with_retryable(true))
    }

    /// Whether `decider` may decide what `requester` asked for, given that it needs all `types`.
    pub(crate) fn check<'a>(
        &self,
        types: impl IntoIterator<Item = &'a String>,
        requester: &Actor,
        decider: &Actor,
    ) -> Result<(), CallError> {
        self.check_by_id(types, (requester.tenant(), requester.id()), decider)
    }

    /// The same, since only a requester's tenant and id count.
    pub(crate) fn check_by_id<'a>(
        &self,
        types: impl IntoIterator<Item = &'a String>,
        (tenant, requester): (Option<&str>, &str),
        decider: &Actor,
    ) -> Result<(), CallError> {
        self.check_complete()?;
        for name in types {
            let (code, message) = if decider.tenant() != tenant {
                (ErrorCode::Forbidden, "The approval belongs to another tenant.".to_owned())
            } else if decider.id() != requester {
                if self.has_roles([name], decider) {
                    continue;
                }
                (ErrorCode::Forbidden, format!("You may not decide approvals of type `{name}`."))
            } else if self.of(name).is_some_and(|it| it.allow_requester) {
                continue;
            } else {
                let message = format!("Someone else must decide your approval of type `{name}`.");
                (ErrorCode::ApprovalSelfApproval, message)
            };
            return Err(CallError::new(code, message));
        }
        Ok(())
    }

    /// Whether `actor` has a role for each of `types`, and so may decide what others have asked for.
    pub(crate) fn has_roles<'a>(
        &self,
        types: impl IntoIterator<Item = &'a String>,
        actor: &Actor,
    ) -> bool {
        let mut described = types.into_iter().map(|name| self.of(name));
        described.all(|it| it.map_or(actor.has_role(DEFAULT_ROLE), |it| it.admits(actor)))
    }

    pub(crate) fn allow_edits(&self, approval: &Approval) -> bool {
        let allows = |name: &String| self.of(name).is_some_and(|it| it.allow_edits);
        approval.is_editable && approval.types.iter().all(allows)
    }

    /// Whether `actor` could decide anyone else's approval at all.
    pub(crate) fn has_any(&self, actor: &Actor) -> bool {
        actor.has_role(DEFAULT_ROLE) || self.0.present.iter().any(|it| it.admits(actor))
    }

    /// Each inline approver with the types that it answers for, if all of `types` have one.
    pub(super) fn inline_approvers(
        &self,
        types: &BTreeSet<String>,
    ) -> Option<Vec<(Inline, Vec<String>)>> {
        let mut approvers: Vec<(Inline, Vec<String>)> = Vec::new();
        for name in types {
            let approver = self.of(name)?.inline.as_ref()?;
            match approvers.iter_mut().find(|(known, _)| Arc::ptr_eq(known, approver)) {
                Some((_, names)) => names.push(name.clone()),
                None => approvers.push((Arc::clone(approver), vec![name.clone()])),
            }
        }
        Some(approvers)
    }
}
