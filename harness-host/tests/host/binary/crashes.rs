//! `kill -9` at each stage of a turn, and then a restart on the same SQLite file.

use std::fs;

use http::Method;
use serde_json::{Value, json};
use sqlx::{ConnectOptions, sqlite::SqliteConnectOptions};

use super::support::{Follower, Home, Host, Mock, Point, Signal, assert_has, eventually};

const SESSION: &str = "s";
const GOT_DONE: &str = r#"Got {"status":"ok","data":"done"}"#;

/// A session with one finished turn, and someone following it.
struct Scene {
    mock: Mock,
    home: Home,
    host: Host,
    follower: Follower,
    is_stock: bool,
}

impl Scene {
    async fn stock() -> Self {
        let mock = Mock::start().await;
        let home = Home::using(&mock, "agent.lease_seconds = 1");
        let host = home.serve(&[]).await;
        Self::open(mock, home, host, true).await
    }

    async fn ledger(stall: &str) -> Self {
        let (mock, home) = (Mock::start().await, Home::new());
        let host = serve_ledger(&home, &mock, stall).await;
        Self::open(mock, home, host, false).await
    }

    async fn open(mock: Mock, home: Home, host: Host, is_stock: bool) -> Self {
        assert_eq!(host.api.invoke(SESSION, "first", "hello").await.answer(), "You said hello");
        let follower = Follower::start(&host.api, SESSION).await;
        Self { mock, home, host, follower, is_stock }
    }

    fn begin(&self, input: &str) {
        drop(self.host.api.begin(SESSION, "doomed", input));
    }

    /// Runs a turn on the ledger host, kills that at `stall`, and gives the turn's answer.
    async fn crash_at(stall: &str, input: &str) -> (Self, String) {
        let mut scene = Self::ledger(stall).await;
        scene.begin(input);
        scene.host.process.stdout.wait_for("stalled").await;
        scene.crash().await;
        let answer = scene.recovered_answer(input).await;
        (scene, answer)
    }

    async fn crash(&mut self) {
        assert_eq!(self.host.process.end_with(Signal::KILL).await.code, None);
        self.follower.drain().await;
        self.host = match self.is_stock {
            true => self.home.serve(&[]).await,
            false => serve_ledger(&self.home, &self.mock, "nowhere").await,
        };
        self.follower.reconnect(&self.host.api).await;
    }

    /// The turn must end with nobody asking for it, and then give what its follower saw.
    async fn recovered_answer(&mut self, input: &str) -> String {
        self.follower.until("turn.finished", 2).await;
        let requests = self.mock.requests().len();
        let answer = self.host.api.invoke(SESSION, "doomed", input).await.answer();
        assert_eq!(self.mock.requests().len(), requests, "asking again ran something");
        assert_eq!(self.follower.texts(), ["You said hello", &answer]);
        self.assert_sound(&["hello", input]).await;
        answer
    }

    /// Nothing is lost or doubled, and the session can go on.
    async fn assert_sound(&mut self, inputs: &[&str]) {
        let api = &self.host.api;
        assert_eq!(api.invoke(SESSION, "first", "hello").await.answer(), "You said hello");
        assert_eq!(api.invoke(SESSION, "next", "more").await.answer(), "You said more");
        assert_eq!(api.inputs(SESSION).await, [inputs, &["more"]].concat());

        let log = api.log(SESSION).await;
        let of_type = |kind: &'static str| log.iter().filter(move |entry| entry["type"] == kind);
        let calls = of_type("model.answer").filter_map(|it| it["message"]["calls"].as_array());
        let calls: Vec<_> = calls.flatten().map(|call| &call["id"]).collect();
        for kind in ["call.started", "call.result"] {
            assert_eq!(of_type(kind).map(|it| &it["callId"]).collect::<Vec<_>>(), calls, "{kind}");
        }
        assert_eq!(of_type("turn.ended").count(), inputs.len() + 1);

        self.follower.until("turn.finished", inputs.len() + 1).await;
        for kind in ["call.started", "call.finished"] {
            let seen = self.follower.of_type(kind).into_iter().map(|it| &it["callId"]);
            assert_eq!(seen.collect::<Vec<_>>(), calls, "{kind}");
        }
    }

    /// The tool, and the idempotency key and actor, of each run of a handler.
    fn runs(&self) -> Vec<(String, String)> {
        let ledger = fs::read_to_string(self.home.path("current/ledger")).unwrap_or_default();
        let runs = ledger.lines().map(|line| line.split_once(' ').unwrap());
        runs.map(|(tool, key)| (tool.to_owned(), key.to_owned())).collect()
    }

    fn tools_run(&self) -> Vec<String> {
        self.runs().into_iter().map(|(tool, _)| tool).collect()
    }

    fn first_result(&self) -> &Value {
        &self.follower.of_type("call.finished")[0]["result"]
    }

    /// A task keeps the connection open, since hanging up would cancel the turn.
    fn begin_chat(&self, input: &str) {
        let body = json!({ "model": "mock", "messages": [{ "role": "user", "content": input }] });
        let request = self.host.api.request(Method::POST, "/v1/chat/completions");
        tokio::spawn(request.header("x-harness-session", SESSION).json(&body).send());
    }

    async fn assert_ends_cancelled(&mut self, input: &str) {
        let requests = self.mock.requests().len();
        self.crash().await;
        self.follower.until("turn.finished", 2).await;
        assert_eq!(self.follower.of_type("turn.finished")[1]["status"], "cancelled");
        assert_eq!(self.mock.requests().len(), requests, "the model was asked again");
        self.assert_sound(&["hello", input]).await;
    }
}

async fn serve_ledger(home: &Home, mock: &Mock, stall: &str) -> Host {
    let args = ["--state", ".", "--base-url", mock.url(), "--stall", stall];
    home.serve_fixture("ledger_host", &args).await
}

#[tokio::test]
async fn a_queued_turn_runs_after_the_one_before_it() {
    let mut scene = Scene::stock().await;
    let hold = scene.mock.hold_next(Point::BeforeHead);
    scene.begin("ahead");
    hold.reached().await;
    // Of two inputs under one id, one is refused only once the other is in the inbox.
    let [left, right] = ["left", "right"].map(|it| scene.host.api.begin(SESSION, "queued", it));
    let (refusal, queued) = tokio::select! {
        refusal = left => (refusal, "right"),
        refusal = right => (refusal, "left"),
    };
    refusal.unwrap().unwrap().assert_error(409, "another input");

    scene.crash().await;
    scene.follower.until("turn.finished", 3).await;
    let answer = scene.host.api.invoke(SESSION, "queued", queued).await.answer();
    assert_eq!(answer, format!("You said {queued}"));
    assert_eq!(scene.follower.texts(), ["You said hello", "You said ahead", &answer]);
    scene.assert_sound(&["hello", "ahead", queued]).await;
}

#[tokio::test]
async fn a_request_with_nothing_back_is_sent_again_unchanged() {
    let mut scene = Scene::stock().await;
    let hold = scene.mock.hold_next(Point::BeforeHead);
    scene.begin("anyone there");
    hold.reached().await;
    scene.crash().await;

    assert_eq!(scene.recovered_answer("anyone there").await, "You said anyone there");
    let requests = scene.mock.requests();
    assert_eq!(requests[1].body, requests[2].body);
}

#[tokio::test]
async fn half_an_answer_is_taken_back_whether_or_not_it_was_stored() {
    for waits_for_the_store in [false, true] {
        let mut scene = Scene::stock().await;
        scene.follower.until("turn.finished", 1).await;
        let words = scene.follower.of_type("text").len();
        let _hold = scene.mock.hold_next(Point::AfterFirstWord);
        scene.begin("a long story");
        scene.follower.until("text", words + 1).await;
        if waits_for_the_store {
            let file = SqliteConnectOptions::new().filename(scene.home.state("harness.db"));
            let mut db = file.connect().await.unwrap();
            let drafted = async || {
                sqlx::query("SELECT 1 FROM harness_drafts").fetch_optional(&mut db).await.unwrap()
            };
            eventually("the first word to be stored", drafted).await;
        }
        scene.crash().await;

        assert_eq!(scene.recovered_answer("a long story").await, "You said a long story");
        assert_eq!(scene.follower.of_type("discard").len(), 1);
    }
}

#[tokio::test]
async fn a_client_that_asks_again_at_once_joins_the_recovery() {
    let mut scene = Scene::stock().await;
    let hold = scene.mock.hold_next(Point::BeforeHead);
    scene.begin("hurry");
    hold.reached().await;
    scene.crash().await;

    assert_eq!(scene.host.api.invoke(SESSION, "doomed", "hurry").await.answer(), "You said hurry");
    scene.assert_sound(&["hello", "hurry"]).await;
}

#[tokio::test]
async fn a_write_that_had_not_started_runs_once() {
    let (scene, answer) = Scene::crash_at("before write", "call write").await;
    assert_eq!(answer, GOT_DONE);
    assert_eq!(scene.tools_run(), ["write"]);
}

#[tokio::test]
async fn of_two_calls_only_the_one_that_had_not_started_runs() {
    let (scene, answer) = Scene::crash_at("before write", "call put write").await;
    assert_eq!(answer, GOT_DONE);
    assert_eq!(scene.tools_run(), ["put", "write"]);
}

#[tokio::test]
async fn an_interrupted_read_runs_again_with_the_same_key() {
    let (scene, answer) = Scene::crash_at("in read", "call read").await;
    assert_eq!(answer, GOT_DONE);
    assert_eq!(scene.tools_run(), ["read", "read"]);
    assert_eq!(scene.runs()[0], scene.runs()[1]);
}

#[tokio::test]
async fn an_interrupted_idempotent_write_runs_again_with_the_same_key() {
    let (scene, answer) = Scene::crash_at("in put", "call put").await;
    assert_eq!(answer, GOT_DONE);
    assert_eq!(scene.tools_run(), ["put", "put"]);
    assert_eq!(scene.runs()[0], scene.runs()[1]);
}

#[tokio::test]
async fn an_interrupted_write_is_not_repeated_and_its_outcome_is_unknown() {
    let (scene, answer) = Scene::crash_at("in write", "call write").await;
    assert_eq!(scene.tools_run(), ["write"]);
    assert_has(scene.mock.requests()[2].said_by("tool")[0], "OUTCOME_UNKNOWN");
    assert_has(&answer, "OUTCOME_UNKNOWN");
    let error = &scene.first_result()["error"];
    assert_eq!((&error["code"], &error["retryable"]), (&json!("OUTCOME_UNKNOWN"), &json!(false)));
}

#[tokio::test]
async fn a_finished_write_keeps_its_result() {
    let (scene, answer) = Scene::crash_at("after write", "call write").await;
    assert_eq!(answer, GOT_DONE);
    assert_eq!(scene.tools_run(), ["write"]);
}

#[tokio::test]
async fn a_result_that_the_model_was_sent_is_sent_again() {
    let mut scene = Scene::ledger("nowhere").await;
    let hold = scene.mock.hold_after(1, Point::BeforeHead);
    scene.begin("call read write");
    hold.reached().await;
    scene.crash().await;

    assert_eq!(scene.recovered_answer("call read write").await, GOT_DONE);
    assert_eq!(scene.tools_run(), ["read", "write"]);
}

#[tokio::test]
async fn a_final_answer_that_nobody_was_given_appears_once() {
    let (scene, answer) = Scene::crash_at(&format!("answer {GOT_DONE}"), "call write").await;
    assert_eq!(answer, GOT_DONE);
    assert_eq!(scene.tools_run(), ["write"]);
}

#[tokio::test]
async fn a_final_answer_that_was_given_is_given_again() {
    let mut scene = Scene::ledger("nowhere").await;
    let reply = scene.host.api.invoke(SESSION, "doomed", "call write").await.ok();
    let requests = scene.mock.requests().len();
    scene.crash().await;

    assert_eq!(scene.host.api.invoke(SESSION, "doomed", "call write").await.ok(), reply);
    assert_eq!(scene.mock.requests().len(), requests);
    assert_eq!(scene.recovered_answer("call write").await, GOT_DONE);
    assert_eq!(scene.tools_run(), ["write"]);
}

#[tokio::test]
async fn a_chat_completions_turn_ends_as_cancelled() {
    let mut scene = Scene::stock().await;
    let hold = scene.mock.hold_next(Point::AfterFirstWord);
    scene.begin_chat("a long story");
    hold.reached().await;
    scene.assert_ends_cancelled("a long story").await;
}

#[tokio::test]
async fn a_chat_completions_turn_that_was_writing_starts_nothing_more() {
    let mut scene = Scene::ledger("in write").await;
    scene.begin_chat("call write put");
    scene.host.process.stdout.wait_for("stalled").await;
    scene.assert_ends_cancelled("call write put").await;

    assert_eq!(scene.tools_run(), ["write"]);
    let results = scene.follower.of_type("call.finished");
    let codes: Vec<_> = results.iter().map(|it| &it["result"]["error"]["code"]).collect();
    assert_eq!(codes, ["OUTCOME_UNKNOWN", "CANCELLED"]);
}

#[tokio::test]
async fn a_killed_terminal_turn_ends_as_cancelled() {
    let mut scene = Scene::stock().await;
    let hold = scene.mock.hold_next(Point::AfterFirstWord);
    let mut run = scene.home.spawn(&["run", "--session", SESSION, "a long story"]).without_input();
    run.stdout.wait_for("You ").await;
    run.end_with(Signal::KILL).await;
    hold.abandoned().await;

    scene.follower.until("turn.finished", 2).await;
    assert_eq!(scene.follower.of_type("turn.finished")[1]["status"], "cancelled");
    scene.assert_sound(&["hello", "a long story"]).await;
}

#[tokio::test]
async fn a_calls_audit_records_are_as_durable_as_its_start_and_its_result() {
    for (stall, end) in [("in write", "failed"), ("after write", "completed")] {
        let (scene, _) = Scene::crash_at(stall, "call write").await;
        assert_eq!(scene.host.api.audited("write").await, ["requested", "started", end]);
    }
}

#[tokio::test]
async fn no_direct_call_that_was_answered_is_missing_from_the_audit_log() {
    let mut scene = Scene::ledger("nowhere").await;
    let calls = (0..16).map(|_| scene.host.api.call("write", json!({})));
    for answer in futures::future::join_all(calls).await {
        answer.ok();
    }
    scene.crash().await;
    let kinds = scene.host.api.audited("write").await;
    for kind in ["requested", "started", "completed"] {
        assert_eq!(kinds.iter().filter(|it| *it == kind).count(), 16, "{kind}");
    }
}
