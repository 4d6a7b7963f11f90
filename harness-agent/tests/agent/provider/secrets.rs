//! Credentials reach the provider and nothing else.

use harness_agent::openai::ChatCompletions;
use serde_json::json;

use super::{
    client::{attempt_with, question, send},
    server::{Response, Server, event},
};

const KEY: &str = "sk-hush/hush\"hush";

async fn error_with_key(key: &str, response: Response) -> String {
    attempt_with(response, |adapter| adapter.api_key(key)).await.unwrap_err().to_string()
}

#[tokio::test]
async fn an_echoed_key_is_masked_wherever_it_comes_back() {
    let report = json!({"error": {"message": format!("bad key {KEY}")}});
    let responses = [
        Response::json(401, &report),
        Response::json(200, &report),
        Response::json(401, format!("bad key {KEY}")),
        Response::json(422, json!({"message": {"input": KEY}})),
        Response::json(401, report.to_string().replace('/', "\\/").trim_end_matches('}')),
        Response::stream([event(report.clone())]),
        Response::stream([event(json!({"choices": KEY}))]),
    ];
    for response in responses {
        let error = error_with_key(KEY, response).await;
        assert!(error.contains("[redacted]") && !error.contains("hush"), "{error}");
    }
}

#[tokio::test]
async fn shortening_a_message_leaves_no_part_of_a_key() {
    for padding in 0..KEY.len() {
        let body = "x".repeat(padding) + &KEY.repeat(200);
        let error = error_with_key(KEY, Response::json(401, body)).await;
        assert!(error.ends_with('…') && !error.contains("sk-"), "{error}");
    }
}

#[tokio::test]
async fn a_short_key_is_masked_without_garbling_other_words() {
    let error = error_with_key("pro", Response::json(401, "'pro' is improper")).await;
    assert_eq!(error, "the provider refused the API key (HTTP 401): '[redacted]' is improper");
}

#[tokio::test]
async fn credentials_in_headers_and_the_url_are_masked_too() {
    let echo = "hush-header hush-header-longer hush-password hush%2Bquery hush+query 1";
    let server = Server::start([Response::json(400, echo)]).await;
    let url = server.url.replace("//", "//me:hush-password@") + "?key=hush%2Bquery";
    let adapter = ChatCompletions::builder(url)
        .header("x-first", "hush-header")
        .header("x-second", "Token hush-header-longer")
        .header("x-version", "1");
    let error = send(&adapter.build().unwrap(), &question()).await.unwrap_err().to_string();
    assert!(error.ends_with(&format!(": {}1", "[redacted] ".repeat(5))), "{error}");
}

#[test]
fn debug_output_and_setup_errors_hold_no_credential() {
    let builder = ChatCompletions::builder("http://me:hush@127.0.0.1/v1?key=hush")
        .api_key(KEY)
        .header("x-key", KEY);
    let shown = [
        format!("{builder:?}"),
        format!("{:?}", builder.clone().build().unwrap()),
        format!("{:?}", builder.clone().api_key("hush\nhush").build().unwrap_err()),
        format!("{:?}", builder.header("x-other", "hush\nhush").build().unwrap_err()),
        format!("{:?}", ChatCompletions::builder("ftp://me:hush@127.0.0.1").build().unwrap_err()),
    ];
    assert!(shown.iter().all(|text| !text.contains("hush")), "{shown:?}");
}
