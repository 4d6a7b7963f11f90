//! `plugin.toml`. Each rule is checked where its value is parsed, so each fault has a line.

use std::collections::BTreeMap;

use globset::{GlobBuilder, GlobMatcher};
use harness_agent::{Risk, SideEffect, Surface};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use crate::{diagnostic::Diagnostic, permissions::Permissions};

pub(crate) const MANIFEST: &str = "plugin.toml";
/// In a `command` or its `cwd`, this stands for the host's workspace.
pub(crate) const WORKSPACE_FOLDER: &str = "${workspaceFolder}";
/// The longest file that is compiled as a script.
pub(crate) const MAX_SCRIPT_BYTES: usize = 2 << 20;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Manifest {
    pub(crate) plugin: About,
    pub(crate) backend: Option<Backend>,
    pub(crate) client: Option<Client>,
    pub(crate) protocol: Option<Protocol>,
    #[serde(default)]
    pub(crate) activation: Activation,
    #[serde(default)]
    pub(crate) tools: Tools,
    #[serde(default)]
    pub(crate) permissions: Permissions,
    #[serde(default, deserialize_with = "config")]
    pub(crate) config: Map<String, Value>,
}

/// A plugin's config as JSON, in which a TOML date is a string.
pub(crate) fn config<'de, D: Deserializer<'de>>(from: D) -> Result<Map<String, Value>, D::Error> {
    fn mend(value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(mend),
            // This is how `toml` hands a date to a type that has none.
            Value::Object(fields) => match fields.remove("$__toml_private_datetime") {
                Some(date) => *value = date,
                None => fields.values_mut().for_each(mend),
            },
            _ => {}
        }
    }
    let mut config = Map::deserialize(from)?;
    config.values_mut().for_each(mend);
    Ok(config)
}

impl Manifest {
    pub(crate) fn parse(bytes: &[u8]) -> Result<Self, Diagnostic> {
        let invalid =
            |message: &str| Diagnostic::new("MANIFEST_INVALID", message).in_file(MANIFEST);
        let manifest: Self = toml::from_slice(bytes).map_err(|error| {
            let line_of = |at: usize| 1 + bytes[..at].iter().filter(|byte| **byte == b'\n').count();
            Diagnostic {
                line: error.span().map(|span| line_of(span.start)),
                ..invalid(error.message())
            }
        })?;
        if manifest.backend.is_none() && manifest.client.is_none() {
            return Err(invalid("a plugin needs a [backend], a [client] or both"));
        }
        if manifest.command().is_none()
            && (manifest.tools.expose.is_some() || !manifest.tools.overrides.is_empty())
        {
            return Err(invalid("[tools] `expose` and `override` are only for a `command`"));
        }
        Ok(manifest)
    }

    pub(crate) fn id(&self) -> &str {
        &self.plugin.id.0
    }

    pub(crate) fn script(&self) -> Option<&str> {
        match &self.backend.as_ref()?.code {
            Code::Script(InsidePath(path)) => Some(path),
            _ => None,
        }
    }

    pub(crate) fn command(&self) -> Option<&CommandLine> {
        match &self.backend.as_ref()?.code {
            Code::Command(command) => Some(command),
            _ => None,
        }
    }

    /// The files that it cannot do without.
    pub(crate) fn named_files(&self) -> impl Iterator<Item = &str> {
        let bundle = self.client.iter().map(|client| &*client.bundle.0);
        bundle.chain(self.protocol.iter().map(|it| &*it.schema.0)).chain(self.script())
    }

    /// What the ids of its capabilities start with, before a dot.
    pub(crate) fn prefix(&self) -> &str {
        let last_part = || self.id().rsplit('.').next().unwrap_or_default();
        self.tools.prefix.as_ref().map_or_else(last_part, |prefix| &prefix.0)
    }
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct About {
    id: PluginId,
    pub(crate) version: String,
    #[expect(dead_code, reason = "parsing it is the check")]
    runtime_api: RuntimeApi,
}

#[derive(Debug, Deserialize)]
enum RuntimeApi {
    #[serde(rename = "1")]
    One,
}

#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
struct PluginId(String);

impl TryFrom<String> for PluginId {
    type Error = &'static str;

    fn try_from(id: String) -> Result<Self, Self::Error> {
        check_plugin_id(&id).map(|()| Self(id))
    }
}

/// Whether a manifest may have this id. The error says what an id looks like.
pub fn check_plugin_id(id: &str) -> Result<(), &'static str> {
    let is_word = |part: &str| {
        !part.is_empty() && part.bytes().all(|b| b.is_ascii_lowercase() || b.is_ascii_digit())
    };
    let is_valid = id.len() <= 128
        && id.starts_with(|first: char| first.is_ascii_lowercase())
        && id.contains(['.', '-'])
        && id.split(['.', '-']).all(is_word);
    is_valid.then_some(()).ok_or(
        "an id is two or more lower-case words joined by `.` or `-`, as in com.example.notes, \
         and has at most 128 bytes",
    )
}

#[derive(Debug, Deserialize)]
#[serde(try_from = "BackendTable")]
pub(crate) struct Backend {
    pub(crate) code: Code,
    pub(crate) files: Vec<Pattern>,
}

#[derive(Debug)]
pub(crate) enum Code {
    Script(InsidePath),
    Command(CommandLine),
    Native(String),
}

#[derive(Clone, Debug)]
pub(crate) struct CommandLine {
    /// The program, then its arguments.
    pub(crate) words: Vec<String>,
    pub(crate) cwd: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct BackendTable {
    script: Option<InsidePath>,
    command: Option<Vec<String>>,
    cwd: Option<String>,
    native: Option<String>,
    #[serde(default)]
    files: Vec<Pattern>,
}

impl TryFrom<BackendTable> for Backend {
    type Error = &'static str;

    fn try_from(table: BackendTable) -> Result<Self, Self::Error> {
        if table.cwd.is_some() && table.command.is_none() {
            return Err("`cwd` is only for a `command`");
        }
        let code = match (table.script, table.command, table.native) {
            (Some(path), None, None) if path.is_module() => Code::Script(path),
            (Some(_), None, None) => {
                return Err("a `script` is an ES module, ending in .mjs or .js");
            }
            (None, Some(words), None) if words.is_empty() => return Err("`command` is empty"),
            (None, Some(words), None) => Code::Command(CommandLine { words, cwd: table.cwd }),
            (None, None, Some(name)) => Code::Native(name),
            _ => return Err("[backend] needs exactly one of `script`, `command` and `native`"),
        };
        Ok(Self { code, files: table.files })
    }
}

/// A path below the plugin's folder, with `/` between its parts and no `.` among them.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct InsidePath(pub(crate) String);

impl InsidePath {
    pub(crate) fn is_module(&self) -> bool {
        self.0.ends_with(".mjs") || self.0.ends_with(".js")
    }
}

impl TryFrom<String> for InsidePath {
    type Error = &'static str;

    fn try_from(path: String) -> Result<Self, Self::Error> {
        let parts: Vec<&str> = path.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
        if parts.is_empty()
            || parts.contains(&"..")
            || path.starts_with('/')
            || path.contains(['\\', ':'])
        {
            return Err("expected a path inside the plugin's folder, written with `/`");
        }
        Ok(Self(parts.join("/")))
    }
}

#[derive(Debug, Deserialize)]
#[serde(try_from = "InsidePath")]
pub(crate) struct Pattern(pub(crate) GlobMatcher);

impl TryFrom<InsidePath> for Pattern {
    type Error = globset::Error;

    fn try_from(InsidePath(glob): InsidePath) -> Result<Self, Self::Error> {
        Ok(Self(GlobBuilder::new(&glob).literal_separator(true).build()?.compile_matcher()))
    }
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Client {
    pub(crate) bundle: InsidePath,
    #[expect(dead_code, reason = "parsing it is the check")]
    platform: Option<Platform>,
    pub(crate) roles: Option<Vec<String>>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Platform {
    Web,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Protocol {
    pub(crate) schema: InsidePath,
}

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Activation {
    pub(crate) backend: Need,
    pub(crate) client: Need,
}

impl Default for Activation {
    fn default() -> Self {
        Self { backend: Need::Required, client: Need::Optional }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Need {
    Required,
    Optional,
}

/// The prefix is every backend's. The rest classes the tools of a `command`.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Tools {
    prefix: Option<Prefix>,
    pub(crate) expose: Option<Vec<Surface>>,
    #[serde(rename = "override")]
    pub(crate) overrides: BTreeMap<String, ToolOverride>,
}

/// How one tool of a `command` is governed.
pub(crate) struct ToolClass {
    pub(crate) side_effect: SideEffect,
    pub(crate) risk: Risk,
    pub(crate) surfaces: Vec<Surface>,
    pub(crate) tags: Vec<String>,
    #[cfg_attr(not(all(feature = "process", unix)), expect(dead_code))]
    pub(crate) timeout_ms: Option<u64>,
    pub(crate) is_idempotent: bool,
}

impl Tools {
    /// With no name, that of any tool which has no override.
    pub(crate) fn class_of(&self, tool: Option<&str>) -> ToolClass {
        let own = tool.and_then(|name| self.overrides.get(name)).cloned().unwrap_or_default();
        ToolClass {
            side_effect: own.side_effect.unwrap_or(SideEffect::External),
            risk: own.risk.unwrap_or(Risk::High),
            surfaces: own.expose.or_else(|| self.expose.clone()).unwrap_or(vec![Surface::Agent]),
            tags: own.tags,
            timeout_ms: own.timeout_ms,
            is_idempotent: own.idempotent,
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct ToolOverride {
    side_effect: Option<SideEffect>,
    risk: Option<Risk>,
    expose: Option<Vec<Surface>>,
    tags: Vec<String>,
    timeout_ms: Option<u64>,
    idempotent: bool,
}

#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
struct Prefix(String);

impl TryFrom<String> for Prefix {
    type Error = &'static str;

    fn try_from(prefix: String) -> Result<Self, Self::Error> {
        let is_valid = harness_agent::model::ToolDefinition::is_valid_name(&prefix);
        is_valid.then_some(Self(prefix)).ok_or("a prefix is letters, digits, `_` and `-`")
    }
}
