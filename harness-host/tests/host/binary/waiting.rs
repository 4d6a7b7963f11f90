//! `harness invoke` and its neighbours, when a job waits.

use serde_json::json;

use super::support::{Answer, Home, Host, Mock, Point, Signal, assert_has, eventually};

const POLICY: &str = "[[policy]]\nname = 'p'\nids = ['echo']\ndecision = 'require-approval'\n";
const SENTENCE: &str = "The call of echo is waiting for approval.\n";

/// A host whose model is going to call `echo`, which needs approval.
async fn serve(more: &str) -> (Mock, Host) {
    let mock = Mock::start().await;
    mock.script([Answer::call("echo", json!({ "text": "hi" }))]);
    let host = Home::using(&mock, &format!("{POLICY}{more}")).serve(&[]).await;
    (mock, host)
}

async fn pending(host: &Host) -> String {
    let pending = host.api.get("/api/v1/approvals?status=pending").await.ok();
    pending["approvals"][0]["id"].as_str().unwrap().to_owned()
}

#[tokio::test]
async fn invoke_says_how_to_decide_await_and_withdraw() {
    let (_mock, host) = serve("").await;
    let asked = host.client(&["invoke", "go", "--id", "job"]).await;
    assert_eq!(asked.ok(), SENTENCE);
    let id = pending(&host).await;
    for advice in [&format!("reject {id}"), "harness invoke --id job --wait", "harness cancel job"]
    {
        assert_has(&asked.stderr, advice);
    }

    let mut awaiting = host.spawn_client(&["invoke", "--id", "job", "--wait"]);
    host.client(&["approvals", "approve", &id]).await.ok();
    assert_eq!(
        awaiting.finish().await.ok(),
        "Got {\"status\":\"ok\",\"data\":{\"text\":\"hi\"}}\n"
    );
    assert_eq!(host.client(&["invoke", "--wait"]).await.code, Some(2));
}

#[tokio::test]
async fn with_wait_it_prints_one_result_for_the_job() {
    let (_mock, host) = serve("").await;
    let mut invoke = host.spawn_client(&["invoke", "go", "--wait", "--json"]).without_input();
    invoke.stderr.wait_for("waiting for approval: ").await;
    host.client(&["approvals", "reject", &pending(&host).await]).await.ok();
    let reply = invoke.finish().await.json();
    assert_has(reply["message"]["content"].as_str().unwrap(), "APPROVAL_REJECTED");
    assert_eq!(reply["usage"], json!({ "input": 20, "output": 10 }));
}

#[tokio::test]
async fn cancel_and_ctrl_c_each_withdraw_the_approval() {
    for is_by_signal in [false, true] {
        let (mock, host) = serve("").await;
        let mut invoke =
            host.spawn_client(&["invoke", "go", "--id", "job", "--wait"]).without_input();
        invoke.stderr.wait_for("waiting for approval: ").await;
        let id = pending(&host).await;
        if is_by_signal {
            assert_eq!(invoke.end_with(Signal::INT).await.code, Some(130));
        } else {
            assert_has(host.client(&["cancel", "job"]).await.ok(), "cancelled job");
            assert_eq!(invoke.finish().await.code, Some(1));
        }
        assert!(host.client(&["approvals", "show", &id]).await.ok().ends_with("\nwithdrawn\n"));
        assert_eq!(mock.requests().len(), 1);
        host.client(&["cancel", "other"]).await.assert_fails_saying(&["no invocation `other`"]);
    }
}

#[tokio::test]
async fn an_approver_corrects_the_input_where_the_file_allows_edits() {
    let (_mock, host) = serve("[approval.default]\nallow_edits = true").await;
    let id = host.api.invoke("s", "job", "go").await.waits_for();
    let approve = async |input| host.client(&["approvals", "approve", &id, "--input", input]).await;
    assert_eq!(approve("{").await.code, Some(2));
    approve(r#"{"text": 1}"#).await.assert_fails_saying(&["/text", "string"]);
    let approved = approve(r#"{"text": "ho"}"#).await;
    assert_eq!(approved.ok(), "approved by operator as {\"text\":\"ho\"}: {\"text\":\"ho\"}\n");

    assert_has(&host.api.job("job").await.answer(), "inputAsCorrectedByApprover");
    let shown = host.client(&["sessions", "show", "s"]).await;
    assert_has(
        shown.ok(),
        "· operator corrected the input to {\"text\":\"ho\"}\n← approval of echo",
    );
}

#[tokio::test]
async fn with_tokens_too_only_a_type_that_says_so_allows_edits() {
    for (table, status) in [("", 403), ("[approval.default]\nallow_edits = true", 200)] {
        let host = Home::with_team(&format!("{POLICY}{table}")).serve(&[]).await;
        let id = host.api.with_token("ada").echo("hi").await.held();
        let decision = json!({ "decision": "approve", "input": { "text": "ho" } });
        let path = format!("/api/v1/approvals/{id}/decision");
        assert_eq!(host.api.with_token("grace").post(&path, decision).await.status, status);
    }
}

#[tokio::test]
async fn the_next_invoke_answers_a_question() {
    let mock = Mock::start().await;
    mock.script([Answer::call("user_ask", json!({ "question": "Which?", "choices": ["A", "B"] }))]);
    let host = Home::using(&mock, "").serve(&[]).await;
    let asked = host.client(&["invoke", "go", "--session", "s"]).await;
    assert_eq!(asked.ok(), "Which? (A / B)\n");
    assert_has(&asked.stderr, "harness invoke --session s ANSWER");

    assert_has(host.client(&["invoke", "B", "--session", "s"]).await.ok(), r#"{"answer":"B"}"#);
    let shown = host.client(&["sessions", "show", "s"]).await;
    assert_has(shown.ok(), "user: B\n← result of user.ask: ");
}

#[tokio::test]
async fn invoke_shows_a_question_that_the_models_text_does_not_hold() {
    let mock = Mock::start().await;
    let calls = vec![("user_ask".to_owned(), json!({ "question": "Which?" }))];
    mock.script([Answer::TextAndCalls("Let me ask.".to_owned(), calls)]);
    let host = Home::using(&mock, "").serve(&[]).await;
    let asked = host.client(&["invoke", "go"]).await;
    assert_eq!(asked.ok(), "Let me ask.\n");
    assert_has(&asked.stderr, "? Which?\n");
}

#[tokio::test]
async fn invoke_can_steer_and_limit_the_tools() {
    let mock = Mock::start().await;
    let (host, hold) = (Home::using(&mock, "").serve(&[]).await, mock.hold_next(Point::BeforeHead));
    let running = host.api.begin("s", "first", "call now");
    hold.reached().await;
    let steer = ["invoke", "stop", "--session", "s", "--id", "steer", "--steer"];
    let mut steer = host.spawn_client(&steer).without_input();
    // Another input for the id conflicts once that is stored. Until then, no such route can run.
    let other = json!({ "input": "other", "route": { "provider": "no", "model": "no" } });
    eventually("the steer to be stored", async || {
        let probe = host.api.post("/api/v1/agent/invocations/steer", other.clone()).await;
        (probe.status == 409).then_some(())
    })
    .await;
    hold.release();
    assert_eq!(steer.finish().await.ok(), "You said stop\n");
    assert_eq!(running.await.unwrap().unwrap().answer(), "You said stop");

    for (names, offered) in [("now,user.ask", &["now", "user_ask"][..]), ("", &[])] {
        host.client(&["invoke", "hi", "--tools", names]).await.ok();
        assert_eq!(mock.last_request().tools(), offered);
    }
    let misspelt = host.client(&["invoke", "hi", "--tools", "now, ecko"]).await;
    misspelt.assert_fails_saying(&["\"ecko\", which is none of your tools"]);
}

#[tokio::test]
async fn run_offers_no_question_where_nobody_could_answer() {
    let mock = Mock::start().await;
    let home = Home::using(&mock, "");
    home.run(&["run", "hello"]).await.ok();
    let mut piped = home.spawn(&["run"]);
    piped.type_in("hello\n").await;
    piped.finish().await.ok();
    let requests = mock.requests();
    assert_eq!(Vec::from_iter(requests.iter().map(|it| it.tools())), [["echo", "now"]; 2]);
}

#[tokio::test]
async fn run_says_why_it_tries_again_and_when() {
    let mock = Mock::start().await;
    mock.script([Answer::Error(503, "Overloaded.".into())]);
    let finished = Home::using(&mock, "").run(&["run", "hello"]).await;
    assert_eq!(finished.ok(), "You said hello\n");
    let line = finished.stderr.lines().next().unwrap();
    let (wait, cause) =
        line.strip_prefix("· trying again in ").unwrap().split_once(" s: ").unwrap();
    assert!(wait.parse::<f64>().unwrap() > 0.0);
    assert_has(cause, "Overloaded.");
}

#[tokio::test]
async fn run_shows_a_calls_progress_before_its_result() {
    const MANIFEST: &str = "[plugin]\nid = 'test.slow'\nversion = '1.0.0'\nruntime_api = '1'
        [backend]\nscript = 'main.mjs'";
    // It ends only when it is cancelled, so its progress cannot be overtaken.
    const SCRIPT: &str = "export const apply = (ctx) => { ctx.tool({
        name: 'work', description: 'Work.', inputSchema: { type: 'object' },
        expose: ['agent'], sideEffect: 'read', risk: 'low',
    }, (_, call) => {
        call.progress('Half way.')
        return new Promise((resolve) => call.signal.addEventListener('abort', resolve))
    }) }";
    let home = Home::new();
    home.write("current/plugins/slow/plugin.toml", MANIFEST);
    home.write("current/plugins/slow/main.mjs", SCRIPT);
    let mut run =
        home.spawn(&["run", "/call slow.work {}", "--plugins", "plugins"]).without_input();
    run.stderr.wait_for("→ slow_work {} … Half way.\n").await;
    assert_has(&run.end_with(Signal::INT).await.stderr, "→ slow_work {} ← interrupted\n");
}
