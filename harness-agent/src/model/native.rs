//! What an adapter keeps of an answer for its own later requests.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::json;

/// An answer in its provider's own terms, which are of no use to any other.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Native {
    /// The protocol, the model, and a hash of the address.
    pub(crate) origin: String,
    /// The provider's ordered, signed items.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) items: Vec<Value>,
    /// The seal of the message that the items stand for.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) seal: String,
    /// Whatever else the adapter wants to know again.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) memo: String,
    /// The provider refused the items of earlier messages, so they are not sent again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_fresh_start: bool,
}

impl Native {
    pub(super) fn weight(&self) -> usize {
        let items = self.items.iter().map(|item| size_of::<Value>() + json::weight(item));
        let texts = self.origin.len() + self.seal.len() + self.memo.len();
        size_of::<Self>() + texts + items.sum::<usize>()
    }
}

#[cfg(feature = "provider")]
impl super::AssistantMessage {
    pub(crate) fn has_opaque_fields(&self) -> bool {
        !self.reasoning_details.is_empty() || self.calls.iter().any(|call| call.extra.is_some())
    }

    /// A hash of what the message says. Items repeat that, so they must not go back once anyone has
    /// rewritten it. The calls' ids are left out, since the turn replaces those that were used before.
    pub(crate) fn seal(&self) -> String {
        use sha2::{Digest, Sha256};

        let calls = self.calls.iter().flat_map(|call| [&call.name, &call.arguments]);
        let mut hasher = Sha256::new();
        for text in [&self.content, &self.reasoning].into_iter().chain(calls) {
            hasher.update((text.len() as u64).to_le_bytes());
            hasher.update(text);
        }
        hex::encode(&hasher.finalize()[..12])
    }
}
