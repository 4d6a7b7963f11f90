//! Attachments that a model is not shown.

use serde::{Deserialize, Serialize};

use crate::model::{Attachment, RouteId};

/// One model gets a note in place of some attachments. The session keeps them, and another model
/// may still be shown them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Omission {
    /// What is left out.
    pub attachments: Vec<Attachment>,
    /// The model that does not see them.
    pub route: RouteId,
    /// Why.
    pub reason: OmissionReason,
    /// All of this in a sentence for the user, with what the provider said.
    pub message: String,
}

/// The reasons for an [`Omission`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum OmissionReason {
    /// The route takes [only text](crate::model::ModelRoute::text_only).
    TextOnly,
    /// The provider refused a request that had them.
    Refused,
    /// They do not fit one request beside newer ones, or would fill the model's context.
    NoRoom,
    /// The store does not have their bytes.
    Missing,
}

impl Omission {
    pub(crate) fn new(route: &RouteId, reason: OmissionReason, all: Vec<Attachment>) -> Self {
        let names = Vec::from_iter(all.iter().map(Attachment::to_string)).join(", ");
        let message = format!("{route} was not shown {names}, because {}.", reason.because());
        Self { attachments: all, route: route.clone(), reason, message }
    }
}

impl OmissionReason {
    fn because(self) -> &'static str {
        match self {
            Self::TextOnly => "this model reads only text",
            Self::Refused => "the provider refused the request",
            Self::NoRoom => "the request has no more room",
            Self::Missing => "the data is not in the store",
        }
    }

    /// What the model reads instead.
    pub(crate) fn note(self, attachment: &Attachment) -> String {
        format!(
            "[Left out here: {attachment}, because {}. If it matters, say that you cannot see it.]",
            self.because()
        )
    }
}
