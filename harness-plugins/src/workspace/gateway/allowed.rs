//! What the operator lets modules do, beyond reading.

use std::{collections::BTreeSet, fmt};

use serde::{Deserialize, Serialize};

use super::package::{Id, Scope, is_name};
use crate::{
    access::{Grants, Need},
    permissions::{Permissions, check_host, check_path},
};

/// The grants on offer. A module gets those for which its code has been accepted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Allowed(Vec<Offer>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Offer {
    /// The project package that it is for, unless it is for all.
    package: Option<String>,
    grant: Grant,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Grant {
    need: Need,
    value: String,
}

pub(super) type GrantSet = BTreeSet<Grant>;

/// As the flag that gives it, ready for a shell.
impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (key, value) = (self.need.key(), &self.value);
        match value.chars().all(|it| it.is_alphanumeric() || "-_.:/".contains(it)) {
            true => write!(f, "--allow-{key} {value}"),
            false => write!(f, "--allow-{key} '{}'", value.replace('\'', r"'\''")),
        }
    }
}

impl Allowed {
    pub(super) fn add(&mut self, need: Need, grant: &str) -> Result<(), String> {
        let (package, value) = match grant.split_once('=') {
            Some((package, value)) if is_name(package) => (Some(package.to_owned()), value),
            Some((other, _)) if !other.contains('/') => {
                return Err(format!("{other:?} is not the name of a package"));
            }
            _ => (None, grant),
        };
        match need {
            Need::Write => check_path(value)?,
            Need::Net => check_host(value)?,
            _ if value.is_empty() => return Err("it names nothing".to_owned()),
            _ => {}
        }
        self.0.push(Offer { package, grant: Grant { need, value: value.to_owned() } });
        Ok(())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The project packages that have grants of their own.
    pub(super) fn pinned(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|offer| offer.package.as_deref())
    }

    pub(super) fn offered_to(&self, id: &Id) -> GrantSet {
        let is_it = |name: &String| id.scope == Scope::Project && *name == id.name;
        let offers = self.0.iter().filter(|offer| offer.package.as_ref().is_none_or(is_it));
        offers.map(|offer| offer.grant.clone()).collect()
    }

    /// What is offered to a package beyond what it has been `granted`.
    pub(super) fn withheld(&self, id: &Id, granted: &GrantSet) -> GrantSet {
        &self.offered_to(id) - granted
    }

    /// With whom it shares services and events: only with packages that have the same grants, or
    /// one could have another use a grant for it, in a call that is classed as a read.
    pub(super) fn realm(&self, id: &Id, granted: &GrantSet) -> String {
        if id.scope == Scope::Project && self.pinned().any(|name| name == id.name) {
            return id.to_string();
        }
        let offered = self.offered_to(id);
        let marks = offered.iter().map(|grant| if granted.contains(grant) { '+' } else { '-' });
        format!("{}{}", id.scope, String::from_iter(marks))
    }

    pub(super) fn grants(&self, id: &Id, granted: &GrantSet) -> Grants {
        let values =
            |need| granted.iter().filter(|it| it.need == need).map(|it| it.value.clone()).collect();
        let permissions = Permissions {
            read: vec![".".to_owned()],
            write: values(Need::Write),
            run: values(Need::Run),
            net: values(Need::Net),
            env: values(Need::Env),
            services: vec!["*".to_owned()],
            ..Permissions::default()
        };
        let (id, withheld) = (id.clone(), self.withheld(id, granted));
        Grants::new(permissions, move |need, value| match need {
            _ if withheld.iter().any(|it| it.need == need) => how_to_accept(&id, &withheld),
            Need::Write | Need::Run | Need::Net | Need::Env => {
                let flag = format!("--allow-{}", need.key());
                format!(
                    "the operator can start Harness with {flag} {value}, or for one project \
                     package with {flag} PACKAGE={value}, and then run `harness workspace trust`"
                )
            }
            _ => "nothing grants that to a workspace's module".to_owned(),
        })
    }
}

pub(super) fn how_to_accept(id: &Id, grants: &GrantSet) -> String {
    let flags = String::from_iter(grants.iter().map(|grant| format!(" {grant}")));
    format!(
        "the user has not accepted this code, and can do so by reading it and running \
         `harness workspace trust {id}{flags}` in the workspace"
    )
}

/// Completes "it may", for an approver.
pub(super) fn describe(granted: &GrantSet) -> String {
    let more = granted.iter().map(|grant| format!("; {} {}", grant.need.key(), grant.value));
    "read the workspace".to_owned() + &more.collect::<String>()
}
