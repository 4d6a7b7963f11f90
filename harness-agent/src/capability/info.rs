use std::time::Duration;

use serde::{Serialize, Serializer, ser::SerializeStruct};
use serde_json::Value;

use super::later::{LONGEST_WAIT, ResultFrom};
use crate::record::{Risk, SideEffect, Surface};

/// What a caller may know of a capability. It serialises as the HTTP API lists it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
#[expect(missing_docs, reason = "`Capability` documents each")]
pub struct CapabilityInfo {
    pub id: String,
    pub tool_name: String,
    pub description: String,
    pub input_schema: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_schema: Option<Value>,
    pub expose: Vec<Surface>,
    pub side_effect: SideEffect,
    pub risk: Risk,
    pub tags: Vec<String>,
    #[serde(rename = "timeoutMs", serialize_with = "as_millis")]
    pub timeout: Duration,
    pub idempotent: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<Demand>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deferred: Option<ResultFrom>,
}

fn as_millis<S: Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_u64(duration.as_millis().try_into().unwrap_or(u64::MAX))
}

impl CapabilityInfo {
    pub(crate) fn is_named(&self, name: &str) -> bool {
        self.id == name || self.tool_name == name
    }

    pub(crate) fn is_repeatable(&self) -> bool {
        self.idempotent || self.side_effect.is_read_only()
    }
}

/// A demand that someone approve a call before it runs.
///
/// Several on one call merge into one approval, with all their types and the shortest expiry.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Demand {
    pub(super) reason: String,
    pub(super) approval_type: String,
    pub(super) expires_in: Duration,
}

impl Demand {
    /// The type of a demand that names none.
    pub const DEFAULT_TYPE: &str = "default";

    /// The requester, its model and the approver all read `reason`.
    pub fn new(reason: impl Into<String>) -> Self {
        let (approval_type, expires_in) =
            (Self::DEFAULT_TYPE.to_owned(), Duration::from_secs(24 * 60 * 60));
        Self { reason: reason.into(), approval_type, expires_in }
    }

    /// Names the [`ApprovalType`](crate::ApprovalType), which says who may decide.
    pub fn of_type(self, approval_type: impl Into<String>) -> Self {
        Self { approval_type: approval_type.into(), ..self }
    }

    /// How long there is to decide. 24 hours by default, and at most a year.
    pub fn expires_in(self, time: Duration) -> Self {
        Self { expires_in: time.min(LONGEST_WAIT), ..self }
    }
}

impl Serialize for Demand {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut demand = serializer.serialize_struct("Demand", 3)?;
        demand.serialize_field("required", &true)?;
        demand.serialize_field("type", &self.approval_type)?;
        demand.serialize_field("expiresInMs", &(self.expires_in.as_millis() as u64))?;
        demand.end()
    }
}
