//! The file's policies and the binary's own, as they are applied.

use std::{sync::Arc, time::Duration};

use harness_agent::{Attempt, CapabilityInfo, Decision, Demand, Filter, Policy, Risk, Surface};

use crate::config::{Config, DecisionName, DemandTable, HIGH_RISK_POLICY, PolicyTable};

pub(crate) fn from_config(config: &Config) -> impl Iterator<Item = Policy> {
    let own = approves_high_risk(config).then(high_risk);
    config.policy.iter().map(from_table).chain(own)
}

fn approves_high_risk(config: &Config) -> bool {
    config.agent.approve_high_risk.unwrap_or(true)
}

fn high_risk() -> Policy {
    let policy = Policy::discovery(HIGH_RISK_POLICY, |call| match call.surface() {
        Surface::Agent => Demand::new(format!("Its risk is {}.", call.capability().risk)).into(),
        _ => Decision::Allow,
    });
    policy.only(|capability| capability.risk >= Risk::High)
}

/// One that needs no input is asked at discovery, so that listings reflect it.
fn from_table(table: &Arc<PolicyTable>) -> Policy {
    let (condition, decision) = (Arc::clone(table), decision(table));
    let decide = move |call: &Attempt| match holds(&condition, call) {
        true => decision.clone(),
        false => Decision::Allow,
    };
    let name = table.name.get_ref().as_str();
    let policy = match table.input {
        Some(_) => Policy::new(name, decide),
        None => Policy::discovery(name, decide),
    };
    policy.only(selector(table))
}

fn decision(table: &PolicyTable) -> Decision {
    let applies = || format!("The policy `{}` applies.", table.name.get_ref());
    let reason = table.reason.clone().unwrap_or_else(applies);
    match table.decision.get_ref() {
        DecisionName::Hide => Decision::Hide,
        DecisionName::Deny => Decision::Deny(reason),
        DecisionName::RequireApproval => {
            let DemandTable { r#type, expires_seconds } =
                table.approval.clone().unwrap_or_default();
            let demand = r#type.into_iter().fold(Demand::new(reason), Demand::of_type);
            expires_seconds.map(Duration::from).into_iter().fold(demand, Demand::expires_in).into()
        }
    }
}

/// The keys that are about the capability.
fn selector(table: &Arc<PolicyTable>) -> impl Fn(&CapabilityInfo) -> bool + use<> {
    let filter = table.ids.iter().fold(Filter::default(), Filter::ids);
    let (filter, table) = (table.tags.iter().fold(filter, Filter::tags), Arc::clone(table));
    move |capability| {
        filter.matches(capability)
            && lists(&table.side_effects, &capability.side_effect)
            && lists(&table.risks, &capability.risk)
    }
}

/// The keys that are about the call.
fn holds(table: &PolicyTable, call: &Attempt) -> bool {
    lists(&table.surfaces, &call.surface())
        && !table.unless_roles.iter().any(|role| call.actor().has_role(role))
        && table.input.as_ref().is_none_or(|schema| schema.compiled.may_match(call.input()))
}

fn lists<T: PartialEq>(wanted: &Option<Vec<T>>, value: &T) -> bool {
    wanted.as_ref().is_none_or(|wanted| wanted.contains(value))
}

/// Names that refer to nothing. A misspelled one can leave open what it was meant to guard.
pub(crate) fn warnings(config: &Config, catalog: &[Arc<CapabilityInfo>]) -> Vec<String> {
    let idle = config.policy.iter().filter(|table| {
        let selects = selector(table);
        let mut surfaces = catalog.iter().filter(|it| selects(it)).flat_map(|it| &it.expose);
        !surfaces.any(|surface| lists(&table.surfaces, surface))
    });
    let idle = idle.map(|it| format!("the policy `{}` matches no capability", it.name.get_ref()));

    let misspelled = config.policy.iter().flat_map(|table| {
        let selects = selector(table);
        let schemas: Vec<_> =
            catalog.iter().filter(|it| selects(it)).map(|it| &it.input_schema).collect();
        let is_unknown = move |field: &&String| {
            !schemas.is_empty()
                && schemas.iter().all(|schema| schema["properties"].get(field).is_none())
        };
        let unknown = table.input.iter().flat_map(|it| &it.fields).filter(is_unknown);
        unknown.map(|field| {
            format!("no capability of the policy `{}` takes `{field}`", table.name.get_ref())
        })
    });

    let unused = config.approval.keys().filter(|name| {
        let mut named = config.policy.iter().filter_map(|it| it.approval.as_ref()?.r#type.as_ref());
        *name != Demand::DEFAULT_TYPE && !named.any(|it| it == *name)
    });
    let unused = unused.map(|name| format!("no policy asks for the approval type `{name}`"));

    let absent = config.agent.required_policies.iter().flatten().filter(|name| {
        let is_own = *name == HIGH_RISK_POLICY && approves_high_risk(config);
        !is_own && !config.policy.iter().any(|it| it.name.get_ref() == *name)
    });
    let absent =
        absent.map(|name| format!("the required policy `{name}` is absent, so every call fails"));
    idle.chain(misspelled).chain(unused).chain(absent).collect()
}

/// The binary's own capabilities are all low in risk and have no tags, so these cannot be tried
/// from outside.
#[cfg(test)]
mod tests {
    use harness_host::{HarnessBuilder, prelude::*};

    use super::*;

    /// The ids that need approval on `surface`, among one capability of each risk.
    async fn held(toml: &str, surface: Surface) -> Result<Vec<String>, BoxError> {
        let config: Config = toml::from_str(toml)?;
        let tools = [Risk::Low, Risk::Medium, Risk::High, Risk::Critical].map(|risk| {
            let id = format!("shop.risk.{risk}");
            let tool = Capability::write(id, "Do.", |_: NoInput, _| async { Ok(()) });
            tool.risk(risk).tags([format!("is-{risk}")]).expose([Surface::Agent, Surface::Direct])
        });
        let builder = tools.into_iter().fold(Harness::builder(), HarnessBuilder::plugin);
        let harness = from_config(&config).fold(builder, HarnessBuilder::plugin).start().await?;
        let (ada, all) = (Actor::user("ada"), Filter::default());
        let listed = harness.agent().describe(&ada, surface, &all).await?;
        Ok(listed.iter().filter(|it| it.requires_approval()).map(|it| it.id.clone()).collect())
    }

    #[tokio::test]
    async fn high_risk_needs_approval_from_a_model_unless_turned_off() -> Result<(), BoxError> {
        assert_eq!(held("", Surface::Agent).await?, ["shop.risk.critical", "shop.risk.high"]);
        assert_eq!(held("", Surface::Direct).await?, [""; 0]);
        assert_eq!(held("agent.approve_high_risk = false", Surface::Agent).await?, [""; 0]);
        Ok(())
    }

    #[tokio::test]
    async fn one_tag_is_enough_and_a_star_spans_dots() -> Result<(), BoxError> {
        let toml = "[[policy]]\nname = 'p'\ndecision = 'require-approval'
            ids = ['shop*']\ntags = ['is-low', 'is-high']";
        assert_eq!(held(toml, Surface::Direct).await?, ["shop.risk.high", "shop.risk.low"]);
        Ok(())
    }
}
