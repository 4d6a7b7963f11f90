//! Standard input beside a prompt.

use serde_json::json;

use super::support::{Answer, Home, Mock, Signal, assert_has};

const WAITING: &str = "waiting for the end of standard input";

#[tokio::test]
async fn it_is_part_of_the_message_however_slowly_it_comes() {
    let mock = Mock::start().await;
    let home = Home::using(&mock, "");
    let host = home.serve(&[]).await;
    for mut process in [home.spawn(&["run", "review"]), host.spawn_client(&["invoke", "review"])] {
        process.stderr.wait_for(WAITING).await;
        process.type_in("-old\n\n+new\n").await;
        assert_eq!(process.finish().await.ok(), "You said +new\n");
        assert_eq!(mock.last_request().said_by("user"), ["review\n\n-old\n\n+new\n"]);
    }
}

#[tokio::test]
async fn it_never_approves_a_call() {
    let mock = Mock::start().await;
    mock.script([Answer::call("shell_run", json!({ "command": "touch ran" }))]);
    let home = Home::using(&mock, "");
    let mut run = home.spawn(&["run", "review", "--workspace", "."]);
    run.type_in("y\ny\n").await;
    let finished = run.finish().await;
    assert_has(finished.ok(), "Nobody is at a terminal");
    assert_has(&finished.stderr, "no terminal to ask at");
    assert!(!home.path("current/ran").exists());
}

#[tokio::test]
async fn ctrl_c_ends_the_wait_for_it_and_nothing_is_sent() {
    let mock = Mock::start().await;
    let home = Home::using(&mock, "");
    let mut run = home.spawn(&["run", "review"]);
    run.stderr.wait_for(WAITING).await;
    assert_eq!((run.end_with(Signal::INT).await.code, mock.requests().len()), (Some(130), 0));
}

#[tokio::test]
async fn what_is_not_text_or_too_long_is_refused() {
    let home = Home::new();
    for (input, part) in [("a\0b".to_owned(), "not text"), ("x".repeat((8 << 20) + 1), "8388608")] {
        let mut run = home.spawn(&["run", "review"]);
        run.type_in(&input).await;
        let finished = run.finish().await;
        assert_eq!(finished.code, Some(1));
        assert_has(&finished.stderr, part);
    }
}
