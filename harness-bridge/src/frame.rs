//! Version 1 of the wire. `schemas/bridge.schema.json` is the authority.

use std::{collections::BTreeMap, ops::Deref, sync::Arc};

use harness_core::{
    Exhausted, Share,
    json::{self, OutlineFault},
};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value, value::RawValue};

use crate::rpc_error::RpcCode;

const PROTOCOL: &str = "1";
const MAX_NAME_BYTES: usize = 256;
const MAX_DEPTH: usize = 127;

/// An id or a name, which is never empty.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(try_from = "Arc<str>")]
pub(crate) struct Name(pub(crate) Arc<str>);

impl TryFrom<Arc<str>> for Name {
    type Error = &'static str;

    fn try_from(name: Arc<str>) -> Result<Self, Self::Error> {
        is_name(&name).then_some(Self(name)).ok_or("an id or a name has 1 to 256 bytes")
    }
}

pub(crate) fn is_name(name: &str) -> bool {
    (1..=MAX_NAME_BYTES).contains(&name.len())
}

impl Deref for Name {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

/// What a page says of one of its plugins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum PluginReport {
    /// It does not have it.
    Absent,
    /// It is fetching or applying it.
    Loading,
    /// It runs.
    Active,
    /// It lacks a service.
    Waiting,
    /// It could not be loaded.
    Failed,
    /// It is being undone.
    Unloading,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case", rename_all_fields = "camelCase")]
#[serde(deny_unknown_fields)]
pub(crate) enum PageFrame {
    Hello {
        page_id: Name,
        loaded: BTreeMap<Name, Name>,
    },
    PluginResult {
        operation_id: Name,
        plugin_id: Name,
        revision: Name,
        state: PluginReport,
        #[serde(deserialize_with = "present")]
        error: Option<String>,
        #[serde(default)]
        download_failed: bool,
    },
    ReconcileComplete {
        operation_id: Name,
        success: bool,
        #[serde(deserialize_with = "present")]
        error: Option<String>,
    },
    RpcCall {
        page_id: Name,
        call_id: Name,
        plugin_id: Name,
        revision: Name,
        method: Name,
        arguments: Map<String, Value>,
    },
    RpcCancel {
        page_id: Name,
        call_id: Name,
    },
    Event {
        page_id: Name,
        plugin_id: Name,
        revision: Name,
        name: Name,
        payload: Value,
    },
}

/// Null is allowed, and leaving it out is not.
fn present<'de, D: Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
    Option::deserialize(from)
}

pub(crate) enum Unreadable {
    OtherVersion,
    Malformed(String),
}

/// Why a frame's arguments or payload were not read.
#[derive(Clone, Copy)]
pub(crate) enum Skipped {
    TooLarge,
    TooHeavy(OutlineFault),
    NoMemory(Exhausted),
}

/// A page's frame, read before the machine is locked.
pub(crate) struct Received {
    pub(crate) frame: Result<PageFrame, Unreadable>,
    pub(crate) skipped: Option<Skipped>,
}

impl Received {
    /// `memory` grows to what the frame will take before that is made. Of one that is over a limit,
    /// only enough is read to answer a call.
    pub(crate) fn read(text: &str, frame_bytes: usize, memory: &mut Share) -> Self {
        let skipped = match json::weigh(text.as_bytes(), MAX_DEPTH, json::TREE_BYTES) {
            _ if text.len() > frame_bytes => Some(Skipped::TooLarge),
            Ok(weight) => memory.resize(json::cost(weight)).err().map(Skipped::NoMemory),
            Err(fault @ OutlineFault::TooHeavy(_)) => Some(Skipped::TooHeavy(fault)),
            Err(_) => None,
        };
        let frame =
            if skipped.is_some() { PageFrame::parse_head(text) } else { PageFrame::parse(text) };
        Self { frame, skipped }
    }
}

impl PageFrame {
    /// A call with no arguments in place of its own. Any other frame is malformed.
    fn parse_head(text: &str) -> Result<Self, Unreadable> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Head {
            protocol: Name,
            r#type: Name,
            page_id: Name,
            call_id: Name,
            plugin_id: Name,
            revision: Name,
            method: Name,
        }
        let Head { protocol, r#type, page_id, call_id, plugin_id, revision, method } =
            serde_json::from_str(text).map_err(|error| Unreadable::Malformed(error.to_string()))?;
        match (&*protocol, &*r#type) {
            (PROTOCOL, "rpc-call") => Ok(Self::RpcCall {
                page_id,
                call_id,
                plugin_id,
                revision,
                method,
                arguments: Map::new(),
            }),
            (PROTOCOL, _) => Err(Unreadable::Malformed("it is over a limit".to_owned())),
            _ => Err(Unreadable::OtherVersion),
        }
    }

    pub(crate) fn parse(text: &str) -> Result<Self, Unreadable> {
        let malformed = |error: serde_json::Error| Unreadable::Malformed(error.to_string());
        json::check_outline(text.as_bytes(), MAX_DEPTH)
            .map_err(|fault| Unreadable::Malformed(fault.to_string()))?;
        let mut fields: Map<String, Value> = serde_json::from_str(text).map_err(malformed)?;
        match fields.remove("protocol") {
            Some(version) if version == PROTOCOL => {}
            Some(_) => return Err(Unreadable::OtherVersion),
            None => return Err(Unreadable::Malformed("it has no `protocol`".to_owned())),
        }
        // serde would also take a variant's number, or an object with its name as the key.
        if ["type", "state"].iter().any(|key| fields.get(*key).is_some_and(|it| !it.is_string())) {
            return Err(Unreadable::Malformed("`type` and `state` are strings".to_owned()));
        }
        // With `arbitrary_precision`, an integer beyond 64 bits gets into a variant only from text.
        let fields = Value::Object(fields);
        let frame =
            Self::deserialize(&fields).or_else(|_| serde_json::from_str(&fields.to_string()));
        match frame.map_err(malformed)? {
            Self::ReconcileComplete { success, error, .. } if success != error.is_none() => {
                Err(Unreadable::Malformed("`error` must be null exactly on success".to_owned()))
            }
            frame => Ok(frame),
        }
    }

    pub(crate) fn page_id(&self) -> Option<&str> {
        match self {
            Self::PluginResult { .. } | Self::ReconcileComplete { .. } => None,
            Self::Hello { page_id, .. }
            | Self::RpcCall { page_id, .. }
            | Self::RpcCancel { page_id, .. }
            | Self::Event { page_id, .. } => Some(page_id),
        }
    }
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub(crate) enum HostFrame<'a> {
    Reconcile {
        operation_id: String,
        desired: Vec<Desired<'a>>,
    },
    RpcResult {
        call_id: &'a str,
        result: &'a Value,
    },
    #[serde(rename = "rpc-result")]
    RpcError {
        call_id: &'a str,
        error_code: RpcCode,
        error_message: &'a str,
    },
    Event {
        page_id: &'a str,
        plugin_id: &'a str,
        revision: &'a str,
        name: &'a str,
        payload: &'a RawValue,
    },
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Desired<'a> {
    pub(crate) plugin_id: &'a str,
    pub(crate) revision: &'a str,
    pub(crate) bundle_url: String,
    pub(crate) bundle_sha256: &'a str,
    pub(crate) protocol_schema_url: Option<String>,
    pub(crate) activation_policy: &'static str,
}

impl HostFrame<'_> {
    pub(crate) fn encode(&self) -> String {
        #[derive(Serialize)]
        struct Versioned<'a> {
            protocol: &'static str,
            #[serde(flatten)]
            frame: &'a HostFrame<'a>,
        }
        let versioned = Versioned { protocol: PROTOCOL, frame: self };
        serde_json::to_string(&versioned).expect("a frame has only string keys")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_may_send_exactly_the_good_fixtures_that_are_its_own() {
        let fixtures: Value =
            serde_json::from_str(include_str!("../../schemas/bridge.fixtures.json")).unwrap();
        for (verdict, is_good) in [("good", true), ("bad", false)] {
            let own =
                fixtures[verdict].as_array().unwrap().iter().filter(|it| it["from"] == "page");
            assert!(own.clone().count() > 20);
            for fixture in own {
                let parsed = PageFrame::parse(&fixture["frame"].to_string());
                assert_eq!(parsed.is_ok(), is_good, "{}", fixture["name"]);
            }
        }
    }

    #[test]
    fn a_type_is_not_a_number() {
        assert!(PageFrame::parse(r#"{"protocol":"1","type":0,"pageId":"p","loaded":{}}"#).is_err());
    }
}
