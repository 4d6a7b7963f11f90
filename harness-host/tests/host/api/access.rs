use harness_host::{Tokens, agent::testing::Script, prelude::*};
use http::request::Parts;
use serde_json::json;

use super::{
    client::Client,
    fixture::Host,
    openapi::{documented, example_of},
};

const SESSIONS: &str = "/api/v1/sessions";
const APP: &str = "https://app.example";

#[tokio::test]
async fn every_route_that_is_not_public_needs_a_known_token_and_a_role() {
    let host = Host::playing([]).await;
    assert_eq!(host.stranger().get("/health").await.ok(), json!({ "status": "ok" }));
    let public = ["/health", "/api/v1/login", "/api/v1/logout"];
    for (method, path) in documented().into_iter().filter(|(_, path)| !public.contains(path)) {
        let path = example_of(path);
        for client in [host.stranger(), host.user("wrong")] {
            let answer = client.request(method, &path).await.fails(401, "UNAUTHENTICATED");
            assert_eq!(answer.header("www-authenticate"), Some("Bearer"));
        }
        // Each approval's types say who has the right, and anyone may ask who they are.
        if !path.starts_with("/api/v1/approvals") && path != "/api/v1/me" {
            let refused = host.user("roleless").request(method, &path).await;
            refused.fails(403, "FORBIDDEN").naming("role");
        }
    }
    host.user("admin").say("s", "hi").await.fails(403, "FORBIDDEN").naming("`chat`");
}

#[tokio::test]
async fn what_all_tenants_share_is_closed_to_the_admin_of_one() {
    let host = Host::playing([]).await;
    let is_shared = |path: &str| path.starts_with("/api/control/") || path == "/metrics";
    for (method, path) in documented().into_iter().filter(|(_, path)| is_shared(path)) {
        let by = |token| host.user(token).request(method, &example_of(path));
        by("admin").await.fails(403, "FORBIDDEN").naming("`plugins`");
        by("tenantless-ada").await.fails(403, "FORBIDDEN");
        for token in ["host-admin", "plugins"] {
            assert_ne!(by(token).await.status, 403, "{token} on {path}");
        }
    }
    host.user("plugins").get("/api/v1/audit").await.fails(403, "FORBIDDEN").naming("`admin`");
}

#[tokio::test]
async fn only_the_whole_token_as_a_bearer_token_is_accepted() {
    let stranger = Host::playing([]).await.stranger();
    for header in ["ada", "Basic ada", "Bearer", "Bearer ad", "Bearer adaa", "Bearer ADA"] {
        stranger.get(SESSIONS).header("authorization", header).await.fails(401, "UNAUTHENTICATED");
    }
    stranger.get(SESSIONS).header("authorization", "bearer  ada").await.ok();
}

#[tokio::test]
async fn a_token_read_with_its_line_break_works_and_a_blank_one_never_does() {
    let (host, ada) = (Host::playing([]).await, Actor::user("ada").with_roles([roles::CHAT]));
    let tokens = Tokens::new().with("s3cret\n", ada.clone()).with(" ", ada);
    assert!(!format!("{tokens:?}").contains("s3cret"));
    let api = HttpApi::builder(host.harness, tokens).routes(Routes::all()).build();
    Client { api: api.clone(), token: Some("s3cret") }.get(SESSIONS).await.ok();
    Client { api, token: Some(" ") }.get(SESSIONS).await.fails(401, "UNAUTHENTICATED");
}

#[tokio::test]
async fn each_refusal_of_an_authenticator_has_its_status() {
    let host = Host::playing([]).await;
    for (refusal, status, code) in [
        (Refusal::Unauthenticated("why".into()), 401, "UNAUTHENTICATED"),
        (Refusal::Forbidden("why".into()), 403, "FORBIDDEN"),
        (Refusal::Unavailable("why".into()), 503, "AUTHENTICATOR_UNAVAILABLE"),
    ] {
        let api = HttpApi::builder(host.harness.clone(), move |_: &Parts| Err(refusal.clone()));
        let client = Client { api: api.routes(Routes::all()).build(), token: None };
        client.get(SESSIONS).await.fails(status, code).naming("why");
    }
}

#[tokio::test]
async fn to_other_actors_and_tenants_a_session_does_not_exist_and_its_ids_are_free() {
    let host = Host::playing([Script::text("for ada")]).await;
    host.ada.say("s", "hi").await.ok();
    for token in ["bob", "foreign-ada", "tenantless-ada"] {
        let other = host.user(token);
        assert_eq!(other.get(SESSIONS).await.ok(), json!({ "sessions": [] }));
        for (method, path) in [
            ("GET", "sessions/s"),
            ("GET", "sessions/s/events"),
            ("POST", "sessions/s/fork"),
            ("DELETE", "sessions/s"),
            ("DELETE", "agent/invocations/hi"),
        ] {
            other.request(method, &format!("/api/v1/{path}")).await.fails(404, "NOT_FOUND");
        }
        host.model.push([Script::text(token)]);
        assert_eq!(other.say("s", "hi").await.ok()["message"]["content"], token);
        assert_eq!(host.model.requests().last().unwrap().messages.len(), 1);
    }
    assert_eq!(host.ada.say("s", "hi").await.ok()["message"]["content"], "for ada");
}

#[tokio::test]
async fn an_unlisted_origin_is_refused_before_anything_runs() {
    let host = Host::playing([]).await;
    let ada = host.api(|api| api.allowed_origins([APP]));
    for origin in ["https://other.example", "null", "http://app.example", "http://api.example:81"] {
        for request in [ada.say("s", "hi"), ada.chat(json!({})), ada.get("/health")] {
            let answer = request.header("host", "api.example").header("origin", origin).await;
            assert_eq!(answer.fails(403, "FORBIDDEN").header("access-control-allow-origin"), None);
        }
    }
    assert_eq!(host.model.requests(), []);
    let own = ada.get(SESSIONS).header("host", "api.example");
    own.header("origin", "https://api.example").await.ok();
}

#[tokio::test]
async fn a_listed_origin_gets_a_preflight_without_a_token_and_may_read_errors() {
    let ada = Host::playing([]).await.api(|api| api.allowed_origins([format!("{APP}/")]));
    let page = Client { token: None, ..ada.clone() };
    let preflight = page
        .request("OPTIONS", SESSIONS)
        .header("origin", APP)
        .header("access-control-request-method", "GET")
        .header("access-control-request-headers", "authorization")
        .await;
    assert_eq!(preflight.header("access-control-allow-headers"), Some("authorization"));
    assert_eq!(
        preflight.header("access-control-allow-methods"),
        Some("GET, POST, PUT, PATCH, DELETE")
    );

    let allowed = ada.get(SESSIONS).header("origin", APP).await;
    let refused = page.get(SESSIONS).header("origin", APP).await;
    for (answer, status) in [(preflight, 204), (allowed, 200), (refused, 401)] {
        assert_eq!(answer.status, status);
        assert_eq!(answer.header("access-control-allow-origin"), Some(APP));
        assert_eq!(answer.header("vary"), Some("origin"));
        assert!(
            answer.header("access-control-expose-headers").unwrap().contains("x-harness-session")
        );
    }
}

#[tokio::test]
async fn once_hosts_are_listed_any_other_is_refused() {
    let ada = Host::playing([]).await.api(|api| api.allowed_hosts(["localhost:8765"]));
    ada.get(SESSIONS).header("host", "LOCALHOST:8765").await.ok();
    // HTTP/2 has the host in the URI.
    ada.get("http://localhost:8765/api/v1/sessions").await.ok();
    ada.get(SESSIONS).await.fails(403, "FORBIDDEN");
    for name in ["localhost:1", "rebound.example:8765"] {
        let request = ada.get(SESSIONS).header("origin", &format!("http://{name}"));
        request.header("host", name).await.fails(403, "FORBIDDEN").naming("`Host`");
    }
}
