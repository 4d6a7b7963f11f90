//! `kill -9` at each stage of an approval, and several hosts on one SQLite file.

use std::fs;

use futures::future::join_all;
use serde_json::{Value, json};

use super::support::{Api, Follower, Home, Host, Mock};

const SESSION: &str = "s";

/// A chat in which the operator's model has asked for a tool that needs approval.
struct Scene {
    mock: Mock,
    home: Home,
    approval: String,
}

impl Scene {
    /// The host that took the request is dead by the time that this returns.
    async fn asking_for(tool: &str) -> Self {
        let (mock, home) = (Mock::start().await, Home::new());
        let mut scene = Self { mock, home, approval: String::new() };
        let host = scene.serve("nowhere").await;
        scene.approval = host.api.invoke(SESSION, "ask", &format!("call {tool}")).await.waits_for();
        host.kill().await;
        assert_eq!(scene.ledger(), [""; 0]);
        scene
    }

    async fn serve(&self, stall: &str) -> Host {
        let args = ["--state", ".", "--base-url", self.mock.url(), "--stall", stall];
        self.home.serve_fixture("ledger_host", &args).await
    }

    /// Approves on a host that is killed at `stall`, and gives the outcome that the next one finds.
    async fn crash_at(&self, stall: &str) -> Value {
        let mut host = self.serve(stall).await;
        let mut command =
            host.spawn_client_as("manager", &["approvals", "approve", &self.approval]);
        host.process.stdout.wait_for("stalled").await;
        host.kill().await;
        command.finish().await.assert_fails_saying(&["may have been decided", &self.approval]);

        let host = self.serve("nowhere").await;
        let outcome = self.outcome_as_told(&host.api).await;
        manager(&host).approve(&self.approval).await.assert_error(409, "already");
        outcome
    }

    /// Waits for the model to be told, which must happen once, with nobody asking for it.
    async fn outcome_as_told(&self, api: &Api) -> Value {
        let mut follower = Follower::start(api, SESSION).await;
        follower.until("turn.finished", 2).await;
        assert_eq!(follower.of_type("turn.finished")[1]["status"], "completed");
        let request = self.mock.last_request();
        assert_eq!(request.said_by("user").len(), 1, "the outcome came as a prompt");
        let [result] = request.said_by("tool").try_into().unwrap();
        let told: Value = serde_json::from_str(result).unwrap();
        let mut outcome = api.approval(&self.approval).await["outcome"].take();
        // A model reads of a doubt in the message.
        outcome.get_mut("error").and_then(|it| it.as_object_mut()?.remove("inDoubt"));
        assert_eq!(told, outcome);
        assert_eq!(api.job("ask").await.answer(), format!("Got {result}"));

        assert_eq!(api.invoke(SESSION, "next", "more").await.answer(), "You said more");
        follower.until("turn.finished", 3).await;
        assert_eq!(follower.of_type("approval.resolved").len(), 1);
        assert_eq!(self.mock.requests().len(), 3);
        told
    }

    fn ledger(&self) -> Vec<String> {
        let ledger = fs::read_to_string(self.home.path("current/ledger")).unwrap_or_default();
        ledger.lines().map(str::to_owned).collect()
    }

    #[track_caller]
    fn assert_paid_once(&self) {
        let [line] = &self.ledger()[..] else { panic!("{:?}", self.ledger()) };
        assert!(line.starts_with("pay ") && line.ends_with(" operator"), "{line}");
    }
}

fn manager(host: &Host) -> Api {
    host.api.with_token("manager")
}

fn done() -> Value {
    json!({ "status": "ok", "data": "done" })
}

#[tokio::test]
async fn an_approval_outlives_its_host_and_runs_once_as_its_requester() {
    let scene = Scene::asking_for("pay").await;
    let host = scene.serve("nowhere").await;
    assert_eq!(manager(&host).approve(&scene.approval).await.ok()["outcome"], done());
    assert_eq!(scene.outcome_as_told(&host.api).await, done());
    scene.assert_paid_once();
}

#[tokio::test]
async fn sixteen_decisions_through_two_hosts_give_one_execution() {
    let scene = Scene::asking_for("pay").await;
    let hosts = [scene.serve("nowhere").await, scene.serve("nowhere").await];
    let managers = hosts.each_ref().map(manager);
    let decisions = managers.iter().cycle().take(16).map(|api| api.approve(&scene.approval));
    let mut statuses: Vec<_> = join_all(decisions).await.iter().map(|it| it.status).collect();
    statuses.sort_unstable();
    assert_eq!(statuses, [&[200][..], &[409; 15]].concat());
    assert_eq!(scene.outcome_as_told(&hosts[0].api).await, done());
    scene.assert_paid_once();
}

#[tokio::test]
async fn a_call_that_was_approved_and_had_not_started_is_run_by_the_next_host() {
    let scene = Scene::asking_for("pay").await;
    assert_eq!(scene.crash_at("approved").await, done());
    scene.assert_paid_once();
}

#[tokio::test]
async fn a_write_that_had_started_is_not_repeated_and_is_reported_as_unknown() {
    for stall in ["in pay", "returned pay"] {
        let scene = Scene::asking_for("pay").await;
        assert_eq!(scene.crash_at(stall).await["error"]["code"], "OUTCOME_UNKNOWN", "{stall}");
        scene.assert_paid_once();
    }
}

#[tokio::test]
async fn an_idempotent_write_that_had_started_runs_again_with_the_same_key() {
    let scene = Scene::asking_for("book").await;
    assert_eq!(scene.crash_at("in book").await, done());
    let [first, second] = scene.ledger().try_into().unwrap();
    assert_eq!(first, second);
}
