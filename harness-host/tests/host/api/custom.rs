//! Routes that plugins add.

#[path = "../../../src/http/chat/mod.rs"]
mod chat_from_outside;

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
    time::Duration,
};

use futures::{StreamExt, stream};
use harness_host::{
    HttpLimits,
    agent::testing::Script,
    kernel::{Fiber, Plugin, Timeouts},
    prelude::*,
};
use http::StatusCode;
use serde_json::{Value, json};
use tokio::sync::Notify;

use super::{
    client::{Client, soon},
    fixture::{Host, tokens},
};

fn saying(path: &str, text: &'static str) -> HttpRoute {
    HttpRoute::get(path, move |_| async move { Ok(HttpResponse::json(&text)) })
}

async fn mount(host: &Host, plugin: impl Plugin) -> Fiber {
    let fiber = host.harness.kernel().mount(plugin).unwrap();
    fiber.ready().await.unwrap();
    fiber
}

fn serving(host: &Host, group: Routes) -> Client {
    let api = HttpApi::builder(host.harness.clone(), tokens()).routes([group]).build();
    Client { api, token: Some("ada") }
}

#[tokio::test]
async fn a_handler_gets_the_actor_and_each_part_of_the_request() {
    let echo = HttpRoute::post("/notes/{id}/{*rest}", |request| async move {
        let (query, body): (BTreeMap<String, String>, Value) = (request.query()?, request.json()?);
        let path = [request.param("id")?, request.param("rest")?];
        let seen = json!([request.actor().id(), path, query, request.header("x-tag")?, body]);
        Ok(HttpResponse::json(&seen).status(StatusCode::CREATED))
    });
    let host = Host::with([], |builder| builder.plugin(echo)).await;
    let ada = host.api(|api| api.prefix("/agent"));

    let sent = ada.post("/agent/notes/a%2Fb/c/d%20e?q=%C3%A9", json!({ "n": 1 }));
    let answer = sent.header("x-tag", "blue").custom().await;
    assert_eq!(answer.status, 201);
    assert_eq!(answer.json, json!(["ada", ["a/b", "c/d e"], { "q": "é" }, "blue", { "n": 1 }]));

    ada.post("/agent/notes/%FF/c", json!({})).custom().await.fails(400, "INVALID_REQUEST");
    ada.post_raw("/agent/notes/a/c", "{").custom().await.fails(400, "INVALID_REQUEST");
    let text = ada.post_raw("/agent/notes/a/c", "{}").header("content-type", "text/plain");
    text.custom().await.fails(415, "UNSUPPORTED_MEDIA_TYPE");
    ada.post("/agent/notes/a", json!({})).custom().await.fails(404, "ROUTE_NOT_FOUND");
}

#[tokio::test]
async fn a_handler_runs_only_behind_the_hosts_checks_and_limits() {
    let runs = Arc::new(AtomicU32::new(0));
    let counting = |path| {
        let runs = Arc::clone(&runs);
        HttpRoute::post(path, move |_| {
            std::future::ready(Ok(HttpResponse::json(&runs.fetch_add(1, Ordering::SeqCst))))
        })
    };
    let routes = [counting("/chat"), counting("/admin").role("admin"), counting("/any").any_role()];
    let host = Host::with([], |it| routes.into_iter().fold(it, |it, route| it.plugin(route))).await;
    let mut limits = HttpLimits::default();
    limits.request_body_bytes = 8;
    let post = |client: Client, path| client.post(path, json!({}));

    for path in ["/chat", "/admin", "/any"] {
        post(host.stranger(), path).custom().await.fails(401, "UNAUTHENTICATED");
    }
    post(host.user("roleless"), "/chat").custom().await.fails(403, "FORBIDDEN").naming("`chat`");
    post(host.user("ada"), "/admin").custom().await.fails(403, "FORBIDDEN").naming("`admin`");
    let foreign = post(host.user("ada"), "/chat").header("origin", "https://elsewhere.example");
    foreign.custom().await.fails(403, "FORBIDDEN");
    let large = host.api(|api| api.limits(limits)).post("/chat", json!({ "text": "too long" }));
    large.custom().await.fails(413, "BODY_TOO_LARGE").naming("request_body_bytes");
    post(serving(&host, Routes::Sessions), "/chat").custom().await.fails(404, "ROUTE_NOT_FOUND");
    assert_eq!(runs.load(Ordering::SeqCst), 0);

    for (token, path) in [("ada", "/chat"), ("admin", "/admin"), ("roleless", "/any")] {
        post(host.user(token), path).custom().await.ok();
    }
    assert_eq!(runs.load(Ordering::SeqCst), 3);
}

#[tokio::test]
async fn the_closest_path_wins_and_other_methods_are_refused() {
    let host = Host::playing([]).await;
    for (path, text) in [("/a/{*rest}", "rest"), ("/a/b", "text"), ("/a/{one}", "one")] {
        mount(&host, saying(path, text)).await;
    }
    for (path, text) in [("/a/b", "text"), ("/a/c", "one"), ("/a/b/c", "rest")] {
        assert_eq!(host.ada.get(path).custom().await.ok(), text);
    }
    let head = host.ada.request("HEAD", "/a/b").unchecked().await;
    assert_eq!((head.status, head.json), (200, json!("")));
    let refused = host.ada.delete("/a/b").custom().await.fails(405, "METHOD_NOT_ALLOWED");
    assert_eq!(refused.header("allow"), Some("GET,HEAD"));
}

#[tokio::test]
async fn a_path_that_is_malformed_or_taken_fails_its_plugin() {
    let host = Host::with([], |builder| builder.plugin(saying("/notes/{id}", "first"))).await;
    for (path, fault) in [
        ("notes", "must start with `/`"),
        ("/notes/:id", "whole segments like `{id}`"),
        ("/notes/v{id}", "whole segments like `{id}`"),
        ("/{*all}/more", "only at its end"),
        ("/{id}/{id}", "two parameters of one name"),
        ("/health", "the API's own `/health`"),
        ("/api/v1/sessions/mine", "the API's own `/api/v1/sessions/{id}`"),
        ("/notes/{name}", "GET /notes/{}"),
    ] {
        let error = saying(path, "second").register(host.harness.kernel()).unwrap_err();
        assert!(error.to_string().contains(fault), "{path}: {error}");
    }
    assert_eq!(host.ada.get("/notes/1").custom().await.ok(), "first");
}

#[tokio::test]
async fn a_route_comes_changes_and_goes_with_its_plugin() {
    let host = Host::playing([]).await;
    let fiber = mount(&host, saying("/version", "one")).await;
    assert_eq!(host.ada.get("/version").custom().await.ok(), "one");
    fiber.replace(saying("/version", "two")).await.unwrap();
    assert_eq!(host.ada.get("/version").custom().await.ok(), "two");
    fiber.dispose().await.unwrap();
    host.ada.get("/version").custom().await.fails(404, "ROUTE_NOT_FOUND");
}

#[tokio::test]
async fn a_handler_that_outlasts_the_drain_is_dropped() {
    let entered = Arc::new(Notify::new());
    let stuck = HttpRoute::get("/stuck", {
        let entered = Arc::clone(&entered);
        move |_| {
            entered.notify_one();
            std::future::pending()
        }
    });
    let mut timeouts = Timeouts::default();
    timeouts.drain = Duration::from_millis(10);
    let host = Host::with([], |builder| builder.kernel_timeouts(timeouts)).await;
    let fiber = mount(&host, stuck).await;

    let answer = tokio::spawn(host.ada.get("/stuck").custom());
    soon(entered.notified()).await;
    soon(fiber.dispose()).await.ok();
    answer.await.unwrap().fails(424, "ROUTE_UNLOADED");
}

#[tokio::test]
async fn a_panic_costs_one_request_and_tells_the_client_nothing() {
    let broken = HttpRoute::get("/broken", |_| async { panic!("the password is hunter2") });
    let host = Host::with([], |builder| builder.plugin(broken)).await;
    let answer = host.ada.get("/broken").custom().await.fails(500, "INTERNAL_ERROR");
    assert!(!answer.json.to_string().contains("hunter2"));
}

#[tokio::test]
async fn a_routes_error_shape_covers_the_hosts_refusals_but_not_its_routes() {
    let all = saying("/{*all}", "hi").error_body(|error| json!({ "why": error.to_string() }));
    let host = Host::with([], |builder| builder.plugin(all)).await;
    let refused = host.user("roleless").get("/anything").custom().await;
    assert_eq!(refused.json, json!({ "why": "this needs the role `chat`" }));
    assert!(host.stranger().get("/anything").custom().await.json["why"].is_string());

    host.user("roleless").get("/api/v1/sessions").await.fails(403, "FORBIDDEN");
    host.stranger().get("/api/v1/sessions").await.fails(401, "UNAUTHENTICATED");
}

#[tokio::test]
async fn a_subscription_takes_a_place_and_ends_when_its_plugin_unloads() {
    let news = HttpRoute::get("/news", |_| async {
        let first = "one\r\n\ndata: forged".to_owned();
        Ok(HttpResponse::subscription(stream::iter([first]).chain(stream::pending())))
    });
    let (host, mut limits) = (Host::playing([]).await, HttpLimits::default());
    limits.event_streams = 1;
    let (fiber, ada) = (mount(&host, news).await, host.api(|api| api.limits(limits)));

    let mut events = ada.get("/news").open_custom().await;
    let first = soon(events.next_block()).await.unwrap();
    assert_eq!(first, "data: one\ndata: \ndata: data: forged\n\n");
    ada.get("/news").custom().await.fails(429, "BUSY").naming("event_streams");

    let reading = async move { events.next_block().await };
    let (rest, unloaded) = soon(async { tokio::join!(reading, fiber.dispose()) }).await;
    assert_eq!((rest, unloaded.is_ok()), (None, true));
}

#[tokio::test]
async fn the_chat_completions_routes_work_as_plugins_of_another_crate() {
    let host = Host::playing([Script::text("Hi."), Script::text("Again.")]).await;
    let ada = serving(&host, Routes::Custom);
    ada.get("/v1/models").custom().await.fails(404, "ROUTE_NOT_FOUND");
    for route in chat_from_outside::routes() {
        mount(&host, route).await;
    }
    assert_eq!(ada.chat(json!({})).await.ok()["choices"][0]["message"]["content"], "Hi.");
    let chunks = ada.chat(json!({ "stream": true })).open().await.rest().await;
    assert_eq!(chunks[1]["choices"][0]["delta"]["content"], "Again.");
}

#[tokio::test]
async fn an_error_has_its_body_outside_the_api_too() {
    let response = axum::response::IntoResponse::into_response(HttpError::forbidden("Not yours."));
    assert_eq!(response.status(), 403);
    let body = axum::body::to_bytes(response.into_body(), 1024).await.unwrap();
    let body: serde_json::Value = serde_json::from_slice(&body).unwrap();
    assert_eq!(body, json!({ "error": { "code": "FORBIDDEN", "message": "Not yours." } }));
}
