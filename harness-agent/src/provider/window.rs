//! Asks a server how many tokens a model can read. No standard says where, so this knows several.

use std::{collections::HashMap, time::Duration};

use futures::future::join_all;
use serde_json::Value;
use tokio::{
    sync::Mutex,
    time::{Instant, timeout},
};

use super::{endpoint::Endpoint, known::known_window};

/// A step waits for the answer, and can do without it.
const TIMEOUT: Duration = Duration::from_secs(3);
/// A local server can be started again with another window.
const LIFETIME: Duration = Duration::from_secs(600);

/// Providers that are known to be none of the servers that tell outside `/v1`.
const HOSTED: [&str; 7] = [
    "api.anthropic.com",
    "api.deepseek.com",
    "api.groq.com",
    "api.mistral.ai",
    "api.openai.com",
    "generativelanguage.googleapis.com",
    ".openai.azure.com",
];

/// Where a server tells, as a path from its base URL, and in which fields.
struct Source {
    path: &'static str,
    fields: &'static [&'static str],
}

/// Those with the window of the model as it is loaded come before the list of what it could have.
const SOURCES: [Source; 4] = [
    // Ollama.
    Source { path: "../api/ps", fields: &["/context_length"] },
    // llama.cpp.
    Source { path: "../props", fields: &["/default_generation_settings/n_ctx"] },
    // LM Studio.
    Source { path: "../api/v0/models", fields: &["/loaded_context_length"] },
    // vLLM, OpenRouter, Groq, Mistral, Anthropic and Gemini.
    Source {
        path: "models",
        fields: &[
            "/max_model_len",
            "/context_length",
            "/context_window",
            "/max_context_length",
            "/max_input_tokens",
            "/inputTokenLimit",
        ],
    },
];

/// What the server last told of each model, and until when that stands.
#[derive(Default)]
pub(super) struct Windows(Mutex<HashMap<String, (Option<u64>, Instant)>>);

impl Windows {
    pub(super) async fn get(&self, endpoint: &Endpoint, model: &str) -> Option<u64> {
        // Held while it asks, so that turns which start together ask once.
        let mut windows = self.0.lock().await;
        let (window, until) = windows.entry(model.to_owned()).or_insert((None, Instant::now()));
        if *until <= Instant::now() {
            let answers = join_all(SOURCES.iter().map(|source| source.ask(endpoint))).await;
            let told = SOURCES.iter().zip(&answers).find_map(|(it, answer)| it.read(answer, model));
            *window = told.or(*window);
            if window.is_none() {
                *window = known_window(&endpoint.address, model).await;
            }
            // Ollama tells only of the models that it has loaded, which the next request sees to.
            if told.is_some() || !answers[0]["models"].is_array() {
                *until = Instant::now() + LIFETIME;
            }
        }
        *window
    }
}

impl Source {
    /// Null if the server has no such thing.
    async fn ask(&self, endpoint: &Endpoint) -> Value {
        let is_self_hosted = !HOSTED.iter().any(|host| endpoint.host().ends_with(host));
        // Only above `/v1` are the paths known to belong to the same server.
        let is_at_v1 = endpoint.address.path().trim_end_matches('/').ends_with("/v1");
        if self.path.starts_with("..") && !(is_self_hosted && is_at_v1) {
            return Value::Null;
        }
        timeout(TIMEOUT, endpoint.get(self.path)).await.ok().flatten().unwrap_or_default()
    }

    /// An answer is a list of models, bare or in an object, or else is about the server's only one.
    fn read(&self, answer: &Value, model: &str) -> Option<u64> {
        let is_it = |entry: &&Value| {
            let mut names = ["id", "name"].into_iter().filter_map(|field| entry[field].as_str());
            names.any(|name| {
                [Some(name), name.strip_suffix(":latest"), name.strip_prefix("models/")]
                    .contains(&Some(model))
            })
        };
        let entry = match [answer, &answer["data"], &answer["models"]].map(Value::as_array) {
            [None, None, None] => answer,
            lists => lists.into_iter().flatten().flatten().find(is_it)?,
        };
        self.fields.iter().find_map(|field| entry.pointer(field)?.as_u64().filter(|it| *it > 0))
    }
}
