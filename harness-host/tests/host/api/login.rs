use harness_host::prelude::*;
use http::request::Parts;
use serde_json::json;

use super::{
    client::{Answer, Client, Pending},
    fixture::{Host, tokens},
    openapi::{documented, example_of},
};

const LOGIN: &str = "/api/v1/login";
const ME: &str = "/api/v1/me";
/// What signing in as `ada` gives, where the host has no port.
const COOKIE: &str = "harness=YWRh";

fn login(client: &Client, token: &str) -> Pending {
    client.post(LOGIN, json!({ "token": token }))
}

fn cookie_of(answer: &Answer) -> &str {
    answer.header("set-cookie").unwrap()
}

#[tokio::test]
async fn a_token_is_traded_for_a_cookie_that_no_script_or_other_site_can_use() {
    let page = Host::playing([]).await.stranger();
    let answer = login(&page, " ada\n").await;
    let attributes = "Path=/; Max-Age=2592000; HttpOnly; SameSite=Strict";
    assert_eq!(cookie_of(&answer), format!("{COOKIE}; {attributes}"));
    assert_eq!(answer.header("cache-control"), Some("no-store"));
    let ada =
        json!({ "actor": { "id": "ada", "kind": "user", "tenant": "acme", "roles": ["chat"] } });
    assert_eq!(answer.ok(), ada);
    assert_eq!(page.get(ME).header("cookie", &format!("a=b; {COOKIE}; c=d")).await.ok(), ada);

    let over_tls =
        login(&page, "ada").header("host", "a.example").header("origin", "https://a.example");
    assert_eq!(cookie_of(&over_tls.await), format!("{COOKIE}; {attributes}; Secure"));
}

#[tokio::test]
async fn only_the_token_in_the_body_signs_in() {
    let ada = Host::playing([]).await.ada;
    let long = "x".repeat(2901);
    for (token, status) in [("wrong", 401), (" ", 400), ("a\nb", 400), (&long, 400)] {
        let answer = login(&ada, token).header("cookie", COOKIE).await;
        assert_eq!((answer.status, answer.header("set-cookie")), (status, None), "{token}");
    }
    assert_eq!(login(&ada, "ada").header("content-type", "text/plain").await.status, 415);
}

#[tokio::test]
async fn each_port_has_its_own_cookie_wherever_the_request_names_it() {
    let page = Host::playing([]).await.stranger();
    for (host, name) in
        [("localhost:81", "harness_81"), ("[::1]:82", "harness_82"), ("[::1]", "harness")]
    {
        let cookie = format!("{name}=YWRh");
        assert!(cookie_of(&login(&page, "ada").header("host", host).await).starts_with(&cookie));
        page.get(ME).header("host", host).header("cookie", &cookie).await.ok();
        let elsewhere = page.get(ME).header("host", "localhost:83").header("cookie", &cookie);
        elsewhere.await.fails(401, "UNAUTHENTICATED");

        // HTTP/2 has the host in the URI.
        let url = |path| format!("http://{host}{path}");
        assert!(
            cookie_of(&page.post(&url(LOGIN), json!({ "token": "ada" })).await)
                .starts_with(&cookie)
        );
        page.get(&url(ME)).header("cookie", &cookie).await.ok();
        let cleared = page.request("POST", &url("/api/v1/logout")).await;
        assert!(cookie_of(&cleared).starts_with(&format!("{name}=; Path=/; Max-Age=0;")));
    }
}

#[tokio::test]
async fn on_every_route_the_cookie_is_as_good_as_the_header_and_no_better() {
    let host = Host::playing([]).await;
    let signed_in = login(&host.stranger(), "roleless").await;
    let cookie = cookie_of(&signed_in).split(';').next().unwrap();
    for (method, path) in documented() {
        let path = example_of(path);
        let by_cookie = || host.stranger().request(method, &path).header("cookie", cookie);
        let by_header = host.user("roleless").request(method, &path).await;
        assert_eq!(by_cookie().await.json, by_header.json, "{path}");
        let foreign = by_cookie().header("origin", "https://other.example").await;
        foreign.fails(403, "FORBIDDEN").naming("`Origin`");
    }
}

#[tokio::test]
async fn a_header_beats_the_cookie_and_a_bad_cookie_is_none() {
    let host = Host::playing([]).await;
    assert_eq!(host.user("bob").get(ME).header("cookie", COOKIE).await.ok()["actor"]["id"], "bob");
    host.user("wrong").get(ME).header("cookie", COOKIE).await.fails(401, "UNAUTHENTICATED");
    for cookie in ["harness=", "harness=ada", "harness=%", "harness=YQph", "my_harness=YWRh"] {
        host.stranger().get(ME).header("cookie", cookie).await.fails(401, "UNAUTHENTICATED");
    }
}

#[tokio::test]
async fn without_its_routes_the_cookie_means_nothing() {
    let api = HttpApi::builder(Host::playing([]).await.harness, tokens());
    let page = Client { api: api.routes([Routes::Sessions]).build(), token: None };
    page.get("/api/v1/sessions").header("cookie", COOKIE).await.fails(401, "UNAUTHENTICATED");
    login(&page, "ada").await.fails(401, "UNAUTHENTICATED");
}

#[tokio::test]
async fn under_a_prefix_the_cookie_stays_there_and_the_authenticator_sees_the_whole_request() {
    let echo = |head: &Parts| Ok(Actor::user(head.uri.path()));
    let api = HttpApi::builder(Host::playing([]).await.harness, echo).routes([Routes::Login]);
    let page = Client { api: api.prefix("/b").stripped_prefix("/a/").build(), token: None };
    let signed_in = page.post("/b/api/v1/login", json!({ "token": "ada" })).unchecked().await;
    let signed_out = page.request("POST", "/b/api/v1/logout").unchecked().await;
    for (answer, status) in [(&signed_in, 200), (&signed_out, 204)] {
        assert!(
            answer.status == status && cookie_of(answer).contains("; Path=/a/b/;"),
            "{answer:?}"
        );
    }
    assert!(signed_in.json.as_str().unwrap().contains("/b/api/v1/login"));
}

#[tokio::test]
async fn a_token_may_have_2900_bytes_so_that_a_browser_keeps_its_cookie() {
    let anyone = |_: &Parts| Ok(Actor::user("ada"));
    let api = HttpApi::builder(Host::playing([]).await.harness, anyone).routes([Routes::Login]);
    let page = Client { api: api.build(), token: None };
    assert!(cookie_of(&login(&page, &"x".repeat(2900)).await).len() <= 4096);
    login(&page, &"x".repeat(2901)).await.fails(400, "INVALID_REQUEST").naming("2900 bytes");
}
