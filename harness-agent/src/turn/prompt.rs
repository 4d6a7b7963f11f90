use std::sync::Arc;

use harness_core::{Context, Effect, Registry, Snapshot};

use super::request::TurnInfo;
use crate::{
    guards::registers_as_plugin,
    scope::{Scope, Scoped},
};

const SECTIONS: Registry<Scoped, PromptSection> = Registry::new("prompt section");

/// A named part of the system prompt. Mount it as a plugin, or [`register`](Self::register) it.
///
/// Sections are joined by [`order`](Self::order), then by name, so the prompt is the same from
/// step to step and provider caches hit.
///
/// ```
/// use harness_agent::{PromptSection, testing::{Script, TestAgent}};
///
/// # #[tokio::main] async fn main() -> Result<(), harness_core::BoxError> {
/// let user = PromptSection::dynamic("user", |turn| format!("The user is {}.", turn.actor.id()));
/// let agent = TestAgent::builder()
///     .plugin(PromptSection::new("tone", "Be brief."))
///     .plugin(user.order(1))
///     .script([Script::text("Hello.")])
///     .start()
///     .await?;
/// agent.say("Hi!").await?;
/// assert!(agent.model().requests()[0].prompt.starts_with("Be brief.\n\nThe user is"));
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use = "a section does nothing until it is mounted or registered"]
pub struct PromptSection {
    name: String,
    order: i32,
    scope: Scope,
    render: Arc<dyn Fn(&TurnInfo) -> String + Send + Sync>,
}

impl PromptSection {
    /// A section of fixed text.
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Self {
        let text = text.into();
        Self::dynamic(name, move |_| text.clone())
    }

    /// A section that is rendered for each step. Empty text leaves it out.
    pub fn dynamic(
        name: impl Into<String>,
        render: impl Fn(&TurnInfo) -> String + Send + Sync + 'static,
    ) -> Self {
        Self { name: name.into(), order: 0, scope: Scope::default(), render: Arc::new(render) }
    }

    /// Lower comes first. The default is 0.
    pub fn order(self, order: i32) -> Self {
        Self { order, ..self }
    }

    /// Uses it only within `scope`, where it shadows a farther one of the same name.
    pub fn scope(self, scope: impl Into<Scope>) -> Self {
        Self { scope: scope.into(), ..self }
    }

    /// Adds the section until the context's plugin unloads.
    pub fn register(self, ctx: &Context) -> Result<Effect, harness_core::Error> {
        ctx.register(&SECTIONS, Scoped::new(&self.name, &self.scope), self)
    }
}

pub(super) fn render(snapshot: &Snapshot, turn: &TurnInfo, instructions: &str) -> String {
    let mut sections: Vec<_> = turn.scope.visible(snapshot.iter(&SECTIONS)).collect();
    sections.sort_by_key(|section| section.order);
    let texts = sections.iter().map(|section| (section.render)(turn));
    let texts = texts.chain([instructions.to_owned()]).filter(|text| !text.is_empty());
    texts.collect::<Vec<_>>().join("\n\n")
}

registers_as_plugin!(PromptSection);
