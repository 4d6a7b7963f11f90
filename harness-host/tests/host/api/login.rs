use std::time::Duration;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use harness_host::{HttpLimits, Tokens, agent::testing::Script, prelude::*};
use http::request::Parts;
use serde_json::json;
use tempfile::TempDir;

use super::{
    client::{Answer, Client, Pending},
    fixture::{Host, tokens},
    openapi::{documented, example_of},
};

const LOGIN: &str = "/api/v1/login";
const LOGOUT: &str = "/api/v1/logout";
const ME: &str = "/api/v1/me";
const SECRET: &str = "x-harness-sign-in";

/// A client that sends what a login gave it, and no token.
#[derive(Clone)]
pub(super) struct Browser {
    client: Client,
    /// As `NAME=VALUE`.
    pub(super) cookie: String,
    pub(super) secret: String,
    protocols: String,
}

impl Browser {
    pub(super) async fn sign_in(client: &Client, token: &str) -> Self {
        Self::after(client, &login(client, token).await)
    }

    fn after(client: &Client, login: &Answer) -> Self {
        let secret = login.json["secret"].as_str().unwrap().to_owned();
        Self {
            client: Client { token: None, ..client.clone() },
            cookie: cookie_of(login).split(';').next().unwrap().to_owned(),
            protocols: format!("harness, harness.sign-in.{secret}"),
            secret,
        }
    }

    /// The same browser, whose requests reach another API.
    fn at(&self, client: &Client) -> Self {
        Self { client: Client { token: None, ..client.clone() }, ..self.clone() }
    }

    fn send(&self, request: Pending) -> Pending {
        request.header("cookie", &self.cookie).header(SECRET, &self.secret)
    }

    fn get(&self, path: &str) -> Pending {
        self.send(self.client.get(path))
    }

    pub(super) fn socket_headers(&self) -> [(&str, &str); 2] {
        [("cookie", &self.cookie), ("sec-websocket-protocol", &self.protocols)]
    }

    pub(super) async fn sign_out(&self) {
        assert_eq!(self.send(self.client.request("POST", LOGOUT)).await.status, 204);
    }
}

fn login(client: &Client, token: &str) -> Pending {
    client.post(LOGIN, json!({ "token": token }))
}

fn cookie_of(answer: &Answer) -> &str {
    answer.header("set-cookie").unwrap()
}

async fn host_on(store: &Store) -> Host {
    Host::with([Script::text("Hi.")], |builder| builder.store(store.clone())).await
}

/// Each stored sign-in, as its name and its value.
async fn records(store: &Store) -> Vec<String> {
    let (values, mut records) = (store.values("sign-ins"), Vec::new());
    for (name, _) in values.versions().await.unwrap() {
        let (_, value) = values.get::<String>(&name).await.unwrap().unwrap();
        records.push(format!("{name} {value}"));
    }
    records
}

#[tokio::test]
async fn a_token_is_traded_for_a_secret_and_a_cookie_that_no_script_or_other_site_can_use() {
    let page = Host::playing([]).await.stranger();
    let answer = login(&page, " ada\n").await;
    let attributes = "; Path=/; Max-Age=2592000; HttpOnly; SameSite=Strict";
    assert!(cookie_of(&answer).ends_with(attributes), "{answer:?}");
    assert_eq!(answer.header("cache-control"), Some("no-store"));
    let ada = json!({ "id": "ada", "kind": "user", "tenant": "acme", "roles": ["chat"] });
    assert_eq!(answer.json["actor"], ada);
    let browser = Browser::after(&page, &answer);
    let among_others = format!("a=b; {}; c=d", browser.cookie);
    assert_eq!(browser.get(ME).header("cookie", &among_others).await.ok()["actor"], ada);

    let over_tls =
        login(&page, "ada").header("host", "a.example").header("origin", "https://a.example");
    assert!(cookie_of(&over_tls.await).ends_with(&format!("{attributes}; Secure")));
}

#[tokio::test]
async fn neither_half_of_a_sign_in_is_of_use_without_the_other() {
    let page = Host::playing([]).await.stranger();
    let (ada, bob) = (Browser::sign_in(&page, "ada").await, Browser::sign_in(&page, "bob").await);
    let (_, value) = ada.cookie.split_once('=').unwrap();
    for request in [
        page.get(ME).header("cookie", &ada.cookie),
        page.get(ME).header(SECRET, &ada.secret),
        page.get(ME).header("authorization", &format!("Bearer {value}")),
        ada.get(ME).header(SECRET, &bob.secret),
        ada.get(ME).header(SECRET, ""),
        ada.get(ME).header("cookie", &format!("harness=9{value}")),
        ada.get(ME).header("cookie", &format!("harness={}", BASE64_URL_SAFE_NO_PAD.encode("ada"))),
    ] {
        request.await.fails(401, "UNAUTHENTICATED");
    }
    page.request("POST", LOGOUT).header("cookie", &ada.cookie).await;
    ada.get(ME).await.ok();
}

#[tokio::test]
async fn the_store_holds_neither_the_token_nor_a_secret() {
    let (store, token) = (Store::memory(), "tenantless-ada");
    let browser = Browser::sign_in(&host_on(&store).await.ada, token).await;
    let [record] = records(&store).await.try_into().unwrap();
    let (_, random) = browser.cookie.split_once('.').unwrap();
    assert!(!record.contains(random) && !record.contains(&browser.secret));
    let sealed = BASE64_URL_SAFE_NO_PAD.decode(record.split_once(' ').unwrap().1).unwrap();
    assert!(!String::from_utf8_lossy(&sealed).contains(token));
}

#[tokio::test]
async fn a_sign_in_survives_a_restart_and_logout_ends_it_and_its_streams_on_every_host() {
    let folder = TempDir::new().unwrap();
    let start = async || host_on(&Store::sqlite(folder.path().join("db")).await.unwrap()).await;
    let first = start().await;
    let browser = Browser::sign_in(&first.ada, "ada").await;
    let other_browser = Browser::sign_in(&first.ada, "ada").await;
    first.harness.shutdown().await.unwrap();

    let (a, b) = (start().await, start().await);
    b.ada.say("s", "hi").await.ok();
    let browser = browser.at(&b.ada);
    let mut events = browser.get("/api/v1/sessions/s/events").open().await;
    let mut changes = browser.get("/mcp").header("accept", "text/event-stream").open().await;
    events.turn().await;

    browser.at(&a.ada).sign_out().await;
    browser.get(ME).await.fails(401, "UNAUTHENTICATED");
    assert_eq!((events.next().await, changes.next().await), (None, None));
    other_browser.at(&b.ada).get(ME).await.ok();
}

#[tokio::test]
async fn the_authenticator_judges_the_token_on_each_request() {
    let host = Host::playing([]).await;
    let browser = Browser::sign_in(&host.ada, "ada").await;
    let revoked = HttpApi::builder(host.harness, Tokens::new()).routes([Routes::Login]).build();
    browser.at(&Client { api: revoked, token: None }).get(ME).await.fails(401, "UNAUTHENTICATED");
}

#[tokio::test]
async fn a_login_clears_away_expired_sign_ins_and_the_one_that_it_replaces() {
    let store = Store::memory();
    let host = host_on(&store).await;
    let mut limits = HttpLimits::default();
    limits.sign_in_lifetime = Duration::ZERO;
    let expired = Browser::sign_in(&host.api(|api| api.limits(limits)), "ada").await;
    expired.get(ME).await.fails(401, "UNAUTHENTICATED");

    let replaced = Browser::sign_in(&host.ada, "ada").await;
    replaced.send(login(&host.stranger(), "bob")).await.ok();
    replaced.get(ME).await.fails(401, "UNAUTHENTICATED");
    assert_eq!(records(&store).await.len(), 1);
}

#[tokio::test]
async fn only_the_token_in_the_body_signs_in() {
    let ada = Host::playing([]).await.ada;
    let (browser, long) = (Browser::sign_in(&ada, "ada").await, "x".repeat(16_385));
    for (token, status) in [("wrong", 401), (" ", 400), ("a\nb", 400), (&long, 400)] {
        let answer = browser.send(login(&ada, token)).await;
        assert_eq!((answer.status, answer.header("set-cookie")), (status, None), "{token}");
    }
    assert_eq!(login(&ada, "ada").header("content-type", "text/plain").await.status, 415);
    browser.get(ME).await.ok();
}

#[tokio::test]
async fn each_port_has_its_own_cookie_wherever_the_request_names_it() {
    let page = Host::playing([]).await.stranger();
    for (host, name) in
        [("localhost:81", "harness_81="), ("[::1]:82", "harness_82="), ("[::1]", "harness=")]
    {
        let browser = Browser::after(&page, &login(&page, "ada").header("host", host).await);
        assert!(browser.cookie.starts_with(name));
        browser.get(ME).header("host", host).await.ok();
        browser.get(ME).header("host", "localhost:83").await.fails(401, "UNAUTHENTICATED");

        // HTTP/2 has the host in the URI.
        let url = |path| format!("http://{host}{path}");
        let signed_in = page.post(&url(LOGIN), json!({ "token": "ada" })).await;
        assert!(cookie_of(&signed_in).starts_with(name));
        browser.get(&url(ME)).await.ok();
        let cleared = page.request("POST", &url(LOGOUT)).await;
        assert!(cookie_of(&cleared).starts_with(&format!("{name}; Path=/; Max-Age=0;")));
    }
}

#[tokio::test]
async fn on_every_route_a_sign_in_is_as_good_as_the_header_and_no_better() {
    let host = Host::playing([]).await;
    for (method, path) in documented() {
        let (browser, path) = (Browser::sign_in(&host.ada, "roleless").await, example_of(path));
        let signed_in = || browser.send(host.stranger().request(method, &path));
        let foreign = signed_in().header("origin", "https://other.example").await;
        foreign.fails(403, "FORBIDDEN").naming("`Origin`");
        let by_header = host.user("roleless").request(method, &path).await;
        assert_eq!(signed_in().await.json, by_header.json, "{path}");
    }
}

#[tokio::test]
async fn a_header_beats_a_sign_in() {
    let host = Host::playing([]).await;
    let ada = Browser::sign_in(&host.ada, "ada").await;
    assert_eq!(ada.send(host.user("bob").get(ME)).await.ok()["actor"]["id"], "bob");
    ada.send(host.user("wrong").get(ME)).await.fails(401, "UNAUTHENTICATED");
}

#[tokio::test]
async fn without_its_routes_a_sign_in_means_nothing() {
    let host = Host::playing([]).await;
    let browser = Browser::sign_in(&host.ada, "ada").await;
    let api = HttpApi::builder(host.harness, tokens()).routes([Routes::Sessions]).build();
    let page = Client { api, token: None };
    browser.at(&page).get("/api/v1/sessions").await.fails(401, "UNAUTHENTICATED");
    login(&page, "ada").await.fails(401, "UNAUTHENTICATED");
}

#[tokio::test]
async fn an_applications_own_cookie_counts_even_beside_a_sign_in_that_has_ended() {
    let host = Host::playing([]).await;
    let ended = Browser::sign_in(&host.ada, "ada").await;
    ended.sign_out().await;
    let by_cookie = |head: &Parts| match head.headers["cookie"].to_str().unwrap().contains("app=1")
    {
        true => Ok(Actor::user("grace")),
        false => Err(Refusal::Unauthenticated("sign in first".into())),
    };
    let api = HttpApi::builder(host.harness, by_cookie).routes([Routes::Login]).build();
    let request = ended.at(&Client { api, token: None }).get(ME);
    let me = request.header("cookie", &format!("{}; app=1", ended.cookie)).await.ok();
    assert_eq!(me["actor"]["id"], "grace");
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
