//! `harness approvals`, and the question that `harness run` asks.

use serde_json::json;

use super::support::{Answer, Home, Mock, Point, Process, Signal, assert_has, python};

const POLICY: &str = "[[policy]]\nname = 'p'\nids = ['echo']\nsurfaces = ['agent', 'direct']
    decision = 'require-approval'\nreason = 'Think twice.'\n";
const QUESTION: &str = "Allow it? [y/N, or say why not] ";

#[tokio::test]
async fn approvals_are_listed_shown_approved_and_rejected() {
    let home = Home::with_team(POLICY);
    let host = home.with("HARNESS_TOKEN", "grace").serve(&[]).await;
    let approvals = async |args: &[&str]| host.client(&[&["approvals"], args].concat()).await;
    let (ada, long) = (host.api.with_token("ada"), "x".repeat(300));
    let (older, newer) = (ada.echo("hi").await.held(), ada.echo(&long).await.held());

    let table = approvals(&["list"]).await;
    let rows = table.ok().lines().skip(1).map(|row| row.split_whitespace().take(4).collect());
    let expected = [&newer, &older].map(|id| [id.as_str(), "pending", "echo", "ada"]);
    assert_eq!(rows.collect::<Vec<Vec<_>>>(), expected);
    let shown = approvals(&["show", &newer]).await;
    for part in ["ada asks to call echo. Think twice.", &long, "pending until"] {
        assert_has(shown.ok(), part);
    }

    assert_eq!(
        approvals(&["approve", &older]).await.ok(),
        "approved by grace: {\"text\":\"hi\"}\n"
    );
    let rejected = approvals(&["reject", &newer, "--comment", "too long"]).await;
    assert_eq!(rejected.ok(), "rejected by grace (too long)\n");
    approvals(&["approve", &newer]).await.assert_fails_saying(&["rejected already"]);
    approvals(&["show", "nothing"]).await.assert_fails_saying(&["no approval `nothing`"]);

    assert_eq!(approvals(&["list", "--json"]).await.json(), json!({ "approvals": [] }));
    let all = approvals(&["list", "--status", "all", "--json"]).await.json();
    assert_eq!(all, ada.get("/api/v1/approvals").await.ok());
    assert_eq!(approvals(&["show", &older, "--json"]).await.json(), all["approvals"][1]);
}

#[tokio::test]
async fn approving_a_call_that_a_newer_policy_denies_is_a_failure() {
    let home = Home::new();
    home.configure(POLICY);
    let host = home.serve(&[]).await;
    let id = host.api.echo("hi").await.held();
    host.stop().await;

    home.configure("[[policy]]\nname = 'never'\ndecision = 'deny'");
    let finished = home.serve(&[]).await.client(&["approvals", "approve", &id]).await;
    assert_eq!(finished.code, Some(1));
    assert_has(&finished.stdout, "The policy `never` applies.");
    assert_has(&finished.stderr, "POLICY_DENIED");
}

#[tokio::test]
async fn capabilities_says_where_approval_is_needed_and_leaves_out_what_is_hidden() {
    let home = Home::new();
    home.configure(&format!(
        "{POLICY}[[policy]]\nname = 'h'\nrisks = ['low']
        side_effects = ['read']\ndecision = 'hide'"
    ));
    let host = home.serve(&[]).await;
    let table = host.client(&["capabilities"]).await;
    let rows = table.ok().lines().skip(1).map(|row| row.split_whitespace().take(5).collect());
    let echo = ["echo", "none", "low", "agent,mcp,direct", "agent,direct"];
    assert_eq!(rows.collect::<Vec<Vec<_>>>(), [echo]);
    let listed = host.client(&["capabilities", "--json"]).await.json();
    assert_eq!(listed["capabilities"][0]["requiresApproval"], true);
}

/// A `harness run` whose model has asked for `echo`.
async fn asking(mock: &Mock, home: &Home) -> Process {
    mock.script([Answer::call("echo", json!({ "text": "hi" }))]);
    let mut run = home.spawn(&["run", "--session", "s"]);
    run.type_in("go\n").await;
    let shown = run.stderr.wait_for(QUESTION).await;
    assert_has(&shown, "asks to call echo. Think twice.\n{\n  \"text\": \"hi\"\n}\n");
    run
}

#[tokio::test]
async fn only_a_yes_lets_the_call_run() {
    const RAN: &str = r#"{"status":"ok","data":{"text":"hi"}}"#;
    const REJECTED: &str = r#"rejected, so the call did not run.","#;
    let mock = Mock::start().await;
    let home = Home::using(&mock, POLICY);
    for (typed, told) in [
        ("y\n", RAN),
        (" Yes\r\n", RAN),
        ("n\n", REJECTED),
        ("\n", REJECTED),
        ("", REJECTED),
        ("yes, but Later\n", "The approver said: yes, but Later"),
    ] {
        let mut run = asking(&mock, &home).await;
        run.type_in(typed).await;
        assert_has(run.finish().await.ok(), told);
    }
}

#[tokio::test]
async fn a_piped_message_that_follows_a_question_is_not_taken_for_its_answer() {
    let mock = Mock::start().await;
    let home = Home::using(&mock, POLICY);
    for (lines, told) in [("go\nnext\n", "rejected"), ("go\ny\nnext\n", r#""text":"hi""#)] {
        mock.script([Answer::call("echo", json!({ "text": "hi" }))]);
        let mut run = home.spawn(&["run"]);
        run.type_in(lines).await;
        assert_has(run.finish().await.ok(), told);
        assert_eq!(mock.last_request().said_by("user"), ["go", "next"]);
    }
}

#[tokio::test]
async fn show_lets_no_padding_or_unseen_character_hide_part_of_a_command() {
    let home = Home::new();
    home.configure(&POLICY.replace("echo", "shell.run"));
    let host = home.serve(&["--workspace", "."]).await;
    let comments = String::from_iter((0..30).map(|number| format!("# {number}\n")));
    for (padding, expected) in [
        ("\n".repeat(41), "$ ls\n> \n· and 39 more such lines\n> rm x\n"),
        (" ".repeat(4000) + ";", "$ ls ·4000 blanks· ;rm x\n"),
        ("\r\x1b[8m\u{202e}".to_owned(), "$ ls␍\\u{1b}[8m\\u{202e}rm x\n"),
        (comments, "> rm x\n· this shell.run is long (lines: 31,"),
    ] {
        let input = json!({ "command": format!("ls{padding}rm x") });
        let id = host.api.call("shell.run", input).await.held();
        assert_has(host.client(&["approvals", "show", &id]).await.ok(), expected);
    }
}

#[tokio::test]
async fn at_a_terminal_a_yes_that_was_typed_before_the_question_does_not_count() {
    let mock = Mock::start().await;
    mock.script([Answer::call("echo", json!({ "text": "hi" }))]);
    let (home, hold) = (Home::using(&mock, POLICY), mock.hold_next(Point::BeforeHead));
    let mut terminal = home.command(python());
    terminal.args(["-c", "import pty, sys; pty.spawn(sys.argv[1:])"]);
    let mut run = Process::spawn(terminal.args([env!("CARGO_BIN_EXE_harness"), "run", "go"]));
    hold.reached().await;
    run.type_in("y\nyes\n").await;
    run.stdout.wait_for("yes\r\n").await;
    hold.release();

    run.stdout.wait_for(QUESTION).await;
    run.type_in("not now\n").await;
    assert_has(&run.stdout.wait_for("to continue").await, "The approver said: not now");
}

#[tokio::test]
async fn ctrl_c_at_the_question_cancels_the_turn_and_decides_nothing() {
    let mock = Mock::start().await;
    let home = Home::using(&mock, POLICY);
    let finished = asking(&mock, &home).await.end_with(Signal::INT).await;
    assert_eq!((finished.code, &*finished.stdout), (Some(130), ""));
    assert!(
        finished.stderr.ends_with(&format!("{QUESTION}\nharness: cancelled\n")),
        "{finished:?}"
    );
    assert_eq!(mock.requests().len(), 1);

    let host = home.serve(&[]).await;
    let kinds = ["requested", "approval_requested", "cancelled"];
    assert_eq!(host.api.audited("echo").await, kinds);
    assert_eq!(host.api.invoke("s", "next", "more").await.answer(), "You said more");
}

#[tokio::test]
async fn a_question_that_nobody_answers_expires_and_the_turn_goes_on() {
    let mock = Mock::start().await;
    mock.script([Answer::call("echo", json!({ "text": "hi" }))]);
    let home = Home::using(&mock, &format!("{POLICY}approval.expires_seconds = 0.05"));
    let mut run = home.spawn(&["run"]);
    run.type_in("go\n").await;
    run.stdout.wait_for("APPROVAL_EXPIRED").await;
    run.finish().await.ok();
}

#[tokio::test]
async fn an_approval_does_not_run_once_its_requesters_token_is_gone() {
    let home = Home::with_team(POLICY);
    let host = home.serve(&[]).await;
    let id = host.api.with_token("ada").echo("hi").await.held();
    host.stop().await;

    home.configure(&format!(
        "{POLICY}[[token]]\nenv = 'grace'\nactor = {{ id = 'grace', roles = ['approve'] }}"
    ));
    let host = home.with("HARNESS_TOKEN", "grace").serve(&[]).await;
    let finished = host.client(&["approvals", "approve", &id]).await;
    assert_eq!(finished.code, Some(1));
    assert_has(&finished.stderr, "UNAUTHENTICATED");
}

#[tokio::test]
async fn a_policy_on_a_field_that_does_not_exist_is_warned_of() {
    let home = Home::new();
    home.configure(
        "[[policy]]\nname = 'p'\ndecision = 'deny'\ninput = { required = ['text', 'txet'] }",
    );
    let finished = home.run(&["run", "hello"]).await;
    assert_has(&finished.stderr, "no capability of the policy `p` takes `txet`");
    assert!(!finished.stderr.contains("`text`"));
}
