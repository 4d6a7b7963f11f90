use std::{collections::BTreeMap, ops::Range, sync::Arc};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Doubts, Omission};
use crate::model::{Message, RouteId, Usage};

/// All that a turn needs of the log up to this point, so that nothing earlier need be read. It is
/// logged between two steps, when every call has its result.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Summary {
    pub(crate) cause: SummaryCause,
    /// The model's history from here on: the summary, and what is kept word for word.
    pub(crate) messages: Vec<Arc<Message>>,
    pub(crate) doubts: Doubts,
    pub(crate) waiting: Vec<PendingApproval>,
    pub(crate) turn: TurnSoFar,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) seen_window: Option<SeenWindow>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) states: BTreeMap<Arc<str>, SavedState>,
}

/// A plugin's state. Only the plugin can fold its entries, so without it they are carried along.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct SavedState {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) folded: Option<Folded>,
    /// Those that come after it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) entries: Vec<Arc<Value>>,
}

/// It is wrapped, or a state that is written as `null` would read as none.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Folded {
    pub(crate) state: Arc<Value>,
}

/// The window at which a route was seen to shorten a request without saying so.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SeenWindow {
    pub(crate) route: RouteId,
    pub(crate) tokens: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum SummaryCause {
    /// The request was nearing the route's context window.
    Window,
    /// The provider refused it as too long.
    Overflow,
    /// It still did after a summary, so this one keeps nothing but the input.
    Repeated,
    /// No summary made the input fit. The messages are those from before the turn's first.
    Undone,
}

/// An approval that has been asked for, and not yet resolved.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PendingApproval {
    pub(crate) approval_id: String,
    pub(crate) capability_id: String,
    /// The start of the input, as JSON text.
    pub(crate) input: String,
    pub(crate) expires_at: Timestamp,
}

/// The open turn, as far as it outlasts a summary.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct TurnSoFar {
    /// Where in the messages is what the user said in it. It is empty after an approval.
    pub(crate) input: Range<usize>,
    pub(crate) steps: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) resolved: Option<String>,
    pub(crate) takeovers: u32,
    pub(crate) usage: Usage,
    pub(crate) call_ids: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) route: Option<RouteId>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) omissions: Vec<Omission>,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub(crate) rejected_outputs: u32,
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}
