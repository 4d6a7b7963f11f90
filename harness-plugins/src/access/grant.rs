//! Whether a script may do a thing, and if not, what would let it.

use std::path::{Component, Path};

use serde::{Deserialize, Serialize};
use url::Host;
use wildmatch::WildMatch;

use super::denied;
use crate::{permissions::Permissions, sandbox::Refusal};

/// A key of `[permissions]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Need {
    Read,
    Write,
    Run,
    Net,
    Env,
    Call,
    Services,
    Hooks,
}

impl Need {
    pub(crate) fn key(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Run => "run",
            Self::Net => "net",
            Self::Env => "env",
            Self::Call => "call",
            Self::Services => "services",
            Self::Hooks => "hooks",
        }
    }
}

/// Says how to grant a value that is lacking.
type Remedy = Box<dyn Fn(Need, &str) -> String + Send + Sync>;

pub(crate) struct Grants {
    pub(crate) permissions: Permissions,
    remedy: Remedy,
}

impl Grants {
    pub(crate) fn new(
        permissions: Permissions,
        remedy: impl Fn(Need, &str) -> String + Send + Sync + 'static,
    ) -> Self {
        Self { permissions, remedy: Box::new(remedy) }
    }

    pub(crate) fn of_manifest(permissions: Permissions) -> Self {
        let remedy = |need: Need, value: &str| match need {
            Need::Hooks => "set `hooks = true` under [permissions]".to_owned(),
            _ => format!("add {value:?} to `{}` under [permissions]", need.key()),
        };
        Self::new(permissions, remedy)
    }

    /// The manifest's own then count for nothing, so changing them would not help.
    pub(crate) fn of_operator(permissions: Permissions) -> Self {
        let remedy = |need: Need, _: &str| {
            format!(
                "the host's `permissions` for this plugin replace its own; grant `{}` there",
                need.key()
            )
        };
        Self::new(permissions, remedy)
    }

    pub(crate) fn refusal(&self, need: Need, value: &str) -> Refusal {
        denied(format!("`{value}` is not permitted; {}", (self.remedy)(need, value)))
    }

    /// For all but paths and hosts.
    pub(crate) fn check(&self, need: Need, value: &str) -> Result<(), Refusal> {
        let Permissions { run, env, call, services, hooks, .. } = &self.permissions;
        let names = |list: &[String]| list.iter().any(|granted| granted == value);
        let fits = |globs: &[String]| globs.iter().any(|it| WildMatch::new(it).matches(value));
        let is_granted = match need {
            Need::Run => names(run),
            Need::Env => names(env),
            Need::Services => fits(services),
            Need::Call => fits(call),
            Need::Hooks => *hooks,
            Need::Read | Need::Write | Need::Net => false,
        };
        is_granted.then_some(()).ok_or_else(|| self.refusal(need, value))
    }

    /// `path` is relative to the workspace, and has no `.` or `..`.
    pub(super) fn covers(&self, need: Need, path: &Path) -> bool {
        self.paths(need).any(|mut wanted| {
            let mut parts = path.components();
            // What a grant does not name itself must not be a file of secrets.
            wanted.all(|part| parts.next() == Some(part)) && !parts.any(is_env_file)
        })
    }

    /// Whether a grant is of this very file, and not of a folder that it is in.
    pub(super) fn names(&self, need: Need, path: &Path) -> bool {
        self.paths(need).any(|granted| granted.eq(path.components()))
    }

    fn paths(&self, need: Need) -> impl Iterator<Item = impl Iterator<Item = Component<'_>>> {
        let Permissions { read, write, .. } = &self.permissions;
        let granted = (if need == Need::Write { write } else { read }).iter();
        granted.map(|path| Path::new(path).components().filter(|it| *it != Component::CurDir))
    }

    /// With no `port`, any grant of the host will do.
    pub(super) fn check_host(&self, host: &Host, port: Option<u16>) -> Result<(), Refusal> {
        let name = host.to_string();
        let is_granted = self.permissions.net.iter().any(|granted| {
            let split =
                granted.rsplit_once(':').and_then(|(it, port)| Some((it, port.parse().ok()?)));
            let (pattern, only_port): (&str, Option<u16>) = match split {
                Some((pattern, port)) => (pattern, Some(port)),
                None => (granted, None),
            };
            let is_below = |parent: &str| {
                matches!(host, Host::Domain(_))
                    && Host::parse(parent).is_ok_and(|it| name.ends_with(&format!(".{it}")))
            };
            let is_host = pattern == "*"
                || pattern.strip_prefix("*.").is_some_and(is_below)
                || Host::parse(pattern).is_ok_and(|it| it == *host);
            is_host && only_port.zip(port).is_none_or(|(granted, asked)| granted == asked)
        });
        let address = || port.map_or(name.clone(), |port| format!("{name}:{port}"));
        is_granted.then_some(()).ok_or_else(|| self.refusal(Need::Net, &address()))
    }
}

pub(super) fn is_env_file(part: Component<'_>) -> bool {
    let start = part.as_os_str().as_encoded_bytes().get(..4);
    start.is_some_and(|start| start.eq_ignore_ascii_case(b".env"))
}

// Here, since through a script a granted name would be contacted.
#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_grant_matches_whole_labels_and_its_own_port() {
        for (granted, host, port, expected) in [
            ("API.example.test", "api.EXAMPLE.test", Some(443), true),
            ("example.test", "api.example.test", Some(443), false),
            ("example.test", "example.test.other.test", Some(443), false),
            ("example.test:443", "example.test", Some(443), true),
            ("example.test:443", "example.test", Some(80), false),
            ("example.test:443", "example.test", None, true),
            ("*.example.test", "a.b.example.test", Some(80), true),
            ("*.example.test", "example.test", Some(80), false),
            ("*.example.test", "badexample.test", Some(80), false),
            ("*.example.test:443", "a.example.test", Some(80), false),
            ("*.Bücher.test", "a.bücher.test", Some(80), true),
            ("*.0.0.1", "127.0.0.1", Some(80), false),
            ("*", "127.0.0.1", Some(80), true),
            ("*:443", "example.test", Some(80), false),
            ("[::1]", "[0:0::1]", Some(80), true),
            ("[::1]:81", "[::1]", Some(80), false),
            ("localhost", "127.0.0.1", Some(80), false),
        ] {
            let permissions = Permissions { net: vec![granted.into()], ..Permissions::default() };
            let grants = Grants::of_manifest(permissions);
            let is_granted = Host::parse(host).map(|it| grants.check_host(&it, port).is_ok());
            assert_eq!(is_granted, Ok(expected), "{granted} for {host} at {port:?}");
        }
    }
}
