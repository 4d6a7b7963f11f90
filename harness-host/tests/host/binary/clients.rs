//! `harness invoke`, `sessions` and `capabilities`

use serde_json::{Value, json};

use super::support::{Answer, ClosedPort, Home, Mock, Point, Signal, assert_has};

#[tokio::test]
async fn invoke_prints_the_answer_and_runs_an_id_only_once() {
    let mock = Mock::start().await;
    let host = Home::using(&mock, "").serve(&[]).await;
    let first = host.client(&["invoke", "one", "--id", "a/b c"]).await;
    assert_eq!(first.ok(), "You said one\n");
    let again = host.client(&["invoke", "one", "--id", "a/b c", "--json"]).await.json();
    assert_eq!((&again["invocationId"], mock.requests().len()), (&json!("a/b c"), 1));
    host.client(&["invoke", "two", "--id", "a/b c"]).await.assert_fails_saying(&["another input"]);

    let (_, session) = first.stderr.trim().split_once("--session ").unwrap();
    mock.script([Answer::Cut("Once upon".into())]);
    let cut = host.client(&["invoke", "two", "--session", session]).await;
    assert_eq!(cut.ok(), "Once upon\n");
    assert_has(&cut.stderr, "output limit");
    assert_eq!(mock.last_request().said_by("user"), ["one", "two"]);

    let shown = host.client(&["sessions", "show", session]).await;
    let end = "assistant: Once upon\n· The answer was cut off at the model's output limit.\n";
    assert_eq!(shown.ok(), format!("user: one\nassistant: You said one\nuser: two\n{end}"));
    let last = host.client(&["sessions", "show", session, "--last", "1"]).await;
    assert_eq!(last.ok(), format!("user: two\n{end}"));
}

#[tokio::test]
async fn ctrl_c_cancels_the_invocation_on_the_host() {
    let mock = Mock::start().await;
    let host = Home::using(&mock, "").serve(&[]).await;
    let hold = mock.hold_next(Point::AfterFirstWord);
    let mut invoke =
        host.spawn_client(&["invoke", "hello", "--session", "s", "--id", "1"]).without_input();
    hold.reached().await;

    assert_eq!(invoke.end_with(Signal::INT).await.code, Some(130));
    hold.abandoned().await;
    host.api.invoke("s", "1", "hello").await.assert_error(409, "cancelled");
}

#[tokio::test]
async fn a_cancellation_that_the_host_did_not_get_is_not_reported_as_one() {
    let mock = Mock::start().await;
    let mut host = Home::using(&mock, "agent.shutdown_grace_seconds = 600").serve(&[]).await;
    let hold = mock.hold_next(Point::BeforeHead);
    let mut invoke = host.spawn_client(&["invoke", "hello", "--id", "mine"]).without_input();
    hold.reached().await;
    // From here on it keeps its turns and takes no connection.
    host.process.signal(Signal::TERM);
    host.process.stderr.wait_for("shutting down").await;

    invoke.end_with(Signal::INT).await.assert_fails_saying(&["cannot cancel", "--id mine"]);
}

#[tokio::test]
async fn invoke_tells_how_to_get_the_answer_when_its_host_dies() {
    let mock = Mock::start().await;
    let home = Home::using(&mock, "agent.lease_seconds = 1");
    let (host, hold) = (home.serve(&[]).await, mock.hold_next(Point::BeforeHead));
    let mut invoke = host.spawn_client(&["invoke", "hello", "--session", "s"]).without_input();
    hold.reached().await;
    host.kill().await;
    let lost = invoke.finish().await;
    lost.assert_fails_saying(&["lost the connection"]);

    let id = lost.stderr.split('`').find_map(|part| part.strip_prefix("--id ")).unwrap();
    let host = home.serve(&[]).await;
    let again = host.client(&["invoke", "hello", "--session", "s", "--id", id]).await;
    assert_eq!(again.ok(), "You said hello\n");
    assert_eq!(host.api.inputs("s").await, ["hello"]);
}

#[tokio::test]
async fn a_command_gives_up_on_a_frozen_host_and_not_on_a_slow_turn() {
    let mock = Mock::start().await;
    let (slow, hold) = (Home::using(&mock, "").serve(&[]).await, mock.hold_next(Point::BeforeHead));
    let mut patient = slow.spawn_client(&["invoke", "hello"]).without_input();
    hold.reached().await;

    let frozen = Home::new().serve(&[]).await;
    frozen.process.signal(Signal::STOP);
    let listed = frozen.client(&["sessions", "list"]).await;
    listed.assert_fails_saying(&["lost the connection", "answered nothing for 15s"]);

    hold.release();
    assert_eq!(patient.finish().await.ok(), "You said hello\n");
}

#[tokio::test]
async fn sessions_are_listed_shown_exported_and_deleted() {
    let mock = Mock::start().await;
    let host = Home::using(&mock, "").serve(&[]).await;
    mock.script([Answer::call("echo", json!({ "text": "hi" })), Answer::Text("Done".into())]);
    host.api.invoke("older", "1", "echo hi").await.ok();
    host.api.invoke("newer", "2", "hello").await.ok();

    let table = host.client(&["sessions", "list"]).await;
    let first_column: Vec<_> = table.ok().lines().filter_map(|row| row.split(' ').next()).collect();
    assert_eq!(first_column, ["SESSION", "newer", "older"]);

    let shown = host.client(&["sessions", "show", "older"]).await;
    let lines: Vec<_> = shown.ok().lines().collect();
    assert_eq!(lines[..2], ["user: echo hi", r#"→ echo {"text":"hi"}"#]);
    assert_has(lines[2], r#"{"text":"hi"}"#);
    assert_eq!(lines[3..], ["assistant: Done"]);
    let shown = host.client(&["sessions", "show", "older", "--json"]).await.json();
    assert_eq!(shown, host.api.get("/api/v1/sessions/older").await.ok());

    let exported = host.client(&["sessions", "export", "older"]).await;
    let entries = exported.ok().lines().map(|line| serde_json::from_str(line).unwrap());
    assert_eq!(entries.collect::<Vec<Value>>(), host.api.log("older").await);

    assert_eq!(host.client(&["sessions", "delete", "older"]).await.ok(), "deleted older\n");
    host.client(&["sessions", "show", "older"]).await.assert_fails_saying(&["no session `older`"]);
    let listed = host.client(&["sessions", "list", "--json"]).await.json();
    assert_eq!(listed["sessions"].as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn an_id_that_a_url_would_change_is_a_usage_error() {
    let host = Home::new().serve(&[]).await;
    host.api.invoke("s", "1", "hello").await.ok();
    for id in ["", ".", "..", "s\n"] {
        for command in [&["sessions", "delete"][..], &["invoke", "hello", "--id"]] {
            let refused = host.client(&[command, &[id]].concat()).await;
            assert_eq!(refused.code, Some(2), "{refused:?}");
        }
    }
    assert_eq!(host.api.inputs("s").await, ["hello"]);
}

#[tokio::test]
async fn the_built_in_capabilities_are_listed_and_can_be_called() {
    let host = Home::new().serve(&[]).await;
    let table = host.client(&["capabilities"]).await;
    let rows = table.ok().lines().skip(1).map(|row| row.split_whitespace().take(5).collect());
    let expected = [
        ["approval_status", "read", "low", "mcp", "no"],
        ["deferred_result", "read", "low", "mcp", "no"],
        ["echo", "none", "low", "agent,mcp,direct", "no"],
        ["now", "read", "low", "agent,mcp,direct", "no"],
    ];
    assert_eq!(rows.collect::<Vec<Vec<_>>>(), expected);

    let listed = host.client(&["capabilities", "--json"]).await.json();
    assert_eq!(listed, host.api.get("/api/v1/capabilities?surface=mcp").await.ok());
    let now = host.api.post("/api/v1/capabilities/now", json!({})).await.ok();
    now["data"]["now"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
}

#[tokio::test]
async fn a_client_says_what_is_wrong_with_its_url_or_token() {
    let (home, closed) = (Home::new(), ClosedPort::new());
    let host = home.serve(&[]).await;
    let ask = async |home: &Home, url: &str| home.run(&["capabilities", "--url", url]).await;

    ask(&home, &closed.url()).await.assert_fails_saying(&[&closed.url(), "harness serve"]);
    ask(&home, host.api.address()).await.assert_fails_saying(&["--url", "http://"]);
    let mock = Mock::start().await;
    ask(&home, mock.url()).await.assert_fails_saying(&["not as Harness does"]);

    let wrong = ask(&home.with("HARNESS_TOKEN", "a-guess"), host.api.url()).await;
    wrong.assert_fails_saying(&["not known", "HARNESS_TOKEN"]);
    wrong.assert_never_shows("a-guess");
    let home = home.without("HARNESS_TOKEN");
    ask(&home, host.api.url()).await.assert_fails_saying(&["no token", "--state"]);
    home.write(home.state("token"), "stale");
    ask(&home, host.api.url()).await.assert_fails_saying(&["not known", "harness/token"]);
}
