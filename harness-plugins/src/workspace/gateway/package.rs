//! What names a package, and what callers are told of one.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::diagnostic::Diagnostic;

pub(super) const NAME_PATTERN: &str = "^[a-z][a-z0-9_]{0,63}$";

pub(super) fn is_name(name: &str) -> bool {
    name.len() <= 64
        && name.starts_with(|first: char| first.is_ascii_lowercase())
        && name.bytes().all(|it| matches!(it, b'a'..=b'z' | b'0'..=b'9' | b'_'))
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub(super) enum Scope {
    Project,
    #[default]
    Scratch,
}

impl Scope {
    pub(super) const ALL: [Self; 2] = [Self::Project, Self::Scratch];
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Id {
    pub(super) scope: Scope,
    #[schemars(pattern(NAME_PATTERN))]
    pub(super) name: String,
}

impl Id {
    /// From `SCOPE.NAME`, or from the name of a project package.
    pub(super) fn parse(text: &str) -> Self {
        match text.split_once('.') {
            Some(("scratch", name)) => Self { scope: Scope::Scratch, name: name.to_owned() },
            Some(("project", name)) => Self { scope: Scope::Project, name: name.to_owned() },
            _ => Self { scope: Scope::Project, name: text.to_owned() },
        }
    }
}

/// Also what the ids of its capabilities start with.
impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.scope, self.name)
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Package {
    #[serde(flatten)]
    pub(super) id: Id,
    pub(super) description: String,
    /// As its entry names it.
    pub(super) module: String,
    pub(super) enabled: bool,
    pub(super) running: bool,
    pub(super) source_file: Option<String>,
    /// Of the code that runs, or else of the file.
    pub(super) source_sha256: Option<String>,
    /// The grants for which its file has not been accepted, each as its flag.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) withheld: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) diagnostic: Option<Diagnostic>,
}
