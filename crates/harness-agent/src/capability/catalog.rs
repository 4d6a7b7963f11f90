//! Checking a capability, registering it, and finding it again.

use std::{sync::Arc, time::Duration};

use harness_core::{BoxError, Context, Effect, Entry, Plugin, Registry, Snapshot};
use serde::{Serialize, Serializer};
use serde_json::Value;

use super::{definition::Capability, handler::Handler, schema::Schema};
use crate::{
    model::ToolDefinition,
    record::{Risk, SideEffect, Surface},
    scope::{Scope, Scoped},
};

const BY_ID: Registry<Scoped, Arc<Registered>> = Registry::new("capability");
const BY_TOOL_NAME: Registry<Scoped, Arc<Registered>> = Registry::new("tool name");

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
}

fn as_millis<S: Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_u64(duration.as_millis().try_into().unwrap_or(u64::MAX))
}

impl CapabilityInfo {
    pub(crate) fn is_repeatable(&self) -> bool {
        self.idempotent || self.side_effect.is_read_only()
    }
}

/// Why a capability was not registered.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RegisterError {
    /// Its definition is at fault.
    #[error("capability `{id}` is invalid: {}", .faults.join("; "))]
    Invalid {
        /// The capability's id.
        id: String,
        /// All that is wrong with it.
        faults: Vec<String>,
    },
    /// Its id or its tool name is taken, or its plugin is gone.
    #[error(transparent)]
    Kernel(#[from] harness_core::Error),
}

impl RegisterError {
    /// A stable name for the kind of error.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Invalid { .. } => "CAPABILITY_INVALID",
            Self::Kernel(error) => error.code(),
        }
    }
}

/// A capability that has been checked, with its schemas compiled.
pub(crate) struct Registered {
    pub(crate) info: Arc<CapabilityInfo>,
    pub(crate) definition: Arc<ToolDefinition>,
    pub(super) input: Schema,
    pub(super) output: Option<Schema>,
    pub(super) handler: Handler,
}

impl Capability {
    /// Adds the capability until the context's plugin unloads.
    pub fn register(self, ctx: &Context) -> Result<Effect, RegisterError> {
        let scope = self.scope.clone();
        let registered = Arc::new(self.check()?);
        let id = Scoped::new(&registered.info.id, &scope);
        let tool_name = Scoped::new(&registered.info.tool_name, &scope);

        let by_id = ctx.register(&BY_ID, id, Arc::clone(&registered))?;
        match ctx.register(&BY_TOOL_NAME, tool_name, registered) {
            Ok(by_tool_name) => Ok(by_id.and(by_tool_name)),
            Err(collision) => {
                by_id.undo();
                Err(collision.into())
            }
        }
    }

    fn check(self) -> Result<Registered, RegisterError> {
        let tool_name = self.tool_name.unwrap_or_else(|| self.id.replace('.', "_"));
        let rules = [
            (
                self.id.split('.').all(ToolDefinition::is_valid_name),
                "the id must be names of letters, digits, `_` and `-`, joined by dots",
            ),
            (
                ToolDefinition::is_valid_name(&tool_name),
                "providers take only tool names of 1 to 64 letters, digits, `_` and `-`; \
                 set `tool_name`",
            ),
            (!self.description.trim().is_empty(), "the description is empty"),
            (
                self.input_schema["type"] == "object",
                "the input schema must have the type `object`; take a struct, or `NoInput`",
            ),
            (self.expose.is_some(), "it must name its surfaces with `expose`"),
            (self.risk.is_some(), "it must state its `risk`"),
            (!self.timeout.is_zero(), "the timeout is zero"),
        ];
        let broken = rules.into_iter().filter(|(holds, _)| !holds);
        let mut faults: Vec<String> = broken.map(|(_, fault)| fault.to_owned()).collect();
        let mut compile = |which: &str, schema: &Value| {
            let blame = |error| faults.push(format!("the {which} schema is not valid: {error}"));
            Schema::compile(schema).map_err(blame).ok()
        };
        let input = compile("input", &self.input_schema);
        let output = self.output_schema.as_ref().and_then(|schema| compile("output", schema));
        let (Some(input), Some(expose), Some(risk), []) = (input, self.expose, self.risk, &*faults)
        else {
            return Err(RegisterError::Invalid { id: self.id, faults });
        };

        let definition =
            ToolDefinition::new(&tool_name, &self.description, self.input_schema.clone());
        let info = CapabilityInfo {
            id: self.id,
            tool_name,
            description: self.description,
            input_schema: self.input_schema,
            output_schema: self.output_schema,
            expose,
            side_effect: self.side_effect,
            risk,
            tags: self.tags,
            timeout: self.timeout,
            idempotent: self.idempotent,
        };
        let (info, definition) = (Arc::new(info), Arc::new(definition));
        Ok(Registered { info, definition, input, output, handler: self.handler })
    }
}

impl Plugin for Capability {
    async fn load(&self, ctx: Context) -> Result<(), BoxError> {
        self.clone().register(&ctx)?;
        Ok(())
    }

    fn name(&self) -> &str {
        &self.id
    }
}

/// How a caller names a capability.
#[derive(Clone, Copy)]
pub(crate) enum Target<'a> {
    Id(&'a str),
    ToolName(&'a str),
}

impl Target<'_> {
    /// The nearest capability of this name, if it is exposed on `surface`.
    pub(crate) fn resolve<'s>(
        self,
        snapshot: &'s Snapshot,
        scope: &Scope,
        surface: Surface,
    ) -> Option<&'s Entry<Arc<Registered>>> {
        let (registry, name) = match self {
            Self::Id(id) => (BY_ID, id),
            Self::ToolName(name) => (BY_TOOL_NAME, name),
        };
        let nearest = scope.candidates(name).find_map(|key| snapshot.get(&registry, &key));
        nearest.filter(|entry| entry.info.expose.contains(&surface))
    }
}

/// All that `surface` can call from `scope`, in order of tool name.
pub(crate) fn visible<'s>(
    snapshot: &'s Snapshot,
    scope: &Scope,
    surface: Surface,
) -> impl Iterator<Item = &'s Registered> {
    let nearest = scope.visible(snapshot.iter(&BY_TOOL_NAME)).map(|entry| &***entry);
    nearest.filter(move |registered| registered.info.expose.contains(&surface))
}
