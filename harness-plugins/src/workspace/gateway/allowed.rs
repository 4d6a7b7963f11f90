//! What the operator lets modules do, beyond reading.

use super::package::{Id, Scope, is_name};
use crate::{
    access::{Grants, Need},
    permissions::{Permissions, check_host, check_path},
};

#[derive(Clone, Debug, Default)]
pub(super) struct Allowed(Vec<Grant>);

#[derive(Clone, Debug)]
struct Grant {
    /// The project package that it is for, unless it is for all.
    package: Option<String>,
    need: Need,
    value: String,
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
        self.0.push(Grant { package, need, value: value.to_owned() });
        Ok(())
    }

    /// The project packages that have grants of their own.
    pub(super) fn pinned(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|grant| grant.package.as_deref())
    }

    /// With whom it shares services and events. A package with grants of its own shares with none,
    /// or others could have it use them, in a call that is classed as a read.
    pub(super) fn realm(&self, id: &Id) -> String {
        match self.of(id).any(|grant| grant.package.is_some()) {
            true => id.to_string(),
            false => id.scope.to_string(),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn only_reads(&self, id: &Id) -> bool {
        self.of(id).next().is_none()
    }

    /// Completes "it may", for an approver.
    pub(super) fn describe(&self, id: &Id) -> String {
        let more = self.of(id).map(|grant| format!("; {} {}", grant.need.key(), grant.value));
        "read the workspace".to_owned() + &more.collect::<String>()
    }

    pub(super) fn grants(&self, id: &Id) -> Grants {
        let values =
            |need| self.of(id).filter(|it| it.need == need).map(|it| it.value.clone()).collect();
        let permissions = Permissions {
            read: vec![".".to_owned()],
            write: values(Need::Write),
            run: values(Need::Run),
            net: values(Need::Net),
            env: values(Need::Env),
            services: vec!["*".to_owned()],
            ..Permissions::default()
        };
        let remedy = |need: Need, value: &str| match need {
            Need::Write | Need::Run | Need::Net | Need::Env => {
                let flag = format!("--allow-{}", need.key());
                format!(
                    "the operator can start Harness with {flag} {value}, or for one project \
                     package with {flag} PACKAGE={value}"
                )
            }
            _ => "nothing grants that to a workspace's module".to_owned(),
        };
        Grants::new(permissions, remedy)
    }

    fn of(&self, id: &Id) -> impl Iterator<Item = &Grant> {
        let is_it = move |name: &String| id.scope == Scope::Project && *name == id.name;
        self.0.iter().filter(move |grant| grant.package.as_ref().is_none_or(is_it))
    }
}
