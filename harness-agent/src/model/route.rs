use std::{fmt, sync::Arc};

use harness_core::{BoxError, Context, Effect, Plugin, Registry};
use serde::{Deserialize, Serialize};

use super::Model;

pub(crate) const ROUTES: Registry<RouteId, ModelRoute> = Registry::new("model route");

/// A provider and one of its models. It displays as `provider/model`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RouteId {
    provider: String,
    model: String,
}

impl RouteId {
    /// The route to `model` at `provider`.
    pub fn new(provider: impl Into<String>, model: impl Into<String>) -> Self {
        Self { provider: provider.into(), model: model.into() }
    }

    /// The name that the application gave the provider.
    pub fn provider(&self) -> &str {
        &self.provider
    }

    /// The model's name at the provider.
    pub fn model(&self) -> &str {
        &self.model
    }
}

impl fmt::Display for RouteId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.provider, self.model)
    }
}

/// A model that turns can choose. Mount it as a plugin, or [`register`](Self::register) it in one.
#[derive(Clone)]
pub struct ModelRoute {
    id: RouteId,
    context_window: Option<u64>,
    output_limit: Option<u64>,
    fallback: Vec<RouteId>,
    pub(crate) adapter: Arc<dyn Model>,
    pub(crate) is_text_only: bool,
}

impl ModelRoute {
    /// Serves `provider/model` through `adapter`.
    pub fn new(provider: impl Into<String>, model: impl Into<String>, adapter: impl Model) -> Self {
        Self {
            id: RouteId::new(provider, model),
            context_window: None,
            output_limit: None,
            fallback: Vec::new(),
            adapter: Arc::new(adapter),
            is_text_only: false,
        }
    }

    /// States how many tokens the model can read.
    #[must_use]
    pub fn with_context_window(self, tokens: u64) -> Self {
        Self { context_window: Some(tokens), ..self }
    }

    /// States how many tokens the model can write, for a protocol that demands a limit.
    #[must_use]
    pub fn with_output_limit(self, tokens: u64) -> Self {
        Self { output_limit: Some(tokens), ..self }
    }

    /// Names the routes that [`Retry`](crate::Retry) turns to, in order, when this one's provider
    /// fails. Those that they name come after them. One that is not registered is passed over.
    #[must_use]
    pub fn with_fallback(self, routes: impl IntoIterator<Item = RouteId>) -> Self {
        Self { fallback: routes.into_iter().collect(), ..self }
    }

    /// States that the model takes no images or PDFs, so that it gets notes in their place. Without
    /// this they are sent, and left out once the provider refuses them.
    #[must_use]
    pub fn text_only(self) -> Self {
        Self { is_text_only: true, ..self }
    }

    /// Its name.
    pub fn id(&self) -> &RouteId {
        &self.id
    }

    /// How many tokens the model can read, if that was stated.
    pub fn context_window(&self) -> Option<u64> {
        self.context_window
    }

    /// How many tokens the model can write, if that was stated.
    pub fn output_limit(&self) -> Option<u64> {
        self.output_limit
    }

    /// The routes that it falls back on.
    pub fn fallback(&self) -> &[RouteId] {
        &self.fallback
    }

    /// Adds the route until the context's plugin unloads.
    pub fn register(self, ctx: &Context) -> Result<Effect, harness_core::Error> {
        ctx.register(&ROUTES, self.id.clone(), self)
    }
}

impl Plugin for ModelRoute {
    async fn load(&self, ctx: Context) -> Result<(), BoxError> {
        self.clone().register(&ctx)?;
        Ok(())
    }

    fn name(&self) -> &str {
        self.id.model()
    }
}

impl fmt::Debug for ModelRoute {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ModelRoute").field("id", &self.id).finish_non_exhaustive()
    }
}
