//! What a script has registered. It stays in the kernel while a runtime is replaced, so neither
//! callers nor other plugins see a gap.

use std::{collections::HashMap, sync::Arc};

use harness_agent::PromptSection;
use harness_core::{BoxError, Effect};
use parking_lot::Mutex;
use serde::Deserialize;

use super::{channel, hooks, policy::PolicySpec, run::Running, services, tool::ToolSpec};
use crate::{access::Need, sandbox::Refusal};

const MAX_REGISTRATIONS: usize = 1024;

#[derive(Clone, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Spec {
    Tool(Box<ToolSpec>),
    Policy(PolicySpec),
    Prompt(PromptSpec),
    Service(String),
    Event(String),
    Hook(String),
    Method(String),
    #[serde(rename = "page event")]
    PageEvent(String),
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct PromptSpec {
    name: String,
    text: String,
    #[serde(default)]
    order: i32,
}

#[derive(Default)]
pub(super) struct Registrations(Mutex<Table>);

#[derive(Default)]
struct Table {
    entries: HashMap<String, Entry>,
    /// Whether the current runtime has finished its `apply`, and has not begun to unload.
    is_settled: bool,
}

struct Entry {
    spec: Spec,
    effect: Effect,
    claim: Claim,
}

/// What the current runtime has said of an entry.
#[derive(Clone, Copy, PartialEq)]
enum Claim {
    Nothing,
    Wanted,
    Withdrawn,
}

impl Registrations {
    /// A new runtime is about to say what it wants.
    pub(super) fn begin(&self) {
        let mut table = self.0.lock();
        table.is_settled = false;
        table.entries.values_mut().for_each(|entry| entry.claim = Claim::Nothing);
    }

    /// It has. A policy that it has not mentioned stays, and denies, since only a script's own word
    /// may lift one.
    pub(super) fn settle(&self) {
        let mut table = self.0.lock();
        table.is_settled = true;
        let unwanted = table.entries.extract_if(|_, entry| match entry.claim {
            Claim::Nothing => !matches!(entry.spec, Spec::Policy(_)),
            claim => claim == Claim::Withdrawn,
        });
        unwanted.for_each(|(_, entry)| drop(entry.effect.undo()));
    }

    /// The kernel undoes the rest.
    pub(super) fn close(&self) {
        self.0.lock().is_settled = false;
    }

    pub(super) fn add(
        &self,
        running: &Arc<Running>,
        key: String,
        spec: Spec,
    ) -> Result<(), Refusal> {
        let mut table = self.0.lock();
        let is_full = table.entries.len() >= MAX_REGISTRATIONS;
        match table.entries.get_mut(&key) {
            Some(entry) if entry.spec == spec => {
                entry.claim = Claim::Wanted;
                return Ok(());
            }
            Some(Entry { spec: Spec::Policy(_), claim: Claim::Nothing, .. }) => {
                return Err(Refusal::invalid(format!(
                    "the {key} is not as it was before the restart"
                )));
            }
            Some(_) => drop(table.entries.remove(&key).map(|old| old.effect.undo())),
            None if is_full => {
                return Err(Refusal::invalid(format!(
                    "a script may register {MAX_REGISTRATIONS} things"
                )));
            }
            None => {}
        }
        let effect =
            spec.clone().register(running, &key).map_err(|error| match error.downcast() {
                Ok(refusal) => *refusal,
                Err(error) => Refusal::invalid(error),
            })?;
        table.entries.insert(key, Entry { spec, effect, claim: Claim::Wanted });
        Ok(())
    }

    pub(super) fn remove(&self, key: &str) {
        let mut table = self.0.lock();
        if table.is_settled {
            if let Some(entry) = table.entries.remove(key) {
                entry.effect.undo();
            }
        } else if let Some(entry) = table.entries.get_mut(key) {
            // An `apply` that goes on to fail must not have lifted a policy.
            entry.claim = Claim::Withdrawn;
        }
    }
}

impl Spec {
    fn register(self, running: &Arc<Running>, key: &str) -> Result<Effect, BoxError> {
        let (ctx, script, handler) = (&running.ctx, &running.script, running.handler(key));
        let needs_hooks = |what| script.access.grants.check(Need::Hooks, what);
        Ok(match self {
            Self::Tool(tool) => tool.capability(script, handler)?.register(ctx)?,
            Self::Service(name) => services::provide(running, &name, handler)?,
            Self::Event(name) => services::listen(running, &name, handler)?,
            Self::Method(name) => channel::answer(running, name, handler)?,
            Self::PageEvent(name) => channel::listen(running, name, handler)?,
            Self::Policy(policy) => {
                needs_hooks("ctx.policy")?;
                policy.policy(&script.prefix, handler).register(ctx)?
            }
            Self::Prompt(PromptSpec { name, text, order }) => {
                needs_hooks("ctx.prompt")?;
                PromptSection::new(format!("{}.{name}", script.prefix), text)
                    .order(order)
                    .register(ctx)?
            }
            Self::Hook(event) => {
                needs_hooks(&event)?;
                hooks::listen(ctx, &event, handler)?
            }
        })
    }
}
