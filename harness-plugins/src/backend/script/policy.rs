//! A script's policy. Whatever is not a clear decision is a failure, and so denies.

use harness_agent::{Attempt, CapabilityInfo, Decision, Phase, Policy};
use harness_core::BoxError;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use wildmatch::WildMatch;

use super::{
    run::Handler,
    tool::{ApprovalSpec, CallView, find_unsafe_integer},
};

#[derive(Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct PolicySpec {
    name: String,
    ids: Option<Vec<String>>,
    #[serde(default)]
    discovery: bool,
    #[serde(default)]
    recheck: bool,
}

#[derive(Serialize)]
struct Question<'a> {
    #[serde(flatten)]
    call: CallView<'a>,
    capability: &'a CapabilityInfo,
    input: &'a Value,
    phase: Phase,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a decision")]
struct Answer {
    decision: DecisionName,
    reason: Option<String>,
    #[serde(default)]
    approval: ApprovalSpec,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
enum DecisionName {
    Allow,
    RequireApproval,
    Hide,
    Deny,
}

impl PolicySpec {
    pub(super) fn policy(self, prefix: &str, handler: Handler) -> Policy {
        let (name, decide) =
            (format!("{prefix}.{}", self.name), move |it| ask(handler.clone(), it));
        let mut policy = match self.discovery {
            true => Policy::discovery_async(name, decide),
            false => Policy::new_async(name, decide),
        };
        if let Some(ids) = self.ids {
            let globs: Vec<WildMatch> = ids.iter().map(|id| WildMatch::new(id)).collect();
            policy = policy.only(move |it| globs.iter().any(|glob| glob.matches(&it.id)));
        }
        if self.recheck { policy.recheck() } else { policy }
    }
}

async fn ask(handler: Handler, attempt: Attempt) -> Result<Decision, BoxError> {
    let (capability, input, phase) = (attempt.capability(), attempt.input(), attempt.phase());
    if let Some(number) = find_unsafe_integer(input) {
        return Ok(Decision::deny(format!(
            "A policy would round {number}, and so cannot judge it."
        )));
    }
    let question = Question { call: CallView::of(&attempt), capability, input, phase };
    // As a map first, since serde would also take a list for a struct.
    let answer: Map<String, Value> = handler.call(&question, None).await?;
    let Answer { decision, reason, approval } = serde_json::from_value(answer.into())?;
    Ok(match decision {
        DecisionName::Allow => Decision::Allow,
        DecisionName::RequireApproval => approval.demand(reason).into(),
        DecisionName::Hide => Decision::Hide,
        DecisionName::Deny => Decision::deny(reason.as_deref().unwrap_or("A policy denies it.")),
    })
}
