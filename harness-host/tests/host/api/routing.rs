use axum::{Extension, Router, body::Body};
use harness_host::{agent::testing::Script, prelude::*};
use http::{Request, request::Parts};
use http_body_util::BodyExt;
use serde_json::{Value, json};
use tower_service::Service;

use super::fixture::{Host, tokens};

/// For paths that the OpenAPI document does not have.
async fn get(app: &mut Router, uri: &str) -> (u16, Value) {
    let request = Request::get(uri).header("authorization", "Bearer ada").body(Body::empty());
    let Ok(response) = app.call(request.unwrap()).await;
    let status = response.status().as_u16();
    let body = response.into_body().collect().await.unwrap().to_bytes();
    (status, serde_json::from_slice(&body).unwrap())
}

#[tokio::test]
async fn only_the_groups_that_are_asked_for_are_served() {
    let host = Host::playing([]).await;
    let samples = [
        (Routes::ChatCompletions, "/v1/models"),
        (Routes::Invocations, "/api/v1/agent/invocations/i"),
        (Routes::Sessions, "/api/v1/sessions"),
        (Routes::Capabilities, "/api/v1/capabilities"),
        (Routes::Executions, "/api/v1/executions/e"),
        (Routes::Approvals, "/api/v1/approvals"),
        (Routes::Audit, "/api/v1/audit"),
        (Routes::Login, "/api/v1/me"),
        (Routes::Metrics, "/metrics"),
        (Routes::Health, "/health"),
    ];
    for served in Routes::all().map(|group| vec![group, group]).chain([vec![]]) {
        let api = HttpApi::builder(host.harness.clone(), tokens()).routes(served.clone());
        let mut app = Router::new().fallback_service(api.build());
        for (group, path) in samples {
            let (_, body) = get(&mut app, path).await;
            let is_served = body["error"]["code"] != "ROUTE_NOT_FOUND";
            assert_eq!(is_served, served.contains(&group), "{path} in {served:?}");
        }
    }
}

#[tokio::test]
async fn a_prefix_matches_whole_segments_however_it_is_written() {
    let host = Host::playing([]).await;
    for prefix in ["/my/agent", "my/agent/"] {
        let mut app = Router::new().fallback_service(host.api(|api| api.prefix(prefix)).api);
        let (_, page) = get(&mut app, "/my/agent/api/v1/capabilities?limit=1").await;
        assert_eq!(page["nextCursor"], "count");
        for outside in ["/health", "/my", "/my/agenthealth", "/my/agents/health"] {
            assert_eq!(get(&mut app, outside).await.1["error"]["code"], "ROUTE_NOT_FOUND");
        }
        let (_, unknown) = get(&mut app, "/my/agent/v1/files").await;
        assert_eq!(unknown["error"]["type"], "invalid_request_error");
    }
}

#[tokio::test]
async fn it_nests_under_path_parameters_and_the_applications_own_authentication() {
    let host = Host::playing([Script::text("Hi.")]).await;
    host.ada.say("a/b c", "hi").await.ok();
    let from_layer = |head: &Parts| Ok(head.extensions.get::<Actor>().unwrap().clone());
    let api = HttpApi::builder(host.harness.clone(), from_layer).routes([Routes::Sessions]).build();
    let mut app = Router::new()
        .nest("/orgs/{org}", Router::new().nest_service("/teams/{id}/agent", api))
        .layer(Extension(Actor::user("ada").with_tenant("acme").with_roles([roles::CHAT])));

    let (status, session) = get(&mut app, "/orgs/1/teams/2/agent/api/v1/sessions/a%2Fb%20c").await;
    assert_eq!((status, &session["sessionId"]), (200, &json!("a/b c")));
}

#[tokio::test]
async fn unknown_paths_and_methods_get_the_error_shape_of_their_neighbours() {
    let host = Host::playing([]).await;
    let is_openai = |json: &Value| json["error"].get("type").is_some();
    for (path, openai) in
        [("/nothing", false), ("/api/v1/nothing", false), ("/v1/embeddings", true)]
    {
        assert_eq!(is_openai(&host.ada.get(path).await.fails(404, "ROUTE_NOT_FOUND").json), openai);
        host.stranger().get(path).await.fails(401, "UNAUTHENTICATED");
    }
    for (path, openai) in [("/api/v1/capabilities/echo", false), ("/chat/completions", true)] {
        let answer = host.ada.get(path).await.fails(405, "METHOD_NOT_ALLOWED");
        assert_eq!((answer.header("allow"), is_openai(&answer.json)), (Some("POST"), openai));
    }
}

#[tokio::test]
async fn an_error_has_no_body_in_answer_to_head() {
    let stranger = Host::playing([]).await.stranger();
    let answer = stranger.request("HEAD", "/api/v1/sessions").await;
    assert_eq!((answer.status, answer.json), (401, Value::Null));
}
