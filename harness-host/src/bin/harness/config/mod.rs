//! `harness.toml`, as it is written.

mod policy;

use std::{
    collections::{BTreeMap, HashSet},
    fmt::Display,
    io::ErrorKind,
    num::{NonZeroU32, NonZeroU64, NonZeroUsize},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use etcetera::BaseStrategy;
use harness_agent::openai::TokenLimitField;
use harness_core::Actor;
use harness_plugins::{OnCreate, OnDelete, Override, PublicKey};
use reqwest::Url;
use serde::{Deserialize, Deserializer, de::Error as _};
use serde_json::Value;

pub(crate) use self::policy::{DecisionName, DemandTable, HIGH_RISK_POLICY, PolicyTable, Rights};
use crate::Result;

pub(crate) const TOKEN_VARIABLE: &str = "HARNESS_TOKEN";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {
    pub(crate) provider: Vec<Provider>,
    pub(crate) agent: Agent,
    pub(crate) token: Vec<Token>,
    pub(crate) policy: Vec<Arc<PolicyTable>>,
    pub(crate) approval: BTreeMap<String, Rights>,
    pub(crate) plugins: Plugins,
    pub(crate) plugin: BTreeMap<String, Override>,
    pub(crate) retention: Retention,
    pub(crate) server: Server,
    pub(crate) limits: Limits,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Plugins {
    pub(crate) catalogs: Vec<PathBuf>,
    pub(crate) trusted_keys: Vec<PublicKey>,
    pub(crate) watch: bool,
    pub(crate) on_create: OnCreate,
    pub(crate) on_delete: OnDelete,
    pub(crate) isolation: Isolation,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Isolation {
    #[default]
    Process,
    Thread,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Provider {
    #[serde(deserialize_with = "provider_name")]
    pub(crate) name: String,
    #[serde(deserialize_with = "base_url")]
    pub(crate) base_url: String,
    #[serde(default)]
    pub(crate) protocol: ProtocolName,
    #[serde(deserialize_with = "model_names")]
    pub(crate) models: Vec<String>,
    pub(crate) api_key_env: Option<String>,
    pub(crate) context_window: Option<u64>,
    pub(crate) output_limit: Option<NonZeroU64>,
    #[serde(default)]
    pub(crate) fallback: Vec<String>,
    #[serde(default)]
    pub(crate) text_only: bool,
    pub(crate) idle_timeout_seconds: Option<Seconds>,
    pub(crate) output_timeout_seconds: Option<Seconds>,
    pub(crate) dialect: Option<DialectName>,
    pub(crate) send_reasoning: Option<bool>,
    pub(crate) token_limit_field: Option<TokenLimitField>,
    #[serde(default)]
    pub(crate) headers: BTreeMap<String, String>,
    #[serde(default)]
    pub(crate) body: BTreeMap<String, Value>,
    #[serde(default)]
    pub(crate) overflow_marks: Vec<String>,
}

fn provider_name<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    let name = String::deserialize(from)?;
    if name.is_empty() || name.contains('/') {
        return Err(D::Error::custom("a provider's name cannot be empty or hold `/`"));
    }
    Ok(name)
}

fn base_url<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    WebUrl::deserialize(from).map(|url| url.0.into())
}

fn model_names<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    let (names, mut seen) = (Vec::<String>::deserialize(from)?, HashSet::new());
    if !names.iter().all(|name| !name.is_empty() && seen.insert(name)) {
        return Err(D::Error::custom("a model's name cannot be empty or repeated"));
    }
    Ok(names)
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ProtocolName {
    #[default]
    Chat,
    Anthropic,
    Responses,
    Gemini,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum DialectName {
    Generic,
    DeepSeek,
    OpenAi,
    Gemini,
    Mistral,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Agent {
    pub(crate) system_prompt: Option<String>,
    pub(crate) max_steps: Option<NonZeroU32>,
    pub(crate) retries: Option<u32>,
    pub(crate) output_retries: Option<u32>,
    pub(crate) compaction: Option<bool>,
    pub(crate) summary_model: Option<String>,
    pub(crate) lease_seconds: Option<Seconds<100>>,
    pub(crate) shutdown_grace_seconds: Option<Seconds<0>>,
    pub(crate) approve_high_risk: Option<bool>,
    pub(crate) required_policies: Option<Vec<String>>,
    pub(crate) strict_audit: Option<bool>,
    pub(crate) trace_actor_ids: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Retention {
    pub(crate) sessions_days: Option<Days>,
    pub(crate) approvals_days: Option<Days>,
    pub(crate) audit_days: Option<Days>,
    pub(crate) idempotency_keys_days: Option<Days>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Token {
    pub(crate) env: String,
    pub(crate) actor: Actor,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Server {
    pub(crate) public_url: Option<WebUrl>,
    pub(crate) allowed_origins: Vec<WebUrl>,
    pub(crate) remote_control: bool,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Limits {
    pub(crate) request_body_bytes: Option<NonZeroUsize>,
    pub(crate) json_depth: Option<JsonDepth>,
    pub(crate) head_seconds: Option<Seconds>,
    pub(crate) head_bytes: Option<NonZeroUsize>,
    pub(crate) idle_connections: Option<NonZeroUsize>,
    pub(crate) stall_seconds: Option<Seconds>,
    pub(crate) body_seconds: Option<Seconds>,
    pub(crate) event_streams: Option<NonZeroUsize>,
    pub(crate) provider_event_bytes: Option<NonZeroUsize>,
    pub(crate) tool_result_bytes: Option<NonZeroUsize>,
    pub(crate) model_tool_result_bytes: Option<NonZeroUsize>,
    pub(crate) attachment_bytes: Option<NonZeroUsize>,
    pub(crate) plugin_bytes: Option<NonZeroUsize>,
    pub(crate) script_memory_bytes: Option<NonZeroUsize>,
    pub(crate) script_stack_bytes: Option<NonZeroUsize>,
    pub(crate) script_storage_bytes: Option<NonZeroUsize>,
    pub(crate) script_slice_seconds: Option<Seconds<10, 3600>>,
    pub(crate) script_load_seconds: Option<Seconds<100>>,
    pub(crate) bridge_frame_bytes: Option<NonZeroUsize>,
    pub(crate) bridge_calls: Option<NonZeroUsize>,
    pub(crate) bridge_connections: Option<NonZeroUsize>,
    pub(crate) bridge_backlog_bytes: Option<NonZeroUsize>,
    pub(crate) bridge_page_seconds: Option<Seconds<100>>,
    pub(crate) bridge_call_seconds: Option<Seconds<100>>,
    pub(crate) queued_turns: Option<usize>,
    pub(crate) pending_approvals: Option<NonZeroUsize>,
    pub(crate) running_turns: Option<NonZeroUsize>,
    pub(crate) in_flight_bytes: Option<NonZeroUsize>,
    pub(crate) json_tree_bytes: Option<NonZeroUsize>,
}

/// Whole or fractional.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "f64")]
pub(crate) struct Seconds<const LEAST_MILLIS: u32 = 1, const MOST: u32 = 86_400>(Duration);

impl<const LEAST_MILLIS: u32, const MOST: u32> TryFrom<f64> for Seconds<LEAST_MILLIS, MOST> {
    type Error = String;

    fn try_from(seconds: f64) -> Result<Self, Self::Error> {
        let (least, most) = (f64::from(LEAST_MILLIS) / 1000.0, f64::from(MOST));
        if !(least..=most).contains(&seconds) {
            return Err(format!("expected seconds, from {least} to {most}"));
        }
        Ok(Self(Duration::from_secs_f64(seconds)))
    }
}

impl<const LEAST_MILLIS: u32, const MOST: u32> From<Seconds<LEAST_MILLIS, MOST>> for Duration {
    fn from(seconds: Seconds<LEAST_MILLIS, MOST>) -> Self {
        seconds.0
    }
}

/// Whole or fractional.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "f64")]
pub(crate) struct Days(pub(crate) Duration);

impl TryFrom<f64> for Days {
    type Error = &'static str;

    fn try_from(days: f64) -> Result<Self, Self::Error> {
        let age = Duration::try_from_secs_f64(days * 86_400.0).ok().filter(|age| !age.is_zero());
        age.map(Self).ok_or("expected days, more than 0; leave it out to keep everything")
    }
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "usize")]
pub(crate) struct JsonDepth(usize);

impl TryFrom<usize> for JsonDepth {
    type Error = &'static str;

    fn try_from(depth: usize) -> Result<Self, Self::Error> {
        (1..=128).contains(&depth).then_some(Self(depth)).ok_or("expected a depth from 1 to 128")
    }
}

impl From<JsonDepth> for usize {
    fn from(depth: JsonDepth) -> Self {
        depth.0
    }
}

pub(crate) struct WebUrl(pub(crate) Url);

impl WebUrl {
    pub(crate) fn parse(text: &str) -> Result<Self, &'static str> {
        let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        url.map(Self).ok_or("expected a URL that starts with http:// or https://")
    }

    pub(crate) fn origin(&self) -> String {
        self.0.origin().ascii_serialization()
    }
}

impl<'de> Deserialize<'de> for WebUrl {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(&String::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}

impl Config {
    pub(crate) fn users_folder() -> Option<PathBuf> {
        Some(etcetera::choose_base_strategy().ok()?.config_dir().join("harness"))
    }

    /// Reads the named file, or else the user's own if there is one. Never the current folder's.
    pub(crate) fn load(named: Option<&Path>) -> Result<Self> {
        let users = || Some(Self::users_folder()?.join("harness.toml"));
        let Some(path) = named.map(Path::to_owned).or_else(users) else {
            return Ok(Self::default());
        };
        let text = match std::fs::read_to_string(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound && named.is_none() => String::new(),
            text => text.map_err(|error| format!("cannot read {}: {error}", path.display()))?,
        };
        let fault = |offset: usize, message: String| {
            let line = 1 + text.bytes().take(offset).filter(|byte| *byte == b'\n').count();
            format!("{}, line {line}: {message}", path.display())
        };
        // Not the parser's own display, which quotes the line: it might hold a key.
        let mut config: Self = toml::from_str(&text).map_err(|error| {
            fault(error.span().map_or(0, |span| span.start), without_value(error.message()))
        })?;
        for catalog in &mut config.plugins.catalogs {
            *catalog = path.parent().unwrap_or(&path).join(&catalog);
        }
        match policy::find_fault(&config.policy) {
            Some((offset, message)) => Err(fault(offset, message).into()),
            None => Ok(config),
        }
    }
}

/// serde quotes a string that stands where another type belongs, as in `token = "s3cret"`.
fn without_value(message: &str) -> String {
    let quoted = message.split_once("string \"").zip(message.rsplit_once("\", expected"));
    quoted.map_or_else(
        || message.to_owned(),
        |((before, _), (_, after))| format!("{before}string, expected{after}"),
    )
}

/// Overwrites a default if the file has a value for it.
pub(crate) fn set<T>(setting: &mut T, value: Option<impl Into<T>>) {
    if let Some(value) = value {
        *setting = value.into();
    }
}

/// A secret from the environment. Blank counts as unset.
pub(crate) fn secret(variable: &str) -> Option<String> {
    let value = std::env::var(variable).ok()?;
    Some(value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// Like [`secret`], for a variable that the user has named in `setting`.
pub(crate) fn required_secret(setting: &str, variable: &str) -> Result<String> {
    secret(variable).ok_or_else(|| {
        // A name is echoed only if it looks like one, since people paste the secret itself here.
        let is_name = variable.bytes().all(|b| matches!(b, b'A'..=b'Z' | b'0'..=b'9' | b'_'))
            && variable.split('_').all(|word| word.len() < 16);
        let variable = if is_name { variable } else { "that it names" };
        format!("{setting}: the environment variable {variable} is not set").into()
    })
}

/// Refuses a token that no request could carry. `source` says where it came from.
pub(crate) fn bearer_token(token: String, source: impl Display) -> Result<String> {
    if !token.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return Err(format!("the token in {source} must be one line of printable ASCII").into());
    }
    Ok(token)
}

/// The operator's token, if the environment gives it.
pub(crate) fn token_from_environment() -> Result<Option<String>> {
    secret(TOKEN_VARIABLE).map(|token| bearer_token(token, TOKEN_VARIABLE)).transpose()
}
