//! `[[policy]]` and `[approval.TYPE]`, as they are written.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
};

use harness_agent::{Risk, Schema, SideEffect, Surface};
use harness_host::roles;
use serde::{Deserialize, Deserializer, de::Error as _};
use serde_json::Value;
use toml::Spanned;

use super::Seconds;

/// The name of the binary's own policy.
pub(crate) const HIGH_RISK_POLICY: &str = "approve-high-risk";
const YEAR_SECONDS: u32 = 366 * 24 * 60 * 60;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct PolicyTable {
    pub(crate) name: Spanned<String>,
    pub(crate) ids: Option<Vec<String>>,
    pub(crate) tags: Option<Vec<String>>,
    pub(crate) side_effects: Option<Vec<SideEffect>>,
    pub(crate) risks: Option<Vec<Risk>>,
    pub(crate) surfaces: Option<Vec<Surface>>,
    #[serde(default)]
    pub(crate) unless_roles: Vec<String>,
    #[serde(default, deserialize_with = "input_schema")]
    pub(crate) input: Option<InputSchema>,
    pub(crate) decision: Spanned<DecisionName>,
    pub(crate) reason: Option<String>,
    pub(crate) approval: Option<DemandTable>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum DecisionName {
    RequireApproval,
    Deny,
    Hide,
}

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct DemandTable {
    pub(crate) r#type: Option<String>,
    pub(crate) expires_seconds: Option<Seconds<1, YEAR_SECONDS>>,
}

pub(crate) struct InputSchema {
    pub(crate) compiled: Schema,
    /// The input's own fields that it names.
    pub(crate) fields: BTreeSet<String>,
}

fn input_schema<'de, D: Deserializer<'de>>(from: D) -> Result<Option<InputSchema>, D::Error> {
    let schema = Value::deserialize(from)?;
    let compiled = Schema::compile(&schema)
        .map_err(|error| D::Error::custom(format!("not a JSON Schema: {error}")))?;
    let required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let described = schema["properties"].as_object().into_iter().flat_map(|it| it.keys().cloned());
    Ok(Some(InputSchema {
        compiled,
        fields: required.map(str::to_owned).chain(described).collect(),
    }))
}

/// The first fault that lies between keys or tables, with its offset in the file. The parser would
/// put each of these on the line of the first `[[policy]]`.
pub(super) fn find_fault(policies: &[Arc<PolicyTable>]) -> Option<(usize, String)> {
    let mut taken = HashSet::from([HIGH_RISK_POLICY]);
    policies.iter().find_map(|policy| {
        let (name, decision) = (policy.name.get_ref(), &policy.decision);
        let (place, fault) = match decision.get_ref() {
            _ if name.trim().is_empty() => (policy.name.span(), "its name cannot be empty"),
            _ if !taken.insert(name) => (policy.name.span(), "another policy has this name"),
            DecisionName::Deny | DecisionName::Hide if policy.approval.is_some() => {
                (decision.span(), "`approval` needs the decision `require-approval`")
            }
            DecisionName::Hide if policy.input.is_some() => (
                decision.span(),
                "`hide` is decided before there is an input; drop `input`, or use `deny`",
            ),
            _ => return None,
        };
        Some((place.start, format!("policy `{name}`: {fault}")))
    })
}

/// An `[approval.TYPE]`.
#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Rights {
    pub(crate) roles: Vec<String>,
    pub(crate) allow_requester: bool,
    pub(crate) allow_edits: bool,
}

impl Default for Rights {
    fn default() -> Self {
        Self { roles: vec![roles::APPROVE.to_owned()], allow_requester: false, allow_edits: false }
    }
}
