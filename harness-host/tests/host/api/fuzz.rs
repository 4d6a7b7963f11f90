//! Damaged headers and bodies.

use std::convert::Infallible;

use axum::body::Body;
use harness_host::agent::testing::Script;
use reqwest::Url;
use serde_json::{Value, json};

use super::{client::Pending, fixture::Host, login::Browser};
use crate::fuzzing::{Case, JSON_TOKENS, Tally, cases};

const ME: &str = "/api/v1/me";

fn header(case: &mut Case, sound: &[&str], tokens: &[&str]) -> String {
    let sound = case.pick(sound);
    case.mutate_text(sound, tokens).replace(|it: char| it.is_ascii_control(), "")
}

/// The status and the body. The other tests hold these routes to the OpenAPI document.
async fn answer(request: Pending) -> (u16, Value) {
    let answer = request.unchecked().await;
    (answer.status, serde_json::from_str(answer.json.as_str().unwrap()).unwrap())
}

/// `token` is what the request should be taken to present.
async fn assert_acts_as(request: Pending, token: Option<&str>, shown: &str) -> u16 {
    let (status, body) = answer(request).await;
    let user = token.filter(|token| ["ada", "bob"].contains(token));
    let expected = (if user.is_some() { 200 } else { 401 }, user);
    assert_eq!((status, body["actor"]["id"].as_str()), expected, "{shown:?}");
    status
}

#[tokio::test]
async fn only_the_scheme_and_a_known_token_authenticate() {
    let (page, mut tally) = (Host::playing([]).await.stranger(), Tally::default());
    for mut case in cases(2000) {
        let tokens = [" ", " ", ",", "\"", "=", "\u{a0}", "Bearer ", "ada", "A"];
        let value = header(&mut case, &["Bearer ada", "bEARER  bob", "Basic ada"], &tokens);
        let token = match *Vec::from_iter(value.split_ascii_whitespace()) {
            [scheme, token] if scheme.eq_ignore_ascii_case("bearer") => Some(token),
            _ => None,
        };
        let request = page.get(ME).header("authorization", &value);
        tally.note(assert_acts_as(request, token, &value).await);
    }
    tally.assert_kinds(2);
}

#[tokio::test]
async fn only_the_first_cookie_of_the_hosts_own_name_authenticates() {
    let (page, mut tally) = (Host::playing([]).await.stranger(), Tally::default());
    let Browser { cookie, secret, .. } = Browser::sign_in(&page, "ada").await;
    let signed_in = cookie.strip_prefix("harness=").unwrap();
    let own = format!("harness_81={signed_in}");
    let sound = [own.clone(), format!("harness=1.a; {own}; a=b"), format!("a=é;{own}")];
    let tokens = [";", "; ", " ", "=", "\"", "1", ".", "harness_81=", "harness_81=1.a;"];
    for mut case in cases(2000) {
        let value = header(&mut case, &sound.each_ref().map(String::as_str), &tokens);
        let mut pairs = value.split(';').filter_map(|pair| pair.trim_ascii().split_once('='));
        let first = pairs.find(|(name, _)| *name == "harness_81");
        let token = first.filter(|(_, value)| *value == signed_in).map(|_| "ada");
        let request = page.get(ME).header("host", "own.test:81").header("cookie", &value);
        let request = request.header("x-harness-sign-in", &secret);
        tally.note(assert_acts_as(request, token, &value).await);
    }
    tally.assert_kinds(2);
}

#[tokio::test]
async fn only_the_hosts_own_pages_and_the_listed_ones_get_in() {
    let (own, listed, mut tally) = ("own.test:81", "https://app.test", Tally::default());
    let host = Host::playing([]).await;
    let ada = host.api(|api| api.allowed_hosts([own]).allowed_origins([listed]));
    let tokens = [".", "/", "@", ":", "://", "#", "1", "A", ".other.test", own, listed];
    for mut case in cases(3000) {
        let name = if case.one_in(4) { header(&mut case, &[own], &tokens) } else { own.into() };
        let origin = header(&mut case, &["http://own.test:81", listed, "null"], &tokens);
        let answer = ada.get(ME).header("host", &name).header("origin", &origin).unchecked().await;

        let (is_known, lower) = (name.to_lowercase() == own, origin.to_lowercase());
        let as_a_browser_sends = Url::parse(&origin).ok();
        let as_a_browser_sends =
            as_a_browser_sends.filter(|url| url.origin().ascii_serialization() == origin);
        let is_own = match as_a_browser_sends {
            Some(url) => (url.host_str(), url.port()) == (Some("own.test"), Some(81)),
            // No page can send it, so it may be refused too.
            None => answer.status == 200 && lower.ends_with(&format!("://{own}")),
        };
        let status = if is_known && (is_own || lower == listed) { 200 } else { 403 };
        let shared_with = (is_known && lower == listed).then_some(&*origin);
        let found = (answer.status, answer.header("access-control-allow-origin"));
        assert_eq!(found, (status, shared_with), "{name:?}, {origin:?}");
        tally.note(format!("{status} {}", shared_with.is_some()));
    }
    tally.assert_kinds(3);
}

#[tokio::test]
async fn a_body_reaches_the_handler_as_the_parser_reads_it_or_gets_400() {
    let (ada, mut tally) = (Host::playing([]).await.ada, Tally::default());
    for mut case in cases(1000) {
        let sound = json!({ "input": { "value": case.json(4) } }).to_string();
        let bytes = case.mutate(&sound, JSON_TOKENS);
        let reads = Vec::from_iter(case.split(&bytes).into_iter().map(<[u8]>::to_vec));
        let body =
            Body::from_stream(futures::stream::iter(reads.into_iter().map(Ok::<_, Infallible>)));
        let (status, envelope) = answer(ada.post_raw("/api/v1/capabilities/echo", body)).await;

        let shown = bytes.escape_ascii();
        if status == 200 {
            let sent: Value =
                serde_json::from_slice(if bytes.is_empty() { b"{}" } else { &bytes }).unwrap();
            assert_eq!(&envelope["data"], sent.get("input").unwrap_or(&json!({})), "{shown}");
        } else {
            assert!(status == 400 && bytes != sound.as_bytes(), "{shown}: {envelope}");
        }
        tally.note(status);
    }
    tally.assert_kinds(2);
}

#[tokio::test]
async fn a_misshapen_chat_request_is_answered_or_else_leaves_no_trace() {
    let call =
        json!({ "id": "c", "type": "function", "function": { "name": "f", "arguments": "{}" } });
    let sound = json!({
        "messages": [
            { "role": "system", "content": "Be brief." },
            { "role": "user", "content": [{ "type": "text", "text": "Hello" }] },
            { "role": "assistant", "content": null, "tool_calls": [call] },
            { "role": "tool", "tool_call_id": "c", "content": "1" },
        ],
        "tools": [{ "type": "function", "function": { "name": "f", "parameters": {} } }],
    });
    let words = ["user", "tool", "assistant", "developer", "image_url", "c", ""].map(Value::from);
    let mut tally = Tally::default();
    for mut case in cases(100) {
        let (host, mut body) = (Host::playing([Script::text("Hi.")]).await, sound.clone());
        case.mutate_json(&mut body, &words);
        let (status, reply) =
            answer(host.ada.post_raw("/v1/chat/completions", body.to_string())).await;
        let sessions = answer(host.ada.get("/api/v1/sessions")).await.1["sessions"].take();
        let traces = [host.model.requests().len(), sessions.as_array().unwrap().len()];
        assert!(matches!((status, traces), (200, [1, 1]) | (400, [0, 0])), "{body}: {reply}");
        host.harness.shutdown().await.unwrap();
        tally.note(status);
    }
    tally.assert_kinds(2);
}
