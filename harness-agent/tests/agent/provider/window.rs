//! Asking a server for its model's window.

use harness_agent::{model::Model, openai::ChatCompletions};
use serde_json::json;

use super::server::Server;

fn adapter(server: &Server) -> ChatCompletions {
    ChatCompletions::builder(format!("{}/v1", server.url)).build().unwrap()
}

#[tokio::test]
async fn each_kind_of_server_is_understood() {
    let other = json!({"id": "other", "name": "other", "context_length": 1});
    let pages = [
        ("/api/ps", json!({"models": [other, {"name": "m:latest", "context_length": 4096}]})),
        ("/props", json!({"default_generation_settings": {"n_ctx": 4096}})),
        ("/api/v0/models", json!({"data": [{"id": "m", "loaded_context_length": 4096}]})),
        ("/v1/models", json!({"data": [other, {"id": "m", "max_model_len": 4096}]})),
        ("/v1/models", json!({"data": [{"id": "m", "max_input_tokens": 4096}]})),
        ("/v1/models", json!({"models": [{"name": "models/m", "inputTokenLimit": 4096}]})),
        ("/v1/models", json!([other, {"id": "m", "context_length": 4096}])),
    ];
    for (path, page) in pages {
        let server = Server::start([]).await;
        server.serve("/v1/models", json!({"data": [{"id": "m", "context_window": 131_072}]}));
        server.serve(path, page);
        assert_eq!(adapter(&server).context_window("m").await, Some(4096), "{path}");
    }
}

#[tokio::test]
async fn a_server_is_asked_once_unless_it_has_yet_to_load_the_model() {
    let loaded = json!({"models": [{"name": "m", "context_length": 4096}]});
    for (before, after) in [(json!({"models": []}), Some(4096)), (json!({}), None)] {
        let server = Server::start([]).await;
        let adapter = adapter(&server);
        server.serve("/api/ps", before);
        assert_eq!(adapter.context_window("m").await, None);
        server.serve("/api/ps", loaded.clone());
        assert_eq!(adapter.context_window("m").await, after);
    }
}
