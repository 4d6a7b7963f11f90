//! A plugin's browser half, as pages are offered it.

use std::sync::Arc;

use harness_core::{Actor, PluginIdentity};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::frame::Desired;

const BUNDLE: &str = "client.js";
const PROTOCOL: &str = "protocol.json";

/// How many pages must run a plugin for it to count as active.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Quorum {
    /// All that are sent it.
    #[default]
    AllConnected,
    /// One.
    AnyConnected,
}

/// A file that pages fetch. It is cheap to clone.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Asset {
    /// Its content.
    pub bytes: Arc<[u8]>,
    /// The SHA-256 of that, in hex.
    pub sha256: Arc<str>,
    /// For the `Content-Type` header.
    pub content_type: &'static str,
}

impl Asset {
    fn new(bytes: &[u8], content_type: &'static str) -> Self {
        Self {
            bytes: bytes.into(),
            sha256: hex::encode(Sha256::digest(bytes)).into(),
            content_type,
        }
    }
}

/// One revision of a browser half. It is trusted code: it acts as whoever views the page.
#[derive(Clone, Debug)]
#[must_use = "a publication does nothing until it is published"]
pub struct Publication {
    pub(crate) identity: PluginIdentity,
    pub(crate) quorum: Quorum,
    bundle: Asset,
    protocol: Option<Asset>,
    roles: Vec<String>,
    is_required: bool,
}

impl Publication {
    /// An ES module for the pages of actors with the role `admin`. The id and the revision go into
    /// URLs as they are, and other bytes need another revision.
    pub fn new(identity: PluginIdentity, bundle: impl AsRef<[u8]>) -> Self {
        let bundle = Asset::new(bundle.as_ref(), "text/javascript; charset=utf-8");
        let roles = vec!["admin".to_owned()];
        Self {
            identity,
            quorum: Quorum::default(),
            bundle,
            protocol: None,
            roles,
            is_required: false,
        }
    }

    /// Sends it to the pages of actors with one of these roles instead. Only they can call it.
    pub fn roles(self, roles: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { roles: roles.into_iter().map(Into::into).collect(), ..self }
    }

    /// Offers a JSON Schema of its calls and events.
    pub fn protocol(self, schema: impl AsRef<[u8]>) -> Self {
        Self { protocol: Some(Asset::new(schema.as_ref(), "application/json")), ..self }
    }

    /// Judges its [`Activation`](crate::Activation) by this quorum.
    pub fn quorum(self, quorum: Quorum) -> Self {
        Self { quorum, ..self }
    }

    /// Tells pages whether the plugin is of any use without it. By default it is.
    pub fn required(self, is_required: bool) -> Self {
        Self { is_required, ..self }
    }

    pub(crate) fn is_for(&self, actor: &Actor) -> bool {
        self.roles.iter().any(|role| actor.has_role(role))
    }

    pub(crate) fn asset(&self, name: &str) -> Option<&Asset> {
        match name {
            BUNDLE => Some(&self.bundle),
            PROTOCOL => self.protocol.as_ref(),
            _ => None,
        }
    }

    pub(crate) fn desired(&self, prefix: &str) -> Desired<'_> {
        let (plugin_id, revision) = (self.identity.id(), self.identity.revision());
        let url = |file| format!("{prefix}/plugins/{plugin_id}/{revision}/{file}");
        Desired {
            plugin_id,
            revision,
            bundle_url: url(BUNDLE),
            bundle_sha256: &self.bundle.sha256,
            protocol_schema_url: self.protocol.as_ref().map(|_| url(PROTOCOL)),
            activation_policy: if self.is_required { "required" } else { "optional" },
        }
    }
}
