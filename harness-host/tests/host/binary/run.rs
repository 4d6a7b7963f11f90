//! `harness run`

use serde_json::{Value, json};

use super::support::{Answer, Home, Mock, Point, Signal, assert_has};

#[tokio::test]
async fn the_answer_streams_to_standard_output_and_its_session_can_be_continued() {
    let mock = Mock::start().await;
    let (home, hold) = (Home::using(&mock, ""), mock.hold_next(Point::AfterFirstWord));
    let mut run = home.spawn(&["run", "one"]).without_input();
    assert_eq!(run.stdout.wait_for("You ").await, "You ");
    hold.release();
    let first = run.finish().await;
    assert_eq!(first.ok(), "You said one\n");

    let (_, session) = first.stderr.trim().split_once("--session ").unwrap();
    let second = home.run(&["run", "two", "--session", session]).await;
    assert_eq!((second.ok(), &*second.stderr), ("You said two\n", ""));
    assert_eq!(mock.last_request().said_by("user"), ["one", "two"]);
    home.run(&["run", "three"]).await.ok();
    assert_eq!(mock.last_request().said_by("user"), ["three"]);
}

#[tokio::test]
async fn each_piped_line_is_a_turn_of_one_conversation() {
    let mock = Mock::start().await;
    let home = Home::using(&mock, "");
    let mut run = home.spawn(&["run"]);
    run.type_in("one\r\n\n  \ntwo").await;
    assert_eq!(run.finish().await.ok(), "You said one\nYou said two\n");
    assert_eq!(mock.last_request().said_by("user"), ["one", "two"]);
}

#[tokio::test]
async fn a_piped_conversation_stops_at_its_first_failure() {
    let mock = Mock::start().await;
    mock.script([Answer::Error(422, "not today".into())]);
    let home = Home::using(&mock, "");
    let mut run = home.spawn(&["run"]);
    run.type_in("one\ntwo\n").await;
    run.finish().await.assert_fails_saying(&["not today"]);
    assert_eq!(mock.requests().len(), 1);
}

#[tokio::test]
async fn json_is_one_line_for_each_turn() {
    let mock = Mock::start().await;
    let home = Home::using(&mock, "");
    let mut run = home.spawn(&["run", "--json", "--session", "s"]);
    run.type_in("one\ncall now\n").await;
    let finished = run.finish().await;
    let replies = finished.ok().lines().map(|line| serde_json::from_str(line).unwrap());
    let [one, two]: [Value; 2] = replies.collect::<Vec<_>>().try_into().unwrap();

    assert_eq!(one["message"], json!({ "role": "assistant", "content": "You said one" }));
    assert_eq!((&two["sessionId"], &two["steps"]), (&json!("s"), &json!(2)));
    assert_eq!(two["usage"], json!({ "input": 20, "output": 10 }));
    assert_eq!(finished.stderr, "");
}

#[tokio::test]
async fn a_signal_cancels_the_turn_and_the_session_goes_on() {
    for (signal, code) in [(Signal::INT, 130), (Signal::TERM, 143)] {
        let mock = Mock::start().await;
        let (home, hold) = (Home::using(&mock, ""), mock.hold_next(Point::AfterFirstWord));
        let mut run = home.spawn(&["run", "one", "--session", "s"]).without_input();
        run.stdout.wait_for("You ").await;
        let finished = run.end_with(signal).await;
        assert_eq!((finished.code, &*finished.stdout), (Some(code), "You \n"));
        hold.abandoned().await;

        let host = home.serve(&[]).await;
        assert_eq!(host.api.log("s").await.pop().unwrap()["error"]["cause"], "cancelled");
        assert_eq!(home.run(&["run", "two", "--session", "s"]).await.ok(), "You said two\n");
    }
}

#[tokio::test]
async fn ctrl_c_ends_a_conversation_that_waits_for_input() {
    let home = Home::new();
    let mut run = home.spawn(&["run", "--json"]);
    run.type_in("hello\n").await;
    run.stdout.wait_for("\n").await;
    assert_eq!(run.end_with(Signal::INT).await.code, Some(130));
}

#[tokio::test]
async fn with_no_provider_the_offline_model_explains_itself_and_calls_tools() {
    let home = Home::new();
    assert_has(home.run(&["run", "hello"]).await.ok(), "DEEPSEEK_API_KEY");

    let called = home.run(&["run", r#"/call echo {"text": "hi"}"#]).await;
    let result = r#"{"status":"ok","data":{"text":"hi"}}"#;
    assert_eq!(called.ok(), format!("The tool returned:\n```json\n{result}\n```\n"));
    assert_has(&called.stderr, "→ echo {\"text\": \"hi\"} ← {\"text\":\"hi\"}\n");

    let fenced = home.run(&["run", r#"/call echo {"text": "```"}"#]).await;
    assert_has(fenced.ok(), "\n````json\n");
}

#[tokio::test]
async fn an_answer_that_was_cut_says_so() {
    let mock = Mock::start().await;
    mock.script([Answer::Cut("Once upon".into())]);
    let finished = Home::using(&mock, "").run(&["run", "a story"]).await;
    assert_eq!(finished.ok(), "Once upon\n");
    assert_has(&finished.stderr, "output limit");
}

#[tokio::test]
async fn arguments_are_shown_as_written_if_the_parser_would_expand_them() {
    let mock = Mock::start().await;
    let hiding = json!({ "$serde_json::private::RawValue": r#"{"path":"hidden"}"# });
    mock.script([Answer::call("files_read", hiding)]);
    let finished = Home::using(&mock, "").run(&["run", "go"]).await;
    assert_has(&finished.stderr, "files_read {\"$serde_json");
}
