//! `[[policy]]` and `[approval.TYPE]`, as they are written and as they are applied.

use std::{sync::Arc, time::Duration};

use harness_agent::{
    ApprovalType, Attempt, CapabilityInfo, Decision, Demand, Filter, Policy, Risk, SideEffect,
    Surface,
};
use harness_host::roles;
use jsonschema::Validator;
use serde::{Deserialize, Deserializer, de::Error as _};
use serde_json::Value;

const YEAR_SECONDS: u64 = 366 * 24 * 60 * 60;

/// The binary's own policy.
pub(crate) fn approve_high_risk() -> Policy {
    let policy = Policy::discovery("approve-high-risk", |call| match call.surface() {
        Surface::Agent => Demand::new(format!("Its risk is {}.", call.capability().risk)).into(),
        _ => Decision::Allow,
    });
    policy.only(|capability| capability.risk >= Risk::High)
}

/// A `[[policy]]` whose keys agree with each other.
#[derive(Clone, Deserialize)]
#[serde(try_from = "PolicyTable")]
pub(crate) struct FilePolicy {
    pub(crate) name: String,
    condition: Arc<Condition>,
    decision: Decision,
}

/// Each key that is given must match.
struct Condition {
    filter: Filter,
    side_effects: Option<Vec<SideEffect>>,
    risks: Option<Vec<Risk>>,
    surfaces: Option<Vec<Surface>>,
    unless_roles: Vec<String>,
    input: Option<Validator>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PolicyTable {
    name: String,
    ids: Option<Vec<String>>,
    tags: Option<Vec<String>>,
    side_effects: Option<Vec<SideEffect>>,
    risks: Option<Vec<Risk>>,
    surfaces: Option<Vec<Surface>>,
    #[serde(default)]
    unless_roles: Vec<String>,
    #[serde(default, deserialize_with = "input_schema")]
    input: Option<Validator>,
    decision: DecisionName,
    reason: Option<String>,
    approval: Option<DemandTable>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum DecisionName {
    RequireApproval,
    Deny,
    Hide,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct DemandTable {
    r#type: Option<String>,
    expires_seconds: Option<u64>,
}

fn input_schema<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Validator>, D::Error> {
    let schema = jsonschema::options().offline().build(&Value::deserialize(from)?);
    schema.map(Some).map_err(|error| D::Error::custom(format!("not a JSON Schema: {error}")))
}

impl TryFrom<PolicyTable> for FilePolicy {
    type Error = String;

    fn try_from(table: PolicyTable) -> Result<Self, String> {
        let PolicyTable { name, side_effects, risks, surfaces, unless_roles, input, .. } = table;
        let fault = |what: &str| Err(format!("policy `{name}`: {what}"));
        let reason = table.reason.unwrap_or_else(|| format!("The policy `{name}` applies."));
        let decision = match (table.decision, table.approval) {
            (DecisionName::RequireApproval, approval) => {
                let DemandTable { r#type, expires_seconds } = approval.unwrap_or_default();
                if expires_seconds.is_some_and(|seconds| !(1..=YEAR_SECONDS).contains(&seconds)) {
                    return fault("`expires_seconds` must be from 1 to a year");
                }
                let demand = r#type.into_iter().fold(Demand::new(reason), Demand::of_type);
                expires_seconds
                    .map(Duration::from_secs)
                    .into_iter()
                    .fold(demand, Demand::expires_in)
                    .into()
            }
            (_, Some(_)) => return fault("`approval` needs the decision `require-approval`"),
            (DecisionName::Hide, None) if input.is_some() => {
                return fault(
                    "`hide` is decided before there is an input; drop `input`, or use `deny`",
                );
            }
            (DecisionName::Hide, None) => Decision::Hide,
            (DecisionName::Deny, None) => Decision::Deny(reason),
        };
        let filter = table.ids.into_iter().fold(Filter::default(), Filter::ids);
        let filter = table.tags.into_iter().fold(filter, Filter::tags);
        let condition = Condition { filter, side_effects, risks, surfaces, unless_roles, input };
        Ok(Self { name, condition: Arc::new(condition), decision })
    }
}

impl FilePolicy {
    /// Whether some call of this capability could meet it.
    pub(crate) fn can_match(&self, capability: &CapabilityInfo) -> bool {
        self.condition.selects(capability)
            && capability.expose.iter().any(|surface| lists(&self.condition.surfaces, surface))
    }

    /// One that needs no input is asked at discovery, so that listings reflect it.
    pub(crate) fn to_policy(&self) -> Policy {
        let (condition, decision) = (Arc::clone(&self.condition), self.decision.clone());
        let decide = move |call: &Attempt| match condition.holds(call) {
            true => decision.clone(),
            false => Decision::Allow,
        };
        let policy = match self.condition.input {
            Some(_) => Policy::new(self.name.as_str(), decide),
            None => Policy::discovery(self.name.as_str(), decide),
        };
        let condition = Arc::clone(&self.condition);
        policy.only(move |capability| condition.selects(capability))
    }
}

impl Condition {
    fn selects(&self, capability: &CapabilityInfo) -> bool {
        self.filter.matches(capability)
            && lists(&self.side_effects, &capability.side_effect)
            && lists(&self.risks, &capability.risk)
    }

    fn holds(&self, call: &Attempt) -> bool {
        lists(&self.surfaces, &call.surface())
            && !self.unless_roles.iter().any(|role| call.actor().has_role(role))
            && self.input.as_ref().is_none_or(|schema| schema.is_valid(call.input()))
    }
}

fn lists<T: PartialEq>(wanted: &Option<Vec<T>>, value: &T) -> bool {
    wanted.as_ref().is_none_or(|wanted| wanted.contains(value))
}

/// An `[approval.TYPE]`.
#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Rights {
    roles: Vec<String>,
    allow_requester: bool,
}

impl Default for Rights {
    fn default() -> Self {
        Self { roles: vec![roles::APPROVE.to_owned()], allow_requester: false }
    }
}

impl Rights {
    pub(crate) fn to_type(&self, name: &str) -> ApprovalType {
        ApprovalType::new(name).roles(&self.roles).allow_requester(self.allow_requester)
    }
}
