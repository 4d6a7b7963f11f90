//! `harness mcp` as a process.

use serde_json::{Value, json};

use super::client::{LEGACY, initialize, parse};
use crate::binary::support::{Home, Process, Signal, assert_has};

async fn initialized(home: &Home) -> Process {
    let mut process = home.spawn(&["mcp"]);
    process.type_in(&format!("{}\n", initialize(LEGACY))).await;
    process.stdout.wait_for("\n").await;
    process
}

fn echo(text: &str) -> Value {
    let params = json!({ "name": "echo", "arguments": { "text": text } });
    json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params })
}

/// Those after the answer to `initialize`. Every line must be one.
fn frames(output: &str) -> Vec<Value> {
    let frames: Vec<_> = output.lines().map(parse).collect();
    assert!(frames.iter().all(|frame| frame["jsonrpc"] == "2.0"), "{output}");
    frames[1..].to_vec()
}

#[tokio::test]
async fn it_needs_no_provider_key_prints_only_frames_and_answers_before_it_exits() {
    let home = Home::new().with("HARNESS_LOG", "trace");
    home.configure(
        "[[provider]]\nname = 'paid'\nbase_url = 'https://provider.invalid'\nmodels = ['m']\n\
         api_key_env = 'NOT_SET'\n\
         [[policy]]\nname = 'idle'\nids = ['nothing']\ndecision = 'hide'",
    );
    let mut process = initialized(&home).await;
    process.type_in(&format!("{}\n", echo("private words"))).await;

    let finished = process.finish().await;
    let [answer] = &frames(finished.ok())[..] else { panic!("{finished:?}") };
    assert_eq!(answer["result"]["structuredContent"]["data"]["text"], "private words");
    assert_has(&finished.stderr, "`idle` matches no capability");
    assert!(!finished.stderr.contains("private words"), "{finished:?}");
}

#[tokio::test]
async fn it_exits_cleanly_if_no_client_ever_speaks() {
    assert_eq!(Home::new().run(&["mcp"]).await.ok(), "");
}

#[tokio::test]
async fn it_exits_cleanly_on_sigterm() {
    let finished = initialized(&Home::new()).await.end_with(Signal::TERM).await;
    assert_eq!((frames(finished.ok()), &*finished.stderr), (vec![], ""));
}

#[tokio::test]
async fn a_line_that_is_no_message_gets_an_error_and_the_next_is_served() {
    let home = Home::new();
    home.configure("[limits]\nrequest_body_bytes = 1000");
    let of_size = |bytes: usize| echo(&"x".repeat(bytes - echo("").to_string().len())).to_string();
    let lines =
        [of_size(1001), of_size(50_000), "{".into(), "[".repeat(500), "{}".into(), " ".into()];
    let mut process = initialized(&home).await;
    process.type_in(&format!("{}\n{}\n", lines.join("\n"), of_size(1000))).await;

    let frames = frames(process.finish().await.ok());
    let (answer, errors) = frames.split_last().unwrap();
    let codes: Vec<_> = errors.iter().map(|frame| &frame["error"]["code"]).collect();
    assert_eq!(codes, [-32600, -32600, -32700, -32700, -32600]);
    assert_has(
        errors[0]["error"]["message"].as_str().unwrap(),
        "1000 bytes (`request_body_bytes`)",
    );
    assert_eq!(answer["result"]["structuredContent"]["status"], "ok");
}
