//! What waits in a session's inbox.

use std::sync::Arc;

use harness_core::Actor;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Envelope, LogEvent, Settlement};
use crate::{
    json,
    model::{Attachment, Message, RouteId, ToolDefinition},
    scope::Scope,
};

/// An inbox's row, with all that a request left open decided.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Queued {
    pub(crate) accepted_by: Arc<str>,
    pub(crate) actor: Actor,
    pub(crate) session_id: String,
    pub(crate) route: RouteId,
    pub(crate) input: Input,
}

/// An invocation is known again by the hash of this, so its JSON is part of the stored format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Input {
    #[serde(flatten)]
    pub(crate) item: Item,
    #[serde(flatten)]
    pub(crate) options: Options,
}

impl Input {
    /// About the memory that it takes.
    pub(crate) fn weight(&self) -> usize {
        let item = match &self.item {
            Item::Resolution { settlement, .. } => match &settlement.outcome {
                Envelope::Ok { data, attachments } => {
                    json::weight(data) + Attachment::total_size(attachments)
                }
                _ => 0,
            },
            item => item
                .messages()
                .iter()
                .map(|it| it.weight() + Attachment::total_size(it.attachments()))
                .sum(),
        };
        let Options { instructions, tools, caller_tools, .. } = &self.options;
        let names = tools.iter().flatten().map(|name| size_of::<String>() + name.len());
        let definitions = caller_tools.iter().flatten().map(|tool| {
            size_of::<ToolDefinition>() + tool.description().len() + json::weight(tool.parameters())
        });
        // A step has twice as many copies of these as of the rest.
        let sampling = 2 * self.options.sampling_weight();
        let schema = self.options.output_schema.as_deref().map_or(0, json::weight);
        item + instructions.len() + sampling + schema + names.chain(definitions).sum::<usize>()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub(crate) enum Item {
    #[serde(rename = "messages")]
    Prompt(Vec<Arc<Message>>),
    /// For the running turn. If that ends first, it is a prompt like any other.
    Steer(Vec<Arc<Message>>),
    /// An entry from outside any turn, such as an approver's decision. It is only logged.
    Note(Box<LogEvent>),
    /// A wait has ended.
    Resolution {
        settlement: Box<Settlement>,
        /// If nobody acted, there is no news worth a model's answer, and it is only logged.
        starts_turn: bool,
        /// How many steps its job had taken.
        steps: u32,
    },
}

impl Item {
    pub(crate) fn messages(&self) -> &[Arc<Message>] {
        match self {
            Self::Prompt(messages) | Self::Steer(messages) => messages,
            Self::Note(_) | Self::Resolution { .. } => &[],
        }
    }

    pub(crate) fn messages_mut(&mut self) -> &mut [Arc<Message>] {
        match self {
            Self::Prompt(messages) | Self::Steer(messages) => messages,
            Self::Note(_) | Self::Resolution { .. } => &mut [],
        }
    }

    pub(crate) fn note(&self) -> Option<&LogEvent> {
        if let Self::Note(event) = self { Some(event) } else { None }
    }

    pub(crate) fn starts_turn(&self) -> bool {
        !matches!(self, Self::Note(_) | Self::Resolution { starts_turn: false, .. })
    }
}

/// How a request wants its turn to be run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Options {
    #[serde(skip_serializing_if = "Scope::is_global")]
    pub(crate) scope: Scope,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) instructions: String,
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub(crate) sampling: Map<String, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) tools: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) caller_tools: Option<Vec<Arc<ToolDefinition>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) output_schema: Option<Arc<Value>>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) unattended: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) attached: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) append_only: bool,
}

impl Options {
    pub(crate) fn sampling_weight(&self) -> usize {
        self.sampling.values().map(json::weight).sum()
    }
}

/// What a waiting call keeps of its turn, so that any host can go on with the job.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Job {
    pub(crate) route: RouteId,
    #[serde(default)]
    pub(crate) options: Options,
    #[serde(default)]
    pub(crate) steps: u32,
    #[serde(default)]
    pub(crate) turn_id: Arc<str>,
    #[serde(default)]
    pub(crate) call_id: Option<String>,
}
