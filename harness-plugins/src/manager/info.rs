//! What readers are told. Each serialises as the control API sends it.

use std::{collections::BTreeMap, path::PathBuf};

use harness_bridge::Activation;
use serde::Serialize;

use crate::{diagnostic::Diagnostic, key::PublicKey, permissions::Permissions};

/// One installed plugin at one instant, as this host sees it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PluginInfo {
    /// Its id.
    pub plugin_id: String,
    /// The version in its manifest, which is only a label.
    pub version: String,
    /// The SHA-256 of its manifest and declared files.
    pub revision: String,
    /// What a rollback would return to.
    pub previous_revision: Option<String>,
    /// The folder that an update reads, unless its updates come as packages.
    pub root: Option<PathBuf>,
    /// Whose package this revision is.
    pub signer: Option<PublicKey>,
    /// Whether it is meant to run.
    pub desired_enabled: bool,
    /// Whether it does.
    pub state: PluginState,
    /// What it is granted.
    pub permissions: Permissions,
    /// The revision that pages are being offered.
    pub client_revision: Option<String>,
    /// How its browser half is doing.
    pub client_activation: Activation,
    /// Why it, or the latest candidate for it, does not run.
    pub diagnostic: Option<Diagnostic>,
    /// Rises with each stored change.
    pub mutation_version: i64,
}

/// Where a plugin stands on this host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum PluginState {
    /// It is not meant to run, or this host does not trust its package's key.
    Disabled,
    /// Its backend is loading.
    Starting,
    /// Its backend lacks a service, or too few pages run its required browser half.
    Waiting,
    /// It serves.
    Active,
    /// An optional half has failed, or its browser half has on some pages.
    Degraded,
    /// A required half has failed.
    Failed,
    /// It takes no new calls, and is finishing those that it has.
    Disabling,
}

/// A change that was attempted.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Operation {
    /// Names this attempt.
    pub operation_id: String,
    /// How it went.
    pub outcome: Outcome,
    /// The plugin afterwards, unless it was uninstalled.
    pub plugin: Option<PluginInfo>,
}

impl Operation {
    pub(super) fn new(outcome: Outcome, plugin: Option<PluginInfo>) -> Self {
        Self { operation_id: uuid::Uuid::now_v7().to_string(), outcome, plugin }
    }
}

/// How an [`Operation`] went.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Outcome {
    /// The plugin is as it was asked to be.
    Succeeded,
    /// It is not, and its diagnostic says why. Whatever was serving still is.
    Failed,
}

/// The catalogs.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct WatcherInfo {
    /// Whether changes to them are followed.
    pub enabled: bool,
    /// Their folders.
    pub catalogs: Vec<PathBuf>,
    /// Their child folders that could not be installed, and why.
    pub refused: BTreeMap<PathBuf, Diagnostic>,
}
