//! Checking a capability, registering it, and finding it again.

use std::{sync::Arc, time::Duration};

use harness_core::{BoxError, Context, Effect, Entry, Plugin, Registry, Snapshot};
use serde_json::Value;

use super::{
    coerce::coerce,
    definition::{Capability, Redactor},
    flatten,
    forward::Forwarder,
    handler::Handler,
    info::CapabilityInfo,
    policy::Policy,
    preview::Previewer,
    schema::Schema,
};
use crate::{
    model::ToolDefinition,
    record::Surface,
    scope::{Scope, Scoped},
};

pub(super) const BY_ID: Registry<Scoped, Arc<Registered>> = Registry::new("capability");
const BY_TOOL_NAME: Registry<Scoped, Arc<Registered>> = Registry::new("tool name");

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
    pub(super) id: Arc<str>,
    pub(crate) info: Arc<CapabilityInfo>,
    pub(crate) definition: Arc<ToolDefinition>,
    pub(super) input: Schema,
    pub(super) output: Option<Schema>,
    pub(super) ignores_demands: bool,
    pub(super) retry: (u32, Duration),
    pub(super) policies: Vec<Policy>,
    pub(super) redact_input: Option<Redactor>,
    pub(super) redact_output: Option<Redactor>,
    pub(super) preview: Option<Previewer>,
    pub(super) forward: Option<Forwarder>,
    /// The capability through which alone it is reached, if there is one.
    pub(super) front: Option<String>,
    pub(super) handler: Handler,
}

impl Registered {
    /// The input as this capability reads it, if that is not as it was written.
    pub(crate) fn coerce(
        &self,
        input: &Value,
        surface: Surface,
        tree_bytes: usize,
    ) -> Option<Value> {
        // A front's policies have judged the text already, and must not see less than the handler.
        let reads_text = matches!(surface, Surface::Agent | Surface::Mcp) && self.front.is_none();
        coerce((&self.input, &self.info.input_schema), input, reads_text.then_some(tree_bytes))
    }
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
            (
                self.retry.0 == 0 || self.idempotent || self.side_effect.is_read_only(),
                "it has side effects, so `retry` needs `idempotent`",
            ),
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

        let definition = ToolDefinition::new(
            &tool_name,
            &self.description,
            flatten::for_model(&self.input_schema),
        );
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
            approval: self.approval,
            deferred: self.deferred,
        };
        Ok(Registered {
            id: info.id.as_str().into(),
            info: Arc::new(info),
            definition: Arc::new(definition),
            input,
            output,
            ignores_demands: self.ignores_demands,
            retry: self.retry,
            policies: self.policies,
            redact_input: self.redact_input,
            redact_output: self.redact_output,
            preview: self.preview,
            forward: self.forward,
            front: self.front,
            handler: self.handler,
        })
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
#[derive(Clone, Debug)]
pub(crate) enum Target {
    Id(String),
    ToolName(String),
}

impl Target {
    pub(crate) fn name(&self) -> &str {
        let (Self::Id(name) | Self::ToolName(name)) = self;
        name
    }

    /// The nearest capability of this name, whatever it is exposed to.
    pub(crate) fn find<'s>(
        &self,
        snapshot: &'s Snapshot,
        scope: &Scope,
    ) -> Option<&'s Entry<Arc<Registered>>> {
        let registry = if matches!(self, Self::Id(_)) { BY_ID } else { BY_TOOL_NAME };
        scope.candidates(self.name()).find_map(|key| snapshot.get(&registry, &key))
    }
}

/// All that `surface` can call from `scope`, in order of tool name.
pub(super) fn visible<'s>(
    snapshot: &'s Snapshot,
    scope: &Scope,
    surface: Surface,
) -> impl Iterator<Item = &'s Registered> {
    let nearest = scope.visible(snapshot.iter(&BY_TOOL_NAME)).map(|entry| &***entry);
    nearest.filter(move |registered| registered.info.expose.contains(&surface))
}

/// Every capability, in every scope and whatever it is exposed to, in order of id.
pub(crate) fn all(snapshot: &Snapshot) -> Vec<Arc<CapabilityInfo>> {
    snapshot.iter(&BY_ID).map(|(_, registered)| Arc::clone(&registered.info)).collect()
}
