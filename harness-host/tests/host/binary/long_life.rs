//! Compaction, retention and forks, as the binary offers them.

use super::support::{Answer, Follower, Home, Mock, Point, assert_has, eventually};

const WINDOW: [&str; 2] = ["--context-window", "4000"];

/// Four fifths of the window, in a first line that the mock does not repeat.
fn long_input() -> String {
    format!("{}\none", "word ".repeat(2600))
}

fn overflow() -> Answer {
    Answer::Error(400, "This model's maximum context length is 4000 tokens".into())
}

#[tokio::test]
async fn the_terminal_tells_of_a_summary_and_does_not_print_it() {
    let mock = Mock::start().await;
    let home = Home::using(&mock, "");
    home.run(&["run", &long_input(), "--session", "s"]).await.ok();
    mock.script([overflow()]);
    let run = home.run(&["run", "two", "--session", "s"]).await;
    assert_eq!(run.ok(), "You said two\n");
    assert_has(&run.stderr, "earlier messages were summarised");
    assert!(!mock.last_request().body.to_string().contains("word word"));
}

#[tokio::test]
async fn compaction_can_be_switched_off() {
    for more in ["", "summary_model = 'mock'"] {
        let mock = Mock::start().await;
        let home = Home::using(&mock, &format!("[agent]\ncompaction = false\n{more}"));
        let host = home.serve(&WINDOW).await;
        host.api.invoke("s", "1", &long_input()).await.ok();
        mock.script([overflow()]);
        let answer = host.api.invoke("s", "2", "two").await;
        answer.assert_error(502, "does not fit the model's context");
        assert_eq!(mock.requests().len(), 2);
    }
}

/// Its providers are `a` and `b`, which both have the model `shared`.
fn summarising_with(name: &str, mock: &Mock) -> Home {
    let (home, url) = (Home::new(), mock.url());
    home.configure(&format!(
        "[agent]\nsummary_model = '{name}'
        [[provider]]\nname = 'a'\nbase_url = '{url}'\nmodels = ['large', 'shared']
        [[provider]]\nname = 'b'\nbase_url = '{url}'\nmodels = ['shared', 'org/small']"
    ));
    home
}

#[tokio::test]
async fn the_summary_model_writes_the_summaries_and_nothing_else() {
    for (name, expected) in [("org/small", "org/small"), ("b/shared", "shared")] {
        let mock = Mock::start().await;
        let home = summarising_with(name, &mock);
        home.run(&["run", &long_input(), "--session", "s"]).await.ok();
        mock.script([overflow()]);
        home.run(&["run", "two", "--session", "s"]).await.ok();

        let mut asked: Vec<_> = mock.requests().iter().map(|it| it.body["model"].clone()).collect();
        // A question about the window has no body.
        asked.retain(|model| !model.is_null());
        asked.dedup();
        assert_eq!(asked, ["large", expected, "large"]);
    }
}

#[tokio::test]
async fn a_summary_model_that_is_unknown_or_ambiguous_stops_the_start() {
    let mock = Mock::start().await;
    for (name, fault) in [
        ("smal", "no provider lists that model; use one of `a/large`, `a/shared`, `b/shared`"),
        ("", "no provider lists that model"),
        ("shared", "several providers have that model; use one of `a/shared`, `b/shared`"),
    ] {
        let home = summarising_with(name, &mock);
        home.run(&["run", "hi"]).await.assert_fails_saying(&["[agent] summary_model", fault]);
        home.run(&["run", "hi", "--model", "offline"]).await.ok();
    }
    assert!(mock.requests().is_empty());
}

#[tokio::test]
async fn a_summary_cut_off_by_kill_9_is_made_anew_and_announced_once() {
    let mock = Mock::start().await;
    let home = Home::using(&mock, "[agent]\nlease_seconds = 1");
    let host = home.serve(&WINDOW).await;
    host.api.invoke("s", "1", &long_input()).await.ok();
    let hold = mock.hold_after(1, Point::AfterFirstWord);
    mock.script([Answer::Text("LOST piece".into()), Answer::Text("LOST too".into())]);
    host.api.begin("s", "2", "two");
    hold.reached().await;
    host.kill().await;

    let host = home.serve(&WINDOW).await;
    assert_eq!(host.api.invoke("s", "2", "two").await.answer(), "You said two");
    let requests = mock.requests();
    assert_eq!(requests[3].body, requests[1].body);
    assert!(requests[3..].iter().all(|request| !request.body.to_string().contains("LOST")));
    let mut follower = Follower::start(&host.api, "s").await;
    follower.until("turn.finished", 2).await;
    assert_eq!(follower.of_type("compacted").len(), 1);
    assert_eq!(follower.texts(), ["You said one", "You said two"]);
}

#[tokio::test]
async fn retention_deletes_only_what_it_is_given_an_age_for() {
    let mock = Mock::start().await;
    let host = Home::using(&mock, "[retention]\nsessions_days = 0.00002").serve(&[]).await;
    host.api.echo("hi").await.ok();
    host.api.invoke("s", "1", "hi").await.ok();
    let is_gone = async || (host.api.get("/api/v1/sessions/s").await.status == 404).then_some(());
    eventually("the session to go", is_gone).await;
    assert_ne!(host.api.audited("echo").await.len(), 0);
}

#[tokio::test]
async fn a_bad_age_is_refused_with_its_line() {
    let home = Home::new();
    for key in ["sessions_days", "approvals_days", "audit_days", "idempotency_keys_days"] {
        for age in ["0", "-1", "nan", "inf"] {
            home.configure(&format!("[retention]\n\n{key} = {age}\n"));
            home.fail_to_serve(&[])
                .await
                .assert_fails_saying(&["harness.toml, line 3", "more than 0"]);
        }
    }
}

#[tokio::test]
async fn a_session_is_forked_from_the_command_line() {
    let mock = Mock::start().await;
    let host = Home::using(&mock, "").serve(&[]).await;
    let first = host.api.invoke("s", "1", "one").await.ok();
    host.api.invoke("s", "2", "two").await.ok();

    let whole = host.client(&["sessions", "fork", "s"]).await;
    assert_eq!(host.api.inputs(whole.ok().trim()).await, ["one", "two"]);
    let turn = first["turnId"].as_str().unwrap();
    let part = host.client(&["sessions", "fork", "s", "--turn", turn, "--json"]).await.json();
    assert_eq!(host.api.inputs(part["sessionId"].as_str().unwrap()).await, ["one"]);
    for (flag, fault) in [("--turn", "finished turn"), ("--actor", "only its owner")] {
        host.client(&["sessions", "fork", "s", flag, "x"]).await.assert_fails_saying(&[fault]);
    }
}
