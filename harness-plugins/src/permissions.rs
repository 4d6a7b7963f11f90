use std::net::Ipv6Addr;

use serde::{Deserialize, Deserializer, Serialize, de::Error as _};

/// What a plugin asks to reach. Nothing, by default.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Permissions {
    /// Paths in the workspace that it may read.
    #[serde(deserialize_with = "workspace_paths")]
    pub read: Vec<String>,
    /// Paths in the workspace that it may write.
    #[serde(deserialize_with = "workspace_paths")]
    pub write: Vec<String>,
    /// Programs that it may run.
    #[serde(deserialize_with = "names")]
    pub run: Vec<String>,
    /// Hosts that it may connect to.
    #[serde(deserialize_with = "hosts")]
    pub net: Vec<String>,
    /// Environment variables that it is given.
    #[serde(deserialize_with = "names")]
    pub env: Vec<String>,
    /// Globs of the capabilities that it may call.
    pub call: Vec<String>,
    /// Other plugins' services that it may use.
    #[serde(deserialize_with = "names")]
    pub services: Vec<String>,
    /// Whether it adds prompt sections, hooks or policies.
    pub hooks: bool,
}

/// A grant that could never match is a mistake, and is better found now than at the first call.
fn workspace_paths<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    each(from, check_path)
}

fn hosts<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    each(from, check_host)
}

fn names<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    each(from, |name| match name.is_empty() || name.contains(['*', '\0']) {
        true => Err(format!("{name:?} is not a name; list each one, with no wildcard")),
        false => Ok(()),
    })
}

fn each<'de, D: Deserializer<'de>>(
    from: D,
    check: fn(&str) -> Result<(), String>,
) -> Result<Vec<String>, D::Error> {
    let grants = Vec::<String>::deserialize(from)?;
    grants.iter().try_for_each(|grant| check(grant)).map_err(D::Error::custom)?;
    Ok(grants)
}

pub(crate) fn check_path(path: &str) -> Result<(), String> {
    let leaves =
        path.starts_with('/') || path.starts_with("~/") || path.split('/').any(|part| part == "..");
    if path.is_empty() || leaves || path.contains('*') {
        return Err(format!(
            "{path:?} is not a file or folder inside the workspace, such as \".\""
        ));
    }
    Ok(())
}

pub(crate) fn check_host(grant: &str) -> Result<(), String> {
    let with_port = grant.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
    let host = with_port.map_or(grant, |(host, _)| host);
    let is_label = |label: &str| {
        !label.is_empty() && label.chars().all(|it| it.is_alphanumeric() || matches!(it, '-' | '_'))
    };
    let is_valid = match host.strip_prefix('[').and_then(|it| it.strip_suffix(']')) {
        Some(address) => address.parse::<Ipv6Addr>().is_ok(),
        None => {
            let name = host.strip_prefix("*.").unwrap_or(host);
            host == "*" || name.strip_suffix('.').unwrap_or(name).split('.').all(is_label)
        }
    };
    let examples = r#""example.com", "*.example.com" or "[::1]:8080""#;
    is_valid.then_some(()).ok_or_else(|| format!("{grant:?} is not a host, such as {examples}"))
}
