//! The agent that answers [`provider`](crate::provider)'s turns: one tool, governed and audited.

use harness_host::{agent::openai::ChatCompletions, prelude::*};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::task::CITY;

#[derive(Deserialize, JsonSchema)]
struct Lookup {
    city: String,
}

pub(crate) async fn start(store: Store, provider_url: &str) -> Result<Harness, BoxError> {
    let lookup = Capability::read("lookup", "Look it up.", |Lookup { city }, _| async move {
        (city == CITY).then_some("found").ok_or_else(|| "a wrong city".into())
    });
    let harness = Harness::builder()
        .store(store)
        // The provider has no window, and the long session measures a history that only grows.
        .configure(|settings| settings.compaction = false)
        .model(ModelRoute::new("bench", "bench", ChatCompletions::builder(provider_url).build()?))
        .plugin(lookup.risk(Risk::Low).expose([Surface::Agent]));
    Ok(harness.start().await?)
}
