//! The three accounts of a campaign: the clients', the handlers' and the database's.

use std::{
    collections::{BTreeMap, HashSet},
    path::Path,
};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Result;

pub(crate) const LEDGER: &str = "ledger";

/// What the hosts have acknowledged, and what they were asked to approve.
#[derive(Default)]
pub(crate) struct Told {
    pub(crate) replies: Vec<Value>,
    /// Each direct call's nonce, with its envelope.
    pub(crate) direct_calls: Vec<(String, Value)>,
    /// The nonces of the calls that someone tried to approve, and whether with a correction.
    pub(crate) consents: HashSet<(String, bool)>,
    /// The deferred results that were accepted, each with its execution's id.
    pub(crate) results: Vec<(String, Value)>,
    /// Approvals, as the answer to a decision gave them.
    pub(crate) decisions: Vec<Value>,
}

/// One start of a handler with side effects. Every call that is ever asked for has its own nonce.
#[derive(Serialize, Deserialize)]
pub(crate) struct Start {
    pub(crate) tool: String,
    pub(crate) nonce: String,
    pub(crate) corrected: bool,
    pub(crate) idempotency_key: String,
}

pub(crate) fn ledger(folder: &Path) -> Result<Vec<Start>> {
    let lines = std::fs::read_to_string(folder.join(LEDGER))?;
    Ok(lines.lines().map(serde_json::from_str).collect::<std::result::Result<_, _>>()?)
}

/// The tables, read with no code of Harness's.
pub(crate) struct Tables {
    /// Each session's events.
    pub(crate) logs: BTreeMap<String, Vec<Value>>,
    /// Each stored execution's payload, with its approval's status or `none`, by id.
    pub(crate) executions: BTreeMap<String, (String, Value)>,
}
