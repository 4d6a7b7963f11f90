//! Asks a server how many tokens a model can read. No standard says where, so this knows several.

use std::{collections::HashMap, time::Duration};

use futures::future::join_all;
use serde_json::Value;
use tokio::{
    sync::Mutex,
    time::{Instant, timeout},
};

use super::{Dialect, Provider};

/// A step waits for the answer, and can do without it.
const TIMEOUT: Duration = Duration::from_secs(3);
/// A local server can be started again with another window.
const LIFETIME: Duration = Duration::from_secs(600);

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
    // vLLM, OpenRouter, Groq and Mistral.
    Source {
        path: "models",
        fields: &["/max_model_len", "/context_length", "/context_window", "/max_context_length"],
    },
];

/// What the server last told of each model, and until when that stands.
#[derive(Default)]
pub(super) struct Windows(Mutex<HashMap<String, (Option<u64>, Instant)>>);

impl Provider {
    pub(super) async fn window(&self, model: &str) -> Option<u64> {
        // Held while it asks, so that turns which start together ask once.
        let mut windows = self.windows.0.lock().await;
        let (window, until) = windows.entry(model.to_owned()).or_insert((None, Instant::now()));
        if *until <= Instant::now() {
            let answers = join_all(SOURCES.iter().map(|source| self.get(source.path))).await;
            let told = SOURCES.iter().zip(&answers).find_map(|(it, answer)| it.read(answer, model));
            *window = told.or(*window);
            if window.is_none() {
                *window = self.endpoint.known_window(model).await;
            }
            // Ollama tells only of the models that it has loaded, which the next request sees to.
            if told.is_some() || !answers[0]["models"].is_array() {
                *until = Instant::now() + LIFETIME;
            }
        }
        *window
    }

    /// Null if the server has no such thing.
    async fn get(&self, path: &str) -> Value {
        let base = self.endpoint.address();
        let is_self_hosted =
            Dialect::for_host(base.host_str().unwrap_or_default()) == Dialect::GENERIC;
        // Only above `/v1` are the paths known to belong to the same server.
        let may_go_up = is_self_hosted && base.path().trim_end_matches('/').ends_with("/v1");
        if path.starts_with("..") && !may_go_up {
            return Value::Null;
        }
        timeout(TIMEOUT, self.endpoint.get(path))
            .await
            .ok()
            .and_then(Result::ok)
            .unwrap_or_default()
    }
}

impl Source {
    /// An answer is a list of models, bare or in an object, or else is about the server's only one.
    fn read(&self, answer: &Value, model: &str) -> Option<u64> {
        let is_it = |entry: &&Value| {
            let mut names = ["id", "name"].into_iter().filter_map(|field| entry[field].as_str());
            names.any(|name| name == model || name.strip_suffix(":latest") == Some(model))
        };
        let entry = match [answer, &answer["data"], &answer["models"]].map(Value::as_array) {
            [None, None, None] => answer,
            lists => lists.into_iter().flatten().flatten().find(is_it)?,
        };
        self.fields.iter().find_map(|field| entry.pointer(field)?.as_u64().filter(|it| *it > 0))
    }
}
