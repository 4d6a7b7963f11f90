//! The official `openai` Python client, against `harness serve`.

use std::path::Path;

use serde_json::{Value, json};

use super::support::{Answer, Home, Host, Mock, Point, Process, TOKEN, python};

/// Starts a host, and one scenario of `openai_client.py` against it.
async fn start(mock: &Mock, scenario: &str) -> (Host, Process) {
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    let home = Home::using(mock, "");
    let host = home.serve(&[]).await;
    let mut command = home.command(python());
    command.arg(package.join("tests/host/binary/openai_client.py")).arg(scenario);
    command.env("OPENAI_API_KEY", TOKEN).env("OPENAI_BASE_URL", format!("{}/v1", host.api.url()));
    (host, Process::spawn(&mut command))
}

async fn play(mock: &Mock, scenario: &str) -> Value {
    let (_host, mut client) = start(mock, scenario).await;
    client.finish().await.json()
}

fn text(text: &str, tokens: u32) -> Value {
    json!({ "text": text, "calls": [], "finish": "stop", "tokens": tokens })
}

#[tokio::test]
async fn it_lists_models_and_gets_answers_with_the_hosts_tools_run_inside() {
    let mock = Mock::start().await;
    for _ in 0..2 {
        let call = Answer::call("echo", json!({ "text": "this" }));
        mock.script([Answer::Text("Hi there".into()), call, Answer::Text("It echoed".into())]);
    }
    let answers = [text("Hi there", 15), text("It echoed", 30)];
    let expected = json!({
        "models": ["mock"], "retrieved": ["mock", "mock"], "plain": answers, "streamed": answers,
    });
    assert_eq!(play(&mock, "answers").await, expected);

    let requests = mock.requests();
    for after_the_call in [&requests[2], &requests[5]] {
        assert_eq!(after_the_call.said_by("tool"), [r#"{"status":"ok","data":{"text":"this"}}"#]);
    }
}

#[tokio::test]
async fn it_runs_its_own_tools_and_sends_their_results_back() {
    let mock = Mock::start().await;
    for _ in 0..2 {
        let call = Answer::call("weather", json!({ "city": "Oslo" }));
        mock.script([call, Answer::Text("It is sunny".into())]);
    }
    let calls = [["weather", r#"{"city":"Oslo"}"#]];
    let call = json!({ "text": "", "calls": calls, "finish": "tool_calls", "tokens": 15 });
    let answers = [call, text("It is sunny", 15)];
    assert_eq!(play(&mock, "own_tools").await, json!({ "plain": answers, "streamed": answers }));

    let requests = mock.requests();
    for request in [&requests[1], &requests[3]] {
        let tools = request.body["tools"].as_array().unwrap();
        assert_eq!(tools.iter().map(|it| &it["function"]["name"]).collect::<Vec<_>>(), ["weather"]);
        assert_eq!(request.said_by("tool"), ["sunny"]);
    }
}

#[tokio::test]
async fn it_raises_the_exception_that_fits_each_error() {
    let mock = Mock::start().await;
    mock.script([(); 2].map(|()| Answer::Error(422, "no".into())));
    let expected = json!({
        "token": ["AuthenticationError", 401, "UNAUTHENTICATED"],
        "model": ["NotFoundError", 404, "NO_ROUTE"],
        "request": ["BadRequestError", 400, "INVALID_REQUEST"],
        "provider": ["InternalServerError", 502, "PROVIDER_ERROR"],
        "provider, streamed": ["InternalServerError", 502, "PROVIDER_ERROR"],
    });
    assert_eq!(play(&mock, "errors").await, expected);
}

#[tokio::test]
async fn it_does_not_retry_what_must_not_be_repeated() {
    let mock = Mock::start().await;
    mock.script([Answer::Error(422, "no".into())]);
    assert_eq!(play(&mock, "retries").await, json!([424, "PROVIDER_ERROR"]));
    assert_eq!(mock.requests().len(), 1);
}

#[tokio::test]
async fn it_gets_the_first_token_while_the_provider_holds_the_rest() {
    let mock = Mock::start().await;
    let hold = mock.hold_next(Point::AfterFirstWord);
    let (_host, mut client) = start(&mock, "tokens").await;
    client.stderr.wait_for("token: You").await;
    hold.release();
    assert_eq!(client.finish().await.json(), "You said hello");
}
